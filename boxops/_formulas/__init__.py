"""Box arithmetic, written once and knowing no backend.

A backend calls `define` with two things of its own:

- `xp`, a namespace with `where`, `maximum`, `minimum`, `multiply`, `isnan`, `floor`, `sqrt`,
  `add_eps`, `stop_gradient` and `constant` (for numbers that float32 cannot hold); and either
  `exp`, `log` and `atan2`, or `power_of_two`, `exponent_of` and `by_precision` to make them from;
- `vectorized`, a decorator that makes a function callable from its kernels.

Formulas take coordinates one by one and never branch, so a value may be a scalar, a SIMD register
or a whole array. Two habits keep the backends equal. `maximum` and `minimum` may drop a NaN, so a
NaN has to reach the result by another way. A product that is then added to something goes through
`xp.multiply`, which no backend fuses with the addition.

The formulas of rotated boxes have no CUDA kernels, so they may also use tuples, loops and `abs`.
"""

from typing import Any

from . import (
    basics,
    coding,
    exponential,
    formats,
    inverses,
    labels,
    outlines,
    overlap,
    rotation,
    trigonometry,
)
from .basics import Compiler, Formula

_IN_ORDER_OF_NEED = (
    exponential,
    inverses,
    trigonometry,
    overlap,
    formats,
    coding,
    labels,
    rotation,
    outlines,
)


def define(xp: Any, vectorized: Compiler) -> dict[str, Formula]:
    """Build every formula for one backend, by name."""
    formulas = basics.define(xp, vectorized)
    for family in _IN_ORDER_OF_NEED:
        formulas.update(family.define(xp, vectorized, formulas))
    return formulas
