"""Soft NMS. The k-d tree finds a picked box's neighbours, and a tournament finds the next best.

The tournament's first round holds the boxes in the tree's order, and each later one the winners of
`WIDE`. Neighbours stand together, so a pick replays only a few matches.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._formulas import exponential

from ..jit.compiler import (
    Int32s,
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
    bits,
    check_interrupt,
    highest_bit,
    item,
    largest,
    set_item,
    smallest,
    store,
    where,
)
from ..jit.simd.wide import SHIFT, WIDE, lane_numbers, load, load_boxes
from ..packs import area, box_at, iou
from ..ranking import rank
from ..spatial.kdtree import build, class_scope, leaves_in_reach, whole_tree
from ..spatial.ordering import NO_CLASSES
from ..spatial.reach import reach
from .matrix import MANY_BOXES, best_first

LAST_INDEX = 2**31 - 1

exp = jitted(exponential.exp)


@inlined
def _parents(queue: Any, head: int, tail: int, shift: int) -> int:
    """Put the parents of a stretch of `queue` at its front, and return their number."""
    count, last = 0, -1
    for place in range(head, tail):
        parent = item(queue, place) >> shift
        set_item(queue, count, parent)
        count, last = count + (parent != last), parent
    return count


@inlined
def _replay(scores: Any, indices: Any, rounds: Any, matches: Any, count: int) -> None:
    """Play these matches of the first round, and all that follow from them."""
    for level in range(len(rounds) - 1):
        players, winners = item(rounds, level), item(rounds, level + 1)
        for place in range(count):
            match = item(matches, place)
            standing = load(scores, players + match * WIDE)
            best = largest(standing)
            tied = where(standing == best, load(indices, players + match * WIDE), LAST_INDEX)
            set_item(scores, winners + match, best)
            set_item(indices, winners + match, smallest(tied))
        count = _parents(matches, 0, count, SHIFT)


@kernel_family
def _soft(gaussian: bool) -> Callable[..., int]:
    def pick_all(
        boxes: Rows,
        ranks: Int32s,
        classes: Ints,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        sigma: Real,
        threshold: Real,
        score_threshold: Real,
        given: Reals,
        ends: Ints,
        rounds: Ints,
        scores: OutReals,
        indices: OutInt32s,
        rows: OutInt32s,
        picked: OutInts,
        picked_scores: OutReals,
    ) -> int:
        """Fill `picked` and return how far. `rows` gets the row in the tree of each index.

        The stretches of rows that stop at `ends` enter the tournament one after another.
        """
        scope = whole_tree(boxes, levels)
        found = opened = stop = count = height = final = steps = 0
        while found < len(picked):
            _replay(scores, indices, rounds[: height + 1], queue, count)
            if not item(scores, final) > score_threshold:
                if opened == len(ends):
                    break
                start, stop, opened = stop, item(ends, opened), opened + 1
                for row in range(start, stop):
                    set_item(scores, row, item(given, row))
                    set_item(rows, item(indices, row), row)
                    set_item(queue, (row >> SHIFT) - (start >> SHIFT), row >> SHIFT)
                count = ((stop - 1) >> SHIFT) - (start >> SHIFT) + 1
                height = highest_bit(start ^ (stop - 1) | 1) // SHIFT + 1  # which has one winner
                final = item(rounds, height) + (start >> SHIFT * height)
                continue
            set_item(picked, found, item(indices, final))
            set_item(picked_scores, found, item(scores, final))
            found += 1
            row = item(rows, item(indices, final))
            set_item(scores, row, -math.inf)
            one, scope = box_at(boxes, row), class_scope(classes, classes, row, scope)
            head, tail = leaves_in_reach(nodes, levels, scope, reach(*(one + (threshold,))), queue)
            steps = check_interrupt(steps + 4 + 4 * tail)
            near, count, own = _parents(queue, head, tail, SHIFT - 3), 0, row >> SHIFT
            for place in range(near):
                match = item(queue, place)
                set_item(queue, count, match)
                count += (item(scores, item(rounds, 1) + match) > score_threshold) & (match != own)
            set_item(queue, count, own)
            count += 1
            for place in range(count):
                at = item(queue, place) * WIDE
                box, standing = load_boxes(boxes, at, len(boxes) - at), load(scores, at)
                overlap = iou(*(one + box + (area(*box), 0.0)))
                touched = (
                    (overlap > threshold)
                    & (standing > score_threshold)
                    & (lane_numbers() >= scope[0] - at)
                    & (lane_numbers() < scope[1] - at)
                )
                if count == 1 and not bits(touched):  # the next pick need not wait for `exp`
                    break
                factor = exp((0.0 - overlap) * overlap / sigma) if gaussian else 1.0 - overlap
                standing = where(touched, standing * factor, standing)
                store(scores, at, where(standing > score_threshold, standing, -math.inf))
        return found

    return pick_all


@functools.lru_cache(64)
def _rounds(matches: int) -> Any:
    """Where each round starts. The last one holds only the winner."""
    sizes = [matches]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // WIDE))
    return np.cumsum([0, *sizes], dtype=np.int64) * WIDE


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
    tree = build(boxes.take(order, axis=0), NO_CLASSES if classes is None else classes[order])
    count, sources = len(order), order.take(tree.rows)
    rounds = _rounds(-(-count // WIDE))
    standing = np.full(rounds[-1] + 1, -math.inf, scores.dtype)
    indices, rows = np.zeros(len(standing), np.int32), np.empty(len(scores), np.int32)
    indices[:count] = sources
    # One class at a time stays in the cache, but only all together can stop at `max_output`.
    apart = classes is not None and MANY_BOXES < count <= max_output
    ends = (
        np.append(np.flatnonzero(np.diff(tree.classes)) + 1, count) if apart else np.array([count])
    )
    most = min(max_output, count)
    picked, picked_scores = np.empty(most, np.int64), np.empty(most, scores.dtype)
    limits = sigma, 0.0 if gaussian else threshold, score_threshold
    found = _soft(gaussian)[boxes.dtype](
        *tree,
        *limits,
        scores.take(sources),
        ends,
        rounds,
        standing,
        indices,
        rows,
        picked,
        picked_scores,
    )
    result = picked[:found], picked_scores[:found]
    return best_first(boxes, scores, *result, score_threshold) if apart else result
