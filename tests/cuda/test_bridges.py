"""Which path each call takes, and on which device and stream."""

import contextlib
import sys
import types
from unittest import mock

import numpy as np
import pytest

import boxops
from boxops._dispatch import convert
from boxops._dispatch import cuda as bridges
from boxops._dispatch.capabilities import CAPABILITIES

from .. import reference, samples
from ..libraries import LIBRARIES, need


@pytest.mark.parametrize(
    ("library", "device", "needs_grad", "has_cupy", "expected"),
    [
        ("numpy", "cpu", False, True, "cpu cpu cpu cpu"),
        ("torch", "cpu", False, True, "cpu cpu cpu cpu"),
        ("torch", "cpu", True, True, "array_api array_api cpu cpu"),
        ("cupy", "cuda", False, True, "cuda array_api cuda cpu"),
        ("torch", "cuda", False, True, "cuda array_api cuda cpu"),
        ("torch", "cuda", True, True, "array_api array_api cuda cpu"),
        ("torch", "cuda", False, False, "array_api array_api cpu cpu"),
        ("torch", "mps", False, True, "array_api array_api cpu cpu"),
        ("jax", "gpu", False, True, "array_api array_api cpu cpu"),
    ],
)
def test_the_backend_of_each_kind_of_array(
    monkeypatch, library, device, needs_grad, has_cupy, expected
):
    monkeypatch.setattr(bridges, "kernels", lambda: object() if has_cupy else None)
    if library == "cupy":
        array_type = need("cupy").ndarray
        found = convert.library_of(array_type.__base__.__new__(array_type))  # needs no device
    else:
        found = convert.library_of(LIBRARIES[library]().asarray(np.ones(1)))
    device = need("torch").device(device) if library == "torch" else device
    given = [types.SimpleNamespace(requires_grad=needs_grad)]
    functions = "box_iou", "dfl_decode", "nms", "soft_nms"
    assert [found.route(given, device, CAPABILITIES[f]).kind for f in functions] == expected.split()


def test_tensors_run_on_their_device_and_on_torchs_stream(torch, monkeypatch):
    """Stand-ins keep a current device and stream as the real libraries do, for a kernel to read."""
    current = {"torch": 0, "cupy": 0, "stream": None}

    @contextlib.contextmanager
    def making_current(**state):
        before = dict(current)
        current.update(state)
        yield
        current.update(before)

    def stream(source):
        return making_current(stream=source.__cuda_stream__()[1])

    cuda = types.SimpleNamespace(
        Device=lambda index: making_current(cupy=index), Stream=mock.Mock(from_external=stream)
    )
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(torch.cuda, "device", lambda device: making_current(torch=device.index))
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda device: mock.Mock(cuda_stream=70 + device.index)
    )
    monkeypatch.setattr(bridges, "kernels", lambda: types.SimpleNamespace(nms=current.copy))
    seen = bridges.TorchBridge(torch.device("cuda:1")).nms()
    assert seen == {"torch": 1, "cupy": 1, "stream": 71}
    assert current == {"torch": 0, "cupy": 0, "stream": None}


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
