"""Blocks of anchors, and a few numbers for each that bound an object's IoU with any of them."""

import math
from typing import Any

import numpy as np

from boxops._formulas import basics

from ..jit.compiler import Batch, Kernel, OutReals, Rows, inlined, jitted
from ..jit.simd import (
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
from ..packs import out_of_range
from .objects import are_valid

BLOCK = 64
START = -LANES
SUMMARY = 7 * LANES  # of `LANES` blocks: their hulls, widest and tallest anchors, smallest areas
SLACK = 1 + 2**-16  # far more than rounding can lift an IoU over its bound

side = jitted(basics.side)


@Kernel
def _summarise(anchors: Rows, objects: Batch, summaries: OutReals) -> bool:
    """Describe each block, and tell whether all anchors and objects are valid."""
    invalid = 0
    for start in range(0, len(anchors), BLOCK):
        left = top = least = broadcast(anchors, math.inf)
        right = bottom = widest = tallest = broadcast(anchors, -math.inf)
        for row in range(start, min(start + BLOCK, len(anchors)), LANES):
            x1, y1, x2, y2 = box = load_boxes(anchors, row, len(anchors) - row)
            invalid |= out_of_range(box)
            left, top = minimum(x1, left), minimum(y1, top)
            right, bottom = maximum(x2, right), maximum(y2, bottom)
            widest, tallest = maximum(x2 - x1, widest), maximum(y2 - y1, tallest)
            least = minimum((x2 - x1) * (y2 - y1), least)
        block = start // BLOCK
        at = (block >> 3) * SUMMARY + (block & 7)
        set_item(summaries, at, smallest(left))
        set_item(summaries, at + LANES, smallest(top))
        set_item(summaries, at + 2 * LANES, largest(right))
        set_item(summaries, at + 3 * LANES, largest(bottom))
        set_item(summaries, at + 4 * LANES, largest(widest))
        set_item(summaries, at + 5 * LANES, largest(tallest))
        set_item(summaries, at + 6 * LANES, smallest(least))
    return not invalid and are_valid(objects)


@inlined
def bound_blocks(summaries: Any, one: Any, bounds: Any) -> Any:
    """Store an upper bound of the object's IoU for each block, and return the highest."""
    highest = broadcast(bounds, 0.0)
    for block in range(0, len(bounds), LANES):
        at = (block >> 3) * SUMMARY
        left, top, right, bottom = hulls(summaries, block)
        x1, x2 = maximum(left, one[0]), minimum(right, one[2])
        y1, y2 = maximum(top, one[1]), minimum(bottom, one[3])
        width = minimum(side(x1, x2), load(summaries, at + 4 * LANES))
        shared = width * minimum(side(y1, y2), load(summaries, at + 5 * LANES))
        covered = maximum(load(summaries, at + 6 * LANES), shared) - shared + one[4]
        bound = maximum(shared / covered * SLACK, 0.0)
        store(bounds, block, bound)
        highest = maximum(bound, highest)
    return largest(highest)


@inlined
def hulls(summaries: Any, first_block: int) -> Any:
    """The hulls of `LANES` blocks."""
    at = (first_block >> 3) * SUMMARY
    return (
        load(summaries, at),
        load(summaries, at + LANES),
        load(summaries, at + 2 * LANES),
        load(summaries, at + 3 * LANES),
    )


@inlined
def mark_touching(summaries: Any, box: Any, bounds: Any) -> None:
    """Store 1 for each block whose hull touches the box, and 0 for the others."""
    for block in range(0, len(bounds), LANES):
        x1, y1, x2, y2 = hulls(summaries, block)
        touching = (x1 <= box[2]) & (x2 >= box[0]) & (y1 <= box[3]) & (y2 >= box[1])
        store(bounds, block, where(touching, broadcast(bounds, 1.0), 0.0))


@inlined
def next_pack(bounds: Any, lower_bound: Any, row: int, count: int) -> int:
    """The pack after the one at `row` in a block whose bound is above `lower_bound`, or `count`.

    A search starts from `START`, and may raise its lower_bound on the way.
    """
    row += LANES
    if row & (BLOCK - 1):
        return min(row, count)
    block = row // BLOCK
    while block < len(bounds):
        promising = bits(load(bounds, block & -LANES) > lower_bound) >> (block & 7)
        if promising:
            return min((block + lowest_bit(promising)) * BLOCK, count)
        block = (block | 7) + 1
    return count


def describe(boxes: Any, objects: Any) -> Any:
    """The summaries of the boxes' blocks, or None if a box or an object is not valid."""
    summaries = np.zeros(-(-len(boxes) // (BLOCK * LANES)) * SUMMARY, boxes.dtype)
    return summaries if _summarise[boxes.dtype](boxes, objects, summaries) else None


def set_least_areas(summaries: Any, areas: Any) -> None:
    """For rotated boxes, which are smaller than the hulls that were summarised."""
    least = np.zeros(len(summaries) // SUMMARY * LANES)
    least[: -(-len(areas) // BLOCK)] = np.minimum.reduceat(areas, np.arange(0, len(areas), BLOCK))
    summaries.reshape(-1, SUMMARY)[:, -LANES:] = least.reshape(-1, LANES)


def room_for_bounds(summaries: Any) -> Any:
    return np.empty(len(summaries) // SUMMARY * LANES, summaries.dtype)


def are_objects(objects: Any) -> bool:
    """Whether every row of a batch of ground truth is valid, or padding."""
    return describe(np.empty((0, 4), objects.dtype), objects) is not None
