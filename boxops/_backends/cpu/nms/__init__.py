"""Greedy non-maximum suppression: three algorithms with one answer, chosen by size.

- `scan`, for a few boxes, neither sorts nor indexes.
- `indexed`, for the output of one image, finds neighbours by bit sets over packs of like boxes.
- `tree`, for anything larger or too uneven for that, finds them in a k-d tree. It also
  takes all rotated boxes.

Before the last two, `prefilter` deals with piles of boxes that are nearly all alike.
"""

import functools
from typing import Any

import numpy as np
from numpy import empty

from boxops._backends.batches import nms_by_image

from ..ranking import by_class, rank
from ..spatial import sorted_packs
from ..spatial.ordering import NO_CLASSES
from ..spatial.shapes import Shapes, shapes_of
from . import indexed, prefilter, scan, tree

INDEX = np.dtype(np.int64)

MAX_MIXED_BOXES = 20_000  # of several classes; more are quicker in batches that fit the cache
CLASS_BATCH = 2048  # the boxes of small classes go through `indexed` about this many at a time
FIRST_ROUND = (
    8  # with a max_output, try this many candidates for each wanted box before trying more
)


def nms(
    boxes: Any,
    scores: Any,
    classes: Any,
    threshold: float,
    score_threshold: float,
    max_output: int,
    metric: str = "iou",
    fmt: str = "xyxy",
) -> Any:
    """Up to `max_output` kept indices, best first, or None for a bad box or score.

    Scores that are at most `score_threshold` take no part; NaN there lets all pass.
    """
    if classes is None:
        classes = NO_CLASSES
    count = len(scores)
    if count <= scan.MAX_BOXES and fmt == "xyxy":
        kept = empty(count, INDEX)
        kernel = scan.kernel(metric)[boxes.dtype, scores.dtype]
        count = kernel(boxes, scores, classes, threshold, score_threshold, max_output, kept)
        return kept[:count] if count >= 0 else None

    shapes = shapes_of(boxes, fmt)
    order, threshold = rank(shapes.hulls, scores, score_threshold), shapes.level(threshold)
    if order is None:
        return None
    if threshold >= 1 or not len(order) or not max_output:
        return order[:max_output].copy()
    if len(order) >= prefilter.MIN_BOXES and not shapes.rotated:
        order = order[: prefilter.kernel(metric)[boxes.dtype](boxes, classes, threshold, order)]
    # No box affects a better one, so the best few give the same first results as all would.
    tried = FIRST_ROUND * max_output
    while 2 * tried < len(order):
        kept = _survivors(shapes, order[:tried], classes, metric, threshold, max_output)
        if len(kept) == max_output:
            return kept
        tried *= 4
    return _survivors(shapes, order, classes, metric, threshold, max_output)


padded_nms = functools.partial(nms_by_image, nms)


def _survivors(
    shapes: Shapes, order: Any, classes: Any, metric: str, threshold: float, max_output: int
) -> Any:
    """The first `max_output` of the ranked candidates that nothing suppresses."""
    if shapes.rotated:
        if len(order) <= CLASS_BATCH:
            return tree.survivors(shapes, order, classes, metric, threshold)[:max_output]
    elif len(order) <= (MAX_MIXED_BOXES if len(classes) else sorted_packs.MAX_BOXES):
        kept = indexed.survivors(shapes.hulls, order, classes, metric, threshold, max_output)
        if kept is not None:
            return kept
    if len(classes):
        ranked_classes = classes[order]
        if ranked_classes.min() != ranked_classes.max():
            alive = np.zeros(len(classes), bool)
            for members in _class_batches(order, ranked_classes):
                alive[_survivors(shapes, members, classes, metric, threshold, max_output)] = True
            return order[alive[order]][:max_output]
    return tree.survivors(shapes, order, NO_CLASSES, metric, threshold)[:max_output]


def _class_batches(order: Any, ranked_classes: Any) -> list[Any]:
    """Cut the candidates into two or more batches of whole classes, each batch still ranked."""
    ranks = by_class(ranked_classes)
    grouped = ranked_classes[ranks]
    step = min(CLASS_BATCH, len(order) // 2)
    crossed = grouped[step::step]
    edges = np.union1d(grouped.searchsorted(crossed), grouped.searchsorted(crossed, "right"))
    return [order[np.sort(batch)] for batch in np.split(ranks, edges) if len(batch)]
