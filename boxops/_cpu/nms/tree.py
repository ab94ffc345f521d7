"""NMS for any number of boxes, however they lie, on a k-d tree.

Taking boxes best first would jump all over memory, so they are settled in the tree's order. A box
with no better neighbour left is kept and removes its neighbours. Otherwise its best neighbour is
settled first. That is the greedy result, reached by local steps.
"""

import math
from typing import Any

import numpy as np

from ..compiler import (
    FORMULAS,
    Ints,
    Kernel,
    OutBytes,
    OutInt32s,
    OutInts,
    OutReals,
    OutRows,
    Real,
    Reals,
    Rows,
    inlined,
)
from ..packs import box_at
from ..simd import (
    LANES,
    bits,
    item,
    largest,
    load,
    load_boxes,
    load_part,
    lowest_bit,
    set_item,
    smallest,
    where,
)
from .ranking import index_mask, sort_key
from .reach import reach

NODE = 6 * LANES  # for each child: its hull, and its smallest and largest area
SAMPLES = 16  # boxes of a node that choose the coordinate to split it by
SLICE = 2**18  # boxes settled in one call, between which Python can take a Ctrl-C

area, iou = FORMULAS["area"], FORMULAS["iou"]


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
def _leaves_in_reach(nodes: Any, levels: Any, near: Any, queue: Any) -> tuple[int, int]:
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


@Kernel
def _settle(
    boxes: Rows,
    ranks: OutInt32s,
    nodes: Reals,
    levels: Ints,
    threshold: Real,
    alive: OutBytes,
    path: OutInt32s,
    queue: OutInts,
    kept: OutBytes,
    start: int,
    stop: int,
) -> None:
    """Set `kept` by rank. `alive` has a bit for each box that is neither kept nor suppressed."""
    count = len(boxes)
    for origin in range(start, stop):
        set_item(path, 0, origin)
        depth = 1
        while depth:
            row = item(path, depth - 1)
            if not (item(alive, row >> 3) >> (row & 7)) & 1:
                depth -= 1
                continue
            one = box_at(boxes, row)
            head, tail = _leaves_in_reach(nodes, levels, reach(*(one + (threshold,))), queue)

            best, best_rank, hit_count = row, item(ranks, row), 0
            for place in range(head, tail):
                leaf = item(queue, place)
                if not item(alive, leaf):
                    continue
                at = leaf * LANES
                box = load_boxes(boxes, at, count - at)
                hits = bits(iou(*(one + box + (area(*box), 0.0))) > threshold) & item(alive, leaf)
                set_item(queue, hit_count, leaf << LANES | hits)
                hit_count += 1
                better = hits & bits(load_part(ranks, at, count - at) < best_rank)
                while better:
                    other = at + lowest_bit(better)
                    better &= better - 1
                    if item(ranks, other) < best_rank:
                        best, best_rank = other, item(ranks, other)

            if best != row:
                set_item(path, depth, best)
                depth += 1
                continue
            set_item(kept, best_rank, 1)
            set_item(alive, row >> 3, item(alive, row >> 3) & ~(1 << (row & 7)))
            for place in range(hit_count):
                leaf = item(queue, place) >> LANES
                set_item(alive, leaf, item(alive, leaf) & ~item(queue, place))


def _arrange(boxes: Any) -> tuple[Any, Any]:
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


def survivors(boxes: Any, order: Any, threshold: float) -> Any:
    """The ranked candidates that nothing suppresses."""
    count, dtype = len(order), boxes.dtype
    boxes, ranks = _arrange(boxes.take(order, axis=0))
    leaves = -(-count // LANES)
    sizes = [-(-leaves // LANES)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // LANES))
    levels = np.cumsum([0, *sizes], dtype=np.int64)  # where each level starts, the root's last
    nodes = np.full(levels[-1] * NODE, np.nan, dtype)
    _bound[dtype](boxes, levels, nodes)

    alive, kept = np.full(leaves, 255, np.uint8), np.zeros(count, np.uint8)
    path, queue = np.empty(count, np.int32), np.empty(levels[-1] + leaves, np.int64)
    for start in range(0, count, SLICE):
        span = start, min(start + SLICE, count)
        _settle[dtype](boxes, ranks, nodes, levels, threshold, alive, path, queue, kept, *span)
    return order.compress(kept.view(bool))
