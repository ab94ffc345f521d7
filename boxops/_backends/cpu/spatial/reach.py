"""Where a box can have a neighbour whose IoU with it is above a threshold."""

from typing import Any

from ..jit.compiler import inlined
from ..jit.simd import multiply, where

SLACK = 1 - 2**-16  # far more than the few roundings in an IoU can move it
PRECISE_AREA = 1e-30  # smaller products may underflow, and then round by much more


def implied_iou(metric: str, threshold: float) -> float:
    """The IoU that two boxes must exceed for their metric to exceed the threshold."""
    return 0.0 if metric == "ios" else threshold


@inlined
def reach(x1: Any, y1: Any, x2: Any, y2: Any, area: Any, threshold: Any) -> Any:
    """The largest x1 and y1, smallest x2 and y2, and smallest and largest area of a neighbour.

    An IoU above t needs more than t of this box's width and of its height in the intersection,
    and areas within a factor t. Rounding is monotonic, so the bounds hold if compared inclusively.
    """
    share = abs(multiply(threshold, SLACK))  # -0.0 would turn the largest area negative
    least = area * share
    precise = least > PRECISE_AREA
    dx, dy = where(precise, (x2 - x1) * share, 0.0), where(precise, (y2 - y1) * share, 0.0)
    return x2 - dx, y2 - dy, x1 + dx, y1 + dy, least, area / share
