"""Cosine and sine of degrees, exact at quarter turns, and on all lanes at once."""

import math
from typing import Any

from .basics import Compiler, Formula, V


def define(xp: Any, vectorized: Compiler, known: dict[str, Formula]) -> dict[str, Formula]:
    within = known["within"]
    radians_per_degree = xp.constant(math.pi / 180)
    # Taylor's series, from the highest term down: enough for float64 up to an eighth of a turn.
    terms = tuple((1 / math.factorial(n), 1 / math.factorial(n + 1)) for n in range(14, -1, -2))
    last_term = 1 / math.factorial(16)

    @vectorized
    def by_series(x: V) -> tuple[V, V]:
        square = x * x
        cosine, sine = square * last_term, square * (last_term / 17)
        for even, odd in terms[:-1]:
            cosine, sine = (even - cosine) * square, (odd - sine) * square
        return 1.0 - cosine, x - sine * x

    near_zero = (lambda x: (xp.cos(x), xp.sin(x))) if hasattr(xp, "cos") else by_series

    @vectorized
    def cosine_and_sine(degrees: V) -> tuple[V, V]:
        quarters = xp.floor(degrees / 90.0 + 0.5)
        rest = within(degrees - quarters * 90.0, -46.0, 46.0)
        cosine, sine = near_zero(rest * radians_per_degree)
        halves = xp.floor(quarters * 0.5)
        turned, flipped = quarters != halves * 2.0, halves != xp.floor(halves * 0.5) * 2.0
        cosine, sine = xp.where(turned, 0.0 - sine, cosine), xp.where(turned, cosine, sine)
        return xp.where(flipped, 0.0 - cosine, cosine), xp.where(flipped, 0.0 - sine, sine)

    return {"cosine_and_sine": cosine_and_sine}
