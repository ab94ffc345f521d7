"""NMS for the output of one image, with bit sets as the index.

Each of five properties (the four coordinates and the size) is cut into bins, and each bin has a
bit set of the boxes that lie below it, in rank order. ANDing six of these sets leaves only the
boxes in a kept box's reach, 512 at a step, and only those few have their IoU computed.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._formulas import basics
from boxops._formulas.overlap import MEASURES

from ..jit.compiler import (
    Ints,
    Kernel,
    OutInt32s,
    OutInts,
    OutReals,
    Real,
    Rows,
    inlined,
    jitted,
    kernel_family,
)
from ..jit.simd import (
    LANES,
    bits,
    broadcast,
    item,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    set_item,
    smallest,
    sqrt,
    stack_array,
    store,
)
from ..packs import PACK, load_pack, packed_box
from ..spatial.reach import implied_iou, reach

MAX_BOXES, MAX_CROWDED_BOXES = 20_000, 80_000
TRIAL = 256  # kept boxes, after which it shows whether they are crowded
# When the bins let more through, as beside a far outlier, the tree is faster.
TESTS_PER_BOX, TESTS_PER_DECIDED_BOX = 24, 48

PROPERTIES = 5
CLASS_SETS = 64  # classes share these by their low bits
SLOTS = 11 * LANES  # a pack's bins: five of its own boxes, then six of their reach
STEP = 64 * LANES

area = jitted(basics.area)


@inlined
def _bin(value: Any, low: Any, scale: Any, bins: int) -> Any:
    """A monotonic map onto [0, bins - 1], which also takes in infinity and NaN."""
    return minimum(maximum((value - low) * scale, 0.0), bins - 1)


@inlined
def _size(box_area: Any) -> Any:
    return sqrt(sqrt(box_area))  # spreads the many small boxes over more bins


@Kernel
def _index(
    boxes: Rows,
    order: Ints,
    classes: Ints,
    least_iou: Real,
    bins: int,
    packs: OutReals,
    slots: OutInt32s,
    sets: OutInts,
) -> None:
    """Fill `packs` with the ranked boxes, `slots` with their bins and the zeroed `sets`."""
    count, pack_count = len(order), len(packs) // PACK
    words = (count + STEP - 1) // STEP * LANES
    for rank in range(pack_count * LANES):
        source = 4 * item(order, min(rank, count - 1))
        for corner in range(4):
            at = (rank >> 3) * PACK + corner * LANES + (rank & 7)
            set_item(packs, at, item(boxes, source + corner))

    low_x = low_y = low_area = broadcast(boxes, math.inf)
    high_x = high_y = high_area = broadcast(boxes, -math.inf)
    for pack in range(pack_count):
        x1, y1, x2, y2, _ = load_pack(packs, pack)
        areas = area(x1, y1, x2, y2)
        store(packs, pack * PACK + 4 * LANES, areas)
        # The range of the inner edges, so that a few huge boxes do not stretch the bins.
        low_x, high_x = minimum(x2, low_x), maximum(x1, high_x)
        low_y, high_y = minimum(y2, low_y), maximum(y1, high_y)
        low_area, high_area = minimum(areas, low_area), maximum(areas, high_area)
    left, top, least = smallest(low_x), smallest(low_y), smallest(_size(low_area))
    per_x, per_y = bins / abs(largest(high_x) - left), bins / abs(largest(high_y) - top)
    per_size = bins / (largest(_size(high_area)) - least)

    for pack in range(pack_count):
        box = load_pack(packs, pack)
        near = reach(*(box + (least_iou,)))
        at = pack * SLOTS
        store(slots, at, _bin(box[0], left, per_x, bins))
        store(slots, at + LANES, _bin(box[1], top, per_y, bins))
        store(slots, at + 2 * LANES, _bin(box[2], left, per_x, bins))
        store(slots, at + 3 * LANES, _bin(box[3], top, per_y, bins))
        store(slots, at + 4 * LANES, _bin(_size(box[4]), least, per_size, bins))
        store(slots, at + 5 * LANES, _bin(near[0], left, per_x, bins))
        store(slots, at + 6 * LANES, _bin(near[1], top, per_y, bins))
        store(slots, at + 7 * LANES, _bin(near[2], left, per_x, bins))
        store(slots, at + 8 * LANES, _bin(near[3], top, per_y, bins))
        store(slots, at + 9 * LANES, _bin(_size(near[4]), least, per_size, bins))
        store(slots, at + 10 * LANES, _bin(_size(near[5]), least, per_size, bins))

    table = (bins + 1) * words
    for rank in range(count):
        word, bit = rank >> 6, 1 << (rank & 63)
        for kind in range(PROPERTIES):
            own_bin = item(slots, (rank >> 3) * SLOTS + kind * LANES + (rank & 7))
            at = kind * table + (own_bin + 1) * words + word
            set_item(sets, at, item(sets, at) | bit)
        if len(classes):
            at = PROPERTIES * table + (item(classes, item(order, rank)) & 63) * words + word
            set_item(sets, at, item(sets, at) | bit)
    for kind in range(PROPERTIES):
        for word in range(0, words, LANES):
            below = broadcast(sets, 0)
            for row in range(1, bins + 1):
                at = kind * table + row * words + word
                below = below | load(sets, at)
                store(sets, at, below)


@kernel_family
def _suppress(metric: str) -> Callable[..., Any]:
    measure = jitted(MEASURES[metric].formula)

    def suppress(
        order: Ints,
        classes: Ints,
        threshold: Real,
        max_output: int,
        bins: int,
        packs: OutReals,
        slots: OutInt32s,
        sets: OutInts,
        kept: OutInts,
    ) -> int:
        """Fill `kept` and return its length, or -1 if the tree would be faster."""
        count = len(order)
        words = (count + STEP - 1) // STEP * LANES
        table = (bins + 1) * words
        alive = len(sets) - words
        for word in range(count >> 6):
            set_item(sets, alive + word, -1)
        if count & 63:
            set_item(sets, alive + (count >> 6), (1 << (count & 63)) - 1)
        suspects = stack_array(sets, 64)

        found = removed = tests = 0
        for own_word in range(words):
            while found < max_output and item(sets, alive + own_word):
                waiting = item(sets, alive + own_word)
                rank = own_word * 64 + lowest_bit(waiting)
                set_item(sets, alive + own_word, waiting & (waiting - 1))
                winner = item(order, rank)
                set_item(kept, found, winner)
                found += 1
                one = packed_box(packs, rank)
                if not one[4] > 0:
                    continue

                at = (rank >> 3) * SLOTS + (rank & 7)
                x1_fits = (item(slots, at + 5 * LANES) + 1) * words
                y1_fits = (item(slots, at + 6 * LANES) + 1) * words + table
                x2_short = item(slots, at + 7 * LANES) * words + 2 * table
                y2_short = item(slots, at + 8 * LANES) * words + 3 * table
                too_small = item(slots, at + 9 * LANES) * words + 4 * table
                small_enough = (item(slots, at + 10 * LANES) + 1) * words + 4 * table
                own_class = item(classes, winner) if len(classes) else 0
                same_class = (
                    PROPERTIES * table + (own_class & 63) * words if len(classes) else alive
                )

                for first in range(own_word & -LANES, words, 64):
                    occupied = 0
                    for word in range(first, min(first + 64, words), LANES):
                        fit = load(sets, x1_fits + word) & load(sets, y1_fits + word)
                        fit = fit & load(sets, small_enough + word) & load(sets, same_class + word)
                        unfit = load(sets, x2_short + word) | load(sets, y2_short + word)
                        unfit = unfit | load(sets, too_small + word)
                        fit = fit & (unfit ^ -1) & load(sets, alive + word)
                        store(suspects, word - first, fit)
                        occupied |= bits(fit != 0) << (word - first)
                    # No branch in this loop: a mispredicted one costs as much as three tests.
                    while occupied:
                        place = lowest_bit(occupied)
                        pending = item(suspects, place)
                        bit = lowest_bit(pending)
                        pending &= pending - 1
                        set_item(suspects, place, pending)
                        occupied ^= (pending == 0) << place
                        word = first + place
                        other = word * 64 + bit
                        beaten = measure(*(one + packed_box(packs, other) + (0.0,))) > threshold
                        if len(classes):
                            beaten &= item(classes, item(order, other)) == own_class
                        set_item(sets, alive + word, item(sets, alive + word) ^ (beaten << bit))
                        tests, removed = tests + 1, removed + beaten
                if tests > TESTS_PER_BOX * count + TESTS_PER_DECIDED_BOX * (found + removed):
                    return -1
                # A kept box costs a pass over the sets, so in long sets it must remove others.
                if (found - TRIAL) * count > (found + removed) * MAX_BOXES:
                    return -1
        return found

    return suppress


def survivors(
    boxes: Any, order: Any, classes: Any, metric: str, threshold: float, max_output: int
) -> Any:
    """The first `max_output` ranked candidates that stay, or None if the bins fit badly."""
    count, dtype = len(order), boxes.dtype
    bins = 32 if count <= 1024 else 64 if count <= 4096 else 128
    pack_count, words = -(-count // LANES), -(-count // STEP) * LANES
    packs = np.empty(pack_count * PACK, dtype)
    slots = np.empty(pack_count * SLOTS, np.int32)
    sets = np.zeros((PROPERTIES * (bins + 1) + CLASS_SETS + 1) * words, np.int64)
    kept = np.empty(count, np.int64)
    _index[dtype](boxes, order, classes, implied_iou(metric, threshold), bins, packs, slots, sets)
    count = _suppress(metric)[dtype](
        order, classes, threshold, max_output, bins, packs, slots, sets, kept
    )
    return kept[:count] if count >= 0 else None
