"""Dense overlaps of rotated boxes. Only the pairs whose hulls meet are clipped."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._backends.broadcasting import as_cycles
from boxops._backends.threadpool import workers
from boxops._formulas.overlap import Measure

from ..jit.compiler import DoubleRows, OutReals, kernel_family
from ..jit.simd import (
    LANES,
    bits,
    item,
    load,
    lowest_bit,
    set_item,
    stack_array,
    store,
    store_rows,
    wide,
)
from ..jit.simd.wide import SHIFT, WIDE
from ..packs import PACK, box_at, load_pack, store_pack
from ..spatial.shapes import measuring, rows_from, shapes_of

BLOCK = 512  # columns whose hulls stay in the cache
PACKS_ROOM, LIST_ROOM = BLOCK // WIDE * PACK, 2 * BLOCK + LANES


@kernel_family
def _all_pairs(name: str, length: int) -> Callable[..., None]:
    measure_rows = measuring(name, length)

    def measure_pairs(
        first_hulls: DoubleRows,
        first: DoubleRows,
        second_hulls: DoubleRows,
        second: DoubleRows,
        rows: int,
        columns: int,
        out: OutReals,
        start: int,
        stop: int,
    ) -> None:
        """Fill in the zeroed `out`, whose lines from `start` to `stop` run through the images."""
        packs, values = stack_array(first, PACKS_ROOM), stack_array(first, LANES)
        own, others = stack_array(rows, LIST_ROOM), stack_array(rows, LIST_ROOM)
        places, listed = stack_array(rows, LIST_ROOM), 0
        while start < stop:
            end = min(start + rows - start % rows, stop)
            first_column = start // rows * columns % len(second)
            for block in range(0, columns, BLOCK):
                size, at = min(BLOCK, columns - block), first_column + block
                for lane in range(0, size, WIDE):
                    hulls = wide.load_boxes(second_hulls, at + lane, size - lane)
                    store_pack(packs, lane >> SHIFT, hulls, hulls[0])
                for line in range(start, end):
                    row = line % len(first)
                    one = box_at(first_hulls, row)
                    for word in range(0, size, 64):
                        apart = 0
                        for lane in range(word, min(word + 64, size), WIDE):
                            x1, y1, x2, y2, _ = load_pack(packs, lane >> SHIFT)
                            clear = (x1 > one[2]) | (x2 < one[0]) | (y1 > one[3]) | (y2 < one[1])
                            apart |= bits(clear) << (lane - word)
                        near = ~apart & ((2 << (min(size - word, 64) - 1)) - 1)  # NaN is near
                        while near:
                            column = word + lowest_bit(near)
                            near &= near - 1
                            set_item(own, listed, row)
                            set_item(others, listed, at + column)
                            set_item(places, listed, line * columns + block + column)
                            listed += 1
                    if listed < BLOCK and line < end - 1:
                        continue
                    store(own, listed, row)
                    store(others, listed, at)
                    for lane in range(0, listed, LANES):
                        pairs = load(own, lane), load(others, lane)
                        store(values, 0, measure_rows(first, pairs[0], second, pairs[1], False))
                        for place in range(lane, min(lane + LANES, listed)):
                            set_item(out, item(places, place), item(values, place - lane))
                    listed = 0
            start = end

    return measure_pairs


@kernel_family
def _row_by_row(name: str, length: int) -> Callable[..., None]:
    measure_rows = measuring(name, length)

    def measure_aligned(
        first: DoubleRows, second: DoubleRows, out: OutReals, start: int, stop: int
    ) -> None:
        while start < stop:
            row, other = start % len(first), start % len(second)
            run = min(min(len(first) - row, len(second) - other), min(stop - start, LANES))
            rows, others = rows_from(row, row + run), rows_from(other, other + run)
            store_rows(out, start, run, measure_rows(first, rows, second, others, False))
            start += run

    return measure_aligned


def rotated_overlap(
    measure: Measure, fmt: str, boxes1: Any, boxes2: Any, aligned: bool, shape: tuple[int, ...]
) -> Any:
    """A measure of rotated boxes, row by row or of all pairs, for a result of the given shape."""
    out, size = np.zeros(shape, boxes1.dtype), math.prod(shape)
    if not size:
        return out
    count, boxes1, boxes2 = as_cycles(np, (boxes1, boxes2), item_axes=1 if aligned else 2)
    first, second = shapes_of(boxes1, fmt), shapes_of(boxes2, fmt)
    if aligned:
        kernel = _row_by_row(measure.name, first.rotated)[out.dtype]
        workers.split(kernel, size, 20 * size, first.outlines, second.outlines, out.ravel())
    else:
        arguments = *first[:2], *second[:2], *shape[-2:], out.ravel()
        workers.split(
            _all_pairs(measure.name, first.rotated)[out.dtype],
            count * shape[-2],
            2 * size,
            *arguments,
        )
    return out
