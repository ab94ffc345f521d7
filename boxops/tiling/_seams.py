"""Which detections of different tiles are parts of one object, and the box of that object."""

import math
from typing import Any, NamedTuple

import numpy as np

from boxops._dispatch.annotations import Format
from boxops.boxes.formats import box_convert, box_hull
from boxops.boxes.geometry import box_area
from boxops.boxes.iou import box_ioa, box_iou

SEAM_TOLERANCE = 0.1  # of the tiles' overlap: how much further from a seam a cut box may end
TIE_BREAK = 2**-10  # the weight of the plain IoU among links that are equally clear
TRIED_ANGLES = 4
OUTWARD = np.array([[-1], [-1], [1], [1]], np.float32)


class Parts(NamedTuple):
    """The detections of all tiles, best first, in NumPy arrays and the scene's pixels."""

    boxes: Any
    fmt: Format
    labels: Any  # or None
    owners: Any  # the tile of each
    tiles: Any


def objects(backend: Any, parts: Parts, threshold: float, margin: float) -> tuple[Any, ...]:
    """For each object, best first: its best part, the part that stands for it, its box, and
    whether that spans several parts. Last, for each part, the best part of its object.
    """
    hulls = parts.boxes if parts.fmt == "xyxy" else box_hull(parts.boxes, parts.fmt)
    # With the sides as rows and measured outward, one rule serves all four.
    sides, limits = (np.multiply(each.T, OUTWARD, order="C") for each in (hulls, parts.tiles))
    pairs = _neighbours(backend, parts, hulls + OUTWARD.T * (margin / 2))
    fits, plain, is_cut = _fits(parts, sides, limits, *pairs, threshold, margin)
    # A piece may fit two objects. They stay two, as the tiles that see both tell them apart.
    is_sliver = (sides[:2] + sides[2:]).min(axis=0) < 2 * margin  # too shaky to tell anything
    differ = ~(is_cut | is_sliver[pairs[0]] | is_sliver[pairs[1]]) & (plain <= threshold)
    conflicts = [each.compress(differ) for each in pairs]
    *links, fits, plain = (each.compress(fits > threshold) for each in (*pairs, fits, plain))
    order = _clearest_first(backend, parts, links, fits, plain)
    roots = backend.join([each[order] for each in links], conflicts, parts.owners, len(parts.tiles))

    around = sides.copy()
    for side, own in zip(around, sides, strict=True):
        np.maximum.at(side, roots, own)
    seen = np.minimum(
        around.take(roots, axis=1), limits.max(axis=1, keepdims=True, initial=-np.inf)
    )
    whole = np.flatnonzero((seen <= limits.take(parts.owners, axis=1)).all(axis=0))
    representatives = np.full(len(roots), len(roots))
    np.minimum.at(representatives, roots[whole], whole)

    best = np.flatnonzero(roots == np.arange(len(roots)))
    cut = (representatives[best] == len(roots)) & (np.bincount(roots)[best] > 1)
    representatives = np.where(representatives[best] == len(roots), best, representatives[best])
    boxes = parts.boxes.take(representatives, axis=0)
    if parts.fmt == "xyxy":
        boxes[cut] = (around[:, best[cut]] * OUTWARD).T
    elif cut.any():
        members = np.flatnonzero(np.isin(roots, best[cut]))
        boxes[cut] = _rotated_around(parts.boxes[members], parts.fmt, roots[members])
    return best, representatives, boxes, cut, roots


def _neighbours(backend: Any, parts: Parts, hulls: Any) -> tuple[Any, Any]:
    """The pairs of one label and two tiles whose hulls overlap, in order."""

    def digest(pairs: Any) -> Any:
        pairs = pairs.where(pairs.rows < pairs.columns)
        wanted = parts.owners.take(pairs.rows) != parts.owners.take(pairs.columns)
        return backend.as_runs(pairs.where(wanted), hulls.dtype)

    shapes = backend.shapes_of(hulls, "xyxy")
    if parts.labels is not None:
        shapes = shapes._replace(classes=parts.labels)
    batches = backend.search_pairs("iou", shapes, shapes, 0.0, digest)
    return backend.in_row_order(batches, len(hulls), hulls.dtype)[:2]


def _fits(
    parts: Parts,
    sides: Any,
    limits: Any,
    firsts: Any,
    seconds: Any,
    threshold: float,
    margin: float,
) -> tuple[Any, Any, Any]:
    """Each pair's IoU within the window that cuts neither, its plain IoU, and if one is cut."""
    a, b = sides.take(firsts, axis=1), sides.take(seconds, axis=1)
    a_tile, b_tile = (limits.take(parts.owners[each], axis=1) for each in (firsts, seconds))
    seam, inner = np.minimum(a_tile, b_tile), np.where(a_tile < b_tile, a, b)
    slack = margin + SEAM_TOLERANCE * np.maximum(seam + np.roll(seam, 2, axis=0), 0)
    is_cut = (a_tile != b_tile) & (inner >= seam - slack)
    outer = np.minimum(np.maximum(a, b), np.maximum(a_tile, b_tile))
    window = np.where(is_cut, np.minimum(inner, seam), outer)

    one, other = parts.boxes.take(firsts, axis=0), parts.boxes.take(seconds, axis=0)
    plain = box_iou(one, other, parts.fmt, aligned=True)
    # Growing all three bridges the gap between tiles that only touch, and steadies thin pieces.
    growth = is_cut.any(axis=0) * a.dtype.type(margin / 2)
    if parts.fmt == "xyxy":
        one, other = (((np.minimum(each, window) + growth) * OUTWARD).T for each in (a, b))
        fits = box_iou(one, other, aligned=True)
    else:
        one, other = (box_convert(each, parts.fmt, "cxcywhr") for each in (one, other))
        # Growth blunts the tip of a corner, which then fits better with hardly any.
        fits = np.maximum(*(_rotated_fits(one, other, window, by) for by in (growth, growth / 64)))
    # A small box that stops short of the seam is no piece of a large one that runs up to it.
    stops_short = (is_cut & (np.minimum(a, b) < np.minimum(inner, seam) - slack)).any(axis=0)
    is_cut = is_cut.any(axis=0)
    return np.where(is_cut & ~(stops_short & (plain < threshold / 2)), fits, plain), plain, is_cut


def _rotated_fits(one: Any, other: Any, window: Any, growth: Any) -> Any:
    window = box_convert(((window + growth) * OUTWARD).T, "xyxy", "cxcywhr")
    one, other = (each + np.outer(growth, np.array([0, 0, 2, 2, 0], "f")) for each in (one, other))
    areas = _shared_area(one, window), _shared_area(other, window)
    shared = np.minimum(_shared_area(one, other), np.minimum(*areas))
    covered = areas[0] + areas[1] - shared
    return shared / np.where(covered, covered, 1)


def _clearest_first(backend: Any, parts: Parts, links: Any, fits: Any, plain: Any) -> Any:
    """Order links by their lead over the best other link from one of their ends to that tile.

    Where two objects look alike at a seam, their other seams then decide which is which.
    """
    choices = np.concatenate(links) << 32 | parts.owners[np.concatenate(links[::-1])]
    leads, order = fits.copy(), np.argsort(choices)
    repeats = np.flatnonzero(np.diff(choices[order]) == 0)
    if len(repeats):
        contested = np.union1d(order[repeats], order[repeats + 1])
        contested = contested[np.lexsort((-fits[contested % len(fits)], choices[contested]))]
        own, best = contested % len(fits), choices[contested].searchsorted(choices[contested])
        runners_up = own[best + (best == np.arange(len(own)))]
        np.minimum.at(leads, own, fits[own] - fits[runners_up])
    return backend.rank(parts.tiles[:0], leads + plain * TIE_BREAK, math.nan)


def _shared_area(one: Any, other: Any) -> Any:
    return box_ioa(one, other, "cxcywhr", aligned=True) * box_area(other, "cxcywhr")


def _rotated_around(boxes: Any, fmt: Format, roots: Any) -> Any:
    """For each group, a rectangle around its pieces, at the angle of one of the largest."""
    order = np.lexsort((-box_area(boxes, fmt), roots))
    doubles = boxes[order].astype(np.float64)
    _, starts, groups, sizes = np.unique(roots[order], True, True, True)
    corners = box_convert(doubles, fmt, "xyxyxyxy").view(np.complex128)
    tried = starts + np.minimum(np.arange(TRIED_ANGLES)[:, None], sizes - 1)
    angles = box_convert(doubles, fmt, "cxcywhr")[tried, 4]

    def reaches(angles: Any) -> Any:
        """How far each corner lies to the left, top, right and bottom, along these axes."""
        turned = corners * np.exp(1j * np.radians(angles))[groups, None]
        return np.stack([-turned.real, -turned.imag, turned.real, turned.imag], axis=-1)

    outer = np.array([np.maximum.reduceat(reaches(each).max(axis=1), starts) for each in angles])
    best = (outer[..., :2] + outer[..., 2:]).prod(axis=-1).argmin(axis=0)
    angles = angles[best, np.arange(len(starts))]
    # A piece touches each side of its box, but need not fill the corners of one that lies askew.
    ends = reaches(angles)
    left, top, right, bottom = np.maximum.reduceat(
        np.minimum(ends, np.roll(ends, 1, axis=1)).max(axis=1), starts
    ).T
    centres = (right - left + 1j * (bottom - top)) / 2 * np.exp(-1j * np.radians(angles))
    return box_convert(
        np.c_[centres.real, centres.imag, left + right, top + bottom, angles], "cxcywhr", fmt
    )
