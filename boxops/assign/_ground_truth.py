"""Ground truth as users hold it: one image, a padded batch, or a list of images."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from boxops._backends import validation
from boxops._dispatch import Array, Route, Signature, host_copy, shape_error, specs
from boxops._dispatch.specs import ArraySpec

_ROWS = dataclasses.replace(
    specs.NUMBERS, expected="(G, 4 or 5), with or without a batch axis", min_axes=1, max_axes=3
)


class GroundTruth(NamedTuple):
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
    named = others | {
        key: (_ROWS, rows) for images in parts.values() for key, rows in images.items()
    }
    signature = Signature(function, {name: spec for name, (spec, _) in named.items()})
    widths = (5,) if needs_classes else (4, 5)

    def on_batches(route: Route, *arrays: Array) -> Any:
        prepared, batches = dict(zip(named, arrays, strict=True)), list[GroundTruth]()
        for name, images in parts.items():
            shaped = [
                _with_width(route, key, prepared[key], widths, name in images) for key in images
            ]
            if name not in images:
                rows = _padded(route, name, shaped)
            elif shaped[0].ndim == 3:
                rows = _with_classes(route, shaped[0], fmt)
            elif batches and not len(shaped[0]):  # [] is nothing in any image
                rows = route.xp.reshape(shaped[0], (len(batches[0].rows), 0, 4))
            else:
                rows = shaped[0][None]
            if batches and len(rows) != len(batches[0].rows):
                raise ValueError(
                    f"{name} is for {len(rows)} images, but there are {len(batches[0].rows)}"
                )
            batches.append(
                GroundTruth(_as_xyxy(route, rows, fmt), name not in images or shaped[0].ndim == 3)
            )
        converted = [
            route.to_xyxy(prepared[name], fmt) if spec.width == 4 else prepared[name]
            for name, (spec, _) in others.items()
        ]
        result = compute(route, *batches, *converted)
        if result is None:  # the signature then checks the other arrays
            for name, truth in zip(parts, batches, strict=True):
                validation.ground_truth(name, host_copy(name, batches[0].as_given(truth.rows)))
        return result

    return signature.in_format(fmt).run(on_batches, *[value for _, value in named.values()])


def _as_xyxy(route: Route, rows: Array, fmt: str) -> Array:
    if fmt == "xyxy":
        return rows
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
