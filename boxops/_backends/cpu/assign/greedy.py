"""The greedy matching.

Taking the largest IoU left again and again gives the one stable matching of objects and anchors.
So each object claims the best anchor on which no stronger claim lies, and an object that loses its
anchor searches again. Going from the best-fitting object down, few ever do.
"""

import math
from collections.abc import Callable
from typing import Any

from ..jit.compiler import (
    Batch,
    Nothing,
    OutIntRows,
    OutInts,
    Outlines,
    OutReals,
    Real,
    Reals,
    Rows,
    inlined,
    kernel_family,
)
from ..jit.simd import (
    LANES,
    bits,
    broadcast,
    check_interrupt,
    item,
    lane_numbers,
    largest,
    load,
    load_boxes,
    load_part,
    lowest_bit,
    set_item,
    store,
    store_rows,
    where,
)
from ..packs import overlaps
from ..spatial.shapes import area_at, may_overlap, measuring, rows_from
from .blocks import BLOCK, START, bound_blocks, next_pack
from .objects import label_at, object_at


@inlined
def _object(objects: Any, row: int, outlines: Any) -> Any:
    """Its corners and its area; for a rotated one, the corners of its hull."""
    one = object_at(objects, row)
    if outlines is None:
        return one
    return one[:4] + (area_at(outlines[1], row),)


def _measuring(rotated: int) -> Callable[..., Any]:
    measure_rows = measuring("iou", rotated)

    @inlined
    def measure(
        anchors: Any, row: int, one: Any, index: int, lower_bound: Any, outlines: Any
    ) -> Any:
        """An object's IoUs with a pack of anchors. Those below `lower_bound` may be given as 0."""
        if outlines is None:
            return overlaps(anchors, row, one)
        left = len(anchors) - row
        if not bits(may_overlap(one, one[4], load_boxes(anchors, row, left), lower_bound)):
            return broadcast(anchors, 0.0)
        rows, own = rows_from(row, len(anchors)), broadcast(row, index)
        overlap = measure_rows(outlines[0], rows, outlines[1], own, outlines[2])
        return where(lane_numbers() < left, overlap, 0.0)

    return measure


def _searching(measure: Callable[..., Any]) -> Callable[..., Any]:
    @inlined
    def search(
        anchors: Any, bounds: Any, highest: Any, one: Any, index: int, min_iou: Any, claims: Any,
        matches: Any, offset: int, outlines: Any,
    ) -> Any:  # fmt: skip
        """The best anchor that the object can take or else -1, its IoU, and the blocks searched."""
        best, best_iou, searched = -1, min_iou, 0
        # Rounds of falling promise find a good anchor early, which then rules out most blocks.
        ceiling = math.inf
        for promise in (0.85, 0.6, 0.4, 0.2, 0.0):
            lower_bound = highest * promise
            for first_block in range(0, len(bounds), LANES):
                bound = load(bounds, first_block)
                blocks = bits((bound <= ceiling) & (bound > lower_bound) & (bound >= best_iou))
                while blocks:
                    start = (first_block + lowest_bit(blocks)) * BLOCK
                    blocks &= blocks - 1
                    searched += 1
                    for row in range(start, min(start + BLOCK, len(anchors)), LANES):
                        overlap = measure(anchors, row, one, index, best_iou, outlines)
                        if not bits(overlap > best_iou if row > best else overlap >= best_iou):
                            continue
                        claim = load(claims, row)
                        holder = load_part(matches, offset + row, len(anchors) - row)
                        stronger = (overlap > claim) | ((overlap == claim) & (holder > index))
                        overlap = where(stronger, overlap, 0.0)
                        top = largest(overlap)
                        if top > best_iou or (top == best_iou and row < best):
                            best, best_iou = row + lowest_bit(bits(overlap == top)), top
            if lower_bound <= best_iou:
                break
            ceiling = lower_bound
        return best, best_iou, searched

    return search


@inlined
def _sort_by_fit(queue: Any, count: int, fits: Any) -> None:
    """Shell sort, best fit first: NumPy's sorts are out of a kernel's reach."""
    gap = count
    while gap > 1:
        gap = gap * 3 // 7 | 1
        for place in range(gap, count):
            index = item(queue, place)
            while place >= gap:
                other = item(queue, place - gap)
                lead = item(fits, other) - item(fits, index)
                if lead > 0 or (lead == 0 and other < index):
                    break
                set_item(queue, place, other)
                place -= gap
            set_item(queue, place, index)


def _taking(measure: Callable[..., Any]) -> Callable[..., Any]:
    @inlined
    def take_close_anchors(
        anchors: Any,
        bounds: Any,
        one: Any,
        index: int,
        threshold: Any,
        claims: Any,
        matches: Any,
        offset: int,
        outlines: Any,
    ) -> int:
        """Give the object each anchor that reaches the threshold and has no better object so far.

        Returns the number of packs that it tried.
        """
        count, lower_bound, tried = len(anchors), threshold * 0.999, 0
        row = next_pack(bounds, lower_bound, START, count)
        while row < count:
            overlap, claim = (
                measure(anchors, row, one, index, threshold, outlines),
                load(claims, row),
            )
            wins = (overlap >= threshold) & (overlap > claim)
            if bits(wins):
                store(claims, row, where(wins, overlap, claim))
                holder = load_part(matches, offset + row, count - row)
                store_rows(matches, offset + row, count - row, where(wins, index, holder))
            row, tried = next_pack(bounds, lower_bound, row, count), tried + 1
        return tried

    return take_close_anchors


@kernel_family
def kernel(rotated: int) -> Callable[..., None]:
    AnyOutlines: Any = Outlines if rotated else Nothing
    pack_steps, measure = 16 if rotated else 1, _measuring(rotated)
    search, take_close_anchors = _searching(measure), _taking(measure)

    def match(
        anchors: Rows,
        summaries: Reals,
        objects: Batch,
        outlines: AnyOutlines,
        threshold: Real,
        min_iou: Real,
        bounds: OutReals,
        claims: OutReals,
        fits: OutReals,
        best_anchors_of: OutInts,
        queue: OutInts,
        matches: OutIntRows,
        start: int,
        stop: int,
    ) -> None:
        count, rows, steps = len(anchors), objects.shape[1], 0
        for image in range(start, stop):
            offset, present = image * count, 0
            for index in range(rows):
                set_item(queue, present, index)
                present += label_at(objects, image * rows + index) >= 0
            # At threshold 0 an anchor that overlaps nothing matches too, and ties go to the first.
            unmatched = item(queue, 0) if threshold == 0 and present else -1
            for row in range(count):
                set_item(matches, offset + row, unmatched)
            for row in range(len(claims)):
                set_item(claims, row, 0.0)

            # The first turn of each object finds its best anchor; the second lays its claim.
            for turn in range(2 * present):
                claiming = turn >= present
                if turn == present:
                    _sort_by_fit(queue, present, fits)
                index = item(queue, turn - present * claiming)
                anchor, fit = item(best_anchors_of, index), item(fits, index)
                searching = not claiming or (anchor >= 0 and item(claims, anchor) > 0)
                while True:
                    if searching:
                        one = _object(objects, image * rows + index, outlines)
                        highest = bound_blocks(summaries, one, bounds)
                        anchor, fit, searched = search(
                            anchors,
                            bounds,
                            highest,
                            one,
                            index,
                            min_iou,
                            claims,
                            matches,
                            offset,
                            outlines,
                        )
                        steps = check_interrupt(steps + len(bounds) + LANES * searched * pack_steps)
                        set_item(best_anchors_of, index, anchor)
                        set_item(fits, index, fit)
                    if not claiming or anchor < 0:
                        break
                    searching, loser = item(claims, anchor) > 0, item(matches, offset + anchor)
                    set_item(claims, anchor, fit)
                    set_item(matches, offset + anchor, index)
                    if not searching:
                        break
                    index = loser

            # From here `claims` holds each anchor's best IoU so far; forced pairs stay.
            for place in range(present):
                anchor = item(best_anchors_of, item(queue, place))
                if anchor >= 0:
                    set_item(claims, anchor, math.inf)
            for index in range(rows):
                if label_at(objects, image * rows + index) < 0:
                    continue
                one = _object(objects, image * rows + index, outlines)
                if bound_blocks(summaries, one, bounds) >= threshold:
                    steps += pack_steps * take_close_anchors(
                        anchors, bounds, one, index, threshold, claims, matches, offset, outlines
                    )
                steps = check_interrupt(steps + len(bounds))

    return match
