"""The ways to write a rotated box. Angles are degrees, counter-clockwise where y points down."""

import math
from typing import Any

from .basics import at_least, fraction, length
from .binding import Formula, V, vectorized, xp
from .inverses import atan2
from .trigonometry import cosine_and_sine

ROTATED_FORMATS = {"cxcywhr": 5, "xywhr": 5, "xyxyxyxy": 8}  # and the length of a row
ORIGINS = {"cxcywhr": 0.5, "xywhr": 0.0}  # how far along the diagonal (x, y) lies
DEGREES_PER_RADIAN = 180 / math.pi
UPRIGHT_EQUIVALENT = {"cxcywhr": "cxcywh", "xywhr": "xywh", "xyxyxyxy": "xyxy"}


@vectorized
def sides(width: V, height: V, angle: V) -> Any:
    """The steps from the first corner to the second, and to the fourth."""
    cosine, sine = cosine_and_sine(angle)
    return width * cosine, 0.0 - width * sine, height * sine, height * cosine


def moved_by(share: float) -> Formula:
    @vectorized
    def move(x: V, y: V, width: V, height: V, angle: V) -> Any:
        ux, uy, vx, vy = sides(width, height, angle)
        return x + (ux + vx) * share, y + (uy + vy) * share, width, height, angle

    return move


def corner_steps(share: float) -> Formula:
    """To the corners, from a point that lies `share` of the way along the diagonal."""

    @vectorized
    def steps(width: V, height: V, angle: V) -> Any:
        ux, uy, vx, vy = sides(at_least(width, 0.0), at_least(height, 0.0), angle)
        x, y = (ux + vx) * -share, (uy + vy) * -share
        return x, y, x + ux, y + uy, x + (ux + vx), y + (uy + vy), x + vx, y + vy

    return steps


def to_corners(steps: Formula) -> Formula:
    @vectorized
    def corners(x: V, y: V, width: V, height: V, angle: V) -> Any:
        x1, y1, x2, y2, x3, y3, x4, y4 = steps(width, height, angle)
        return x + x1, y + y1, x + x2, y + y2, x + x3, y + y3, x + x4, y + y4

    return corners


@vectorized
def untangled_steps(x1: V, y1: V, x2: V, y2: V, x3: V, y3: V, x4: V, y4: V) -> Any:
    """From the first corner to the others, in an order in which no two sides cross."""
    x2, y2, x3, y3, x4, y4 = x2 - x1, y2 - y1, x3 - x1, y3 - y1, x4 - x1, y4 - y1
    at1, at2, at4 = x2 * y4 - y2 * x4, x2 * y3 - y2 * x3, x3 * y4 - y3 * x4  # how each turns
    at3 = at2 + at4 - at1
    swap23, swap34 = ((at1 * at2 < 0.0) & (at3 * at4 < 0.0), (at2 * at3 < 0.0) & (at4 * at1 < 0.0))
    x2, x3 = xp.where(swap23, x3, x2), xp.where(swap23, x2, x3)
    y2, y3 = xp.where(swap23, y3, y2), xp.where(swap23, y2, y3)
    x3, x4 = xp.where(swap34, x4, x3), xp.where(swap34, x3, x4)
    y3, y4 = xp.where(swap34, y4, y3), xp.where(swap34, y3, y4)
    return x2, y2, x3, y3, x4, y4


@vectorized
def corners_to_centre(x1: V, y1: V, x2: V, y2: V, x3: V, y3: V, x4: V, y4: V) -> Any:
    # The means of opposite sides span a parallelogram of the same area.
    x2, y2, x3, y3, x4, y4 = untangled_steps(x1, y1, x2, y2, x3, y3, x4, y4)
    ux, uy = (x2 + (x3 - x4)) * 0.5, (y2 + (y3 - y4)) * 0.5
    vx, vy = (x4 + (x3 - x2)) * 0.5, (y4 + (y3 - y2)) * 0.5
    width = length(ux, uy)
    flat = width == 0.0
    height = xp.where(flat, length(vx, vy), fraction(abs(ux * vy - uy * vx), width))
    rise, run = xp.where(flat, vx, 0.0 - uy), xp.where(flat, vy, ux)
    angle = atan2(rise, xp.where(width + height == 0.0, 1.0, run)) * DEGREES_PER_RADIAN
    return x1 + (x2 + x3 + x4) * 0.25, y1 + (y2 + y3 + y4) * 0.25, width, height, angle


centre_to_start = moved_by(-0.5)


@vectorized
def corners_to_start(x1: V, y1: V, x2: V, y2: V, x3: V, y3: V, x4: V, y4: V) -> Any:
    return centre_to_start(*corners_to_centre(x1, y1, x2, y2, x3, y3, x4, y4))


@vectorized
def unrotated(x: V, y: V, width: V, height: V) -> Any:
    return x, y, width, height, x - x


@vectorized
def four_corners(x1: V, y1: V, x2: V, y2: V) -> Any:
    x2, y2 = xp.where(x2 < x1, x1, x2), xp.where(y2 < y1, y1, y2)  # inverted stays empty
    return x1, y1, x2, y1, x2, y2, x1, y2


CORNER_STEPS = {fmt: corner_steps(share) for fmt, share in ORIGINS.items()}
ROTATED_CONVERSIONS = {
    ("cxcywhr", "xywhr"): centre_to_start,
    ("xywhr", "cxcywhr"): moved_by(0.5),
    ("xyxyxyxy", "cxcywhr"): corners_to_centre,
    ("xyxyxyxy", "xywhr"): corners_to_start,
    ("cxcywh", "cxcywhr"): unrotated,
    ("xywh", "xywhr"): unrotated,
    ("xyxy", "xyxyxyxy"): four_corners,
} | {(fmt, "xyxyxyxy"): to_corners(steps) for fmt, steps in CORNER_STEPS.items()}
