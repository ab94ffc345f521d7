"""e to the x, from operations that round alike everywhere.

The `exp` of the C library and of CUDA differ in the last bit, which would let NMS of decoded boxes
decide otherwise on a GPU. This one is within 2 ulp, and runs on all lanes at once.
"""

import math

from .basics import within
from .binding import V, vectorized, xp

LN2_HIGH = 0.693145751953125  # so few bits that its multiples are exact in float32
LN2_LOW = 1.4286068203094173e-06
LOG2_E = 1 / math.log(2)
# The terms are doubled and the power of two is halved, or it would overflow before the result does.
TAYLOR = tuple(2 / math.factorial(n) for n in range(14))  # enough terms for float64
SINGLE_RANGE, DOUBLE_RANGE = (-87.5, 89.5), (-708.5, 710.5)  # whose ends give 0 and infinity


@vectorized
def horner(r: V, rest: V, c3: V, c2: V, c1: V, c0: V) -> V:
    rest = xp.multiply(xp.multiply(rest, r) + c3, r) + c2
    return xp.multiply(xp.multiply(rest, r) + c1, r) + c0


@vectorized
def exp(x: V) -> V:
    narrow = within(x, SINGLE_RANGE[0], SINGLE_RANGE[1])
    wide = within(x, DOUBLE_RANGE[0], DOUBLE_RANGE[1])
    x = xp.by_precision(narrow, wide)
    doublings = xp.floor(xp.multiply(x, LOG2_E) + 0.5)
    r = x + xp.multiply(doublings, -LN2_HIGH) + xp.multiply(doublings, -LN2_LOW)
    series = xp.multiply(r, TAYLOR[13]) + TAYLOR[12]
    series = horner(r, series, TAYLOR[11], TAYLOR[10], TAYLOR[9], TAYLOR[8])
    series = xp.by_precision(TAYLOR[8], series)
    series = horner(r, series, TAYLOR[7], TAYLOR[6], TAYLOR[5], TAYLOR[4])
    series = horner(r, series, TAYLOR[3], TAYLOR[2], TAYLOR[1], TAYLOR[0])
    # A sum, because on AMD cores lanes subtract on the multipliers, which are busy here.
    return series * xp.power_of_two(doublings + -1.0)
