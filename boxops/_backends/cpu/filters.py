"""Picking rows: the boxes that are large enough, and the hardest background anchors."""

import math
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas import basics
from boxops._formulas.formats import CONVERSIONS

from .jit.compiler import (
    Ints,
    OutBytes,
    OutInts,
    OutReals,
    Real,
    Reals,
    Rows,
    UncheckedKernel,
    jitted,
)
from .jit.simd import (
    LANES,
    bits,
    count_bits,
    item,
    lane_numbers,
    load,
    load_boxes,
    load_part,
    lowest_bit,
    maximum,
    set_item,
    store,
    where,
)

FOLDS = 8  # anchors that share a place in the first round of the search for the hardest

with_sizes, is_finite = jitted(CONVERSIONS["xyxy", "xywh"]), jitted(basics.is_finite)


@UncheckedKernel
def _list_large(boxes: Rows, least: Real, out: OutInts) -> int:
    found = invalid = 0
    for row in range(0, len(boxes), LANES):
        box = load_boxes(boxes, row, len(boxes) - row)
        invalid |= bits(is_finite(*box)) ^ 255
        _, _, width, height = with_sizes(*box)
        large = (width >= least) & (height >= least)
        passing = bits(large & (lane_numbers() < len(boxes) - row))
        for lane in range(LANES):
            set_item(out, found, row + lane)
            found += passing >> lane & 1
    return -1 if invalid else found


def large_enough(boxes: Any, least: float) -> Any:
    """The indices of the boxes with no side under `least`, or None if one is not finite."""
    out = np.empty(len(boxes) + 1, np.int64)
    found = _list_large[boxes.dtype](boxes, least, out)
    return out[:found] if found >= 0 else None


@UncheckedKernel
def _fold_losses(objects: Ints, losses: Reals, tops: OutReals) -> int:
    """Deal the background's losses out over `tops`, each of which keeps its highest.

    Returns the number of positives, or -1 for a NaN.
    """
    positives = invalid = 0
    for at in range(0, len(tops), LANES):
        store(tops, at, -math.inf)
    for start in range(0, len(losses), len(tops)):
        for at in range(start, min(start + len(tops), len(losses)), LANES):
            left = len(losses) - at
            owner, loss = load_part(objects, at, left), load_part(losses, at, left)
            best = maximum(where(owner == -1, loss, -math.inf), load(tops, at - start))
            store(tops, at - start, best)
            positives += count_bits(bits((owner >= 0) & (lane_numbers() < left)))
            invalid |= bits(loss != loss)
    return -1 if invalid else positives


@UncheckedKernel
def _list_hard(objects: Ints, losses: Reals, least: Real, rows: OutInts, keys: OutReals) -> int:
    found = 0
    for at in range(0, len(losses), LANES):
        left = len(losses) - at
        pending = bits(
            (load_part(objects, at, left) == -1) & (load_part(losses, at, left) >= least)
        )
        while pending:
            row, pending = at + lowest_bit(pending), pending & (pending - 1)
            set_item(rows, found, row)
            set_item(keys, found, item(losses, row))
            found += 1
    return found


@UncheckedKernel
def _mark_highest(rows: Ints, losses: Reals, highest: Reals, mask: OutBytes) -> None:
    """`highest` holds the losses that are wanted, with the lowest first."""
    level, ties = item(highest, 0), 0
    for at in range(len(highest)):
        ties += item(highest, at) == level
    for at in range(len(rows)):
        loss = item(losses, item(rows, at))
        set_item(mask, item(rows, at), (loss > level) | ((loss == level) & (ties > 0)))
        ties -= loss == level


def hard_negatives(objects: Any, losses: Any, ratio: float) -> Any:
    """The mask for (B, A) matches and losses, or None for a NaN."""
    (images, count), dtype = objects.shape, losses.dtype
    mask, groups = np.zeros((images, count), np.uint8), (count // FOLDS // LANES + 1) * LANES

    def mine(start: int, stop: int) -> bool:
        tops, rows, keys = (
            np.empty(groups, dtype),
            np.empty(count, np.int64),
            np.empty(count, dtype),
        )
        for image in range(start, stop):
            own = losses[image]
            positives = _fold_losses[dtype](objects[image], own, tops)
            if positives < 0:
                return False
            wanted, least = int(positives * ratio), -math.inf
            if 0 < wanted <= groups:  # so many losses reach this, and few more
                tops.partition(groups - wanted)
                least = tops[groups - wanted]
            if found := wanted and _list_hard[dtype](objects[image], own, least, rows, keys):
                spare = max(found - wanted, 0)
                keys[:found].partition(spare)
                _mark_highest[dtype](rows[:found], own, keys[spare:found], mask[image])
        return True

    return mask.view(bool) if all(workers.split(mine, images, objects.size)) else None
