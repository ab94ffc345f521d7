"""SSD's last step: each anchor's best class, NMS, and the table of all anchors."""

import math
from typing import Any

import numpy as np

from .._threads import workers
from .compiler import Ints, Kernel, OutBytes, OutReals, OutRows, Real, Reals, Rows
from .nms import nms
from .simd import LANES, bits, item, load_part, set_item, store_rows, where

BLOCK = 2048  # anchors whose running best stays in the cache while the classes stream past


@Kernel
def _best_classes(probabilities: Rows, scores: OutReals, labels: OutReals) -> bool:
    """Pass over row 0, the background, and tell whether no probability is NaN."""
    rows, count = probabilities.shape
    faults = 0
    for start in range(0, count, BLOCK):
        for row in range(rows):
            for at in range(start, min(start + BLOCK, count), LANES):
                left = count - at
                score = load_part(probabilities, row * count + at, left)
                faults |= bits(score != score)
                if row <= 1:
                    store_rows(scores, at, left, score)
                    store_rows(labels, at, left, 0.0)
                else:
                    best, label = load_part(scores, at, left), load_part(labels, at, left)
                    store_rows(labels, at, left, where(score > best, row - 1, label))
                    store_rows(scores, at, left, where(score > best, score, best))
    return not faults


@Kernel
def _tabulate(
    boxes: Rows,
    scores: Reals,
    labels: Reals,
    kept: Ints,
    floor: Real,
    listed: OutBytes,
    out: OutRows,
) -> None:
    rest = 0
    for row in range(len(out)):
        if row < len(kept):
            anchor = item(kept, row)
            set_item(listed, anchor, 1)
        else:
            while item(listed, rest):
                rest += 1
            anchor, rest = rest, rest + 1
        score = item(scores, anchor)
        weak = score < floor
        set_item(out, 6 * row, -1.0 if weak or row >= len(kept) else item(labels, anchor))
        set_item(out, 6 * row + 1, 1.0 - score if weak else score)
        for corner in range(4):
            set_item(out, 6 * row + 2 + corner, item(boxes, 4 * anchor + corner))


def detections(probabilities: Any, boxes: Any, threshold: float, floor: float) -> Any:
    """The (B, A, 6) table from (B, 1 + C, A) and (B, A, 4), or None for bad input."""
    (images, count, _), dtype = boxes.shape, boxes.dtype
    out = np.empty((images, count, 6), dtype)

    def detect(start: int, stop: int) -> bool:
        scores, labels = np.empty(count, dtype), np.empty(count, dtype)
        for image in range(start, stop):
            if not _best_classes[dtype](probabilities[image], scores, labels):
                return False
            kept = nms(boxes[image], scores, None, threshold, math.nan, count)
            if kept is None:
                return False
            listed = np.zeros(count, np.uint8)
            _tabulate[dtype](boxes[image], scores, labels, kept, floor, listed, out[image])
        return True

    return out if all(workers.split(detect, images, images * count * 40)) else None
