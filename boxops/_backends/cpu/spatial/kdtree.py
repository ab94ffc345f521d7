"""A k-d tree of boxes, with `LANES` children to a node and `LANES` boxes to a leaf.

The boxes of a class stand together, so a search within one starts from the few nodes above it.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from boxops._formulas import basics

from ..jit.compiler import Ints, OutReals, Rows, UncheckedKernel, inlined, jitted
from ..jit.simd import (
    LANES,
    bits,
    item,
    lane_numbers,
    largest,
    load,
    load_boxes,
    lowest_bit,
    set_item,
    smallest,
    store,
    where,
)
from ..packs import overlaps
from .ordering import NO_CLASSES, arrange

NODE = 6 * LANES  # for each child: its hull, and its smallest and largest area

area = jitted(basics.area)


class Tree(NamedTuple):
    boxes: Any  # in the tree's order
    rows: Any  # where each of them came from
    classes: Any  # rising, or empty
    nodes: Any
    levels: Any  # where each level of nodes starts, from the leaves' parents up
    queue: Any  # room for `leaves_in_reach`

    def rows_by_source(self) -> Any:
        """Where each of the given boxes went."""
        places = np.empty(len(self.rows), np.int64)
        places[self.rows] = np.arange(len(self.rows))
        return places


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


@UncheckedKernel
def _bound(boxes: Rows, levels: Ints, nodes: OutReals) -> None:
    """Fill in the nodes from the leaves up. Missing children stay NaN, which fits no query."""
    for at in range(0, len(nodes), LANES):
        store(nodes, at, math.nan)
    for row in range(0, len(boxes), LANES):
        box = load_boxes(boxes, row, len(boxes) - row)
        areas = area(*box)
        _set_child(nodes, 0, row >> 3, box + (areas, areas), areas > 0.0)
    for level in range(1, len(levels) - 1):
        for node in range(levels[level - 1], levels[level]):
            bounds = _load_node(nodes, node)
            _set_child(nodes, levels[level], node - levels[level - 1], bounds, bounds[5] > 0.0)


@inlined
def _rows_below(classes: Any, wanted: int, inclusive: bool) -> int:
    low, high = 0, len(classes)
    while low < high:
        middle = (low + high) >> 1
        if item(classes, middle) < wanted or (inclusive and item(classes, middle) == wanted):
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def whole_tree(boxes: Any, levels: Any) -> Any:
    """A scope: its first row and its end, and the height, first and last of the nodes above it."""
    return 0, len(boxes), len(levels) - 1, 0, 0


@inlined
def class_scope(classes: Any, query_classes: Any, query: int, scope: Any) -> Any:
    """The scope of a query's class. That is often `scope`, which the last query had."""
    if not len(classes):
        return scope
    wanted, start, stop = item(query_classes, query), scope[0], scope[1]
    if start < stop and item(classes, start) == wanted == item(classes, stop - 1):
        return scope
    start, stop = _rows_below(classes, wanted, False), _rows_below(classes, wanted, True)
    height, first, last = 0, start >> 3, (stop - 1) >> 3
    while last - first >= LANES // 2:
        height, first, last = height + 1, first >> 3, last >> 3
    return start, stop, height, first, last


@inlined
def leaf_overlaps(boxes: Any, classes: Any, at: int, one: Any, scope: Any) -> Any:
    """The IoUs of one box with the leaf that starts at a row, which are 0 outside the scope."""
    overlap = overlaps(boxes, at, one)
    return where(in_scope(at, scope), overlap, 0.0) if len(classes) else overlap


@inlined
def in_scope(at: int, scope: Any) -> Any:
    return (lane_numbers() >= scope[0] - at) & (lane_numbers() < scope[1] - at)


@inlined
def leaves_in_reach(nodes: Any, levels: Any, scope: Any, near: Any, queue: Any) -> tuple[int, int]:
    """Walk down level by level, and return the stretch of `queue` that holds the leaves."""
    _, _, height, first, last = scope
    head, tail = 0, last + 1 - first
    for place in range(tail):
        set_item(queue, place, first + place)
    for level in range(height - 1, -1, -1):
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


def build(boxes: Any, classes: Any = NO_CLASSES, spatially: bool = True) -> Tree:
    """Index one or more boxes, which are used up. `classes` must not be the caller's own array."""
    boxes, rows, classes = arrange(boxes, classes, spatially)
    leaves = -(-len(boxes) // LANES)
    levels, count = _levels(leaves)
    nodes = np.empty(count * NODE, boxes.dtype)
    _bound[boxes.dtype](boxes, levels, nodes)
    return Tree(boxes, rows, classes, nodes, levels, np.empty(count + leaves, np.int64))


@functools.lru_cache(64)
def _levels(leaves: int) -> tuple[Any, int]:
    """Where each level starts, and the number of nodes."""
    sizes = [-(-leaves // LANES)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // LANES))
    return np.cumsum([0, *sizes], dtype=np.int64), sum(sizes)
