"""Runs CUDA kernels and their launch code on the CPU, with NumPy in the place of CuPy.

Each thread of a block is a greenlet that runs up to the next barrier. Their order is shuffled
anew at every barrier and fresh memory holds rubbish, so that races and unset values show.
"""

import functools
import importlib.util
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
from greenlet import getcurrent, greenlet

import boxops
from boxops._dispatch import NUMPY_ROUTE

from ..libraries import Library

PACKAGE = Path(boxops.__file__).parent / "_backends/cuda"
_random = np.random.default_rng(0)


def load_backend(alias, modules):
    """A private copy of the CUDA backend, imported while `modules` stand in for the real ones."""
    name = f"boxops._backends.{alias}"
    spec = importlib.util.spec_from_file_location(name, PACKAGE / "__init__.py")
    with mock.patch.dict(sys.modules, modules):
        sys.modules[name] = backend = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(backend)
        backend.parts = {
            key.removeprefix(f"{name}."): module
            for key, module in sys.modules.items()
            if key.startswith(f"{name}.")
        }
    return backend


def rubbish(shape, dtype):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = _random.integers(0, 256, array.nbytes, np.uint8)
    return array


class Memory:
    """An array as a kernel sees it: no negative indices, and no casts that change a value."""

    def __init__(self, array):
        assert array.ndim == 3 or array.flags.c_contiguous
        self.array, self.size = array, np.int64(array.size)

    def __getitem__(self, index):
        assert (min(index) if type(index) is tuple else index) >= 0
        return self.array[index]

    def __setitem__(self, index, value):
        assert index >= 0
        assert getattr(value, "itemsize", 0) <= self.array.itemsize
        self.array[index] = value


class Jit:
    """The part of `cupyx.jit` that the kernels use."""

    def __init__(self):
        self.threadIdx, self.blockIdx, self.blockDim = (types.SimpleNamespace() for _ in range(3))

    def rawkernel(self, device):
        return lambda function: function

    def run(self, function, parameters, grid, block, arguments):
        (blocks,), (self.blockDim.x,) = grid, block
        given = [
            Memory(each) if axes else dtype.type(each)
            for each, (dtype, axes) in zip(arguments, parameters, strict=True)
        ]
        with np.errstate(all="ignore"):
            for self.blockIdx.x in _random.permutation(blocks):
                self._run_block(functools.partial(function, *given))

    def _run_block(self, work):
        self._shared = {}
        threads = [greenlet(work) for _ in range(self.blockDim.x)]
        for thread in threads:
            thread.gr_context = getcurrent().gr_context  # holds NumPy's error state
        while not threads[0].dead:
            stops = set()
            for self.threadIdx.x in _random.permutation(len(threads)):
                stops.add(threads[self.threadIdx.x].switch())
            assert len(stops) == 1, "the threads of a block must all reach the same barrier"

    def syncthreads(self):
        getcurrent().parent.switch(sys._getframe(1).f_lineno)

    def shared_memory(self, dtype, size):
        caller = sys._getframe(1)
        place = caller.f_code, caller.f_lasti
        if place not in self._shared:
            self._shared[place] = Memory(rubbish(size, dtype))
        return self._shared[place]

    def atomic_or(self, memory, index, value):
        memory[index] |= value

    def atomic_xor(self, memory, index, value):
        memory[index] ^= value


def numpy_as_cupy():
    cupy = types.ModuleType("cupy")
    cupy.__getattr__ = functools.partial(getattr, np)
    cupy.empty, cupy.asnumpy = rubbish, np.array
    cupy.cuda = types.SimpleNamespace(UnownedMemory=object)
    ufuncs = {"unfused_multiply": np.multiply, "count_bits": np.bitwise_count}
    cupy._core = types.SimpleNamespace(create_ufunc=lambda name, *_: ufuncs[name])
    return cupy


@functools.cache
def emulated_backend():
    """Blocks and chunks shrink so that a few dozen boxes cross all their edges."""
    jit = Jit()
    backend = load_backend(
        "_cuda_emulated", {"cupy": numpy_as_cupy(), "cupyx": types.SimpleNamespace(jit=jit)}
    )
    backend.parts["compiler"].raw_kernel = lambda *made: functools.partial(jit.run, *made)
    sizes = {"BLOCK": 4, "WORDS": 2, "CHUNK": 64, "SLICE": 5, "FIRST_FAN": 4, "FAN": 3}
    for module in backend.parts.values():
        vars(module).update({k: v for k, v in sizes.items() if hasattr(module, k)})
    return backend


class Emulated(Library):
    """NumPy arrays, which go to the emulated kernels for the length of a call."""

    def __init__(self):
        super().__init__("emulated", np.ascontiguousarray, np.asarray)

    def call(self, function, *arguments, **keywords):
        backend = emulated_backend()
        backend.converted = NUMPY_ROUTE.backend.converted
        with mock.patch.multiple(NUMPY_ROUTE, kind="cuda", backend=backend):
            return super().call(function, *arguments, **keywords)
