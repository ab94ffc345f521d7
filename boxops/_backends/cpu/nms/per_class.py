"""NMS of one set of boxes under each of several rows of scores, with a max_output for each row."""

from typing import Any

import numpy as np

from ..jit.compiler import (
    Kernel,
    OutIntRows,
    OutInts,
    OutReals,
    OutRows,
    Real,
    Rows,
    StridedScoreRows,
    inlined,
)
from ..jit.simd import bits, cast, copy_box, item, lowest_bit, set_item
from ..jit.simd.wide import WIDE, broadcast, load
from . import nms, scan

STEP = 64  # scores, with a bit for each in a word

_scan = inlined(scan.scanning("iou"))


@inlined
def _candidates(
    boxes: Any, scores: Any, row: int, score_threshold: Any, places: Any, some: Any, values: Any
) -> int:
    """Copy out the candidates of a row, NaN included, and return their number."""
    first, step = row * scores.strides[0] // scores.itemsize, scores.strides[1] // scores.itemsize
    count, found = len(boxes), 0
    for start in range(0, count, STEP):
        passing = 0
        if step == 1 and start + STEP <= count:
            for at in range(0, STEP, WIDE):
                passing |= (
                    bits(
                        broadcast(score_threshold, load(scores, first + start + at))
                        <= score_threshold
                    )
                    << at
                )
            passing = ~passing
        else:
            for place in range(start, min(start + STEP, count)):
                score = cast(score_threshold, item(scores, first + place * step))
                passing |= (not score <= score_threshold) << (place - start)
        while passing:
            place, passing = start + lowest_bit(passing), passing & (passing - 1)
            set_item(places, found, place)
            set_item(values, found, item(scores, first + place * step))
            copy_box(some, found, boxes, place)
            found += 1
    return found


@Kernel
def _select_few(
    boxes: Rows,
    scores: StridedScoreRows,
    first: int,
    threshold: Real,
    score_threshold: Real,
    max_output: int,
    places: OutInts,
    some: OutRows,
    values: OutReals,
    kept: OutInts,
    selected: OutIntRows,
) -> tuple[int, int, int]:
    """Suppress rows until one has many candidates or a bad one, or `selected` may run full.

    Returns the number selected, that row, and the number of its candidates.
    """
    total = 0
    for row in range(first, len(scores)):
        found = _candidates(boxes, scores, row, score_threshold, places, some, values)
        if found > min(scan.MAX_BOXES, len(selected) - total):
            return total, row, found
        count = _scan(
            some, values[:found], places[:0], threshold, score_threshold, max_output, kept
        )
        if count < 0:
            return total, row, found
        for at in range(count):
            selected[total + at, 1], selected[total + at, 2] = row, item(places, item(kept, at))
        total += count
    return total, len(scores), 0


def nms_per_class(
    boxes: Any, scores: Any, threshold: float, score_threshold: float, max_output: int
) -> Any:
    """(K, 3) rows whose last columns are class and box, by class and then best first.

    `scores` may have any strides and float type. A bad candidate gives None.
    """
    count, kernel = len(boxes), _select_few[boxes.dtype, scores.dtype]
    places, some, values = (
        np.empty(count, np.int64),
        np.empty_like(boxes),
        np.empty(count, boxes.dtype),
    )
    room = places, some, values, np.empty(scan.MAX_BOXES, np.int64)
    selected, row, parts = np.empty((16 * scan.MAX_BOXES, 3), np.int64), -1, []
    while row < len(scores):
        total, row, found = kernel(
            boxes, scores, row + 1, threshold, score_threshold, max_output, *room, selected
        )
        parts.append(selected[:total].copy())
        if found:
            kept = nms(some[:found], values[:found], None, threshold, score_threshold, max_output)
            if kept is None:
                return None
            parts.append(np.full((len(kept), 3), row, np.int64))
            parts[-1][:, 2] = places[kept]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
