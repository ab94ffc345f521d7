"""Reordering boxes so that every aligned run of 8, 64, 512, ... is a compact group.

A run is split by the coordinate that is most spread. That needs no full sort: one pass into bins
puts nearly every box in the right eighth, and a crowded bin on a border is binned again.
Boxes with classes are sorted by class first, and each class is arranged on its own.
"""

import math
from typing import Any

import numpy as np

from ..jit.compiler import Ints, Kernel, OutBytes, OutInt32s, OutRows, inlined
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
from ..ranking import by_class

BINS = 256
SAMPLES = 16  # boxes of a run that choose its coordinate
TASK = 4  # numbers: the start and the end of a stretch, the length of its parts, the coordinate
TASKS_ROOM, BINS_ROOM, ENDS_ROOM = 128 * TASK, BINS + LANES, 2 * LANES
UNCHOSEN = -1
FEW_BOXES = 32  # which take longer to arrange than to search in any order
NO_CLASSES = np.empty(0, np.int64)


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


@inlined
def _next_class(classes: Any, start: int, count: int, tasks: Any) -> tuple[int, int]:
    """Push the task of the next class that is worth arranging. Returns its end, and the top."""
    while start < count:
        stop = start + 1 if len(classes) else count
        while stop < count and item(classes, stop) == item(classes, start):
            stop += 1
        if stop - start > FEW_BOXES:
            part = LANES
            while part * LANES < stop - start:
                part *= LANES
            return stop, _push(tasks, 0, start, stop, part, UNCHOSEN)
        start = stop
    return count, 0


@Kernel
def _arrange(
    boxes: OutRows,
    rows: OutInt32s,
    classes: Ints,
    spare: OutRows,
    spare_rows: OutInt32s,
    bins: OutBytes,
) -> None:
    tasks, ends = stack_array(rows, TASKS_ROOM), stack_array(boxes, ENDS_ROOM)
    places, top, steps, done = stack_array(rows, BINS_ROOM), 0, 0, 0
    while True:
        if not top:
            done, top = _next_class(classes, done, len(boxes), tasks)
            if not top:
                return
        top -= TASK
        start, stop, part = item(tasks, top), item(tasks, top + 1), item(tasks, top + 2)
        corner, count = item(tasks, top + 3), stop - start
        steps = check_interrupt(steps + 2 * count)
        if corner == UNCHOSEN:
            corner = _most_spread(boxes, start, stop)
            for first in range(start & -part, stop if part > LANES else 0, part):
                head, tail = max(first, start), min(first + part, stop)
                if tail - head > LANES:
                    top = _push(tasks, top, head, tail, part >> 3, UNCHOSEN)
        if (start & (part - 1)) + count <= part:
            continue

        _ranges(boxes, start, stop, ends)
        used, low = min(BINS, count // 2 + 1), float(item(ends, corner))
        scale = used / (item(ends, corner + LANES) - low)
        for at in range(0, used, LANES):
            store(places, at, 0)
        for row in range(count):
            position = (item(boxes, 4 * (start + row) + corner) - low) * scale
            own = int(minimum(maximum(position, 0.0), used - 1.0))  # also for NaN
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


def arrange(boxes: Any, classes: Any, spatially: bool = True) -> tuple[Any, Any, Any]:
    """Reordered boxes, the row that each came from, and their classes. `boxes` is used up.

    Without `spatially`, a tree is quicker to make and slower to search, and `boxes` is left alone.
    """
    if len(classes):
        order = by_class(classes)
        boxes, rows, classes = boxes.take(order, axis=0), order.astype(np.int32), classes[order]
    else:
        rows = np.arange(len(boxes), dtype=np.int32)
    if spatially and len(boxes) > FEW_BOXES:
        room = np.empty_like(boxes), np.empty_like(rows), np.empty(len(rows), np.uint8)
        _arrange[boxes.dtype](boxes, rows, classes, *room)
    return boxes, rows, classes
