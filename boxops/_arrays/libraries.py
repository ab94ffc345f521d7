"""What differs between array libraries: where their arrays can run, and how they get there."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _generic, _threads
from . import gpu

_NO_SCOPE = contextlib.nullcontext()


def _unchanged(array: Any) -> Any:
    return array


def _anywhere() -> contextlib.AbstractContextManager[None]:
    return _NO_SCOPE


class Route:
    """Where a call runs: a backend, the namespace of its arrays, and the way back for results."""

    def __init__(
        self,
        xp: Any,
        restore: Callable[[Any], Any],
        backend: Any,
        scope: Callable[[], Any] = _anywhere,
    ) -> None:
        """Operations in `xp` go inside `scope()`, as CuPy runs them on the current device only."""
        self.xp, self.restore, self.scope, self.is_lazy = xp, restore, scope, False
        self.backend: Any = _Unimported(self, backend) if isinstance(backend, str) else backend

    @property
    def has_kernels(self) -> bool:
        return not isinstance(self.backend, _generic.Backend)


class _Unimported:
    """Holds a backend's place in a route, so that Numba loads only when a kernel is needed."""

    def __init__(self, route: Route, module: str) -> None:
        self._route, self._module = route, module

    def __getattr__(self, name: str) -> Any:
        with _threads.importing:
            self._route.backend = importlib.import_module(self._module)
        return getattr(self._route.backend, name)


NUMPY_ROUTE = Route(np, _unchanged, "boxops._cpu")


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
        return Route(self.xp, _unchanged, backend)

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
        return Route(self.xp, _unchanged, bridge, bridge.scope)

    def route_without_cuda(self, arrays: Sequence[Any], device: Any) -> Route:
        return Route(self.xp, _unchanged, self._own_route.backend, gpu.CuPyBridge(device).scope)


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

        route = Route(self.xp, _unchanged, Backend(self.xp, self.xp, _unchanged, _unchanged))
        route.is_lazy = True
        return route


class Torch(Library):
    def __init__(self) -> None:
        import array_api_compat.torch
        import torch

        super().__init__("torch", array_api_compat.torch)
        self._torch = self._elementwise = torch
        names = [
            "float16",
            "float32",
            "float64",
            "int8",
            "int16",
            "int32",
            "int64",
            "uint8",
            "bool",
        ]
        self._viewable = {getattr(torch, name) for name in names}
        self.cpu_route = Route(np, torch.from_numpy, "boxops._cpu")

    def default_float(self) -> Any:
        return self._torch.get_default_dtype()

    def host_float(self) -> Any:
        """What integers become, as a NumPy type."""
        return np.float64 if self._torch.get_default_dtype() is self._torch.float64 else np.float32

    def stop_gradient(self, array: Any) -> Any:
        return array.detach()

    def widened(self, array: Any) -> Any:
        return array if array.is_mps else array.double()

    def to_host(self, name: str, array: Any) -> Any:
        torch = self._torch
        if torch.jit.is_tracing():
            raise self._traced_error(name, "torch.jit.trace")
        if array.is_meta or isinstance(array, torch._subclasses.FakeTensor):
            raise self._traced_error(name, "torch.export or on the meta device")
        if array.layout != torch.strided or array.is_quantized:
            raise TypeError(f"{name} is a sparse or quantized tensor; make it a plain one first")
        if array.is_floating_point() and array.itemsize < 4:
            array = array.float()  # NumPy has no bfloat16, and widens float16 slowly
        if not torch._C._are_functorch_transforms_active():
            return array.numpy(force=True)
        with torch._C._DisableFuncTorch():
            values = torch.func.debug_unwrap(array)
            if values.ndim != array.ndim:
                raise self._traced_error(name, "torch.vmap")
            return values.numpy(force=True)

    def from_host(self, array: Any, device: Any) -> Any:
        return self._torch.as_tensor(array, device=device)

    def route(self, arrays: Sequence[Any], device: Any, chooses: bool) -> Route:
        if self._has_cuda_kernels(device):
            if not self._is_recorded(() if chooses else arrays):
                return Route(self.xp, _unchanged, gpu.TorchBridge(device))
        elif device.type == "cpu" and (chooses or not self._is_recorded(arrays)):
            return self.cpu_route
        return super().route(arrays, device, chooses)

    def route_without_cuda(self, arrays: Sequence[Any], device: Any) -> Route:
        on_gpu = self._has_cuda_kernels(device)
        return self._own_route if on_gpu else self.route(arrays, device, chooses=False)

    def _has_cuda_kernels(self, device: Any) -> bool:
        return device.type == "cuda" and not self._torch.version.hip and gpu.kernels() is not None

    def plain_views(self, values: Sequence[Any], chooses: bool) -> list[Any]:
        """NumPy views, if all are CPU tensors that autograd and the transforms leave alone."""
        if self._is_recorded(()):
            return []
        views, tensor = [], self._torch.Tensor
        for value in values:
            if type(value) is not tensor or not value.is_cpu or value.dtype not in self._viewable:
                return []
            if value.requires_grad:
                if not chooses:
                    return []
                value = value.detach()
            try:
                views.append(value.numpy())
            except (RuntimeError, TypeError):  # sparse or negated, which the long way explains
                return []
        return views

    def _is_recorded(self, tensors: Sequence[Any]) -> bool:
        """Whether torch has to see the operations on these tensors."""
        torch = self._torch
        return (
            torch._C._is_tracing()
            or torch._C._are_functorch_transforms_active()
            or torch._C._len_torch_dispatch_stack() > 0
            or torch.autograd.forward_ad._current_level >= 0
            or (
                bool(tensors)
                and torch.is_grad_enabled()
                and any(each.requires_grad for each in tensors)
            )
        )


class CompilingTorch(Torch):
    """Torch while `torch.compile` reads the code: made afresh, as it cannot follow caches."""

    def route(self, arrays: Sequence[Any], device: Any, chooses: bool) -> Route:
        return self._array_route()

    def route_without_cuda(self, arrays: Sequence[Any], device: Any) -> Route:
        return self._array_route()


def is_compiling() -> bool:
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and compiler.is_compiling()


NUMPY = NumPy()

_by_type: dict[type, Library | None] = {}
_by_name: dict[str, Library] = {"numpy": NUMPY}


def library_of(value: Any) -> Library | None:
    """None for a list, a DataFrame or anything else that takes on the library of its company."""
    kind = type(value)
    if kind not in _by_type:
        library = _classify(value)
        _by_type[kind] = library and _by_name.setdefault(library.name, library)
    return _by_type[kind]


def _classify(value: Any) -> Library | None:
    import array_api_compat as compat

    if isinstance(value, np.ndarray):
        return NUMPY
    if compat.is_torch_array(value):
        return Torch()
    if isinstance(value, np.generic) or not compat.is_array_api_obj(value):
        return None
    xp = compat.array_namespace(value)
    if compat.is_cupy_namespace(xp):
        return CuPy("cupy", xp)
    if compat.is_dask_namespace(xp):
        return Dask("dask", xp)
    if compat.is_jax_namespace(xp):
        return Jax("jax", xp)
    return Library(xp.__name__.removeprefix("array_api_compat.").partition(".")[0], xp)
