"""SimOTA: each object takes its k cheapest predictions, where k follows how well they fit it."""

import math
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas import basics, coding, entropy, overlap
from boxops._formulas.entropy import MIN_PROBABILITY, TINY

from ..geometry.rowwise import map_boxes
from ..jit.compiler import (
    Batch,
    Doubles,
    Kernel,
    OutBytes,
    OutDoubles,
    OutIntRows,
    OutInts,
    OutReals,
    OutRows,
    Reals,
    Rows,
    inlined,
    jitted,
)
from ..jit.simd import LANES, bits, check_interrupt, item, load_boxes, lowest_bit, set_item
from ..packs import box_at, overlaps
from .blocks import START, bound_blocks, describe, mark_touching, next_pack, room_for_bounds
from .objects import CONTESTED, claim, label_at, object_at
from .shortlist import anchor_at, clear, offer, worst_key

# SimOTA's own constants: the cost of a point that is not central, and the limit of its log of IoU.
OFF_CENTRE, IOU_EPSILON = 1e5, 1e-7

iou, centre_of = jitted(overlap.iou), jitted(basics.centre_point)
complement, with_score = jitted(entropy.complement), jitted(entropy.with_score)


@inlined
def _placing(cell: Any, one: Any) -> Any:
    """Whether points (x, y, radius, radius) are inside the object, and whether near its centre."""
    x, y, _, _ = centre_of(*one[:4])
    inside = (cell[0] > one[0]) & (cell[0] < one[2]) & (cell[1] > one[1]) & (cell[1] < one[3])
    near_in_x = (cell[0] > x - cell[2]) & (cell[0] < x + cell[2])
    return inside, near_in_x & (cell[1] > y - cell[3]) & (cell[1] < y + cell[3])


@inlined
def _background_cost(scores: Any, anchor: int, sums: Any, memo: Any) -> float:
    """The cross entropy of an anchor's scores against no class at all."""
    if item(memo, anchor) < 0:
        total, product = 0.0, 1.0
        if len(sums):
            total, product = item(sums, 2 * anchor), item(sums, 2 * anchor + 1)
        else:
            start, stop = anchor * scores.shape[1], (anchor + 1) * scores.shape[1]
            for place in range(start, stop):
                product *= complement(np.float64(item(scores, place)))
            if product < TINY:  # only then do the slower steps give another answer
                product = 1.0
                for place in range(start, stop):
                    total, product = with_score(total, product, np.float64(item(scores, place)))
        set_item(memo, anchor, total - math.log(product))
    return item(memo, anchor)


@inlined
def _cost(scene: Any, anchor: int, one: Any, label: Any) -> float:
    cells, boxes, scores, sums, memo, class_weight, iou_weight = scene
    score = float(item(scores, anchor * scores.shape[1] + int(label)))
    odds = complement(np.float64(score)) / max(score, MIN_PROBABILITY)
    inside, near = _placing(box_at(cells, anchor), one)
    fit = iou(*(one + box_at(boxes, anchor) + (0.0,)))
    cost = class_weight * (_background_cost(scores, anchor, sums, memo) + math.log(odds))
    # Going by way of OFF_CENTRE drops the last bits, in which costs that tie would differ.
    cost = cost - iou_weight * math.log(fit + IOU_EPSILON) + OFF_CENTRE
    return cost - OFF_CENTRE if inside & near else cost


@inlined
def _is_new(last_offers: Any, anchor: int, row: int) -> bool:
    """Whether the anchor is offered to the object in this row of the batch for the first time."""
    last = item(last_offers, anchor)
    set_item(last_offers, anchor, row)
    return last != row


@Kernel
def _mark_eligible(
    cells: Rows, summaries: Reals, objects: Batch, image: int, bounds: OutReals, eligible: OutBytes
) -> None:
    """Set a bit for each point that is inside some object or near its centre."""
    count, rows = len(cells), objects.shape[1]
    for place in range(image * rows, (image + 1) * rows):
        one = object_at(objects, place)
        if label_at(objects, place) >= 0:
            mark_touching(summaries, one, bounds)
            row = next_pack(bounds, 0.0, START, count)
            while row < count:
                inside, near = _placing(load_boxes(cells, row, count - row), one)
                real = bits(inside | near) & ((1 << min(count - row, LANES)) - 1)
                set_item(eligible, row >> 3, item(eligible, row >> 3) | real)
                row = next_pack(bounds, 0.0, row, count)


@Kernel
def _match_image(
    cells: Rows,
    summaries: Reals,
    boxes: Rows,
    box_summaries: Reals,
    scores: Rows,
    objects: Batch,
    image: int,
    class_weight: float,
    iou_weight: float,
    sums: Doubles,
    eligible: OutBytes,
    memo: OutDoubles,
    bounds: OutReals,
    keys: OutDoubles,
    listed: OutInts,
    fitting: OutInts,
    picks: OutInts,
    last_offers: OutInts,
    matches: OutIntRows,
    quality: OutRows,
) -> None:
    count, rows, size = len(cells), objects.shape[1], len(keys)
    offset, first, picked = image * count, image * rows, 0
    scene = cells, boxes, scores, sums, memo, class_weight, iou_weight
    steps = 0
    for index in range(rows):
        steps = check_interrupt(steps + 2 * LANES * (len(bounds) + size))
        one, label = object_at(objects, first + index), label_at(objects, first + index)
        if label < 0:
            continue
        clear(keys, fitting, size)
        bound_blocks(box_summaries, one, bounds)
        row, lower_bound = next_pack(bounds, 0.0, START, count), 0.0
        while row < count:
            better = item(eligible, row >> 3) & bits(overlaps(boxes, row, one) > lower_bound)
            while better:
                anchor = row + lowest_bit(better)
                better &= better - 1
                offer(keys, fitting, size, -iou(*(one + box_at(boxes, anchor) + (0.0,))), anchor)
                lower_bound = max(-worst_key(keys), 0.0)
            row = next_pack(bounds, lower_bound, row, count)
        total = 0.0
        for place in range(size):
            total += max(-item(keys, place), 0.0)
        wanted = max(min(int(total), size), 1)

        # Central points come first. Only if they are too few do others get a turn: the best fits,
        # and then all whose IoU alone does not price them out.
        clear(keys, listed, wanted)
        for central in (True, False):
            lower_bound = 0.0
            if central:
                mark_touching(summaries, centre_of(*one[:4]), bounds)
            elif anchor_at(listed, 0) >= 0:
                break
            else:
                for place in range(size):
                    anchor = anchor_at(fitting, place)
                    if anchor >= 0 and _is_new(last_offers, anchor, first + index):
                        offer(keys, listed, wanted, _cost(scene, anchor, one, label), anchor)
                highest_cost = worst_key(keys) - OFF_CENTRE + 1e-3
                lower_bound = math.exp(-highest_cost / iou_weight) - IOU_EPSILON
                bound_blocks(box_summaries, one, bounds)
            row = next_pack(bounds, lower_bound, START, count)
            while row < count:
                inside, near = _placing(load_boxes(cells, row, count - row), one)
                open_to = (
                    bits(inside & near)
                    if central
                    else bits(overlaps(boxes, row, one) > lower_bound)
                )
                open_to &= item(eligible, row >> 3)
                while open_to:
                    anchor = row + lowest_bit(open_to)
                    open_to &= open_to - 1
                    if _is_new(last_offers, anchor, first + index):
                        offer(keys, listed, wanted, _cost(scene, anchor, one, label), anchor)
                row = next_pack(bounds, lower_bound, row, count)
        picked = claim(listed, wanted, index, matches, offset, picks, picked)

    for place in range(picked):
        anchor = item(picks, place)
        owner, cheapest = item(matches, offset + anchor), math.inf
        for index in range(rows if owner == CONTESTED else 0):
            steps = check_interrupt(steps + 1)
            label = label_at(objects, first + index)
            if label >= 0:
                cost = _cost(scene, anchor, object_at(objects, first + index), label)
                if cost < cheapest or owner == CONTESTED:
                    cheapest, owner = cost, index
        fit = iou(*(object_at(objects, first + owner) + box_at(boxes, anchor) + (0.0,)))
        set_item(matches, offset + anchor, owner)
        set_item(quality, offset + anchor, fit)


def simota(
    cells: Any,
    boxes: Any,
    scores: Any,
    objects: Any,
    top_k: int,
    class_weight: float,
    iou_weight: float,
    sums: Any = None,
) -> Any:
    """Matches and their IoUs (B, A) for points (x, y, radius, radius), or None for bad input.

    With `sums` (B, A, 2) of `entropy.with_score` over all classes, the scores may leave some out.
    """
    dtype, (images, count, _) = boxes.dtype, boxes.shape
    radii = np.full((1, 4), 1.001, dtype)  # a little wide, for rounding
    summaries = describe(
        map_boxes(coding.decode_distances, (cells, radii), (), cells.shape), objects
    )
    if summaries is None:
        return None
    results = np.full((images, count), -1, np.int64), np.zeros((images, count), dtype)

    def match_images(start: int, stop: int) -> bool:
        bounds, lists = room_for_bounds(summaries), np.empty((2, top_k), np.int64)
        room = bounds, np.empty(top_k), *lists, np.empty(count + 1, np.int64), np.full(count, -1)
        for image in range(start, stop):
            box_summaries = describe(boxes[image], objects[:0])
            if box_summaries is None:
                return False
            eligible, memo = np.zeros(count // LANES + 1, np.uint8), np.full(count, -1.0)
            _mark_eligible[dtype](cells, summaries, objects, image, bounds, eligible)
            scene = cells, summaries, boxes[image], box_summaries, scores[image], objects, image
            known = np.empty(0) if sums is None else sums[image].ravel()
            _match_image[dtype](
                *scene, class_weight, iou_weight, known, eligible, memo, *room, *results
            )
        return True

    valid = workers.split(match_images, images, images * count * (3 + objects.shape[1] / 4))
    return results if all(valid) else None
