"""The logarithm and the arc tangent on all lanes at once, within 3 ulp. They share one series."""

import math

from .binding import V, vectorized, xp
from .exponential import LN2_HIGH, LN2_LOW

SIXTEENTH_TURN = math.pi / 8
TAN_1, TAN_2, TAN_3 = (math.tan(steps * SIXTEENTH_TURN / 2) for steps in (1, 2, 3))


@vectorized
def odd_series(x: V, q: V) -> V:
    """x (1 + q / 3 + q² / 5 + ...), for |q| up to 0.04."""
    tail = 1 / 15 + q * (1 / 17 + q * (1 / 19 + q * (1 / 21 + q * (1 / 23))))
    tail = xp.by_precision(q * (1 / 11), q * (1 / 11 + q * (1 / 13 + q * tail)))
    return x + x * q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + tail))))


@vectorized
def log(x: V) -> V:
    """Of NaN, or of a number from 1e-38 to 1e38."""
    doublings = xp.exponent_of(x * math.sqrt(2))
    rest = x * xp.power_of_two(0.0 - doublings)
    ratio = (rest - 1.0) / (rest + 1.0)
    return doublings * LN2_HIGH + (doublings * LN2_LOW + odd_series(ratio + ratio, ratio * ratio))


@vectorized
def atan2(y: V, x: V) -> V:
    """Of a point other than the origin."""
    steep = abs(y) > abs(x)
    slope = xp.where(steep, abs(x), abs(y)) / xp.where(steep, abs(y), abs(x))
    # From the nearest sixteenth of a turn, the rest is small enough for the series.
    zero, past_one, past_three = slope - slope, slope > TAN_1, slope > TAN_3
    near = xp.where(past_three, 1.0, xp.where(past_one, TAN_2, zero))
    rest = (slope - near) / (1.0 + slope * near)
    angle = xp.where(past_three, 2 * SIXTEENTH_TURN, xp.where(past_one, SIXTEENTH_TURN, zero))
    angle = angle + odd_series(rest, zero - rest * rest)
    angle = xp.where(steep, math.pi / 2 - angle, angle)
    angle = xp.where(x < 0.0, math.pi - angle, angle)
    return xp.where(y < 0.0, zero - angle, angle)
