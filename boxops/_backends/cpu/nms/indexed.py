"""NMS for the output of one image: each kept box is tested against the few packs in its reach."""

from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._formulas.overlap import MEASURES

from ..jit.compiler import Int32s, Ints, OutInts, OutReals, Real, jitted, unchecked_family
from ..jit.simd import count_bits, item, lowest_bit, maximum, set_item, stack_array, store, where
from ..jit.simd.wide import WIDE, load
from ..packs import load_pack, packed_at, packed_box
from ..spatial.reach import implied_iou
from ..spatial.sorted_packs import MAX_WORDS, build, list_reach, parts

STEP = 32  # ranks that are searched for together, though one may then suppress another
WORDS_ROOM = STEP * MAX_WORDS
# When the bounds let more packs through, as beside a far outlier, the tree is faster.
PACKS_PER_BOX, PACKS_PER_DECIDED_BOX = 16, 160


@unchecked_family
def _suppress(metric: str) -> Callable[..., Any]:
    measure = jitted(MEASURES[metric].formula)

    def suppress(
        table: OutReals,
        places: Int32s,
        sets: Ints,
        labels: Ints,
        order: Ints,
        threshold: Real,
        kept: OutInts,
    ) -> int:
        """Fill `kept` and return how far, or -1 if the tree would be faster.

        `beaten` sums how far each box's overlaps with kept ones exceed the threshold.
        """
        packs, beaten = parts(table, len(order))
        count = len(order)
        ranks, ends = stack_array(order, STEP), stack_array(order, STEP)
        firsts, words = stack_array(places, WORDS_ROOM), stack_array(order, WORDS_ROOM)
        found = tests = rank = 0
        while rank < count:
            waiting, stop = 0, min(rank + STEP, count)
            for each in range(rank, stop):
                set_item(ranks, waiting, each)
                waiting += item(beaten, item(places, each)) == 0
            # In a loop of their own, the searches do not wait for the overlaps before them.
            rank, listed = stop, 0
            for turn in range(waiting):
                place = item(places, item(ranks, turn))
                if item(packs, packed_at(place) + 4 * WIDE) > 0:
                    listed = list_reach(
                        (places, sets, labels), len(beaten), place, firsts, words, listed
                    )
                set_item(ends, turn, listed)
            end = 0
            for turn in range(waiting):
                start, end, place = end, item(ends, turn), item(places, item(ranks, turn))
                if item(beaten, place) > 0:
                    continue
                if found == len(kept):
                    return found
                set_item(kept, found, item(order, item(ranks, turn)))
                found += 1
                one, label = packed_box(packs, place), item(labels, place) if len(labels) else 0
                for entry in range(start, end):
                    first, pending = item(firsts, entry), item(words, entry)
                    tests += count_bits(pending)
                    while pending:
                        pack = first + lowest_bit(pending)
                        pending &= pending - 1
                        overlap = measure(*(one + load_pack(packs, pack) + (0.0,)))
                        if len(labels):
                            overlap = where(load(labels, pack * WIDE) == label, overlap, 0.0)
                        excess = maximum(overlap - threshold, 0.0)  # quicker than a masked store
                        store(beaten, pack * WIDE, load(beaten, pack * WIDE) + excess)
            if tests > PACKS_PER_BOX * count + PACKS_PER_DECIDED_BOX * rank:
                return -1
        return found

    return suppress


def survivors(
    boxes: Any, order: Any, classes: Any, metric: str, threshold: float, max_output: int
) -> Any:
    """The first `max_output` ranked candidates that stay, or None if the index fits badly."""
    index = build(boxes, order, classes, implied_iou(metric, threshold))
    kept = np.empty(min(max_output, len(order)), np.int64)
    count = _suppress(metric)[boxes.dtype](*index, order, threshold, kept)
    return kept[:count] if count >= 0 else None
