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
    lane_numbers,
    largest,
    lowest_bit,
    set_item,
    where,
)
from ..packs import PACK, box_at, load_pack, overlaps, packed_box
from ..spatial.kdtree import build, leaves_in_reach
from ..spatial.reach import reach

area, iou = jitted(basics.area), jitted(formulas.overlap.iou)


@Kernel
def _find_keepers(
    kept_boxes: Rows,
    ranks: OutInt32s,
    nodes: Reals,
    levels: Ints,
    queue: OutInts,
    kept: Ints,
    boxes: Rows,
    classes: Ints,
    threshold: Real,
    owners: OutInts,
) -> None:
    steps = 0
    for index in range(len(boxes)):
        if item(owners, index) < len(kept):
            continue
        one = box_at(boxes, index)
        head, tail = leaves_in_reach(nodes, levels, reach(*(one + (threshold,))), queue)
        steps = check_interrupt(steps + tail)
        for place in range(head, tail):
            at = item(queue, place) * LANES
            hits = bits(overlaps(kept_boxes, at, one) > threshold)
            while hits:
                rank = item(ranks, at + lowest_bit(hits))
                hits &= hits - 1
                if not len(classes) or item(classes, index) == item(classes, item(kept, rank)):
                    set_item(owners, index, min(rank, item(owners, index)))


def _keepers(boxes: Any, classes: Any, kept: Any, threshold: float) -> Any:
    """For each box, the place in `kept` of itself or its first suppressor, or else len(kept)."""
    owners = np.full(len(boxes), len(kept), np.int64)
    if len(kept):
        owners[kept] = np.arange(len(kept))
        classes = np.empty(0, np.int64) if classes is None else classes
        tree = build(boxes.take(kept, axis=0))
        _find_keepers[boxes.dtype](*tree, kept, boxes, classes, threshold, owners)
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
        owner, weight = item(owners, row), np.float64(item(scores, row))
        if weight > score_threshold and owner < len(means):
            for column in range(width):
                sums[owner, column] += values[row, column] * weight
            sums[owner, width] += weight
    for owner in range(len(means)):
        for column in range(width):
            means[owner, column] = sums[owner, column] / sums[owner, width]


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
        if index and item(classes, index) != item(classes, index - 1):
            first_of_class = count
        one = box_at(boxes, index)
        best, best_iou = count, threshold
        steps = check_interrupt(steps + 1 + (count - first_of_class) // LANES)
        for pack in range(first_of_class >> 3, (count + LANES - 1) >> 3):
            overlap = iou(*(one + load_pack(packs, pack) + (0.0,)))
            overlap = where(lane_numbers() >= first_of_class - pack * LANES, overlap, 0.0)
            if bits(overlap > best_iou):
                best_iou = largest(overlap)
                best = pack * LANES + lowest_bit(bits(overlap == best_iou))
        count += best == count
        set_item(clusters, index, best)
        set_item(totals, best, item(totals, best) + item(weights, index))
        share, at = item(weights, index) / item(totals, best), (best >> 3) * PACK + (best & 7)
        for corner in range(4):  # a running mean
            mean = item(packs, at + corner * LANES)
            set_item(
                packs, at + corner * LANES, mean + (item(boxes, 4 * index + corner) - mean) * share
            )
        set_item(packs, at + 4 * LANES, area(*packed_box(packs, best)[:4]))


def fuse(boxes: Any, weights: Any, classes: Any, threshold: float) -> tuple[Any, Any]:
    """Join each box to the cluster of its class whose mean it fits best, or start a new one.

    Boxes come class by class, by falling positive weight. Returns their clusters, and the means.
    """
    packs = np.zeros((-(-len(boxes) // LANES), 5, LANES), boxes.dtype)
    totals, clusters = np.zeros_like(weights), np.empty(len(boxes), np.int64)
    _cluster[boxes.dtype](boxes, weights, classes, threshold, packs.reshape(-1), totals, clusters)
    return clusters, packs[:, :4].swapaxes(1, 2).reshape(-1, 4)[: np.count_nonzero(totals)]
