"""Boxes under the matrices that warp images, and as fractions of an image."""

import math

from .basics import at_least, at_most, ordered
from .binding import Box, V, vectorized, xp

UNBOUNDED = math.nan


@vectorized
def multiplied(x1: V, y1: V, x2: V, y2: V, width: V, height: V) -> Box:
    return x1 * width, y1 * height, x2 * width, y2 * height


@vectorized
def divided(x1: V, y1: V, x2: V, y2: V, width: V, height: V) -> Box:
    # A product with the reciprocal would not bring the image's edge to exactly 1.
    return x1 / width, y1 / height, x2 / width, y2 / height


@vectorized
def inverted_like(start: V, end: V, low: V, high: V) -> tuple[V, V]:
    # So that an inverted box, which is empty, does not become an object.
    return xp.where(end < start, high, low), xp.where(end < start, low, high)


@vectorized
def linear_range(x1: V, y1: V, x2: V, y2: V, a: V, b: V, c: V) -> tuple[V, V]:
    x1, y1, x2, y2 = ordered(
        xp.multiply(x1, a), xp.multiply(y1, b), xp.multiply(x2, a), xp.multiply(y2, b)
    )
    return x1 + y1 + c, x2 + y2 + c


@vectorized
def affine(x1: V, y1: V, x2: V, y2: V, a: V, b: V, c: V, d: V, e: V, f: V) -> Box:
    left, right = linear_range(x1, y1, x2, y2, a, b, c)
    top, bottom = linear_range(x1, y1, x2, y2, d, e, f)
    left, right = inverted_like(x1, x2, left, right)
    top, bottom = inverted_like(y1, y2, top, bottom)
    return left, top, right, bottom


@vectorized
def at_corners(x1: V, y1: V, x2: V, y2: V, a: V, b: V, c: V) -> Box:
    x1, y1, x2, y2 = xp.multiply(x1, a), xp.multiply(y1, b), xp.multiply(x2, a), xp.multiply(y2, b)
    return x1 + y1 + c, x2 + y1 + c, x2 + y2 + c, x1 + y2 + c


@vectorized
def corner_range(p: V, q: V, r: V, s: V, bounded: V) -> tuple[V, V]:
    low, high = at_most(at_most(p, q), at_most(r, s)), at_least(at_least(p, q), at_least(r, s))
    return xp.where(bounded, low, UNBOUNDED), xp.where(bounded, high, UNBOUNDED)


# fmt: off
@vectorized
def perspective(x1: V, y1: V, x2: V, y2: V,
                a: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V, i: V) -> Box:
    t, u, v, w = at_corners(x1, y1, x2, y2, g, h, i)
    # A box that reaches the horizon has no box around it.
    ahead = (t > 0.0) & (u > 0.0) & (v > 0.0) & (w > 0.0)
    bounded = ahead | ((t < 0.0) & (u < 0.0) & (v < 0.0) & (w < 0.0))
    t, u = xp.where(bounded, t, 1.0), xp.where(bounded, u, 1.0)
    v, w = xp.where(bounded, v, 1.0), xp.where(bounded, w, 1.0)
    p, q, r, s = at_corners(x1, y1, x2, y2, a, b, c)
    left, right = corner_range(p / t, q / u, r / v, s / w, bounded)
    p, q, r, s = at_corners(x1, y1, x2, y2, d, e, f)
    top, bottom = corner_range(p / t, q / u, r / v, s / w, bounded)
    left, right = inverted_like(x1, x2, left, right)
    top, bottom = inverted_like(y1, y2, top, bottom)
    return left, top, right, bottom
# fmt: on
