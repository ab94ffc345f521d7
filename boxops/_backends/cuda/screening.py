"""The first pass over a head, in CuPy's own reductions."""

from typing import Any

import cupy
import numpy as np

from boxops._backends.protocol import Screen


def screen(scores: Any, extra: Any, rule: Screen) -> Any:
    images, count, _ = scores.shape
    real = np.float64 if scores.dtype == np.float64 else np.float32

    def meaning(stored: Any) -> Any:
        return (stored.astype(real) - real(rule.zero)) * real(rule.scale)

    values = meaning(scores.max(axis=2))
    valid = (meaning(scores.min(axis=2)) >= rule.low) & (values <= rule.high)
    if extra is not None:
        other = meaning(extra[..., 0])
        valid &= (other >= rule.low) & (other <= rule.high)
        values = values - other if rule.subtracts else values * other
    passing = ~(values <= real(rule.score_threshold))
    *counts, invalid = cupy.concatenate([passing.sum(axis=1), (~valid).sum().reshape(1)]).tolist()
    if invalid:
        return None
    places = cupy.flatnonzero(passing)
    labels = scores.reshape(images * count, scores.shape[2])[places].argmax(axis=1)
    return counts, places % max(count, 1), labels, values.reshape(images * count)[places]


def take_rows(values: Any, images: Any, rows: Any, zero: float, scale: float) -> Any:
    taken = values[0][rows] if images is None or len(values) == 1 else values[images, rows]
    real = np.float64 if values.dtype == np.float64 else np.float32
    taken = cupy.ascontiguousarray(taken, real)
    return (taken - real(zero)) * real(scale) if zero or scale != 1 else taken
