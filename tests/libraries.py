"""Array libraries for tests, each behind the same few methods."""

import functools
import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import currently_in_test_context, reject

# A pytest plugin that runs the real CuPy with no GPU. CPU tensors then stand for CUDA ones.
ON_STAND_IN = "fakecuda" in sys.modules

NO_JIT = os.environ.get("BOXOPS_JIT") == "0"
needs_numba = pytest.mark.skipif(NO_JIT, reason="needs Numba")


def need(module):
    """Import an optional module. Without it a test is skipped, or fails where all are required."""
    if os.environ.get("BOXOPS_REQUIRE_ALL"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


@dataclass
class Library:
    name: str
    asarray: Callable
    to_numpy: Callable
    default_float: type = np.float64

    def call(self, function, *arguments, **keywords):
        """Call with NumPy arguments moved to this library, and check where the result lives."""
        result = function(*map(self.convert, arguments), **keywords)
        if isinstance(result, tuple):
            return tuple(map(self.checked, result))
        return self.checked(result)

    def needs_normal_areas(self, *boxes):
        """Pass over boxes whose float32 areas are subnormal, which CUDA takes for 0."""
        sides = [abs(x[:, 2:] - x[:, :2]) for x in boxes if x.dtype == np.float32]
        if self.name in ("cupy", "torch-cuda") and any(
            ((x > 0) & (x < 1e-18)).any() for x in sides
        ):
            reject() if currently_in_test_context() else pytest.skip("subnormal areas")

    def convert(self, value):
        if isinstance(value, list):
            return [self.convert(each) for each in value]
        return self.asarray(value) if isinstance(value, np.ndarray) else value

    def checked(self, result):
        sample = self.asarray(np.zeros(1))
        assert type(result) is type(sample)
        assert result.device == sample.device
        return self.to_numpy(result)


def _numpy():
    return Library("numpy", np.asarray, np.asarray)


def _torch():
    torch = need("torch")
    return Library("torch", lambda a: torch.from_numpy(a.copy()), torch.Tensor.numpy, np.float32)


def _autograd():
    torch = need("torch")

    def asarray(array):
        return torch.tensor(array.copy(), requires_grad=array.dtype.kind == "f")

    return Library("autograd", asarray, lambda t: t.detach().numpy(), np.float32)


def _jax():
    jax = need("jax")
    jax.config.update("jax_enable_x64", True)
    return Library("jax", jax.numpy.asarray, np.asarray)


def _strict():
    strict = need("array_api_strict")
    device = strict.Device("device1")  # not the default, so that a lost device shows

    def to_numpy(array):
        return np.from_dlpack(array.to_device(strict.Device("CPU_DEVICE")))

    return Library("strict", functools.partial(strict.asarray, device=device), to_numpy)


def _cupy():
    import cupy

    return Library("cupy", cupy.asarray, cupy.asnumpy)


@functools.cache
def _pass_tensors_for_cuda_ones():
    from boxops._dispatch.torch import Torch

    sys.modules["fakecuda"].tensors_as_cuda()
    Torch._has_cuda_kernels, Torch.numpy_views = lambda *_: True, lambda *_: None


def _torch_cuda():
    import torch

    if ON_STAND_IN:
        _pass_tensors_for_cuda_ones()

    def asarray(array):
        return torch.tensor(array.copy(), device="cpu" if ON_STAND_IN else "cuda")

    return Library("torch-cuda", asarray, lambda tensor: tensor.cpu().numpy(), np.float32)


LIBRARIES = {
    "numpy": _numpy,
    "torch": _torch,
    "autograd": _autograd,
    "jax": _jax,
    "strict": _strict,
}
if os.environ.get("BOXOPS_GPU"):
    LIBRARIES |= {"cupy": _cupy, "torch-cuda": _torch_cuda}
