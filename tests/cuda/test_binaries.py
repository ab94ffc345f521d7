"""Every kernel builds with NVRTC, which needs no GPU, and holds only the arithmetic it should."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ..libraries import need

DECIDING = {"compare", "best_objects", "best_anchors", "force_pairs", "apply_thresholds"}


def transpile_all(dtype):
    """Each kernel of the warm-up, whose launch code runs on NumPy arrays of zeros."""
    cupy, _ = need("cupy"), need("cupyx.jit")
    need("greenlet")
    from .emulator import load_backend, numpy_as_cupy

    made = []

    def record(body, parameters):
        made.append(raw_kernel(body, parameters))
        return keep_one if body.__name__ == "decide" else lambda *_: None

    def keep_one(grid, block, arguments):  # or the kernels after NMS would have nothing to do
        arguments[-1][1:] = 1

    with warnings.catch_warnings(action="error"):  # none may reach a caller
        backend, arrays = load_backend("_cuda_compiled", {}), numpy_as_cupy()
        compiler = backend.parts["compiler"]
        raw_kernel, arrays.empty = compiler.raw_kernel, np.zeros
        compiler.raw_kernel = record
        arrays.__dict__.update(ldexp=cupy.ldexp, fmin=cupy.fmin, fmax=cupy.fmax)
        for real in dtype, np.float64:
            compiler._formulas(real)
        for name, module in backend.parts.items():
            module.cupy = cupy if name == "cupy_internals" else arrays
        backend.compile_all(np.dtype(dtype), [dtype])
    return made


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
    program = nvrtc.createProgram(result.code, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*options, *(f"-I{folder}" for folder in folders)])
        return nvrtc.getPTX(program).decode(), nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.slow
def test_every_kernel_builds(dtype):
    from .emulator import PACKAGE

    results = transpile_all(dtype)
    written = {
        name
        for file in PACKAGE.glob("*.py")
        for name in re.findall(r"@kernel\ndef _(\w+)", file.read_text())
    }
    assert {result.name for result in results} == written >= DECIDING
    with ThreadPoolExecutor(2) as pool:
        for result, (ptx, binary) in zip(results, pool.map(build, results), strict=True):
            assert binary.startswith(b"\x7fELF")
            if dtype == np.float32 and result.name != "sum_background":
                assert ".f64" not in ptx, result.code
            if result.name in DECIDING:
                # The assembler may still fuse a product that has no rounding mode of its own.
                assert not re.search(
                    r"\b(fma\.|mad\.\S*f\d\d|mul(\.ftz)?\.f\d\d|div\.(approx|full))", ptx
                )
                assert re.search(r"mul\.rn", ptx)


@pytest.mark.parametrize("character", "IL")
def test_bits_are_counted_in_the_uint32_of_each_platform(character):
    rules = need("cupyx.jit._cuda_typerules")
    ufunc = need("boxops._backends.cuda.cupy_internals").count_bits
    assert rules.guess_routine(ufunc, (np.dtype(character),), None, "cuda")
