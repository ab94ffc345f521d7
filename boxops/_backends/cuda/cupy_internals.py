"""All that boxops uses of CuPy's private API: single instructions, and its Python compiler."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
from cupyx import jit

_HEADERS = "#include <cupy/carray.cuh>\n#include <cupy/math_constants.h>\n"

# These products are never fused with a sum, neither by NVRTC nor by the assembler after it.
unfused_multiply = cupy._core.create_ufunc(
    "unfused_multiply",
    (("ff->f", "out0 = __fmul_rn(in0, in1)"), ("dd->d", "out0 = __dmul_rn(in0, in1)")),
)
# Loops go by type character, and that of uint32 is "L" on Windows.
count_bits = cupy._core.create_ufunc("count_bits", ("I->i", "L->i"), "out0 = __popc(in0)")


def raw_kernel(body: Callable[..., None], parameters: Sequence[tuple[Any, int]]) -> Any:
    """`body` for parameters of these dtypes and numbers of axes. One axis means contiguous.

    A kernel of `cupyx.jit` would work its types out at every launch, at twenty times the cost.
    """
    types = jit._cuda_types
    kinds = [
        types.CArray(dtype, axes, axes == 1, False) if axes else types.Scalar(dtype)
        for dtype, axes in parameters
    ]
    made = jit._compile.transpile(body, ['extern "C"', "__global__"], "cuda", kinds, types.void)
    return cupy.RawKernel(_HEADERS + made.code, made.func_name, made.options)
