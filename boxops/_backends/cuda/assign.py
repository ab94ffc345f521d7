"""Assigning objects to anchors for a whole batch, with no anchors x objects matrix.

Every anchor finds its best object, and every object its best anchor, all at once. Then one block
for each image makes the forced pairs in turn, and searches again for an object whose anchor went.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cupyx import jit
from numpy import int64

from boxops import _formulas as formulas
from boxops._formulas import basics, overlap

from .compiler import BLOCK, Flat, V, box_at, device_rawkernel, kernel, on_device, thread_number


@functools.cache
def _helpers(real: Any) -> SimpleNamespace:
    """Device functions. Rows of `objects` are `width` long: a box, or a class and then a box."""
    area, iou = on_device(real, basics.area), on_device(real, overlap.iou)

    @device_rawkernel
    def label_at(objects: Flat, width: int, row: int) -> V:
        return objects[row * width] if width == 5 else real(0)

    is_object = on_device(real, formulas.labels.is_object)

    @device_rawkernel
    def check_object(objects: Flat, width: int, row: int, status: Flat) -> None:
        label = label_at(objects, width, row)
        x1, y1, x2, y2 = box_at(objects, (row + 1) * width - 4)
        if not (label < 0.0 or is_object(label, x1, y1, x2, y2)):
            status[0] = 1

    @device_rawkernel
    def fit_of(anchors: Flat, anchor: int, objects: Flat, width: int, row: int) -> V:
        ax1, ay1, ax2, ay2 = box_at(anchors, 4 * anchor)
        x1, y1, x2, y2 = box_at(objects, (row + 1) * width - 4)
        anchor_area, own_area = area(ax1, ay1, ax2, ay2), area(x1, y1, x2, y2)
        return iou(ax1, ay1, ax2, ay2, anchor_area, x1, y1, x2, y2, own_area, 0.0)

    @device_rawkernel
    def best_in_block(fit: V, index: int) -> tuple[V, int]:
        """Of all threads' offers, the highest fit, and with it the lowest index."""
        fits, indices = jit.shared_memory(real, BLOCK), jit.shared_memory(int64, BLOCK)
        thread, half = int64(jit.threadIdx.x), int64(BLOCK // 2)
        jit.syncthreads()  # the last call's result has been read
        fits[thread], indices[thread] = fit, index
        jit.syncthreads()
        while half > 0:
            if thread < half:
                other, other_index = fits[thread + half], indices[thread + half]
                if other > fits[thread] or (
                    other == fits[thread] and other_index < indices[thread]
                ):
                    fits[thread], indices[thread] = other, other_index
            jit.syncthreads()
            half >>= 1
        return fits[0], indices[0]

    @device_rawkernel
    def search(
        anchors: Flat, taken: Flat, image: int, objects: Flat, width: int, row: int, min_iou: V
    ) -> tuple[V, int]:
        """The object's best free anchor and its IoU, or -1. The whole block has to call it."""
        count = anchors.size >> 2
        best_fit, best = min_iou, int64(-1)
        for anchor in range(int64(jit.threadIdx.x), count, BLOCK):
            fit = fit_of(anchors, anchor, objects, width, row)
            if fit > best_fit and taken[image * count + anchor] == 0:
                best_fit, best = fit, int64(anchor)
        return best_in_block(best_fit, best)

    return SimpleNamespace(
        label_at=label_at,
        check_object=check_object,
        fit_of=fit_of,
        best_in_block=best_in_block,
        search=search,
    )


# fmt: off
@kernel
def _best_objects(real: Any) -> Callable[..., None]:
    helpers, in_range = _helpers(real), on_device(real, formulas.labels.in_range)

    def best_objects(anchors: Flat, objects: Flat, width: int, rows: int, threshold: V,
                     matches: Flat, quality: Flat, status: Flat) -> None:
        at, count = thread_number(), anchors.size >> 2
        if at >= matches.size:
            return
        first, anchor = at // count * rows, at % count
        x1, y1, x2, y2 = box_at(anchors, 4 * anchor)
        if not in_range(x1, y1, x2, y2):
            status[0] = 1
        best_fit, best = real(-1), int64(-1)
        for index in range(rows):
            if helpers.label_at(objects, width, first + index) >= 0.0:
                fit = helpers.fit_of(anchors, anchor, objects, width, first + index)
                if fit > best_fit:
                    best_fit, best = fit, int64(index)
        matches[at] = best if best_fit >= threshold else int64(-1)
        quality[at] = best_fit if best_fit > 0.0 else real(0)

    return best_objects


@kernel
def _apply_thresholds(real: Any) -> Callable[..., None]:
    helpers = _helpers(real)

    def apply_thresholds(anchors: Flat, objects: Flat, width: int, rows: int, high: V, low: V,
                         forcing: int, fits: Flat, quality: Flat, matches: Flat) -> None:
        """An anchor that ties the best fit of one of the first `forcing` objects stays too."""
        at, count = thread_number(), anchors.size >> 2
        if at >= matches.size:
            return
        if matches[at] < 0 or quality[at] >= high:
            return
        for row in range(at // count * rows, at // count * rows + forcing):
            fit = helpers.fit_of(anchors, at % count, objects, width, row)
            if fit > 0.0 and fit == fits[row]:
                return
        matches[at] = -1 if quality[at] < low else -2

    return apply_thresholds


@kernel
def _check_objects(real: Any) -> Callable[..., None]:
    helpers = _helpers(real)

    def check_objects(objects: Flat, width: int, status: Flat) -> None:
        if thread_number() * width < objects.size:
            helpers.check_object(objects, width, thread_number(), status)

    return check_objects


@kernel
def _best_anchors(real: Any) -> Callable[..., None]:
    helpers = _helpers(real)

    def best_anchors(anchors: Flat, objects: Flat, width: int, rows: int, min_iou: V,
                     taken: Flat, fits: Flat, best_anchors_of: Flat, status: Flat) -> None:
        """One block for each object."""
        row = int64(jit.blockIdx.x)
        label = helpers.label_at(objects, width, row)
        fit, best_anchor = min_iou, int64(-1)
        if not label < 0.0:
            fit, best_anchor = helpers.search(anchors, taken, row // rows, objects, width, row,
                                            min_iou)
        if jit.threadIdx.x == 0:
            fits[row], best_anchors_of[row] = fit, best_anchor
            helpers.check_object(objects, width, row, status)

    return best_anchors


@kernel
def _force_pairs(real: Any) -> Callable[..., None]:
    helpers = _helpers(real)

    def force_pairs(anchors: Flat, objects: Flat, width: int, rows: int, min_iou: V,
                    taken: Flat, fits: Flat, best_anchors_of: Flat, matches: Flat) -> None:
        """One block for each image. A stale fit is too high, so the best one comes up in time."""
        image, thread, count = int64(jit.blockIdx.x), int64(jit.threadIdx.x), anchors.size >> 2
        while True:
            best_fit, best = min_iou, int64(-1)
            for index in range(thread, rows, BLOCK):
                fit = fits[image * rows + index]
                pair = best_anchors_of[image * rows + index] * rows + index
                if fit > best_fit or (fit == best_fit and best >= 0 and pair < best):
                    best_fit, best = fit, pair
            best_fit, best = helpers.best_in_block(best_fit, best)
            if best < 0:
                break
            row, at = image * rows + best % rows, image * count + best // rows
            is_free = taken[at] == 0
            jit.syncthreads()  # all have read that before it changes
            new_fit, best_anchor = min_iou, int64(-1)
            if not is_free:
                new_fit, best_anchor = helpers.search(anchors, taken, image, objects, width, row,
                                                    min_iou)
            if thread == 0:
                fits[row], best_anchors_of[row] = new_fit, best_anchor
                if is_free:
                    taken[at], matches[at] = 1, best % rows
            jit.syncthreads()

    return force_pairs


@kernel
def _write_targets(real: Any) -> Callable[..., None]:
    encode = on_device(real, formulas.coding.encode)

    def write_targets(anchors: Flat, labels: Flat, rows: int, wx: V, wy: V, ww: V, wh: V,
                      min_ratio: V, max_ratio: V, matches: Flat, offsets: Flat, mask: Flat) -> None:
        """Fill `offsets` and `mask`, and turn `matches` into class labels."""
        at, count = thread_number(), anchors.size >> 2
        if at >= matches.size:
            return
        dx, dy, dw, dh, used, label = real(0), real(0), real(0), real(0), real(0), int64(0)
        if matches[at] >= 0:
            row = at // count * rows + matches[at]
            ax1, ay1, ax2, ay2 = box_at(anchors, 4 * (at % count))
            x1, y1, x2, y2 = box_at(labels, 5 * row + 1)
            dx, dy, dw, dh = encode(ax1, ay1, ax2, ay2, x1, y1, x2, y2,
                                    wx, wy, ww, wh, min_ratio, max_ratio)
            used, label = real(1), int64(labels[5 * row]) + 1
        matches[at] = label
        offsets[4 * at], offsets[4 * at + 1] = dx, dy
        offsets[4 * at + 2], offsets[4 * at + 3] = dw, dh
        for corner in range(4):
            mask[4 * at + corner] = used

    return write_targets
# fmt: on


def _best_pairs(anchors: Any, objects: Any, threshold: float, min_iou: float) -> SimpleNamespace:
    """Each anchor's best object, and each object's best anchor. The status is 1 for bad input."""
    (images, rows, width), dtype = objects.shape, anchors.dtype
    shape, scene = (images, len(anchors)), (anchors, objects, width, rows)
    matches, quality = cupy.empty(shape, int64), cupy.empty(shape, dtype)
    fits, status = cupy.empty((images, rows), dtype), cupy.zeros(1, int64)
    claims = min_iou, cupy.zeros(shape, np.int32), fits, cupy.empty(fits.shape, int64)
    _best_objects(dtype)(matches.size, *scene, threshold, matches, quality, status)
    _best_anchors(dtype)(fits.size * BLOCK, *scene, *claims, status)
    return SimpleNamespace(
        scene=scene, claims=claims, matches=matches, quality=quality, fits=fits, status=status
    )


def _reachable(threshold: float, dtype: Any) -> float:
    """CUDA takes a subnormal threshold for 0, which boxes that lie apart would reach."""
    return max(threshold, float(np.finfo(dtype).tiny)) if dtype.type(threshold) else 0.0


def _match(anchors: Any, objects: Any, threshold: float, min_iou: float) -> tuple[Any, Any]:
    found = _best_pairs(anchors, objects, _reachable(threshold, anchors.dtype), min_iou)
    _force_pairs(anchors.dtype)(len(objects) * BLOCK, *found.scene, *found.claims, found.matches)
    return found.matches, found.status


def max_iou(anchors: Any, objects: Any, high: float, low: float, low_quality: bool) -> Any:
    found = _best_pairs(anchors, objects, 0.0, 0.0)
    high, low = (_reachable(each, anchors.dtype) for each in (high, low))
    rule = high, low, objects.shape[1] * low_quality
    launch = _apply_thresholds(anchors.dtype)
    launch(found.matches.size, *found.scene, *rule, found.fits, found.quality, found.matches)
    return None if found.status.tolist()[0] else (found.matches, found.quality, found.fits)


def assign(anchors: Any, objects: Any, threshold: float, min_iou: float, fmt: str = "xyxy") -> Any:
    matches, status = _match(anchors, objects, threshold, min_iou)
    return None if status.tolist()[0] else matches


def targets(anchors: Any, labels: Any, threshold: float, coding: Any) -> Any:
    matches, status = _match(anchors, labels, threshold, 0.0)
    shape = len(matches), 4 * len(anchors)
    offsets, mask = cupy.empty(shape, anchors.dtype), cupy.empty(shape, anchors.dtype)
    launch = _write_targets(anchors.dtype)
    launch(matches.size, anchors, labels, labels.shape[1], *coding, matches, offsets, mask)
    return None if status.tolist()[0] else (offsets, mask, matches)


def are_objects(objects: Any) -> bool:
    status = cupy.zeros(1, int64)
    _check_objects(objects.dtype)(
        objects.size // objects.shape[2], objects, objects.shape[2], status
    )
    return not status.tolist()[0]
