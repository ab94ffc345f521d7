"""NMS of one set of boxes under each of several rows of scores, with a cap for each row."""

from typing import Any

import numpy as np

from ..compiler import Kernel, OutInts, OutReals, OutRows, Real, Rows
from ..simd import LANES, bits, item, load, lowest_bit, set_item
from . import nms

STEP = 4 * LANES


@Kernel
def _next_class(
    boxes: Rows,
    scores: Rows,
    first: int,
    floor: Real,
    places: OutInts,
    some: OutRows,
    values: OutReals,
) -> tuple[int, int]:
    """Copy out the next row that has candidates, NaN included. Returns it and their number."""
    count = len(boxes)
    for row in range(first, len(scores)):
        found = 0
        for start in range(0, count, STEP):
            passing = 0
            if start + STEP <= count:  # most steps hold nothing, and cost one branch
                failing = load(scores, row * count + start) <= floor
                for at in range(LANES, STEP, LANES):
                    failing = failing & (load(scores, row * count + start + at) <= floor)
                if bits(failing) == 255:
                    continue
            for place in range(start, min(start + STEP, count)):
                passing |= (not item(scores, row * count + place) <= floor) << (place - start)
            while passing:
                place = start + lowest_bit(passing)
                passing &= passing - 1
                set_item(places, found, place)
                set_item(values, found, item(scores, row * count + place))
                for corner in range(4):
                    set_item(some, 4 * found + corner, item(boxes, 4 * place + corner))
                found += 1
        if found:
            return row, found
    return len(scores), 0


def nms_per_class(boxes: Any, scores: Any, threshold: float, floor: float, cap: int) -> Any:
    """(K, 3) rows of (0, class, box), by class and then best first, or None for a bad candidate."""
    count, kernel = len(boxes), _next_class[boxes.dtype]
    places, some, values = (
        np.empty(count, np.int64),
        np.empty_like(boxes),
        np.empty(count, boxes.dtype),
    )
    row, rows, parts = -1, [], []
    while row + 1 < len(scores):
        row, found = kernel(boxes, scores, row + 1, floor, places, some, values)
        kept = nms(some[:found], values[:found], None, threshold, floor, cap)
        if kept is None:
            return None
        rows.append(row)
        parts.append(places[kept])
    selected, start = np.zeros((sum(map(len, parts)), 3), np.int64), 0
    for row, part in zip(rows, parts, strict=True):
        selected[start : start + len(part), 1] = row
        selected[start : start + len(part), 2] = part
        start += len(part)
    return selected
