"""The first pass over a head: each row's best class, and whether that is worth decoding.

The scores are read once, in the layout and the dtype in which they are stored.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._screening import Screen
from .._threads import workers
from .compiler import OutInts, OutReals, Real, StridedScores, inlined, kernel_family
from .simd import (
    LANES,
    bits,
    broadcast,
    item,
    largest,
    load,
    load_part,
    lowest_bit,
    maximum,
    minimum,
    set_item,
    smallest,
    stack_array,
    store,
    where,
)

BLOCK = 1024  # rows whose running best stays in the cache while the classes stream past
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@inlined
def _value(scores: Any, at: int, like: Any) -> Any:
    return smallest(broadcast(like, item(scores, at)))


@inlined
def _best_in_row(scores: Any, at: int, step: int, classes: int, low: Any) -> Any:
    """The highest score of a row, or NaN if one is NaN or under `low`."""
    best = broadcast(low, -math.inf)
    sound = best == best
    if step == 1 and classes >= LANES:
        for start in range(0, classes, LANES):
            score = broadcast(low, load(scores, at + min(start, classes - LANES)))
            best, sound = maximum(score, best), sound & (score >= low)
    else:
        for column in range(classes):
            score = broadcast(low, item(scores, at + column * step))
            best, sound = maximum(score, best), sound & (score >= low)
    return where(bits(sound) == 255, largest(best), math.nan)


@inlined
def _label_in_row(scores: Any, at: int, step: int, classes: int, best: Any) -> int:
    label = 0
    if step == 1:
        while label + LANES <= classes:
            found = bits(broadcast(best, load(scores, at + label)) == best)
            if found:
                return label + lowest_bit(found)
            label += LANES
    while _value(scores, at + label * step, best) != best:
        label += 1
    return label


@inlined
def _best_in_columns(
    scores: Any, at: int, step: int, classes: int, size: int, low: Any, bests: Any, labels: Any
) -> bool:
    """Fill `bests` and `labels` for `size` adjacent rows, and tell whether all scores are sound."""
    for row in range(0, size, LANES):
        store(bests, row, -math.inf)
        store(labels, row, 0.0)
    sound = broadcast(low, 0.0) == 0.0
    for column in range(0, classes, 2):  # in pairs, which halves the traffic of the running best
        partner = min(column + 1, classes - 1)
        for row in range(0, size, LANES):
            first = broadcast(low, load_part(scores, at + column * step + row, size - row))
            second = broadcast(low, load_part(scores, at + partner * step + row, size - row))
            sound = sound & (first >= low) & (second >= low)
            best, label = load(bests, row), load(labels, row)
            label, best = where(first > best, column, label), maximum(first, best)
            store(labels, row, where(second > best, partner, label))
            store(bests, row, maximum(second, best))
    return bits(sound) == 255


@kernel_family
def _screen(by_column: bool, combines: bool, subtracts: bool) -> Callable[..., int]:
    def screen_image(
        scores: StridedScores,
        further: StridedScores,
        image: int,
        floor: Real,
        low: Real,
        high: Real,
        zero: Real,
        scale: Real,
        rows: OutInts,
        labels: OutInts,
        values: OutReals,
    ) -> int:
        """Fill in the rows that pass, and return their number, or -1 for bad input."""
        count, classes, size = scores.shape[1], scores.shape[2], scores.itemsize
        start, row_step = image * scores.strides[0] // size, scores.strides[1] // size
        step, other_step = scores.strides[2] // size, further.strides[1] // size
        other_start = image * further.strides[0] // size
        bests, best_labels = stack_array(values, BLOCK), stack_array(values, BLOCK)
        stored_low = minimum(low / scale + zero, 0.0)  # idle lanes hold 0, and must pass
        found = 0
        for row in range(count):
            at, place = start + row * row_step, row & (BLOCK - 1)
            if by_column and place == 0:
                length = min(BLOCK, count - row)
                if not _best_in_columns(
                    scores, at, step, classes, length, stored_low, bests, best_labels
                ):
                    return -1
            other = zero
            if combines:
                other = (_value(further, other_start + row * other_step, zero) - zero) * scale
                if not low <= other <= high:
                    return -1
                if not subtracts and other * high <= floor and floor >= 0:
                    continue  # no class can lift this row, so its scores stay unread
            best = (
                item(bests, place)
                if by_column
                else _best_in_row(scores, at, step, classes, stored_low)
            )
            value = (best - zero) * scale
            if not value <= high:
                return -1
            combined = value
            if combines:
                combined = value - other if subtracts else value * other
            if combined <= floor:
                continue
            set_item(rows, found, row)
            set_item(values, found, combined)
            if by_column:
                set_item(labels, found, item(best_labels, place))
            else:
                set_item(labels, found, _label_in_row(scores, at, step, classes, best))
            found += 1
        return found

    return screen_image


def screen(scores: Any, further: Any, rule: Screen) -> Any:
    """Screen strided (B, N, C) scores, with a further (B, N, 1) of the same dtype or None.

    Returns each image's number of passing rows, then their rows, best classes and combined
    scores, image after image. Bad input gives None.
    """
    images, count, _ = scores.shape
    real = FLOAT64 if scores.dtype == FLOAT64 else FLOAT32
    by_column = scores.strides[1] == scores.itemsize
    combines = further is not None
    kernel = _screen(by_column, combines, rule.subtracts)[real, scores.dtype]
    inputs, limits = (scores, further if combines else scores), rule[:5]

    def one(image: int) -> Any:
        rows, labels = np.empty(count, np.int64), np.empty(count, np.int64)
        values = np.empty(count, real)
        found = kernel(*inputs, image, *limits, rows, labels, values)
        return None if found < 0 else ([found], rows[:found], labels[:found], values[:found])

    if images == 1:
        return one(0)
    shares = workers.split(lambda *span: list(map(one, range(*span))), images, scores.size / 8)
    parts: list[Any] = [([], np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, real))]
    parts += [part for share in shares for part in share]
    if None in parts:
        return None
    counts, *arrays = zip(*parts, strict=True)
    return [n for each in counts for n in each], *map(np.concatenate, arrays)
