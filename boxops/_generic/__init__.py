"""The array API backend: the formulas on whole arrays, differentiable and traceable."""

import operator
from collections.abc import Callable
from typing import Any

from .. import _formulas
from .._formulas.overlap import MEASURES
from . import arrays

SHEAR = 0.318  # any slope that no common angle has


def _columns(boxes: Any) -> list[Any]:
    # torch.vmap has no rule for `unstack`, and the gradient of `unbind` is cheaper than of slices.
    if hasattr(boxes, "unbind"):
        return list(boxes.unbind(-1))
    return [boxes[..., column] for column in range(boxes.shape[-1])]


class _Functions:
    """The `xp` of the formulas."""

    def __init__(self, xp: Any, stop_gradient: Callable[[Any], Any]) -> None:
        if hasattr(xp, "clamp_min"):
            self.clamps = xp.clamp_min, xp.clamp_max, xp.clamp
        self.where, self.maximum, self.minimum = xp.where, xp.maximum, xp.minimum
        self.isnan, self.floor = xp.isnan, xp.floor
        self.exp, self.log, self.atan2 = xp.exp, xp.log, xp.atan2
        self.cos, self.sin, self.sqrt = xp.cos, xp.sin, xp.sqrt
        self.multiply, self.stop_gradient, self.constant = operator.mul, stop_gradient, float

    def add_eps(self, value: Any, eps: float) -> Any:
        return value + eps if eps else value  # adding 0 would still cost a pass

    def shear(self, x: Any, y: Any) -> tuple[Any, Any]:
        return x + SHEAR * y, y


class Backend:
    """Geometry in the array library `xp`. Loops that choose have no such form.

    `elementwise` is `xp` too, or the library itself where its own functions do the same for less.
    `widened` gives an array in the widest float type of its device.
    """

    def __init__(
        self,
        xp: Any,
        elementwise: Any,
        stop_gradient: Callable[[Any], Any],
        widened: Callable[[Any], Any],
    ) -> None:
        self._xp, self._widened = xp, widened
        self._formulas = _formulas.define(
            _Functions(elementwise, stop_gradient), lambda formula: formula
        )

    def map_boxes(
        self, name: str, inputs: tuple[Any, ...], constants: tuple[float, ...], shape: Any
    ) -> Any:
        columns = [column for boxes in inputs for column in _columns(boxes)]
        result = self._formulas[name](*columns, *constants)
        return self._xp.stack(result, axis=-1) if isinstance(result, tuple) else result

    def pairwise(self, name: str, boxes1: Any, boxes2: Any, eps: float, shape: Any) -> Any:
        trait = self._formulas[MEASURES[name].trait]
        first = _columns(boxes1[..., :, None, :])
        second = _columns(boxes2[..., None, :, :])
        return self._formulas[name](*first, trait(*first), *second, trait(*second), eps)

    def map_rotated(self, name: str, boxes: Any, shape: Any) -> Any:
        result = self.map_boxes(name, (self._widened(boxes),), (), shape)
        return self._xp.astype(result, boxes.dtype, copy=False)

    def rotated_overlap(
        self, name: str, fmt: str, boxes1: Any, boxes2: Any, aligned: bool, shape: Any
    ) -> Any:
        first, second = self._widened(boxes1), self._widened(boxes2)
        if not aligned:
            first, second = first[..., :, None, :], second[..., None, :, :]
        outline, epsilon = self._formulas[f"outline_of_{fmt}"], self._xp.finfo(first.dtype).eps
        result = self._formulas[f"{name}_of_outlines"](
            outline(*_columns(first)), outline(*_columns(second)), float(epsilon)
        )
        return self._xp.astype(result, boxes1.dtype, copy=False)

    def distribution_mean(self, logits: Any) -> Any:
        return arrays.distribution_mean(self._xp, logits)

    def distribution_of(self, distances: Any, bins: int) -> Any:
        return arrays.distribution_of(self._xp, distances, bins)

    def mask_bounds(self, masks: Any) -> Any:
        return arrays.mask_bounds(self._xp, masks)

    def anchor_grid(self, xs: Any, ys: Any, shapes: Any) -> Any:
        x, y = self._xp.broadcast_arrays(xs[None, :, None], ys[:, None, None])
        return self._xp.reshape(self._xp.stack([x, y, x, y], axis=-1) + shapes, (-1, 4))
