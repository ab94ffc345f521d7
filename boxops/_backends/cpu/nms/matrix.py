"""Matrix NMS, which lowers each score by its overlaps with better boxes, on the k-d tree."""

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


def best_first(boxes: Any, scores: Any, indices: Any, lowered: Any, score_threshold: float) -> Any:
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
    return best_first(boxes, scores, order, lowered, score_threshold)
