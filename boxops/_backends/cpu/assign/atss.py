"""ATSS: of the anchors nearest an object on each level, those that fit it unusually well."""

import math
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas import basics, overlap

from ..geometry.rowwise import map_boxes
from ..jit.compiler import (
    Batch,
    Ints,
    Kernel,
    OutDoubles,
    OutIntRows,
    OutInts,
    OutReals,
    OutRows,
    Reals,
    Rows,
    inlined,
    jitted,
)
from ..jit.simd import (
    LANES,
    bits,
    cast,
    check_interrupt,
    item,
    lane_numbers,
    load_boxes,
    lowest_bit,
    maximum,
    set_item,
    stack_array,
    store,
)
from ..packs import box_at
from .blocks import BLOCK, describe, hulls, next_pack, room_for_bounds
from .objects import label_at, object_at
from .shortlist import anchor_at, clear, offer, worst_key

iou, centre_of = jitted(overlap.iou), jitted(basics.centre_point)


@inlined
def _squared_gap(box: Any, x: Any, y: Any) -> Any:
    dx, dy = (
        maximum(maximum(box[0] - x, x - box[2]), 0.0),
        maximum(maximum(box[1] - y, y - box[3]), 0.0),
    )
    return dx * dx + dy * dy


@inlined
def _nearest(
    centres: Any,
    bounds: Any,
    start: int,
    stop: int,
    x: Any,
    y: Any,
    keys: Any,
    listed: Any,
    size: int,
) -> None:
    """List the anchors from `start` to `stop` that are nearest. `bounds` holds minus the gaps."""
    closest = start // BLOCK
    for block in range(closest, (stop + BLOCK - 1) // BLOCK):
        closest = block if item(bounds, block) > item(bounds, closest) else closest
    gaps = stack_array(centres, LANES)
    clear(keys, listed, size)
    # The closest block first, since what it gives rules out nearly all others.
    low, high = closest * BLOCK, min(closest * BLOCK + BLOCK, stop)
    for first, last in ((low, high), (start & -LANES, low), (high, stop)):
        row = first
        while row < last:
            gap = _squared_gap(load_boxes(centres, row, len(centres) - row), x, y)
            worst = worst_key(keys)
            near = bits(
                (gap <= worst) & (lane_numbers() >= start - row) & (lane_numbers() < stop - row)
            )
            store(gaps, 0, gap)
            while near:
                offer(keys, listed, size, item(gaps, lowest_bit(near)), row + lowest_bit(near))
                near &= near - 1
            row = next_pack(bounds, -1.001 * worst_key(keys) - 1e-37, row, last)


@Kernel
def _match_image(
    anchors: Rows,
    centres: Rows,
    summaries: Reals,
    edges: Ints,
    objects: Batch,
    image: int,
    bounds: OutReals,
    keys: OutDoubles,
    listed: OutInts,
    candidates: OutInts,
    matches: OutIntRows,
    quality: OutRows,
) -> None:
    offset, rows = image * len(anchors), objects.shape[1]
    steps = 0
    for index in range(rows):
        steps = check_interrupt(steps + 2 * LANES * (len(bounds) + len(candidates)))
        if label_at(objects, image * rows + index) < 0:
            continue
        one = object_at(objects, image * rows + index)
        x, y, _, _ = centre_of(*one[:4])
        for block in range(0, len(bounds), LANES):
            store(bounds, block, 0.0 - _squared_gap(hulls(summaries, block), x, y))
        count, total, origin = 0, 0.0, 0.0
        for level in range(len(edges) - 1):
            start, stop = item(edges, level), item(edges, level + 1)
            size = min(len(keys), stop - start)
            if size:
                _nearest(centres, bounds, start, stop, x, y, keys, listed, size)
            for place in range(size):
                anchor = anchor_at(listed, place)
                if anchor < 0:  # the object has turned into NaN since it was checked
                    continue
                set_item(candidates, count, anchor)
                fit = iou(*(one + box_at(anchors, anchor) + (0.0,)))
                origin = origin if count else fit  # so that equal fits have an exact mean
                total += fit - origin
                count += 1
        mean, squares = origin + total / count, 0.0
        for place in range(count):
            squares += (iou(*(one + box_at(anchors, item(candidates, place)) + (0.0,))) - mean) ** 2
        threshold = cast(x, mean + math.sqrt(squares / max(count - 1, 1)))

        for place in range(count):
            anchor = item(candidates, place)
            fit, (cx, cy, _, _, _) = (
                iou(*(one + box_at(anchors, anchor) + (0.0,))),
                box_at(centres, anchor),
            )
            inside = one[0] < cx < one[2] and one[1] < cy < one[3]
            if inside and fit >= threshold and fit > item(quality, offset + anchor):
                set_item(matches, offset + anchor, index)
                set_item(quality, offset + anchor, fit)


def atss(anchors: Any, objects: Any, edges: Any, top_k: int) -> Any:
    """Matches and their IoUs (B, A), or None for bad input. Levels lie between the `edges`."""
    centres, dtype = map_boxes(basics.centre_point, (anchors,), (), anchors.shape), anchors.dtype
    summaries = describe(centres, objects)
    if summaries is None:
        return None
    shape = len(objects), len(anchors)
    results = np.full(shape, -1, np.int64), np.zeros(shape, dtype)

    most = min(top_k * len(edges), len(anchors))

    def match_images(start: int, stop: int) -> None:
        lists = np.empty(top_k), np.empty(top_k, np.int64), np.empty(most, np.int64)
        bounds = room_for_bounds(summaries)
        for image in range(start, stop):
            _match_image[dtype](
                anchors, centres, summaries, edges, objects, image, bounds, *lists, *results
            )

    workers.split(match_images, len(objects), objects.size * 1000)
    return results
