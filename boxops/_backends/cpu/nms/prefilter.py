"""One pass that removes all that the best box suppresses, for when that is a large share."""

from collections.abc import Callable
from typing import Any

from boxops._formulas.overlap import MEASURES

from ..jit.compiler import Ints, OutInts, Real, Rows, inlined, jitted, kernel_family
from ..jit.simd import item, set_item
from ..packs import box_at

MIN_BOXES = 2048  # below this an index is built in no time anyway
SAMPLES = 32


@kernel_family
def kernel(metric: str) -> Callable[..., Any]:
    measure = jitted(MEASURES[metric].formula)

    @inlined
    def beats(boxes: Any, classes: Any, best: int, other: int, threshold: Any) -> bool:
        if len(classes) and item(classes, best) != item(classes, other):
            return False
        return measure(*(box_at(boxes, best) + box_at(boxes, other) + (0.0,))) > threshold

    def thin_out(boxes: Rows, classes: Ints, threshold: Real, order: OutInts) -> int:
        """Move the candidates that remain to the front of `order`, and return their number."""
        best, count, beaten = item(order, 0), len(order), 0
        for sample in range(1, SAMPLES + 1):
            other = item(order, sample * (count - 1) // SAMPLES)
            beaten += beats(boxes, classes, best, other, threshold)
        if beaten < SAMPLES // 4:
            return count
        remaining = 1
        for rank in range(1, count):
            other = item(order, rank)
            set_item(order, remaining, other)
            remaining += not beats(boxes, classes, best, other, threshold)
        return remaining

    return thin_out
