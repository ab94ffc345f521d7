"""A measure of every box against every other.

One side runs through the lanes in blocks that stay in the cache, and the other is held one box at
a time. Anchors and detections come in spatial order, so most groups of them lie clear of the held
box: for measures that are 0 there, those groups are only zeroed.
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
    LANES,
    bits,
    broadcast,
    count_bits,
    largest,
    load,
    load_boxes,
    lowest_bit,
    maximum,
    minimum,
    set_item,
    smallest,
    stack_array,
    store,
    store_rows,
    store_spaced,
)
from ..packs import PACK, load_pack, packed_box, spread, store_pack

GROUP = 2 * LANES
GROUPS = 64  # in a block: one bit each in a word
BLOCK = GROUP * GROUPS
BLOCK_ROOM = BLOCK // LANES * PACK
HULL_ROOM = 4 * GROUPS
FEW_COLUMNS = 32  # shorter rows leave too many lanes idle, so the lanes run down the columns


@inlined
def _set_hull(hulls: Any, group: int, low: Any, high: Any) -> None:
    # A NaN must reach the result, so its group gets a hull that is clear of nothing.
    nan_or_zero = math.nan if bits((low[4] + high[4]) * 0.0 != 0.0) else 0.0
    set_item(hulls, group, smallest(minimum(low[0], high[0])) + nan_or_zero)
    set_item(hulls, group + GROUPS, smallest(minimum(low[1], high[1])) + nan_or_zero)
    set_item(hulls, group + 2 * GROUPS, largest(maximum(low[2], high[2])) + nan_or_zero)
    set_item(hulls, group + 3 * GROUPS, largest(maximum(low[3], high[3])) + nan_or_zero)


@inlined
def _groups_in_reach(hulls: Any, count: int, box: Any) -> int:
    clear = 0
    if box[4] < math.inf:
        for at in range(0, count, LANES):
            clear_in_x = (load(hulls, at) >= box[2]) | (load(hulls, at + 2 * GROUPS) <= box[0])
            clear_in_y = (load(hulls, at + GROUPS) >= box[3]) | (
                load(hulls, at + 3 * GROUPS) <= box[1]
            )
            clear |= bits(clear_in_x | clear_in_y) << at
    return ~clear & ((2 << (count - 1)) - 1)


@inlined
def _zero(out: Any, start: int, count: int) -> None:
    zeros = broadcast(out, 0.0)
    whole = count & -LANES
    for at in range(start, start + whole, LANES):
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
        at, pack = line + index * LANES * step, load_pack(packs, index)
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
                groups = (size + GROUP - 1) // GROUP
                for pack in range(2 * groups):
                    left = max(size - pack * LANES, 0)
                    box = load_boxes(moving, moving_at + block + pack * LANES, left)
                    store_pack(packs, pack, box, per_box(*box))
                corner = start * columns + block * step
                if skips:
                    for group in range(groups):
                        low, high = load_pack(packs, 2 * group), load_pack(packs, 2 * group + 1)
                        _set_hull(hulls, group, low, high)
                    if downward:
                        _zero(out, corner, size * columns)

                for index in range(held_count):
                    if index & 7 == 0:
                        box = load_boxes(holding, held_at + index, held_count - index)
                        store_pack(held_pack, 0, box, per_box(*box))
                    one = packed_box(held_pack, index & 7)
                    held = spread(one)
                    line = corner + index * held_step
                    near = _groups_in_reach(hulls, groups, one) if skips else -1
                    if not downward:
                        if 2 * count_bits(near) > groups:  # too many for skipping to pay
                            near = -1
                        else:
                            _zero(out, line, size)
                    whole = size // GROUP
                    if near == -1:
                        for pack in range(2 * whole):
                            fill(out, line, step, pack, LANES, held, packs, eps)
                    else:
                        pending = near & ~((whole < groups) << (groups - 1))
                        while pending:
                            pack = 2 * lowest_bit(pending)
                            pending &= pending - 1
                            fill(out, line, step, pack, LANES, held, packs, eps)
                            fill(out, line, step, pack + 1, LANES, held, packs, eps)
                    for at in range(whole * GROUP, size, LANES):
                        fill(out, line, step, at >> 3, size - at, held, packs, eps)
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
