"""A measure of every box against every other.

One side runs through the lanes in blocks that stay in the cache, and the other is held one box at
a time. Anchors and detections come in spatial order, so most packs of them lie clear of the held
box: for measures that are 0 there, those packs are only zeroed.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._backends.broadcasting import as_cycles
from boxops._backends.threadpool import workers
from boxops._formulas.overlap import Measure

from ..jit.compiler import Batch, OutReals, Real, inlined, jitted, unchecked_family
from ..jit.simd import (
    bits,
    count_bits,
    largest,
    lowest_bit,
    set_item,
    smallest,
    stack_array,
    store,
    store_rows,
    store_spaced,
)
from ..jit.simd.wide import SHIFT, WIDE, broadcast, load, load_boxes
from ..packs import PACK, load_pack, packed_box, store_pack

PACKS = 64  # in a block: one bit each in a word
BLOCK, BLOCK_ROOM, HULL_ROOM = PACKS * WIDE, PACKS * PACK, 4 * PACKS
FEW_COLUMNS = 32  # shorter rows leave too many lanes idle, so the lanes run down the columns


@inlined
def _set_hull(hulls: Any, pack: int, box: Any) -> None:
    # A NaN must reach the result, so its pack gets a hull that is clear of nothing.
    nan_or_zero = math.nan if bits(box[4] * 0.0 != 0.0) else 0.0
    set_item(hulls, pack, smallest(box[0]) + nan_or_zero)
    set_item(hulls, pack + PACKS, smallest(box[1]) + nan_or_zero)
    set_item(hulls, pack + 2 * PACKS, largest(box[2]) + nan_or_zero)
    set_item(hulls, pack + 3 * PACKS, largest(box[3]) + nan_or_zero)


@inlined
def _packs_in_reach(hulls: Any, count: int, box: Any) -> int:
    clear = 0
    if box[4] < math.inf:
        for at in range(0, count, WIDE):
            clear_in_x = (load(hulls, at) >= box[2]) | (load(hulls, at + 2 * PACKS) <= box[0])
            clear_in_y = (load(hulls, at + PACKS) >= box[3]) | (
                load(hulls, at + 3 * PACKS) <= box[1]
            )
            clear |= bits(clear_in_x | clear_in_y) << at
    return ~clear & ((2 << (count - 1)) - 1)


@inlined
def _zero(out: Any, start: int, count: int) -> None:
    zeros = broadcast(out, 0.0)
    whole = count & -WIDE
    for at in range(start, start + whole, WIDE):
        store(out, at, zeros)
    if whole < count:
        store_rows(out, start + whole, count - whole, zeros)


@unchecked_family
def _pairwise_kernel(kind: Measure, downward: bool) -> Callable[..., None]:
    measure, per_box = jitted(kind.formula), jitted(kind.per_box)
    skips = kind.of_areas is not None

    @inlined
    def fill(
        out: Any, line: int, step: int, index: int, count: int, held: Any, packs: Any, eps: Any
    ) -> None:
        at, pack = line + index * WIDE * step, load_pack(packs, index)
        if downward:
            store_spaced(out, at, step, count, measure(*(pack + held + (eps,))))
        else:
            store_rows(out, at, count, measure(*(held + pack + (eps,))))

    def measure_pairs(
        first: Batch, second: Batch, eps: Real, out: OutReals, start: int, stop: int
    ) -> None:
        packs, hulls = stack_array(out, BLOCK_ROOM), stack_array(out, HULL_ROOM)
        held_pack = stack_array(out, PACK)
        rows, columns = first.shape[1], second.shape[1]
        while start < stop:
            image, row = start // rows, start % rows
            run = min(rows - row, stop - start)
            first_at, second_at = image % len(first) * rows + row, image % len(second) * columns
            if downward:
                moving, moving_at, moving_count, step = first, first_at, run, columns
                holding, held_at, held_count, held_step = second, second_at, columns, 1
            else:
                moving, moving_at, moving_count, step = second, second_at, columns, 1
                holding, held_at, held_count, held_step = first, first_at, run, columns

            for block in range(0, moving_count, BLOCK):
                size = min(BLOCK, moving_count - block)
                used, whole = (size + WIDE - 1) >> SHIFT, size >> SHIFT
                for pack in range(used):
                    left = size - pack * WIDE
                    box = load_boxes(moving, moving_at + block + pack * WIDE, left)
                    store_pack(packs, pack, box, per_box(*box))
                    if skips:
                        _set_hull(hulls, pack, load_pack(packs, pack))
                corner = start * columns + block * step
                if skips and downward:
                    _zero(out, corner, size * columns)

                for index in range(held_count):
                    if index & (WIDE - 1) == 0:
                        box = load_boxes(holding, held_at + index, held_count - index)
                        store_pack(held_pack, 0, box, per_box(*box))
                    one = packed_box(held_pack, index & (WIDE - 1))
                    held = (
                        broadcast(out, one[0]),
                        broadcast(out, one[1]),
                        broadcast(out, one[2]),
                        broadcast(out, one[3]),
                        broadcast(out, one[4]),
                    )
                    line = corner + index * held_step
                    near = _packs_in_reach(hulls, used, one) if skips else -1
                    if not downward:
                        if 2 * count_bits(near) > used:  # too many for skipping to pay
                            near = -1
                        else:
                            _zero(out, line, size)
                    if near == -1:
                        for pack in range(whole):
                            fill(out, line, step, pack, WIDE, held, packs, eps)
                    else:
                        pending = near & ~((whole < used) << (used - 1))
                        while pending:
                            pack = lowest_bit(pending)
                            pending &= pending - 1
                            fill(out, line, step, pack, WIDE, held, packs, eps)
                    if whole < used:
                        fill(out, line, step, whole, size - whole * WIDE, held, packs, eps)
            start += run

    return measure_pairs


def pairwise(measure: Measure, boxes1: Any, boxes2: Any, eps: float, shape: tuple[int, ...]) -> Any:
    """A measure of (..., N, 4) against (..., M, 4), for a result of the given shape."""
    out = np.empty(shape, boxes1.dtype)
    rows, columns = shape[-2], shape[-1]
    if len(shape) == 2:
        images, first, second = 1, boxes1[None], boxes2[None]
    else:
        images, first, second = as_cycles(np, (boxes1, boxes2), item_axes=2)
    kernel = _pairwise_kernel(measure, columns < FEW_COLUMNS and columns * 4 < rows)[out.dtype]
    workers.split(kernel, images * rows, out.size / 4, first, second, eps, out.ravel())
    return out
