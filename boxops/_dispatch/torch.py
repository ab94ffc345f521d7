"""What is particular to torch: autograd, its transforms and its devices."""

from collections.abc import Sequence
from typing import Any

import array_api_compat.torch
import numpy as np
import torch

from . import cuda, torch_internals
from .capabilities import Capability
from .libraries import Library
from .route import Route
from .torch_losses import LossBackend


class Torch(Library):
    def __init__(self) -> None:
        super().__init__("torch", array_api_compat.torch, torch)
        self.cpu_route = Route("cpu", restore=torch.from_numpy)
        backend = LossBackend(self.xp, torch, self.stop_gradient, self.widened)
        self._loss_route = Route("array_api", self.xp, backend)

    def default_float(self) -> Any:
        return torch.get_default_dtype()

    def stop_gradient(self, array: Any) -> Any:
        return array.detach()

    def widened(self, array: Any) -> Any:
        return array if array.is_mps else array.double()

    def arange(self, size: Any, device: Any) -> Any:
        return torch.arange(size, device=device)  # the standard's wrapper would compare the size

    def to_host(self, name: str, array: Any) -> Any:
        if torch.jit.is_tracing():
            raise self._traced_error(name, "torch.jit.trace", ", or use torch.export (dynamo=True)")
        if array.is_meta or torch_internals.is_fake(array):
            raise self._traced_error(name, "torch.export or on the meta device")
        if array.layout != torch.strided or array.is_quantized:
            raise TypeError(f"{name} is a sparse or quantized tensor; make it a plain one first")
        if array.is_floating_point() and array.itemsize < 4:
            array = array.float()  # NumPy has no bfloat16, and widens float16 slowly
        if not torch_internals.are_transforms_active():
            return array.numpy(force=True)
        with torch_internals.without_transforms():
            values = torch.func.debug_unwrap(array)
            if values.ndim != array.ndim:
                raise self._traced_error(name, "torch.vmap")
            return values.numpy(force=True)

    def from_host(self, array: Any, device: Any) -> Any:
        return torch.as_tensor(array, device=device)

    def route(self, arrays: Sequence[Any], device: Any, capability: Capability) -> Route:
        needs_values = capability.needs_values
        if not needs_values:
            if torch.compiler.is_compiling() or torch_internals.is_recording():
                return self.array_route
            if torch.is_grad_enabled() and any(each.requires_grad for each in arrays):
                return self._loss_route if device.type == "cpu" else self.array_route
        if not self._has_cuda_kernels(device):
            if device.type == "cpu":
                return self.cpu_route
        elif capability.cuda and not torch_internals.is_recording():
            return Route("cuda", self.xp, cuda.TorchBridge(device))
        return super().route(arrays, device, capability)

    def _has_cuda_kernels(self, device: Any) -> bool:
        return device.type == "cuda" and not torch.version.hip and cuda.kernels() is not None

    def numpy_views(self, values: Sequence[Any], needs_values: bool) -> tuple[Any, ...] | None:
        if torch_internals.is_recording():
            return None
        views = []
        for value in values:
            if value is not None:
                if type(value) is not torch.Tensor or not value.is_cpu:
                    return None
                if value.requires_grad:
                    if not needs_values:
                        return None
                    value = value.detach()
                try:
                    value = value.numpy()
                except (RuntimeError, TypeError):  # bfloat16, sparse or negated: see `to_host`
                    return None
            views.append(value)
        is_double = torch.get_default_dtype() is torch.float64
        return self.cpu_route, views, np.float64 if is_double else np.float32


TORCH = Torch()  # made on import, which `torch.compile` runs instead of tracing
