"""Boxes as distances from a point to their sides, and distances as distributions (DFL)."""

from typing import Any

from . import _checks
from ._arrays import BOXES, NUMBERS, POINTS, Array, ArrayLike, Door, shape_error
from ._arrays.libraries import is_compiling
from ._formulas.activations import distribution_mean

_ENCODE = Door({"points": POINTS, "boxes": BOXES, "strides": NUMBERS})
_DECODE = Door({"points": POINTS, "distances": BOXES, "strides": NUMBERS})
_DISTANCES, _LOGITS = Door({"distances": BOXES}), Door({"logits": NUMBERS})


def encode_distances(points: ArrayLike, boxes: ArrayLike, strides: ArrayLike = 1.0) -> Array:
    """The distances from each point to the left, top, right and bottom of its box, in strides.

    Points `(..., 2)`, xyxy boxes `(..., 4)` and strides, one number or one for each point,
    broadcast. A distance is negative where the point lies outside.
    """
    return _apply(_ENCODE, "encode_distances", points, boxes, strides)


def decode_distances(points: ArrayLike, distances: ArrayLike, strides: ArrayLike = 1.0) -> Array:
    """The xyxy boxes that distances describe: the inverse of `encode_distances`."""
    return _apply(_DECODE, "decode_distances", points, distances, strides)


def dfl_targets(distances: ArrayLike, bins: int) -> Array:
    """Distances `(..., 4)` as distributions `(..., 4, bins)` over 0 to bins - 1.

    Each is shared between its two nearest bins, so that its mean is the distance, held within that
    range. Cross entropy against these targets is the distribution focal loss.
    """
    bins = _checks.count("bins", bins, 2)
    route, (distances,) = _DISTANCES.enter(distances)
    _checks.result_shape((*distances.shape, bins))
    xp = route.xp
    with route.scope():
        held = xp.clip(distances, 0, bins - 1)
        lower = xp.floor(xp.where(held == bins - 1, held - 1, held))[..., None]
        upper_share, zero = held[..., None] - lower, lower - lower
        steps = xp.stack([step - lower[..., 0] for step in range(bins)], axis=-1)
        return route.restore(
            xp.where(steps == 0, 1 - upper_share, xp.where(steps == 1, upper_share, zero))
        )


def dfl_decode(logits: ArrayLike) -> Array:
    """Logits `(..., 4 * bins)`, side by side, as the mean distances `(..., 4)`."""
    route, (logits,) = _LOGITS.enter(logits)
    if not logits.ndim or logits.shape[-1] % 4 or logits.shape[-1] < 8:
        raise shape_error("logits", "(..., 4 * bins), with 2 or more bins", logits.shape)
    with route.scope():
        return route.restore(distribution_mean(route.xp, logits))


def as_cells(xp: Any, points: Array, strides: Array) -> Array:
    """Rows of (x, y, stride, stride), which is how the formulas take points."""
    if tuple(strides.shape) == (*points.shape[:-1], 1):
        strides = strides[..., 0]
    if tuple(strides.shape) not in ((), tuple(points.shape[:-1])):
        raise shape_error("strides", f"() or {tuple(points.shape[:-1])}", strides.shape)
    strides = xp.broadcast_to(strides, points.shape[:-1])
    return xp.stack([points[..., 0], points[..., 1], strides, strides], axis=-1)


def _apply(
    door: Door, formula: str, points: ArrayLike, rows: ArrayLike, strides: ArrayLike
) -> Array:
    if isinstance(strides, int | float) and is_compiling():  # it cannot follow a number to NumPy
        strides = points.new_full((), strides)
    route, (points, rows, strides) = door.enter(points, rows, strides)
    shape = _checks.result_shape((*_checks.leading_shape(door.names, points, rows, 1), 4))
    with route.scope():
        cells = as_cells(route.xp, points, strides)
    return route.restore(route.backend.map_boxes(formula, (cells, rows), (), shape))
