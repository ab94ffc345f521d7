"""All that boxops uses of CuPy's private API: ufuncs of one CUDA instruction, for kernels."""

import cupy

# These products are never fused with a sum, neither by NVRTC nor by the assembler after it.
unfused_multiply = cupy._core.create_ufunc(
    "unfused_multiply",
    (("ff->f", "out0 = __fmul_rn(in0, in1)"), ("dd->d", "out0 = __dmul_rn(in0, in1)")),
)
count_bits = cupy._core.create_ufunc("count_bits", ("I->i",), "out0 = __popc(in0)")
