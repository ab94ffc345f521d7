"""Ground truth as users hold it: one image, a padded batch, or a list of images."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from boxops._backends import validation
from boxops._dispatch import Route, Signature, host_copy, shape_error, specs
from boxops._dispatch.annotations import Array
from boxops._dispatch.specs import ArraySpec

_ROWS = dataclasses.replace(
    specs.NUMBERS, expected="(G, 4 or 5), with or without a batch axis", min_axes=1, max_axes=3
)


@dataclasses.dataclass(slots=True)
class GroundTruth:
    rows: Array  # (B, G, 4) as xyxy, or (B, G, 5) with a class first that is -1 for padding
    batched: bool

    def as_given(self, batch: Array) -> Array:
        """A result without its batch axis, if the ground truth came without one."""
        return batch if self.batched else batch[0]


def run_with_ground_truth(
    function: str,
    compute: Callable[..., Any],
    truths: dict[str, Any],
    others: dict[str, tuple[ArraySpec, Any]],
    fmt: str,
    *,
    needs_classes: bool = False,
) -> Any:
    """`Signature.run` of `compute(route, *truths, *others)`, with all boxes as xyxy."""
    parts = {name: _images(name, value) for name, value in truths.items()}
    named, values = (
        {name: each[0] for name, each in others.items()},
        [each[1] for each in others.values()],
    )
    for images in parts.values():
        named |= dict.fromkeys(images, _ROWS)
        values += images.values()
    widths = (5,) if needs_classes else (4, 5)

    def on_batches(route: Route, *arrays: Array) -> Any:
        batches: list[GroundTruth] = []
        given, rest = arrays[: len(others)], iter(arrays[len(others) :])
        for name, images in parts.items():
            if name not in images:
                shaped = [_with_width(route, key, next(rest), widths, False) for key in images]
                rows, batched = _padded(route, name, shaped), True
            elif batched := (rows := _with_width(route, name, next(rest), widths, True)).ndim == 3:
                rows = _with_classes(route, rows, fmt)
            elif batches and not len(rows):  # [] is nothing in any image
                rows = route.xp.reshape(rows, (len(batches[0].rows), 0, 4))
            else:
                rows = rows[None]
            if batches and len(rows) != len(batches[0].rows):
                raise ValueError(
                    f"{name} is for {len(rows)} images, but there are {len(batches[0].rows)}"
                )
            batches.append(
                GroundTruth(rows if fmt == "xyxy" else _as_xyxy(route, rows, fmt), batched)
            )
        if fmt != "xyxy":
            pairs = zip(given, named.values(), strict=False)
            given = tuple(
                route.to_xyxy(array, fmt) if spec.width == 4 else array for array, spec in pairs
            )
        result = compute(route, *batches, *given)
        if result is None:  # the signature then checks the other arrays
            for name, truth in zip(parts, batches, strict=True):
                validation.ground_truth(name, host_copy(name, batches[0].as_given(truth.rows)))
        return result

    return Signature(function, named).in_format(fmt).run(on_batches, *values)


def _as_xyxy(route: Route, rows: Array, fmt: str) -> Array:
    boxes = route.to_xyxy(route.xp.asarray(rows[..., -4:], copy=True), fmt)
    return route.xp.concat([rows[..., :-4], boxes], axis=-1)


def _images(name: str, value: Any) -> dict[str, Any]:
    """A list of images by their names in errors, or else the value under its own name."""
    if isinstance(value, list | tuple) and value:
        first = value[0]
        if isinstance(first, list | tuple):
            is_image = not first or isinstance(first[0], list | tuple) or _axes(first[0]) > 0
        else:
            is_image = _axes(first) == 2 or 0 in getattr(first, "shape", ())
        if is_image:
            return {f"{name}[{place}]": image for place, image in enumerate(value)}
    return {name: value}


def _axes(value: Any) -> int:
    return getattr(value, "ndim", 0)


def _with_width(
    route: Route, name: str, rows: Array, widths: tuple[int, ...], whole: bool
) -> Array:
    if tuple(rows.shape) in ((0,), (0, 4), (0, 5)):
        return route.xp.reshape(rows, (0, widths[0]))
    if rows.ndim not in (2, 2 + whole) or rows.shape[-1] not in widths:
        what = (
            "(G, 5), as class and box" if widths == (5,) else "(G, 4), or (G, 5) with a class first"
        )
        raise shape_error(name, f"{what}, for each image", rows.shape)
    return rows


def _with_classes(route: Route, batch: Array, fmt: str) -> Array:
    """A batch of bare boxes gets class 0, and -1 for the points that it is padded with."""
    if batch.shape[2] == 5:
        return batch
    xp, boxes = route.xp, route.to_xyxy(batch, fmt)
    is_padding = xp.all(boxes[..., :2] == boxes[..., 2:], axis=-1, keepdims=True)
    if fmt != "xyxy":
        is_padding |= xp.all(batch == -1, axis=-1, keepdims=True)
    return xp.concat([0 - xp.astype(is_padding, batch.dtype), batch], axis=-1)


def _padded(route: Route, name: str, images: list[Array]) -> Array:
    xp, longest, like = route.xp, max(map(len, images)), images[0]
    if len({rows.shape[1] for rows in images if len(rows)}) > 1:
        raise ValueError(f"{name} has classes in some images and none in others")
    filler = xp.full((longest, 5), -1, dtype=like.dtype, device=like.device)
    pieces = [filler[:0]]
    for rows in images:
        if len(rows):
            has_classes = rows.shape[1] == 5
            pieces.append(
                rows if has_classes else xp.concat([filler[: len(rows), :1] + 1, rows], axis=1)
            )
        pieces.append(filler[len(rows) :])
    return xp.reshape(xp.concat(pieces), (len(images), longest, 5))
