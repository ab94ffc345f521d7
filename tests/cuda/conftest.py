import contextlib
import sys

import pytest

from boxops._dispatch import cuda as bridges

from ..libraries import LIBRARIES, need


@pytest.fixture
def emulate(monkeypatch):
    """Send CPU tensors the way of CUDA tensors, into the emulated kernels."""
    need("torch")
    need("greenlet")
    from boxops._dispatch.torch import Torch

    from .emulator import emulated_backend, numpy_as_cupy

    def start(small=True):
        backend, cupy = emulated_backend(small), numpy_as_cupy()
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr(bridges, "kernels", lambda: backend)
        monkeypatch.setattr(bridges.TorchBridge, "scope", lambda _: contextlib.nullcontext())
        monkeypatch.setattr(Torch, "_has_cuda_kernels", lambda *_: True)
        monkeypatch.setattr(Torch, "numpy_views", lambda *_: None)
        library = LIBRARIES["torch"]()
        library.jit = backend.jit
        return library

    return start


@pytest.fixture(
    params=[
        pytest.param("emulated", marks=pytest.mark.slow),
        *(name for name in ("cupy", "torch-cuda") if name in LIBRARIES),
    ]
)
def cuda(request):
    """A library whose arrays go to the CUDA kernels."""
    if request.param == "emulated":
        return request.getfixturevalue("emulate")()
    return LIBRARIES[request.param]()
