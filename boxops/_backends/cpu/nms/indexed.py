"""NMS for the output of one image: each kept box is tested against the few packs in its reach."""

from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._formulas.overlap import MEASURES

from ..jit.compiler import Int32s, Ints, OutInts, OutReals, Real, inlined, jitted, unchecked_family
from ..jit.simd import count_bits, item, lowest_bit, maximum, set_item, stack_array, store, where
from ..jit.simd.wide import WIDE, load
from ..packs import load_pack, packed_box
from ..spatial.hulls import blocks_in_reach, build, class_packs, packs_in_reach, parts
from ..spatial.reach import implied_iou, reach

STEP = 32  # ranks that are searched for together, though one may then suppress another
REACH_ROOM, WORDS_ROOM = 6 * STEP, 64 * STEP
# When the bounds let more packs through, as beside a far outlier, the tree is faster.
PACKS_PER_BOX, PACKS_PER_DECIDED_BOX = 8, 64


@inlined
def _search(
    packs: Any, bounds: Any, places: Any, labels: Any, ranks: Any, least_iou: Any,
    firsts: Any, words: Any, ends: Any,
) -> None:  # fmt: skip
    """List the packs in reach of each rank, as words of bits that count from a first pack.

    Each loop's branches depend only on an earlier loop, so a mispredicted one costs little.
    """
    blocks, reaches = stack_array(words, STEP), stack_array(packs, REACH_ROOM)
    padded, listed = len(packs) // 5, 0
    for turn in range(len(ranks)):
        place = item(places, item(ranks, turn))
        one = packed_box(packs, place)
        near = reach(*(one + (least_iou,)))
        for kind, value in enumerate(near):
            set_item(reaches, 6 * turn + kind, value)
        pending = blocks_in_reach(bounds, class_packs(labels, padded, place), near)
        set_item(blocks, turn, pending if one[4] > 0 else 0)
    for turn in range(len(ranks)):
        scope = class_packs(labels, padded, item(places, item(ranks, turn)))
        pending, at = item(blocks, turn), 6 * turn
        near = item(reaches, at), item(reaches, at + 1), item(reaches, at + 2)
        rest = item(reaches, at + 3), item(reaches, at + 4), item(reaches, at + 5)
        while pending:
            block = lowest_bit(pending)
            pending &= pending - 1
            word = packs_in_reach(bounds, block, scope, near + rest)
            set_item(firsts, listed, 64 * block)
            set_item(words, listed, word)
            listed += word != 0
        set_item(ends, turn, listed)


@unchecked_family
def _suppress(metric: str) -> Callable[..., Any]:
    measure = jitted(MEASURES[metric].formula)

    def suppress(
        table: OutReals,
        places: Int32s,
        labels: Ints,
        order: Ints,
        threshold: Real,
        least_iou: Real,
        kept: OutInts,
    ) -> int:
        """Fill `kept` and return how far, or -1 if the tree would be faster.

        `worst` holds each box's highest overlap with a kept one.
        """
        packs, worst, bounds = parts(table, len(order))
        count = len(order)
        ranks, ends = stack_array(order, STEP), stack_array(order, STEP)
        firsts, words = stack_array(places, WORDS_ROOM), stack_array(order, WORDS_ROOM)
        found = tests = rank = 0
        while rank < count:
            waiting, stop = 0, min(rank + STEP, count)
            for each in range(rank, stop):
                set_item(ranks, waiting, each)
                waiting += not item(worst, item(places, each)) > threshold
            turns, rank = ranks[:waiting], stop
            _search(packs, bounds, places, labels, turns, least_iou, firsts, words, ends)
            end = 0
            for turn in range(waiting):
                start, end, place = end, item(ends, turn), item(places, item(ranks, turn))
                if item(worst, place) > threshold:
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
                        store(worst, pack * WIDE, maximum(load(worst, pack * WIDE), overlap))
            if tests > PACKS_PER_BOX * count + PACKS_PER_DECIDED_BOX * rank:
                return -1
        return found

    return suppress


def survivors(
    boxes: Any, order: Any, classes: Any, metric: str, threshold: float, max_output: int
) -> Any:
    """The first `max_output` ranked candidates that stay, or None if the index fits badly."""
    kept, limits = np.empty(max_output, np.int64), (threshold, implied_iou(metric, threshold))
    count = _suppress(metric)[boxes.dtype](*build(boxes, order, classes), order, *limits, kept)
    return kept[:count] if count >= 0 else None
