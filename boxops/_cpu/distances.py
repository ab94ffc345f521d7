"""What anchor-free heads need besides row formulas: their points, and distributions of bins."""

import math
from typing import Any

import numpy as np

from .._threads import workers
from .compiler import FORMULAS, OutReals, OutRows, Real, Reals, Rows, UncheckedKernel
from .simd import (
    LANES,
    broadcast,
    item,
    lane_numbers,
    largest,
    load_part,
    load_points,
    maximum,
    set_item,
    store_rows,
    total,
    where,
)

at_least, at_most, exp = FORMULAS["at_least"], FORMULAS["at_most"], FORMULAS["exp"]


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


@UncheckedKernel
def _mean_bins(logits: Rows, limit: Real, out: OutReals, start: int, stop: int) -> None:
    bins = logits.shape[1]
    for row in range(start, stop):
        highest = broadcast(out, -limit)
        for at in range(0, bins, LANES):
            logit = load_part(logits, row * bins + at, logits.size - row * bins - at)
            highest = maximum(where(lane_numbers() < bins - at, logit, -limit), highest)
        set_item(out, row, largest(at_most(highest, limit)))
    # A pass of its own, so that no row waits for its maximum.
    for row in range(start, stop):
        mass = moment = broadcast(out, 0.0)
        for at in range(0, bins, LANES):
            logit = load_part(logits, row * bins + at, logits.size - row * bins - at)
            power = exp(at_most(at_least(logit, -limit), limit) - item(out, row))
            power = where(lane_numbers() < bins - at, power, 0.0)
            mass, moment = mass + power, moment + power * (lane_numbers() + at)
        set_item(out, row, total(moment) / total(mass))


def distribution_mean(logits: Any) -> Any:
    out, rows = (
        np.empty((*logits.shape[:-1], 4), logits.dtype),
        logits.reshape(-1, logits.shape[-1] // 4),
    )
    limit = 1e38 if out.itemsize == 4 else 1e307  # infinite logits then saturate, and give no NaN
    workers.split(_mean_bins[out.dtype], len(rows), logits.size, rows, limit, out.ravel())
    return out


@UncheckedKernel
def _share_out(distances: Reals, out: OutRows, start: int, stop: int) -> None:
    bins = out.shape[1]
    for row in range(start, stop):
        held = at_most(at_least(item(distances, row), 0.0), bins - 1.0)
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
