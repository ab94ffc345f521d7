"""Each anchor's best object, sorted into positive, ignored and background by two thresholds."""

from typing import Any

import numpy as np

from boxops._backends.threadpool import workers

from ..jit.compiler import (
    Batch,
    Kernel,
    OutBytes,
    OutInt32s,
    OutIntRows,
    OutInts,
    OutReals,
    OutRows,
    Real,
    Reals,
    Rows,
)
from ..jit.simd import (
    LANES,
    bits,
    broadcast,
    check_interrupt,
    item,
    lane_numbers,
    largest,
    load,
    maximum,
    set_item,
    store,
    store_rows,
    where,
)
from ..packs import overlaps
from .blocks import START, bound_blocks, describe, next_pack, room_for_bounds
from .objects import label_at, object_at


@Kernel
def _match_image(
    anchors: Rows,
    summaries: Reals,
    objects: Batch,
    image: int,
    high: Real,
    low: Real,
    low_quality: bool,
    bounds: OutReals,
    best: OutReals,
    winners: OutInt32s,
    peaks: OutInts,
    forced: OutBytes,
    matches: OutIntRows,
    quality: OutRows,
    fits: OutRows,
) -> None:
    count, rows = len(anchors), objects.shape[1]
    offset, first, steps = image * count, -1, 0
    for index in range(rows - 1, -1, -1):
        first = index if label_at(objects, image * rows + index) >= 0 else first
    for row in range(0, count, LANES):
        store(winners, row, first)
        store(best, row, 0.0)
        set_item(forced, row >> 3, 0)

    for index in range(rows):
        one, fit, peak_count = object_at(objects, image * rows + index), high - high, 0
        if label_at(objects, image * rows + index) >= 0:
            steps = check_interrupt(steps + len(bounds) * LANES)
            bound_blocks(summaries, one, bounds)
            row = next_pack(bounds, 0.0, START, count)
            while row < count:
                overlap, so_far = overlaps(anchors, row, one), load(best, row)
                won = where(overlap > so_far, broadcast(winners, index), -1)
                store(winners, row, maximum(won, load(winners, row)))
                store(best, row, maximum(overlap, so_far))
                if bits((overlap >= fit) & (overlap > 0.0)):
                    # `peaks` lists the packs, each with its lanes, that tie for the object's best.
                    top = largest(maximum(overlap, 0.0))
                    fit, peak_count = top, peak_count * (top == fit)
                    set_item(peaks, peak_count, row << 5 | bits(overlap == top))
                    peak_count += 1
                row = next_pack(bounds, 0.0, row, count)
        set_item(fits, image * rows + index, fit)
        for place in range(peak_count if low_quality else 0):
            pack = item(peaks, place) >> LANES
            set_item(forced, pack, item(forced, pack) | item(peaks, place))

    for row in range(0, count, LANES):
        overlap, lane_bits = load(best, row), broadcast(winners, 1) << lane_numbers()
        positive = (overlap >= high) | ((lane_bits & item(forced, row >> 3)) != 0)
        unmatched = where(overlap < low, broadcast(winners, -1), -2 if first >= 0 else -1)
        store_rows(
            matches, offset + row, count - row, where(positive, load(winners, row), unmatched)
        )
        store_rows(quality, offset + row, count - row, overlap)


def max_iou(anchors: Any, objects: Any, high: float, low: float, low_quality: bool) -> Any:
    """Matches and IoUs (B, A) and each object's best IoU (B, G), or None for bad input."""
    summaries, dtype = describe(anchors, objects), anchors.dtype
    if summaries is None:
        return None
    shape = len(objects), len(anchors)
    results = np.empty(shape, np.int64), np.empty(shape, dtype), np.empty(objects.shape[:2], dtype)

    def match_images(start: int, stop: int) -> None:
        packs = len(anchors) // LANES + 1
        lanes = np.empty(packs * LANES, dtype), np.empty(packs * LANES, np.int32)
        room = (
            room_for_bounds(summaries),
            *lanes,
            np.empty(packs, np.int64),
            np.empty(packs, np.uint8),
        )
        for image in range(start, stop):
            _match_image[dtype](
                anchors, summaries, objects, image, high, low, low_quality, *room, *results
            )

    workers.split(match_images, len(objects), results[0].size * (1 + objects.shape[1] / 10))
    return results
