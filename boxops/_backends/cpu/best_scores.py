"""Each row's best score and its class, in the layout and the dtype in which scores are stored."""

import math
from typing import Any

from .jit.compiler import inlined
from .jit.simd import (
    LANES,
    bits,
    broadcast,
    cast,
    item,
    largest,
    load,
    lowest_bit,
    maximum,
    prefetch,
    set_item,
    stack_array,
    store,
    where,
    wide,
)
from .jit.simd.wide import ALL, WIDE

BYTE_BLOCK = 2048
BLOCK = 512  # rows whose running best stays in the first cache
GROUP = 4  # columns read together, for one update of the running best


@inlined
def best_in_row(scores: Any, at: int, step: int, classes: int, spare: int, low: Any) -> Any:
    """The highest score of a row, or NaN if one is NaN or under `low`.

    The array goes on for at least `spare` elements from `at`.
    """
    if step == 1 and (classes >= WIDE or spare >= WIDE):
        first = wide.broadcast(low, wide.load(scores, at))
        bests = where(wide.lane_numbers() < classes, first, -math.inf)
        valid = (first >= low) | (wide.lane_numbers() >= classes)
        for start in range(WIDE, classes, WIDE):
            some = wide.broadcast(low, wide.load(scores, at + min(start, classes - WIDE)))
            bests, valid = maximum(some, bests), valid & (some >= low)
        return where(bits(valid) == ALL, largest(bests), math.nan)
    best, is_valid = cast(low, -math.inf), True
    for column in range(classes):
        score = cast(low, item(scores, at + column * step))
        best, is_valid = maximum(score, best), is_valid & (score >= low)
    return where(is_valid, best, math.nan)


@inlined
def label_in_row(scores: Any, at: int, step: int, classes: int, best: Any) -> int:
    """The last class if none has that score, as when another thread has changed the row."""
    label = 0
    if step == 1:
        while label + LANES <= classes:
            found = bits(broadcast(best, load(scores, at + label)) == best)
            if found:
                return label + lowest_bit(found)
            label += LANES
    while label < classes - 1 and cast(best, item(scores, at + label * step)) != best:
        label += 1
    return min(label, classes - 1)


@inlined
def _load_scores(scores: Any, at: int, ahead: int, like: Any) -> Any:
    prefetch(scores, at + ahead)
    return wide.broadcast(like, wide.load(scores, at))


@inlined
def best_in_columns(
    scores: Any, at: int, step: int, classes: int, low: Any, bests: Any, groups: Any
) -> bool:
    """For `WIDE` or more adjacent rows, find the best score and the group of columns that has it.

    Tells whether all scores are valid.
    """
    tops, top_groups = stack_array(bests, BLOCK), stack_array(groups, BLOCK)
    valid, last = wide.broadcast(low, 0.0) == 0.0, len(bests) - WIDE
    for block in range(0, len(bests), BLOCK):
        size = min(BLOCK, len(bests) - block)
        for place in range(0, size, WIDE):
            store(tops, place, wide.broadcast(low, -math.inf))
            store(top_groups, place, wide.broadcast(groups, 0))
        for group in range(0, classes, GROUP):
            a, b = at + group * step, at + min(group + 1, classes - 1) * step
            c, d = at + min(group + 2, classes - 1) * step, at + min(group + 3, classes - 1) * step
            # The processor cannot foresee the jump to the next group, or to the next block.
            ahead = GROUP * step if group + GROUP < classes else BLOCK - group * step
            for place in range(0, size, WIDE):
                row = min(block + place, last)
                w = _load_scores(scores, a + row, ahead, low)
                x = _load_scores(scores, b + row, ahead, low)
                y = _load_scores(scores, c + row, ahead, low)
                z = _load_scores(scores, d + row, ahead, low)
                valid = valid & ((w >= low) & (x >= low)) & ((y >= low) & (z >= low))
                top, best = maximum(maximum(w, x), maximum(y, z)), wide.load(tops, place)
                # As a plain `where` this becomes a masked store, which is slow on AMD processors.
                raised = where(top > best, wide.broadcast(groups, group), 0)
                store(top_groups, place, maximum(raised, wide.load(top_groups, place)))
                store(tops, place, maximum(top, best))
        for place in range(0, size, WIDE):
            store(bests, min(block + place, last), wide.load(tops, place))
            store(groups, min(block + place, last), wide.load(top_groups, place))
    return bits(valid) == ALL


@inlined
def best_in_byte_columns(
    scores: Any, at: int, step: int, classes: int, low: Any, bests: Any, groups: Any
) -> bool:
    """`best_in_columns` for 8-bit scores, which LLVM compares 32 or 64 at a time as they are."""
    tops, bottoms, valid = stack_array(scores, BYTE_BLOCK), stack_array(scores, BYTE_BLOCK), True
    for start in range(0, len(bests), BYTE_BLOCK):
        size = min(BYTE_BLOCK, len(bests) - start)
        for row in range(size):
            set_item(tops, row, item(scores, at + start + row))
            set_item(bottoms, row, item(tops, row))
        for column in range(1, classes):
            first = at + start + column * step
            for row in range(size):
                set_item(tops, row, max(item(tops, row), item(scores, first + row)))
                set_item(bottoms, row, min(item(bottoms, row), item(scores, first + row)))
        for row in range(size):
            set_item(bests, start + row, item(tops, row))
            set_item(groups, start + row, 0)
            valid &= cast(low, item(bottoms, row)) >= low
    return valid
