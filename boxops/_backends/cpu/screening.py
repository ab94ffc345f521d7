"""The first pass over a head: each row's best class, and whether that is worth decoding.

The scores are read once, in the layout and the dtype in which they are stored.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import empty

from boxops._backends.protocol import Screen
from boxops._backends.threadpool import workers

from .best_scores import best_in_byte_columns, best_in_columns, best_in_row, label_in_row
from .jit.compiler import (
    Ints,
    OutInt32s,
    OutInts,
    OutReals,
    Real,
    StridedScores,
    UncheckedKernel,
    inlined,
    unchecked_family,
)
from .jit.simd import (
    LANES,
    bits,
    broadcast,
    cast,
    item,
    load,
    load_part,
    load_spaced,
    lowest_bit,
    minimum,
    prefetch,
    set_item,
    store,
)
from .jit.simd.wide import WIDE

ROWS_AHEAD = 12  # that are fetched while one is read
SPARE_ROWS = 4096  # that may pass before the kernel must return for more room
FEW_CLASSES = 3  # up to which the lanes run down the rows, whatever the layout
FLOAT32, FLOAT64, INT32, INT64 = map(np.dtype, ("float32", "float64", "int32", "int64"))
_NO_IMAGES = np.empty(0, INT64)


@inlined
def _steps(values: Any, image: int) -> tuple[int, int, int]:
    """In elements: where an image starts, and the steps between rows and between columns."""
    strides, size = values.strides, values.itemsize
    return image * strides[0] // size, strides[1] // size, strides[2] // size


@inlined
def _column(values: Any, at: int, step: int, count: int, like: Any) -> Any:
    return broadcast(like, load_spaced(values, at, step, count, 1)[0])


@inlined
def _list_rows(rows: Any, listed: int, first: int, count: int, waiting: int) -> int:
    """Append those of the rows from `first` to `count` that have a bit."""
    waiting &= (1 << min(count - first, LANES)) - 1
    while waiting:
        set_item(rows, listed, first + lowest_bit(waiting))
        listed, waiting = listed + 1, waiting & (waiting - 1)
    return listed


@unchecked_family
def _screen(
    by_column: bool, has_bytes: bool, combines: bool, subtracts: bool
) -> Callable[..., Any]:
    find_bests = best_in_byte_columns if has_bytes else best_in_columns

    @inlined
    def list_candidates(
        scores: Any, extra: Any, image: int, rule: Any, rows: Any, bests: Any
    ) -> int:
        """List the rows that could pass, with no branch to hold up the loads; -1 for bad input."""
        score_threshold, low, high, zero, scale = rule
        (start, row_step, step), (_, count, classes) = _steps(scores, image), scores.shape
        listed, ceiling = 0, minimum(high, score_threshold)
        if by_column and not combines:
            for row in range(0, count, LANES):
                lanes = (load_part(bests, row, count - row) - zero) * scale
                listed = _list_rows(rows, listed, row, count, ~bits(lanes <= ceiling))
        elif combines and not subtracts:
            (start, row_step, _), invalid = _steps(extra, image), 0
            for row in range(0, count, LANES):
                stored = _column(extra, start + row * row_step, row_step, count - row, zero)
                lanes = (stored - zero) * scale
                invalid |= bits(True ^ ((lanes >= low) & (lanes <= high)))
                waiting = -1 if score_threshold < 0 else bits(lanes * high > score_threshold)
                listed = _list_rows(rows, listed, row, count, waiting)
            return -1 if invalid else listed
        elif not by_column and not combines and classes <= FEW_CLASSES:
            for row in range(0, count, LANES):
                waiting = 0
                for column in range(classes):
                    at = start + row * row_step + column * step
                    stored = _column(scores, at, row_step, count - row, zero)
                    is_low = (stored - zero) * scale <= ceiling
                    waiting |= ~bits(is_low & (stored >= low / scale + zero))
                listed = _list_rows(rows, listed, row, count, waiting)
        else:
            for row in range(count):
                set_item(rows, row, row)
            return count
        return listed

    @inlined
    def screen_image(
        scores: Any, extra: Any, image: int, rule: Any, rows: Any, labels: Any, values: Any,
        groups: Any,
    ) -> int:  # fmt: skip
        """Fill in the rows that pass, and return their number, or -1 for bad input."""
        score_threshold, low, high, zero, scale = rule
        (start, row_step, step), (_, count, classes) = _steps(scores, image), scores.shape
        (other_start, other_step, _), stored_low = _steps(extra, image), low / scale + zero
        if by_column and not find_bests(scores, start, step, classes, stored_low, values, groups):
            return -1
        possible = list_candidates(scores, extra, image, rule, rows, values)
        found, valid = 0, possible >= 0
        for place in range(possible):
            row = item(rows, place)
            at = start + row * row_step
            if combines and not (subtracts or by_column) and step == 1:  # the rows lie far apart
                coming = start + item(rows, min(place + ROWS_AHEAD, possible - 1)) * row_step
                for line in range(0, classes, 16):
                    prefetch(scores, coming + line)
            if by_column:
                best = item(values, row)
            else:
                spare = (count - 1 - row) * row_step
                best = best_in_row(scores, at, step, classes, spare, stored_low)
            value = (best - zero) * scale
            valid &= value <= high
            if combines:
                other = (cast(zero, item(extra, other_start + row * other_step)) - zero) * scale
                valid &= other == other
                value = value - other if subtracts else value * other
            if not valid:
                break
            if not value <= score_threshold:
                first = item(groups, row) if by_column else 0
                label = label_in_row(scores, at + first * step, step, classes - first, best)
                set_item(rows, found, row)
                set_item(labels, found, first + label)
                set_item(values, found, value)
                found += 1
        return found if valid else -1

    def screen_images(
        scores: StridedScores,
        extra: StridedScores,
        start: int,
        score_threshold: Real,
        low: Real,
        high: Real,
        zero: Real,
        scale: Real,
        counts: OutInts,
        rows: OutInts,
        labels: OutInts,
        values: OutReals,
        groups: OutInt32s,
    ) -> tuple[int, int]:
        """Go on while a whole image has room. Returns the numbers of images and rows, or -1."""
        rule, count = (score_threshold, low, high, zero, scale), scores.shape[1]
        done = total = 0
        while done < len(counts) and total + count <= len(rows):
            room = rows[total:], labels[total:], values[total : total + count], groups
            found = screen_image(scores, extra, start + done, rule, *room)
            if found < 0:
                return -1, -1
            set_item(counts, done, found)
            done, total = done + 1, total + found
        return done, total

    return screen_images


def _screen_from(
    kernel: Any, scores: Any, extra: Any, rule: Screen, real: Any, start: int, stop: int
) -> Any:
    """The result of `screen` for the first of these images, and for as many more as find room."""
    count, (threshold, low, high, zero, scale, _) = scores.shape[1], rule
    counts, size = empty(stop - start, INT64), count + SPARE_ROWS * (stop - start > 1)
    rows, labels, values = empty(size, INT64), empty(size, INT64), empty(size, real)
    done, total = kernel(
        scores, extra, start, threshold, low, high, zero, scale,
        counts, rows, labels, values, empty(count, INT32),
    )  # fmt: skip
    if done < 0:
        return None
    return counts.tolist()[:done], rows[:total], labels[:total], values[:total]


def screen(scores: Any, extra: Any, rule: Screen) -> Any:
    """Screen strided (B, N, C) scores, with an extra (B, N, 1) of the same dtype or None.

    Returns each image's number of passing rows, then their rows, best classes and combined
    scores, image after image. Bad input gives None.
    """
    images, count, _ = scores.shape
    real = FLOAT64 if scores.dtype.char == "d" else FLOAT32
    by_column = scores.strides[1] == scores.itemsize and count >= WIDE
    combines = extra is not None
    kernel = _screen(by_column, scores.itemsize == 1, combines, rule.subtracts)[real, scores.dtype]
    other = extra if combines else scores
    if images <= 1:
        return _screen_from(kernel, scores, other, rule, real, 0, images)

    def screen_share(start: int, stop: int) -> list[Any]:
        parts = []
        while start < stop:
            parts.append(_screen_from(kernel, scores, other, rule, real, start, stop))
            start = start + len(parts[-1][0]) if parts[-1] else stop
        return parts

    skips_rows = combines and not (rule.subtracts or by_column)  # those of low objectness
    nanoseconds = images * count if skips_rows else scores.size / 8
    shares = workers.split(screen_share, images, nanoseconds)
    parts = [part for share in shares for part in share]
    if None in parts:
        return None
    counts, *arrays = zip(*parts, strict=True)
    return [n for each in counts for n in each], *map(np.concatenate, arrays)


@UncheckedKernel
def _copy_rows(
    values: StridedScores, images: Ints, rows: Ints, zero: Real, scale: Real, out: OutReals
) -> None:
    (image_step, row_step, step), width = _steps(values, 1), values.shape[2]
    whole = width & -LANES if step == 1 else 0
    for place in range(len(rows)):
        at = item(rows, place) * row_step + (item(images, place) * image_step if len(images) else 0)
        for column in range(0, whole, LANES):
            store(
                out,
                place * width + column,
                (broadcast(zero, load(values, at + column)) - zero) * scale,
            )
        for column in range(whole, width):
            value = cast(zero, item(values, at + column * step))
            set_item(out, place * width + column, (value - zero) * scale)


def take_rows(values: Any, images: Any, rows: Any, zero: float, scale: float) -> Any:
    """Rows of strided (B, N, K) as floats. `images` may be None, and a batch of 1 serves all."""
    dtype = values.dtype
    out = empty((len(rows), values.shape[2]), FLOAT64 if dtype.char == "d" else FLOAT32)
    images = _NO_IMAGES if images is None or len(values) == 1 else images
    _copy_rows[out.dtype, dtype](values, images, rows, zero, scale, out.ravel())
    return out


def are_probabilities(scores: Any) -> bool:
    # As unsigned integers, negative numbers and NaN come after 1, so one pass mostly tells.
    words = scores.reshape(-1).view(f"u{scores.itemsize}")
    tops = workers.split(lambda a, b: words[a:b].max(initial=0), len(words), len(words) / 16)
    if max(tops) <= scores.dtype.type(1).view(words.dtype):
        return True
    return bool(scores.min() >= 0 and scores.max() <= 1)  # there may be a -0
