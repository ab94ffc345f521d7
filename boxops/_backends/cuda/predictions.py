"""Assigners that go by predictions. The CPU decides, and gets only the scores that it reads.

The scores are on the device, and the other arguments are NumPy arrays.
"""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy import float64, int64

from boxops._backends.choice import cpu_backend
from boxops._formulas import entropy

from .compiler import Flat, kernel, on_device, thread_number


@kernel
def _check_scores(real: Any) -> Callable[..., None]:
    def check_scores(scores: Flat, status: Flat) -> None:
        at = thread_number()
        if at < scores.size:  # noqa: SIM102 (`and` need not stop early here)
            if not (scores[at] >= 0.0 and scores[at] <= 1.0):
                status[0] = 1

    return check_scores


@kernel
def _take_classes(real: Any) -> Callable[..., None]:
    # fmt: off
    def take_classes(scores: Flat, count: int, classes: int, present: Flat, width: int,
                     out: Flat) -> None:
        # fmt: on
        at = thread_number()
        if at < out.size:
            row = at // width
            out[at] = scores[row * classes + present[row // count * width + at % width]]

    return take_classes


@kernel
def _sum_background(real: Any) -> Callable[..., None]:
    with_score = on_device(real, entropy.with_score)

    def sum_background(scores: Flat, classes: int, out: Flat) -> None:
        row, total, product = thread_number(), real(0), real(1)
        if 2 * row < out.size:
            for at in range(row * classes, (row + 1) * classes):
                total, product = with_score(total, product, real(scores[at]))
            out[2 * row], out[2 * row + 1] = total, product

    return sum_background


def are_probabilities(scores: Any) -> bool:
    status = cupy.zeros(1, int64)
    _check_scores(scores.dtype)(scores.size, scores, status)
    return not status.tolist()[0]


def of_present_classes(scores: Any, objects: Any) -> tuple[Any, Any]:
    """On the host: the scores of each image's own classes, and objects that count only those."""
    (images, count, classes), objects = scores.shape, objects.copy()
    labels = objects[..., 0]
    # Other rows are padding, or stay as they are for the CPU to refuse.
    places = np.nonzero((labels >= 0) & (labels < classes) & (labels == np.floor(labels)))
    pairs = places[0], labels[places].astype(int64)
    is_present = np.zeros((images, classes), bool)
    is_present[pairs] = True
    labels[places] = is_present.cumsum(axis=1)[pairs] - 1
    width = int(is_present.sum(axis=1).max(initial=1))
    present = cupy.asarray(np.argsort(~is_present, axis=1, stable=True)[:, :width].ravel())
    out = cupy.empty((images, count, width), scores.dtype)
    _take_classes(scores.dtype)(out.size, scores, count, classes, present, width, out)
    return cupy.asnumpy(out), objects


def background_sums(scores: Any) -> Any:
    """On the host: all that SimOTA reads of the other classes."""
    sums = cupy.empty((*scores.shape[:2], 2), float64)
    _sum_background(float64)(sums.size // 2, scores, scores.shape[2], sums)
    return cupy.asnumpy(sums)


def _on_cpu(name: str, points: Any, boxes: Any, scores: Any, objects: Any, *settings: Any) -> Any:
    assign = getattr(cpu_backend(), name)
    result = assign(points, boxes, *of_present_classes(scores, objects), *settings)
    return result and tuple(map(cupy.asarray, result))


def task_aligned(*arguments: Any) -> Any:
    return _on_cpu("task_aligned", *arguments)


def simota(cells: Any, boxes: Any, scores: Any, objects: Any, *settings: Any) -> Any:
    return _on_cpu("simota", cells, boxes, scores, objects, *settings, background_sums(scores))
