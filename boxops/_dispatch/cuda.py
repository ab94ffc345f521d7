"""Calling the CUDA backend with CuPy arrays or CUDA tensors, on their device and stream."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from boxops._backends import threadpool

from .route import map_arrays


@functools.cache
def kernels() -> Any:
    """The CUDA backend, or None if CuPy is not installed."""
    with threadpool.importing:
        try:
            importlib.import_module("cupy")
        except ImportError:
            return None
        return importlib.import_module("boxops._backends.cuda")


class CuPyBridge:
    """Has the functions of the CUDA backend, for the arrays of one device."""

    def __init__(self, device: Any) -> None:
        self._device = device

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        import cupy

        return cupy.cuda.Device(self._device.id)  # CuPy keeps a current stream for each device

    def view(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else array.copy(order="C")

    def wrap(self, array: Any) -> Any:
        return array

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(kernels(), name)

        def call(*arguments: Any) -> Any:
            with self.scope():
                return map_arrays(self.wrap, function(*map_arrays(self.view, arguments)))

        return call


class _Stream:
    """A torch stream under the CUDA stream protocol, which only recent versions of torch speak."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._stream.cuda_stream


class TorchBridge(CuPyBridge):
    """Shares memory through DLPack. With both libraries on one stream, nothing has to wait."""

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        import cupy
        import torch

        stream = _Stream(torch.cuda.current_stream(self._device))
        with (
            torch.cuda.device(self._device),
            cupy.cuda.Device(self._device.index),
            cupy.cuda.Stream.from_external(stream),
        ):
            yield

    def view(self, array: Any) -> Any:
        import cupy

        if array.numel() == 0:  # there is no memory to share
            return cupy.empty(tuple(array.shape), str(array.dtype).removeprefix("torch."))
        return cupy.from_dlpack(array.detach().resolve_neg().contiguous())

    def wrap(self, array: Any) -> Any:
        import torch

        if array.size == 0:
            return torch.empty(
                array.shape, dtype=getattr(torch, array.dtype.name), device=self._device
            )
        return torch.from_dlpack(array)
