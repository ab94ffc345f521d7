"""Where a call runs, and how its results get back to the caller's library."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy import ndarray

from boxops._backends.choice import cpu_backend
from boxops._backends.protocol import Backend
from boxops._formulas.formats import CONVERSIONS, FORMATS

T = TypeVar("T")


class Route:
    """A backend, and the namespace `xp` of its arrays.

    On a "graph" route a selection function sees no values, and gives results of fixed shape.
    `restore` takes a result's array to the caller's library and device. `scope` makes that device
    the current one, which CuPy needs.
    """

    def __init__(
        self,
        kind: Literal["cpu", "cuda", "array_api", "graph", "dask"],
        xp: Any = np,
        backend: Any = None,
        restore: Callable[[Any], Any] | None = None,
        scope: Callable[[], contextlib.AbstractContextManager[Any]] | None = None,
    ) -> None:
        self.kind, self.xp, self.restore, self.scope = kind, xp, restore, scope
        self.backend: Backend = backend or _UnimportedCpuBackend(self)

    def run(self, compute: Callable[..., T], arrays: Sequence[Any] = ()) -> T:
        """Call `compute(self, *arrays)` on the right device, and restore the arrays it returns."""
        if self.scope is None:  # most calls, for which even an empty context would be felt
            result = compute(self, *arrays)
            return (
                self.restore(result)
                if type(result) is ndarray and self.restore
                else self.restored(result)
            )
        with self.scope():
            return self.restored(compute(self, *arrays))

    def restored(self, result: Any) -> Any:
        return map_arrays(self.restore, result) if self.restore else result

    def in_scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.scope() if self.scope else contextlib.nullcontext()

    def to_xyxy(self, boxes: Any, fmt: str) -> Any:
        """Rotated boxes stay as they are."""
        if fmt == "xyxy" or fmt not in FORMATS:
            return boxes
        return self.backend.map_boxes(CONVERSIONS[fmt, "xyxy"], (boxes,), (), boxes.shape)

    def from_xyxy(self, boxes: Any, fmt: str) -> Any:
        if fmt == "xyxy":
            return boxes
        return self.backend.map_boxes(CONVERSIONS["xyxy", fmt], (boxes,), (), boxes.shape)


def map_arrays(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert the arrays in a result, which may nest them in tuples, lists and result classes."""
    if hasattr(value, "dtype"):
        return convert(value)
    if isinstance(value, tuple | list):
        parts = [map_arrays(convert, part) for part in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if getattr(value, "_holds_arrays", False):
        fields = value.__match_args__
        return type(value)(*[map_arrays(convert, getattr(value, name)) for name in fields])
    return value


class _UnimportedCpuBackend:
    """Holds the backend's place in a route, so that Numba loads only when a kernel is needed."""

    def __init__(self, route: Route) -> None:
        self._route = route

    def __getattr__(self, name: str) -> Any:
        self._route.backend = cpu_backend()
        return getattr(self._route.backend, name)


NUMPY_ROUTE = Route("cpu")
