"""NMS for a few boxes: take the best one left, and test it against all the others at once."""

import math
from collections.abc import Callable
from typing import Any

from ..compiler import FORMULAS, Ints, OutInts, Real, Rows, Score, Scores, unchecked_family
from ..packs import PACK, load_pack, not_finite, packed_box, store_pack
from ..simd import (
    LANES,
    bits,
    broadcast,
    item,
    lane_numbers,
    largest,
    load,
    load_boxes,
    load_part,
    lowest_bit,
    maximum,
    set_item,
    stack_array,
    store,
    where,
)

MAX_BOXES = 256
PACKS_ROOM = MAX_BOXES // LANES * PACK

area = FORMULAS["area"]


def scanning(metric: str) -> Callable[..., Any]:
    measure = FORMULAS[metric]

    def suppress(
        boxes: Rows,
        scores: Scores,
        classes: Ints,
        threshold: Real,
        floor: Score,
        cap: int,
        kept: OutInts,
    ) -> int:
        """Fill `kept` and return its length, or -1 for bad input."""
        count = len(scores)
        packs = stack_array(boxes, PACKS_ROOM)
        standing = stack_array(scores, MAX_BOXES)  # a box's score, or NaN once it is out
        best = broadcast(scores, -math.inf)
        open_packs = faults = 0
        for at in range(0, count, LANES):
            box, score = load_boxes(boxes, at, count - at), load_part(scores, at, count - at)
            faults |= not_finite(box) | bits(score != score)
            store_pack(packs, at >> 3, box, area(*box))
            score = where((score <= floor) | (lane_numbers() >= count - at), math.nan, score)
            store(standing, at, score)
            best = maximum(score, best)
            open_packs |= (bits(score == score) != 0) << (at >> 3)
        if faults:
            return -1

        found = 0
        while open_packs and found < cap:
            top = largest(best)
            at = lowest_bit(open_packs) * LANES
            while not bits(load(standing, at) == top):
                at += LANES
            winner = at + lowest_bit(bits(load(standing, at) == top))
            set_item(kept, found, winner)
            found += 1

            one = packed_box(packs, winner)
            best = broadcast(scores, -math.inf)
            unvisited = open_packs
            while unvisited:
                pack = lowest_bit(unvisited)
                unvisited &= unvisited - 1
                at = pack * LANES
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
