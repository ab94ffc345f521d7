"""NMS for a few boxes: take the best one left, and test it against all the others at once."""

import math
from collections.abc import Callable
from typing import Any

from boxops._formulas import basics
from boxops._formulas.overlap import MEASURES

from ..jit.compiler import Ints, OutInts, Real, Rows, Score, Scores, jitted, unchecked_family
from ..jit.simd import bits, item, largest, lowest_bit, maximum, set_item, stack_array, store, where
from ..jit.simd.wide import SHIFT, WIDE, broadcast, lane_numbers, load, load_boxes, load_part
from ..packs import PACK, load_pack, out_of_range, packed_box, store_pack

MAX_BOXES = 256
PACKS_ROOM = MAX_BOXES // WIDE * PACK

area = jitted(basics.area)


def scanning(metric: str) -> Callable[..., Any]:
    measure = jitted(MEASURES[metric].formula)

    def suppress(
        boxes: Rows,
        scores: Scores,
        classes: Ints,
        threshold: Real,
        score_threshold: Score,
        max_output: int,
        kept: OutInts,
    ) -> int:
        """Fill `kept` and return its length, or -1 for bad input."""
        count = len(scores)
        packs = stack_array(boxes, PACKS_ROOM)
        standing = stack_array(scores, MAX_BOXES)  # a box's score, or NaN once it is out
        best = broadcast(scores, -math.inf)
        open_packs = invalid = 0
        for at in range(0, count, WIDE):
            box, score = load_boxes(boxes, at, count - at), load_part(scores, at, count - at)
            invalid |= out_of_range(box) | bits(score != score)
            store_pack(packs, at >> SHIFT, box, area(*box))
            score = where(
                (score <= score_threshold) | (lane_numbers() >= count - at), math.nan, score
            )
            store(standing, at, score)
            best = maximum(score, best)
            open_packs |= (bits(score == score) != 0) << (at >> SHIFT)
        if invalid:
            return -1

        found = 0
        while open_packs and found < max_output:
            top = largest(best)
            at = lowest_bit(open_packs) * WIDE
            while not bits(load(standing, at) == top):
                at += WIDE
            winner = at + lowest_bit(bits(load(standing, at) == top))
            set_item(kept, found, winner)
            found += 1

            one = packed_box(packs, winner)
            best = broadcast(scores, -math.inf)
            unvisited = open_packs
            while unvisited:
                pack = lowest_bit(unvisited)
                unvisited &= unvisited - 1
                at = pack * WIDE
                beaten = measure(*(one + load_pack(packs, pack) + (0.0,))) > threshold
                if len(classes):
                    beaten = beaten & (load_part(classes, at, count - at) == item(classes, winner))
                score = where(
                    beaten | (lane_numbers() == winner - at), math.nan, load(standing, at)
                )
                store(standing, at, score)
                best = maximum(score, best)
                open_packs ^= (bits(score == score) == 0) << pack
        return found

    return suppress


kernel = unchecked_family(scanning)
