"""Anchor shapes laid over a grid of centres."""

from typing import Any

import numpy as np

from boxops._backends.threadpool import workers

from ..jit.compiler import Kernel, OutReals, Reals, Rows
from ..jit.simd import LANES, broadcast, lane_numbers, load_part, store_rows, where


@Kernel
def _lay_out(xs: Reals, ys: Reals, shapes: Rows, out: OutReals, start: int, stop: int) -> None:
    if start == stop:
        return
    # The last row of this share holds the pattern at y = 0, and is the last to be overwritten.
    length = len(xs) * len(shapes) * 4
    pattern = at = (stop - 1) * length
    for column in range(len(xs)):
        for shape in range(len(shapes)):
            out[at], out[at + 1] = xs[column] + shapes[shape, 0], shapes[shape, 1]
            out[at + 2], out[at + 3] = xs[column] + shapes[shape, 2], shapes[shape, 3]
            at += 4
    for row in range(start, stop):
        shift = where((lane_numbers() & 1) == 1, broadcast(ys, ys[row]), 0.0)
        for at in range(0, length, LANES):
            corners = load_part(out, pattern + at, length - at) + shift
            store_rows(out, row * length + at, length - at, corners)


def anchor_grid(xs: Any, ys: Any, shapes: Any) -> Any:
    """Every shape (xyxy around the origin) at every centre, row by row."""
    out = np.empty(len(ys) * len(xs) * len(shapes) * 4, shapes.dtype)
    workers.split(_lay_out[out.dtype], len(ys), len(out) / 4, xs, ys, shapes, out)
    return out.reshape(-1, 4)
