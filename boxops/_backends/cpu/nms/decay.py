"""Soft NMS and Matrix NMS, which lower the scores of overlapping boxes. Both walk the k-d tree."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._formulas import exponential

from ..heap import sink
from ..jit.compiler import (
    Ints,
    OutInt32s,
    OutInts,
    OutReals,
    Real,
    Reals,
    Rows,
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
from ..packs import box_at
from ..ranking import rank
from ..spatial.kdtree import Tree, build, class_scope, leaf_overlaps, leaves_in_reach, whole_tree
from ..spatial.ordering import NO_CLASSES
from ..spatial.reach import reach

MANY_BOXES = 2048  # above this it pays to finish one class before starting the next

exp = jitted(exponential.exp)


@kernel_family
def _soft(gaussian: bool) -> Callable[..., int]:
    def pick_all(
        boxes: Rows,
        ranks: OutInt32s,
        classes: Ints,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        sigma: Real,
        threshold: Real,
        score_threshold: Real,
        scores: OutReals,
        all_keys: OutReals,
        heaps: OutInts,
        ends: Ints,
        picked: OutInts,
        picked_scores: OutReals,
    ) -> int:
        """Scores only fall, so an entry of the heap is brought up to date when it comes to the top.

        An entry is a box's index and, in the low half, its row in the tree. The heaps, which stop
        at `ends`, are emptied one after another.
        """
        scope, keys, heap = whole_tree(boxes, levels), all_keys[:], heaps[:]
        size = found = steps = opened = 0
        while (size or opened < len(ends)) and found < len(picked):
            if not size:
                start = item(ends, opened - 1) if opened else 0
                keys, heap, size = all_keys[start:], heaps[start:], item(ends, opened) - start
                opened += 1
            entry = item(heap, 0)
            row = entry & 0xFFFFFFFF
            score = item(scores, row)
            if score_threshold < score < item(keys, 0):
                sink(keys, heap, size, score, entry)
                continue
            size -= 1
            sink(keys, heap, size, item(keys, size), item(heap, size))
            if not score > score_threshold:
                continue
            set_item(picked, found, entry >> 32)
            set_item(picked_scores, found, score)
            set_item(scores, row, 0.0)
            found += 1
            one, scope = box_at(boxes, row), class_scope(classes, classes, row, scope)
            head, tail = leaves_in_reach(nodes, levels, scope, reach(*(one + (threshold,))), queue)
            steps = check_interrupt(steps + 4 * tail)
            for place in range(head, tail):
                at = item(queue, place) * LANES
                standing = load(scores, at)
                if not bits(standing > score_threshold):
                    continue
                overlap = leaf_overlaps(boxes, classes, at, one, scope)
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
        classes: Ints,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        rows: Ints,
        sigma: Real,
        worst: OutReals,
        factors: OutReals,
    ) -> None:
        """Fill `factors` by rank. `worst` gets each row's highest IoU with a better box."""
        scope, steps = whole_tree(boxes, levels), 0
        for row in rows:
            own_rank = item(ranks, row)
            one, scope = box_at(boxes, row), class_scope(classes, classes, row, scope)
            head, tail = leaves_in_reach(nodes, levels, scope, reach(*(one + (0.0,))), queue)
            steps = check_interrupt(steps + 2 * tail)
            highest, least = broadcast(boxes, 0.0), broadcast(boxes, 0.0 if gaussian else 1.0)
            for place in range(head, tail):
                at = item(queue, place) * LANES
                better = load_part(ranks, at, len(rows) - at) < own_rank
                if bits(better):
                    overlap = where(better, leaf_overlaps(boxes, classes, at, one, scope), 0.0)
                    compensation = load(worst, at)  # a suppressed box suppresses less
                    highest = maximum(overlap, highest)
                    if gaussian:
                        least = minimum(compensation * compensation - overlap * overlap, least)
                    else:
                        least = minimum((1.0 - overlap) / (1.0 - compensation), least)
            set_item(worst, row, largest(highest))
            set_item(factors, own_rank, smallest(exp(least / sigma) if gaussian else least))

    return decay_all


def _index(boxes: Any, classes: Any, order: Any, apart: bool) -> tuple[Tree, Any]:
    """A tree of ranked candidates, and its rows best first; with `apart`, class by class."""
    tree = build(boxes.take(order, axis=0), NO_CLASSES if classes is None else classes[order])
    if not apart:
        return tree, tree.rows_by_source()
    groups = np.cumsum(np.diff(tree.classes, prepend=tree.classes[0]) != 0)
    return tree, np.argsort(groups << 32 | tree.rows, kind="stable")  # quick, being nearly sorted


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
    # A heap for each class stays in the cache, but only a common one can stop at `max_output`.
    apart = classes is not None and MANY_BOXES < len(order) <= max_output
    tree, rows = _index(boxes, classes, order, apart)
    ends = np.array([len(order)])
    if apart:
        order = order[tree.rows[rows]]
        ends = np.append(np.flatnonzero(np.diff(tree.classes)) + 1, ends)
    keys, standing = scores[order], np.zeros(len(order) + LANES, scores.dtype)
    standing[rows] = keys
    picked, picked_scores = np.empty(min(max_output, len(order)), np.int64), np.empty_like(keys)
    limits = sigma, 0.0 if gaussian else threshold, score_threshold
    heaps = order << 32 | rows  # sorted, so heaps already
    found = _soft(gaussian)[boxes.dtype](
        *tree, *limits, standing, keys, heaps, ends, picked, picked_scores
    )
    result = picked[:found], picked_scores[:found]
    return _best_first(boxes, scores, *result, score_threshold) if apart else result


def _best_first(boxes: Any, scores: Any, indices: Any, lowered: Any, score_threshold: float) -> Any:
    """The indices whose lowered scores pass, best first, and those scores."""
    decayed = np.full_like(scores, -math.inf)
    decayed[indices] = lowered
    order = rank(boxes[:0], decayed, score_threshold)
    return None if order is None else (order, decayed[order])


def matrix_decay(
    boxes: Any, scores: Any, classes: Any, gaussian: bool, sigma: float, score_threshold: float
) -> Any:
    """The indices whose decayed scores pass, best first, and those scores."""
    order = rank(boxes, scores, score_threshold)
    if order is None or not len(order):
        return None if order is None else (order, scores[:0].copy())
    tree, rows = _index(boxes, classes, order, classes is not None and len(order) > MANY_BOXES)
    worst, factors = np.zeros(len(order) + LANES, boxes.dtype), np.empty(len(order), boxes.dtype)
    _matrix(gaussian)[boxes.dtype](*tree, rows, sigma, worst, factors)
    lowered = np.where(factors > 0, scores[order], 0) * factors  # infinity times 0 is 0
    return _best_first(boxes, scores, order, lowered, score_threshold)
