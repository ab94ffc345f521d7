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
    """A flat array as a kernel sees it: no negative indices, and no casts that change a value."""

    def __init__(self, array):
        assert array.ndim == 1
        assert array.flags.c_contiguous
        self.array, self.size = array, np.int64(array.size)

    def __getitem__(self, index):
        assert index >= 0
        return self.array[index]

    def __setitem__(self, index, value):
        assert index >= 0
        assert getattr(value, "itemsize", 0) <= self.array.itemsize
        self.array[index] = value


class Jit:
    """The part of `cupyx.jit` that the kernels use."""

    def __init__(self):
        self.threadIdx, self.blockIdx, self.blockDim = (types.SimpleNamespace() for _ in range(3))
        self.launches = 0

    def rawkernel(self, device=False):
        return (lambda function: function) if device else lambda f: functools.partial(self._run, f)

    def _run(self, function, grid, block, arguments):
        self.launches += 1
        (blocks,), (self.blockDim.x,) = grid, block
        given = [Memory(each) if isinstance(each, np.ndarray) else each for each in arguments]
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
    cupy.empty, cupy.empty_like = rubbish, lambda like: rubbish(like.shape, like.dtype)
    ufuncs = {"unfused_multiply": np.multiply, "count_bits": np.bitwise_count}
    cupy._core = types.SimpleNamespace(create_ufunc=lambda name, *_: ufuncs[name])
    return cupy


@functools.cache
def emulated_backend(small):
    """With `small`, blocks and chunks shrink so that a few dozen boxes cross all their edges."""
    jit = Jit()
    backend = load_backend(
        "_cuda_emulated", {"cupy": numpy_as_cupy(), "cupyx": types.SimpleNamespace(jit=jit)}
    )
    backend.jit = jit
    sizes = {"BLOCK": 4, "WORDS": 2, "CHUNK": 64, "SLICE": 5, "FIRST_FAN": 4, "FAN": 3}
    for module in backend.parts.values():
        vars(module).update({k: v for k, v in sizes.items() if small and hasattr(module, k)})
    return backend
