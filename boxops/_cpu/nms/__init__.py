"""Greedy non-maximum suppression: three algorithms with one answer, chosen by size.

- `scan`, for a few boxes, neither sorts nor indexes.
- `sieve`, for the output of one image, finds neighbours by ANDing bit sets.
- `tree`, for anything larger or too uneven for the sieve, finds them in a k-d tree. It also
  takes all rotated boxes.

Before the last two, `sweep` deals with piles of boxes that are nearly all alike.
"""

from typing import Any

import numpy as np
from numpy import empty

from ..ranking import rank
from ..shapes import Shapes, shapes_of
from . import scan, sieve, sweep, tree

INDEX = np.dtype(np.int64)
NO_CLASSES = empty(0, INDEX)

CLASS_BATCH = 2048  # the boxes of small classes go through the sieve about this many at a time
FIRST_ROUND = 8  # with a cap, try this many candidates for each wanted box before trying more


def nms(
    boxes: Any,
    scores: Any,
    classes: Any,
    threshold: float,
    floor: float,
    cap: int,
    metric: str = "iou",
    fmt: str = "xyxy",
) -> Any:
    """Up to `cap` kept indices, best first, or None if a box is not finite or a score is NaN.

    Scores that are at most `floor` take no part; a NaN floor lets all pass. `classes` may be None.
    """
    if classes is None:
        classes = NO_CLASSES
    count = len(scores)
    if count <= scan.MAX_BOXES and fmt == "xyxy":
        kept = empty(count, INDEX)
        kernel = scan.kernel(metric)[boxes.dtype, scores.dtype]
        count = kernel(boxes, scores, classes, threshold, floor, cap, kept)
        return kept[:count] if count >= 0 else None

    shapes = shapes_of(boxes, fmt)
    order, threshold = rank(shapes.hulls, scores, floor), shapes.level(threshold)
    if order is None:
        return None
    if threshold >= 1 or not len(order) or not cap:
        return order[:cap].copy()
    if len(order) >= sweep.MIN_BOXES and not shapes.rotated:
        order = order[: sweep.kernel(metric)[boxes.dtype](boxes, classes, threshold, order)]
    # No box affects a better one, so the best few give the same first results as all would.
    tried = FIRST_ROUND * cap
    while 2 * tried < len(order):
        kept = _survivors(shapes, order[:tried], classes, metric, threshold, cap)
        if len(kept) == cap:
            return kept
        tried *= 4
    return _survivors(shapes, order, classes, metric, threshold, cap)


def _survivors(
    shapes: Shapes, order: Any, classes: Any, metric: str, threshold: float, cap: int
) -> Any:
    """The first `cap` of the ranked candidates that nothing suppresses."""
    if len(order) <= CLASS_BATCH and shapes.rotated:
        return tree.survivors(shapes, order, classes, metric, threshold)[:cap]
    most = sieve.MAX_BOXES if len(classes) else sieve.MAX_CROWDED_BOXES
    if len(order) <= most and not shapes.rotated:
        kept = sieve.survivors(shapes.hulls, order, classes, metric, threshold, cap)
        if kept is not None:
            return kept
    if len(classes):
        ranked_classes = classes[order]
        if ranked_classes.min() != ranked_classes.max():
            alive = np.zeros(len(classes), bool)
            for members in _class_batches(order, ranked_classes):
                alive[_survivors(shapes, members, classes, metric, threshold, cap)] = True
            return order[alive[order]][:cap]
    return tree.survivors(shapes, order, NO_CLASSES, metric, threshold)[:cap]


def _class_batches(order: Any, ranked_classes: Any) -> list[Any]:
    """Cut the candidates into two or more batches of whole classes, each batch still ranked."""
    lowest = ranked_classes.min()
    if int(ranked_classes.max()) - int(lowest) < 2**16:
        ranked_classes = (ranked_classes - lowest).astype(np.uint16)  # NumPy radix-sorts these
    by_class = np.argsort(ranked_classes, kind="stable")
    grouped = ranked_classes[by_class]
    step = min(CLASS_BATCH, len(order) // 2)
    crossed = grouped[step::step]
    edges = np.union1d(grouped.searchsorted(crossed), grouped.searchsorted(crossed, "right"))
    return [order[np.sort(ranks)] for ranks in np.split(by_class, edges) if len(ranks)]
