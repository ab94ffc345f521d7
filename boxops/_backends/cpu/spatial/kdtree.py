"""A k-d tree of boxes, with `LANES` children to a node and `LANES` boxes to a leaf."""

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
    largest,
    load,
    load_boxes,
    lowest_bit,
    set_item,
    smallest,
    store,
    where,
)
from .ordering import arrange, in_given_order

NODE = 6 * LANES  # for each child: its hull, and its smallest and largest area
FEW_BOXES = 32  # which take longer to arrange than to search in any order

area = jitted(basics.area)


class Tree(NamedTuple):
    boxes: Any  # in the tree's order
    rows: Any  # where each of them came from
    nodes: Any
    levels: Any  # where each level of nodes starts, from the leaves' parents up
    queue: Any  # room for `leaves_in_reach`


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


def build(boxes: Any) -> Tree:
    """Index one or more finite boxes. The array is used up."""
    return index(*(arrange if len(boxes) > FEW_BOXES else in_given_order)(boxes))


def index(boxes: Any, rows: Any) -> Tree:
    leaves = -(-len(boxes) // LANES)
    levels, count = _levels(leaves)
    nodes = np.empty(count * NODE, boxes.dtype)
    _bound[boxes.dtype](boxes, levels, nodes)
    return Tree(boxes, rows, nodes, levels, np.empty(count + leaves, np.int64))


@functools.lru_cache(64)
def _levels(leaves: int) -> tuple[Any, int]:
    """Where each level starts, and the number of nodes."""
    sizes = [-(-leaves // LANES)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // LANES))
    return np.cumsum([0, *sizes], dtype=np.int64), sum(sizes)
