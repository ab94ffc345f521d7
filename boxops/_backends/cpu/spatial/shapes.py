"""Boxes as the spatial indexes see them: upright hulls, with the outlines of rotated ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from boxops import _formulas as formulas
from boxops._backends.threadpool import workers
from boxops._formulas import overlap
from boxops._formulas.outlines import AREA, FRAME, FRAMES, OUTLINE, OUTLINES, OVERLAPS
from boxops._formulas.rotation import ORIGINS

from ..jit.compiler import OutDoubleRows, Rows, inlined, jitted, kernel_family
from ..jit.simd import (
    LANES,
    as_doubles,
    gather,
    item,
    lane_numbers,
    minimum,
    rounded,
    store_rows,
    where,
)
from .ordering import NO_CLASSES
from .reach import SLACK, reach

EPSILON = 2.0**-52
DOUBLE = np.dtype(np.float64)
_NO_OUTLINES = {size: np.empty((0, 0), f"f{size}") for size in (4, 8)}

hull, intersection = jitted(formulas.outlines.hull), jitted(overlap.intersection)


class Shapes(NamedTuple):
    hulls: Any  # (N, 4): upright boxes themselves, and for rotated ones float64
    outlines: Any  # (N, OUTLINE), for rectangles (N, FRAME), and for upright boxes (0, 0)
    single: bool  # whether a rotated overlap is rounded to float32, as the caller's boxes are
    classes: Any = NO_CLASSES  # int64; if given, `search_pairs` pairs only boxes of one class

    @property
    def rotated(self) -> int:
        """The length of an outline, which picks the kernels; 0 for upright boxes."""
        return int(self.outlines.shape[1])

    def level(self, threshold: float) -> float:
        """A threshold, rounded as the overlaps are."""
        return float(np.float32(threshold)) if self.single else threshold


@kernel_family
def _trace(fmt: str, width: int) -> Callable[..., None]:
    outline, stored = jitted(OUTLINES[fmt]), jitted(FRAMES.get(fmt, OUTLINES[fmt]))

    def trace(
        boxes: Rows, hulls: OutDoubleRows, outlines: OutDoubleRows, start: int, stop: int
    ) -> None:
        for row in range(start, stop, LANES):
            box = as_doubles(gather(boxes, rows_from(row, stop), width))
            store_rows(outlines, row, stop - row, stored(*box))
            # Padded by more than its rounding, so that no overlap is lost to it.
            shape = outline(*box)
            x1, y1, x2, y2 = hull(shape)
            pad = (abs(x1) + abs(y1) + abs(x2) + abs(y2)) * EPSILON
            # An empty box gets an empty hull, which no index holds.
            right = where(shape[AREA] == 0.0, x1 - pad, x2 + pad)
            store_rows(hulls, row, stop - row, (x1 - pad, y1 - pad, right, y2 + pad))

    return trace


def shapes_of(boxes: Any, fmt: str) -> Shapes:
    """From (..., 4) as xyxy, or from a rotated format. Leading axes are flattened."""
    boxes = boxes if boxes.ndim == 2 else boxes.reshape(-1, boxes.shape[-1])
    if fmt == "xyxy":
        return Shapes(boxes, _NO_OUTLINES[boxes.itemsize], False)
    count, width = boxes.shape
    hulls, outlines = np.empty((count, 4)), np.empty((count, FRAME if fmt in ORIGINS else OUTLINE))
    workers.split(_trace(fmt, width)[boxes.dtype], count, 20 * count, boxes, hulls, outlines)
    return Shapes(hulls, outlines, boxes.dtype != DOUBLE)


@inlined
def rows_from(row: int, stop: int) -> Any:
    """The next `LANES` row numbers, of which the last one before `stop` repeats."""
    return minimum(lane_numbers(), minimum(stop - 1 - row, LANES)) + row


@inlined
def area_at(outlines: Any, row: int) -> float:
    return item(outlines, row * outlines.shape[1] + AREA)


@inlined
def hull_reach(hull: Any, own_area: float, least_iou: float) -> Any:
    """`reach` for the hull of a rotated box. A neighbour's hull may be of any larger size."""
    x1, y1, x2, y2, least, _ = reach(*(hull + (least_iou * own_area / hull[4],)))
    return x1, y1, x2, y2, least, np.inf


@inlined
def may_overlap(hull: Any, own_area: float, hulls: Any, least_iou: float) -> Any:
    """A mask of the hulls that share enough with one for their outlines to exceed an IoU."""
    return intersection(*(hull[:4] + hulls)) > least_iou * SLACK * own_area


def measuring(metric: str, length: int) -> Callable[..., Any]:
    """A kernel's helper for the overlaps of `LANES` pairs of rows of outlines of this length."""
    measure = jitted(OVERLAPS[metric, length or OUTLINE])  # upright kernels never call it

    @inlined
    def measure_rows(first: Any, rows: Any, second: Any, columns: Any, single: bool) -> Any:
        pair = gather(first, rows, length), gather(second, columns, length)
        return rounded(measure(pair[0], pair[1], EPSILON), single)

    return measure_rows
