"""NMS for any number of boxes, however they lie, on a k-d tree.

Taking boxes best first would jump all over memory, so they are settled in the tree's order. A box
with no better neighbour left is kept and removes its neighbours. Otherwise its best neighbour is
settled first. That is the greedy result, reached by local steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler import (
    FORMULAS,
    Ints,
    OutBytes,
    OutInt32s,
    OutInts,
    Real,
    Reals,
    Rows,
    kernel_family,
)
from ..kdtree import build, leaves_in_reach
from ..packs import box_at
from ..reach import implied_iou, reach
from ..simd import LANES, bits, item, load_boxes, load_part, lowest_bit, set_item

SLICE = 2**18  # boxes settled in one call, between which Python can take a Ctrl-C

area = FORMULAS["area"]


@kernel_family
def _settle(metric: str) -> Callable[..., Any]:
    measure = FORMULAS[metric]

    def settle(
        boxes: Rows,
        ranks: OutInt32s,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        threshold: Real,
        least_iou: Real,
        alive: OutBytes,
        path: OutInt32s,
        kept: OutBytes,
        start: int,
        stop: int,
    ) -> None:
        """Set `kept` by rank. `alive` has a bit for each box that is not settled yet."""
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
                head, tail = leaves_in_reach(nodes, levels, reach(*(one + (least_iou,))), queue)

                best, best_rank, hit_count = row, item(ranks, row), 0
                for place in range(head, tail):
                    leaf = item(queue, place)
                    if not item(alive, leaf):
                        continue
                    at = leaf * LANES
                    box = load_boxes(boxes, at, count - at)
                    hits = bits(measure(*(one + box + (area(*box), 0.0))) > threshold) & item(
                        alive, leaf
                    )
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

    return settle


def survivors(boxes: Any, order: Any, metric: str, threshold: float) -> Any:
    """The ranked candidates that nothing suppresses."""
    count, kernel = len(order), _settle(metric)[boxes.dtype]
    tree, limits = build(boxes.take(order, axis=0)), (threshold, implied_iou(metric, threshold))
    alive, kept = np.full(-(-count // LANES), 255, np.uint8), np.zeros(count, np.uint8)
    path = np.empty(count, np.int32)
    for start in range(0, count, SLICE):
        kernel(*tree, *limits, alive, path, kept, start, min(start + SLICE, count))
    return order.compress(kept.view(bool))
