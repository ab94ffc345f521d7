"""Boxes as offsets from anchors, which is what a detector's box head learns."""

from __future__ import annotations

import math
from collections.abc import Sequence

from boxops._backends.validation import result_shape
from boxops._dispatch import Route, Signature, checks, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._formulas import coding

# The inverse of SSD's "variances" (0.1, 0.1, 0.2, 0.2), which bring offsets near unit spread.
SSD_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
MAX_RATIO = 1e6  # no real box is this much larger than its anchor, and the result stays finite

_ENCODE = Signature("encode_boxes", {"anchors": specs.BOXES, "boxes": specs.BOXES})
_DECODE = Signature("decode_boxes", {"anchors": specs.BOXES, "offsets": specs.BOXES})


def encode_boxes(
    anchors: ArrayLike[ArrayT],
    boxes: ArrayLike[ArrayT],
    *,
    weights: Sequence[float] = SSD_WEIGHTS,
    max_ratio: float = MAX_RATIO,
    fmt: UprightFormat = "xyxy",
) -> ArrayT:
    """The offsets that take each anchor to its box.

    dx is `weights[0]` times the shift of the centre over the anchor's width, and dw is `weights[2]`
    times the log of the ratio of the widths; dy and dh likewise. Along an axis on which an anchor
    is flat or inverted, its offsets are 0.

    Args:
        anchors: `(..., 4)`.
        boxes: `(..., 4)`. The two broadcast.
        weights: The factors of dx, dy, dw and dh.
        max_ratio: The ratio of sizes is held within [1 / max_ratio, max_ratio]. Inside that range
            `decode_boxes` undoes this function, up to rounding.
        fmt: The format of the anchors and of the boxes.

    Returns:
        `(..., 4)` as (dx, dy, dw, dh).

    Example:
        >>> import boxops
        >>> boxops.encode_boxes([[0, 0, 10, 10]], [[1, 0, 11, 10]]).tolist()
        [[1.0, 0.0, 0.0, 0.0]]
    """
    return encode(_ENCODE.in_format(fmt), anchors, boxes, encoding(weights, max_ratio), fmt)


def decode_boxes(
    anchors: ArrayLike[ArrayT],
    offsets: ArrayLike[ArrayT],
    *,
    weights: Sequence[float] = SSD_WEIGHTS,
    max_ratio: float = MAX_RATIO,
    fmt: UprightFormat = "xyxy",
) -> ArrayT:
    """The boxes that offsets describe: the inverse of `encode_boxes`.

    Args:
        anchors: `(..., 4)`.
        offsets: `(..., 4)` as (dx, dy, dw, dh). The two broadcast.
        weights: Those that the offsets were encoded with.
        max_ratio: No side grows past so many times its anchor's.
        fmt: The format of the anchors and of the result.

    Returns:
        `(..., 4)`.

    Example:
        >>> import boxops
        >>> boxops.decode_boxes([[0, 0, 10, 10]], [[1, 0, 0, 0]]).tolist()
        [[1.0, 0.0, 11.0, 10.0]]
    """
    return decode(_DECODE.in_format(fmt), anchors, offsets, decoding(weights, max_ratio), fmt)


def encoding(weights: Sequence[float], max_ratio: float) -> tuple[float, ...]:
    """The constants of `coding.encode`."""
    max_ratio = checks.number("max_ratio", max_ratio, 1, 1e38)  # finite in float32
    return *_weights(weights), 1 / max_ratio, max_ratio


def decoding(weights: Sequence[float], max_ratio: float) -> tuple[float, ...]:
    """The constants of `coding.decode`."""
    return *_weights(weights), math.log(checks.number("max_ratio", max_ratio, 1))


def encode(
    signature: Signature, anchors: Array, boxes: Array, constants: tuple[float, ...], fmt: str
) -> Array:
    def offsets_of(route: Route, anchors: Array, boxes: Array) -> Array:
        shape = paired_shape(signature, anchors, boxes)
        pair = route.to_xyxy(anchors, fmt), route.to_xyxy(boxes, fmt)
        return route.backend.map_boxes(coding.encode, pair, constants, shape)

    return signature.run(offsets_of, anchors, boxes)


def decode(
    signature: Signature, anchors: Array, offsets: Array, constants: tuple[float, ...], fmt: str
) -> Array:
    def boxes_of(route: Route, anchors: Array, offsets: Array) -> Array:
        shape = paired_shape(signature, anchors, offsets)
        pair = route.to_xyxy(anchors, fmt), offsets
        return route.from_xyxy(route.backend.map_boxes(coding.decode, pair, constants, shape), fmt)

    return signature.run(boxes_of, anchors, offsets)


def paired_shape(signature: Signature, first: Array, rows: Array) -> tuple[int, ...]:
    """Of rows of four, one for each pair of rows that broadcasting makes."""
    if first.shape == rows.shape:
        return rows.shape
    return result_shape((*checks.leading_shape(signature.names, first, rows, 1), 4))


def _weights(weights: Sequence[float]) -> Sequence[float]:
    if weights is SSD_WEIGHTS:
        return weights
    listed = checks.positive_numbers("weights", weights)
    if len(listed) != 4:
        raise ValueError(f"weights must be four numbers, for x, y, width and height, got {listed}")
    return listed
