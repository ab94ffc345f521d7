"""OpenCV's NMS with a threshold that shrinks by a factor after each kept box, down to 0.5."""

from typing import Any

import numpy as np

from ..jit.compiler import Int32s, Ints, Kernel, OutBytes, OutInts, OutReals, Reals, Rows
from ..jit.simd import LANES, check_interrupt, item, load, maximum, set_item, store
from ..packs import box_at
from ..spatial.kdtree import build, class_scope, leaf_overlaps, leaves_in_reach, whole_tree
from ..spatial.reach import reach

FEW_BOXES = 512  # which take longer to arrange than to search in any order


@Kernel
def _suppress(
    boxes: Rows,
    ranks: Int32s,
    classes: Ints,
    nodes: Reals,
    levels: Ints,
    queue: OutInts,
    rows: Ints,
    threshold: float,
    eta: float,
    worst: OutReals,
    kept: OutBytes,
) -> None:
    """Set `kept` by rank. `worst` gets each row's highest IoU with a kept box, if that matters."""
    scope, steps = whole_tree(boxes, levels), 0
    for row in rows:
        if item(worst, row) > threshold:
            continue
        set_item(kept, item(ranks, row), 1)
        if threshold > 0.5:
            threshold *= eta
        one, scope = box_at(boxes, row), class_scope(classes, classes, row, scope)
        near = reach(*(one + (0.5 * eta if threshold > 0.5 else threshold,)))  # the lowest to come
        head, tail = leaves_in_reach(nodes, levels, scope, near, queue)
        steps = check_interrupt(steps + 1 + tail)
        for place in range(head, tail):
            at = item(queue, place) * LANES
            overlap = leaf_overlaps(boxes, classes, at, one, scope)
            store(worst, at, maximum(overlap, load(worst, at)))


def adaptive_nms(boxes: Any, classes: Any, threshold: float, eta: float) -> Any:
    """A mask of the ranked boxes that stay. Both arrays are used up."""
    worst, kept = np.zeros(len(boxes) + LANES, boxes.dtype), np.zeros(len(boxes), np.uint8)
    if len(boxes):
        tree = build(boxes, classes, len(boxes) > FEW_BOXES)
        _suppress[boxes.dtype](*tree, tree.rows_by_source(), threshold, eta, worst, kept)
    return kept.view(bool)
