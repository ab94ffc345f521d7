"""Geometry on Dask arrays, one kernel call to a chunk."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array
import numpy as np

from boxops._backends.array_api import ArrayApiBackend
from boxops._backends.choice import cpu_backend
from boxops._backends.validation import result_shape
from boxops._formulas.binding import Formula
from boxops._formulas.overlap import Measure

from .nms import nms

cpu = cpu_backend()
ROWS, COLUMNS, WIDTH = range(3)  # labels of axes; leading ones count back from -1


class DaskBackend(ArrayApiBackend):
    nms = staticmethod(nms)

    def map_boxes(
        self, formula: Formula, inputs: tuple[Any, ...], constants: tuple[float, ...], shape: Any
    ) -> Any:
        return _row_by_row(partial(_map_boxes, formula, constants), inputs, shape)

    def map_rotated(self, formula: Formula, boxes: Any, shape: Any) -> Any:
        return _row_by_row(partial(cpu.map_rotated, formula), (boxes,), shape)

    def pairwise(self, measure: Measure, boxes1: Any, boxes2: Any, eps: float, shape: Any) -> Any:
        return _all_pairs(partial(cpu.pairwise, measure, eps=eps), boxes1, boxes2)

    def rotated_overlap(
        self, measure: Measure, fmt: str, boxes1: Any, boxes2: Any, aligned: bool, shape: Any
    ) -> Any:
        work = partial(cpu.rotated_overlap, measure, fmt, aligned=aligned)
        if aligned:
            return _row_by_row(work, (boxes1, boxes2), shape)
        return _all_pairs(work, boxes1, boxes2)

    def distribution_mean(self, logits: Any) -> Any:
        return _row_by_row(_distribution_mean, (logits,), (*logits.shape[:-1], 4))

    def distribution_of(self, distances: Any, bins: int) -> Any:
        return _row_by_row(_distribution_of, (distances[..., None],), (*distances.shape, bins))

    def mask_bounds(self, masks: Any) -> Any:
        labelled = [(masks, (-1, ROWS, WIDTH))]
        return _blockwise(_mask_bounds, (-1, COLUMNS), labelled, {COLUMNS: 4}, np.float32)

    def anchor_grid(self, xs: Any, ys: Any, shapes: Any) -> Any:
        labelled = [(xs, (-1,)), (ys, (ROWS,)), (shapes, (-2, WIDTH))]
        sizes = {ROWS: tuple(rows * len(xs) * len(shapes) for rows in ys.chunks[0])}
        return _blockwise(
            cpu.anchor_grid, (ROWS, COLUMNS), labelled, {COLUMNS: 4}, adjust_chunks=sizes
        )


def _mask_bounds(masks: Any) -> Any:
    return cpu.mask_bounds(np.ascontiguousarray(masks))


def _distribution_mean(logits: Any, shape: Any) -> Any:
    return cpu.distribution_mean(logits)


def _distribution_of(distances: Any, shape: Any) -> Any:
    return cpu.distribution_of(distances[..., 0], shape[-1])


def _map_boxes(formula: Formula, constants: Any, *inputs: Any, shape: Any) -> Any:
    return cpu.map_boxes(formula, inputs, constants, shape)


def _row_by_row(work: Callable[..., Any], inputs: Sequence[Any], shape: Any) -> Any:
    axes = max(each.ndim for each in inputs) - 1
    width = tuple(shape[axes:])
    task = partial(_on_chunks, work, width)
    labelled = [(each, (*range(1 - each.ndim, 0), WIDTH)) for each in inputs]
    new_axes = dict(zip([COLUMNS], width, strict=False))
    return _blockwise(task, (*range(-axes, 0), *new_axes), labelled, new_axes)


def _all_pairs(work: Callable[..., Any], first: Any, second: Any) -> Any:
    labelled = [
        (each, (*range(2 - each.ndim, 0), axis, WIDTH))
        for each, axis in ((first, ROWS), (second, COLUMNS))
    ]
    axes = *range(2 - max(first.ndim, second.ndim), 0), ROWS, COLUMNS
    return _blockwise(partial(_on_chunks, work, None), axes, labelled, {})


def _blockwise(
    task: Any,
    axes: Any,
    labelled: Sequence[Any],
    new_axes: dict[int, int],
    dtype: Any = None,
    **options: Any,
) -> Any:
    like = labelled[0][0]
    meta = dask.array.utils.meta_from_array(like, len(axes), dtype)
    arguments = [part for pair in labelled for part in pair]
    return dask.array.blockwise(
        task,
        axes,
        *arguments,
        new_axes=new_axes,
        concatenate=True,
        meta=meta,
        token="boxops",
        **options,
    )


def _on_chunks(work: Callable[..., Any], width: Any, *chunks: Any) -> Any:
    """`width` is the shape of the result for one row, or None for a matrix of all pairs."""
    dtype = np.result_type(*chunks)
    chunks = tuple(np.require(chunk, dtype, ["C", "A"]) for chunk in chunks)
    if width is None:
        leading = np.broadcast_shapes(*(each.shape[:-2] for each in chunks))
        shape = *leading, *(each.shape[-2] for each in chunks)
    else:
        shape = *np.broadcast_shapes(*(each.shape[:-1] for each in chunks)), *width
    return work(*chunks, shape=result_shape(shape))
