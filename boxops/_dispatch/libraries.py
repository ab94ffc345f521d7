"""What differs between array libraries: where their arrays can run, and how they get there."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxops._backends import threadpool
from boxops._backends.array_api import ArrayApiBackend

from . import cuda
from .capabilities import Capability
from .route import NUMPY_ROUTE, Route


class Library:
    """Any library that follows the array API standard."""

    def __init__(self, name: str, xp: Any, elementwise: Any = None) -> None:
        self.name, self.xp = name, xp
        backend = ArrayApiBackend(xp, elementwise or xp, self.stop_gradient, self.widened)
        self.array_route = Route("array_api", xp, backend)

    def device(self, array: Any) -> Any:
        """None stands for a device that is not fixed yet."""
        return array.device

    def default_float(self) -> Any:
        return self.xp.__array_namespace_info__().default_dtypes()["real floating"]

    def available(self, dtype: Any) -> Any:
        """The dtype, or the narrower one that the library has in its place."""
        return dtype

    def stop_gradient(self, array: Any) -> Any:
        return array

    def widened(self, array: Any) -> Any:
        kinds = self.xp.__array_namespace_info__().dtypes(device=array.device)
        return self.xp.astype(array, kinds.get("float64", array.dtype), copy=False)

    def readable(self, name: str, array: Any) -> Any:
        """The array, in a dtype that the library's namespace knows."""
        return array

    def scope(self, device: Any) -> contextlib.AbstractContextManager[Any]:
        """Makes the device the current one, where the library's own operations need that."""
        return contextlib.nullcontext()

    def arange(self, size: Any, device: Any) -> Any:
        return self.xp.arange(size, device=device)

    def to_host(self, name: str, array: Any) -> Any:
        return np.from_dlpack(array, device="cpu")

    def from_host(self, array: Any, device: Any) -> Any:
        return self.xp.asarray(array, device=device)

    def to_backend(self, route: Route, name: str, array: Any, capability: Capability) -> Any:
        if route.xp is np:
            return self.to_host(name, array)
        return self.stop_gradient(array) if capability.needs_values else array

    def from_numpy(self, route: Route, array: Any, device: Any) -> Any:
        return array if route.xp is np else self.from_host(array, device)

    def route(self, arrays: Sequence[Any], device: Any, capability: Capability) -> Route:
        """Geometry stays in the library. A selection function runs on the host."""
        return self.host_route(device) if capability.needs_values else self.array_route

    def host_route(self, device: Any) -> Route:
        return Route("cpu", restore=functools.partial(self.from_host, device=device))

    def numpy_views(self, values: Sequence[Any], needs_values: bool) -> tuple[Any, ...] | None:
        """If NumPy can stand in for all values: the route, their views, and the default float."""
        return None

    def _traced_error(self, name: str, tracers: str, hint: str = "") -> TypeError:
        return TypeError(
            f"{name} has no values under {tracers}, and this function selects by "
            f"value; call it outside the transformed function{hint}"
        )


class NumPy(Library):
    def __init__(self, default_float: Any = np.float64) -> None:
        self.name, self.xp, self._default_float = "numpy", np, default_float

    def device(self, array: Any) -> Any:
        return "cpu"

    def default_float(self) -> Any:
        return self._default_float

    def widened(self, array: Any) -> Any:
        return array.astype(np.float64)

    def to_host(self, name: str, array: Any) -> Any:
        return np.asarray(array)

    def from_host(self, array: Any, device: Any) -> Any:
        return array

    def route(self, arrays: Sequence[Any], device: Any, capability: Capability) -> Route:
        return NUMPY_ROUTE


class Unsupported(NumPy):
    """A library whose tensors can be read, for drawing and for settings, but not given back."""

    def __init__(self, name: str) -> None:
        self.name = name

    def error(self, name: str) -> TypeError:
        return TypeError(
            f"{name} is a {self.name} tensor, which boxops cannot give back or differentiate; "
            f"pass numpy.asarray({name}) if you need no gradient, and otherwise use torch or JAX"
        )


class CuPy(Library):
    def readable(self, name: str, array: Any) -> Any:
        return cuda.without_bfloat16(name, array)

    def scope(self, device: Any) -> contextlib.AbstractContextManager[Any]:
        return cuda.CuPyBridge(device).scope()

    def to_host(self, name: str, array: Any) -> Any:
        return array.get()

    def route(self, arrays: Sequence[Any], device: Any, capability: Capability) -> Route:
        bridge = cuda.CuPyBridge(device)
        route = (
            Route("cuda", self.xp, bridge)
            if capability.cuda
            else super().route(arrays, device, capability)
        )
        return Route(route.kind, route.xp, route.backend, route.restore, bridge.scope)


class Dask(Library):
    """Its chunks are taken to be NumPy's, so NumPy arrays may stand beside it in a call."""

    def __init__(self, name: str, xp: Any) -> None:
        with threadpool.importing:
            from boxops._backends.dask.backend import DaskBackend

        self.name, self.xp = name, xp
        self.array_route = Route("dask", xp, DaskBackend(xp, xp, self.stop_gradient, self.widened))

    def device(self, array: Any) -> Any:
        return "cpu"

    def to_host(self, name: str, array: Any) -> Any:
        return np.asarray(array.compute())

    def to_backend(self, route: Route, name: str, array: Any, capability: Capability) -> Any:
        if route.xp is np:
            return self.to_host(name, array)
        is_unknown = capability.needs_values and np.isnan(array.size)
        return array.copy().compute_chunk_sizes() if is_unknown else array

    def route(self, arrays: Sequence[Any], device: Any, capability: Capability) -> Route:
        return self.array_route if capability.lazy else super().route(arrays, device, capability)


NUMPY = NumPy()
