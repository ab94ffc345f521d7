"""NMS for any number of boxes, however they lie, on a k-d tree.

Taking boxes best first would jump all over memory, so they are decided in the tree's order. A box
with no better neighbour left is kept and removes its neighbours. Otherwise its best neighbour is
decided first. That is the greedy result, reached by local steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._formulas import basics
from boxops._formulas.overlap import MEASURES

from ..jit.compiler import (
    Int32s,
    Ints,
    OutBytes,
    OutInt32s,
    OutInts,
    Real,
    Reals,
    Rows,
    inlined,
    jitted,
    kernel_family,
)
from ..jit.simd import (
    LANES,
    bits,
    check_interrupt,
    item,
    load,
    load_boxes,
    load_part,
    lowest_bit,
    set_item,
    stack_array,
    store,
)
from ..packs import box_at
from ..spatial.kdtree import build, leaves_in_reach, whole_tree
from ..spatial.reach import implied_iou, reach
from ..spatial.shapes import Shapes, area_at, hull_reach, may_overlap, measuring

area = jitted(basics.area)


@inlined
def _remove(alive: Any, row: int) -> None:
    set_item(alive, row >> 3, item(alive, row >> 3) & ~(1 << (row & 7)))


def _clipping(metric: str, length: int) -> Callable[..., None]:
    measure_rows = measuring(metric, length)

    @inlined
    def remove_beaten(
        outlines: Any, single: bool, classes: Any, order: Any, ranks: Any, winner: int,
        threshold: Any, suspects: Any, count: int, alive: Any,
    ) -> None:  # fmt: skip
        """Clip a kept rotated box against the suspects of its class, `LANES` at a time."""
        rows, sources, listed = stack_array(order, LANES), stack_array(order, LANES), 0
        store(sources, 0, winner)
        own, place, pending, first_row = load(sources, 0), 0, 0, 0
        while pending or place < count or listed:
            if listed == LANES or not (pending or place < count):
                overlaps = measure_rows(outlines, own, outlines, load(sources, 0), single)
                beaten, listed = bits(overlaps > threshold) & ((1 << listed) - 1), 0
                while beaten:
                    _remove(alive, item(rows, lowest_bit(beaten)))
                    beaten &= beaten - 1
            elif pending:
                row = first_row + lowest_bit(pending)
                pending &= pending - 1
                source = item(order, item(ranks, row))
                set_item(rows, listed, row)
                set_item(sources, listed, source)
                listed += not len(classes) or item(classes, source) == item(classes, winner)
            else:
                leaf = item(suspects, place) >> LANES
                pending, first_row = item(suspects, place) & item(alive, leaf), leaf * LANES
                place += 1

    return remove_beaten


@kernel_family
def _decide(metric: str, rotated: int) -> Callable[..., Any]:
    measure, remove_beaten = (
        jitted(MEASURES[metric].formula),
        _clipping(metric if rotated else "iou", rotated),
    )

    def decide(
        boxes: Rows,
        ranks: Int32s,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        outlines: Rows,
        single: bool,
        classes: Ints,
        order: Ints,
        threshold: Real,
        least_iou: Real,
        alive: OutBytes,
        path: OutInt32s,
        kept: OutBytes,
    ) -> None:
        """Set `kept` by rank. `alive` has a bit for each box that is not decided yet."""
        count, steps = len(boxes), 0
        for origin in range(count):
            set_item(path, 0, origin)
            depth = 1
            while depth:
                row = item(path, depth - 1)
                if not (item(alive, row >> 3) >> (row & 7)) & 1:
                    depth -= 1
                    continue
                one, best, best_rank, hit_count = box_at(boxes, row), row, item(ranks, row), 0
                if rotated:
                    own_area = area_at(outlines, item(order, best_rank))
                    near = hull_reach(one, own_area, least_iou)
                else:
                    near = reach(*(one + (least_iou,)))
                head, tail = leaves_in_reach(nodes, levels, whole_tree(boxes, levels), near, queue)
                steps = check_interrupt(steps + (8 if rotated else 1) * tail)

                for place in range(head, tail):
                    leaf = item(queue, place)
                    if not item(alive, leaf):
                        continue
                    at = leaf * LANES
                    box = load_boxes(boxes, at, count - at)
                    if rotated:  # waiting for a box that turns out not to overlap does no harm
                        hits = bits(may_overlap(one, own_area, box, least_iou))
                    else:
                        hits = bits(measure(*(one + box + (area(*box), 0.0))) > threshold)
                    hits &= item(alive, leaf)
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
                _remove(alive, row)
                if rotated:
                    remove_beaten(
                        outlines, single, classes, order, ranks, item(order, best_rank),
                        threshold, queue, hit_count, alive,
                    )  # fmt: skip
                else:
                    for place in range(hit_count):
                        leaf = item(queue, place) >> LANES
                        set_item(alive, leaf, item(alive, leaf) & ~item(queue, place))

    return decide


def survivors(shapes: Shapes, order: Any, classes: Any, metric: str, threshold: float) -> Any:
    """The ranked candidates that nothing suppresses. Upright ones must be of one class."""
    count, tree = len(order), build(shapes.hulls.take(order, axis=0))
    limits = threshold, implied_iou(metric, threshold)
    alive, kept = np.full(-(-count // LANES), 255, np.uint8), np.zeros(count, np.uint8)
    kernel = _decide(metric, shapes.rotated)[tree.boxes.dtype]
    given = *tree[:2], *tree[3:], shapes.outlines, shapes.single, classes, order
    kernel(*given, *limits, alive, np.empty(count, np.int32), kept)
    return order.compress(kept.view(bool))
