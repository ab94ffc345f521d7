"""The first pass over a head: each row's best class, and whether that is worth decoding.

The scores are read once, in the layout and the dtype in which they are stored.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import empty

from boxops._backends.protocol import Screen
from boxops._backends.threadpool import workers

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
    largest,
    load,
    load_part,
    load_spaced,
    lowest_bit,
    maximum,
    minimum,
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
ROWS_AHEAD = 12  # that are fetched while one is read
SPARE_ROWS = 4096  # that may pass before the kernel must return for more room
FEW_CLASSES = 3  # up to which the lanes run down the rows, whatever the layout
GROUP = 4  # columns read together, for one update of the running best
FLOAT32, FLOAT64, INT32, INT64 = map(np.dtype, ("float32", "float64", "int32", "int64"))
_NO_IMAGES = np.empty(0, INT64)


@inlined
def _best_in_row(scores: Any, at: int, step: int, classes: int, spare: int, low: Any) -> Any:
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


@inlined
def _label_in_row(scores: Any, at: int, step: int, classes: int, best: Any) -> int:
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
def _best_in_columns(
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
def _best_in_byte_columns(
    scores: Any, at: int, step: int, classes: int, low: Any, bests: Any, groups: Any
) -> bool:
    """`_best_in_columns` for 8-bit scores, which LLVM compares 32 or 64 at a time as they are."""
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


@unchecked_family
def _screen(
    by_column: bool, has_bytes: bool, combines: bool, subtracts: bool
) -> Callable[..., Any]:
    best_in_columns = _best_in_byte_columns if has_bytes else _best_in_columns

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
        if by_column and not best_in_columns(
            scores, start, step, classes, stored_low, values, groups
        ):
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
                best = _best_in_row(scores, at, step, classes, spare, stored_low)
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
                label = _label_in_row(scores, at + first * step, step, classes - first, best)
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
