"""The cross entropy of an anchor's scores against no class at all, with one logarithm."""

import math

from numpy import float64

from .basics import at_least
from .binding import V, vectorized, xp

# As NumPy's doubles, these keep their type in every backend's copy.
MIN_PROBABILITY = float64(math.exp(-100))  # SimOTA's limit for its logs
TINY, LIFT, LOG_LIFT = float64(2.0**-600), float64(2.0**600), float64(600 * math.log(2))


@vectorized
def complement(score: V) -> V:
    return at_least(1.0 - score, MIN_PROBABILITY)


@vectorized
def with_score(total: V, product: V, score: V) -> tuple[V, V]:
    """One step in float64, from (0, 1). The entropy is `total - log(product)`."""
    product = xp.multiply(product, complement(score))
    is_tiny = product < TINY
    return xp.where(is_tiny, total + LOG_LIFT, total), xp.where(is_tiny, product * LIFT, product)
