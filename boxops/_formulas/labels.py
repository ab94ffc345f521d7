"""Which rows of ground truth are valid."""

from .basics import is_finite
from .binding import V, vectorized, xp

MAX_CLASS = 2.0**62  # so that a class raised by 1 still fits int64


@vectorized
def is_object(label: V, x1: V, y1: V, x2: V, y2: V) -> V:
    finite = is_finite(x1, y1, x2, y2)
    return finite & (x1 <= x2) & (y1 <= y2) & (label == xp.floor(label)) & (label < MAX_CLASS)
