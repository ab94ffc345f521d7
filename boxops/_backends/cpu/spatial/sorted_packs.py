"""An index for the boxes of one image, which takes a few nanoseconds a box to build.

A counting sort by class, by size and along a Hilbert curve puts like boxes into the same pack.
Each of a pack's six bounds (its hull, and its smallest and largest area) is cut into bins, and each
bin has a bit set of the packs whose bound passes there. ANDing one set for each bound and one for
the class leaves the packs in a box's reach. Bins are monotonic, so no neighbour is ever missed.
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
    Real,
    Rows,
    UncheckedKernel,
    inlined,
    jitted,
)
from ..jit.simd import (
    LANES,
    bits,
    cast,
    highest_bit,
    item,
    largest,
    load,
    maximum,
    minimum,
    multiply,
    rough_log2,
    set_item,
    smallest,
    stack_array,
    store,
    where,
    wide,
)
from ..jit.simd.wide import SHIFT, WIDE, broadcast, gather, lane_numbers, load_part
from ..packs import LINE_ROOM, box_at, line_start, store_pack
from .ordering import NO_CLASSES
from .reach import reach

MAX_BOXES = 80 * 1024
MAX_WORDS = MAX_BOXES // WIDE // 64  # of a bit set
LONG_SET = 32  # words, above which skipping the empty ones is worth a mispredicted branch
SIZES = 8  # at most, each for two or more octaves of area
BINS = 128
BUCKETS = 256  # classes share these by a hash
SHAPE_OCTAVES = 10  # the range of aspect ratios that is cut into four shapes
# Boxes are sorted by shape too if, on average, more lie on a square of side |width - height|.
CROSSING = 256
SAMPLES = 48  # boxes that lay out the grid and the bins
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)

area = jitted(basics.area)


@functools.cache
def _curve(depth: int) -> Any:
    """How far along a Hilbert curve each cell of a square grid lies."""
    steps = np.zeros((1, 1), np.int32)
    for _ in range(depth):
        cells, back = steps.size, steps[::-1, ::-1].T
        steps = np.block([[steps.T, steps + cells], [back + 3 * cells, steps + 2 * cells]])
    return steps.ravel()


@inlined
def parts(table: Any, count: int) -> tuple[Any, Any]:
    """The packs, and a number for each place in them, which is 0 at first."""
    lines, padded = table[line_start(table) :], (count + WIDE - 1) & -WIDE
    return lines[: 5 * padded], lines[5 * padded : 6 * padded]


@inlined
def _bucket(label: int) -> int:
    return (label * 0x1E3779B97F4A7C15 >> 53) & (BUCKETS - 1)


@inlined
def _bin(value: Any, axis: Any, bins: Any) -> Any:
    """A monotonic map onto [0, bins - 1], which also takes in infinity and NaN."""
    position = (value - axis[0]) * (axis[1] * cast(axis[1], bins))
    return broadcast(lane_numbers(), minimum(maximum(position, 0.0), bins - 1))


@inlined
def _axis(low: Any, high: Any) -> Any:
    """Where an axis starts, and 1 over its length."""
    return low, cast(low, 1.0 / abs(high - low))


@inlined
def _axes(boxes: Any, order: Any) -> Any:
    """Those of x, y and the logarithm of the area, and whether long boxes cross, from a sample."""
    left = top = least = cast(item(boxes, 0), math.inf)
    right = bottom = most = -left
    oblong = 0.0
    for sample in range(SAMPLES):
        x1, y1, x2, y2, size = box_at(boxes, item(order, sample * len(order) // SAMPLES))
        if size > 0:
            x, y = _middle(x1, x2), _middle(y1, y2)
            left, right = minimum(x, left), maximum(x, right)
            top, bottom = minimum(y, top), maximum(y, bottom)
            least, most = minimum(size, least), maximum(size, most)
            oblong += ((x2 - x1) - (y2 - y1)) ** 2
    low, high = rough_log2(broadcast(boxes, least)), rough_log2(broadcast(boxes, most))
    return (
        _axis(left, right),
        _axis(top, bottom),
        _axis(smallest(low), largest(maximum(high, low + 2.0 * SIZES))),
        oblong * len(order) > SAMPLES * CROSSING * (right - left) * (bottom - top),
    )


@inlined
def _middle(low: Any, high: Any) -> Any:
    return multiply(low + high, 0.5)


@inlined
def _to_starts(counts: Any) -> None:
    total = 0
    for at in range(len(counts)):
        count = item(counts, at)
        set_item(counts, at, total)
        total += count


@inlined
def _take_place(starts: Any, key: int) -> int:
    place = item(starts, key)
    set_item(starts, key, place + 1)
    return place


@inlined
def _put(order: Any, rank: int, place: int, places: Any, rows: Any) -> None:
    set_item(places, rank, place)
    set_item(rows, place, item(order, rank))


@inlined
def _sort_by_cell(
    boxes: Any, order: Any, axes: Any, curve: Any, starts: Any, places: Any, rows: Any
) -> None:
    side = 1 << (highest_bit(len(curve)) >> 1)
    # Bars that cross would give their pack a hull far larger than either. Two bits of the key then
    # go to the shape, and not to the curve.
    shape_bits = 2 * axes[3]
    aspects = _axis(cast(axes[0][0], -SHAPE_OCTAVES / 2), cast(axes[0][0], SHAPE_OCTAVES / 2))
    for at in range(0, len(order), WIDE):
        x1, y1, x2, y2 = gather(boxes, load_part(order, at, len(order) - at), 4)
        column, row = _bin(_middle(x1, x2), axes[0], side), _bin(_middle(y1, y2), axes[1], side)
        level = _bin(rough_log2(area(x1, y1, x2, y2)), axes[2], SIZES)
        if shape_bits:
            level = level * 4 + _bin(rough_log2((x2 - x1) / (y2 - y1)), aspects, 4)
        store(places, at, (level * side + row) * side + column)
    for rank in range(len(order)):
        cell = item(places, rank)
        key = (cell & -len(curve) | item(curve, cell & (len(curve) - 1))) >> shape_bits
        set_item(places, rank, key)
        _take_place(starts, key)
    _to_starts(starts)
    for rank in range(len(order)):
        _put(order, rank, _take_place(starts, item(places, rank)), places, rows)


@inlined
def _sort_by_class(
    classes: Any, order: Any, starts: Any, places: Any, rows: Any, ranks: Any, labels: Any
) -> None:
    """Each class is read once, so that the counts hold even if another thread writes to it."""
    unsorted = labels[len(rows) :]
    for rank in range(len(order)):
        label = item(classes, item(order, rank))
        set_item(unsorted, item(places, rank), label)
        set_item(ranks, item(places, rank), rank)
        _take_place(starts, _bucket(label))
    _to_starts(starts)
    for old_place in range(len(order)):
        place = _take_place(starts, _bucket(item(unsorted, old_place)))
        _put(order, item(ranks, old_place), place, places, rows)
        set_item(labels, place, item(unsorted, old_place))


@inlined
def _bins(box: Any, small: Any, large: Any, axes: Any) -> Any:
    """Those of the last three bounds run backwards, so that a pack passes from its own bin on."""
    return (
        _bin(box[0], axes[0], BINS),
        _bin(box[1], axes[1], BINS),
        _bin(rough_log2(small), axes[2], BINS),
        BINS - 1 - _bin(box[2], axes[0], BINS),
        BINS - 1 - _bin(box[3], axes[1], BINS),
        BINS - 1 - _bin(rough_log2(large), axes[2], BINS),
    )


@inlined
def _add_pack(sets: Any, start: int, pack: int) -> None:
    set_item(sets, start + (pack >> 6), item(sets, start + (pack >> 6)) | 1 << (pack & 63))


@UncheckedKernel
def _build(
    boxes: Rows,
    order: Ints,
    classes: Ints,
    least_iou: Real,
    curve: Int32s,
    table: OutReals,
    room: OutInt32s,
    sets: OutInts,
    labels: OutInts,
) -> None:
    """`room` gets the places, and then for each pack where the six sets of each reach start."""
    packs, values = parts(table, len(order))
    count, padded, axes = len(order), len(values), _axes(boxes, order)
    places, queries = room[:padded], room[padded : 7 * padded]
    rows, starts = room[7 * padded : 8 * padded], room[8 * padded :]
    for at in range(8 * padded - WIDE, len(room)):  # the counts, and the padding of the rows
        set_item(room, at, 0)
    _sort_by_cell(boxes, order, axes, curve, starts[BUCKETS:], places, rows)
    words = (padded // WIDE + 63) >> 6
    if len(classes):
        _sort_by_class(classes, order, starts[:BUCKETS], places, rows, queries, labels)
        for place in range(count):
            _add_pack(sets, (6 * BINS + _bucket(item(labels, place))) * words, place >> SHIFT)

    for pack in range(padded >> SHIFT):
        box = gather(boxes, wide.load(rows, pack * WIDE), 4)
        size = where(lane_numbers() < count - pack * WIDE, area(*box), 0.0)
        store_pack(packs, pack, box, size)
        store(values, pack * WIDE, broadcast(values, 0.0))
        near = reach(*(box + (size, least_iou)))
        own, wanted = _bins(box, size, size, axes), _bins(near[:4], near[5], near[4], axes)
        for kind in range(6):
            store(queries, (6 * pack + kind) * WIDE, (wanted[kind] + kind * BINS) * words)
            first = smallest(where(size > 0.0, own[kind], BINS))  # empty boxes overlap nothing
            if first < BINS:
                _add_pack(sets, (kind * BINS + first) * words, pack)
    for word in range(words):
        for kind in range(6):
            passed = 0
            for row in range(kind * BINS, kind * BINS + BINS):
                passed |= item(sets, row * words + word)
                set_item(sets, row * words + word, passed)


def build(boxes: Any, order: Any, classes: Any, least_iou: float) -> tuple[Any, Any, Any, Any]:
    """Index from 1 to `MAX_BOXES` boxes, for finding the neighbours above an IoU.

    Returns the table that `parts` reads; an array that starts with each rank's place in the packs;
    the bit sets; and the class at each place, if there are classes.
    """
    count, dtype = len(order), boxes.dtype
    padded, curve = (count + WIDE - 1) & -WIDE, _curve(max(count.bit_length() - 3, 0) >> 1)
    words, rows = (padded // WIDE + 63) >> 6, 6 * BINS + (BUCKETS if len(classes) else 0)
    index = (
        empty(6 * padded + LINE_ROOM, dtype),
        empty(8 * padded + BUCKETS + SIZES * len(curve), INT32),
        zeros(rows * words + LANES, INT64),
        empty(2 * padded, INT64) if len(classes) else NO_CLASSES,
    )
    _build[dtype](boxes, order, classes, least_iou, curve, *index)
    return index


@inlined
def list_reach(index: Any, padded: int, place: int, firsts: Any, found: Any, listed: int) -> int:
    """Append the packs in a box's reach, as words of bits that each count from a first pack."""
    room, sets, labels = index
    words = (padded // WIDE + 63) >> 6
    at = padded + 6 * (place & -WIDE) + (place & (WIDE - 1))
    own = (6 * BINS + _bucket(item(labels, place))) * words if len(labels) else item(room, at)
    fits = stack_array(sets, LANES)
    for word in range(0, words, LANES):
        fit = load(sets, own + word)
        for kind in range(6):
            fit = fit & load(sets, item(room, at + kind * WIDE) + word)
        if words > LONG_SET and not bits(fit != 0):
            continue
        store(fits, 0, fit)
        for lane in range(min(words - word, LANES)):
            set_item(firsts, listed, 64 * (word + lane))
            set_item(found, listed, item(fits, lane))
            listed += item(fits, lane) != 0
    return listed
