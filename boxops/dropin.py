"""Stand-ins with the arguments and results of the calls of OpenCV, ONNX and ultralytics.

They keep those calls' caps and return types, but not their faults; docs/migrating.md lists the
differences.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import (
    Route,
    Signature,
    checks,
    host_copy,
    raise_invalid,
    selection,
    shape_error,
    specs,
)
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT
from boxops._formulas import basics
from boxops._formulas.formats import CONVERSIONS
from boxops.assign.by_prediction import match_task_aligned
from boxops.boxes.iou import complete_box_iou
from boxops.heads import outputs
from boxops.heads.options import Settings
from boxops.heads.outputs import Output, RawOutput
from boxops.heads.pipeline import FROM_CENTRES, Passing
from boxops.heads.scores import Scoring
from boxops.heads.yolo import with_angles

__all__ = ["NMSBoxes", "NMSBoxesBatched", "TaskAlignedAssigner", "non_max_suppression", "onnx_nms"]

_CANDIDATES = {"bboxes": specs.BOX_LIST, "scores": specs.SCORES}
_OPENCV = Signature("NMSBoxes", _CANDIDATES, same_length=True)
_OPENCV_BATCHED = Signature(
    "NMSBoxesBatched", _CANDIDATES | {"class_ids": specs.CLASS_IDS}, same_length=True
)
_ULTRALYTICS = outputs.signature("non_max_suppression", "prediction")
_ONNX = Signature("onnx_nms", {"boxes": specs.NUMBERS, "scores": specs.OUTPUT})
_ASSIGNER = Signature(
    "TaskAlignedAssigner",
    {
        "pd_scores": dataclasses.replace(
            specs.NUMBERS, expected="(B, A, C)", min_axes=3, max_axes=3
        ),
        "pd_bboxes": specs.BOX_SETS,
        "anc_points": specs.POINT_LIST,
        "gt_labels": specs.ArraySpec("score", "any"),
        "gt_bboxes": specs.BOX_SETS,
        "mask_gt": specs.ArraySpec("mask", "any"),
    },
)


@selection
def NMSBoxes(
    bboxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> ArrayT | Any:
    """`cv2.dnn.NMSBoxes`.

    Args:
        bboxes: `(N, 4)` as xywh.
        scores: `(N,)`.
        score_threshold: Only scores above this take part.
        nms_threshold: The IoU above which a box is suppressed.
        eta: Below 1, the threshold shrinks by this factor after each kept box, while above 0.5.
        top_k: If above 0, only so many of the best boxes take part.

    Returns:
        The int32 indices `(K,)` of the kept boxes, best first, or `()` if there are none.

    Example:
        >>> from boxops import dropin
        >>> dropin.NMSBoxes([[0, 0, 9, 9], [1, 0, 9, 9]], [0.8, 0.9], 0.25, 0.5).tolist()
        [1]
    """
    return _opencv(_OPENCV, (bboxes, scores), score_threshold, nms_threshold, eta, top_k)


@selection
def NMSBoxesBatched(
    bboxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    class_ids: ArrayLike[ArrayT],
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> ArrayT | Any:
    """`cv2.dnn.NMSBoxesBatched`: `NMSBoxes` within each class.

    Args:
        bboxes: `(N, 4)` as xywh.
        scores: `(N,)`.
        class_ids: `(N,)`.
        score_threshold: Only scores above this take part.
        nms_threshold: The IoU above which a box is suppressed.
        eta: Below 1, the threshold shrinks by this factor after each kept box, while above 0.5.
        top_k: If above 0, only so many of the best boxes take part.

    Returns:
        The int32 indices `(K,)` of the kept boxes, best first, or `()` if there are none.

    Example:
        >>> from boxops import dropin
        >>> dropin.NMSBoxesBatched([[0, 0, 9, 9]] * 2, [0.8, 0.9], [0, 1], 0.25, 0.5).tolist()
        [1, 0]
    """
    arrays = bboxes, scores, class_ids
    return _opencv(_OPENCV_BATCHED, arrays, score_threshold, nms_threshold, eta, top_k)


def _opencv(
    signature: Signature,
    arrays: tuple[Any, ...],
    score_threshold: float,
    threshold: float,
    eta: float,
    top_k: int,
) -> Any:
    least = checks.number("score_threshold", score_threshold)
    threshold = checks.number("nms_threshold", threshold, 0)
    eta, top_k = checks.number("eta", eta, 1e-37), checks.count("top_k", top_k, -(2**31))
    adapts = eta < 1 and threshold > 0.5

    def suppress(route: Route, sized: Array, scores: Array, classes: Array = None) -> Any:
        boxes, backend = route.to_xyxy(sized.astype(np.float64, copy=False), "xywh"), route.backend
        with np.errstate(over="ignore"):
            scores = scores.astype(np.float32, copy=False)
        if not (adapts or 0 < top_k < len(boxes)):
            kept = backend.nms(boxes, scores, classes, threshold, least, len(boxes))
        elif (
            kept := backend.nms(boxes, scores, None, 1.0, least, top_k if top_k > 0 else len(boxes))
        ) is not None:
            classes = np.zeros(len(kept), np.int64) if classes is None else classes[kept]
            if adapts:
                kept = kept[backend.adaptive_nms(boxes[kept], classes, threshold, eta)]
            else:
                kept = kept[
                    backend.nms(boxes[kept], scores[kept], classes, threshold, least, len(kept))
                ]
        return None if kept is None else kept.astype(np.int32) if len(kept) else ()

    return signature.run(suppress, *arrays)


@selection
def onnx_nms(
    boxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    max_output_boxes_per_class: Any = 0,
    iou_threshold: Any = 0.0,
    score_threshold: Any = None,
    center_point_box: int = 0,
) -> ArrayT:
    """ONNX's NonMaxSuppression.

    Args:
        boxes: `(B, N, 4)`, as two opposite corners (y, x, y, x).
        scores: `(B, C, N)`.
        max_output_boxes_per_class: As in ONNX, the default of 0 selects nothing.
        iou_threshold: The IoU above which a box is suppressed.
        score_threshold: If given, only scores above it take part.
        center_point_box: 1 if the boxes are cxcywh.

    Returns:
        int64 `(K, 3)` rows of (image, class, box), by image, class and falling score.

    Example:
        >>> from boxops import dropin
        >>> dropin.onnx_nms([[[0, 0, 9, 9], [1, 0, 9, 9]]], [[[0.8, 0.9]]], 10, 0.5).tolist()
        [[0, 0, 1]]
    """
    most = max(checks.number("max_output_boxes_per_class", max_output_boxes_per_class), 0)
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)
    least = (
        math.nan if score_threshold is None else checks.number("score_threshold", score_threshold)
    )
    if center_point_box not in (0, 1):
        raise ValueError(f"center_point_box must be 0 or 1, got {center_point_box!r}")

    def suppress(route: Route, given: Array, scores: Array) -> Array:
        if given.ndim != 3 or given.shape[2] != 4:
            raise shape_error("boxes", "(B, N, 4)", given.shape)
        images, count, _ = given.shape
        if scores.ndim != 3 or scores.shape[::2] != (images, count):
            raise shape_error("scores", f"({images}, C, {count})", scores.shape)
        if scores.dtype.char not in "ef":
            given, scores = (
                given.astype(np.float64, copy=False),
                scores.astype(np.float64, copy=False),
            )
        formula = CONVERSIONS["cxcywh", "xyxy"] if center_point_box else basics.ordered
        corners, parts = route.backend.map_boxes(formula, (given,), (), given.shape), []
        for image in range(images):
            limits = threshold, least, int(min(most, count))
            selected = route.backend.nms_per_class(corners[image], scores[image], *limits)
            if selected is None:
                raise_invalid(
                    (validation.finite_boxes, "boxes", given),
                    (validation.ordered_scores, "scores", scores),
                )
            selected[:, 0] = image
            parts.append(selected)
        return parts[0] if images == 1 else np.concatenate([np.empty((0, 3), np.int64), *parts])

    return _ONNX.run(suppress, boxes, scores)


@selection
def non_max_suppression(
    prediction: RawOutput[ArrayT],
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
) -> list[ArrayT] | Any:
    """ultralytics' `non_max_suppression`.

    Args:
        prediction: `(B, 4 + nc + extra, N)`, with cxcywh boxes.
        conf_thres: Only scores above this take part.
        iou_thres: The IoU above which a box is suppressed.
        classes: If given, report only these.
        agnostic: Let boxes of different classes suppress each other.
        multi_label: Report every class of an anchor that passes.
        max_det: Keep at most so many for each image.
        nc: The number of classes, if extra channels follow them.
        max_time_img: Not used: no batch is cut short.
        max_nms: Only so many of each image's best candidates take part.
        max_wh: Not used: classes are compared by id.
        rotated: The last channel is an angle. Boxes stay cxcywh, and NMS is greedy and exact.
        end2end: `prediction` is final rows `(B, N, 6 + extra)`, which are only filtered.
        return_idxs: Also return the anchors that the rows came from.

    Returns:
        For each image `(K, 6 + extra)` rows of xyxy box, score, class and extra channels. With
        `return_idxs`, that list and a list of int64 `(K,)`.

    Example:
        >>> from boxops import dropin
        >>> dropin.non_max_suppression([[[5.0], [5], [4], [2], [0.75]]])[0].tolist()
        [[3.0, 4.0, 7.0, 6.0, 0.75, 0.0]]
    """
    if (
        isinstance(prediction, list | tuple)
        and prediction
        and getattr(prediction[0], "ndim", 0) == 3
    ):
        prediction = prediction[0]
    conf_thres, iou_thres = (
        checks.number("conf_thres", conf_thres, 0, 1),
        checks.number("iou_thres", iou_thres, 0, 1),
    )
    max_det, max_nms = checks.count("max_det", max_det), checks.count("max_nms", max_nms)
    settings = Settings(
        "non_max_suppression", conf_thres, iou_thres, agnostic, multi_label, classes, max_det
    )

    def suppress(route: Route, stored: Output) -> Any:
        if not stored.batched:
            raise stored.error("(B, 4 + nc + extra, N)")
        if end2end or stored.values.shape[2] == 6:
            rows = route.xp.arange(stored.values.shape[1], device=stored.values.device)
            images = (stored.values[image : image + 1] for image in range(len(stored.values)))
            tables = (
                route.backend.take_rows(each, None, rows, stored.zero, stored.scale)
                for each in images
            )
            results = [_filtered(route, table, settings) for table in tables]
        else:
            results = _suppressed(
                route, stored.viewed(stored.values.swapaxes(1, 2)), settings, nc, max_nms, rotated
            )
        found, indices = ([each[part] for each in results] for part in (0, 1))
        return (found, indices) if return_idxs else found

    return outputs.run(_ULTRALYTICS, suppress, prediction)


def _filtered(route: Route, rows: Array, settings: Settings) -> tuple[Array, Array]:
    if rows.shape[1] < 6:
        raise shape_error("prediction", "(B, N, 6 or more) for an end-to-end model", rows.shape)
    xp, wanted = route.xp, rows[:, 4] > settings.score_threshold
    if xp.any(xp.isnan(rows[:, 4]) | (wanted & ~xp.all(xp.isfinite(rows[:, :4]), axis=1))):
        raise_invalid(
            (validation.ordered_scores, "prediction's scores", rows[:, 4]),
            (validation.finite_boxes, "prediction", rows[:, :4]),
        )
    if settings.classes is not None:
        wanted &= xp.isin(
            rows[:, 5], xp.asarray(settings.classes, dtype=rows.dtype, device=rows.device)
        )
    places = xp.nonzero(wanted)[0][: settings.max_detections]
    return rows[places], places


def _suppressed(
    route: Route, head: Output, settings: Settings, nc: int, max_nms: int, rotated: bool
) -> list[Any]:
    xp, end = route.xp, 4 + checks.count("nc", nc) if nc else head.values.shape[2]
    if end > head.values.shape[2]:
        raise ValueError(f"nc is {nc}, but prediction has room for {head.values.shape[2] - 4}")
    if rotated and end == head.values.shape[2]:
        raise ValueError("rotated needs nc, the number of classes that come before the angle")
    found = Passing(route, settings, Scoring(bounded=False), head.columns(4, end))
    found.keep_best(max_nms)
    sized, extras, results = found.take(head.columns(0, 4)), found.take(head.columns(end)), []
    boxes = with_angles(xp, sized, extras[:, -1:]) if rotated else found.apply(FROM_CENTRES, sized)
    for each in found.finish(boxes, extras=extras):
        labels = xp.astype(each.labels, each.boxes.dtype)
        columns = [each.boxes[:, :4], each.scores[:, None], labels[:, None], each.extras]
        results.append((xp.concat(columns, axis=1), each.indices))
    return results


class TaskAlignedAssigner:
    """ultralytics' `TaskAlignedAssigner`, for its loss: `criterion.assigner = ...`.

    Call it with `pd_scores` `(B, A, C)`, `pd_bboxes` `(B, A, 4)`, `anc_points` `(A, 2)`,
    `gt_labels` `(B, G, 1)`, `gt_bboxes` `(B, G, 4)` and `mask_gt` `(B, G, 1)`. It gives each
    point's class `(B, A)`, box `(B, A, 4)` and target scores `(B, A, C)`, whether it is positive
    `(B, A)`, and its object's row `(B, A)`. Background has the class, box and row of object 0.

    Args:
        topk: How many points an object takes at most.
        num_classes: The C of the target scores.
        alpha: The exponent of the score.
        beta: The exponent of the complete IoU.
        stride: Of each level. An object counts as at least as wide and high as the second.
        eps: Added to an object's highest alignment before dividing by it.
        topk2: If given, an object keeps only so many points once all conflicts are settled.

    Example:
        >>> from boxops import dropin
        >>> assigner = dropin.TaskAlignedAssigner(topk=10, num_classes=1, alpha=0.5)
        >>> head = [[[0.5], [0.5]]], [[[8, 0, 16, 8], [0, 0, 8, 9]]], [[12, 4], [4, 4]]
        >>> assigner(*head, [[[0]]], [[[0, 0, 8, 8]]], [[[1]]])[3].tolist()
        [[False, True]]
    """

    def __init__(
        self,
        topk: int = 13,
        num_classes: int = 80,
        alpha: float = 1.0,
        beta: float = 6.0,
        stride: Sequence[float] | None = None,
        eps: float = 1e-9,
        topk2: int | None = None,
    ) -> None:
        self.topk = checks.count("topk", topk, 1)
        self.topk2 = checks.count("topk2", topk2 or topk, 1)
        self.num_classes = checks.count("num_classes", num_classes, 1)
        self.stride = checks.positive_numbers("stride", [8, 16, 32] if stride is None else stride)
        self.alpha, self.beta, self.eps = alpha, beta, eps

    @selection
    def __call__(
        self,
        pd_scores: ArrayLike[ArrayT],
        pd_bboxes: ArrayLike[ArrayT],
        anc_points: ArrayLike[ArrayT],
        gt_labels: ArrayLike[ArrayT],
        gt_bboxes: ArrayLike[ArrayT],
        mask_gt: ArrayLike[ArrayT],
    ) -> tuple[ArrayT, ArrayT, ArrayT, ArrayT, ArrayT]:
        given = pd_scores, pd_bboxes, anc_points, gt_labels, gt_bboxes, mask_gt
        return _ASSIGNER.run(self._targets, *given)

    forward = __call__

    def _targets(
        self,
        route: Route,
        scores: Array,
        boxes: Array,
        points: Array,
        labels: Array,
        truths: Array,
        present: Array,
    ) -> tuple[Array, ...]:
        shape = images, _ = scores.shape[:2]
        if truths.ndim != 3 or len(truths) != images:
            raise shape_error("gt_bboxes", f"({images}, G, 4)", truths.shape)
        for name, column in ("gt_labels", labels), ("mask_gt", present):
            if column.shape != (*truths.shape[:2], 1):
                raise shape_error(name, str((*truths.shape[:2], 1)), column.shape)
        # On a GPU the scores and their targets stay there; the rest is small.
        labels, truths, present = (host_copy("gt_labels", x) for x in (labels, truths, present))
        xp, to_device = route.xp, functools.partial(route.xp.asarray, device=scores.device)
        too_high = present & (labels >= self.num_classes)
        validation.refuse("gt_labels", too_high, labels, f"num_classes is {self.num_classes}")
        rows = np.concatenate([np.where(present, labels, -1), truths], 2, dtype=truths.dtype)
        match = match_task_aligned(
            *(to_device(rows), boxes, scores, points),
            top_k=self.topk,
            alpha=self.alpha,
            beta=self.beta,
            min_size=self.stride[:2][-1],
            eps=self.eps,
        )
        objects, quality = (host_copy("match", each) for each in match)
        count, positives = truths.shape[1], np.flatnonzero(objects >= 0)
        first_rows, targets = np.arange(images)[:, None] * count, quality.take(positives)
        if self.topk2 != self.topk:
            owners = (objects + first_rows).take(positives)
            pairs = (
                truths.reshape(-1, 4)[owners],
                host_copy("pd_bboxes", boxes).reshape(-1, 4)[positives],
            )
            kept, targets = _best_of_each(owners, targets, *pairs, self.topk2)
            objects.put(np.delete(positives, kept), -1)
            positives = positives[kept]
        own_rows = np.maximum(objects, 0)
        if count:
            classes = np.maximum(labels, 0).astype(np.int64).take(places := own_rows + first_rows)
            own_boxes = truths.reshape(-1, 4).take(places, axis=0)
        else:
            classes = np.full(shape, self.num_classes, np.int64)
            own_boxes = np.zeros((*shape, 4), truths.dtype)
        full = validation.result_shape((*shape, self.num_classes))
        target_scores = xp.zeros(full, dtype=scores.dtype, device=scores.device)
        places = positives * self.num_classes + classes.take(positives)
        target_scores.reshape(-1)[to_device(places)] = to_device(targets)
        return tuple(map(to_device, (classes, own_boxes, target_scores, objects >= 0, own_rows)))


def _best_of_each(
    owners: Array, targets: Array, truths: Array, boxes: Array, count: int
) -> tuple[Array, Array]:
    """The places of each object's best points, and their targets scaled to their best IoU."""
    order = np.lexsort((-targets, owners))
    kept = order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < count]
    fits = complete_box_iou(truths, boxes, aligned=True)
    before, after = np.zeros((2, owners.max(initial=0) + 1), fits.dtype)
    np.maximum.at(before, owners, fits)
    np.maximum.at(after, owners[kept], fits[kept])
    return kept, targets[kept] * after[owners[kept]] / before[owners[kept]]
