"""Boxes as offsets from anchors, which is what a detector's box head learns."""

import math
from collections.abc import Sequence

from . import _checks
from ._arrays import BOXES, Array, ArrayLike, Door

# The inverse of SSD's "variances" (0.1, 0.1, 0.2, 0.2), which bring offsets near unit spread.
SSD_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
MAX_RATIO = 1e6  # no real box is this much larger than its anchor, and the result stays finite

_ENCODE = Door({"anchors": BOXES, "boxes": BOXES})
_DECODE = Door({"anchors": BOXES, "offsets": BOXES})


def encode_boxes(
    anchors: ArrayLike,
    boxes: ArrayLike,
    *,
    weights: Sequence[float] = SSD_WEIGHTS,
    max_ratio: float = MAX_RATIO,
) -> Array:
    """The offsets (dx, dy, dw, dh) that take each anchor to its box. Both broadcast as `(..., 4)`.

    dx is `weights[0]` times the shift of the centre over the anchor's width, and dw is `weights[2]`
    times the log of the ratio of the widths; dy and dh likewise. The ratio is held within
    [1 / max_ratio, max_ratio]. Inside that range `decode_boxes` undoes this, up to rounding.
    Along an axis on which an anchor is flat or inverted, its offsets are 0.
    """
    return apply(_ENCODE, "encode", anchors, boxes, encoding(weights, max_ratio))


def decode_boxes(
    anchors: ArrayLike,
    offsets: ArrayLike,
    *,
    weights: Sequence[float] = SSD_WEIGHTS,
    max_ratio: float = MAX_RATIO,
) -> Array:
    """The xyxy boxes that offsets describe: the inverse of `encode_boxes`.

    Anchors and offsets broadcast as `(..., 4)`. No side grows past `max_ratio` times its anchor's.
    """
    return apply(_DECODE, "decode", anchors, offsets, decoding(weights, max_ratio))


def encoding(weights: Sequence[float], max_ratio: float) -> tuple[float, ...]:
    """The constants of the "encode" formula."""
    max_ratio = _checks.number("max_ratio", max_ratio, 1, 1e38)  # finite in float32
    return *_weights(weights), 1 / max_ratio, max_ratio


def decoding(weights: Sequence[float], max_ratio: float) -> tuple[float, ...]:
    """The constants of the "decode" formula."""
    return *_weights(weights), math.log(_checks.number("max_ratio", max_ratio, 1))


def apply(
    door: Door, formula: str, anchors: ArrayLike, rows: ArrayLike, constants: tuple[float, ...]
) -> Array:
    """Encode or decode, with errors that use the door's names."""
    route, (anchors, rows) = door.enter(anchors, rows)
    shape = _checks.result_shape((*_checks.leading_shape(door.names, anchors, rows, 1), 4))
    return route.restore(route.backend.map_boxes(formula, (anchors, rows), constants, shape))


def _weights(weights: Sequence[float]) -> Sequence[float]:
    if weights is SSD_WEIGHTS:
        return weights
    listed = _checks.positive_numbers("weights", weights)
    if len(listed) != 4:
        raise ValueError(f"weights must be four numbers, for x, y, width and height, got {listed}")
    return listed
