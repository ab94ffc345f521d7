"""Cosine and sine of degrees, exact at quarter turns, and on all lanes at once."""

import math

from .basics import within
from .binding import V, vectorized, xp

RADIANS_PER_DEGREE = math.pi / 180
# Taylor's series, from the highest term down: enough for float64 up to an eighth of a turn.
TERMS = tuple((1 / math.factorial(n), 1 / math.factorial(n + 1)) for n in range(14, -1, -2))
LAST_TERM = 1 / math.factorial(16)


@vectorized
def cosine_and_sine_near_zero(x: V) -> tuple[V, V]:
    square = x * x
    cosine, sine = square * LAST_TERM, square * (LAST_TERM / 17)
    for even, odd in TERMS[:-1]:
        cosine, sine = (even - cosine) * square, (odd - sine) * square
    return 1.0 - cosine, x - sine * x


@vectorized
def cosine_and_sine(degrees: V) -> tuple[V, V]:
    quarters = xp.floor(degrees / 90.0 + 0.5)
    rest = within(degrees - quarters * 90.0, -46.0, 46.0)
    cosine, sine = cosine_and_sine_near_zero(rest * RADIANS_PER_DEGREE)
    halves = xp.floor(quarters * 0.5)
    turned, flipped = quarters != halves * 2.0, halves != xp.floor(halves * 0.5) * 2.0
    cosine, sine = xp.where(turned, 0.0 - sine, cosine), xp.where(turned, cosine, sine)
    return xp.where(flipped, 0.0 - cosine, cosine), xp.where(flipped, 0.0 - sine, sine)
