"""Assigning objects to anchors, with no anchors x objects matrix.

Anchors are cut into tiles, and a few numbers for each tile bound the IoU of an object with any
anchor in it. Most tiles are never opened.

Taking the largest IoU left again and again gives the one stable matching of objects and anchors.
So each object claims the best anchor on which no stronger claim lies, and an object that loses its
anchor searches again. Going from the best-fitting object down, few ever do.
"""

import math
from typing import Any

import numpy as np

from .._threads import workers
from .compiler import (
    FORMULAS,
    Batch,
    Kernel,
    OutIntRows,
    OutInts,
    OutReals,
    OutRows,
    Real,
    Reals,
    Rows,
    inlined,
    parameters,
)
from .packs import box_at, poison, spread
from .simd import (
    LANES,
    bits,
    broadcast,
    item,
    largest,
    load,
    load_boxes,
    load_part,
    lowest_bit,
    maximum,
    minimum,
    set_item,
    smallest,
    store,
    store_rows,
    where,
)

TILE = 64
SUMMARY = 7 * LANES  # of `LANES` tiles: their hulls, widest and tallest anchors, smallest areas
SLACK = 1 + 2**-16  # far more than rounding can lift an IoU over its bound

area, side, iou, encode = (FORMULAS[name] for name in ("area", "side", "iou", "encode"))
is_object = FORMULAS["is_object"]
Coding: Any = parameters(6)


@inlined
def _label(objects: Any, row: int) -> Any:
    return item(objects, 5 * row) if objects.shape[2] == 5 else 0.0


@inlined
def _object(objects: Any, row: int) -> Any:
    at = (row + 1) * objects.shape[2] - 4
    x1, y1, x2, y2 = (
        item(objects, at),
        item(objects, at + 1),
        item(objects, at + 2),
        item(objects, at + 3),
    )
    return x1, y1, x2, y2, area(x1, y1, x2, y2)


@Kernel
def _summarise(anchors: Rows, objects: Batch, summaries: OutReals) -> bool:
    """Describe each tile, and tell whether all anchors and objects are valid."""
    faults = 0
    for row in range(len(objects) * objects.shape[1]):
        x1, y1, x2, y2, _ = _object(objects, row)
        faults |= not (_label(objects, row) < 0 or is_object(_label(objects, row), x1, y1, x2, y2))
    for start in range(0, len(anchors), TILE):
        left = top = least = broadcast(anchors, math.inf)
        right = bottom = widest = tallest = broadcast(anchors, -math.inf)
        for row in range(start, min(start + TILE, len(anchors)), LANES):
            x1, y1, x2, y2 = box = load_boxes(anchors, row, len(anchors) - row)
            faults |= bits(poison(box) != 0.0)
            left, top = minimum(x1, left), minimum(y1, top)
            right, bottom = maximum(x2, right), maximum(y2, bottom)
            widest, tallest = maximum(x2 - x1, widest), maximum(y2 - y1, tallest)
            least = minimum((x2 - x1) * (y2 - y1), least)
        tile = start // TILE
        at = (tile >> 3) * SUMMARY + (tile & 7)
        set_item(summaries, at, smallest(left))
        set_item(summaries, at + LANES, smallest(top))
        set_item(summaries, at + 2 * LANES, largest(right))
        set_item(summaries, at + 3 * LANES, largest(bottom))
        set_item(summaries, at + 4 * LANES, largest(widest))
        set_item(summaries, at + 5 * LANES, largest(tallest))
        set_item(summaries, at + 6 * LANES, smallest(least))
    return not faults


@inlined
def _bound_tiles(summaries: Any, one: Any, bounds: Any) -> Any:
    """Store an upper bound of the object's IoU for each tile, and return the highest."""
    highest = broadcast(bounds, 0.0)
    for tile in range(0, len(bounds), LANES):
        at = (tile >> 3) * SUMMARY
        x1, x2 = (
            maximum(load(summaries, at), one[0]),
            minimum(load(summaries, at + 2 * LANES), one[2]),
        )
        y1 = maximum(load(summaries, at + LANES), one[1])
        y2 = minimum(load(summaries, at + 3 * LANES), one[3])
        width = minimum(side(x1, x2), load(summaries, at + 4 * LANES))
        shared = width * minimum(side(y1, y2), load(summaries, at + 5 * LANES))
        covered = maximum(load(summaries, at + 6 * LANES), shared) - shared + one[4]
        bound = maximum(shared / covered * SLACK, 0.0)
        store(bounds, tile, bound)
        highest = maximum(bound, highest)
    return largest(highest)


@inlined
def _overlaps(anchors: Any, row: int, one: Any) -> Any:
    box = load_boxes(anchors, row, len(anchors) - row)
    return iou(*(box + (area(*box),) + one + (0.0,)))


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
                    overlap = _overlaps(anchors, row, one)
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


@Kernel
def _match(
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
            present += _label(objects, image * rows + index) >= 0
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
                    one = _object(objects, image * rows + index)
                    highest = _bound_tiles(summaries, one, bounds)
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
            if _label(objects, image * rows + index) < 0:
                continue
            one = _object(objects, image * rows + index)
            if _bound_tiles(summaries, one, bounds) < threshold:
                continue
            for first_tile in range(0, len(bounds), LANES):
                bound = load(bounds, first_tile)
                tiles = bits((bound >= threshold) & (bound > 0.0))
                while tiles:
                    first = (first_tile + lowest_bit(tiles)) * TILE
                    tiles &= tiles - 1
                    for row in range(first, min(first + TILE, count), LANES):
                        overlap, claim = _overlaps(anchors, row, one), load(claims, row)
                        wins = (overlap >= threshold) & (overlap > claim)
                        if bits(wins):
                            store(claims, row, where(wins, overlap, claim))
                            holder = load_part(matches, offset + row, count - row)
                            store_rows(
                                matches, offset + row, count - row, where(wins, index, holder)
                            )


@Kernel
def _write_targets(
    anchors: Rows,
    objects: Batch,
    coding: Coding,
    matches: OutIntRows,
    offsets: OutRows,
    mask: OutRows,
    start: int,
    stop: int,
) -> None:
    """Fill the zeroed `offsets` and `mask`, and turn `matches` into class labels."""
    count = len(anchors)
    for image in range(start, stop):
        for row in range(0, count, LANES):
            at = image * count + row
            shifted = load_part(matches, at, count - row) + 1
            store_rows(matches, at, count - row, shifted)
            positive = bits(shifted > 0) & ((1 << min(count - row, LANES)) - 1)
            while positive:
                lane = lowest_bit(positive)
                positive &= positive - 1
                index = image * objects.shape[1] + item(matches, at + lane) - 1
                set_item(matches, at + lane, int(_label(objects, index)) + 1)
                anchor, box = spread(box_at(anchors, row + lane)), spread(_object(objects, index))
                codes = encode(*(anchor[:4] + box[:4] + coding))
                for corner in range(4):
                    set_item(offsets, 4 * (at + lane) + corner, largest(codes[corner]))
                    set_item(mask, 4 * (at + lane) + corner, 1.0)


def assign(anchors: Any, objects: Any, threshold: float, min_iou: float) -> Any:
    """Each anchor's object or -1, as (B, A), or None for bad input.

    `objects` is (B, G, 4), or (B, G, 5) with a class first that is negative for padding.
    """
    dtype, count, (images, rows) = anchors.dtype, len(anchors), objects.shape[:2]
    summary_count = -(-count // (TILE * LANES))
    summaries = np.zeros(summary_count * SUMMARY, dtype)
    if not _summarise[dtype](anchors, objects, summaries):
        return None
    matches = np.empty((images, count), np.int64)
    kernel = _match[dtype]

    def match_images(start: int, stop: int) -> None:
        bounds, claims = np.empty(summary_count * LANES, dtype), np.empty(count + LANES, dtype)
        each_object = np.empty(rows, dtype), np.empty(rows, np.int64), np.empty(rows, np.int64)
        room = bounds, claims, *each_object
        kernel(anchors, summaries, objects, threshold, min_iou, *room, matches, start, stop)

    workers.split(match_images, images, matches.size * (1 + rows / 10))
    return matches


def targets(anchors: Any, objects: Any, threshold: float, coding: Any) -> Any:
    """Offsets (B, 4A), mask (B, 4A) and class labels (B, A), or None for bad input."""
    matches = assign(anchors, objects, threshold, 0.0)
    if matches is None:
        return None
    shape = len(matches), 4 * len(anchors)
    offsets, mask = np.zeros(shape, anchors.dtype), np.zeros(shape, anchors.dtype)
    arguments = anchors, objects, coding, matches, offsets, mask
    workers.split(_write_targets[anchors.dtype], len(matches), matches.size, *arguments)
    return offsets, mask, matches
