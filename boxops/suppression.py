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
from .formats import for_backend

METRICS, ROTATED_METRICS = ("iou", "diou", "ios"), ("iou", "ios")

_PLAIN = Door({"boxes": BOX_LIST, "scores": SCORES}, chooses=True, lazy=True).by_format()
_BY_CLASS = Door(
    {"boxes": BOX_LIST, "scores": SCORES, "idxs": CLASS_IDS}, chooses=True, lazy=True
).by_format()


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
    Of equal scores the lowest index comes first. For Dask arrays the result is lazy and the same,
    and no task holds all boxes.

    Args:
        boxes: `(N, 4)`, or rotated ones, in the format `fmt` of `box_convert`. They must be finite.
        scores: `(N,)`. Only their order matters, so logits will do. NaN is an error.
        iou_threshold: Within [0, 1].
        score_threshold: If given, only scores above it take part.
        max_output: If given, stop after this many boxes.
        metric: What `iou_threshold` applies to: "iou"; "diou", distance IoU, which spares boxes
            whose centres lie apart; or "ios", intersection over the smaller box, which also
            removes a box inside another. Rotated boxes have no "diou".
    """
    if fmt == "xyxy" and are_plain_candidates(boxes, scores):
        # With nothing to parse, go straight on: a call on ten boxes takes under 2 us in all.
        is_bare = score_threshold is max_output is None and metric == "iou"
        if is_bare and type(iou_threshold) is float and 0.0 <= iou_threshold <= 1.0:
            kept = NUMPY_ROUTE.backend.nms(boxes, scores, None, iou_threshold, nan, len(scores))
            if kept is not None:
                return kept
        settings = iou_threshold, score_threshold, max_output, metric
        return _suppress(NUMPY_ROUTE, boxes, scores, None, fmt, *settings)
    return _nms_of_any_input(boxes, scores, fmt, iou_threshold, score_threshold, max_output, metric)


@outside_graphs
def _nms_of_any_input(boxes: ArrayLike, scores: ArrayLike, fmt: str, *settings: Any) -> Array:
    route, (boxes, scores) = _PLAIN[_checks.box_format("fmt", fmt)].enter(boxes, scores)
    return _suppress(route, boxes, scores, None, fmt, *settings)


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
    route, (boxes, scores, idxs) = _BY_CLASS[_checks.box_format("fmt", fmt)].enter(
        boxes, scores, idxs
    )
    if len(idxs) != len(boxes):
        raise _checks.length_error("idxs", idxs, boxes)
    return _suppress(
        route, boxes, scores, idxs, fmt, iou_threshold, score_threshold, max_output, metric
    )


def _suppress(
    route: Route,
    boxes: Array,
    scores: Array,
    classes: Array | None,
    fmt: str,
    threshold: float,
    floor: float | None,
    cap: int | None,
    metric: str,
) -> Array:
    count = len(boxes)
    if len(scores) != count:
        raise _checks.length_error("scores", scores, boxes)
    if type(threshold) is not float or not 0.0 <= threshold <= 1.0:
        threshold = _checks.number("iou_threshold", threshold, 0, 1)
    floor = nan if floor is None else _checks.number("score_threshold", floor)
    cap = count if cap is None else min(_checks.count("max_output", cap), count)
    corners, fmt = for_backend(route, boxes, fmt)
    if metric != "iou":
        _checks.choice("metric", metric, METRICS if fmt == "xyxy" else ROTATED_METRICS)
    kept = route.backend.nms(corners, scores, classes, threshold, floor, cap, metric, fmt)
    if kept is None:
        _checks.finite_boxes("boxes", boxes)
        _checks.ordered_scores("scores", scores)
        raise _checks.too_large("boxes", boxes)
    return kept if route is NUMPY_ROUTE else route.restore(kept)
