"""What differs between array libraries: where their arrays can run, and how they get there."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _generic
from . import gpu
from .routes import NUMPY_ROUTE, Route, unchanged


class Library:
    """Any library that follows the array API standard."""

    is_lazy = False

    def __init__(self, name: str, xp: Any) -> None:
        self.name, self.xp, self._elementwise = name, xp, xp

    def device(self, array: Any) -> Any:
        """None stands for a device that is not settled yet."""
        return array.device

    def default_float(self) -> Any:
        return self.xp.__array_namespace_info__().default_dtypes()["real floating"]

    def stop_gradient(self, array: Any) -> Any:
        return array

    def widened(self, array: Any) -> Any:
        kinds = self.xp.__array_namespace_info__().dtypes(device=array.device)
        return self.xp.astype(array, kinds.get("float64", array.dtype), copy=False)

    def to_host(self, name: str, array: Any) -> Any:
        return np.from_dlpack(array, device="cpu")

    def from_host(self, array: Any, device: Any) -> Any:
        return self.xp.asarray(array, device=device)

    def to_backend(self, route: Route, name: str, array: Any, chooses: bool) -> Any:
        if route.xp is np:
            return self.to_host(name, array)
        return self.stop_gradient(array) if chooses else array

    def from_numpy(self, route: Route, array: Any, device: Any) -> Any:
        return array if route.xp is np else self.from_host(array, device)

    def route(self, arrays: Sequence[Any], device: Any, chooses: bool) -> Route:
        """Geometry stays in the library. A function that chooses runs on the host."""
        return self.host_route(device) if chooses else self._own_route

    def route_without_cuda(self, arrays: Sequence[Any], device: Any) -> Route:
        """For geometry that has no CUDA kernel."""
        return self.route(arrays, device, chooses=False)

    def host_route(self, device: Any) -> Route:
        return Route(np, functools.partial(self.from_host, device=device), NUMPY_ROUTE.backend)

    @functools.cached_property
    def _own_route(self) -> Route:
        return self._array_route()

    def _array_route(self) -> Route:
        backend = _generic.Backend(self.xp, self._elementwise, self.stop_gradient, self.widened)
        return Route(self.xp, unchanged, backend)

    def _traced_error(self, name: str, tracers: str) -> TypeError:
        return TypeError(
            f"{name} has no values under {tracers}, and this function makes choices that need "
            "them; call it outside the transformed function"
        )


class NumPy(Library):
    def __init__(self, default_float: Any = np.float64) -> None:
        super().__init__("numpy", np)
        self._default_float = default_float

    def device(self, array: Any) -> Any:
        return "cpu"

    def default_float(self) -> Any:
        return self._default_float

    def to_host(self, name: str, array: Any) -> Any:
        return np.asarray(array)

    def from_host(self, array: Any, device: Any) -> Any:
        return array

    def route(self, arrays: Sequence[Any], device: Any, chooses: bool) -> Route:
        return NUMPY_ROUTE


class CuPy(Library):
    def to_host(self, name: str, array: Any) -> Any:
        return array.get()

    def route(self, arrays: Sequence[Any], device: Any, chooses: bool) -> Route:
        bridge = gpu.CuPyBridge(device)
        return Route(self.xp, unchanged, bridge, bridge.scope)

    def route_without_cuda(self, arrays: Sequence[Any], device: Any) -> Route:
        return Route(self.xp, unchanged, self._own_route.backend, gpu.CuPyBridge(device).scope)


class Jax(Library):
    def device(self, array: Any) -> Any:
        devices = () if self._is_traced(array) else array.devices()
        return next(iter(devices)) if len(devices) == 1 else None

    def stop_gradient(self, array: Any) -> Any:
        return sys.modules["jax"].lax.stop_gradient(array)

    def widened(self, array: Any) -> Any:
        return array.astype(self.default_float())

    def to_host(self, name: str, array: Any) -> Any:
        if self._is_traced(array):
            array = self.stop_gradient(array)  # under jax.grad alone, this has the values
        if self._is_traced(array):
            raise self._traced_error(name, "jax.jit or jax.vmap")
        if array.dtype.kind == "V":  # bfloat16 and the like
            array = array.astype(np.float32)
        return np.asarray(array)

    def _is_traced(self, array: Any) -> bool:
        return isinstance(array, sys.modules["jax"].core.Tracer)


class Dask(Library):
    """Its chunks are taken to be NumPy's, so NumPy arrays may stand beside it in a call."""

    is_lazy = True

    def device(self, array: Any) -> Any:
        return "cpu"

    def to_host(self, name: str, array: Any) -> Any:
        return np.asarray(array)

    def to_backend(self, route: Route, name: str, array: Any, chooses: bool) -> Any:
        if route.xp is np:
            return self.to_host(name, array)
        return array.copy().compute_chunk_sizes() if chooses and np.isnan(array.size) else array

    def _array_route(self) -> Route:
        from .._lazy.backend import Backend

        route = Route(self.xp, unchanged, Backend(self.xp, self.xp, unchanged, unchanged))
        route.is_lazy = True
        return route


NUMPY = NumPy()
