"""Masks from prototypes: combined only under each box, then interpolated along x and along y."""

from itertools import pairwise
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers

from .jit.compiler import Ints, Kernel, OutBytes, OutReals, Real, Reals, StridedScores, inlined
from .jit.simd import LANES, broadcast, check_interrupt, item, load, load_spaced, set_item, store

FLOAT32 = np.dtype(np.float32)


@inlined
def _combine_row(
    maps: Any, zero: Any, weights: Any, mask: int, row: int, first: int, count: int, line: Any
) -> None:
    """Fill `line` with the logits of `count` cells of one row of the maps."""
    size, channels = maps.itemsize, len(maps)
    channel_step, step = maps.strides[0] // size, maps.strides[2] // size
    for column in range(0, count, LANES):
        at = row * maps.strides[1] // size + (first + column) * step
        total, is_whole = (
            broadcast(line, 0.0),
            step == 1 and first + column + LANES <= maps.shape[2],
        )
        for channel in range(channels):
            if is_whole:
                values = broadcast(line, load(maps, at))
            else:
                values = broadcast(line, load_spaced(maps, at, step, count - column, 1)[0])
            total = total + (values - zero) * item(weights, mask * channels + channel)
            at += channel_step
        store(line, column, total)


@Kernel
def _assemble(
    maps: StridedScores,
    zero: Real,
    coefficients: Reals,
    windows: Ints,
    x_cells: Ints,
    x_weights: Reals,
    y_cells: Ints,
    y_weights: Reals,
    starts: Ints,
    line: OutReals,
    rows: OutReals,
    out: OutBytes,
    start: int,
    stop: int,
) -> None:
    """`rows` holds the last four rows of the map, each interpolated to the width of the window."""
    steps = 0
    for mask in range(start, stop):
        left, top = item(windows, 4 * mask), item(windows, 4 * mask + 1)
        width, bottom = item(windows, 4 * mask + 2) - left, item(windows, 4 * mask + 3)
        if width == 0:
            continue
        first = item(x_cells, 3 * left)
        count, ready = item(x_cells, 3 * (left + width) - 1) + 1 - first, -1
        for y in range(top, bottom):
            steps = check_interrupt(steps + width // LANES)
            for row in range(max(ready + 1, item(y_cells, 3 * y)), item(y_cells, 3 * y + 2) + 1):
                _combine_row(maps, zero, coefficients, mask, row, first, count, line)
                for x in range(width):
                    at = 3 * (left + x)
                    value = item(line, item(x_cells, at) - first) * item(x_weights, at)
                    value += item(line, item(x_cells, at + 1) - first) * item(x_weights, at + 1)
                    value += item(line, item(x_cells, at + 2) - first) * item(x_weights, at + 2)
                    set_item(rows, (row & 3) * width + x, value)
                ready = row
            a, b = (item(y_cells, 3 * y) & 3) * width, (item(y_cells, 3 * y + 1) & 3) * width
            c, at = (item(y_cells, 3 * y + 2) & 3) * width, item(starts, mask) + (y - top) * width
            wa, wb, wc = (
                item(y_weights, 3 * y),
                item(y_weights, 3 * y + 1),
                item(y_weights, 3 * y + 2),
            )
            for x in range(width):
                logit = item(rows, a + x) * wa + item(rows, b + x) * wb + item(rows, c + x) * wc
                set_item(out, at + x, logit > 0)


def assemble_masks(maps: Any, zero: float, coefficients: Any, windows: Any, taps: Any) -> list[Any]:
    """A boolean crop for each xyxy window, from strided maps (M, h, w) and coefficients (K, M).

    `taps` holds three cells and three weights for each column of the image, then for each row.
    """
    sizes = windows[:, :1:-1] - windows[:, 1::-1]
    starts = np.cumsum([0, *sizes.prod(axis=1)])
    out, kernel = np.empty(starts[-1], np.uint8), _assemble[FLOAT32, maps.dtype]
    given = (
        maps,
        zero,
        coefficients.ravel(),
        windows.ravel(),
        *(each.ravel() for each in taps),
        starts,
    )

    def assemble(start: int, stop: int) -> None:
        room = np.empty(maps.shape[2] + LANES, FLOAT32), np.empty(4 * len(taps[0]), FLOAT32)
        kernel(*given, *room, out, start, stop)

    workers.split(assemble, len(windows), len(out) / 4)
    spans = zip(pairwise(starts.tolist()), sizes.tolist(), strict=True)
    return [out[start:stop].view(bool).reshape(size) for (start, stop), size in spans]
