"""Calling the CUDA backend with CuPy arrays or CUDA tensors, on their device and stream."""

import contextlib
import functools
import importlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from boxops._backends import threadpool

from .route import map_arrays

OLDEST_CUPY = 14, 2
_TAKE_STRIDES = "screen", "take_rows"  # the other functions need contiguous arrays
_SETTINGS = {int, float, str, type(None)}  # most arguments, which need no search for arrays


@functools.cache
def kernels() -> Any:
    """The CUDA backend, or None if CuPy is not installed or too old."""
    with threadpool.importing:
        try:
            version = importlib.import_module("cupy").__version__
        except ImportError:
            return None
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_CUPY:
            return None
        return importlib.import_module("boxops._backends.cuda")


def needed_kernels() -> Any:
    if (backend := kernels()) is None:
        found = getattr(sys.modules.get("cupy"), "__version__", "none")
        raise ImportError(
            f"on a GPU, boxops needs CuPy {OLDEST_CUPY[0]}.{OLDEST_CUPY[1]} or later, and found "
            f'{found}; install "boxops[cuda13]" or "boxops[cuda12]"'
        )
    return backend


def warm_up(device: Any, dtypes: Sequence[str]) -> None:
    """Compile the kernels for a device, which CuPy's arrays and tensors share."""
    name = f"cuda:{device.id}" if hasattr(device, "id") else str(device)
    if name == "cpu":
        return
    if not (found := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise ValueError(f'device must be "cpu", "cuda" or like "cuda:1", got {device!r}')
    backend = needed_kernels()
    with sys.modules["cupy"].cuda.Device(found[1] and int(found[1])):
        for dtype in dtypes:
            backend.compile_all(np.dtype(dtype), dtypes)


def without_bfloat16(name: str, array: Any) -> Any:
    """A CuPy array in a dtype that NumPy knows."""
    if array.dtype.kind != "V":
        return array
    if array.dtype.name != "bfloat16":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    with array.device:  # it is the upper half of a float32
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


class CuPyBridge:
    """Has the functions of the CUDA backend, for the arrays of one device.

    NumPy arrays pass in both directions as they are.
    """

    def __init__(self, device: Any) -> None:
        self._device, self._kernels = device, needed_kernels()
        self._cupy = sys.modules["cupy"]

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self._cupy.cuda.Device(self._device.id)  # it has a current stream for each device

    def strided_view(self, array: Any) -> Any:
        return array

    def view(self, array: Any) -> Any:
        array = self.strided_view(array)
        return array if array.flags.c_contiguous else array.copy(order="C")

    def wrap(self, array: Any) -> Any:
        return array

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self._kernels, name)
        view = self.strided_view if name in _TAKE_STRIDES else self.view

        def call(*arguments: Any) -> Any:
            with self.scope():
                given = [x if type(x) in _SETTINGS else map_arrays(view, x) for x in arguments]
                return map_arrays(self.wrap, function(*given))

        return call


class TorchBridge(CuPyBridge):
    """CuPy works on torch's stream and in torch's memory, so nothing has to wait or be copied."""

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        torch, cuda = sys.modules["torch"], self._cupy.cuda
        handle = torch.cuda.current_stream(self._device).cuda_stream
        with (
            torch.cuda.device(self._device),
            cuda.Device(self._device.index) as card,
            self._kernels.foreign.stream(card.id, handle),
            cuda.using_allocator(self._allocate),
        ):
            yield

    def _allocate(self, size: int) -> Any:
        torch = sys.modules["torch"]
        return self._pointer(torch.empty(size, dtype=torch.uint8, device=self._device))

    def _pointer(self, tensor: Any, offset: int = 0) -> Any:
        storage = tensor.untyped_storage()
        return self._kernels.foreign.borrowed(storage, storage.data_ptr(), storage.nbytes(), offset)

    def strided_view(self, array: Any) -> Any:
        if isinstance(array, np.ndarray | np.generic):
            return array
        dtype = _numpy_dtype(array.dtype)
        if not array.numel():  # there is no memory to share
            return self._cupy.empty(tuple(array.shape), dtype)
        array, size = array.resolve_neg(), dtype.itemsize
        pointer = self._pointer(array, array.storage_offset() * size)
        strides = None if array.is_contiguous() else [size * step for step in array.stride()]
        return self._cupy.ndarray(array.shape, dtype, pointer, strides)

    def wrap(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            return array
        torch, memory, size = sys.modules["torch"], array.data.mem, array.itemsize
        dtype = _torch_dtype(array.dtype)
        if not array.size:
            return torch.empty(array.shape, dtype=dtype, device=self._device)
        offset, steps = (array.data.ptr - memory.ptr) // size, [n // size for n in array.strides]
        tensor = torch.empty(0, dtype=dtype, device=self._device)
        return tensor.set_(memory.owner, offset, array.shape, steps)


@functools.cache
def _numpy_dtype(dtype: Any) -> Any:
    return np.dtype(str(dtype).removeprefix("torch."))


@functools.cache
def _torch_dtype(dtype: Any) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
