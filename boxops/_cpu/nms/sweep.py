"""One pass that removes all that the best box suppresses, for when that is a large share."""

from typing import Any

from ..compiler import FORMULAS, Ints, Kernel, OutInts, Real, Rows, inlined
from ..packs import box_at
from ..simd import item, set_item

MIN_BOXES = 2048  # below this an index is built in no time anyway
SAMPLES = 32

iou = FORMULAS["iou"]


@inlined
def _beats(boxes: Any, classes: Any, best: int, other: int, threshold: Any) -> bool:
    if len(classes) and item(classes, best) != item(classes, other):
        return False
    return iou(*(box_at(boxes, best) + box_at(boxes, other) + (0.0,))) > threshold


@Kernel
def thin_out(boxes: Rows, classes: Ints, threshold: Real, order: OutInts) -> int:
    """Move the candidates that remain to the front of `order`, and return their number."""
    best, count, beaten = item(order, 0), len(order), 0
    for sample in range(1, SAMPLES + 1):
        other = item(order, sample * (count - 1) // SAMPLES)
        beaten += _beats(boxes, classes, best, other, threshold)
    if beaten < SAMPLES // 4:
        return count
    remaining = 1
    for rank in range(1, count):
        other = item(order, rank)
        set_item(order, remaining, other)
        remaining += not _beats(boxes, classes, best, other, threshold)
    return remaining
