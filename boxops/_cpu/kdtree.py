"""A k-d tree of boxes, with `LANES` children to a node and `LANES` boxes to a leaf."""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiler import FORMULAS, Ints, Kernel, OutInt32s, OutInts, OutReals, OutRows, Rows, inlined
from .packs import box_at
from .ranking import index_mask, sort_key
from .simd import (
    LANES,
    bits,
    item,
    largest,
    load,
    load_boxes,
    lowest_bit,
    set_item,
    smallest,
    where,
)

NODE = 6 * LANES  # for each child: its hull, and its smallest and largest area
SAMPLES = 16  # boxes of a node that choose the coordinate to split it by

area = FORMULAS["area"]


class Tree(NamedTuple):
    boxes: Any  # in the tree's order
    rows: Any  # where each of them came from
    nodes: Any
    levels: Any  # where each level of nodes starts, from the leaves' parents up
    queue: Any  # room for `leaves_in_reach`


@Kernel
def _split_keys(boxes: Rows, span: int, mask: int, keys: OutInts) -> None:
    """Key each run of `span` boxes by the coordinate that is most spread, in box widths."""
    for start in range(0, len(boxes), span):
        stop = min(start + span, len(boxes))
        step = (stop - start + SAMPLES - 1) // SAMPLES
        chosen, widest = 0, 0.0
        for corner in range(4):
            low, high, sides = math.inf, -math.inf, 0.0
            for row in range(start, stop, step):
                value = float(item(boxes, 4 * row + corner))
                low, high = min(low, value), max(high, value)
                sides += abs(value - item(boxes, 4 * row + (corner ^ 2)))
            if (high - low) / sides > widest:
                chosen, widest = corner, (high - low) / sides
        for row in range(start, stop):
            set_item(keys, row, sort_key(item(boxes, 4 * row + chosen), row, mask))


@Kernel
def _rearrange(
    boxes: Rows, ranks: OutInt32s, keys: Ints, mask: int, new_boxes: OutRows, new_ranks: OutInt32s
) -> None:
    for row in range(len(keys)):
        source = item(keys, row) & mask
        x1, y1, x2, y2, _ = box_at(boxes, source)
        set_item(new_boxes, 4 * row, x1)
        set_item(new_boxes, 4 * row + 1, y1)
        set_item(new_boxes, 4 * row + 2, x2)
        set_item(new_boxes, 4 * row + 3, y2)
        set_item(new_ranks, row, item(ranks, source))


@inlined
def _set_child(nodes: Any, first_node: int, child: int, bounds: Any, used: Any) -> None:
    at = (first_node + (child >> 3)) * NODE + (child & 7)
    set_item(nodes, at, smallest(where(used, bounds[0], math.inf)))
    set_item(nodes, at + LANES, smallest(where(used, bounds[1], math.inf)))
    set_item(nodes, at + 2 * LANES, largest(where(used, bounds[2], -math.inf)))
    set_item(nodes, at + 3 * LANES, largest(where(used, bounds[3], -math.inf)))
    set_item(nodes, at + 4 * LANES, smallest(where(used, bounds[4], math.inf)))
    set_item(nodes, at + 5 * LANES, largest(where(used, bounds[5], -math.inf)))


@inlined
def _load_node(nodes: Any, node: int) -> Any:
    at = node * NODE
    return (
        load(nodes, at),
        load(nodes, at + LANES),
        load(nodes, at + 2 * LANES),
        load(nodes, at + 3 * LANES),
        load(nodes, at + 4 * LANES),
        load(nodes, at + 5 * LANES),
    )


@Kernel
def _bound(boxes: Rows, levels: Ints, nodes: OutReals) -> None:
    """Fill in the nodes from the leaves up. Missing children stay NaN, which fits no query."""
    for row in range(0, len(boxes), LANES):
        box = load_boxes(boxes, row, len(boxes) - row)
        areas = area(*box)
        _set_child(nodes, 0, row >> 3, box + (areas, areas), areas > 0.0)
    for level in range(1, len(levels) - 1):
        for node in range(levels[level - 1], levels[level]):
            bounds = _load_node(nodes, node)
            _set_child(nodes, levels[level], node - levels[level - 1], bounds, bounds[5] > 0.0)


@inlined
def leaves_in_reach(nodes: Any, levels: Any, near: Any, queue: Any) -> tuple[int, int]:
    """Walk down level by level, and return the stretch of `queue` that holds the leaves."""
    set_item(queue, 0, 0)
    head, tail = 0, 1
    for level in range(len(levels) - 2, -1, -1):
        first_node, level_end = item(levels, level), tail
        while head < level_end:
            node = item(queue, head)
            head += 1
            x1, y1, x2, y2, least, most = _load_node(nodes, first_node + node)
            placed = (x1 <= near[0]) & (y1 <= near[1]) & (x2 >= near[2]) & (y2 >= near[3])
            children = bits(placed & (most >= near[4]) & (least <= near[5]))
            while children:
                set_item(queue, tail, node * LANES + lowest_bit(children))
                tail += 1
                children &= children - 1
    return head, tail


def arrange(boxes: Any) -> tuple[Any, Any]:
    """Reorder boxes, in place or not, so that every aligned run of 8, 64, ... is a compact group.

    Returns them with the row that each came from.
    """
    count, dtype = len(boxes), boxes.dtype
    rows, mask = np.arange(count, dtype=np.int32), index_mask(count)
    spare_boxes, spare_rows = np.empty_like(boxes), np.empty_like(rows)
    keys = np.empty(count, np.int64)
    span = LANES
    while span < count:
        span *= LANES
    while span > LANES:
        _split_keys[dtype](boxes, span, mask, keys)
        whole = count - count % span
        keys[:whole].reshape(-1, span).sort()
        keys[whole:].sort()
        _rearrange[dtype](boxes, rows, keys, mask, spare_boxes, spare_rows)
        boxes, spare_boxes, rows, spare_rows = spare_boxes, boxes, spare_rows, rows
        span //= LANES
    return boxes, rows


def build(boxes: Any) -> Tree:
    """Index one or more finite boxes. The array is used up."""
    boxes, rows = arrange(boxes)
    leaves = -(-len(boxes) // LANES)
    sizes = [-(-leaves // LANES)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // LANES))
    levels = np.cumsum([0, *sizes], dtype=np.int64)
    nodes = np.full(levels[-1] * NODE, np.nan, boxes.dtype)
    _bound[boxes.dtype](boxes, levels, nodes)
    return Tree(boxes, rows, nodes, levels, np.empty(levels[-1] + leaves, np.int64))
