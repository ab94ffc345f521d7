"""Which path each call takes, and on which device and stream."""

import contextlib
import re
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import boxops
from boxops import _generic
from boxops._arrays import Door, gpu, lookup

from .. import calls, reference, samples
from ..libraries import LIBRARIES, need

MANUAL = Path(__file__).parents[2] / "docs/backends.md"


def documented_paths():
    rows = re.findall(r"^\| (.+) \| (\w[\w ]*) \| (\w[\w ]*) \|$", MANUAL.read_text("utf-8"), re.M)
    return {arrays: paths for arrays, *paths in rows}


def path_of(route, on_host):
    if isinstance(route.backend, gpu.CuPyBridge):
        return "CUDA"
    if isinstance(route.backend, _generic.Backend):
        return "array API"
    return "Numba" if on_host else "Numba on the host"


@pytest.mark.parametrize(
    ("arrays", "library", "device", "needs_grad", "has_cupy"),
    [
        ("NumPy", "numpy", "cpu", False, True),
        ("CPU tensors", "torch", "cpu", False, True),
        ("CPU tensors that need grad", "torch", "cpu", True, True),
        ("CuPy", "cupy", "cuda", False, True),
        ("CUDA tensors", "torch", "cuda", False, True),
        ("CUDA tensors that need grad", "torch", "cuda", True, True),
        ("CUDA tensors without CuPy", "torch", "cuda", False, False),
        ("tensors on MPS and other devices", "torch", "mps", False, True),
        ("JAX and other libraries", "jax", "gpu", False, True),
    ],
)
def test_the_support_table(monkeypatch, arrays, library, device, needs_grad, has_cupy):
    monkeypatch.setattr(gpu, "kernels", lambda: object() if has_cupy else None)
    on_host = device == "cpu"
    if library == "cupy":
        array_type = need("cupy").ndarray
        found = lookup.library_of(array_type.__base__.__new__(array_type))  # needs no device
    else:
        found = lookup.library_of(LIBRARIES[library]().asarray(np.ones(1)))
    device = need("torch").device(device) if library == "torch" else device
    given = [types.SimpleNamespace(requires_grad=needs_grad)]
    paths = [path_of(found.route(given, device, chooses), on_host) for chooses in (False, True)]
    assert paths == documented_paths()[arrays]


@pytest.mark.parametrize("function", calls.BASIC)
def test_each_function_is_listed_under_its_column(function):
    with mock.patch.object(Door, "enter", autospec=True, side_effect=Door.enter) as enter:
        function(*calls.arguments(function, np.ndarray.tolist))
    listed = MANUAL.read_text("utf-8").partition("functions that choose are")[2].partition(".")[0]
    on_host = MANUAL.read_text("utf-8").partition("Sequential variants (")[2].partition(")")[0]
    no_cuda = MANUAL.read_text("utf-8").partition("have no CUDA kernels")[0].rpartition("\n\n")[2]
    door, name = enter.call_args_list[0][0][0], f"`{function.__name__}`"
    assert (door._chooses, not door._cuda) == (
        name in listed + on_host,
        name in on_host + no_cuda,
    )


def test_tensors_run_on_their_device_and_on_torchs_stream(torch, monkeypatch):
    events = []

    @contextlib.contextmanager
    def entered(*what):
        events.append(what)
        yield
        events.append("left")

    def stream(source):
        return entered("stream", source.__cuda_stream__())

    cuda = types.SimpleNamespace(
        Device=lambda index: entered("cupy", index), Stream=mock.Mock(from_external=stream)
    )
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(torch.cuda, "device", lambda device: entered("torch", device.index))
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda device: mock.Mock(cuda_stream=70 + device.index)
    )
    monkeypatch.setattr(gpu, "kernels", lambda: mock.Mock(nms=lambda: events.append("nms")))
    gpu.TorchBridge(torch.device("cuda:1")).nms()
    assert events == [("torch", 1), ("cupy", 1), ("stream", (0, 71)), "nms", *["left"] * 3]


if "torch-cuda" in LIBRARIES:

    def test_a_side_stream_needs_no_waiting(torch, random):
        boxes, scores = samples.boxes(random, 5000), random.random(5000)
        with torch.cuda.stream(torch.cuda.Stream()):
            given = torch.tensor(boxes, device="cuda"), torch.tensor(scores, device="cuda")
            torch.cuda._sleep(10**8)  # a kernel on another stream would run ahead of the copy
            kept = boxops.nms(given[0].clone(), given[1], 0.5).tolist()
        assert kept == reference.nms(boxes, scores, 0.5)

    @pytest.mark.parametrize("count", [2047, 2048, 2049, 32_768, 32_769, 1_000_000])
    def test_large_inputs_give_the_cpus_indices(random, count):
        boxes = samples.boxes(random, count, extent=10 * count**0.5)
        arguments = boxes, random.integers(0, 999, count), 0.5
        assert np.array_equal(
            LIBRARIES["cupy"]().call(boxops.nms, *arguments), boxops.nms(*arguments)
        )
