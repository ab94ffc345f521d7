"""Stable ordering through NumPy's fast unstable sort, with the index in each key's low bits."""

import functools
from typing import Any

import numpy as np

from .jit.compiler import Kernel, OutInts, Rows, Score, Scores, UncheckedKernel, inlined
from .jit.simd import bits, float_bits, item, set_item, stack_array, store
from .jit.simd.wide import ALL, WIDE, broadcast, lane_numbers, load_boxes, load_part
from .packs import out_of_range

MAGNITUDE = 2**63 - 1
FEW_CLASS_IDS = 512  # for which a stable sort takes less time than making keys


def index_mask(count: int) -> int:
    return (1 << count.bit_length()) - 1


# A ufunc takes longer to convert a Python int than to mask some hundred keys with it.
_as_array = functools.cache(np.asarray)


@inlined
def sort_key(value: Any, index: Any, mask: int) -> Any:
    """An integer that sorts by `value`, but for the last bits of a float64, and then by index."""
    pattern = float_bits(value)
    return (pattern ^ ((pattern >> 63) & MAGNITUDE)) & ~mask | index


@UncheckedKernel
def _make_keys(
    boxes: Rows, scores: Scores, score_threshold: Score, mask: int, keys: OutInts
) -> int:
    invalid = 0
    for row in range(0, len(boxes), WIDE):
        invalid |= out_of_range(load_boxes(boxes, row, len(boxes) - row))
    count, some = 0, stack_array(keys, WIDE)
    for at in range(0, len(scores), WIDE):
        left = min(len(scores) - at, WIDE)
        score, index = load_part(scores, at, left), broadcast(keys, lane_numbers()) + at
        invalid |= bits(score != score)
        passing = ~bits(score <= score_threshold) & ((1 << left) - 1)
        key = sort_key(0.0 - score, index, mask)  # 0.0 - x is never -0.0
        if passing == ALL:
            store(keys, count, key)
            count += WIDE
        elif passing:
            store(some, 0, key)
            for lane in range(left):
                set_item(keys, count, item(some, lane))
                count += passing >> lane & 1
    return -1 if invalid else count


@Kernel
def _strip_keys(scores: Scores, mask: int, keys: OutInts) -> bool:
    """Leave only the indices, and tell whether the bits that the keys lost changed their order."""
    disordered = False
    previous = -1
    for at in range(len(keys)):
        key = item(keys, at)
        set_item(keys, at, key & mask)
        if at and (key ^ previous) & ~mask == 0:
            disordered |= item(scores, key & mask) > item(scores, previous & mask)
        previous = key
    return disordered


def rank(boxes: Any, scores: Any, score_threshold: float) -> Any:
    """The indices of the scores above `score_threshold`, best first, or None for bad input."""
    keys, mask = np.empty(len(scores), np.int64), index_mask(len(scores))
    count = _make_keys[boxes.dtype, scores.dtype](boxes, scores, score_threshold, mask, keys)
    if count < 0:
        return None
    order = keys[:count]
    order.sort()
    if scores.itemsize == 4 and mask < 2**29:  # a float32 leaves 29 bits of a float64 unused
        np.bitwise_and(order, _as_array(mask), order)
    elif _strip_keys[scores.dtype](scores, mask, order):
        order = order[np.argsort(-scores[order], kind="stable")]  # quick, being nearly sorted
    return order


def by_class(classes: Any) -> Any:
    """The stable order of one or more class ids."""
    if len(classes) > FEW_CLASS_IDS:
        lowest, shift = classes.min(), len(classes).bit_length()
        if int(classes.max()) - int(lowest) < 2 ** (63 - shift):
            keys = (classes - lowest) << shift | np.arange(len(classes))
            keys.sort()
            return keys & index_mask(len(classes))
    return classes.argsort(kind="stable")
