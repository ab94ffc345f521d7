"""Tiles of anchors, and a few numbers for each that bound the IoU of an object with any of them."""

import math
from typing import Any

import numpy as np

from ..compiler import FORMULAS, Batch, Kernel, OutReals, Rows, inlined
from ..packs import not_finite
from ..simd import (
    LANES,
    bits,
    broadcast,
    largest,
    load,
    load_boxes,
    lowest_bit,
    maximum,
    minimum,
    set_item,
    smallest,
    store,
    where,
)
from .objects import are_valid

TILE = 64
START = -LANES
SUMMARY = 7 * LANES  # of `LANES` tiles: their hulls, widest and tallest anchors, smallest areas
SLACK = 1 + 2**-16  # far more than rounding can lift an IoU over its bound

side = FORMULAS["side"]


@Kernel
def _summarise(anchors: Rows, objects: Batch, summaries: OutReals) -> bool:
    """Describe each tile, and tell whether all anchors and objects are valid."""
    faults = 0
    for start in range(0, len(anchors), TILE):
        left = top = least = broadcast(anchors, math.inf)
        right = bottom = widest = tallest = broadcast(anchors, -math.inf)
        for row in range(start, min(start + TILE, len(anchors)), LANES):
            x1, y1, x2, y2 = box = load_boxes(anchors, row, len(anchors) - row)
            faults |= not_finite(box)
            left, top = minimum(x1, left), minimum(y1, top)
            right, bottom = maximum(x2, right), maximum(y2, bottom)
            widest, tallest = maximum(x2 - x1, widest), maximum(y2 - y1, tallest)
            least = minimum((x2 - x1) * (y2 - y1), least)
        tile = start // TILE
        at = (tile >> 3) * SUMMARY + (tile & 7)
        set_item(summaries, at, smallest(left))
        set_item(summaries, at + LANES, smallest(top))
        set_item(summaries, at + 2 * LANES, largest(right))
        set_item(summaries, at + 3 * LANES, largest(bottom))
        set_item(summaries, at + 4 * LANES, largest(widest))
        set_item(summaries, at + 5 * LANES, largest(tallest))
        set_item(summaries, at + 6 * LANES, smallest(least))
    return not faults and are_valid(objects)


@inlined
def bound_tiles(summaries: Any, one: Any, bounds: Any) -> Any:
    """Store an upper bound of the object's IoU for each tile, and return the highest."""
    highest = broadcast(bounds, 0.0)
    for tile in range(0, len(bounds), LANES):
        at = (tile >> 3) * SUMMARY
        left, top, right, bottom = hulls(summaries, tile)
        x1, x2 = maximum(left, one[0]), minimum(right, one[2])
        y1, y2 = maximum(top, one[1]), minimum(bottom, one[3])
        width = minimum(side(x1, x2), load(summaries, at + 4 * LANES))
        shared = width * minimum(side(y1, y2), load(summaries, at + 5 * LANES))
        covered = maximum(load(summaries, at + 6 * LANES), shared) - shared + one[4]
        bound = maximum(shared / covered * SLACK, 0.0)
        store(bounds, tile, bound)
        highest = maximum(bound, highest)
    return largest(highest)


@inlined
def hulls(summaries: Any, first_tile: int) -> Any:
    """The hulls of `LANES` tiles."""
    at = (first_tile >> 3) * SUMMARY
    return (
        load(summaries, at),
        load(summaries, at + LANES),
        load(summaries, at + 2 * LANES),
        load(summaries, at + 3 * LANES),
    )


@inlined
def mark_touching(summaries: Any, box: Any, bounds: Any) -> None:
    """Store 1 for each tile whose hull touches the box, and 0 for the others."""
    for tile in range(0, len(bounds), LANES):
        x1, y1, x2, y2 = hulls(summaries, tile)
        touching = (x1 <= box[2]) & (x2 >= box[0]) & (y1 <= box[3]) & (y2 >= box[1])
        store(bounds, tile, where(touching, broadcast(bounds, 1.0), 0.0))


@inlined
def next_pack(bounds: Any, floor: Any, row: int, count: int) -> int:
    """The pack after the one at `row` in a tile whose bound is above `floor`, or else `count`.

    A search starts from `START`, and may raise its floor on the way.
    """
    row += LANES
    if row & (TILE - 1):
        return min(row, count)
    tile = row // TILE
    while tile < len(bounds):
        promising = bits(load(bounds, tile & -LANES) > floor) >> (tile & 7)
        if promising:
            return min((tile + lowest_bit(promising)) * TILE, count)
        tile = (tile | 7) + 1
    return count


def describe(boxes: Any, objects: Any) -> Any:
    """The summaries of the boxes' tiles, or None if a box or an object is not valid."""
    summaries = np.zeros(-(-len(boxes) // (TILE * LANES)) * SUMMARY, boxes.dtype)
    return summaries if _summarise[boxes.dtype](boxes, objects, summaries) else None


def set_least_areas(summaries: Any, areas: Any) -> None:
    """For rotated boxes, which are smaller than the hulls that were summarised."""
    least = np.zeros(len(summaries) // SUMMARY * LANES)
    least[: -(-len(areas) // TILE)] = np.minimum.reduceat(areas, np.arange(0, len(areas), TILE))
    summaries.reshape(-1, SUMMARY)[:, -LANES:] = least.reshape(-1, LANES)


def room_for_bounds(summaries: Any) -> Any:
    return np.empty(len(summaries) // SUMMARY * LANES, summaries.dtype)
