"""NMS of one set of boxes under each of several rows of scores, with a cap for each row."""

from typing import Any

import numpy as np

from ..compiler import Kernel, OutInts, OutReals, OutRows, Real, Rows
from ..simd import LANES, bits, item, lane_numbers, load_part, lowest_bit, set_item
from . import nms


@Kernel
def _passing(
    boxes: Rows,
    scores: Rows,
    row: int,
    floor: Real,
    places: OutInts,
    some: OutRows,
    values: OutReals,
) -> int:
    """Copy out the candidates of a row, NaN included, and return their number."""
    count, found = len(boxes), 0
    for at in range(0, count, LANES):
        failing = load_part(scores, row * count + at, count - at) <= floor
        passing = bits(failing | (lane_numbers() >= count - at)) ^ 255
        while passing:
            place = at + lowest_bit(passing)
            passing &= passing - 1
            set_item(places, found, place)
            set_item(values, found, item(scores, row * count + place))
            for corner in range(4):
                set_item(some, 4 * found + corner, item(boxes, 4 * place + corner))
            found += 1
    return found


def nms_per_class(boxes: Any, scores: Any, threshold: float, floor: float, cap: int) -> Any:
    """(K, 3) rows of (0, class, box), by class and then best first, or None for bad input."""
    if not np.isfinite(boxes).all():
        return None
    places, some, values = (
        np.empty(len(boxes), np.int64),
        np.empty_like(boxes),
        np.empty_like(scores, shape=len(boxes)),
    )
    kernel, parts = _passing[boxes.dtype], [places[:0]] * len(scores)
    for row in range(len(scores)):
        if found := kernel(boxes, scores, row, floor, places, some, values):
            kept = nms(some[:found], values[:found], None, threshold, floor, cap)
            if kept is None:
                return None
            parts[row] = places[kept]
    sizes = list(map(len, parts))
    selected = np.zeros((sum(sizes), 3), np.int64)
    if len(selected):
        selected[:, 1], selected[:, 2] = np.arange(len(parts)).repeat(sizes), np.concatenate(parts)
    return selected
