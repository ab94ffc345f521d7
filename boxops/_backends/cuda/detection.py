"""SSD's last step for a batch: each anchor's best class, NMS, and the table of all anchors."""

import math
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy import int64

from .compiler import Flat, V, kernel, thread_number
from .nms import KEPT, suppress
from .ranking import bits_of, ordinal, rank
from .spans import even_spans

LAST = np.iinfo(int64).min  # a key below that of any score


@kernel
def _best_classes(real: Any) -> Callable[..., None]:
    key_of = ordinal(real)

    # fmt: off
    def best_classes(probabilities: Flat, bits: Flat, rows: int, count: int,
                     scores: Flat, labels: Flat, keys: Flat, status: Flat) -> None:
        # fmt: on
        at = thread_number()
        if at >= scores.size:
            return
        first = at // count * rows * count + at % count
        best = int64(1)
        for row in range(rows):
            place = first + row * count
            if probabilities[place] != probabilities[place]:
                status[0] = 1
            if row > 1 and key_of(bits[place]) > key_of(bits[first + best * count]):
                best = int64(row)
        scores[at], labels[at] = probabilities[first + best * count], real(best - 1)
        keys[at] = key_of(bits[first + best * count])

    return best_classes


@kernel
def _tabulate(real: Any) -> Callable[..., None]:
    # fmt: off
    def tabulate(boxes: Flat, scores: Flat, labels: Flat, states: Flat, order: Flat,
                 pos_threshold: V, count: int, out: Flat) -> None:
        # fmt: on
        row = thread_number()
        if row >= order.size:
            return
        anchor = row - row % count + order[row]
        weak = scores[anchor] < pos_threshold
        out[6 * row] = real(-1) if weak or states[anchor] != KEPT else labels[anchor]
        out[6 * row + 1] = 1.0 - scores[anchor] if weak else scores[anchor]
        for corner in range(4):
            out[6 * row + 2 + corner] = boxes[4 * anchor + corner]

    return tabulate


def detections(probabilities: Any, boxes: Any, threshold: float, pos_threshold: float) -> Any:
    (images, rows, count), dtype = probabilities.shape, boxes.dtype
    scores, labels = cupy.empty((images, count), dtype), cupy.empty((images, count), dtype)
    status, spans = cupy.zeros(1 + images, int64), even_spans(images, count)
    keys = cupy.empty(scores.size, int64)
    head = probabilities, bits_of(probabilities), rows, count
    _best_classes(dtype)(scores.size, *head, scores, labels, keys, status)
    _, states = suppress(boxes, scores, None, spans, threshold, math.nan, count, status)
    order = rank(cupy.where(states == KEPT, keys, LAST), spans)
    out = cupy.empty((images, count, 6), dtype)
    _tabulate(dtype)(order.size, boxes, scores, labels, states, order, pos_threshold, count, out)
    return None if status.tolist()[0] else out
