"""Each anchor's best object, sorted into positive, ignored and background by two thresholds."""

from typing import Any

import numpy as np

from ..._threads import workers
from ..compiler import Batch, Kernel, OutIntRows, OutReals, OutRows, Real, Reals, Rows
from ..simd import (
    LANES,
    bits,
    broadcast,
    item,
    largest,
    load_part,
    maximum,
    set_item,
    store_rows,
    where,
)
from .objects import label_at, object_at
from .tiles import START, bound_tiles, describe, next_pack, overlaps, room_for_bounds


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
    matches: OutIntRows,
    quality: OutRows,
    fits: OutRows,
) -> None:
    count, rows = len(anchors), objects.shape[1]
    offset, first = image * count, -1
    for index in range(rows - 1, -1, -1):
        first = index if label_at(objects, image * rows + index) >= 0 else first
    for row in range(0, count, LANES):
        store_rows(matches, offset + row, count - row, first)
        store_rows(quality, offset + row, count - row, 0.0)

    for index in range(rows):
        one, highest = object_at(objects, image * rows + index), broadcast(anchors, 0.0)
        if label_at(objects, image * rows + index) >= 0:
            bound_tiles(summaries, one, bounds)
            row = next_pack(bounds, 0.0, START, count)
            while row < count:
                at, left = offset + row, count - row
                overlap, best = overlaps(anchors, row, one), load_part(quality, at, left)
                highest = maximum(overlap, highest)
                won = where(overlap > best, broadcast(matches, index), -1)
                store_rows(matches, at, left, maximum(won, load_part(matches, at, left)))
                store_rows(quality, at, left, maximum(overlap, best))
                row = next_pack(bounds, 0.0, row, count)
        set_item(fits, image * rows + index, largest(highest))

    # An anchor that is some object's best is marked by a minus sign, until the last pass.
    for index in range(rows if low_quality else 0):
        one, fit = object_at(objects, image * rows + index), item(fits, image * rows + index)
        if fit > 0:
            bound_tiles(summaries, one, bounds)
            row = next_pack(bounds, fit * 0.999, START, count)
            while row < count:
                tied = overlaps(anchors, row, one) == fit
                if bits(tied):
                    best = load_part(quality, offset + row, count - row)
                    marked = where(tied & (best > 0.0), 0.0 - best, best)
                    store_rows(quality, offset + row, count - row, marked)
                row = next_pack(bounds, fit * 0.999, row, count)

    for row in range(0, count if first >= 0 else 0, LANES):
        at, left = offset + row, count - row
        best = load_part(quality, at, left)
        unmatched = where(best < low, broadcast(matches, -1), -2)
        positive = (best >= high) | (best < 0.0)
        store_rows(matches, at, left, where(positive, load_part(matches, at, left), unmatched))
        store_rows(quality, at, left, maximum(0.0 - best, best))


def max_iou(anchors: Any, objects: Any, high: float, low: float, low_quality: bool) -> Any:
    """Matches and IoUs (B, A) and each object's best IoU (B, G), or None for bad input."""
    summaries, dtype = describe(anchors, objects), anchors.dtype
    if summaries is None:
        return None
    shape = len(objects), len(anchors)
    results = np.empty(shape, np.int64), np.empty(shape, dtype), np.empty(objects.shape[:2], dtype)

    def match_images(start: int, stop: int) -> None:
        bounds = room_for_bounds(summaries)
        for image in range(start, stop):
            _match_image[dtype](
                anchors, summaries, objects, image, high, low, low_quality, bounds, *results
            )

    workers.split(match_images, len(objects), results[0].size * (1 + objects.shape[1] / 10))
    return results
