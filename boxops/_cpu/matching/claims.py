"""The greedy matching.

Taking the largest IoU left again and again gives the one stable matching of objects and anchors.
So each object claims the best anchor on which no stronger claim lies, and an object that loses its
anchor searches again. Going from the best-fitting object down, few ever do.
"""

import math
from typing import Any

from ..compiler import Batch, Kernel, OutIntRows, OutInts, OutReals, Real, Reals, Rows, inlined
from ..packs import overlaps
from ..simd import (
    LANES,
    bits,
    item,
    largest,
    load,
    load_part,
    lowest_bit,
    set_item,
    store,
    store_rows,
    where,
)
from .objects import label_at, object_at
from .tiles import START, TILE, bound_tiles, next_pack


@inlined
def _search(
    anchors: Any, bounds: Any, highest: Any, one: Any, index: int, min_iou: Any, claims: Any,
    matches: Any, offset: int,
) -> Any:  # fmt: skip
    """The best anchor that the object can take and its IoU, or -1 if there is none."""
    best, best_iou = -1, min_iou
    # Rounds of falling promise find a good anchor early, which then rules out most tiles.
    ceiling = math.inf
    for promise in (0.85, 0.6, 0.4, 0.2, 0.0):
        floor = highest * promise
        for first_tile in range(0, len(bounds), LANES):
            bound = load(bounds, first_tile)
            tiles = bits((bound <= ceiling) & (bound > floor) & (bound >= best_iou))
            while tiles:
                start = (first_tile + lowest_bit(tiles)) * TILE
                tiles &= tiles - 1
                for row in range(start, min(start + TILE, len(anchors)), LANES):
                    overlap = overlaps(anchors, row, one)
                    if not bits(overlap > best_iou if row > best else overlap >= best_iou):
                        continue
                    claim = load(claims, row)
                    holder = load_part(matches, offset + row, len(anchors) - row)
                    stronger = (overlap > claim) | ((overlap == claim) & (holder > index))
                    overlap = where(stronger, overlap, 0.0)
                    top = largest(overlap)
                    if top > best_iou or (top == best_iou and row < best):
                        best, best_iou = row + lowest_bit(bits(overlap == top)), top
        if floor <= best_iou:
            break
        ceiling = floor
    return best, best_iou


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


@inlined
def _take_close_anchors(
    anchors: Any,
    bounds: Any,
    one: Any,
    index: int,
    threshold: Any,
    claims: Any,
    matches: Any,
    offset: int,
) -> None:
    """Give the object each anchor that reaches the threshold and has no better object so far."""
    count, floor = len(anchors), threshold * 0.999
    row = next_pack(bounds, floor, START, count)
    while row < count:
        overlap, claim = overlaps(anchors, row, one), load(claims, row)
        wins = (overlap >= threshold) & (overlap > claim)
        if bits(wins):
            store(claims, row, where(wins, overlap, claim))
            holder = load_part(matches, offset + row, count - row)
            store_rows(matches, offset + row, count - row, where(wins, index, holder))
        row = next_pack(bounds, floor, row, count)


@Kernel
def match(
    anchors: Rows,
    summaries: Reals,
    objects: Batch,
    threshold: Real,
    min_iou: Real,
    bounds: OutReals,
    claims: OutReals,
    fits: OutReals,
    favourites: OutInts,
    queue: OutInts,
    matches: OutIntRows,
    start: int,
    stop: int,
) -> None:
    count, rows = len(anchors), objects.shape[1]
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

        # The first turn of each object finds its favourite; the second lays its claim.
        for turn in range(2 * present):
            claiming = turn >= present
            if turn == present:
                _sort_by_fit(queue, present, fits)
            index = item(queue, turn - present * claiming)
            anchor, fit = item(favourites, index), item(fits, index)
            searching = not claiming or (anchor >= 0 and item(claims, anchor) > 0)
            while True:
                if searching:
                    one = object_at(objects, image * rows + index)
                    highest = bound_tiles(summaries, one, bounds)
                    anchor, fit = _search(
                        anchors, bounds, highest, one, index, min_iou, claims, matches, offset
                    )
                    set_item(favourites, index, anchor)
                    set_item(fits, index, fit)
                if not claiming or anchor < 0:
                    break
                searching, loser = item(claims, anchor) > 0, item(matches, offset + anchor)
                set_item(claims, anchor, fit)
                set_item(matches, offset + anchor, index)
                if not searching:
                    break
                index = loser

        # From here `claims` holds each anchor's best IoU so far, and forced pairs cannot be beaten.
        for place in range(present):
            anchor = item(favourites, item(queue, place))
            if anchor >= 0:
                set_item(claims, anchor, math.inf)
        for index in range(rows):
            if label_at(objects, image * rows + index) < 0:
                continue
            one = object_at(objects, image * rows + index)
            if bound_tiles(summaries, one, bounds) >= threshold:
                _take_close_anchors(anchors, bounds, one, index, threshold, claims, matches, offset)
