"""K-means of box shapes under the distance 1 - IoU."""

from typing import Any

import numpy as np

from ..jit.compiler import Kernel, OutDoubleRows, OutInt32s, OutRows, Rows
from ..jit.simd import (
    LANES,
    broadcast,
    check_interrupt,
    item,
    load_boxes,
    set_item,
    stack_array,
    store,
    total,
    where,
)
from ..packs import area, box_at, iou

MAX_ROUNDS = 100


@Kernel
def _refine(
    boxes: Rows, shapes: OutRows, nearest: OutInt32s, sums: OutDoubleRows, best: OutRows
) -> float:
    picks, best_fit, steps = stack_array(nearest, LANES), -1.0, 0
    for _ in range(MAX_ROUNDS):
        fit, moved = 0.0, False
        for at in range(sums.size):
            set_item(sums, at, 0.0)
        for row in range(0, len(boxes), LANES):
            box = load_boxes(boxes, row, len(boxes) - row)  # once, unlike in `overlaps`
            highest, pick = broadcast(boxes, 0.0), broadcast(nearest, 0)
            for shape in range(len(shapes)):
                overlap = iou(*(box_at(shapes, shape) + box + (area(*box), 0.0)))
                pick = where(overlap > highest, shape, pick)
                highest = where(overlap > highest, overlap, highest)
            fit, steps = fit + total(highest), check_interrupt(steps + len(shapes))
            store(picks, 0, pick)
            for member in range(row, min(row + LANES, len(boxes))):
                shape = item(picks, member - row)
                moved |= item(nearest, member) != shape
                set_item(nearest, member, shape)
                sums[shape, 0] += 1
                sums[shape, 1] += boxes[member, 2]
                sums[shape, 2] += boxes[member, 3]
        if fit > best_fit:
            best_fit = fit
            for at in range(shapes.size):
                set_item(best, at, item(shapes, at))
        if not moved:
            break
        for shape in range(len(shapes)):
            if sums[shape, 0]:
                shapes[shape, 2] = sums[shape, 1] / sums[shape, 0]
                shapes[shape, 3] = sums[shape, 2] / sums[shape, 0]
    return best_fit


def refine_shapes(boxes: Any, shapes: Any) -> tuple[float, Any]:
    """The best summed IoU on the way from these shapes, and its shapes. All start at (0, 0)."""
    best, nearest = np.empty_like(shapes), np.full(len(boxes), -1, np.int32)
    return _refine[boxes.dtype](boxes, shapes, nearest, np.empty((len(shapes), 3)), best), best
