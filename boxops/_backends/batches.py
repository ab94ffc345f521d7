"""NMS of a batch of NumPy arrays, image by image."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .threadpool import workers


def nms_by_image(
    nms: Callable[..., Any],
    boxes: Any,
    scores: Any,
    classes: Any,
    threshold: float,
    score_threshold: float,
    max_output: int,
    *shapes: str,
) -> Any:
    """The `padded_nms` of a backend that has `nms`."""
    out = np.full((len(scores), max_output), -1, np.int64)
    settings = threshold, score_threshold, min(max_output, scores.shape[1]), *shapes

    def suppress(start: int, stop: int) -> bool:
        for image in range(start, stop):
            own = None if classes is None else classes[image]
            if (kept := nms(boxes[image], scores[image], own, *settings)) is None:
                return False
            out[image, : len(kept)] = kept
        return True

    nanoseconds = 25 * (scores.size - 500 * len(scores))  # short calls only fight for the GIL
    return out if all(workers.split(suppress, len(scores), nanoseconds)) else None
