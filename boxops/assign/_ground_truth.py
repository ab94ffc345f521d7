"""Ground truth as users hold it: one image, a padded batch, or a list of images."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, Signature, host_copy, shape_error, specs
from boxops._dispatch.annotations import Array
from boxops._dispatch.convert import column_items
from boxops._dispatch.specs import ArraySpec

_ROWS = dataclasses.replace(
    specs.NUMBERS, expected="(G, 4 or 5), with or without a batch axis", min_axes=1, max_axes=3
)
_PADDED_ROWS = 2**15  # a list of images that would need more is worked through in parts


@dataclasses.dataclass(slots=True)
class GroundTruth:
    rows: Array  # (B, G, 4) as xyxy, or (B, G, 5) with a class first that is -1 for padding
    batched: bool
    start: int  # the place of its first image among all `count` of the call
    count: int

    def as_given(self, batch: Array) -> Array:
        """A result without its batch axis, if the ground truth came without one."""
        return batch if self.batched else batch[0]

    def without_zero_rows(self) -> Array:
        """A copy of NumPy rows, in which boxes of zeros have the class of padding too."""
        rows = self.rows.copy()
        if rows.shape[2] == 5 and np.count_nonzero(last := rows[..., 4]) < last.size:
            rows[~rows[..., 1:].any(axis=2), 0] = -1
        return rows


def run_with_ground_truth(
    function: str,
    compute: Callable[..., Any],
    truths: dict[str, Any],
    others: dict[str, tuple[ArraySpec, Any]],
    fmt: str,
    *,
    needs_classes: bool = False,
    join_objects: Callable[[list[Any]], Any] | None = None,
) -> Any:
    """`Signature.run` of `compute(route, *truths, *others)`, with all boxes as xyxy.

    `compute` gives arrays with a row of anchors for each image, which the first of `others` counts.
    If its result goes by object instead, `join_objects` makes one of the results for parts.
    """
    parts = {name: images_of(name, value) for name, value in truths.items()}
    named, values = (
        {name: each[0] for name, each in others.items()},
        [each[1] for each in others.values()],
    )
    for images in parts.values():
        named |= dict.fromkeys(images, _ROWS)
        values += images.values()
    widths = (5,) if needs_classes else (4, 5)

    signature = Signature(function, named).in_format(fmt)
    anchor_axis = -2 if next(iter(named.values())).width else -1

    def on_arrays(route: Route, *arrays: Array) -> Any:
        given, rest = dict(zip(others, arrays, strict=False)), iter(arrays[len(others) :])
        batches: dict[str, Any] = {}  # each an array, or a list of them
        count, batched = 0, False
        batch: Any
        for name, images in parts.items():
            if name not in images:
                batch = [_with_width(route, key, next(rest), widths, False) for key in images]
                if len({rows.shape[1] for rows in batch if len(rows)}) > 1:
                    raise ValueError(f"{name} has classes in some images and none in others")
                is_batch = True
            elif (
                is_batch := (batch := _with_width(route, name, next(rest), widths, True)).ndim == 3
            ):
                batch = _with_classes(route, batch, fmt)
            elif batches and not len(batch):  # [] is nothing in any image
                batch = route.xp.reshape(batch, (count, 0, 4))
            else:
                batch = batch[None]
            if not batches:
                count, batched = _length(batch), is_batch
            batches[name] = _for_images(name, batch, count)
        if fmt != "xyxy":
            given = {
                k: route.to_xyxy(x, fmt) if named[k].width == 4 else x for k, x in given.items()
            }

        def on_images(start: int, stop: int, given: dict[str, Array]) -> Any:
            some = [
                GroundTruth(_batch(route, each[start:stop], fmt), batched, start, count)
                for each in batches.values()
            ]
            result = compute(route, *some, *given.values())
            if result is None:  # the signature then checks the other arrays
                for name, truth in zip(batches, some, strict=True):
                    validation.ground_truth(name, host_copy(name, truth.as_given(truth.rows)))
            return result

        lists = [each for each in batches.values() if isinstance(each, list)]
        anchors = 0 if join_objects else arrays[0].shape[anchor_axis]
        cuts = list(_cuts(lists, anchors)) if lists else []
        if not cuts:
            return on_images(0, count, given)
        by_image = given.keys() & signature.capability.image_axes
        results = []
        for start, stop in pairwise([0, *cuts, count]):
            own = {name: _for_images(name, given[name], count)[start:stop] for name in by_image}
            try:
                results.append(on_images(start, stop, given | own))
            except ValueError as error:
                raise ValueError(f"counting from image {start}: {error}") from None
            if results[-1] is None:
                return None
        if join_objects:
            return join_objects(results)
        fields = map(route.xp.concat, zip(*results, strict=True))
        return getattr(results[0], "_make", tuple)(fields)

    return signature.run(on_arrays, *values)


def _length(batch: Any) -> int:
    return len(batch) if isinstance(batch, list) else batch.shape[0]  # which may be a symbol


def _for_images(name: str, batch: Any, count: int) -> Any:
    if _length(batch) != count:
        raise ValueError(f"{name} is for {_length(batch)} images, but there are {count}")
    return batch


def _cuts(lists: Sequence[list[Array]], anchors: int) -> Iterator[int]:
    """Where to cut lists of images, so that a long image does not pad all the others.

    Padding costs little while it is no longer than an image's row of anchors in the result.
    """
    lengths = list(map(max, zip(*(map(len, each) for each in lists), strict=True)))
    start = longest = 0
    if len(lengths) * (max(lengths, default=0) - anchors) > _PADDED_ROWS:
        for image, length in enumerate(lengths):
            longest = max(longest, length)
            if image > start and (image + 1 - start) * (longest - anchors) > _PADDED_ROWS:
                start, longest = image, length
                yield image


def _batch(route: Route, images: Any, fmt: str) -> Array:
    rows = _padded(route, images) if isinstance(images, list) else images
    return rows if fmt == "xyxy" else _as_xyxy(route, rows, fmt)


def _as_xyxy(route: Route, rows: Array, fmt: str) -> Array:
    boxes = route.to_xyxy(route.xp.asarray(rows[..., -4:], copy=True), fmt)
    return route.xp.concat([rows[..., :-4], boxes], axis=-1)


def images_of(name: str, value: Any) -> dict[str, Any]:
    """A list of images by their names in errors, or else the value under its own name."""
    value = column_items(name, value)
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


def _padded(route: Route, images: list[Array]) -> Array:
    xp, longest, like = route.xp, max(map(len, images)), images[0]
    filler = xp.full((longest, 5), -1, dtype=like.dtype, device=getattr(like, "device", None))
    pieces = [filler[:0]]
    for rows in images:
        if len(rows):
            has_classes = rows.shape[1] == 5
            pieces.append(
                rows if has_classes else xp.concat([filler[: len(rows), :1] + 1, rows], axis=1)
            )
        pieces.append(filler[len(rows) :])
    return xp.reshape(xp.concat(pieces), (len(images), longest, 5))
