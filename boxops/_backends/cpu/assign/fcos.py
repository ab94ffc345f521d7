"""FCOS: a point takes the smallest object that is around it, near it and of its level's size."""

import math
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas import basics
from boxops._formulas.formats import CONVERSIONS

from ..geometry.rowwise import map_boxes
from ..jit.compiler import Batch, Kernel, OutIntRows, OutReals, OutRows, Real, Reals, Rows, jitted
from ..jit.simd import (
    LANES,
    bits,
    check_interrupt,
    item,
    load_boxes,
    lowest_bit,
    maximum,
    minimum,
    set_item,
    sqrt,
    stack_array,
    store,
)
from .blocks import START, describe, mark_touching, next_pack, room_for_bounds
from .objects import label_at, object_at

centre_of = jitted(basics.centre_point)


@Kernel
def _match_image(
    cells: Rows,
    summaries: Reals,
    objects: Batch,
    image: int,
    radius: Real,
    low: Real,
    high: Real,
    finest: Real,
    coarsest: Real,
    bounds: OutReals,
    matches: OutIntRows,
    quality: OutRows,
) -> None:
    count, rows, steps = len(cells), objects.shape[1], 0
    offset, first, centerness = image * count, image * rows, stack_array(cells, LANES)
    for index in range(rows):
        if label_at(objects, first + index) < 0:
            continue
        x1, y1, x2, y2, area = object_at(objects, first + index)
        centre = centre_of(x1, y1, x2, y2)
        mark_touching(summaries, centre, bounds)
        row, steps = next_pack(bounds, 0.0, START, count), steps + len(bounds)
        while row < count:
            x, y, stride, _ = load_boxes(cells, row, count - row)
            near_x, far_x = minimum(x - x1, x2 - x), maximum(x - x1, x2 - x)
            near_y, far_y = minimum(y - y1, y2 - y), maximum(y - y1, y2 - y)
            reach, gap = maximum(far_x, far_y), maximum(abs(x - centre[0]), abs(y - centre[1]))
            placed = (gap < stride * radius) & (near_x > 0.0) & (near_y > 0.0)
            large_enough = (reach > stride * low) | (stride == finest)
            small_enough = (reach < stride * high) | (stride == coarsest)
            hits = bits(placed & large_enough & small_enough) & (1 << min(count - row, LANES)) - 1
            if hits:
                store(centerness, 0, sqrt(near_x / far_x * (near_y / far_y)))
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                owner = item(matches, offset + row + lane)
                if owner < 0 or area < object_at(objects, first + owner)[4]:
                    set_item(matches, offset + row + lane, index)
                    set_item(quality, offset + row + lane, item(centerness, lane))
            row, steps = next_pack(bounds, 0.0, row, count), steps + 1
        steps = check_interrupt(steps)


def fcos(cells: Any, objects: Any, radius: float, low: float, high: float) -> Any:
    """Matches and centerness (B, A) for rows of (x, y, stride, stride), or None for bad input."""
    dtype, strides = cells.dtype, cells[:, 2].copy()
    # Around each point, the square in which an object's centre has to lie.
    squares = cells.copy()
    squares[:, 2] = squares[:, 3] = strides * radius * 2
    squares = map_boxes(CONVERSIONS["cxcywh", "xyxy"], (squares,), (), cells.shape)
    summaries = describe(squares, objects)
    if summaries is None:
        return None
    shape = len(objects), len(cells)
    results = np.full(shape, -1, np.int64), np.zeros(shape, dtype)
    rule = radius, low, high, strides.min(initial=math.inf), strides.max(initial=0)

    def match_images(start: int, stop: int) -> None:
        bounds = room_for_bounds(summaries)
        for image in range(start, stop):
            _match_image[dtype](cells, summaries, objects, image, *rule, bounds, *results)

    workers.split(match_images, len(objects), objects.size * 200)
    return results
