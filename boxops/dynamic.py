"""Assigners that go by the network's predictions. Ground truth has the forms of `assigners`."""

import dataclasses
from itertools import pairwise
from typing import Any

import numpy as np

from . import _checks
from ._arrays import BOX_SETS, NUMBERS, POINTS, Array, ArrayLike, over_images, shape_error
from ._ground_truth import Scene, enter_scene, refuse_bad_truth
from .assigners import Match
from .distances import as_cells

_POINT_LIST = dataclasses.replace(POINTS, expected="(A, 2)", min_axes=2, max_axes=2)


@over_images(labels=3, pred_boxes=3, pred_scores=3)
def match_simota(
    labels: ArrayLike,
    pred_boxes: ArrayLike,
    pred_scores: ArrayLike,
    points: ArrayLike,
    strides: ArrayLike,
    *,
    center_radius: float = 2.5,
    top_k: int = 10,
    class_weight: float = 1.0,
    iou_weight: float = 3.0,
) -> Match:
    """YOLOX's SimOTA, as in mmdetection. `quality` is the IoU of a positive, and else 0.

    An object takes its k cheapest points, where k is the sum of its `top_k` best IoUs, at least 1.
    The cost is `class_weight` times the scores' cross entropy less `iou_weight` times log IoU.
    Points inside the object and within `center_radius` strides of its centre come before all
    others. A point that several objects want goes to the object for which it is cheapest.

    Args:
        labels: `(G, 5)` rows of class and box, or a batch of them.
        pred_boxes: `(A, 4)` or `(B, A, 4)`, decoded to xyxy.
        pred_scores: `(A, C)` or `(B, A, C)` probabilities. YOLOX uses √(class · objectness).
        points, strides: `(A, 2)` and `(A,)`, as from `anchor_points`.
    """
    radius, top_k = (
        _checks.number("center_radius", center_radius, 0, 1e9),
        _checks.count("top_k", top_k, 1),
    )
    weights = (
        _checks.number("class_weight", class_weight, 0, 1e6),
        _checks.number("iou_weight", iou_weight, 1e-6, 1e6),
    )
    more = {"points": (_POINT_LIST, points), "strides": (NUMBERS, strides)}
    scene, boxes, scores = _enter_predictions(labels, pred_boxes, pred_scores, more)
    points, strides = scene.arrays[2:]
    _checks.refuse(
        "strides", np.atleast_1d(~(strides > 0)), np.atleast_1d(strides), "strides must be positive"
    )
    cells = as_cells(np, points, strides * radius)
    result = scene.route.backend.simota(
        cells, boxes, scores, scene.truths[0], min(top_k, len(points) + 1), *weights
    )
    return _from_predictions(scene, result, cells)


@over_images(labels=3, pred_boxes=3, pred_scores=3)
def match_task_aligned(
    labels: ArrayLike,
    pred_boxes: ArrayLike,
    pred_scores: ArrayLike,
    points: ArrayLike,
    *,
    top_k: int = 13,
    alpha: float = 1.0,
    beta: float = 6.0,
    min_size: float | None = None,
) -> Match:
    """Task-aligned assignment, as in ultralytics. `quality` is the target for the class's score.

    An object takes the `top_k` points inside it with the highest alignment above 0, which is
    score^alpha · (complete IoU)^beta. A point that several want goes to the object around it with
    the best complete IoU. Alignments are then scaled so that an object's highest equals its best
    complete IoU. YOLOv8 trains with `top_k=10, alpha=0.5`.

    For finding the points inside it, an object counts as at least `min_size` wide and high. The
    default is two steps of the finest grid, so 16 at stride 8. For the arrays, see `match_simota`.
    """
    top_k = _checks.count("top_k", top_k, 1)
    powers = _checks.number("alpha", alpha, 0, 100), _checks.number("beta", beta, 0, 100)
    scene, boxes, scores = _enter_predictions(
        labels, pred_boxes, pred_scores, {"points": (_POINT_LIST, points)}
    )
    points = scene.arrays[2]
    top_k = min(top_k, len(points) + 1)
    min_size = (
        2 * _finest_step(points) if min_size is None else _checks.number("min_size", min_size, 0)
    )
    result = scene.route.backend.task_aligned(
        points, boxes, scores, scene.truths[0], top_k, *powers, min_size
    )
    return _from_predictions(scene, result, points)


@over_images(labels=3, pred_boxes=3, pred_scores=3)
def match_hungarian(
    labels: ArrayLike,
    pred_boxes: ArrayLike,
    pred_scores: ArrayLike,
    *,
    class_weight: float = 1.0,
    l1_weight: float = 5.0,
    giou_weight: float = 2.0,
) -> Match:
    """DETR's one-to-one matching of least total cost. `quality` is the IoU of a positive, else 0.

    A pair costs `l1_weight` times the L1 distance of the boxes as cxcywh, less `class_weight`
    times the score of the object's class, less `giou_weight` times their generalized IoU. The
    default weights suit boxes in fractions of the image. For the arrays, see `match_simota`.

    This one solves a queries x objects matrix, with SciPy: the `hungarian` extra.
    """
    try:
        import scipy  # noqa: F401
    except ImportError as error:
        message = 'match_hungarian needs SciPy, the "hungarian" extra of boxops: pip install scipy'
        raise ImportError(message) from error
    given = ("class_weight", class_weight), ("l1_weight", l1_weight), ("giou_weight", giou_weight)
    weights = [_checks.number(*each, 0, 1e6) for each in given]
    scene, boxes, scores = _enter_predictions(labels, pred_boxes, pred_scores, {})
    _checks.result_shape((boxes.shape[1], scene.truths[0].shape[1]))
    result = scene.route.backend.hungarian(boxes, scores, scene.truths[0], *weights)
    return _from_predictions(scene, result, boxes)


def _enter_predictions(
    labels: ArrayLike, boxes: ArrayLike, scores: ArrayLike, more: dict[str, Any]
) -> tuple[Scene, Array, Array]:
    others = {"pred_boxes": (BOX_SETS, boxes), "pred_scores": (NUMBERS, scores), **more}
    scene = enter_scene({"labels": labels}, others, on_host=True, needs_classes=True)
    rows, (boxes, scores, *points) = scene.truths[0], scene.arrays
    leading = (len(rows),) * scene.batched + (len(points[0]) if points else boxes.shape[-2],)
    if boxes.shape[:-1] != leading:
        raise shape_error("pred_boxes", str((*leading, 4)), boxes.shape)
    if scores.shape[:-1] != leading or not scores.shape[-1]:
        raise shape_error("pred_scores", f"({', '.join(map(str, leading))}, C)", scores.shape)
    batch = (boxes, scores) if scene.batched else (boxes[None], scores[None])
    if not scene.route.backend.are_probabilities(scores):
        bad = ~((scores >= 0) & (scores <= 1))
        _checks.refuse(
            "pred_scores", bad, scores, "scores must be probabilities, not logits or NaN"
        )
    if rows[..., 0].max(initial=-1) >= scores.shape[-1]:
        given = rows if scene.batched else rows[0]
        _checks.refuse(
            "labels",
            given[..., 0] >= scores.shape[-1],
            given,
            f"pred_scores has only {scores.shape[-1]} classes",
        )
    return scene, *batch


def _finest_step(points: Array) -> float:
    """The gap between neighbours in a row of the first level, or 0 if the points have no rows."""
    steps = [
        x2 - x1 for (x1, y1), (x2, y2) in pairwise(points[:4].tolist()) if y1 == y2 and x2 > x1
    ]
    return min(steps, default=0.0)


def _from_predictions(scene: Scene, result: Any, points: Array) -> Match:
    if result is None:
        refuse_bad_truth("labels", scene, scene.truths[0])
        _checks.finite_boxes("pred_boxes", scene.arrays[0])
        _checks.finite_boxes("points and strides", points)
        raise ValueError("points are too far from the origin for their dtype")
    return Match(scene.result(result[0]), scene.result(result[1]))
