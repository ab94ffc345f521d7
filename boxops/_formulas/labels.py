"""Which boxes, and which rows of ground truth, are valid."""

from .basics import is_finite
from .binding import V, vectorized, xp

MAX_CLASS = 2.0**62  # so that a class raised by 1 still fits int64


@vectorized
def in_range(x1: V, y1: V, x2: V, y2: V) -> V:
    # So that sums of areas and of squared distances stay finite. `validation` has the same limit.
    a, b = xp.multiply(x1, 4.0), xp.multiply(y1, 4.0)
    c, d = xp.multiply(x2, 4.0), xp.multiply(y2, 4.0)
    return is_finite(xp.multiply(a, a), xp.multiply(b, b), xp.multiply(c, c), xp.multiply(d, d))


@vectorized
def is_object(label: V, x1: V, y1: V, x2: V, y2: V) -> V:
    valid = in_range(x1, y1, x2, y2)
    return valid & (x1 <= x2) & (y1 <= y2) & (label == xp.floor(label)) & (label < MAX_CLASS)
