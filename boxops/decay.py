"""Kinds of NMS that lower the scores of overlapping boxes instead of dropping the boxes."""

from typing import Any

from . import _checks
from ._arrays import Array, ArrayLike, Route, outside_graphs
from ._candidates import enter_on_host

METHODS = "gaussian", "linear"


@outside_graphs
def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    method: str = "gaussian",
    sigma: float = 0.5,
    iou_threshold: float = 0.3,
    score_threshold: float = 0.001,
    idxs: ArrayLike | None = None,
    max_output: int | None = None,
) -> tuple[Array, Array]:
    """Soft NMS: the indices in the order of picking, and the scores that they had by then.

    The best box left is picked, the scores of the others are lowered by their IoU with it, and so
    on while a score above `score_threshold` is left. Ties go to the lowest index.

    Args:
        boxes: `(N, 4)` as xyxy.
        scores: `(N,)`, probabilities rather than logits.
        method: "gaussian" multiplies a score by exp(-IoU² / sigma). "linear" multiplies it by
            1 - IoU where the IoU is above `iou_threshold`.
        idxs: Class ids `(N,)`. If given, only boxes of one class affect each other.
    """
    gaussian, sigma, floor = _settings(method, sigma, score_threshold)
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    route, boxes, scores, idxs = enter_on_host(boxes, scores, idxs)
    cap = len(boxes) if max_output is None else _checks.count("max_output", max_output)
    result = route.backend.soft_nms(boxes, scores, idxs, gaussian, sigma, threshold, floor, cap)
    return _restored(route, result, boxes, scores)


@outside_graphs
def matrix_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    method: str = "gaussian",
    sigma: float = 0.5,
    score_threshold: float = 0.001,
    idxs: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """SOLOv2's Matrix NMS: the indices whose decayed scores pass, best first, and those scores.

    A score is multiplied by the least, over all better boxes, of f(IoU with that box) divided by
    f(that box's highest IoU with a still better one). f is exp(-IoU² / sigma) for "gaussian" and
    1 - IoU for "linear". No matrix is built. The other arguments are those of `soft_nms`.
    """
    gaussian, sigma, floor = _settings(method, sigma, score_threshold)
    route, boxes, scores, idxs = enter_on_host(boxes, scores, idxs)
    result = route.backend.matrix_decay(boxes, scores, idxs, gaussian, sigma, floor)
    return _restored(route, result, boxes, scores)


def _settings(method: str, sigma: float, floor: float) -> tuple[bool, float, float]:
    return (
        _checks.choice("method", method, METHODS) == "gaussian",
        _checks.number("sigma", sigma, 1e-30),
        _checks.number("score_threshold", floor, 0),  # a negative score would rise as it decays
    )


def _restored(route: Route, result: Any, boxes: Array, scores: Array) -> tuple[Array, Array]:
    if result is None:
        _checks.finite_boxes("boxes", boxes)
        _checks.ordered_scores("scores", scores)
    return route.restore(result[0]), route.restore(result[1])
