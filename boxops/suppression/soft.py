"""Kinds of NMS that lower the scores of overlapping boxes instead of dropping the boxes."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from boxops._dispatch import Route, Signature, checks, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat

Method: TypeAlias = Literal["gaussian", "linear"]
CANDIDATES = {"boxes": specs.BOX_LIST, "scores": specs.WORKING_SCORES, "idxs": specs.OPTIONAL_IDS}
_SOFT_NMS = Signature("soft_nms", CANDIDATES, same_length=True)
_MATRIX_NMS = Signature("matrix_nms", CANDIDATES, same_length=True)


@selection
def soft_nms(
    boxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    *,
    method: Method = "gaussian",
    sigma: float = 0.5,
    iou_threshold: float = 0.3,
    score_threshold: float = 0.001,
    idxs: ArrayLike[ArrayT] | None = None,
    max_output: int | None = None,
    fmt: UprightFormat = "xyxy",
) -> tuple[ArrayT, ArrayT]:
    """Soft NMS: pick the best box left, lower the others' scores by their IoU with it, and repeat.

    Ties go to the lowest index.

    Args:
        boxes: `(N, 4)`, finite.
        scores: `(N,)`, probabilities rather than logits.
        method: "gaussian" multiplies a score by exp(-IoU² / sigma), and "linear" by 1 - IoU.
        sigma: For "gaussian".
        iou_threshold: For "linear": only an IoU above this lowers a score.
        score_threshold: A box is dropped once its score is no longer above this.
        idxs: Class ids `(N,)`. If given, only boxes of one class affect each other.
        max_output: If given, stop after this many boxes.
        fmt: The format of the boxes.

    Returns:
        The int64 indices `(K,)` in the order of picking, and the scores `(K,)` that they had then.

    Example:
        >>> import boxops
        >>> kept, scores = boxops.soft_nms([[0, 0, 4, 4], [0, 0, 4, 2]], [1, 0.8], method="linear")
        >>> kept.tolist(), scores.tolist()
        ([0, 1], [1.0, 0.4])
    """
    gaussian, sigma, least = _settings(method, sigma, score_threshold)
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)

    def suppress(route: Route, boxes: Array, scores: Array, idxs: Array) -> Any:
        limits = threshold, least, checks.max_output(max_output, len(boxes))
        return route.backend.soft_nms(
            route.to_xyxy(boxes, fmt), scores, idxs, gaussian, sigma, *limits
        )

    return _SOFT_NMS.in_format(fmt).run(suppress, boxes, scores, idxs)


@selection
def matrix_nms(
    boxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    *,
    method: Method = "gaussian",
    sigma: float = 0.5,
    score_threshold: float = 0.001,
    idxs: ArrayLike[ArrayT] | None = None,
    max_output: int | None = None,
    fmt: UprightFormat = "xyxy",
) -> tuple[ArrayT, ArrayT]:
    """SOLOv2's Matrix NMS, which lowers all scores at once. No matrix is built.

    A score is multiplied by the least, over all better boxes, of f(IoU with that box) divided by
    f(that box's highest IoU with a still better one).

    Args:
        boxes: `(N, 4)`, finite.
        scores: `(N,)`, probabilities rather than logits.
        method: f is exp(-IoU² / sigma) for "gaussian", and 1 - IoU for "linear".
        sigma: For "gaussian".
        score_threshold: Only scores above this take part, and only such lowered scores are kept.
        idxs: Class ids `(N,)`. If given, only boxes of one class affect each other.
        max_output: If given, return only so many of the best.
        fmt: The format of the boxes.

    Returns:
        The int64 indices `(K,)` by falling lowered score, and those scores `(K,)`.

    Example:
        >>> import boxops
        >>> boxes = [[0, 0, 4, 4], [0, 0, 4, 2]]
        >>> boxops.matrix_nms(boxes, [1, 0.8], method="linear")[1].tolist()
        [1.0, 0.4]
    """
    settings = _settings(method, sigma, score_threshold)

    def suppress(route: Route, boxes: Array, scores: Array, idxs: Array) -> Any:
        most = checks.max_output(max_output, len(boxes))
        result = route.backend.matrix_decay(route.to_xyxy(boxes, fmt), scores, idxs, *settings)
        return result and (result[0][:most], result[1][:most])

    return _MATRIX_NMS.in_format(fmt).run(suppress, boxes, scores, idxs)


def _settings(method: str, sigma: float, score_threshold: float) -> tuple[bool, float, float]:
    return (
        checks.choice("method", method, ("gaussian", "linear")) == "gaussian",
        checks.number("sigma", sigma, 1e-30),
        checks.number("score_threshold", score_threshold, 0),  # a negative score would rise
    )
