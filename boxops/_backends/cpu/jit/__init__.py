"""Compiling kernels with Numba: signatures, the disk cache and SIMD."""
