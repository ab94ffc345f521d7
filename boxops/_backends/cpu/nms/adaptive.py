"""OpenCV's NMS with a threshold that shrinks by a factor after each kept box, down to 0.5."""

from typing import Any

import numpy as np

from ..jit.compiler import Ints, Kernel, OutBytes, OutReals, Rows
from ..jit.simd import (
    LANES,
    check_interrupt,
    item,
    load,
    load_part,
    maximum,
    set_item,
    store,
    where,
)
from ..packs import box_at, overlaps


@Kernel
def _suppress(
    boxes: Rows, classes: Ints, threshold: float, eta: float, worst: OutReals, kept: OutBytes
) -> None:
    count, steps = len(boxes), 0
    for row in range(count):
        if item(worst, row) > threshold:
            continue
        set_item(kept, row, 1)
        if threshold > 0.5:
            threshold *= eta
        one, steps = box_at(boxes, row), check_interrupt(steps + (count - row) // LANES)
        for at in range(row & -LANES, count, LANES):
            same_class = load_part(classes, at, count - at) == item(classes, row)
            overlap = where(same_class, overlaps(boxes, at, one), 0.0)
            store(worst, at, maximum(overlap, load(worst, at)))


def adaptive_nms(boxes: Any, classes: Any, threshold: float, eta: float) -> Any:
    """A mask of the ranked boxes that stay."""
    worst, kept = np.zeros(len(boxes) + LANES, boxes.dtype), np.zeros(len(boxes), np.uint8)
    _suppress[boxes.dtype](boxes, classes, threshold, eta, worst, kept)
    return kept.view(bool)
