import contextlib
import sys

import pytest

from boxops._arrays import gpu, tensors

from ..libraries import LIBRARIES, need


@pytest.fixture
def emulate(monkeypatch):
    """Send CPU tensors the way of CUDA tensors, into the emulated kernels."""
    need("torch")
    need("greenlet")
    from .emulator import emulated_backend, numpy_as_cupy

    def start(small=True):
        backend, cupy = emulated_backend(small), numpy_as_cupy()
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr(gpu, "kernels", lambda: backend)
        monkeypatch.setattr(gpu.TorchBridge, "scope", lambda _: contextlib.nullcontext())
        monkeypatch.setattr(tensors.Torch, "_has_cuda_kernels", lambda *_: True)
        monkeypatch.setattr(tensors.Torch, "plain_views", lambda *_: [])
        library = LIBRARIES["torch"]()
        library.jit = backend.jit
        return library

    return start


@pytest.fixture(
    params=["emulated", *(name for name in ("cupy", "torch-cuda") if name in LIBRARIES)]
)
def cuda(request):
    """A library whose arrays go to the CUDA kernels."""
    if request.param == "emulated":
        return request.getfixturevalue("emulate")()
    return LIBRARIES[request.param]()
