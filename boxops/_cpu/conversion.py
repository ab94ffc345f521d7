"""Copying input into the form that kernels read. NumPy is slow at short rows and half floats."""

from typing import Any

import numpy as np

from .._threads import workers
from .compiler import OutReals, StridedScoreRows, UncheckedKernel
from .simd import (
    LANES,
    broadcast,
    cast,
    item,
    lane_numbers,
    largest,
    load,
    load_part,
    maximum,
    set_item,
    store,
    store_rows,
    where,
)

SOURCES = frozenset(map(np.dtype, ("float16", "float32", "float64", "int32", "int64")))


@UncheckedKernel
def _copy_rows(source: StridedScoreRows, out: OutReals, start: int, stop: int) -> float:
    width, top = source.shape[1], broadcast(out, 0.0)
    zero = largest(top)
    row_step, step = source.strides[0] // source.itemsize, source.strides[1] // source.itemsize
    if step != 1 or row_step < width:
        for row in range(start, stop):
            for column in range(width):
                value = cast(zero, item(source, row * row_step + column * step))
                set_item(out, row * width + column, value)
                top = maximum(top, abs(value))
        return largest(top)
    first, at, end = start * row_step, start * width, stop * width
    last = (stop - 1) * row_step + width
    if row_step == width:
        width = row_step = end - at
    # Whole vectors run over into the next row, which then overwrites the excess.
    if width <= LANES:
        own = lane_numbers() < width
        while at + LANES <= end:
            values = broadcast(out, load(source, first))
            store(out, at, values)
            top = maximum(where(own, abs(values), 0.0), top)
            first, at = first + row_step, at + width
    while at < end:
        for column in range(0, width, LANES):
            values = broadcast(out, load_part(source, first + column, last - first - column))
            store_rows(out, at + column, end - at - column, values)
            top = maximum(where(lane_numbers() < min(width - column, LANES), abs(values), 0.0), top)
        first, at = first + row_step, at + width
    return largest(top)


def converted(array: Any, dtype: Any) -> tuple[Any, float]:
    """A C-contiguous float copy of an array that is not empty, and a bound on its magnitudes."""
    if array.dtype not in SOURCES or not array.flags.aligned:
        return np.array(array, dtype, order="C"), np.inf
    out = np.empty(array.shape, dtype)
    rows = array if array.ndim == 2 else array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
    kernel = _copy_rows[dtype, array.dtype]
    return out, max(workers.split(kernel, len(rows), out.size / 8, rows, out.ravel()))
