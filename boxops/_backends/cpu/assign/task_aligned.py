"""Task-aligned assignment: the points inside an object whose class and box both suit it best."""

import math
from typing import Any

import numpy as np

from boxops import _formulas as formulas
from boxops._backends.threadpool import workers
from boxops._backends.validation import in_range
from boxops._formulas import basics

from ..jit.compiler import (
    Batch,
    Kernel,
    OutDoubles,
    OutIntRows,
    OutInts,
    OutReals,
    OutRows,
    Real,
    Reals,
    Rows,
    inlined,
    jitted,
)
from ..jit.simd import (
    LANES,
    bits,
    check_interrupt,
    item,
    largest,
    load_boxes,
    lowest_bit,
    maximum,
    minimum,
    multiply,
    set_item,
    stack_array,
    store,
)
from ..packs import box_at, overlaps, spread
from .blocks import START, describe, mark_touching, next_pack, room_for_bounds
from .objects import CONTESTED, claim, label_at, object_at
from .shortlist import clear, offer, worst_key

ciou, aspect_angle, centre_of = (
    jitted(formulas.overlap.ciou),
    jitted(formulas.overlap.aspect_angle),
    jitted(basics.centre_point),
)


@inlined
def _pool(one: Any, min_size: Any) -> Any:
    """The object's box, widened around its centre to at least `min_size`."""
    x, y, _, _ = centre_of(*one[:4])
    half = multiply(min_size, 0.5)
    return (
        minimum(x - half, one[0]),
        minimum(y - half, one[1]),
        maximum(x + half, one[2]),
        maximum(y + half, one[3]),
    )


@inlined
def _is_inside(point: Any, pool: Any) -> Any:
    return (point[0] > pool[0]) & (point[0] < pool[2]) & (point[1] > pool[1]) & (point[1] < pool[3])


@inlined
def _with_angle(box: Any) -> Any:
    return box + (aspect_angle(*box),)


@inlined
def _fit(one: Any, other: Any) -> Any:
    return largest(ciou(*(_with_angle(spread(one)[:4]) + _with_angle(spread(other)[:4]) + (0.0,))))


@inlined
def _power(base: float, exponent: float) -> float:
    """With the usual exponents spelt out, as `pow` would take most of the assigner's time."""
    if exponent == 6:
        return base * base * base * (base * base * base)
    if exponent == 1:
        return base
    return math.sqrt(base) if exponent == 0.5 else base**exponent


@inlined
def _alignment(scores: Any, anchor: int, label: Any, fit: Any, alpha: float, beta: float) -> float:
    score = float(item(scores, anchor * scores.shape[1] + int(label)))
    return _power(score, alpha) * _power(float(fit), beta)


@Kernel
def _match_image(
    points: Rows,
    summaries: Reals,
    boxes: Rows,
    scores: Rows,
    objects: Batch,
    image: int,
    alpha: float,
    beta: float,
    min_size: Real,
    eps: float,
    bounds: OutReals,
    keys: OutDoubles,
    listed: OutInts,
    picks: OutInts,
    peaks: OutDoubles,
    matches: OutIntRows,
    quality: OutRows,
) -> None:
    count, rows, size = len(points), objects.shape[1], len(keys)
    offset, first, picked = image * count, image * rows, 0
    fits = stack_array(boxes, LANES)
    steps = 0
    for index in range(rows):
        steps = check_interrupt(steps + 2 * LANES * (len(bounds) + size))
        one, label = object_at(objects, first + index), label_at(objects, first + index)
        if label < 0:
            continue
        pool, held = _pool(one, min_size), _with_angle(spread(one)[:4])
        clear(keys, listed, size)
        mark_touching(summaries, pool, bounds)
        row = next_pack(bounds, 0.0, START, count)
        while row < count:
            possible = bits(_is_inside(load_boxes(points, row, count - row), pool))
            if possible:
                # The complete IoU is costly, and at most the plain one.
                overlap = overlaps(boxes, row, one)
                possible &= bits(overlap > 0.0)
                store(fits, 0, overlap)
                worth = 0
                while possible:
                    lane = lowest_bit(possible)
                    possible &= possible - 1
                    most = _alignment(scores, row + lane, label, item(fits, lane), alpha, beta)
                    worth |= (-most <= worst_key(keys)) << lane
                if worth:
                    store(
                        fits,
                        0,
                        ciou(*(held + _with_angle(load_boxes(boxes, row, count - row)) + (0.0,))),
                    )
                while worth:
                    lane = lowest_bit(worth)
                    worth &= worth - 1
                    if item(fits, lane) > 0:
                        key = -_alignment(scores, row + lane, label, item(fits, lane), alpha, beta)
                        if key < 0:
                            offer(keys, listed, size, key, row + lane)
            row = next_pack(bounds, 0.0, row, count)
        picked = claim(listed, size, index, matches, offset, picks, picked)

    # `peaks` gets each object's best alignment and then its best fit, among its final anchors.
    for place in range(2 * rows):
        set_item(peaks, place, 0.0)
    for place in range(picked):
        anchor = item(picks, place)
        owner, box = item(matches, offset + anchor), box_at(boxes, anchor)
        best = -1.0
        for index in range(*((0, rows) if owner == CONTESTED else (owner, owner + 1))):
            steps = check_interrupt(steps + 1)
            one = object_at(objects, first + index)
            if label_at(objects, first + index) >= 0 and _is_inside(
                box_at(points, anchor), _pool(one, min_size)
            ):
                fit = _fit(one, box)
                if fit > best:
                    best, owner = fit, index
        if owner == CONTESTED:  # its box has turned into NaN since it was checked
            set_item(matches, offset + anchor, -1)
            set_item(peaks, 2 * rows + place, 0.0)
            continue
        alignment = _alignment(scores, anchor, label_at(objects, first + owner), best, alpha, beta)
        set_item(matches, offset + anchor, owner)
        set_item(peaks, 2 * rows + place, alignment)
        set_item(peaks, owner, max(item(peaks, owner), alignment))
        set_item(peaks, rows + owner, max(item(peaks, rows + owner), best))
    for place in range(picked):
        anchor, alignment = item(picks, place), item(peaks, 2 * rows + place)
        owner = item(matches, offset + anchor)
        if alignment > 0:
            share = alignment / (item(peaks, owner) + eps)
            set_item(quality, offset + anchor, share * item(peaks, rows + owner))


def task_aligned(
    points: Any,
    boxes: Any,
    scores: Any,
    objects: Any,
    top_k: int,
    alpha: float,
    beta: float,
    min_size: float,
    eps: float,
) -> Any:
    """Matches and target scores (B, A) for points (A, 2), or None for bad input."""
    dtype, rows = boxes.dtype, objects.shape[1]
    # Points as boxes. NumPy copies a pair far faster as one complex number.
    pairs = points.view(f"c{2 * points.itemsize}")
    points = np.concatenate([pairs, pairs], axis=1).view(dtype)
    summaries = describe(points, objects)
    if summaries is None:
        return None
    results = np.full(boxes.shape[:2], -1, np.int64), np.zeros(boxes.shape[:2], dtype)

    def match_images(start: int, stop: int) -> bool:
        if not in_range(boxes[start:stop]):
            return False
        most = min(rows * top_k, len(points) + 1)
        lists = np.empty(top_k), np.empty(top_k, np.int64), np.empty(most, np.int64)
        room = room_for_bounds(summaries), *lists, np.empty(2 * rows + most)
        for image in range(start, stop):
            scene = points, summaries, boxes[image], scores[image], objects, image
            _match_image[dtype](*scene, alpha, beta, min_size, eps, *room, *results)
        return True

    valid = workers.split(match_images, len(objects), results[0].size * (1 + rows))
    return results if all(valid) else None
