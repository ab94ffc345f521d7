"""The first pass over a head, which reads its scores once, in their own layout."""

import math
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupyx import jit
from numpy import int64

from boxops._backends.protocol import Screen

from .blocks import count_in_block
from .compiler import BLOCK, Flat, Strided, V, device_rawkernel, kernel, nothing, thread_number
from .cupy_internals import unfused_multiply


@device_rawkernel
def meaning(stored: V, zero: V, scale: V) -> V:
    return unfused_multiply(stored - zero, scale)


# fmt: off
@kernel
def _screen_rows(real: Any, combines: bool, subtracts: bool) -> Callable[..., None]:
    lowest = real(-math.inf)

    def screen_rows(scores: Strided, extra: Strided, count: int, classes: int, blocks: int,
                    score_threshold: V, low: V, high: V, zero: V, scale: V,
                    labels: Flat, values: Flat, status: Flat) -> None:
        """An image has `blocks` blocks, which count the rows that pass. Others get label -1."""
        image, row = thread_number() // (blocks * BLOCK), thread_number() % (blocks * BLOCK)
        label = int64(-1)
        if row < count:
            best, column_of_best, stored_low = lowest, int64(0), low / scale + zero
            for column in range(classes):
                score = real(scores[image, row, column])
                if not score >= stored_low:
                    status[0] = 1
                if score > best:
                    best, column_of_best = score, int64(column)
            value = meaning(best, zero, scale)
            if not value <= high:
                status[0] = 1
            if combines:
                other = meaning(real(extra[image, row, int64(0)]), zero, scale)
                if not (other >= low and other <= high):
                    status[0] = 1
                if subtracts:  # noqa: SIM108 (cupyx.jit has no conditional expression on a constant)
                    value = value - other
                else:
                    value = value * other
            if not value <= score_threshold:
                label = column_of_best
            values[thread_number()] = value
        labels[thread_number()] = label
        _, total = count_in_block(label >= 0)
        if jit.threadIdx.x == 0:
            status[1 + int64(jit.blockIdx.x)] = total

    return screen_rows


@kernel
def _list_passing(real: Any) -> Callable[..., None]:
    def list_passing(all_labels: Flat, all_values: Flat, starts: Flat, blocks: int,
                     rows: Flat, labels: Flat, values: Flat, images: Flat) -> None:
        at = thread_number()
        before, _ = count_in_block(all_labels[at] >= 0)
        if all_labels[at] >= 0:
            place = starts[int64(jit.blockIdx.x)] + before
            images[place], rows[place] = at // (blocks * BLOCK), at % (blocks * BLOCK)
            labels[place], values[place] = all_labels[at], all_values[at]

    return list_passing


@kernel
def _copy_rows(real: Any) -> Callable[..., None]:
    def copy_rows(values: Strided, images: Flat, rows: Flat, width: int, zero: V, scale: V,
                  out: Flat) -> None:
        at = thread_number()
        if at < out.size:
            image = images[at // width] if images.size > 0 else int64(0)
            out[at] = meaning(real(values[image, rows[at // width], at % width]), zero, scale)

    return copy_rows
# fmt: on


def _float_type(stored: Any) -> Any:
    return np.dtype(np.float64 if stored.dtype == np.float64 else np.float32)


def screen(scores: Any, extra: Any, rule: Screen) -> Any:
    """As on the CPU, and then each row's image."""
    (images, count, classes), real = scores.shape, _float_type(scores)
    blocks = math.ceil(count / BLOCK)
    threads, status = images * blocks * BLOCK, cupy.zeros(1 + images * blocks, int64)
    every_row = cupy.empty(threads, int64), cupy.empty(threads, real)
    head = scores, scores if extra is None else extra, count, classes, blocks
    launch = _screen_rows(real, extra is not None, rule.subtracts)
    launch(threads, *head, *rule[:5], *every_row, status)
    status = cupy.asnumpy(status)
    if status[0]:
        return None
    starts = status.cumsum()
    found = [cupy.empty(int(starts[-1]), dtype) for dtype in (int64, int64, real, int64)]
    _list_passing(real)(threads, *every_row, cupy.asarray(starts), blocks, *found)
    return status[1:].reshape(images, blocks).sum(axis=1).tolist(), *found


def take_rows(values: Any, images: Any, rows: Any, zero: float, scale: float) -> Any:
    out = cupy.empty((len(rows), values.shape[2]), _float_type(values))
    images = nothing() if images is None or len(values) == 1 else images
    _copy_rows(out.dtype)(out.size, values, images, rows, values.shape[2], zero, scale, out)
    return out
