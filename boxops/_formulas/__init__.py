"""Box arithmetic, written once and knowing no backend.

Formulas take coordinates one by one and never branch, so a value may be a scalar, a SIMD register
or a whole array. Each backend makes its own copies of them with `binding.bind`.

Two habits keep the backends equal. `xp.maximum` and `xp.minimum` may drop a NaN, so a NaN has to
reach the result by another way. A product that is then added to something goes through
`xp.multiply`, which no backend fuses with the addition.

The formulas of rotated boxes have no CUDA kernels, so they may also use tuples, loops and `abs`.
"""

from . import basics, coding, entropy, exponential, formats, labels, outlines, overlap, warps

# These import the rest, so that `bind` sees every formula.
__all__ = [
    "basics",
    "coding",
    "entropy",
    "exponential",
    "formats",
    "labels",
    "outlines",
    "overlap",
    "warps",
]
