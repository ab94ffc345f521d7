"""Measures of how two boxes overlap.

A measure takes each box as its corners and one *trait*: the part of the work that depends on one
box alone, which a pairwise kernel does once for each box, not once for each pair.
"""

import math
from typing import Any, NamedTuple

from .basics import Compiler, Formula, V


class Measure(NamedTuple):
    trait: str
    zero_when_apart: bool  # lets kernels skip groups of boxes that lie elsewhere


MEASURES = {
    "iou": Measure("area", zero_when_apart=True),
    "ioa": Measure("area", zero_when_apart=True),
    "ios": Measure("area", zero_when_apart=True),
    "giou": Measure("area", zero_when_apart=False),
    "diou": Measure("area", zero_when_apart=False),
    "ciou": Measure("slant", zero_when_apart=False),
}

SLANT_WEIGHT = 4 / math.pi**2  # brings the squared difference of two slants into [0, 1]


def define(xp: Any, vectorized: Compiler, known: dict[str, Formula]) -> dict[str, Formula]:
    side, area, fraction, at_most = (
        known[name] for name in ("side", "area", "fraction", "at_most")
    )

    atan2, slant_weight = known["atan2"], xp.constant(SLANT_WEIGHT)

    @vectorized
    def intersection(ax1: V, ay1: V, ax2: V, ay2: V, bx1: V, by1: V, bx2: V, by2: V) -> V:
        return area(
            xp.maximum(ax1, bx1), xp.maximum(ay1, by1), xp.minimum(ax2, bx2), xp.minimum(ay2, by2)
        )

    @vectorized
    def hull_side(a_low: V, a_high: V, b_low: V, b_high: V) -> V:
        return side(xp.minimum(a_low, b_low), xp.maximum(a_high, b_high))

    @vectorized
    def squared_length(dx: V, dy: V) -> V:
        return xp.multiply(dx, dx) + xp.multiply(dy, dy)

    @vectorized
    def slant(x1: V, y1: V, x2: V, y2: V) -> V:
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
    def ciou(ax1: V, ay1: V, ax2: V, ay2: V, a_slant: V,
             bx1: V, by1: V, bx2: V, by2: V, b_slant: V, eps: V) -> V:
        overlap = iou(ax1, ay1, ax2, ay2, area(ax1, ay1, ax2, ay2),
                      bx1, by1, bx2, by2, area(bx1, by1, bx2, by2), eps)
        turn = a_slant - b_slant
        misfit = xp.multiply(turn * turn, slant_weight)
        fixed = xp.stop_gradient(misfit)
        weight = fraction(fixed, xp.add_eps(1.0 - xp.stop_gradient(overlap) + fixed, eps))
        penalty = centre_penalty(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2, eps)
        return overlap - penalty - xp.multiply(weight, misfit)

    def with_traits(measure: Formula, trait: Formula) -> Formula:
        @vectorized
        def aligned(ax1: V, ay1: V, ax2: V, ay2: V, bx1: V, by1: V, bx2: V, by2: V, eps: V) -> V:
            return measure(ax1, ay1, ax2, ay2, trait(ax1, ay1, ax2, ay2),
                           bx1, by1, bx2, by2, trait(bx1, by1, bx2, by2), eps)

        return aligned
    # fmt: on

    formulas = {"iou": iou, "ioa": ioa, "ios": ios, "giou": giou, "diou": diou, "ciou": ciou}
    formulas.update(area=area, slant=slant, intersection=intersection)
    formulas.update(iou_of_areas=iou_of_areas, ioa_of_areas=ioa_of_areas, ios_of_areas=ios_of_areas)
    for name, measure in MEASURES.items():
        formulas[f"aligned_{name}"] = with_traits(formulas[name], formulas[measure.trait])
    return formulas
