"""The array API backend: the formulas on whole arrays, differentiable and traceable."""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from boxops._formulas import basics, exponential, inverses, outlines, trigonometry
from boxops._formulas.binding import Formula, bind
from boxops._formulas.overlap import Measure

from . import arrays

_ELEMENTWISE = "where", "maximum", "minimum", "isnan", "floor", "sqrt"
SHEAR = 0.318  # any slope that no common angle has


def columns_of(boxes: Any) -> list[Any]:
    # torch.vmap has no rule for `unstack`, and the gradient of `unbind` is cheaper than of slices.
    if hasattr(boxes, "unbind"):
        return list(boxes.unbind(-1))
    return [boxes[..., column] for column in range(boxes.shape[-1])]


def _bind(
    xp: Any, stop_gradient: Callable[[Any], Any], multiply: Any, own: dict[Formula, Any]
) -> tuple[Any, ...]:
    functions = SimpleNamespace(
        **{name: getattr(xp, name) for name in _ELEMENTWISE},
        multiply=multiply,
        stop_gradient=stop_gradient,
        add_eps=lambda value, eps: value + eps if eps else value,  # adding 0 would cost a pass
    )
    own = own | {
        exponential.exp: xp.exp,
        inverses.log: xp.log,
        inverses.atan2: xp.atan2,
        trigonometry.cosine_and_sine_near_zero: lambda x: (xp.cos(x), xp.sin(x)),
        outlines.shear: lambda x, y: (x + SHEAR * y, y),
    }
    if hasattr(xp, "clamp_min"):  # torch does each in one operation
        own |= {
            basics.at_least: xp.clamp_min,
            basics.at_most: xp.clamp_max,
            basics.within: xp.clamp,
        }
    return bind(functions, lambda copy: copy, own)


class ArrayApiBackend:
    """Geometry in the array library `xp`.

    `elementwise` is `xp` too, or the library itself where its own functions do the same for less.
    `widened` gives an array in the widest float type of its device. `own` has the library's
    functions for some formulas.
    """

    def __init__(
        self,
        xp: Any,
        elementwise: Any,
        stop_gradient: Callable[[Any], Any],
        widened: Callable[[Any], Any],
        multiply: Callable[[Any, Any], Any] = operator.mul,
        own: dict[Formula, Any] | None = None,
    ) -> None:
        self._xp, self._widened = xp, widened
        self._formulas = _bind(elementwise, stop_gradient, multiply, own or {})

    def formula(self, formula: Formula) -> Callable[..., Any]:
        return self._formulas[formula.index]

    def map_boxes(
        self, formula: Formula, inputs: tuple[Any, ...], constants: tuple[float, ...], shape: Any
    ) -> Any:
        columns = [column for boxes in inputs for column in columns_of(boxes)]
        result = self.formula(formula)(*columns, *constants)
        return self._xp.stack(result, axis=-1) if isinstance(result, tuple) else result

    def pairwise(self, measure: Measure, boxes1: Any, boxes2: Any, eps: float, shape: Any) -> Any:
        per_box = self.formula(measure.per_box)
        first = columns_of(boxes1[..., :, None, :])
        second = columns_of(boxes2[..., None, :, :])
        return self.formula(measure.formula)(
            *first, per_box(*first), *second, per_box(*second), eps
        )

    def map_rotated(self, formula: Formula, boxes: Any, shape: Any) -> Any:
        result = self.map_boxes(formula, (self._widened(boxes),), (), shape)
        return self._xp.astype(result, boxes.dtype, copy=False)

    def rotated_overlap(
        self, measure: Measure, fmt: str, boxes1: Any, boxes2: Any, aligned: bool, shape: Any
    ) -> Any:
        if not aligned:
            boxes1, boxes2 = boxes1[..., :, None, :], boxes2[..., None, :, :]
        first, second = self.outline(boxes1, fmt), self.outline(boxes2, fmt)
        return self.outline_overlap(measure.name, first, second, boxes1.dtype)

    def outline(self, boxes: Any, fmt: str) -> Any:
        return self.formula(outlines.OUTLINES[fmt])(*columns_of(self._widened(boxes)))

    def outline_overlap(self, metric: str, first: Any, second: Any, dtype: Any) -> Any:
        epsilon = float(self._xp.finfo(first[0].dtype).eps)
        result = self.formula(outlines.OVERLAPS[metric, outlines.OUTLINE])(first, second, epsilon)
        return self._xp.astype(result, dtype, copy=False)

    def distribution_mean(self, logits: Any) -> Any:
        return arrays.distribution_mean(self._xp, logits)

    def distribution_of(self, distances: Any, bins: int) -> Any:
        return arrays.distribution_of(self._xp, distances, bins)

    def mask_bounds(self, masks: Any) -> Any:
        return arrays.mask_bounds(self._xp, masks)

    def anchor_grid(self, xs: Any, ys: Any, shapes: Any) -> Any:
        x, y = self._xp.broadcast_arrays(xs[None, :, None], ys[:, None, None])
        return self._xp.reshape(self._xp.stack([x, y, x, y], axis=-1) + shapes, (-1, 4))
