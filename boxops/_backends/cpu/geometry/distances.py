"""What anchor-free heads need besides row formulas: their points, and distributions of bins."""

import math
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas import basics, exponential

from ..jit.compiler import OutReals, OutRows, Real, Reals, Rows, UncheckedKernel, inlined, jitted
from ..jit.simd import (
    LANES,
    broadcast,
    item,
    load_part,
    load_points,
    maximum,
    prefetch,
    set_item,
    store,
    store_rows,
    wide,
)
from ..jit.simd.wide import WIDE, load_spaced

within, at_most, exp = jitted(basics.within), jitted(basics.at_most), jitted(exponential.exp)


@UncheckedKernel
def _write_cells(points: Reals, strides: Reals, out: OutReals) -> None:
    count = len(points) // 2
    for row in range(0, count, LANES):
        x, y = load_points(points, row, count - row)
        if len(strides) == 1:
            stride = broadcast(x, item(strides, 0))
        else:
            stride = load_part(strides, row, count - row)
        store_rows(out, row, count - row, (x, y, stride, stride))


def cells(points: Any, strides: Any) -> Any:
    """Rows of (x, y, stride, stride), from one stride or from one for each point."""
    out = np.empty((*points.shape[:-1], 4), points.dtype)
    _write_cells[out.dtype](points.ravel(), np.asarray(strides, out.dtype).ravel(), out.ravel())
    return out


@inlined
def _power(held: Any, at: int, highest: Any, limit: Any) -> Any:
    return exp(within(wide.load(held, at * WIDE), -limit, limit) - highest)


@UncheckedKernel
def _mean_bins(
    logits: Rows, limit: Real, held: OutReals, out: OutReals, start: int, stop: int
) -> None:
    """Each lane has a row of its own. `held` is room for the bins of all lanes."""
    bins = logits.shape[1]
    for row in range(start, stop, WIDE):
        first, left, highest = row * bins, stop - row, wide.broadcast(out, -limit)
        for at in range(0, bins - 3, 4):
            a, b, c, d = load_spaced(logits, first + at, bins, left, 4)
            highest = maximum(maximum(maximum(a, b), maximum(c, d)), highest)
            store(held, at * WIDE, a)
            store(held, (at + 1) * WIDE, b)
            store(held, (at + 2) * WIDE, c)
            store(held, (at + 3) * WIDE, d)
        for at in range(bins & -4, bins):
            a = load_spaced(logits, first + at, bins, left, 1)[0]
            highest = maximum(a, highest)
            store(held, at * WIDE, a)
        highest = at_most(highest, limit)
        mass = moment = wide.broadcast(out, 0.0)
        for at in range(0, bins - 3, 4):
            a, b = _power(held, at, highest, limit), _power(held, at + 1, highest, limit)
            c, d = _power(held, at + 2, highest, limit), _power(held, at + 3, highest, limit)
            for line in range(at, at + 4):  # the next rows arrive while these are worked on
                prefetch(logits, min(first + (bins + line) * WIDE, logits.size))
            part = (a + b) + (c + d)
            mass, moment = mass + part, moment + (part * at + (b + c * 2.0 + d * 3.0))
        for at in range(bins & -4, bins):
            a = _power(held, at, highest, limit)
            mass, moment = mass + a, moment + a * at
        store_rows(out, row, left, moment / mass)


def distribution_mean(logits: Any) -> Any:
    out, rows = (
        np.empty((*logits.shape[:-1], 4), logits.dtype),
        logits.reshape(-1, logits.shape[-1] // 4),
    )
    limit = 1e38 if out.itemsize == 4 else 1e307  # infinite logits then saturate, and give no NaN

    def decode(start: int, stop: int) -> None:
        held = np.empty(rows.shape[1] * WIDE, out.dtype)
        _mean_bins[out.dtype](rows, limit, held, out.ravel(), start, stop)

    workers.split(decode, len(rows), logits.size / 2)
    return out


@UncheckedKernel
def _share_out(distances: Reals, out: OutRows, start: int, stop: int) -> None:
    bins = out.shape[1]
    for row in range(start, stop):
        held = within(item(distances, row), 0.0, bins - 1.0)
        for at in range(row * bins, (row + 1) * bins, LANES):  # any excess is overwritten
            store_rows(out, at, stop * bins - at, broadcast(out, held - held))
        if not math.isnan(held):
            lower = min(int(held), bins - 2)
            set_item(out, row * bins + lower, 1 - (held - lower))
            set_item(out, row * bins + lower + 1, held - lower)


def distribution_of(distances: Any, bins: int) -> Any:
    out = np.empty((*distances.shape, bins), distances.dtype)
    workers.split(
        _share_out[out.dtype],
        distances.size,
        out.size / 4,
        distances.ravel(),
        out.reshape(-1, bins),
    )
    return out
