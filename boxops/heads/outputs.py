"""A network's output arrays, as the heads hold them: batched, strided and perhaps quantised."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from boxops._dispatch import Route, Signature, checks, host_copy, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT
from boxops._dispatch.wrappers import Quantized, unwrap
from boxops.detections import Detections

RawOutput: TypeAlias = ArrayLike[ArrayT] | Quantized[ArrayT]
Result: TypeAlias = Detections[ArrayT] | Any  # the second is a list of the first, for a batch
Layout: TypeAlias = Literal["channels_first", "channels_last"]
LAYOUTS = None, "channels_first", "channels_last"

SAMPLED_ROWS, SAMPLED_IMAGES = 64, 4
_OPTIONAL = replace(specs.OUTPUT, optional=True)
_COLUMNS = "logits", "objectness", "centerness"  # after the first output, these may lack an axis


class Output:
    """A (B, N, K) view with a row for each anchor. A stored v stands for (v - zero) * scale."""

    __slots__ = "batched", "name", "scale", "values", "zero"

    def __init__(self, name: str, values: Array, batched: bool, zero: float, scale: float) -> None:
        self.name, self.values, self.batched = name, values, batched
        self.zero, self.scale = zero, scale

    def viewed(self, values: Array) -> "Output":
        return type(self)(self.name, values, self.batched, self.zero, self.scale)

    def columns(self, start: int, stop: int | None = None) -> "Output":
        values = self.values[:, :, start:stop]
        return type(self)(self.name, values, self.batched, self.zero, self.scale)

    @property
    def parts(self) -> list["Output"]:
        return [self]

    @property
    def image_count(self) -> int:
        return self.values.shape[0]

    @property
    def row_count(self) -> int:
        return self.values.shape[1]

    @property
    def width(self) -> int:
        return self.values.shape[2]

    def number(self, row: int, column: int) -> float:
        """One value of the first image."""
        return (float(self.values[0, row, column]) - self.zero) * self.scale

    def on_host(self) -> Any:
        values = host_copy(self.name, self.values)
        return (values.astype(np.result_type(values, np.float32)) - self.zero) * self.scale

    def sample(self, route: Route) -> Any:
        """NumPy rows `(S, K)` from all over the output, to tell its layout and units by."""
        images, rows = _sampled_places(*self.values.shape[:2])
        if route.xp is not np:
            images, rows = (route.xp.asarray(x, device=self.values.device) for x in (images, rows))
        taken = route.backend.take_rows(self.values, images, rows, self.zero, self.scale)
        return taken if route.xp is np else host_copy(self.name, taken)

    def error(self, expected: str, hint: str = "") -> ValueError:
        return shape_error(self.name, expected, self.values.shape[not self.batched :], hint)


class _Unseen(Output):
    """An output in a graph. It shows no values, so the checks that go by values find nothing."""

    __slots__ = ()

    def number(self, row: int, column: int) -> float:
        return math.nan

    def on_host(self) -> Any:
        return np.empty((1, 0, self.width), np.float32)

    def sample(self, route: Route) -> Any:
        return self.on_host()[0]


@functools.lru_cache(64)
def _sampled_places(images: int, count: int) -> tuple[Any, Any]:
    # Steps of the golden ratio never fall in step with the rows of a feature map.
    spread = np.arange(SAMPLED_ROWS) * 0.6180339887 % 1 * count
    rows = np.arange(count) if count <= SAMPLED_ROWS else np.unique(spread.astype(np.int64))
    images = min(images, SAMPLED_IMAGES)
    return np.repeat(np.arange(images), len(rows)), np.tile(rows, images)


def signature(head: str, *names: str, optional: tuple[str, ...] = ()) -> Signature:
    return Signature(head, dict.fromkeys(names, specs.OUTPUT) | dict.fromkeys(optional, _OPTIONAL))


def run(outputs: Signature, decode: Callable[..., Any], *given: Any) -> Any:
    """Call `decode(route, *outputs)`, with each given array as an `Output`, or None."""

    def on_outputs(route: Route, *arrays: Array) -> Any:
        read: list[Any] = [route]
        for name, source, values in zip(outputs.names, given, arrays):  # noqa: B905
            if values is None or name == "prototypes":
                read.append(None if values is None else as_output(route, name, source, values))
                continue
            if name in _COLUMNS and len(read) > 1 and values.ndim == 1 + read[1].batched:
                values = values[..., None]
            if not (batched := values.ndim == 3):
                values = _with_batch_axis(name, values)
            read.append(as_output(route, name, source, values, batched))
        return decode(*read)

    return outputs.run(on_outputs, *map(unwrap, given))


def _with_batch_axis(name: str, values: Array) -> Array:
    if values.ndim == 2:
        return values[None]
    if tuple(values.shape) == (0,):
        return values.reshape(1, 0, 4)
    hint = "; for undecoded levels, see heads.yolov8_levels and heads.yolov5_levels" * (
        values.ndim > 3
    )
    raise shape_error(name, "(rows, columns), with or without a batch axis", values.shape, hint)


def as_output(route: Route, name: str, source: Any, values: Array, batched: bool = True) -> Output:
    kind = _Unseen if route.kind == "graph" else Output
    if type(source) is Quantized:
        zero = checks.number(f"the zero point of {name}", source.zero_point, -1e18, 1e18)
        scale = checks.number(f"the scale of {name}", source.scale, 1e-37, 1e37)
        return kind(name, values, batched, zero, scale)
    xp, dtype = route.xp, values.dtype
    if dtype.kind != "f" if xp is np else not xp.isdtype(dtype, "real floating"):
        raise TypeError(
            f"{name} holds integers. If it is quantised, pass "
            "boxops.heads.Quantized(values, scale, zero_point); if not, convert it to floats"
        )
    return kind(name, values, batched, 0.0, 1.0)


def as_floats(anchors: Any) -> Any:
    """Whole-number anchors are plain pixels, not a quantised output."""
    return anchors if isinstance(anchors, Quantized) else Quantized(anchors, 1.0, 0.0)


def shape_of(output: Any) -> tuple[int, ...]:
    values = unwrap(output)
    return tuple(values.shape if hasattr(values, "shape") else host_copy("outputs", values).shape)
