"""Instance masks, from a few prototypes and each detection's coefficients."""

import functools
import math
from typing import Any

import numpy as np

from boxops._dispatch import NUMPY_ROUTE, checks, host_copy
from boxops.boxes.masks import Masks
from boxops.boxes.resize import Resize
from boxops.detections import Detections

from . import grids
from .options import Settings
from .outputs import LAYOUTS, Output

USUAL_STRIDE = 4  # of the prototypes, which gives the input's size where no `resize` does


class Prototypes:
    """(B, M, h, w) on the host, in the dtype and with the strides that they came in."""

    def __init__(
        self,
        output: Output,
        head: Output,
        counts: range,
        settings: Settings,
        layout: str | None,
        is_dense: bool,
    ) -> None:
        """`counts` holds the numbers of coefficients that the head has room for."""
        if settings.padded:
            raise TypeError("masks have no fixed shape; leave out prototypes or padded")
        values, images = host_copy(output.name, output.values), len(head.values)
        values = values[None] if values.ndim == 3 else values
        readings = {}
        if values.ndim == 4 and len(values) == images:
            readings = {"channels_first": values, "channels_last": values.transpose(0, 3, 1, 2)}
        if checks.choice("prototype_layout", layout, LAYOUTS):
            readings = {name: each for name, each in readings.items() if name == layout}
        fitting = [
            each
            for each in readings.values()
            if each.shape[1] in counts
            and min(each.shape[2:]) > 0
            and all(_stride(each.shape[2:], resize.input_size) for resize in settings.resizes)
        ]
        if not fitting:
            count = counts[0] if len(counts) == 1 else "M"
            hint = f", to go with {head.name}" + " and with the input size of resize" * bool(
                settings.resizes
            )
            raise output.error(
                f"({f'{images}, ' * head.batched}{count}, h, w) or channels last", hint
            )
        if len(fitting) > 1 and is_dense and not settings.resizes:
            fitting = [
                each for each in fitting if _fits_rows(each.shape[2:], head.values.shape[1])
            ] or fitting
        self.values, self.zero = (
            fitting[0] if len(fitting) == 1 else _smoother(*fitting),
            output.zero,
        )
        self.count = self.values.shape[1]

    def masks(
        self, image: int, found: Detections[Any], resize: Resize | None, normalized: bool
    ) -> Masks:
        boxes, (height, width) = host_copy("boxes", found.boxes), self.values.shape[2:]
        if resize is None:
            size = height * USUAL_STRIDE, width * USUAL_STRIDE
            boxes = boxes * np.array(size[::-1] * 2, boxes.dtype) if normalized else boxes
            resize = Resize(size, size, "stretch")
        # A pixel belongs to a box if x1 <= column < x2 and y1 <= row < y2.
        windows = np.ceil(boxes.clip(0, resize.image_size[::-1] * 2)).astype(np.int64)
        windows[:, 2:] = np.maximum(windows[:, 2:], windows[:, :2])
        coefficients = np.ascontiguousarray(
            host_copy("extras", found.extras)[:, -self.count :], np.float32
        )
        taps = _interpolation(resize, (height, width))
        crops = NUMPY_ROUTE.backend.assemble_masks(
            self.values[image], self.zero, coefficients, windows, taps
        )
        return Masks(crops, windows[:, :2], resize.image_size)


def _stride(map_size: tuple[int, ...], size: tuple[int, int]) -> int:
    """0 if the map does not divide the input evenly."""
    stride = size[0] // map_size[0]
    return stride if (map_size[0] * stride, map_size[1] * stride) == size else 0


def _fits_rows(map_size: tuple[int, ...], rows: int) -> bool:
    size = map_size[0] * USUAL_STRIDE, map_size[1] * USUAL_STRIDE
    return any(
        rows == anchors * grids.cell_count(size, each)
        for each in grids.KNOWN_STRIDES
        for anchors in (1, 3)
    )


def _smoother(first: Any, last: Any) -> Any:
    """Of two readings that both fit, the one in which neighbouring pixels are alike."""
    if not len(first):
        return first
    image = first[0].astype(np.float32)
    across_first, across_last = (abs(np.diff(image, axis=axis)).sum() for axis in (0, 2))
    if across_first >= 1.5 * across_last:
        return first
    if across_last >= 1.5 * across_first:
        return last
    raise ValueError(
        f"prototypes of shape {first.shape[1:]} may have their channels first or last; pass "
        'prototype_layout="channels_first" or "channels_last"'
    )


@functools.lru_cache(16)
def _interpolation(resize: Resize, map_size: tuple[int, int]) -> tuple[Any, ...]:
    """For the image's columns and then its rows: three cells of the map each, and their weights.

    As in ultralytics, the map is first refined until the padding is whole cells, and what is left
    without the padding is then scaled to the image. Both steps are bilinear.
    """
    stride, (left, top, _, _) = _stride(map_size, resize.input_size), resize.padding
    unit = math.gcd(stride, left, top, *resize.resized_size)
    taps = []
    for axis, start in (1, left), (0, top):
        length, pixels = resize.resized_size[axis] // unit, resize.image_size[axis]
        fine, fine_weights = _bilinear(np.arange(pixels), length / pixels, length)
        cells, weights = _bilinear(fine + start // unit, unit / stride, map_size[axis])
        first, table = cells[0, 0], np.zeros((pixels, 3), np.float32)
        np.add.at(table, (np.arange(pixels), cells - first), weights * fine_weights)
        taps += [np.minimum(first[:, None] + np.arange(3), map_size[axis] - 1), table]
    return tuple(taps)


def _bilinear(places: Any, step: float, length: int) -> tuple[Any, Any]:
    """The two cells around the centre of each place, and their weights, along a new first axis."""
    centres = ((places + 0.5) * step - 0.5).clip(0, length - 1)
    before = centres.astype(np.int64)
    share = centres - before
    return np.stack([before, np.minimum(before + 1, length - 1)]), np.stack([1 - share, share])
