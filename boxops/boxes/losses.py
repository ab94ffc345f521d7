"""Box losses: 1 less an overlap measure."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from boxops._backends.validation import result_shape
from boxops._dispatch import Route, Signature, checks, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._formulas.overlap import CIOU, DIOU, GIOU, Measure

Reduction: TypeAlias = Literal["none", "mean", "sum"]
_PAIRS = Signature("generalized_box_iou_loss", {"boxes1": specs.BOXES, "boxes2": specs.BOXES})


def generalized_box_iou_loss(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    reduction: Reduction = "none",
    eps: float = 0.0,
    *,
    fmt: UprightFormat = "xyxy",
) -> ArrayT:
    """1 - `generalized_box_iou` of each pair of boxes.

    An inverted box in `boxes1` costs up to 1 more, which gives it a gradient that turns it round.

    Args:
        boxes1: `(..., 4)`, the predictions.
        boxes2: `(..., 4)`, their targets. The two broadcast.
        reduction: "none", "mean" or "sum". The mean of no pairs is 0.
        eps: Added to the union and to the hull. None is needed for safety.
        fmt: The format of both.

    Returns:
        `(...)`, or with a reduction one number as an array.

    Example:
        >>> import boxops
        >>> boxops.generalized_box_iou_loss([[0, 0, 4, 4]], [[6, 0, 8, 4]]).round(2).tolist()
        [1.25]
    """
    return _loss(GIOU, boxes1, boxes2, reduction, eps, fmt)


def distance_box_iou_loss(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    reduction: Reduction = "none",
    eps: float = 0.0,
    *,
    fmt: UprightFormat = "xyxy",
) -> ArrayT:
    """1 - `distance_box_iou` of each pair of boxes.

    An inverted box in `boxes1` costs up to 1 more, which gives it a gradient that turns it round.

    Args:
        boxes1: `(..., 4)`, the predictions.
        boxes2: `(..., 4)`, their targets. The two broadcast.
        reduction: "none", "mean" or "sum". The mean of no pairs is 0.
        eps: Added to the squared diagonal of the hull. None is needed for safety.
        fmt: The format of both.

    Returns:
        `(...)`, or with a reduction one number as an array.

    Example:
        >>> import boxops
        >>> boxops.distance_box_iou_loss([[0, 0, 4, 4]], [[6, 0, 8, 4]]).round(2).tolist()
        [1.31]
    """
    return _loss(DIOU, boxes1, boxes2, reduction, eps, fmt)


def complete_box_iou_loss(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    reduction: Reduction = "none",
    eps: float = 0.0,
    *,
    fmt: UprightFormat = "xyxy",
) -> ArrayT:
    """1 - `complete_box_iou` of each pair of boxes.

    An inverted box in `boxes1` costs up to 1 more, which gives it a gradient that turns it round.

    Args:
        boxes1: `(..., 4)`, the predictions.
        boxes2: `(..., 4)`, their targets. The two broadcast.
        reduction: "none", "mean" or "sum". The mean of no pairs is 0.
        eps: Added to the divisors of the two penalties. None is needed for safety.
        fmt: The format of both.

    Returns:
        `(...)`, or with a reduction one number as an array.

    Example:
        >>> import boxops
        >>> boxops.complete_box_iou_loss([[0, 0, 4, 4]], [[6, 0, 8, 4]]).round(2).tolist()
        [1.31]
    """
    return _loss(CIOU, boxes1, boxes2, reduction, eps, fmt)


def _loss(
    measure: Measure, boxes1: Array, boxes2: Array, reduction: str, eps: float, fmt: str
) -> Array:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f'Invalid reduction {reduction!r}: it must be "none", "mean" or "sum"')
    constants = (checks.number("eps", eps, 0),)

    def loss(route: Route, first: Array, second: Array) -> Array:
        shape = result_shape(checks.leading_shape(_PAIRS.names, first, second, 1))
        pair = route.to_xyxy(first, fmt), route.to_xyxy(second, fmt)
        losses = route.backend.map_boxes(measure.loss, pair, constants, shape)
        if reduction != "none":
            losses = route.xp.sum(losses)
        if reduction == "mean":
            losses = losses / max(math.prod(shape), 1)
        return np.asarray(losses) if route.xp is np else losses  # NumPy gives scalars for no axes

    return _PAIRS.in_format(fmt).run(loss, boxes1, boxes2)
