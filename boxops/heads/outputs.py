"""A network's output arrays, as the heads hold them: batched, strided and perhaps quantised."""

from __future__ import annotations

from typing import Any, TypeAlias

from boxops._dispatch import Route, Signature, checks, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike
from boxops._dispatch.wrappers import Quantized, unwrap

COLUMNS = "logits", "objectness", "centerness"


Head: TypeAlias = ArrayLike[Any] | Quantized


class Output:
    """A (B, N, K) view with a row for each anchor, and what its stored values stand for."""

    __slots__ = "batched", "name", "scale", "values", "zero"

    def __init__(self, name: str, values: Array, batched: bool, zero: float, scale: float) -> None:
        self.name, self.values, self.batched = name, values, batched
        self.zero, self.scale = zero, scale

    def viewed(self, values: Array) -> Output:
        return Output(self.name, values, self.batched, self.zero, self.scale)

    def columns(self, start: int, stop: int | None = None) -> Output:
        return self.viewed(self.values[:, :, start:stop])

    def meaning(self, xp: Any, stored: Array) -> Array:
        """Some of the stored values as floats."""
        if stored.dtype != xp.float32 and stored.dtype != xp.float64:
            stored = xp.astype(stored, xp.float32)
        return (stored - self.zero) * self.scale if self.zero or self.scale != 1 else stored

    def number(self, *index: int) -> float:
        return (float(self.values[index]) - self.zero) * self.scale

    def error(self, expected: str, hint: str = "") -> ValueError:
        return shape_error(self.name, expected, self.values.shape[not self.batched :], hint)


def enter(**given: ArrayLike[Any] | Quantized) -> tuple[Route, list[Output]]:
    """Outputs of shape (N, K) or (B, N, K). Those named in `COLUMNS` may lack the last axis."""
    stored = map(unwrap, given.values())
    route, arrays = Signature("select", dict.fromkeys(given, specs.OUTPUT)).prepare([*stored])
    outputs: list[Output] = []
    for (name, source), values in zip(given.items(), arrays, strict=True):
        if outputs and values.ndim == 1 + outputs[0].batched and name in COLUMNS:
            values = values[..., None]
        if tuple(values.shape) == (0,):
            values = values.reshape(0, 4)
        if values.ndim not in (2, 3):
            raise shape_error(name, "(rows, columns), with or without a batch axis", values.shape)
        zero, scale = 0.0, 1.0
        if type(source) is Quantized:
            zero = checks.number(f"the zero point of {name}", source.zero_point, -1e18, 1e18)
            scale = checks.number(f"the scale of {name}", source.scale, 1e-37, 1e37)
        elif values.dtype not in (route.xp.float32, route.xp.float16, route.xp.float64):
            raise TypeError(
                f"{name} holds integers. If it is quantised, pass "
                "boxops.heads.Quantized(values, scale, zero_point); if not, convert it to floats"
            )
        batched = values.ndim == 3
        outputs.append(Output(name, values if batched else values[None], batched, zero, scale))
    return route, outputs


def as_floats(anchors: ArrayLike[Any]) -> Head:
    """Whole-number anchors are plain pixels, not a quantised output."""
    return anchors if isinstance(anchors, Quantized) else Quantized(anchors, 1.0, 0.0)
