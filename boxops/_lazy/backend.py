"""Geometry on Dask arrays, one kernel call to a chunk."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array
import numpy as np

from .. import _checks, _generic
from .._arrays import NUMBERS, Door
from .nms import nms

ROWS, COLUMNS, WIDTH = range(3)  # labels of axes; leading ones count back from -1


class Backend(_generic.Backend):
    nms = staticmethod(nms)

    def map_boxes(
        self, name: str, inputs: tuple[Any, ...], constants: tuple[float, ...], shape: Any
    ) -> Any:
        return _row_by_row(functools.partial(_map_boxes, name, constants), True, inputs, shape)

    def map_rotated(self, name: str, boxes: Any, shape: Any) -> Any:
        return _row_by_row(functools.partial(_map_rotated, name), False, (boxes,), shape)

    def pairwise(self, name: str, boxes1: Any, boxes2: Any, eps: float, shape: Any) -> Any:
        return _all_pairs(functools.partial(_pairwise, name, eps), True, boxes1, boxes2)

    def rotated_overlap(
        self, name: str, fmt: str, boxes1: Any, boxes2: Any, aligned: bool, shape: Any
    ) -> Any:
        work = functools.partial(_rotated_overlap, name, fmt, aligned)
        if aligned:
            return _row_by_row(work, False, (boxes1, boxes2), shape)
        return _all_pairs(work, False, boxes1, boxes2)


def _map_boxes(name: str, constants: Any, backend: Any, shape: Any, *inputs: Any) -> Any:
    return backend.map_boxes(name, inputs, constants, shape)


def _map_rotated(name: str, backend: Any, shape: Any, boxes: Any) -> Any:
    return backend.map_rotated(name, boxes, shape)


def _pairwise(name: str, eps: float, backend: Any, shape: Any, *pair: Any) -> Any:
    return backend.pairwise(name, *pair, eps, shape)


def _rotated_overlap(
    name: str, fmt: str, aligned: bool, backend: Any, shape: Any, *pair: Any
) -> Any:
    return backend.rotated_overlap(name, fmt, *pair, aligned, shape)


def _row_by_row(work: Callable[..., Any], cuda: bool, inputs: Sequence[Any], shape: Any) -> Any:
    axes = max(each.ndim for each in inputs) - 1
    width = tuple(shape[axes:])
    task = functools.partial(_on_chunks, work, cuda, width)
    labelled = [(each, (*range(1 - each.ndim, 0), WIDTH)) for each in inputs]
    new_axes = dict(zip([COLUMNS], width, strict=False))
    return _blockwise(task, (*range(-axes, 0), *new_axes), labelled, new_axes)


def _all_pairs(work: Callable[..., Any], cuda: bool, first: Any, second: Any) -> Any:
    labelled = [
        (each, (*range(2 - each.ndim, 0), axis, WIDTH))
        for each, axis in ((first, ROWS), (second, COLUMNS))
    ]
    axes = *range(2 - max(first.ndim, second.ndim), 0), ROWS, COLUMNS
    return _blockwise(functools.partial(_on_chunks, work, cuda, None), axes, labelled, {})


def _blockwise(task: Any, axes: Any, labelled: Sequence[Any], new_axes: dict[int, int]) -> Any:
    like = labelled[0][0]
    meta = dask.array.utils.meta_from_array(like, len(axes))
    arguments = [part for pair in labelled for part in pair]
    return dask.array.blockwise(
        task, axes, *arguments, new_axes=new_axes, concatenate=True, meta=meta, token="boxops"
    )


def _on_chunks(work: Callable[..., Any], cuda: bool, width: Any, *chunks: Any) -> Any:
    """`width` is the shape of the result for one row, or None for a matrix of all pairs."""
    door = Door({f"chunk {place}": NUMBERS for place in range(len(chunks))}, cuda=cuda)
    route, chunks = door.enter(*chunks)  # type: ignore[assignment]
    if width is None:
        leading = np.broadcast_shapes(*(each.shape[:-2] for each in chunks))
        shape = *leading, *(each.shape[-2] for each in chunks)
    else:
        shape = *np.broadcast_shapes(*(each.shape[:-1] for each in chunks)), *width
    with route.scope():
        return route.restore(work(route.backend, _checks.result_shape(shape), *chunks))
