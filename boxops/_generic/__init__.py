"""The array API backend: the formulas on whole arrays, differentiable and traceable."""

import operator
from collections.abc import Callable
from typing import Any

from .. import _formulas
from .._formulas.overlap import MEASURES


def _columns(boxes: Any) -> list[Any]:
    # torch.vmap has no rule for `unstack`, and the gradient of `unbind` is cheaper than of slices.
    return list(boxes.unbind(-1)) if hasattr(boxes, "unbind") else [boxes[..., i] for i in range(4)]


class _Functions:
    """The `xp` of the formulas."""

    def __init__(self, xp: Any, stop_gradient: Callable[[Any], Any]) -> None:
        if hasattr(xp, "clamp_min"):
            self.clamps = xp.clamp_min, xp.clamp_max
        self.where, self.maximum, self.minimum = xp.where, xp.maximum, xp.minimum
        self.isnan, self.floor = xp.isnan, xp.floor
        self.exp, self.log, self.atan2 = xp.exp, xp.log, xp.atan2
        self.multiply, self.stop_gradient, self.constant = operator.mul, stop_gradient, float

    def add_eps(self, value: Any, eps: float) -> Any:
        return value + eps if eps else value  # adding 0 would still cost a pass


class Backend:
    """Geometry in the array library `xp`. Loops that choose have no such form.

    `elementwise` is `xp` too, or the library itself where its own functions do the same for less.
    """

    def __init__(self, xp: Any, elementwise: Any, stop_gradient: Callable[[Any], Any]) -> None:
        self._xp = xp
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

    def anchor_grid(self, xs: Any, ys: Any, shapes: Any) -> Any:
        x, y = self._xp.broadcast_arrays(xs[None, :, None], ys[:, None, None])
        return self._xp.reshape(self._xp.stack([x, y, x, y], axis=-1) + shapes, (-1, 4))
