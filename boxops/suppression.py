"""Non-maximum suppression."""

from math import nan
from typing import Any

from . import _checks
from ._arrays import (
    BOX_LIST,
    CLASS_IDS,
    NUMPY_ROUTE,
    SCORES,
    Array,
    ArrayLike,
    Door,
    Route,
    are_plain_candidates,
    outside_graphs,
)
from .formats import as_corners

METRICS = "iou", "diou", "ios"

_PLAIN = Door({"boxes": BOX_LIST, "scores": SCORES}, chooses=True)
_BY_CLASS = Door({"boxes": BOX_LIST, "scores": SCORES, "idxs": CLASS_IDS}, chooses=True)


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Array:
    """Greedy non-maximum suppression: the int64 indices of the kept boxes, best first.

    Going down the scores, a box is kept unless its IoU with a kept box is above `iou_threshold`.
    Of equal scores the lowest index comes first.

    Args:
        boxes: `(N, 4)`, in format `fmt`. They must be finite.
        scores: `(N,)`. Only their order matters, so logits will do. NaN is an error.
        iou_threshold: Within [0, 1].
        score_threshold: If given, only scores above it take part.
        max_output: If given, stop after this many boxes.
        metric: What `iou_threshold` applies to: "iou"; "diou", distance IoU, which spares boxes
            whose centres lie apart; or "ios", intersection over the smaller box, which also
            removes a box inside another.
    """
    if are_plain_candidates(boxes, scores):
        # With nothing to parse, go straight on: a call on ten boxes takes under 2 us in all.
        is_bare = score_threshold is max_output is None and fmt == "xyxy" and metric == "iou"
        if is_bare and type(iou_threshold) is float and 0.0 <= iou_threshold <= 1.0:
            kept = NUMPY_ROUTE.backend.nms(boxes, scores, None, iou_threshold, nan, len(scores))
            if kept is not None:
                return kept
        return _suppress(
            NUMPY_ROUTE,
            boxes,
            scores,
            None,
            iou_threshold,
            score_threshold,
            max_output,
            fmt,
            metric,
        )
    return _nms_of_any_input(boxes, scores, iou_threshold, score_threshold, max_output, fmt, metric)


@outside_graphs
def _nms_of_any_input(boxes: ArrayLike, scores: ArrayLike, *settings: Any) -> Array:
    route, (boxes, scores) = _PLAIN.enter(boxes, scores)
    return _suppress(route, boxes, scores, None, *settings)


@outside_graphs
def batched_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    idxs: ArrayLike,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Array:
    """`nms` in which only boxes of the same class suppress each other.

    `idxs`, `(N,)`, holds any whole numbers as class ids. The kept indices of all classes come in
    one array, best first, and `max_output` counts them together.
    """
    route, (boxes, scores, idxs) = _BY_CLASS.enter(boxes, scores, idxs)
    if len(idxs) != len(boxes):
        raise _checks.length_error("idxs", idxs, boxes)
    return _suppress(
        route, boxes, scores, idxs, iou_threshold, score_threshold, max_output, fmt, metric
    )


def _suppress(
    route: Route,
    boxes: Array,
    scores: Array,
    classes: Array | None,
    threshold: float,
    floor: float | None,
    cap: int | None,
    fmt: str,
    metric: str,
) -> Array:
    count = len(boxes)
    if len(scores) != count:
        raise _checks.length_error("scores", scores, boxes)
    if type(threshold) is not float or not 0.0 <= threshold <= 1.0:
        threshold = _checks.number("iou_threshold", threshold, 0, 1)
    floor = nan if floor is None else _checks.number("score_threshold", floor)
    cap = count if cap is None else min(_checks.count("max_output", cap), count)
    if metric != "iou":
        _checks.choice("metric", metric, METRICS)
    corners = boxes if fmt == "xyxy" else as_corners(route, boxes, fmt)
    kept = route.backend.nms(corners, scores, classes, threshold, floor, cap, metric)
    if kept is None:
        _checks.finite_boxes("boxes", boxes)
        _checks.finite_boxes("boxes as xyxy", corners)
        _checks.ordered_scores("scores", scores)
    return kept if route is NUMPY_ROUTE else route.restore(kept)
