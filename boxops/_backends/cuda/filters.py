"""Picking rows, with CuPy's own operations."""

from typing import Any

import cupy

from boxops._formulas.formats import CONVERSIONS

from .assign import are_objects
from .geometry import map_boxes


def large_enough(boxes: Any, least: float) -> Any:
    if not cupy.isfinite(boxes).all():
        return None
    sizes = map_boxes(CONVERSIONS["xyxy", "xywh"], (boxes,), (), boxes.shape)[:, 2:]
    return cupy.nonzero((sizes >= least).all(axis=1))[0]


def hard_negatives(objects: Any, losses: Any, ratio: float) -> Any:
    if cupy.isnan(losses).any():
        return None
    size, allowed = losses.shape[1], objects == -1
    if size == 0:
        return allowed
    wanted = ((objects >= 0).sum(axis=1, keepdims=True) * ratio).astype("int64")
    rising = cupy.sort(cupy.where(allowed, losses, -cupy.inf), axis=1)
    level = cupy.take_along_axis(rising, (size - wanted).clip(0, size - 1), axis=1)
    above, ties = allowed & (losses > level), allowed & (losses == level)
    return above | (ties & (ties.cumsum(axis=1) <= wanted - above.sum(axis=1, keepdims=True)))


def matched_rows(matches: Any, objects: Any) -> Any:
    images, anchors = cupy.nonzero(matches >= 0)
    chosen = matches[images, anchors]
    if not are_objects(objects) or (chosen >= objects.shape[1]).any():
        return None
    rows = objects[images, chosen]
    labels = rows[:, 0] if rows.shape[1] == 5 else cupy.zeros(len(rows), rows.dtype)
    if (labels < 0).any():
        return None
    classes = (matches >= -1).astype("int64") - 1
    boxes = cupy.zeros((*matches.shape, 4), objects.dtype)
    classes[images, anchors], boxes[images, anchors] = labels.astype("int64") + 1, rows[:, -4:]
    return classes, boxes
