"""Stand-ins with the arguments and results of the calls of OpenCV, ONNX and ultralytics.

They keep those calls' caps and return types, but not their faults; docs/migrating.md lists the
differences.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _checks
from ._arrays import (
    BOX_LIST,
    CLASS_IDS,
    NUMBERS,
    OUTPUT,
    SCORES,
    Array,
    ArrayLike,
    Door,
    Route,
    outside_graphs,
    shape_error,
)
from .formats import for_backend
from .heads.options import Settings
from .heads.outputs import Output, enter
from .heads.pipeline import Selection
from .heads.scoring import Scoring
from .heads.yolo import with_angles

__all__ = ["NMSBoxes", "NMSBoxesBatched", "non_max_suppression", "onnx_nms"]

_OPENCV = Door({"bboxes": BOX_LIST, "scores": SCORES}, chooses=True, cuda=False)
_OPENCV_BATCHED = Door(
    {"bboxes": BOX_LIST, "scores": SCORES, "class_ids": CLASS_IDS}, chooses=True, cuda=False
)
_ONNX = Door({"boxes": NUMBERS, "scores": OUTPUT}, chooses=True, cuda=False)


@outside_graphs
def NMSBoxes(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Any:
    """`cv2.dnn.NMSBoxes`: xywh boxes in, and int32 indices out, or `()` if there are none."""
    route, (bboxes, scores) = _OPENCV.enter(bboxes, scores)
    return _opencv(route, bboxes, scores, None, score_threshold, nms_threshold, eta, top_k)


@outside_graphs
def NMSBoxesBatched(
    bboxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Any:
    """`cv2.dnn.NMSBoxesBatched`: `NMSBoxes` within each class."""
    route, (bboxes, scores, class_ids) = _OPENCV_BATCHED.enter(bboxes, scores, class_ids)
    return _opencv(route, bboxes, scores, class_ids, score_threshold, nms_threshold, eta, top_k)


def _opencv(
    route: Route,
    sized: Array,
    scores: Array,
    classes: Any,
    floor: float,
    threshold: float,
    eta: float,
    top_k: int,
) -> Any:
    floor, threshold = (
        _checks.number("score_threshold", floor),
        _checks.number("nms_threshold", threshold, 0),
    )
    eta, top_k = _checks.number("eta", eta, 1e-37), _checks.count("top_k", top_k, -(2**31))
    for name, values in ("scores", scores), ("class_ids", classes):
        if values is not None and len(values) != len(sized):
            raise _checks.length_error(name, values, sized)
    boxes, _ = for_backend(route, sized.astype(np.float64, copy=False), "xywh")
    with np.errstate(over="ignore"):
        scores, backend = scores.astype(np.float32, copy=False), route.backend
    adapts = eta < 1 and threshold > 0.5
    if adapts or 0 < top_k < len(boxes):
        kept = backend.nms(boxes, scores, None, 1.0, floor, top_k if top_k > 0 else len(boxes))
        if kept is not None:
            classes = np.zeros(len(kept), np.int64) if classes is None else classes[kept]
            if adapts:
                kept = kept[backend.adaptive_nms(boxes[kept], classes, threshold, eta)]
            else:
                kept = kept[
                    backend.nms(boxes[kept], scores[kept], classes, threshold, floor, len(kept))
                ]
    else:
        kept = backend.nms(boxes, scores, classes, threshold, floor, len(boxes))
    if kept is None:
        _checks.finite_boxes("bboxes", boxes)
        _checks.ordered_scores("scores", scores)
    return route.restore(kept.astype(np.int32)) if len(kept) else ()


@outside_graphs
def onnx_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_boxes_per_class: Any = 0,
    iou_threshold: Any = 0.0,
    score_threshold: Any = None,
    center_point_box: int = 0,
) -> Array:
    """ONNX's NonMaxSuppression: int64 `(K, 3)` rows of (image, class, box).

    `boxes` is `(B, N, 4)`, as two opposite corners (y, x, y, x), or as cxcywh with
    `center_point_box=1`. `scores` is `(B, C, N)`. As in ONNX, the default cap of 0 selects nothing.
    """
    cap = max(_checks.number("max_output_boxes_per_class", max_output_boxes_per_class), 0)
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    floor = (
        math.nan if score_threshold is None else _checks.number("score_threshold", score_threshold)
    )
    if center_point_box not in (0, 1):
        raise ValueError(f"center_point_box must be 0 or 1, got {center_point_box!r}")
    route, (given, scores) = _ONNX.enter(boxes, scores)
    if given.ndim != 3 or given.shape[2] != 4:
        raise shape_error("boxes", "(B, N, 4)", given.shape)
    images, count, _ = given.shape
    if scores.ndim != 3 or scores.shape[::2] != (images, count):
        raise shape_error("scores", f"({images}, C, {count})", scores.shape)
    if scores.dtype.char not in "ef":
        given, scores = given.astype(np.float64, copy=False), scores.astype(np.float64, copy=False)
    corners = route.backend.map_boxes(
        "cxcywh_to_xyxy" if center_point_box else "ordered", (given,), (), given.shape
    )

    parts = []
    for image in range(images):
        selected = route.backend.nms_per_class(
            corners[image], scores[image], threshold, floor, int(min(cap, count))
        )
        if selected is None:
            _checks.finite_boxes("boxes", given)
            _checks.ordered_scores("scores", scores)
            _checks.finite_boxes("boxes as corners", corners)
        selected[:, 0] = image
        parts.append(selected)
    return route.restore(
        parts[0] if images == 1 else np.concatenate([np.empty((0, 3), np.int64), *parts])
    )


@outside_graphs
def non_max_suppression(
    prediction: Any,
    conf_thres: float = 0.25,
    iou_thres: float = 0.45,
    classes: Sequence[int] | None = None,
    agnostic: bool = False,
    multi_label: bool = False,
    max_det: int = 300,
    nc: int = 0,
    max_time_img: float = 0.05,
    max_nms: int = 30000,
    max_wh: int = 7680,
    rotated: bool = False,
    end2end: bool = False,
    return_idxs: bool = False,
) -> Any:
    """ultralytics' call: for each image of `(B, 4 + nc + extra, N)`, rows of box, score and class.

    Extra channels follow in each row. `max_time_img` and `max_wh` are not needed, and not used.
    With `rotated`, boxes stay cxcywh, the last channel is the angle, and NMS is greedy and exact.
    """
    if (
        isinstance(prediction, list | tuple)
        and prediction
        and getattr(prediction[0], "ndim", 0) == 3
    ):
        prediction = prediction[0]
    conf_thres, iou_thres = (
        _checks.number("conf_thres", conf_thres, 0, 1),
        _checks.number("iou_thres", iou_thres, 0, 1),
    )
    max_det, max_nms = _checks.count("max_det", max_det), _checks.count("max_nms", max_nms)
    settings = Settings(conf_thres, iou_thres, agnostic, multi_label, classes, max_det)
    route, (stored,) = enter(prediction=prediction)
    if not stored.batched:
        raise stored.error("(B, 4 + nc + extra, N)")
    with route.scope():
        if end2end or stored.values.shape[2] == 6:
            results = [
                _filtered(route, rows, settings) for rows in stored.meaning(route.xp, stored.values)
            ]
        else:
            results = _suppressed(
                route, stored.viewed(stored.values.swapaxes(1, 2)), settings, nc, max_nms, rotated
            )
    tables, indices = ([route.restore(each[part]) for each in results] for part in (0, 1))
    return (tables, indices) if return_idxs else tables


def _filtered(route: Route, rows: Array, settings: Settings) -> tuple[Array, Array]:
    if rows.shape[1] < 6:
        raise shape_error("prediction", "(B, N, 6 or more) for an end-to-end model", rows.shape)
    xp, wanted = route.xp, rows[:, 4] > settings.floor
    if xp.any(xp.isnan(rows[:, 4]) | (wanted & ~xp.all(xp.isfinite(rows[:, :4]), axis=1))):
        _checks.ordered_scores("prediction's scores", rows[:, 4])
        _checks.finite_boxes("prediction", rows[:, :4])
    if settings.classes is not None:
        wanted &= xp.isin(
            rows[:, 5], xp.asarray(settings.classes, dtype=rows.dtype, device=rows.device)
        )
    places = xp.nonzero(wanted)[0][: settings.cap]
    return rows[places], places


def _suppressed(
    route: Route, head: Output, settings: Settings, nc: int, max_nms: int, rotated: bool
) -> list[Any]:
    xp, end = route.xp, 4 + _checks.count("nc", nc) if nc else head.values.shape[2]
    if end > head.values.shape[2]:
        raise ValueError(f"nc is {nc}, but prediction has room for {head.values.shape[2] - 4}")
    if rotated and end == head.values.shape[2]:
        raise ValueError("rotated needs nc, the number of classes that come before the angle")
    unwrapped = Route(xp, lambda array: array, route.backend)
    found = Selection(unwrapped, Scoring(head.columns(4, end), bounded=False), settings)
    found.keep_best(max_nms)
    sized, extras, results = found.take(head.columns(0, 4)), found.take(head.columns(end)), []
    boxes = (
        with_angles(route, sized, extras[:, -1:])
        if rotated
        else found.apply("cxcywh_to_xyxy", sized)
    )
    for each in found.finish(boxes, extras=extras):
        labels = xp.astype(each.labels, each.boxes.dtype)
        columns = [each.boxes[:, :4], each.scores[:, None], labels[:, None], each.extras]
        results.append((xp.concat(columns, axis=1), each.indices))
    return results
