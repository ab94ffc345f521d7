"""Every kernel builds with NVRTC, which needs no GPU, and holds only the arithmetic it should."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from boxops._formulas import basics, coding, warps
from boxops._formulas.formats import CONVERSIONS
from boxops._formulas.overlap import MEASURES

from ..libraries import need

DECIDING = {"compare", "best_objects", "best_anchors", "force_pairs", "apply_thresholds"}


def launch_everything(backend, dtype):
    boxes, labels = np.ones((2, 4), dtype), np.ones((1, 2, 5), dtype)
    for pair in ("xyxy", "cxcywh"), ("cxcywh", "yxyx"), ("xywh", "cxcywh"):
        backend.map_boxes(CONVERSIONS[pair], (boxes,), (), (2, 4))
    for formula in basics.area, basics.area_of_sizes:
        backend.map_boxes(formula, (boxes,), (), (2,))
    backend.map_boxes(basics.clip, (boxes,), (1.0,) * 2, (2, 4))
    backend.map_boxes(coding.encode, (boxes, boxes), (1.0,) * 6, (2, 4))
    backend.map_boxes(coding.decode, (boxes, boxes), (1.0,) * 5, (2, 4))
    for formula in MEASURES.values():
        backend.pairwise(formula, boxes, boxes, 0.0, (2, 2))
        backend.map_boxes(formula.aligned, (boxes, boxes), (0.0,), (2,))
    backend.are_objects(labels)
    backend.max_iou(boxes, labels, 0.5, 0.5, True)
    backend.map_boxes(coding.encode_distances, (boxes, boxes), (), (2, 4))
    backend.anchor_grid(boxes[0], boxes[0], boxes)
    backend.map_boxes(basics.rescale, (boxes,), (1.0,) * 4, (2, 4))
    backend.map_boxes(basics.rescale_and_clip, (boxes,), (1.0,) * 6, (2, 4))
    for formula, count in (warps.divided, 2), (warps.affine, 6), (warps.perspective, 9):
        backend.map_boxes(formula, (boxes,), (1.0,) * count, (2, 4))
    backend.map_boxes(coding.decode_distances, (boxes, boxes), (), (2, 4))
    for metric in "iou", "diou", "ios":
        backend.nms(boxes, np.ones(2, dtype), None, 0.5, 0.0, 2, metric)
    backend.targets(boxes, labels, 0.5, (1.0,) * 6)
    backend.detections(np.ones((1, 2, 2), dtype), boxes[None], 0.5, 0.1)


def transpile_all(dtype):
    """The CUDA source of each kernel, for the argument types that its launch code gives it."""
    cupy, jit = need("cupy"), need("cupyx.jit")
    need("greenlet")
    from .emulator import load_backend, numpy_as_cupy

    sources = {}

    def record(kernel, grid, block, arguments):
        kinds = [
            jit._cuda_types.CArray(each.dtype, each.ndim, True, True)
            if isinstance(each, np.ndarray)
            else jit._cuda_types.Scalar(each.dtype)
            for each in arguments
        ]
        result = jit._compile.transpile(
            kernel._func, ['extern "C"', "__global__"], "cuda", kinds, jit._cuda_types.void
        )
        sources[result.code] = result

    with warnings.catch_warnings(action="error"):  # none may reach a caller
        backend, arrays = load_backend("_cuda_compiled", {}), numpy_as_cupy()
        arrays.__dict__.update(ldexp=cupy.ldexp, fmin=cupy.fmin, fmax=cupy.fmax)
        backend.parts["compiler"]._formulas(dtype)
        for module in backend.parts.values():
            module.cupy = arrays
        with mock.patch.object(jit._interface._JitRawKernel, "__call__", record):
            launch_everything(backend, dtype)
    return list(sources.values())


def build(result):
    """The PTX and the binary, with the options and headers that CuPy would use."""
    cupy, nvrtc = need("cupy"), need("cupy_backends.cuda.libs.nvrtc")
    headers = Path(cupy.__file__).parent / "_core/include"
    toolkit = need("cuda.pathfinder").find_nvidia_header_directory("cudart")
    folders = (
        headers,
        *(headers / "cupy/_cccl" / name for name in ("libcudacxx", "cub", "thrust")),
        toolkit,
    )
    options = "-arch=sm_90", "-ftz=true", "--device-as-default-execution-space", *result.options
    program = nvrtc.createProgram('#include "cupy/carray.cuh"\n' + result.code, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*options, *(f"-I{folder}" for folder in folders)])
        return nvrtc.getPTX(program).decode(), nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


def test_every_kernel_builds(dtype):
    from .emulator import PACKAGE

    results = transpile_all(dtype)
    written = {
        name
        for file in PACKAGE.glob("*.py")
        for name in re.findall(r"@kernel\ndef _(\w+)", file.read_text())
    }
    assert {result.func_name for result in results} == written >= DECIDING
    with ThreadPoolExecutor(2) as pool:
        for result, (ptx, binary) in zip(results, pool.map(build, results), strict=True):
            assert binary.startswith(b"\x7fELF")
            if dtype == np.float32:
                assert ".f64" not in ptx, result.code
            if result.func_name in DECIDING:
                # The assembler may still fuse a product that has no rounding mode of its own.
                assert not re.search(
                    r"\b(fma\.|mad\.\S*f\d\d|mul(\.ftz)?\.f\d\d|div\.(approx|full))", ptx
                )
                assert re.search(r"mul\.rn", ptx)
