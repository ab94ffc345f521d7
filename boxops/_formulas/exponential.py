"""e to the x, from operations that round alike everywhere.

The `exp` of the C library and of CUDA differ in the last bit, which would let NMS of decoded boxes
decide otherwise on a GPU. This one is within 2 ulp, and runs on all lanes at once.
"""

import math
from typing import Any

from .basics import Compiler, Formula, V

LN2_HIGH = 0.693145751953125  # so few bits that its multiples are exact in float32
LN2_LOW = 1.4286068203094173e-06
REACH = 800.0  # past this the result is 0 or infinite in float64 too


def define(xp: Any, vectorized: Compiler, known: dict[str, Formula]) -> dict[str, Formula]:
    if hasattr(xp, "exp"):  # an array library's own, which autograd knows
        return {"exp": xp.exp}
    within = known["within"]
    log2_e, ln2_low = xp.constant(1 / math.log(2)), xp.constant(LN2_LOW)
    c = tuple(xp.constant(1 / math.factorial(n)) for n in range(14))  # enough for float64

    @vectorized
    def horner(r: V, rest: V, c3: V, c2: V, c1: V, c0: V) -> V:
        rest = xp.multiply(xp.multiply(rest, r) + c3, r) + c2
        return xp.multiply(xp.multiply(rest, r) + c1, r) + c0

    @vectorized
    def exponential(x: V) -> V:
        x = within(x, -REACH, REACH)
        doublings = xp.floor(xp.multiply(x, log2_e) + 0.5)
        r = x - xp.multiply(doublings, LN2_HIGH) - xp.multiply(doublings, ln2_low)
        series = horner(r, xp.multiply(r, c[13]) + c[12], c[11], c[10], c[9], c[8])
        series = xp.by_precision(c[8], series)
        series = horner(r, horner(r, series, c[7], c[6], c[5], c[4]), c[3], c[2], c[1], c[0])
        return (series + series) * xp.power_of_two(doublings - 1.0)

    return {"exp": exponential}
