"""Fused kernels in which no thread depends on another: row formulas, overlaps and anchors."""

import math
from collections.abc import Callable
from typing import Any

import cupy

from boxops._backends.broadcasting import as_cycles
from boxops._formulas.binding import Formula
from boxops._formulas.overlap import Measure, intersection

from .compiler import Flat, V, box_at, device_rawkernel, kernel, on_device, thread_number

ROWS_PER_THREAD = 16  # of a matrix, over which a thread spreads the cost of finding its column
MAX_CONSTANTS = 9


@kernel
def _map_rows(
    real: Any, formula: Formula, paired: bool, constants: int, width: int
) -> Callable[..., None]:
    compute = on_device(real, formula)

    # `cupyx.jit` cannot unpack arguments, so each form of call is spelt out. One is compiled.
    # fmt: off
    @device_rawkernel
    def apply(a: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V,
              k0: V, k1: V, k2: V, k3: V, k4: V, k5: V, k6: V, k7: V, k8: V) -> V:
        if not paired and constants == 0:
            return compute(a, b, c, d)
        elif not paired and constants == 2:
            return compute(a, b, c, d, k0, k1)
        elif not paired and constants == 4:
            return compute(a, b, c, d, k0, k1, k2, k3)
        elif not paired and constants == 9:
            return compute(a, b, c, d, k0, k1, k2, k3, k4, k5, k6, k7, k8)
        elif not paired:
            return compute(a, b, c, d, k0, k1, k2, k3, k4, k5)
        elif constants == 0:
            return compute(a, b, c, d, e, f, g, h)
        elif constants == 1:
            return compute(a, b, c, d, e, f, g, h, k0)
        elif constants == 5:
            return compute(a, b, c, d, e, f, g, h, k0, k1, k2, k3, k4)
        else:
            return compute(a, b, c, d, e, f, g, h, k0, k1, k2, k3, k4, k5)

    def map_rows(first: Flat, second: Flat, out: Flat,
                 k0: V, k1: V, k2: V, k3: V, k4: V, k5: V, k6: V, k7: V, k8: V) -> None:
        row = thread_number()
        if row * width >= out.size:
            return
        a, b, c, d = box_at(first, 4 * row % first.size)
        e, f, g, h = box_at(second, 4 * row % second.size)
        result = apply(a, b, c, d, e, f, g, h, k0, k1, k2, k3, k4, k5, k6, k7, k8)
        if width == 1:
            out[row] = result
        else:
            out[4 * row], out[4 * row + 1], out[4 * row + 2], out[4 * row + 3] = result
    # fmt: on

    return map_rows


def map_boxes(
    formula: Formula, inputs: tuple[Any, ...], constants: tuple[float, ...], shape: tuple[int, ...]
) -> Any:
    out = cupy.empty(shape, inputs[0].dtype)
    count, first, second = as_cycles(cupy, inputs)
    if count:
        launch = _map_rows(out.dtype, formula, len(inputs) == 2, len(constants), out.size // count)
        launch(count, first, second, out, *constants, *[0.0] * (MAX_CONSTANTS - len(constants)))
    return out


@kernel
def _measure_pairs(real: Any, kind: Measure) -> Callable[..., None]:
    measure, per_box = on_device(real, kind.formula), on_device(real, kind.per_box)
    shared_area, skips = on_device(real, intersection), kind.of_areas is not None

    def measure_pairs(
        first: Flat, second: Flat, eps: V, rows: int, columns: int, bands: int, out: Flat
    ) -> None:
        # Neighbouring threads have neighbouring columns, so they write whole lines of memory.
        column, band = thread_number() % columns, thread_number() // columns
        image, top = band // bands, band % bands * ROWS_PER_THREAD
        if image * rows * columns >= out.size:
            return
        bx1, by1, bx2, by2 = box_at(second, 4 * (image * columns + column) % second.size)
        b_own = per_box(bx1, by1, bx2, by2)
        first_at = 4 * image * rows % first.size
        for row in range(top, min(top + ROWS_PER_THREAD, rows)):
            ax1, ay1, ax2, ay2 = box_at(first, first_at + 4 * row)
            a_own = per_box(ax1, ay1, ax2, ay2)
            value = real(0)
            apart = shared_area(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2) == 0.0
            if not (skips and apart and a_own + b_own >= 0.0):  # the last test fails on NaN
                value = measure(ax1, ay1, ax2, ay2, a_own, bx1, by1, bx2, by2, b_own, eps)
            out[(image * rows + row) * columns + column] = value

    return measure_pairs


def pairwise(measure: Measure, boxes1: Any, boxes2: Any, eps: float, shape: tuple[int, ...]) -> Any:
    out = cupy.empty(shape, boxes1.dtype)
    rows, columns = shape[-2:]
    images, first, second = as_cycles(cupy, (boxes1, boxes2), item_axes=2)
    bands = math.ceil(rows / ROWS_PER_THREAD)
    launch = _measure_pairs(out.dtype, measure)
    launch(images * bands * columns, first, second, eps, rows, columns, bands, out)
    return out


@kernel
def _lay_out(real: Any) -> Callable[..., None]:
    def lay_out(xs: Flat, ys: Flat, shapes: Flat, out: Flat) -> None:
        at = thread_number()
        if at < out.size:
            cell = at // shapes.size
            centre = ys[cell // xs.size] if (at & 1) == 1 else xs[cell % xs.size]
            out[at] = centre + shapes[at % shapes.size]

    return lay_out


def anchor_grid(xs: Any, ys: Any, shapes: Any) -> Any:
    out = cupy.empty((len(ys) * len(xs) * len(shapes), 4), shapes.dtype)
    _lay_out(out.dtype)(out.size, xs, ys, shapes, out)
    return out
