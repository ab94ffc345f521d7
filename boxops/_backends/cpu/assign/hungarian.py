"""One-to-one matching of least cost, with SciPy's solver."""

from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas.formats import CONVERSIONS
from boxops._formulas.overlap import GIOU, IOU

from ..geometry.pairwise import pairwise
from ..geometry.rowwise import map_boxes
from .blocks import describe

LOG_EPS = 1e-8  # Deformable DETR's, which keeps the cost of a score of 0 or 1 finite


def _focal_gain(scores: Any, alpha: float, gamma: float) -> Any:
    """How much the focal loss falls if a score counts as a positive instead of a negative."""
    as_negative = (1 - alpha) * scores**gamma * -np.log(1 - scores + LOG_EPS)
    return as_negative - alpha * (1 - scores) ** gamma * -np.log(scores + LOG_EPS)


def hungarian(
    boxes: Any,
    scores: Any,
    objects: Any,
    class_weight: float,
    l1_weight: float,
    giou_weight: float,
    focal: tuple[float, float] | None,
) -> Any:
    """Matches and their IoUs (B, Q) for objects (B, G, 5), or None for bad input."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if describe(boxes.reshape(-1, 4), objects) is None:
        return None
    images, count, _ = boxes.shape
    matches, quality = (
        np.full((images, count), -1, np.int64),
        np.zeros((images, count), boxes.dtype),
    )

    def match_images(start: int, stop: int) -> None:
        for image in range(start, stop):
            (places,) = np.nonzero(objects[image, :, 0] >= 0)
            rows, guesses = objects[image].take(places, axis=0), boxes[image]
            truths, classes = rows[:, 1:].copy(), rows[:, 0].astype(np.int64)
            centred = (
                map_boxes(CONVERSIONS["xyxy", "cxcywh"], (x,), (), x.shape)
                for x in (truths, guesses)
            )
            giou = pairwise(GIOU, truths, guesses, 0.0, (len(places), count))
            costs = l1_weight * cdist(*centred, "cityblock")
            own = scores[image].T[classes]
            costs -= giou_weight * giou + class_weight * (
                _focal_gain(own, *focal) if focal else own
            )
            if not np.isfinite(costs).all():
                raise ValueError(
                    "pred_boxes or labels are too large for their areas to fit the dtype"
                )
            chosen, queries = linear_sum_assignment(costs)
            pairs = guesses.take(queries, axis=0), truths.take(chosen, axis=0)
            matches[image, queries] = places[chosen]
            quality[image, queries] = map_boxes(IOU.aligned, pairs, (0.0,), (len(chosen),))

    workers.split(match_images, images, 4 * matches.size * objects.shape[1])
    return matches, quality
