"""The forms in which rotated boxes are measured, and the area that two share.

An *outline* is an origin, the area, the longest step along an axis, and the steps from the origin
to the four corners. Keeping the origin apart keeps a small box exact far out on a map. A *frame*
is a shorter form for rectangles: the origin, the area, the share of each side that lies before the
origin, the sides, and the cosine and the sine.

The shared area is a sum over pairs of edges, one from each outline: of the area in which one edge
lies above the other, signed by their directions. This holds for any two simple polygons. It never
decides whether a corner is inside, so shared edges and corners are no special cases.
"""

from typing import Any

from .basics import area_of_sizes, at_least, fraction
from .binding import Box, Formula, V, vectorized, xp
from .overlap import MEASURES
from .rotation import CORNER_STEPS, ORIGINS, untangled_steps
from .trigonometry import cosine_and_sine

OUTLINE, FRAME = 12, 8  # their lengths
AREA = 2  # its place in both
NOISE = 16  # bounds the rounding in a shared area, in units of epsilon times the boxes' extents


@vectorized
def extent(a: V, b: V, c: V, d: V) -> tuple[V, V]:
    low = xp.minimum(xp.minimum(a, b), xp.minimum(c, d))
    return low, xp.maximum(xp.maximum(a, b), xp.maximum(c, d))


@vectorized
def outline(x: V, y: V, steps: Any, area: V) -> Any:
    x1, y1, x2, y2, x3, y3, x4, y4 = steps
    (left, right), (top, bottom) = extent(x1, x2, x3, x4), extent(y1, y2, y3, y4)
    radius = xp.maximum(xp.maximum(right, bottom), 0.0 - xp.minimum(left, top))
    nan_or_zero = (x - x) + (y - y) + (x3 - x3) + (y3 - y3) + (area - area)  # NaN unless finite
    return x, y, area + nan_or_zero, radius, x1, y1, x2, y2, x3, y3, x4, y4


def of_rectangle(steps: Formula) -> Formula:
    @vectorized
    def rectangle(x: V, y: V, width: V, height: V, angle: V) -> Any:
        return outline(x, y, steps(width, height, angle), area_of_sizes(x, y, width, height))

    return rectangle


def framing(share: float, make_outline: Formula) -> Formula:
    @vectorized
    def frame(x: V, y: V, width: V, height: V, angle: V) -> Any:
        area, (cosine, sine) = (
            make_outline(x, y, width, height, angle)[AREA],
            cosine_and_sine(angle),
        )
        sides = at_least(width, 0.0), at_least(height, 0.0)
        return x, y, area, x - x + share, sides[0], sides[1], cosine, sine

    return frame


@vectorized
def of_corners(x1: V, y1: V, x2: V, y2: V, x3: V, y3: V, x4: V, y4: V) -> Any:
    x2, y2, x3, y3, x4, y4 = untangled_steps(x1, y1, x2, y2, x3, y3, x4, y4)
    area = abs(x3 * (y4 - y2) - y3 * (x4 - x2)) * 0.5
    return outline(x1, y1, (x1 - x1, y1 - y1, x2, y2, x3, y3, x4, y4), area)


@vectorized
def hull(shape: Any) -> Box:
    x, y, area, _, x1, y1, x2, y2, x3, y3, x4, y4 = shape
    (left, right), (top, bottom) = extent(x1, x2, x3, x4), extent(y1, y2, y3, y4)
    x, y = x + (area - area), y + (area - area)
    return x + left, y + top, x + right, y + bottom


@vectorized
def edge(x1: V, y1: V, x2: V, y2: V, epsilon: float) -> Any:
    run, rise = x2 - x1, y2 - y1
    slope = rise / xp.where(abs(run) <= abs(rise) * epsilon, 1e30 + abs(rise), run)
    return xp.minimum(x1, x2), xp.maximum(x1, x2), x1, y1, slope, run


@vectorized
def edges(shape: Any, dx: V, dy: V, epsilon: float) -> Any:
    x1, y1, x2, y2, x3, y3, x4, y4 = shape[4:]
    x1, y1, x2, y2 = shear(x1 + dx, y1 + dy) + shear(x2 + dx, y2 + dy)
    x3, y3, x4, y4 = shear(x3 + dx, y3 + dy) + shear(x4 + dx, y4 + dy)
    return (
        edge(x1, y1, x2, y2, epsilon),
        edge(x2, y2, x3, y3, epsilon),
        edge(x3, y3, x4, y4, epsilon),
        edge(x4, y4, x1, y1, epsilon),
    )


@vectorized
def shear(x: V, y: V) -> tuple[V, V]:
    """Autograd replaces this by a real shear, which keeps areas: a vertical edge has no slope."""
    return x, y


@vectorized
def twice_the_area_above(one: Any, other: Any) -> V:
    a_low, a_high, ax, ay, a_slope, a_run = one
    b_low, b_high, bx, by, b_slope, b_run = other
    low, high, lead = xp.maximum(a_low, b_low), xp.minimum(a_high, b_high), ay - by
    first = lead + ((low - ax) * a_slope - (low - bx) * b_slope)
    last = lead + ((high - ax) * a_slope - (high - bx) * b_slope)
    above = at_least(first, 0.0) + at_least(last, 0.0)
    twice = at_least(high - low, 0.0) * above * fraction(above, abs(first) + abs(last))
    return xp.where((a_run < 0.0) ^ (b_run < 0.0), twice, 0.0 - twice)


@vectorized
def snapped(twice: V, a: Any, b: Any, a_radius: V, b_radius: V, epsilon: float) -> V:
    """Within rounding of nothing or of a whole box, a shared area is that exactly."""
    shared, whole, span = abs(twice) * 0.5, xp.minimum(a[AREA], b[AREA]), a_radius + b_radius
    noise = xp.minimum(xp.minimum(a_radius, b_radius) * span * (NOISE * epsilon), whole * 0.5)
    shared = xp.where(shared >= whole - noise, whole, xp.where(shared <= noise, 0.0, shared))
    return xp.where((abs(a[0] - b[0]) > span) | (abs(a[1] - b[1]) > span), 0.0, shared)


@vectorized
def shared_by_outlines(a: Any, b: Any, epsilon: float) -> V:
    total = a[3] * 0.0
    first, second, third, fourth = edges(b, total, total, epsilon)
    for one in edges(a, a[0] - b[0], a[1] - b[1], epsilon):
        total = total + twice_the_area_above(one, first) + twice_the_area_above(one, second)
        total = total + twice_the_area_above(one, third) + twice_the_area_above(one, fourth)
    return snapped(total, a, b, a[3], b[3], epsilon)


@vectorized
def twice_the_area_within(one: Any, width: V, height: V) -> V:
    """An edge's terms for the rectangle from (0, 0), whose vertical sides add nothing."""
    top, bottom = (0.0, width, 0.0, 0.0, 0.0, width), (0.0, width, 0.0, height, 0.0, width)
    return twice_the_area_above(one, top) - twice_the_area_above(one, bottom)


@vectorized
def shared_by_frames(a: Any, b: Any, epsilon: float) -> V:
    """The same sum along the axes of the second box, where half of it drops out."""
    a_share, a_width, a_height, a_cosine, a_sine = a[3:]
    share, width, height, b_cosine, b_sine = b[3:]
    dx, dy = a[0] - b[0], a[1] - b[1]
    cosine, sine = a_cosine * b_cosine + a_sine * b_sine, a_sine * b_cosine - a_cosine * b_sine
    ux, uy, vx, vy = a_width * cosine, 0.0 - a_width * sine, a_height * sine, a_height * cosine
    x1 = (dx * b_cosine - dy * b_sine) + (width * share - (ux + vx) * a_share)
    y1 = (dx * b_sine + dy * b_cosine) + (height * share - (uy + vy) * a_share)
    x2, y2, x3, y3, x4, y4 = x1 + ux, y1 + uy, x1 + ux + vx, y1 + uy + vy, x1 + vx, y1 + vy
    total = twice_the_area_within(edge(x1, y1, x2, y2, epsilon), width, height)
    total = total + twice_the_area_within(edge(x2, y2, x3, y3, epsilon), width, height)
    total = total + twice_the_area_within(edge(x3, y3, x4, y4, epsilon), width, height)
    total = total + twice_the_area_within(edge(x4, y4, x1, y1, epsilon), width, height)
    return snapped(total, a, b, a_width + a_height, width + height, epsilon)


def measuring(ratio: Formula, shared_area: Formula) -> Formula:
    @vectorized
    def measure(a: Any, b: Any, epsilon: float) -> V:
        return ratio(shared_area(a, b, epsilon), a[AREA], b[AREA])

    return measure


def area_of(make: Formula) -> Formula:
    return vectorized(lambda *row: make(*row)[AREA])


def hull_of(make: Formula) -> Formula:
    return vectorized(lambda *row: hull(make(*row)))


OUTLINES = {fmt: of_rectangle(steps) for fmt, steps in CORNER_STEPS.items()}
OUTLINES["xyxyxyxy"] = of_corners
FRAMES = {fmt: framing(share, OUTLINES[fmt]) for fmt, share in ORIGINS.items()}
AREAS = {fmt: area_of(make) for fmt, make in OUTLINES.items()}
HULLS = {fmt: hull_of(make) for fmt, make in OUTLINES.items()}
OVERLAPS = {  # by the name of the measure and the length of its rows
    (name, length): measuring(measure.of_areas, shared_area)
    for name, measure in MEASURES.items()
    for length, shared_area in ((OUTLINE, shared_by_outlines), (FRAME, shared_by_frames))
    if measure.of_areas
}
