"""Which path each call takes, and on which device and stream."""

import os
import subprocess
import sys
import types

import numpy as np
import pytest

import boxops
from boxops._dispatch import convert
from boxops._dispatch import cuda as bridges
from boxops._dispatch.capabilities import CAPABILITIES
from boxops._dispatch.libraries import CuPy

from .. import calls, reference, samples
from ..libraries import LIBRARIES, ON_STAND_IN, need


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
@pytest.mark.skipif(ON_STAND_IN, reason="there CPU tensors pass for CUDA ones")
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
    given = [types.SimpleNamespace(requires_grad=needs_grad, committed=True, sharding=None)]
    functions = "box_iou", "dfl_decode", "nms", "soft_nms"
    assert [found.route(given, device, CAPABILITIES[f]).kind for f in functions] == expected.split()


@pytest.mark.parametrize("version", ["13.6.0", "14.0.1", "14.1.0"])
def test_an_old_cupy_is_not_used(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(__version__=version))
    monkeypatch.setattr(bridges, "kernels", bridges.kernels.__wrapped__)
    assert bridges.kernels() is None
    with pytest.raises(ImportError, match=f"CuPy 14.2 or later, and found {version}"):
        CuPy("cupy", np).route([], None, CAPABILITIES["nms"])


def test_warmup_names_a_device_that_it_does_not_know():
    with pytest.raises(ValueError, match=r"device must be .* got 'tpu'"):
        boxops.warmup(only=[], device="tpu")


def only(name):
    return pytest.mark.parametrize("cuda", LIBRARIES.keys() & {name}, indirect=True)


@only("cupy")
@pytest.mark.parametrize("function", [boxops.box_iou, boxops.nms, boxops.soft_nms])
def test_bfloat16_is_computed_in_float32(cuda, function):
    given = calls.arguments(function, lambda array: array.astype(need("ml_dtypes").bfloat16))
    wide = [x.astype(np.float32) if isinstance(x, np.ndarray) else x for x in given]
    results = calls.parts(cuda.call(function, *given)), calls.parts(function(*wide))
    for part, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(part, expected, strict=True)


@only("torch-cuda")
@pytest.mark.parametrize("function", calls.ALL)
def test_tensors_take_no_memory_from_cupy(cuda, function):
    with need("cupy").cuda.using_allocator(lambda size: pytest.fail(f"{size} bytes")):
        cuda.call(function, *calls.ALL[function])


@only("torch-cuda")
def test_torch_owns_the_results_and_views_are_read_in_place(cuda, random):
    table = np.c_[random.random(9), samples.boxes(random, 9)]
    given = cuda.asarray(table)
    for boxes, rows in (given[2:, 1:], table[2:, 1:]), (given[4:5, 1:], table[4:5, 1:]):
        areas = boxops.box_area(boxes)
        assert areas.untyped_storage().resizable()  # memory from another library is not
        assert areas.tolist() == boxops.box_area(rows).tolist()


@only("torch-cuda")
def test_tensors_run_on_torchs_stream(cuda, driver, torch, monkeypatch):
    boxes = cuda.asarray(np.ones((2, 4)))
    for handle in 77, 78:
        monkeypatch.setattr(torch.cuda.current_stream(), "cuda_stream", handle)
        boxops.box_area(boxes)
        assert driver.launches[-1][3] == handle
    assert need("cupy").cuda.get_current_stream().ptr == 0


@only("torch-cuda")
def test_torchs_default_stream_is_not_taken_for_the_threads_own(cuda, driver):
    program = (
        "import fakecuda, boxops, numpy; from tests.libraries import LIBRARIES;"
        "LIBRARIES['torch-cuda']().call(boxops.box_area, numpy.ones((2, 4)));"
        "assert fakecuda.launches[-1][3] == 1"  # cudaStreamLegacy
    )
    variables = os.environ | {"CUPY_CUDA_PER_THREAD_DEFAULT_STREAM": "1"}
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)


if "torch-cuda" in LIBRARIES and not ON_STAND_IN:

    def test_a_side_stream_needs_no_waiting(torch, random):
        boxes, scores = samples.boxes(random, 5000), random.random(5000)
        with torch.cuda.stream(torch.cuda.Stream()):
            given = torch.tensor(boxes, device="cuda"), torch.tensor(scores, device="cuda")
            torch.cuda._sleep(10**8)  # a kernel on another stream would run ahead of the copy
            kept = boxops.nms(given[0].clone(), given[1], 0.5).tolist()
        assert kept == reference.nms(boxes, scores, 0.5)

    def test_geometry_can_be_captured_in_a_graph(torch):
        boxes, graph = torch.ones(3, 4, device="cuda"), torch.cuda.CUDAGraph()
        boxops.box_iou(boxes, boxes)
        with torch.cuda.graph(graph):
            overlap = boxops.box_iou(boxes, boxes)
        boxes[:, :2] = 0
        graph.replay()
        assert (overlap == 1).all()

    @pytest.mark.parametrize("count", [32_768, 32_769, 1_000_000])
    def test_large_inputs_give_the_cpus_indices(random, count):
        boxes = samples.boxes(random, count, extent=10 * count**0.5)
        arguments = boxes, random.integers(0, 999, count), 0.5
        assert np.array_equal(
            LIBRARIES["cupy"]().call(boxops.nms, *arguments), boxops.nms(*arguments)
        )
