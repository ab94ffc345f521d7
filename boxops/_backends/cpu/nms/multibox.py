"""SSD's last step: each anchor's best class, NMS, and the table of all anchors."""

import math
from typing import Any

import numpy as np

from boxops._backends.protocol import EVERY_ROW
from boxops._backends.threadpool import workers

from ..jit.compiler import Ints, Kernel, OutBytes, OutRows, Real, Reals, Rows
from ..jit.simd import item, set_item
from ..screening import screen
from . import nms


@Kernel
def _tabulate(
    boxes: Rows,
    scores: Reals,
    labels: Ints,
    kept: Ints,
    pos_threshold: Real,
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
        weak = score < pos_threshold
        set_item(out, 6 * row, -1.0 if weak or row >= len(kept) else item(labels, anchor))
        set_item(out, 6 * row + 1, 1.0 - score if weak else score)
        for corner in range(4):
            set_item(out, 6 * row + 2 + corner, item(boxes, 4 * anchor + corner))


def detections(probabilities: Any, boxes: Any, threshold: float, pos_threshold: float) -> Any:
    """The (B, A, 6) table from (B, 1 + C, A) and (B, A, 4), or None for bad input."""
    (images, count, _), dtype = boxes.shape, boxes.dtype
    out = np.empty((images, count, 6), dtype)

    def detect(start: int, stop: int) -> bool:
        for image in range(start, stop):
            found = screen(probabilities[image, 1:].T[None], None, EVERY_ROW)
            if found is None or np.isnan(probabilities[image, 0]).any():
                return False
            _, _, labels, scores = found
            kept = nms(boxes[image], scores, None, threshold, math.nan, count)
            if kept is None or len(scores) != count:
                return False
            listed = np.zeros(count, np.uint8)
            _tabulate[dtype](boxes[image], scores, labels, kept, pos_threshold, listed, out[image])
        return True

    return out if all(workers.split(detect, images, images * count * 40)) else None
