"""What anchor-free heads need besides row formulas: their points, and distributions of bins."""

import math
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas import basics, exponential

from ..jit.compiler import (
    FusingKernel,
    OutReals,
    OutRows,
    Real,
    Reals,
    Rows,
    UncheckedKernel,
    jitted,
)
from ..jit.simd import (
    LANES,
    bits,
    broadcast,
    item,
    load_part,
    load_points,
    maximum,
    set_item,
    store,
    store_rows,
    wide,
)
from ..jit.simd.functions import broadcaster
from ..jit.simd.memory import Loads
from ..jit.simd.wide import WIDE, load_spaced
from ..packs import LINE_ROOM, line_start

ROWS = 4 * WIDE  # the steps of one `exp` wait for each other, so several run side by side

within, exp = jitted(basics.within), jitted(exponential.exp)
load_rows, in_rows = Loads(ROWS).load, broadcaster(ROWS)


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


@FusingKernel
def _mean_bins(
    logits: Rows, limit: Real, room: OutReals, out: OutReals, start: int, stop: int
) -> None:
    """Each lane has a row of its own. `room` holds their highest logits, and then each bin's."""
    bins, held = logits.shape[1], room[line_start(room) :]
    for row in range(start, stop, ROWS):
        for part in range(0, min(stop - row, ROWS), WIDE):
            first, left = (row + part) * bins, stop - row - part
            top = wide.broadcast(out, -limit)
            for at in range(0, bins - 3, 4):
                a, b, c, d = load_spaced(logits, first + at, bins, left, 4)
                top = maximum(maximum(maximum(a, b), maximum(c, d)), top)
                store(held, (at + 1) * ROWS + part, a)
                store(held, (at + 2) * ROWS + part, b)
                store(held, (at + 3) * ROWS + part, c)
                store(held, (at + 4) * ROWS + part, d)
            for at in range(bins & -4, bins):
                a = load_spaced(logits, first + at, bins, left, 1)[0]
                top = maximum(a, top)
                store(held, (at + 1) * ROWS + part, a)
            store(held, part, top)
        if bits(abs(load_rows(held, 0)) >= limit):
            for at in range(0, (bins + 1) * ROWS, WIDE):
                store(held, at, within(wide.load(held, at), -limit, limit))
        lowering, mass = 0.0 - load_rows(held, 0), in_rows(out, 0.0)
        moment = mass
        for at in range(bins, 0, -1):  # downwards, so that bin k joins the moment k times
            weight = exp(load_rows(held, at * ROWS) + lowering)
            mass, moment = mass + weight, moment + mass
        store_rows(out, row, stop - row, moment / mass)


def distribution_mean(logits: Any) -> Any:
    out, rows = (
        np.empty((*logits.shape[:-1], 4), logits.dtype),
        logits.reshape(-1, logits.shape[-1] // 4),
    )
    limit = 1e38 if out.itemsize == 4 else 1e307  # infinite logits then saturate, and give no NaN

    def decode(start: int, stop: int) -> None:
        room = np.zeros((rows.shape[1] + 1) * ROWS + LINE_ROOM, out.dtype)
        _mean_bins[out.dtype](rows, limit, room, out.ravel(), start, stop)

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
