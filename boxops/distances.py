"""Boxes as distances from a point to their sides, and distances as distributions (DFL)."""

from typing import Any

import numpy as np

from . import _checks
from ._arrays import BOXES, NUMBERS, NUMPY_ROUTE, POINTS, Array, ArrayLike, Door, shape_error

_DOORS = {
    formula: [Door({"points": POINTS, rows: BOXES} | more) for more in ({}, {"strides": NUMBERS})]
    for formula, rows in (("encode_distances", "boxes"), ("decode_distances", "distances"))
}
_DISTANCES, _LOGITS = Door({"distances": BOXES}, cuda=False), Door({"logits": NUMBERS}, cuda=False)


def encode_distances(points: ArrayLike, boxes: ArrayLike, strides: ArrayLike = 1.0) -> Array:
    """The distances from each point to the left, top, right and bottom of its box, in strides.

    Points `(..., 2)`, xyxy boxes `(..., 4)` and strides, one number or one for each point,
    broadcast. A distance is negative where the point lies outside.
    """
    return _apply("encode_distances", points, boxes, strides)


def decode_distances(points: ArrayLike, distances: ArrayLike, strides: ArrayLike = 1.0) -> Array:
    """The xyxy boxes that distances describe: the inverse of `encode_distances`."""
    return _apply("decode_distances", points, distances, strides)


def dfl_targets(distances: ArrayLike, bins: int) -> Array:
    """Distances `(..., 4)` as distributions `(..., 4, bins)` over 0 to bins - 1.

    Each is shared between its two nearest bins, so that its mean is the distance, held within that
    range. Cross entropy against these targets is the distribution focal loss.
    """
    bins = _checks.count("bins", bins, 2)
    route, (distances,) = _DISTANCES.enter(distances)
    _checks.result_shape((*distances.shape, bins))
    with route.scope():
        return route.restore(route.backend.distribution_of(distances, bins))


def dfl_decode(logits: ArrayLike) -> Array:
    """Logits `(..., 4 * bins)`, side by side, as the mean distances `(..., 4)`."""
    route, (logits,) = _LOGITS.enter(logits)
    if not logits.ndim or logits.shape[-1] % 4 or logits.shape[-1] < 8:
        raise shape_error("logits", "(..., 4 * bins), with 2 or more bins", logits.shape)
    with route.scope():
        return route.restore(route.backend.distribution_mean(logits))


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


def _apply(formula: str, points: ArrayLike, rows: ArrayLike, strides: ArrayLike) -> Array:
    for_one_stride, for_many = _DOORS[formula]
    if type(strides) is float or (type(strides) is int and abs(strides) < 2**63):
        strides = float(strides)
        route, (points, rows) = for_one_stride.enter(points, rows)
    else:
        route, (points, rows, strides) = for_many.enter(points, rows, strides)
    shape = _checks.result_shape((*_checks.leading_shape(for_many.names, points, rows, 1), 4))
    with route.scope():
        cells = as_cells(route.xp, points, strides)
    return route.restore(route.backend.map_boxes(formula, (cells, rows), (), shape))
