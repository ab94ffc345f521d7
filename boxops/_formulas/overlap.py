"""Measures of how two boxes overlap.

A measure takes each box as its corners and one further number, such as its area: the part of the
work that depends on one box alone, which a pairwise kernel does once for each box.
"""

import math
from dataclasses import dataclass

from .basics import area, at_least, at_most, fraction, side
from .binding import Formula, V, vectorized, xp
from .inverses import atan2

ANGLE_WEIGHT = 4 / math.pi**2  # brings the squared difference of two aspect angles into [0, 1]


@vectorized
def intersection(ax1: V, ay1: V, ax2: V, ay2: V, bx1: V, by1: V, bx2: V, by2: V) -> V:
    return area(
        xp.maximum(ax1, bx1), xp.maximum(ay1, by1), xp.minimum(ax2, bx2), xp.minimum(ay2, by2)
    )


@vectorized
def hull_span(a_low: V, a_high: V, b_low: V, b_high: V) -> V:
    return xp.maximum(a_high, b_high) - xp.minimum(a_low, b_low)


@vectorized
def hull_side(a_low: V, a_high: V, b_low: V, b_high: V) -> V:
    return at_least(hull_span(a_low, a_high, b_low, b_high), 0.0)


@vectorized
def squared_length(dx: V, dy: V) -> V:
    return xp.multiply(dx, dx) + xp.multiply(dy, dy)


@vectorized
def aspect_angle(x1: V, y1: V, x2: V, y2: V) -> V:
    width, height = side(x1, x2), side(y1, y2)
    return atan2(width, xp.where(width + height == 0.0, 1.0, height))


@vectorized
def iou_of_areas(shared: V, a_area: V, b_area: V) -> V:
    return fraction(shared, a_area + b_area - shared)


@vectorized
def ioa_of_areas(shared: V, a_area: V, b_area: V) -> V:
    return xp.where(xp.isnan(a_area), a_area, fraction(shared, b_area))


@vectorized
def ios_of_areas(shared: V, a_area: V, b_area: V) -> V:
    return fraction(shared, xp.where(xp.isnan(a_area) | (a_area < b_area), a_area, b_area))


# fmt: off
def of_boxes(ratio: Formula) -> Formula:
    @vectorized
    def measure(ax1: V, ay1: V, ax2: V, ay2: V, a_area: V,
                bx1: V, by1: V, bx2: V, by2: V, b_area: V, eps: V) -> V:
        return ratio(intersection(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2), a_area, b_area)

    return measure

iou, ioa, ios = of_boxes(iou_of_areas), of_boxes(ioa_of_areas), of_boxes(ios_of_areas)

@vectorized
def giou(ax1: V, ay1: V, ax2: V, ay2: V, a_area: V,
         bx1: V, by1: V, bx2: V, by2: V, b_area: V, eps: V) -> V:
    shared = intersection(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2)
    covered = a_area + b_area - shared
    hull = xp.multiply(hull_side(ax1, ax2, bx1, bx2), hull_side(ay1, ay2, by1, by2))
    overlap = fraction(shared, xp.add_eps(covered, eps))
    return overlap - fraction(hull - covered, xp.add_eps(hull, eps))

@vectorized
def centre_penalty(ax1: V, ay1: V, ax2: V, ay2: V,
                   bx1: V, by1: V, bx2: V, by2: V, eps: V) -> V:
    diagonal = squared_length(hull_side(ax1, ax2, bx1, bx2), hull_side(ay1, ay2, by1, by2))
    # Differences come first, as sums of far coordinates would lose the small shift.
    doubled = squared_length((ax1 - bx1) + (ax2 - bx2), (ay1 - by1) + (ay2 - by2))
    distance = xp.multiply(doubled, 0.25)
    # Only an inverted box can have its centre outside the hull.
    return fraction(at_most(distance, diagonal), xp.add_eps(diagonal, eps))

@vectorized
def diou(ax1: V, ay1: V, ax2: V, ay2: V, a_area: V,
         bx1: V, by1: V, bx2: V, by2: V, b_area: V, eps: V) -> V:
    overlap = iou(ax1, ay1, ax2, ay2, a_area, bx1, by1, bx2, by2, b_area, eps)
    return overlap - centre_penalty(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2, eps)

@vectorized
def ciou(ax1: V, ay1: V, ax2: V, ay2: V, a_angle: V,
         bx1: V, by1: V, bx2: V, by2: V, b_angle: V, eps: V) -> V:
    overlap = iou(ax1, ay1, ax2, ay2, area(ax1, ay1, ax2, ay2),
                  bx1, by1, bx2, by2, area(bx1, by1, bx2, by2), eps)
    turn = a_angle - b_angle
    aspect_gap = xp.multiply(turn * turn, ANGLE_WEIGHT)
    fixed = xp.stop_gradient(aspect_gap)
    weight = fraction(fixed, xp.add_eps(1.0 - xp.stop_gradient(overlap) + fixed, eps))
    penalty = centre_penalty(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2, eps)
    return overlap - penalty - xp.multiply(weight, aspect_gap)

def _aligned(measure: Formula, per_box: Formula) -> Formula:
    @vectorized
    def aligned(ax1: V, ay1: V, ax2: V, ay2: V, bx1: V, by1: V, bx2: V, by2: V, eps: V) -> V:
        return measure(ax1, ay1, ax2, ay2, per_box(ax1, ay1, ax2, ay2),
                       bx1, by1, bx2, by2, per_box(bx1, by1, bx2, by2), eps)

    return aligned

def _loss(aligned: Formula) -> Formula:
    @vectorized
    def loss(ax1: V, ay1: V, ax2: V, ay2: V, bx1: V, by1: V, bx2: V, by2: V, eps: V) -> V:
        # An inverted box is empty, so its overlap has no gradient. This term turns it round.
        inversion = side(ax2, ax1) + side(ay2, ay1)
        penalty = fraction(inversion, inversion + side(bx1, bx2) + side(by1, by2))
        return 1.0 - aligned(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2, eps) + penalty

    return loss
# fmt: on


@dataclass(eq=False, repr=False)
class Measure:
    name: str
    formula: Formula
    per_box: Formula  # gives the number that follows each box's corners
    of_areas: Formula | None = None  # only for measures that are 0 between boxes that lie apart

    def __post_init__(self) -> None:
        self.aligned = _aligned(self.formula, self.per_box)
        self.loss = _loss(self.aligned)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


IOU = Measure("iou", iou, area, iou_of_areas)
IOA = Measure("ioa", ioa, area, ioa_of_areas)
IOS = Measure("ios", ios, area, ios_of_areas)
GIOU = Measure("giou", giou, area)
DIOU = Measure("diou", diou, area)
CIOU = Measure("ciou", ciou, aspect_angle)
MEASURES = {measure.name: measure for measure in (IOU, IOA, IOS, GIOU, DIOU, CIOU)}
