"""Assigning objects to anchors, with no anchors x objects matrix."""

from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas.outlines import AREA

from ..jit.simd import LANES
from ..spatial.shapes import shapes_of
from . import greedy
from .blocks import describe, room_for_bounds, set_least_areas
from .encoding import write_targets


def assign(anchors: Any, objects: Any, threshold: float, min_iou: float, fmt: str = "xyxy") -> Any:
    """Each anchor's object or -1, as (B, A), or None for bad input.

    `objects` is (B, G, 4), or (B, G, 5) with a class first that is negative for padding. In a
    rotated format it is one image without classes.
    """
    outlines = None
    if fmt != "xyxy":
        shapes, truths = shapes_of(anchors, fmt), shapes_of(objects, fmt)
        anchors, objects = shapes.hulls, truths.hulls[None]
        outlines = shapes.outlines, truths.outlines, shapes.single
        threshold, min_iou = shapes.level(threshold), shapes.level(min_iou)
    dtype, count, (images, rows) = anchors.dtype, len(anchors), objects.shape[:2]
    summaries = describe(anchors, objects)
    if summaries is None:
        return None
    if outlines:
        set_least_areas(summaries, outlines[0][:, AREA])
    matches = np.empty((images, count), np.int64)
    kernel = greedy.kernel(outlines[0].shape[1] if outlines else 0)[dtype]

    def match_images(start: int, stop: int) -> None:
        each_object = np.empty(rows, dtype), np.empty(rows, np.int64), np.empty(rows, np.int64)
        room = room_for_bounds(summaries), np.empty(count + LANES, dtype), *each_object
        given = anchors, summaries, objects, outlines, threshold, min_iou
        kernel(*given, *room, matches, start, stop)

    workers.split(match_images, images, matches.size * (1 + rows / 10))
    return matches


def targets(anchors: Any, objects: Any, threshold: float, coding: Any) -> Any:
    """Offsets (B, 4A), mask (B, 4A) and class labels (B, A), or None for bad input."""
    matches = assign(anchors, objects, threshold, 0.0)
    if matches is None:
        return None
    shape = len(matches), 4 * len(anchors)
    offsets, mask = np.zeros(shape, anchors.dtype), np.zeros(shape, anchors.dtype)
    arguments = anchors, objects, coding, matches, offsets, mask
    workers.split(write_targets[anchors.dtype], len(matches), matches.size, *arguments)
    return offsets, mask, matches
