"""What is particular to torch: autograd, its transforms and its devices."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import gpu
from .libraries import Library
from .routes import Route, unchanged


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
                return Route(self.xp, unchanged, gpu.TorchBridge(device))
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
