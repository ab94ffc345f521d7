"""Clamps, sides and areas, which the other formulas build on."""

from .binding import Box, V, vectorized, xp


# Unlike `maximum` and `minimum`, these pass a NaN on under every backend.
@vectorized
def at_least(value: V, low: V) -> V:
    return xp.where(value < low, low, value)


@vectorized
def at_most(value: V, high: V) -> V:
    return xp.where(value > high, high, value)


@vectorized
def within(value: V, low: V, high: V) -> V:
    return at_most(at_least(value, low), high)


@vectorized
def is_finite(x1: V, y1: V, x2: V, y2: V) -> V:
    return (x1 - x1) + (y1 - y1) + (x2 - x2) + (y2 - y2) == 0.0


@vectorized
def side(low: V, high: V) -> V:
    return at_least(high - low, 0.0)


@vectorized
def area(x1: V, y1: V, x2: V, y2: V) -> V:
    return xp.multiply(side(x1, x2), side(y1, y2))


@vectorized
def area_of_sizes(x: V, y: V, width: V, height: V) -> V:
    return at_least(width, 0.0) * at_least(height, 0.0)


@vectorized
def fraction(part: V, whole: V) -> V:
    # The part of nothing is 0. Swapping the divisor, not the result, keeps gradients finite.
    return part / xp.where(whole == 0.0, 1.0, whole)


@vectorized
def length(dx: V, dy: V) -> V:
    square = dx * dx + dy * dy
    return xp.where(square == 0.0, square, xp.sqrt(xp.where(square == 0.0, 1.0, square)))


@vectorized
def clip(x1: V, y1: V, x2: V, y2: V, height: V, width: V) -> Box:
    return (
        within(x1, 0.0, width),
        within(y1, 0.0, height),
        within(x2, 0.0, width),
        within(y2, 0.0, height),
    )


@vectorized
def centre_point(x1: V, y1: V, x2: V, y2: V) -> Box:
    x, y = xp.multiply(x1 + x2, 0.5), xp.multiply(y1 + y2, 0.5)
    return x, y, x, y


@vectorized
def sizes_at_origin(x: V, y: V, width: V, height: V) -> Box:
    return x - x, y - y, width, height


@vectorized
def ordered(x1: V, y1: V, x2: V, y2: V) -> Box:
    return at_most(x1, x2), at_most(y1, y2), at_least(x2, x1), at_least(y2, y1)


@vectorized
def rescale(x1: V, y1: V, x2: V, y2: V, dx: V, dy: V, fx: V, fy: V) -> Box:
    return (x1 + dx) * fx, (y1 + dy) * fy, (x2 + dx) * fx, (y2 + dy) * fy


# fmt: off
@vectorized
def rescale_and_clip(x1: V, y1: V, x2: V, y2: V,
                     dx: V, dy: V, fx: V, fy: V, height: V, width: V) -> Box:
    x1, y1, x2, y2 = rescale(x1, y1, x2, y2, dx, dy, fx, fy)
    return clip(x1, y1, x2, y2, height, width)
# fmt: on
