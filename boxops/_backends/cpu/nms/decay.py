"""Soft NMS and Matrix NMS, which lower the scores of overlapping boxes. Both walk the k-d tree."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._formulas import exponential

from ..jit.compiler import (
    Ints,
    OutInt32s,
    OutInts,
    OutReals,
    Real,
    Reals,
    Rows,
    inlined,
    jitted,
    kernel_family,
)
from ..jit.simd import (
    LANES,
    bits,
    broadcast,
    check_interrupt,
    item,
    largest,
    load,
    load_part,
    maximum,
    minimum,
    set_item,
    smallest,
    store,
    where,
)
from ..packs import box_at, overlaps
from ..ranking import rank
from ..spatial.kdtree import Tree, build, leaves_in_reach
from ..spatial.reach import reach

exp = jitted(exponential.exp)


@inlined
def _overlaps(boxes: Any, classes: Any, row: int, one: Any, at: int) -> Any:
    """The IoUs of a box with a leaf, which count as 0 across classes."""
    overlap = overlaps(boxes, at, one)
    if len(classes):
        return where(load_part(classes, at, len(boxes) - at) == item(classes, row), overlap, 0.0)
    return overlap


@inlined
def _sink(keys: Any, heap: Any, size: int, key: Any, entry: int) -> None:
    """Put an entry in place of the top of a heap, by highest key and then lowest entry."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        right = min(child + 1, size - 1)
        left_key, right_key = item(keys, child), item(keys, right)
        tie = (right_key == left_key) & (item(heap, right) < item(heap, child))
        child += (right_key > left_key) | tie
        if key > item(keys, child) or (key == item(keys, child) and entry < item(heap, child)):
            break
        set_item(keys, place, item(keys, child))
        set_item(heap, place, item(heap, child))
        place = child
    set_item(keys, place, key)
    set_item(heap, place, entry)


@kernel_family
def _soft(gaussian: bool) -> Callable[..., int]:
    def pick_all(
        boxes: Rows,
        ranks: OutInt32s,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        classes: Ints,
        sigma: Real,
        threshold: Real,
        score_threshold: Real,
        scores: OutReals,
        keys: OutReals,
        heap: OutInts,
        picked: OutInts,
        picked_scores: OutReals,
    ) -> int:
        """Scores only fall, so an entry of the heap is brought up to date when it comes to the top.

        An entry is a box's index and, in the low half, its row in the tree.
        """
        size, found, steps = len(heap), 0, 0
        while size and found < len(picked):
            entry = item(heap, 0)
            row = entry & 0xFFFFFFFF
            score = item(scores, row)
            if score_threshold < score < item(keys, 0):
                _sink(keys, heap, size, score, entry)
                continue
            size -= 1
            _sink(keys, heap, size, item(keys, size), item(heap, size))
            if not score > score_threshold:
                continue
            set_item(picked, found, entry >> 32)
            set_item(picked_scores, found, score)
            set_item(scores, row, 0.0)
            found += 1
            one = box_at(boxes, row)
            head, tail = leaves_in_reach(nodes, levels, reach(*(one + (threshold,))), queue)
            steps = check_interrupt(steps + 4 * tail)
            for place in range(head, tail):
                at = item(queue, place) * LANES
                standing = load(scores, at)
                if not bits(standing > score_threshold):
                    continue
                overlap = _overlaps(boxes, classes, row, one, at)
                touched = (overlap > threshold) & (standing > score_threshold)
                if bits(touched):
                    factor = exp((0.0 - overlap) * overlap / sigma) if gaussian else 1.0 - overlap
                    store(scores, at, where(touched, standing * factor, standing))
        return found

    return pick_all


@kernel_family
def _matrix(gaussian: bool) -> Callable[..., None]:
    def decay_all(
        boxes: Rows,
        ranks: OutInt32s,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        classes: Ints,
        rows: Ints,
        sigma: Real,
        worst: OutReals,
        factors: OutReals,
    ) -> None:
        """Fill `factors` by rank. `worst` gets each row's highest IoU with a better box."""
        steps = 0
        for own_rank in range(len(rows)):
            row = item(rows, own_rank)
            one = box_at(boxes, row)
            head, tail = leaves_in_reach(nodes, levels, reach(*(one + (0.0,))), queue)
            steps = check_interrupt(steps + 2 * tail)
            highest, least = broadcast(boxes, 0.0), broadcast(boxes, 0.0 if gaussian else 1.0)
            for place in range(head, tail):
                at = item(queue, place) * LANES
                better = load_part(ranks, at, len(rows) - at) < own_rank
                if bits(better):
                    overlap = where(better, _overlaps(boxes, classes, row, one, at), 0.0)
                    compensation = load(
                        worst, at
                    )  # a box that is itself suppressed suppresses less
                    highest = maximum(overlap, highest)
                    if gaussian:
                        least = minimum(compensation * compensation - overlap * overlap, least)
                    else:
                        least = minimum((1.0 - overlap) / (1.0 - compensation), least)
            set_item(worst, row, largest(highest))
            set_item(factors, own_rank, smallest(exp(least / sigma) if gaussian else least))

    return decay_all


def _index(boxes: Any, classes: Any, order: Any) -> tuple[Tree, Any, Any]:
    """A tree of ranked candidates, their classes in its order, and the row of each rank."""
    tree = build(boxes.take(order, axis=0))
    rows = np.empty(len(order), np.int64)
    rows[tree.rows] = np.arange(len(order))
    return tree, np.empty(0, np.int64) if classes is None else classes[order[tree.rows]], rows


def soft_nms(
    boxes: Any,
    scores: Any,
    classes: Any,
    gaussian: bool,
    sigma: float,
    threshold: float,
    score_threshold: float,
    max_output: int,
) -> Any:
    """The picked indices and their decayed scores, or None for bad input."""
    order = rank(boxes, scores, score_threshold)
    if order is None or not len(order):
        return None if order is None else (order, scores[:0].copy())
    tree, classes, rows = _index(boxes, classes, order)
    keys, standing = scores[order], np.zeros(len(order) + LANES, scores.dtype)
    standing[rows] = keys
    picked, picked_scores = np.empty(min(max_output, len(order)), np.int64), np.empty_like(keys)
    limits = sigma, 0.0 if gaussian else threshold, score_threshold
    heap = order << 32 | rows  # sorted, so a heap already
    found = _soft(gaussian)[boxes.dtype](
        *tree, classes, *limits, standing, keys, heap, picked, picked_scores
    )
    return picked[:found], picked_scores[:found]


def matrix_decay(
    boxes: Any, scores: Any, classes: Any, gaussian: bool, sigma: float, score_threshold: float
) -> Any:
    """The indices whose decayed scores pass, best first, and those scores."""
    order = rank(boxes, scores, score_threshold)
    if order is None or not len(order):
        return None if order is None else (order, scores[:0].copy())
    tree, classes, rows = _index(boxes, classes, order)
    worst, factors = np.zeros(len(order) + LANES, boxes.dtype), np.empty(len(order), boxes.dtype)
    _matrix(gaussian)[boxes.dtype](*tree, classes, rows, sigma, worst, factors)
    decayed = np.full_like(scores, -math.inf)
    decayed[order] = np.where(factors > 0, scores[order], 0) * factors  # infinity times 0 is 0
    order = rank(boxes, decayed, score_threshold)
    return order, decayed[order]
