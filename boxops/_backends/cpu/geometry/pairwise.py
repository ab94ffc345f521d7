"""A measure of every box against every other.

One side runs through the lanes, and the other is held one box at a time. Anchors and detections
come in spatial order, so most packs of them lie clear of the held box: for measures that are 0
there, those packs are only zeroed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._backends.broadcasting import as_cycles
from boxops._backends.threadpool import workers
from boxops._formulas.basics import fraction
from boxops._formulas.binding import bind
from boxops._formulas.overlap import DIOU, GIOU, IOU, Measure, hull_side, hull_span

from ..jit.compiler import Batch, OutReals, Real, inlined, jitted, unchecked_family
from ..jit.simd import (
    bits,
    count_bits,
    functions,
    largest,
    lowest_bit,
    multiply,
    set_item,
    smallest,
    stack_array,
    store,
    store_rows,
    store_spaced,
    where,
)
from ..jit.simd.wide import SHIFT, WIDE, broadcast, load, load_boxes
from ..packs import PACK, load_pack, packed_box, store_pack

WORD = 64  # boxes or packs whose reach is tested at once, with a bit for each
BLOCK, BLOCK_ROOM, BOUNDS_ROOM = WORD * WIDE, WORD * PACK, 4 * WORD
COLUMNS_PER_PACK = 4  # for each pack in a row; with more in reach, filling by rows is quicker
_DIVIDE_BY_UNION_OR_HULL = IOU, GIOU, DIOU


@functools.cache
def _unguarded_formulas() -> tuple[Any, ...]:
    """Without the tests for an empty union or hull, which cannot be if one box has an area."""
    plain = {fraction: inlined(lambda part, whole: part / whole), hull_side: jitted(hull_span)}
    return bind(functions, inlined, plain)


@inlined
def _bounds(box: Any) -> Any:
    """The corners, or NaN if the area is not finite: such a box lies clear of nothing."""
    nan_or_zero = multiply(box[4], 0.0)
    return box[0] + nan_or_zero, box[1] + nan_or_zero, box[2] + nan_or_zero, box[3] + nan_or_zero


@inlined
def _hull(pack: Any) -> Any:
    left = smallest(pack[0])
    nan_or_zero = where(bits(pack[4] * 0.0 != 0.0) == 0, left - left, math.nan)
    return _bounds((left, smallest(pack[1]), largest(pack[2]), largest(pack[3]), nan_or_zero))


@inlined
def _in_reach(table: Any, count: int, box: Any) -> int:
    """A bit for each of the bounds in `table` that the box does not lie clear of."""
    clear = 0
    for at in range(0, count, WIDE):
        clear_in_x = (load(table, at) >= box[2]) | (load(table, at + 2 * WORD) <= box[0])
        clear_in_y = (load(table, at + WORD) >= box[3]) | (load(table, at + 3 * WORD) <= box[1])
        clear |= bits(clear_in_x | clear_in_y) << at
    return ~clear & _first_bits(count)


@inlined
def _first_bits(count: int) -> int:
    return (2 << (count - 1)) - 1


@inlined
def _zero(out: Any, start: int, count: int) -> None:
    zeros = broadcast(out, 0.0)
    whole = count & -WIDE
    for at in range(start, start + whole, WIDE):
        store(out, at, zeros)
    if whole < count:
        store_rows(out, start + whole, count - whole, zeros)


@inlined
def _held(packs: Any, index: int) -> Any:
    """One box of the packs in every lane."""
    x1, y1, x2, y2, per_box = packed_box(packs, index)
    return (
        broadcast(packs, x1),
        broadcast(packs, y1),
        broadcast(packs, x2),
        broadcast(packs, y2),
        broadcast(packs, per_box),
    )


@unchecked_family
def _pairwise_kernel(kind: Measure) -> Callable[..., None]:
    measure, per_box, skips = jitted(kind.formula), jitted(kind.per_box), kind.of_areas is not None
    needs_area = kind in _DIVIDE_BY_UNION_OR_HULL
    quick = _unguarded_formulas()[kind.formula.index] if needs_area else measure

    @inlined
    def pack_columns(boxes: Any, first: int, count: int, packs: Any, bounds: Any) -> None:
        """`bounds` gets each box's corners if there are few columns, or else each pack's hull."""
        for at in range((count + WIDE - 1) >> SHIFT):
            box = load_boxes(boxes, first + at * WIDE, count - at * WIDE)
            store_pack(packs, at, box, per_box(*box))
            if skips and boxes.shape[1] <= WORD:
                for side, bound in enumerate(_bounds(load_pack(packs, at))):
                    store(bounds, side * WORD + at * WIDE, bound)
            elif skips:
                for side, limit in enumerate(_hull(load_pack(packs, at))):
                    set_item(bounds, side * WORD + at, limit)

    @inlined
    def fill_columns(out: Any, line: int, columns: int, rows: int, pack: Any, block: Any) -> bool:
        """Fill a pack of short rows column by column, unless it reaches too many for that."""
        (packs, bounds, size, eps), pending = block, _first_bits(columns)
        if skips and columns > 1:
            pending = _in_reach(bounds, columns, _hull(pack))
        if count_bits(pending) > COLUMNS_PER_PACK * ((size + WIDE - 1) >> SHIFT):
            return False
        if count_bits(pending) < columns:
            _zero(out, line, rows * columns)
        while pending:
            column = lowest_bit(pending)
            pending &= pending - 1
            overlap = measure(*(pack + _held(packs, column) + (eps,)))
            store_spaced(out, line + column, columns, rows, overlap)
        return True

    @inlined
    def fill_row(
        out: Any, line: int, end: int, columns: int, row_pack: Any, lane: int, block: Any
    ) -> None:
        """The last store may spill into later rows, but not past `end`, into another thread's."""
        packs, bounds, size, eps = block
        used, held = (size + WIDE - 1) >> SHIFT, _held(row_pack, lane)
        one, pending = packed_box(row_pack, lane), _first_bits(used)
        if skips and columns > WORD:
            pending = _in_reach(bounds, used, _bounds(one))
        is_plain = line + used * WIDE <= end and (one[4] > 0 or not needs_area)
        if is_plain and 2 * count_bits(pending) > used:  # too many for skipping to pay
            for pack in range(used):
                store(out, line + pack * WIDE, quick(*(held + load_pack(packs, pack) + (eps,))))
            return
        _zero(out, line, size)
        while pending:
            pack = lowest_bit(pending)
            pending &= pending - 1
            at = line + pack * WIDE
            store_rows(out, at, end - at, measure(*(held + load_pack(packs, pack) + (eps,))))

    def measure_pairs(
        first: Batch, second: Batch, eps: Real, out: OutReals, start: int, stop: int
    ) -> None:
        packs, bounds = stack_array(out, BLOCK_ROOM), stack_array(out, BOUNDS_ROOM)
        row_pack, rows, columns = stack_array(out, PACK), first.shape[1], second.shape[1]
        while start < stop:
            image, skipped = start // rows, start % rows
            run = min(rows - skipped, stop - start)
            first_at, second_at = image % len(first) * rows + skipped, image % len(second) * columns
            # Backwards, so that what the end of a row spills into the next is overwritten.
            for column in range((columns - 1) & -BLOCK, -1, -BLOCK):
                size, end = min(BLOCK, columns - column), (start + run) * columns
                pack_columns(second, second_at + column, size, packs, bounds)
                block = packs, bounds, size, eps
                for row in range(0, run, WIDE):
                    box = load_boxes(first, first_at + row, run - row)
                    pack, count = box + (per_box(*box),), min(WIDE, run - row)
                    line = (start + row) * columns + column
                    if columns <= WORD and fill_columns(out, line, columns, count, pack, block):
                        continue
                    store_pack(row_pack, 0, box, pack[4])
                    for lane in range(count):
                        fill_row(out, line + lane * columns, end, columns, row_pack, lane, block)
            start += run

    return measure_pairs


def pairwise(measure: Measure, boxes1: Any, boxes2: Any, eps: float, shape: tuple[int, ...]) -> Any:
    """A measure of (..., N, 4) against (..., M, 4), for a result of the given shape."""
    out = np.empty(shape, boxes1.dtype)
    if len(shape) == 2:
        images, first, second = 1, boxes1[None], boxes2[None]
    else:
        images, first, second = as_cycles(np, (boxes1, boxes2), item_axes=2)
    kernel = _pairwise_kernel(measure)[out.dtype]
    workers.split(kernel, images * shape[-2], out.size / 4, first, second, eps, out.ravel())
    return out
