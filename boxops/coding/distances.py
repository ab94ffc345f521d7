"""Boxes as distances from a point to their sides, and distances as distributions (DFL)."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from boxops._backends.validation import result_shape
from boxops._dispatch import NUMPY_ROUTE, Route, Signature, checks, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._formulas import coding

from .offsets import paired_shape

_STRIDES = replace(specs.NUMBERS, optional=True)
_ENCODE = Signature(
    "encode_distances", {"points": specs.POINTS, "boxes": specs.BOXES, "strides": _STRIDES}
)
_DECODE = Signature(
    "decode_distances", {"points": specs.POINTS, "distances": specs.BOXES, "strides": _STRIDES}
)
_DFL_TARGETS = Signature("dfl_targets", {"distances": specs.BOXES})
_DFL_DECODE = Signature("dfl_decode", {"logits": specs.NUMBERS})


def encode_distances(
    points: ArrayLike[ArrayT],
    boxes: ArrayLike[ArrayT],
    strides: float | ArrayLike[ArrayT] = 1.0,
    *,
    fmt: UprightFormat = "xyxy",
) -> ArrayT:
    """The distances from each point to the sides of its box, in strides.

    Args:
        points: `(..., 2)` as (x, y).
        boxes: `(..., 4)`. The two broadcast.
        strides: One number, or `(...)` with one for each point.
        fmt: The format of the boxes.

    Returns:
        `(..., 4)` to the left, top, right and bottom; negative where the point lies outside.

    Example:
        >>> import boxops
        >>> boxops.encode_distances([[16, 16]], [[8, 0, 40, 20]], 8).tolist()
        [[1.0, 2.0, 3.0, 0.5]]
    """
    return _apply(_ENCODE.in_format(fmt), points, boxes, strides, fmt)


def decode_distances(
    points: ArrayLike[ArrayT],
    distances: ArrayLike[ArrayT],
    strides: float | ArrayLike[ArrayT] = 1.0,
    *,
    fmt: UprightFormat = "xyxy",
) -> ArrayT:
    """The boxes that distances describe: the inverse of `encode_distances`.

    Args:
        points: `(..., 2)` as (x, y).
        distances: `(..., 4)` to the left, top, right and bottom, in strides. The two broadcast.
        strides: One number, or `(...)` with one for each point.
        fmt: The format of the result.

    Returns:
        `(..., 4)`.

    Example:
        >>> import boxops
        >>> boxops.decode_distances([[16, 16]], [[1, 2, 3, 0.5]], 8).tolist()
        [[8.0, 0.0, 40.0, 20.0]]
    """
    return _apply(_DECODE.in_format(fmt), points, distances, strides, fmt)


def dfl_targets(distances: ArrayLike[ArrayT], bins: int) -> ArrayT:
    """Distances as distributions over bins, the targets of the distribution focal loss.

    Each distance is held within [0, bins - 1] and shared between its two nearest bins, so that it
    is the distribution's mean. The loss is the cross entropy against these targets.

    Args:
        distances: `(..., 4)`, in strides.
        bins: At least 2.

    Returns:
        `(..., 4, bins)`.

    Example:
        >>> import boxops
        >>> boxops.dfl_targets([1.25, 0, 0, 0], 3)[0].tolist()
        [0.0, 0.75, 0.25]
    """
    bins = checks.count("bins", bins, 2)

    def distributions(route: Route, distances: Array) -> Array:
        result_shape((*distances.shape, bins))
        return route.backend.distribution_of(distances, bins)

    return _DFL_TARGETS.run(distributions, distances)


def dfl_decode(logits: ArrayLike[ArrayT]) -> ArrayT:
    """The mean distances of predicted distributions over bins.

    Args:
        logits: `(..., 4 * bins)`: the bins of the left side, then the top, right and bottom.

    Returns:
        `(..., 4)`, in strides.

    Example:
        >>> import boxops
        >>> boxops.dfl_decode([0.0] * 12).tolist()
        [1.0, 1.0, 1.0, 1.0]
    """

    def means(route: Route, logits: Array) -> Array:
        if not logits.ndim or logits.shape[-1] % 4 or logits.shape[-1] < 8:
            raise shape_error("logits", "(..., 4 * bins), with 2 or more bins", logits.shape)
        return route.backend.distribution_mean(logits)

    return _DFL_DECODE.run(means, logits)


def as_cells(xp: Any, points: Array, strides: Array | float) -> Array:
    """Rows of (x, y, stride, stride), which is how the formulas take points."""
    leading, shape = tuple(points.shape[:-1]), tuple(getattr(strides, "shape", ()))
    if shape not in ((), leading, (*leading, 1)):
        raise shape_error("strides", f"() or {leading}", shape)
    if xp is np:
        return NUMPY_ROUTE.backend.cells(points, strides)
    x, y = points[..., 0], points[..., 1]
    strides = xp.reshape(strides, leading) if shape else xp.zeros_like(x) + strides
    return xp.stack([x, y, strides, strides], axis=-1)


def _apply(signature: Signature, points: Array, rows: Array, strides: Array, fmt: str) -> Array:
    is_number = type(strides) is float or (type(strides) is int and abs(strides) < 2**63)
    if strides is None:
        raise TypeError("strides must hold real numbers, got None")

    def convert(route: Route, points: Array, rows: Array, each: Array) -> Array:
        shape = paired_shape(signature, points, rows)
        cells = as_cells(route.xp, points, float(strides) if is_number else each)
        if signature is _ENCODE:
            pair = cells, route.to_xyxy(rows, fmt)
            return route.backend.map_boxes(coding.encode_distances, pair, (), shape)
        boxes = route.backend.map_boxes(coding.decode_distances, (cells, rows), (), shape)
        return route.from_xyxy(boxes, fmt)

    return signature.run(convert, points, rows, None if is_number else strides)
