"""Copying input into the form that kernels read. NumPy is slow at short rows and half floats."""

from typing import Any

import numpy as np

from boxops._backends.threadpool import workers

from .jit.compiler import OutReals, StridedScoreRows, UncheckedKernel
from .jit.simd import (
    LANES,
    broadcast,
    lane_numbers,
    largest,
    load,
    load_part,
    load_spaced,
    maximum,
    store,
    store_rows,
    store_spaced,
    where,
)

SOURCES = frozenset(map(np.dtype, ("float16", "float32", "float64", "int32", "int64")))
BLOCK = 64  # rows whose columns are copied one after another


@UncheckedKernel
def _copy_rows(source: StridedScoreRows, out: OutReals, start: int, stop: int) -> float:
    """Returns the largest magnitude, if the source holds integers."""
    width, top = source.shape[1], broadcast(out, 0.0)
    row_step, step = source.strides[0] // source.itemsize, source.strides[1] // source.itemsize
    if step != 1 or row_step < width or width == 1 < row_step:
        for block in range(start, stop, BLOCK):
            for column in range(width):
                for row in range(block, min(block + BLOCK, stop), LANES):
                    first, left = row * row_step + column * step, stop - row
                    values = broadcast(out, load_spaced(source, first, row_step, left, 1)[0])
                    if width == 1:
                        store_rows(out, row, left, values)
                    else:
                        store_spaced(out, row * width + column, width, left, values)
                    top = maximum(abs(values), top)
        return largest(top)
    first, at, end = start * row_step, start * width, stop * width
    last = (stop - 1) * row_step + width
    run = width
    if row_step == width:
        run = row_step = LANES
    # Whole vectors run over into the next row, which then overwrites the excess.
    if run <= LANES:
        while at + LANES <= end:
            values = broadcast(out, load(source, first))
            store(out, at, values)
            top = maximum(abs(values), top)
            first, at = first + row_step, at + run
        top = where(lane_numbers() < run, top, 0.0)
    while at < end:
        for column in range(0, run, LANES):
            values = broadcast(out, load_part(source, first + column, last - first - column))
            store_rows(out, at + column, end - at - column, values)
            top = maximum(where(lane_numbers() < min(run - column, LANES), abs(values), 0.0), top)
        first, at = first + row_step, at + run
    return largest(top)


def converted(array: Any, dtype: Any) -> tuple[Any, float]:
    """A C-contiguous float copy of an array that is not empty, and a bound on its magnitudes."""
    if array.dtype not in SOURCES or not array.flags.aligned:
        return np.array(array, dtype, order="C"), np.inf
    out = np.empty(array.shape, dtype)
    rows = array if array.ndim == 2 else array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
    kernel = _copy_rows[dtype, array.dtype]
    return out, max(workers.split(kernel, len(rows), out.size / 8, rows, out.ravel()))
