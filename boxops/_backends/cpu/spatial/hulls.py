"""An index for the boxes of one image, which takes a few nanoseconds a box to build.

A counting sort by class, by size and along a Hilbert curve puts like boxes into the same pack.
Each pack has bounds, and so has each block of 64 packs. The order only affects speed: a search
goes by the bounds, which are exact.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy import empty, zeros

from boxops._formulas import basics

from ..jit.compiler import (
    Int32s,
    Ints,
    OutInt32s,
    OutInts,
    OutReals,
    Rows,
    UncheckedKernel,
    inlined,
    jitted,
)
from ..jit.simd import (
    bits,
    cast,
    exponent_of,
    highest_bit,
    item,
    largest,
    maximum,
    minimum,
    set_item,
    smallest,
    store,
    where,
)
from ..jit.simd.wide import SHIFT, WIDE, broadcast, gather, lane_numbers, load, load_part
from ..packs import box_at, store_pack
from .ordering import NO_CLASSES

BLOCK = 64 * WIDE
MAX_BOXES = 64 * BLOCK
BOUNDS = 6 * 64  # of 64 packs or blocks: their hulls, and their smallest and largest areas
SIZES = 5
BUCKETS = 256  # classes share these by a hash
SAMPLES = 48  # boxes that lay out the grid
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)

area = jitted(basics.area)


@inlined
def parts(table: Any, count: int) -> tuple[Any, Any, Any]:
    """The packs; a number for each place, 0 at first; the bounds of the blocks, then of packs."""
    start = (-np.int64(table.ctypes.data) & 63) // table.itemsize  # whole cache lines
    padded = (count + WIDE - 1) & -WIDE
    middle = start + 5 * padded
    return table[start:middle], table[middle : middle + padded], table[middle + padded :]


@functools.cache
def _curve(depth: int) -> Any:
    """How far along a Hilbert curve each cell of a square grid lies."""
    steps = np.zeros((1, 1), np.int32)
    for _ in range(depth):
        cells, back = steps.size, steps[::-1, ::-1].T
        steps = np.block([[steps.T, steps + cells], [back + 3 * cells, steps + 2 * cells]])
    return steps.ravel()


@inlined
def _bucket(label: int) -> int:
    return (label * 0x1E3779B97F4A7C15 >> 53) & (BUCKETS - 1)


@inlined
def _bin(value: Any, low: Any, scale: Any, bins: int) -> Any:
    """A map onto [0, bins - 1], which also takes in infinity and NaN."""
    return broadcast(lane_numbers(), minimum(maximum((value - low) * scale, 0.0), bins - 1))


@inlined
def _find_cells(boxes: Any, order: Any, side: int, cells: Any) -> None:
    """Number each box's size and square of the grid, as (size * side + row) * side + column."""
    left = top = least = cast(item(boxes, 0), math.inf)
    right = bottom = most = -left
    for sample in range(SAMPLES):
        x1, y1, x2, y2, size = box_at(boxes, item(order, sample * len(order) // SAMPLES))
        if size > 0:
            left, right = minimum(x1 + x2, left), maximum(x1 + x2, right)
            top, bottom = minimum(y1 + y2, top), maximum(y1 + y2, bottom)
            least, most = minimum(size, least), maximum(size, most)
    per_x, per_y = side / (right - left), side / (bottom - top)
    low, high = exponent_of(broadcast(boxes, least)), exponent_of(broadcast(boxes, most))
    per_octave = minimum(SIZES / (high - low + 1.0), 0.5)
    for at in range(0, len(order), WIDE):
        x1, y1, x2, y2 = gather(boxes, load_part(order, at, len(order) - at), 4)
        level = _bin(exponent_of(area(x1, y1, x2, y2)), low, per_octave, SIZES)
        row, column = _bin(y1 + y2, top, per_y, side), _bin(x1 + x2, left, per_x, side)
        store(cells, at, (level * side + row) * side + column)


@inlined
def _to_starts(counts: Any, length: int) -> None:
    total = 0
    for at in range(length):
        count = item(counts, at)
        set_item(counts, at, total)
        total += count


@inlined
def _take_place(starts: Any, key: int) -> int:
    place = item(starts, key)
    set_item(starts, key, place + 1)
    return place


@inlined
def _set_bounds(bounds: Any, at: int, low: Any, high: Any) -> None:
    for kind in range(3):
        set_item(bounds, at + 64 * kind, smallest(low[kind]))
        set_item(bounds, at + 64 * (kind + 3), largest(high[kind]))


@UncheckedKernel
def _build(
    boxes: Rows,
    order: Ints,
    classes: Ints,
    curve: Int32s,
    table: OutReals,
    room: OutInt32s,
    labels: OutInts,
) -> None:
    """`room` is zeroed, and gets the places in its first part."""
    packs, values, bounds = parts(table, len(order))
    count, padded = len(order), len(packs) // 5
    places, sources = room[:padded], room[padded : 2 * padded]
    ranks, starts = room[2 * padded : 3 * padded], room[3 * padded :]
    _find_cells(boxes, order, 1 << (highest_bit(len(curve)) >> 1), places)
    for rank in range(count):
        cell = item(places, rank)
        key = cell & -len(curve) | item(curve, cell & (len(curve) - 1))
        set_item(places, rank, key)
        _take_place(starts, key)
    _to_starts(starts, len(starts))
    for rank in range(count):
        place = _take_place(starts, item(places, rank))
        set_item(places, rank, place)
        set_item(sources, place, item(order, rank))
        set_item(ranks, place, rank)
    if len(classes):
        # Each class is read once, so that the counts hold even if another thread writes to it.
        ends, unsorted = labels[padded + 1 : padded + 1 + BUCKETS], labels[padded + 1 + BUCKETS :]
        for place in range(count):
            label = item(classes, item(sources, place))
            set_item(unsorted, place, label)
            _take_place(ends, _bucket(label))
        _to_starts(ends, BUCKETS)
        for old_place in range(count):
            rank, label = item(ranks, old_place), item(unsorted, old_place)
            place = _take_place(ends, _bucket(label))
            set_item(places, rank, place)
            set_item(sources, place, item(order, rank))
            set_item(labels, place, label)

    for block in range((count + BLOCK - 1) // BLOCK):
        nothing = broadcast(boxes, math.inf)
        left = top = least = nothing
        right = bottom = most = 0.0 - nothing
        for pack in range(64 * block, min(64 * block + 64, padded >> SHIFT)):
            x1, y1, x2, y2 = gather(boxes, load(sources, pack * WIDE), 4)
            size = where(lane_numbers() < count - pack * WIDE, area(x1, y1, x2, y2), 0.0)
            # Empty boxes overlap nothing, so they are turned inside out to widen no bounds.
            x1, y1 = where(size > 0.0, x1, math.inf), where(size > 0.0, y1, math.inf)
            x2, y2 = where(size > 0.0, x2, -math.inf), where(size > 0.0, y2, -math.inf)
            small = where(size > 0.0, size, math.inf)
            store_pack(packs, pack, (x1, y1, x2, y2), size)
            store(values, pack * WIDE, broadcast(values, 0.0))
            _set_bounds(bounds, (block + 1) * BOUNDS + (pack & 63), (x1, y1, small), (x2, y2, size))
            left, top, least = minimum(x1, left), minimum(y1, top), minimum(small, least)
            right, bottom, most = maximum(x2, right), maximum(y2, bottom), maximum(size, most)
        _set_bounds(bounds, block, (left, top, least), (right, bottom, most))


def build(boxes: Any, order: Any, classes: Any) -> tuple[Any, Any, Any]:
    """Index the boxes in `order`, of which there are from 1 to `MAX_BOXES`.

    Returns the table that `parts` reads; each ranked box's place in the packs; and if there are
    classes, the one at each place and then where each bucket starts.
    """
    count, dtype = len(order), boxes.dtype
    padded, curve = (count + WIDE - 1) & -WIDE, _curve(max(count.bit_length() - 3, 0) >> 1)
    table = empty(6 * padded + (count // BLOCK + 2) * BOUNDS + WIDE, dtype)
    places = zeros(3 * padded + SIZES * len(curve), INT32)
    labels = zeros(2 * padded + BUCKETS + 1, INT64) if len(classes) else NO_CLASSES
    _build[dtype](boxes, order, classes, curve, table, places, labels)
    return table, places, labels


@inlined
def class_packs(labels: Any, padded: int, place: int) -> tuple[int, int]:
    """The first and the last pack that may hold the class of the box at `place`."""
    if not len(labels):
        return 0, (padded >> SHIFT) - 1
    at = padded + _bucket(item(labels, place))
    return item(labels, at) >> SHIFT, (item(labels, at + 1) - 1) >> SHIFT


@inlined
def _fits(bounds: Any, at: int, near: Any) -> int:
    # The signs of differences are exact, and one comparison is much quicker than a chain of six.
    gap_x = maximum(load(bounds, at) - near[0], near[2] - load(bounds, at + 192))
    gap_y = maximum(load(bounds, at + 64) - near[1], near[3] - load(bounds, at + 256))
    gap_size = maximum(load(bounds, at + 128) - near[5], near[4] - load(bounds, at + 320))
    return bits(maximum(maximum(gap_x, gap_y), gap_size) <= 0.0)


@inlined
def blocks_in_reach(bounds: Any, scope: Any, near: Any) -> int:
    """A bit for each block that may hold a box in reach."""
    first, last = scope[0] >> 6, scope[1] >> 6
    few = last - first < 2  # for which a look takes longer than it saves
    found, lane = -few, first & -WIDE
    while not few and lane <= last:
        found |= _fits(bounds, lane, near) << lane
        lane += WIDE
    return found & ((2 << last) - (1 << first))


@inlined
def packs_in_reach(bounds: Any, block: int, scope: Any, near: Any) -> int:
    """A bit for each pack of a block that may hold a box in reach."""
    first, last = max(scope[0] - 64 * block, 0), min(scope[1] - 64 * block, 63)
    found = 0
    for lane in range(0, 64, WIDE):
        found |= _fits(bounds, (block + 1) * BOUNDS + lane, near) << lane
    return found & ((2 << last) - (1 << first))
