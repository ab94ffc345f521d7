"""Which boxes belong together, for the methods that average boxes instead of dropping them."""

import math
from typing import Any

import numpy as np

from boxops import _formulas as formulas
from boxops._formulas import basics

from ..jit.compiler import (
    Ints,
    Kernel,
    OutDoubleRows,
    OutInt32s,
    OutInts,
    OutReals,
    OutRows,
    Real,
    Reals,
    Rows,
    jitted,
)
from ..jit.simd import (
    LANES,
    bits,
    check_interrupt,
    item,
    largest,
    lowest_bit,
    prefetch,
    set_item,
    where,
)
from ..jit.simd.wide import SHIFT, WIDE, lane_numbers
from ..packs import box_at, load_pack, packed_at, packed_box
from ..spatial.kdtree import build, class_scope, leaf_overlaps, leaves_in_reach, whole_tree
from ..spatial.ordering import NO_CLASSES
from ..spatial.reach import reach

ROWS_AHEAD = 16

area, iou = jitted(basics.area), jitted(formulas.overlap.iou)


@Kernel
def _find_keepers(
    kept_boxes: Rows,
    ranks: OutInt32s,
    kept_classes: Ints,
    nodes: Reals,
    levels: Ints,
    queue: OutInts,
    boxes: Rows,
    classes: Ints,
    threshold: Real,
    owners: OutInts,
) -> None:
    scope, steps = whole_tree(kept_boxes, levels), 0
    for index in range(len(boxes)):
        if item(owners, index) < len(kept_boxes):
            continue
        one, scope = box_at(boxes, index), class_scope(kept_classes, classes, index, scope)
        head, tail = leaves_in_reach(nodes, levels, scope, reach(*(one + (threshold,))), queue)
        steps = check_interrupt(steps + tail)
        for place in range(head, tail):
            at = item(queue, place) * LANES
            hits = bits(leaf_overlaps(kept_boxes, kept_classes, at, one, scope) > threshold)
            while hits:
                rank = item(ranks, at + lowest_bit(hits))
                hits &= hits - 1
                set_item(owners, index, min(rank, item(owners, index)))


def _keepers(boxes: Any, classes: Any, kept: Any, threshold: float) -> Any:
    """For each box, the place in `kept` of itself or its first suppressor, or else len(kept)."""
    owners = np.full(len(boxes), len(kept), np.int64)
    if len(kept):
        owners[kept] = np.arange(len(kept))
        tree = build(boxes.take(kept, axis=0), NO_CLASSES if classes is None else classes[kept])
        classes = NO_CLASSES if classes is None else classes
        _find_keepers[boxes.dtype](*tree, boxes, classes, threshold, owners)
    return owners


@Kernel
def _average(
    values: Rows,
    scores: Reals,
    score_threshold: Real,
    owners: Ints,
    sums: OutDoubleRows,
    means: OutRows,
) -> None:
    """The zeroed `sums` have one column more than `means`, for the weights."""
    width = values.shape[1]
    for row in range(len(values)):
        prefetch(sums, item(owners, min(row + ROWS_AHEAD, len(values) - 1)) * (width + 1))
        owner, weight = item(owners, row), np.float64(item(scores, row))
        if weight > score_threshold and owner < len(means):
            for column in range(width):
                sums[owner, column] += values[row, column] * weight
            sums[owner, width] += weight
    for owner in range(len(means)):
        total = item(sums, owner * (width + 1) + width)
        for column in range(width):
            set_item(
                means, owner * width + column, item(sums, owner * (width + 1) + column) / total
            )


def kept_means(
    arrays: Any, scores: Any, classes: Any, kept: Any, threshold: float, score_threshold: float
) -> list[Any]:
    """Weighted means over each kept box and those it suppresses. The first array is the boxes."""
    owners, means = _keepers(arrays[0], classes, kept, threshold), []
    for values in arrays:
        width = math.prod(values.shape[1:])
        sums, mean = np.zeros((len(kept), width + 1)), np.empty((len(kept), width), values.dtype)
        _average[mean.dtype](
            values.reshape(len(values), width), scores, score_threshold, owners, sums, mean
        )
        means.append(mean.reshape(len(kept), *values.shape[1:]))
    return means


@Kernel
def _cluster(
    boxes: Rows,
    weights: Reals,
    classes: Ints,
    threshold: Real,
    packs: OutReals,
    totals: OutReals,
    clusters: OutInts,
) -> None:
    count = first_of_class = steps = 0
    for index in range(len(boxes)):
        one = box_at(boxes, index)
        if index and item(classes, index) != item(classes, index - 1):
            first_of_class = count
        best, best_iou = count, threshold
        rivals = range(first_of_class >> SHIFT, (count + WIDE - 1) >> SHIFT if one[4] > 0 else 0)
        steps = check_interrupt(steps + 1 + len(rivals))
        for pack in rivals:
            overlap = iou(*(one + load_pack(packs, pack) + (0.0,)))
            better = (lane_numbers() >= first_of_class - pack * WIDE) & (overlap > best_iou)
            if bits(better):
                best_iou = largest(where(better, overlap, 0.0))
                best = pack * WIDE + lowest_bit(bits(better & (overlap == best_iou)))
        count += best == count
        set_item(clusters, index, best)
        set_item(totals, best, item(totals, best) + item(weights, index))
        share, at = item(weights, index) / item(totals, best), packed_at(best)
        for corner in range(4):  # a running mean
            mean = item(packs, at + corner * WIDE)
            set_item(
                packs, at + corner * WIDE, mean + (item(boxes, 4 * index + corner) - mean) * share
            )
        set_item(packs, at + 4 * WIDE, area(*packed_box(packs, best)[:4]))


def fuse(boxes: Any, weights: Any, classes: Any, threshold: float) -> tuple[Any, Any]:
    """Join each box to the cluster of its class whose mean it fits best, or start a new one.

    Boxes come class by class, by falling positive weight. Returns their clusters, and the means.
    """
    packs = np.zeros((-(-len(boxes) // WIDE), 5, WIDE), boxes.dtype)
    totals, clusters = np.zeros_like(weights), np.empty(len(boxes), np.int64)
    _cluster[boxes.dtype](boxes, weights, classes, threshold, packs.reshape(-1), totals, clusters)
    return clusters, packs[:, :4].swapaxes(1, 2).reshape(-1, 4)[: np.count_nonzero(totals)]
