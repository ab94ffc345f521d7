"""The objects or the detections of all images, as columns on the host."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, Signature, checks, shape_error, specs
from boxops._dispatch.annotations import Array, Format
from boxops.assign._ground_truth import images_of
from boxops.boxes.formats import box_convert
from boxops.detections import Detections, masks_of, run_on_joined

_ROWS = dataclasses.replace(specs.NUMBERS, expected="(G, ...) or (B, G, ...)", max_axes=3)


@dataclasses.dataclass
class Instances:
    images: Array  # the place of each one's image
    labels: Array | None
    boxes: Array  # float64, as xywh or cxcywhr
    areas: Array
    scores: Array = None
    keypoints: Array = None  # (K, P, 3)
    masks: Array = None  # objects: run-length encodings

    def __getitem__(self, rows: Array) -> Instances:
        columns: Any = (x if x is None else x.take(rows, axis=0) for x in vars(self).values())
        return Instances(*columns)

    @property
    def rotated(self) -> bool:
        return self.boxes.shape[1] == 5


def joined(first: Instances, second: Instances) -> Instances:
    if not (len(first.boxes) and len(second.boxes)):
        return first if len(first.boxes) else second
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    columns: Any = (None if a is None or b is None else np.concatenate([a, b]) for a, b in pairs)
    return Instances(*columns)


def _sized(boxes: Array, fmt: Format) -> tuple[Array, Array]:
    """The boxes as hotcoco takes them, and their areas."""
    sized = box_convert(boxes.astype(np.float64), fmt, "xywh" if boxes.shape[1] == 4 else "cxcywhr")
    for column in 2, 3:  # an inverted box is empty
        np.maximum(sized[:, column], 0, out=sized[:, column])
    return sized, sized[:, 2] * sized[:, 3]


def from_detections(
    name: str, parts: Sequence[Any], kind: str, is_truth: bool = False
) -> Instances:
    def read(route: Route, found: Detections[Any]) -> Instances | None:
        if not validation.in_range(found.boxes) or np.isnan(found.scores).any():
            return None
        images = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
        if is_truth:
            _refuse_inverted(name, images, found.boxes, found.fmt, True)
        sized = _sized(found.boxes, found.fmt)
        return Instances(images, found.labels, *sized, found.scores, found.keypoints)

    fields = ("boxes", "scores", "labels") + ("keypoints",) * (kind == "keypoints")
    result: Instances
    try:  # thousands of images take far less time to check as one
        result = run_on_joined(name, [_as_one(parts, fields)], read, fields)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        result = run_on_joined(name, parts, read, fields)  # takes any arrays, and names a bad one
    if not len(result.boxes):
        return result
    if kind != "boxes" and (masks := masks_of(name, parts).values()):
        result.areas = np.concatenate([each.areas for each in masks])
        if kind == "masks":
            result.masks = np.array([code for each in masks for code in each.to_rle()])
    if getattr(result, kind) is None:
        raise ValueError(f'{name} has no {kind}, which kind="{kind}" needs')
    if (points := result.keypoints) is not None:
        if points.shape[2] not in (2, 3) or not points.shape[1]:
            raise shape_error(f"{name}' keypoints", "(K, P, 2) or (K, P, 3)", points.shape)
        problem = "keypoints must be finite"
        _refuse(name, result.images, ~np.isfinite(points).all(axis=(1, 2)), points, problem)
        result.keypoints = np.concatenate([points, np.ones_like(points[..., :1])], axis=2)[..., :3]
    return result


def _as_one(parts: Sequence[Any], fields: Sequence[str]) -> Detections[Any]:
    if not all(isinstance(each, Detections) for each in parts):
        raise TypeError
    columns = {field: [getattr(each, field) for each in parts] for field in fields}
    for column in columns.values():  # NumPy's own way to read a tensor is several times slower
        column[:] = [each.numpy() if hasattr(each, "numpy") else each for each in column]
    if len({tuple(each.shape[0] for each in column) for column in columns.values()}) > 1:
        raise ValueError
    # An empty image must not affect the dtype of the scores, in which their threshold is rounded.
    filled = ([each for each in column if each.shape[0]] for column in columns.values())
    return Detections(**dict(zip(fields, map(np.concatenate, filled), strict=True)))


def from_truth(name: str, value: Any, count: int, kind: str, fmt: Format) -> Instances:
    """Of `count` images, from `Detections` or from the forms that the assigners take."""
    value = [value] if isinstance(value, Detections) else value
    if isinstance(value, list | tuple) and any(isinstance(each, Detections) for each in value):
        _check_count(name, len(value), count)
        return from_detections(name, value, kind, is_truth=True)
    parts, width = images_of(name, value), checks.ROW_LENGTHS[fmt]

    def read(route: Route, *arrays: Array) -> Instances:
        names, images = list(parts), list(arrays)
        if name in parts and arrays[0].ndim == 3:
            names, images = [f"{name}[{at}]" for at in range(len(arrays[0]))], list(arrays[0])
        elif name in parts and arrays[0].shape == (0,):  # [] is nothing in any image
            names, images = names * count, images * count
        _check_count(name, len(images), count)
        filled = [at for at, rows in enumerate(images) if rows.shape[:1] != (0,)]
        shapes = [(width,), (width + 1,)]
        for at in filled:
            if images[at].shape[1:] not in shapes:
                expected = " or ".join(f"(G, {each})" for (each,) in shapes)
                hint = f". Rows are {fmt} boxes, in all images with a class first or in none"
                raise shape_error(names[at], expected, images[at].shape, hint)
            shapes = [images[at].shape[1:]]
        rows = np.concatenate([images[at] for at in filled] or [np.empty((0, width + 1))])
        places = np.repeat(np.arange(count), [len(each) for each in images])
        return _from_rows(name, places, rows, fmt)

    signature = Signature("evaluate", dict.fromkeys(parts, _ROWS))
    result: Instances = signature.run(read, *parts.values())
    if len(result.boxes) and kind != "boxes":
        raise ValueError(
            f'{name} has only boxes; for kind="{kind}" pass Detections with {kind}, or a COCO file'
        )
    return result


def _from_rows(name: str, images: Array, rows: Array, fmt: Format) -> Instances:
    width = checks.ROW_LENGTHS[fmt]
    boxes, labels = rows[:, -width:], rows[:, 0] if rows.shape[1] > width else None
    present = ~((boxes == 0).all(axis=1) | (boxes == -1).all(axis=1))
    if labels is not None:
        present &= ~(labels < 0)
        whole = (labels == np.floor(labels)) & (labels < 2.0**53)
        problem = "a row must be a whole class number, then the box"
        _refuse(name, images, present & ~whole, rows, problem)
    _refuse(name, images, present & ~np.isfinite(boxes).all(axis=1), rows, "boxes must be finite")
    _refuse_inverted(name, images, boxes, fmt, present)
    labels = None if labels is None else labels[present].astype(np.int64)
    return Instances(images[present], labels, *_sized(boxes[present], fmt))


def _refuse_inverted(name: str, images: Array, boxes: Array, fmt: Format, present: Any) -> None:
    if (width := boxes.shape[1]) < 8:
        sizes = (box_convert(boxes, fmt, "xywh") if width == 4 else boxes)[:, 2:4]
        problem = f"that is inverted as {fmt}. If the box format is another, pass fmt for arrays"
        _refuse(name, images, present & (sizes < 0).any(axis=1), boxes, problem)


def _check_count(name: str, given: int, count: int) -> None:
    if given != count:
        raise ValueError(f"{name} is for {given} images, but detections is for {count}")


def _refuse(name: str, images: Array, bad: Array, values: Array, problem: str) -> None:
    """Name the first bad row by its place in its image."""
    if bad.any():
        own = images == (image := images[bad.argmax()])
        validation.refuse(f"{name}[{image}]", bad[own], values[own], problem)
