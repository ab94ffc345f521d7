"""Box losses: 1 less an overlap measure, on pairs `(..., 4)` of xyxy boxes.

`reduction` is "none", "mean" or "sum"; the mean of no pairs is 0. No `eps` is needed for safety.
"""

import math

import numpy as np

from . import _checks
from ._arrays import BOXES, Array, ArrayLike, Door

_PAIRS = Door({"boxes1": BOXES, "boxes2": BOXES})


def generalized_box_iou_loss(
    boxes1: ArrayLike, boxes2: ArrayLike, reduction: str = "none", eps: float = 0.0
) -> Array:
    """1 - `generalized_box_iou` of each pair. `eps` is added to the union and to the hull."""
    return _loss("aligned_giou", boxes1, boxes2, reduction, eps)


def distance_box_iou_loss(
    boxes1: ArrayLike, boxes2: ArrayLike, reduction: str = "none", eps: float = 0.0
) -> Array:
    """1 - `distance_box_iou` of each pair."""
    return _loss("aligned_diou", boxes1, boxes2, reduction, eps)


def complete_box_iou_loss(
    boxes1: ArrayLike, boxes2: ArrayLike, reduction: str = "none", eps: float = 0.0
) -> Array:
    """1 - `complete_box_iou` of each pair."""
    return _loss("aligned_ciou", boxes1, boxes2, reduction, eps)


def _loss(formula: str, boxes1: ArrayLike, boxes2: ArrayLike, reduction: str, eps: float) -> Array:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f'Invalid reduction {reduction!r}: it must be "none", "mean" or "sum"')
    constants = (_checks.number("eps", eps, 0),)
    route, (first, second) = _PAIRS.enter(boxes1, boxes2)
    shape = _checks.result_shape(_checks.leading_shape(_PAIRS.names, first, second, 1))
    with route.scope():
        losses = 1 - route.backend.map_boxes(formula, (first, second), constants, shape)
        if reduction != "none":
            losses = route.xp.sum(losses)
        if reduction == "mean":
            losses = losses / max(math.prod(shape), 1)
    # NumPy's arithmetic turns an array with no axes into a scalar.
    return route.restore(np.asarray(losses) if route.xp is np else losses)
