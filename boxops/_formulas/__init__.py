"""Box arithmetic, written once and knowing no backend.

A backend calls `define` with two things of its own:

- `xp`, a namespace with `where`, `maximum`, `minimum`, `multiply`, `isnan`, `floor`, `exp`, `log`,
  `atan2` and `stop_gradient`;
- `compiled`, a decorator that makes a function callable from its kernels.

Formulas take coordinates one by one and never branch, so a value may be a scalar, a SIMD register
or a whole array. Two habits keep the backends equal. `maximum` and `minimum` may drop a NaN, so a
NaN has to reach the result by another way. A product that is then added to something goes through
`xp.multiply`, which no backend fuses with the addition.
"""

from typing import Any

from . import basics, coding, formats, labels, overlap
from .basics import Compiler, Formula


def define(xp: Any, compiled: Compiler) -> dict[str, Formula]:
    """Build every formula for one backend, by name."""
    formulas = basics.define(xp, compiled)
    for family in (overlap, formats, coding, labels):
        formulas.update(family.define(xp, compiled, formulas))
    return formulas
