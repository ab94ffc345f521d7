"""Formulas that turn each row of boxes into a row or a number."""

from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._backends.broadcasting import as_cycles
from boxops._backends.threadpool import workers
from boxops._formulas.binding import Formula

from ..jit.compiler import (
    OutReals,
    Rows,
    SpacedRows,
    inlined,
    jitted,
    kernel_family,
    parameters,
    unchecked_family,
)
from ..jit.simd import LANES, as_doubles, gather, load_boxes, load_spaced, store_rows
from ..spatial.shapes import rows_from


@unchecked_family
def _map_kernel(formula: Formula, paired: bool, constant_count: int) -> Callable[..., None]:
    compute = jitted(formula)
    Constants: Any = parameters(constant_count)

    @inlined
    def write(out: Any, row: int, count: int, box: Any, other: Any, constants: Any) -> None:
        if paired:
            store_rows(out, row, count, compute(*(box + other + constants)))
        else:
            store_rows(out, row, count, compute(*(box + constants)))

    def map_rows(
        first: SpacedRows,
        second: SpacedRows,
        constants: Constants,
        out: OutReals,
        start: int,
        stop: int,
    ) -> None:
        step, other_step = first.strides[0] // out.itemsize, second.strides[0] // out.itemsize
        # An input that is shorter than the output repeats, as anchors do along a batch.
        while start < stop:
            first_row, second_row = start % len(first), start % len(second)
            run = min(min(len(first) - first_row, len(second) - second_row), stop - start)
            whole = run & -LANES if step == 4 == other_step else 0
            for row in range(0, whole, LANES):
                box = load_boxes(first, first_row + row, LANES)
                other = load_boxes(second, second_row + row, LANES)
                write(out, start + row, LANES, box, other, constants)
            for row in range(whole, run, LANES):
                box = load_spaced(first, (first_row + row) * step, step, run - row, 4)
                other = load_spaced(
                    second, (second_row + row) * other_step, other_step, run - row, 4
                )
                write(out, start + row, run - row, box, other, constants)
            start += run

    return map_rows


def map_boxes(
    formula: Formula, inputs: tuple[Any, ...], constants: tuple[float, ...], shape: tuple[int, ...]
) -> Any:
    """Apply a formula to one or two arrays of boxes, for a result of the given shape."""
    first, second = inputs[0], inputs[-1]
    count = len(first)
    if not (first.ndim == second.ndim == 2 and len(second) == count):
        count, first, second = as_cycles(np, inputs)
    out = np.empty(shape, first.dtype)
    paired = len(inputs) == 2
    kernel = _map_kernel(formula, paired, len(constants))[first.dtype]
    nanoseconds = count * (1 + len(constants) / 4 if paired else 0.3)
    workers.split(kernel, count, nanoseconds, first, second, constants, out.ravel())
    return out


@kernel_family
def _map_rotated_kernel(formula: Formula, width: int) -> Callable[..., None]:
    compute = jitted(formula)

    def map_rows(boxes: Rows, out: OutReals, start: int, stop: int) -> None:
        for row in range(start, stop, LANES):
            columns = as_doubles(gather(boxes, rows_from(row, stop), width))
            store_rows(out, row, stop - row, compute(*columns))

    return map_rows


def map_rotated(formula: Formula, boxes: Any, shape: tuple[int, ...]) -> Any:
    """Apply a formula to rows of any length, in float64, for a result of the given shape."""
    out, rows = np.empty(shape, boxes.dtype), boxes.reshape(-1, boxes.shape[-1])
    kernel = _map_rotated_kernel(formula, rows.shape[1])[out.dtype]
    workers.split(kernel, len(rows), 8 * len(rows), rows, out.ravel())
    return out
