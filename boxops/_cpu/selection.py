"""Picking rows: the boxes that are large enough, and the hardest background anchors."""

import math
from typing import Any

import numpy as np

from .._threads import workers
from .compiler import Ints, OutBytes, OutInts, OutReals, Real, Reals, Rows, UncheckedKernel
from .packs import poison
from .simd import (
    LANES,
    bits,
    count_bits,
    item,
    lane_numbers,
    load_boxes,
    load_part,
    lowest_bit,
    set_item,
    store_rows,
    where,
)


@UncheckedKernel
def _list_large(boxes: Rows, least: Real, out: OutInts) -> int:
    found = faults = 0
    for row in range(0, len(boxes), LANES):
        box = load_boxes(boxes, row, len(boxes) - row)
        faults |= bits(poison(box) != 0.0)
        large = (box[2] - box[0] >= least) & (box[3] - box[1] >= least)
        passing = bits(large & (lane_numbers() < len(boxes) - row))
        for lane in range(LANES):
            set_item(out, found, row + lane)
            found += passing >> lane & 1
    return -1 if faults else found


def large_enough(boxes: Any, least: float) -> Any:
    """The indices of the boxes with no side under `least`, or None if one is not finite."""
    out = np.empty(len(boxes) + 1, np.int64)
    found = _list_large[boxes.dtype](boxes, least, out)
    return out[:found] if found >= 0 else None


@UncheckedKernel
def _background_losses(objects: Ints, losses: Reals, keys: OutReals) -> int:
    """Returns the number of positives, or -1 for a NaN."""
    positives = faults = 0
    for at in range(0, len(losses), LANES):
        left = len(losses) - at
        owner, loss = load_part(objects, at, left), load_part(losses, at, left)
        store_rows(keys, at, left, where(owner == -1, loss, -math.inf))
        positives += count_bits(bits((owner >= 0) & (lane_numbers() < left)))
        faults |= bits(loss != loss)
    return -1 if faults else positives


@UncheckedKernel
def _mark_highest(objects: Ints, losses: Reals, highest: Reals, mask: OutBytes) -> None:
    """`highest` holds the losses that are wanted, with the lowest first."""
    level, ties = item(highest, 0), 0
    for at in range(len(highest)):
        ties += item(highest, at) == level
    for at in range(0, len(losses), LANES):
        left = len(losses) - at
        pending = bits(
            (load_part(objects, at, left) == -1) & (load_part(losses, at, left) >= level)
        )
        while pending:
            row, pending = at + lowest_bit(pending), pending & (pending - 1)
            is_tie = item(losses, row) == level
            set_item(mask, row, ties > 0 or not is_tie)
            ties -= is_tie


def hard_negatives(objects: Any, losses: Any, ratio: float) -> Any:
    """The mask for (B, A) matches and losses, or None for a NaN."""
    (images, count), dtype = objects.shape, losses.dtype
    mask = np.zeros((images, count), np.uint8)

    def mine(start: int, stop: int) -> bool:
        keys = np.empty(count, dtype)
        for image in range(start, stop):
            given = objects[image], losses[image]
            positives = _background_losses[dtype](*given, keys)
            if positives < 0:
                return False
            if wanted := min(int(positives * ratio), count):
                keys.partition(count - wanted)
                _mark_highest[dtype](*given, keys[count - wanted :], mask[image])
        return True

    return mask.view(bool) if all(workers.split(mine, images, objects.size)) else None
