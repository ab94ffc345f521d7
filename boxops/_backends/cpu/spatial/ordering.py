"""Reordering boxes so that every aligned run of 8, 64, 512, ... is a compact group.

A run is split by the coordinate that is most spread. That needs no full sort: one pass into bins
puts nearly every box in the right eighth, and a crowded bin on a border is binned again.
"""

import math
from typing import Any

import numpy as np

from ..jit.compiler import Kernel, OutBytes, OutInt32s, OutRows, inlined
from ..jit.simd import (
    LANES,
    check_interrupt,
    copy_box,
    item,
    load,
    maximum,
    minimum,
    set_item,
    stack_array,
    store,
)

BINS = 256
SAMPLES = 16  # boxes of a run that choose its coordinate
TASK = 4  # numbers: the start and the end of a stretch, the length of its parts, the coordinate
TASKS_ROOM, BINS_ROOM, ENDS_ROOM = 128 * TASK, BINS + LANES, 2 * LANES
UNCHOSEN = -1


@inlined
def _push(tasks: Any, top: int, start: int, stop: int, part: int, corner: int) -> int:
    set_item(tasks, top, start)
    set_item(tasks, top + 1, stop)
    set_item(tasks, top + 2, part)
    set_item(tasks, top + 3, corner)
    return top + TASK


@inlined
def _ranges(boxes: Any, start: int, stop: int, ends: Any) -> None:
    """Store the lowest value of each coordinate at 0 to 3, and the highest from `LANES` on."""
    low = high = load(boxes, 4 * stop - LANES)
    for at in range(4 * start, 4 * stop - LANES, LANES):
        low, high = minimum(load(boxes, at), low), maximum(load(boxes, at), high)
    store(ends, 0, low)
    store(ends, LANES, high)
    for at in range(4):
        set_item(ends, at, minimum(item(ends, at), item(ends, at + 4)))
        set_item(ends, at + LANES, maximum(item(ends, at + LANES), item(ends, at + LANES + 4)))


@inlined
def _most_spread(boxes: Any, start: int, stop: int) -> int:
    """The coordinate whose sample has the widest range, in box widths."""
    chosen, widest, step = 0, 0.0, (stop - start + SAMPLES - 1) // SAMPLES
    for corner in range(4):
        low, high, sides = math.inf, -math.inf, 0.0
        for row in range(start, stop, step):
            value = float(item(boxes, 4 * row + corner))
            low, high = minimum(low, value), maximum(high, value)
            sides += abs(value - item(boxes, 4 * row + (corner ^ 2)))
        if (high - low) / sides > widest:
            chosen, widest = corner, (high - low) / sides
    return chosen


@Kernel
def _arrange(
    boxes: OutRows,
    rows: OutInt32s,
    spare: OutRows,
    spare_rows: OutInt32s,
    bins: OutBytes,
    part: int,
) -> None:
    tasks, ends = stack_array(rows, TASKS_ROOM), stack_array(boxes, ENDS_ROOM)
    places, top, steps = (
        stack_array(rows, BINS_ROOM),
        _push(tasks, 0, 0, len(boxes), part, UNCHOSEN),
        0,
    )
    while top:
        top -= TASK
        start, stop, part = item(tasks, top), item(tasks, top + 1), item(tasks, top + 2)
        corner, count = item(tasks, top + 3), stop - start
        steps = check_interrupt(steps + 2 * count)
        if corner == UNCHOSEN:
            corner = _most_spread(boxes, start, stop)
            for first in range(start, stop - LANES if part > LANES else 0, part):
                top = _push(tasks, top, first, min(first + part, stop), part >> 3, UNCHOSEN)
        if count <= part and start & (part - 1) == 0:
            continue

        _ranges(boxes, start, stop, ends)
        used, low = min(BINS, count // 2 + 1), float(item(ends, corner))
        scale = used / (item(ends, corner + LANES) - low)
        for at in range(0, used, LANES):
            store(places, at, 0)
        for row in range(count):
            position = (item(boxes, 4 * (start + row) + corner) - low) * scale
            own = int(minimum(position, used - 1.0))  # also for NaN
            set_item(bins, row, own)
            set_item(places, own, item(places, own) + 1)
            copy_box(spare, row, boxes, start + row)
            set_item(spare_rows, row, item(rows, start + row))
        first = start
        for own in range(used):
            size = item(places, own)
            set_item(places, own, first)
            if part // 2 < size < count and (first & (part - 1)) + size > part:
                top = _push(tasks, top, first, first + size, part, corner)
            first += size
        for row in range(count):
            place = item(places, item(bins, row))
            set_item(places, item(bins, row), place + 1)
            copy_box(boxes, place, spare, row)
            set_item(rows, place, item(spare_rows, row))


def arrange(boxes: Any) -> tuple[Any, Any]:
    """Reorder finite boxes in place, and return them with the row that each came from."""
    rows, part = np.arange(len(boxes), dtype=np.int32), LANES
    while part * LANES < len(boxes):
        part *= LANES
    if len(boxes) > LANES:
        room = np.empty_like(boxes), np.empty_like(rows), np.empty(len(rows), np.uint8)
        _arrange[boxes.dtype](boxes, rows, *room, part)
    return boxes, rows


def in_given_order(boxes: Any) -> tuple[Any, Any]:
    """In place of `arrange`, for a tree that is slower to search but quicker to make."""
    return boxes, np.arange(len(boxes), dtype=np.int32)
