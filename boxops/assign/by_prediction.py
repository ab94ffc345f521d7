"""Assigners that go by the network's predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, checks, host_copy, selection, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._dispatch.wrappers import Match
from boxops.coding.distances import as_cells

from ._ground_truth import GroundTruth, run_with_ground_truth
from .by_anchor import POINTS, check_strides


@selection
def match_simota(
    labels: ArrayLike[ArrayT],
    pred_boxes: ArrayLike[ArrayT],
    pred_scores: ArrayLike[ArrayT],
    points: ArrayLike[ArrayT],
    strides: float | ArrayLike[ArrayT],
    *,
    center_radius: float = 2.5,
    top_k: int = 10,
    class_weight: float = 1.0,
    iou_weight: float = 3.0,
    fmt: UprightFormat = "xyxy",
) -> Match[ArrayT]:
    """YOLOX's SimOTA, as in mmdetection: each object takes its k cheapest points.

    k is the sum of the object's best IoUs, and at least 1. A point that several objects take goes
    to the one for which it is cheapest. YOLOX passes √(class · objectness) as the scores.

    Args:
        labels: `(G, 5)` rows of class and box. A batch is a list of such images, or `(B, G, 5)`
            padded with rows of negative class or of zeros.
        pred_boxes: `(A, 4)` or `(B, A, 4)`, decoded.
        pred_scores: `(A, C)` or `(B, A, C)` probabilities.
        points: `(A, 2)`, as from `anchor_points`.
        strides: `(A,)`, or one number.
        center_radius: Points inside the object and within so many strides of its centre come
            before all others.
        top_k: How many IoUs are summed to give k.
        class_weight: The factor of the scores' cross entropy in the cost.
        iou_weight: The factor of -log IoU in the cost.
        fmt: The format of the labels' boxes and of the predicted ones.

    Returns:
        A `Match` of `(A,)` or `(B, A)`, whose `quality` is the IoU of a positive, and else 0.

    Example:
        >>> import boxops
        >>> labels, boxes = [[0, 0, 0, 8, 8]], [[8, 0, 16, 8], [0, 0, 8, 9]]
        >>> scores, points = [[0.5], [0.5]], [[12, 4], [4, 4]]
        >>> boxops.match_simota(labels, boxes, scores, points, 8).objects.tolist()
        [-1, 0]
    """
    radius, top_k = (
        checks.number("center_radius", center_radius, 0, 1e9),
        checks.count("top_k", top_k, 1),
    )
    weights = (
        checks.number("class_weight", class_weight, 0, 1e6),
        checks.number("iou_weight", iou_weight, 1e-6, 1e6),
    )

    def assign(
        route: Route, rows: Array, boxes: Array, scores: Array, points: Array, strides: Array
    ) -> Any:
        check_strides(strides)
        cells = as_cells(np, points, strides * radius)
        return route.backend.simota(
            cells, boxes, scores, rows, min(top_k, len(points) + 1), *weights
        )

    more = {"points": (POINTS, points), "strides": (specs.NUMBERS, strides)}
    return _match("match_simota", assign, labels, pred_boxes, pred_scores, more, fmt)


@selection
def match_task_aligned(
    labels: ArrayLike[ArrayT],
    pred_boxes: ArrayLike[ArrayT],
    pred_scores: ArrayLike[ArrayT],
    points: ArrayLike[ArrayT],
    *,
    top_k: int = 13,
    alpha: float = 1.0,
    beta: float = 6.0,
    min_size: float | None = None,
    eps: float = 0.0,
    fmt: UprightFormat = "xyxy",
) -> Match[ArrayT]:
    """Task-aligned assignment, as in ultralytics. YOLOv8 trains with `top_k=10, alpha=0.5`.

    An object takes the points inside it with the highest alignment above 0, which is
    score^alpha · (complete IoU)^beta. A point that several take goes to the object around it with
    the best complete IoU. Alignments are then scaled so that an object's highest equals its best
    complete IoU.

    Args:
        labels: `(G, 5)` rows of class and box. A batch is a list of such images, or `(B, G, 5)`
            padded with rows of negative class or of zeros.
        pred_boxes: `(A, 4)` or `(B, A, 4)`, decoded.
        pred_scores: `(A, C)` or `(B, A, C)` probabilities.
        points: `(A, 2)`, as from `anchor_points`.
        top_k: How many points an object takes at most.
        alpha: The exponent of the score.
        beta: The exponent of the complete IoU.
        min_size: For finding the points inside it, an object counts as at least so wide and high.
            The default is two steps of the finest grid, so 16 at stride 8.
        eps: Added to an object's highest alignment before dividing by it. ultralytics' 1e-9 lowers
            the targets of weak predictions: at the start of training, the default can give several
            times its box loss on small objects.
        fmt: The format of the labels' boxes and of the predicted ones.

    Returns:
        A `Match` of `(A,)` or `(B, A)`, whose `quality` is the target for the class's score.

    Example:
        >>> import boxops
        >>> labels, boxes = [[0, 0, 0, 8, 8]], [[8, 0, 16, 8], [0, 0, 8, 9]]
        >>> scores, points = [[0.5], [0.5]], [[12, 4], [4, 4]]
        >>> boxops.match_task_aligned(labels, boxes, scores, points).objects.tolist()
        [-1, 0]
    """
    top_k = checks.count("top_k", top_k, 1)
    powers = checks.number("alpha", alpha, 0, 100), checks.number("beta", beta, 0, 100)
    eps = checks.number("eps", eps, 0)

    def assign(route: Route, rows: Array, boxes: Array, scores: Array, points: Array) -> Any:
        size = (
            2 * _finest_step(points) if min_size is None else checks.number("min_size", min_size, 0)
        )
        count = min(top_k, len(points) + 1)
        return route.backend.task_aligned(points, boxes, scores, rows, count, *powers, size, eps)

    more = {"points": (POINTS, points)}
    return _match("match_task_aligned", assign, labels, pred_boxes, pred_scores, more, fmt)


@selection
def match_hungarian(
    labels: ArrayLike[ArrayT],
    pred_boxes: ArrayLike[ArrayT],
    pred_scores: ArrayLike[ArrayT],
    *,
    class_weight: float = 1.0,
    l1_weight: float = 5.0,
    giou_weight: float = 2.0,
    class_cost: Literal["score", "focal"] = "score",
    alpha: float = 0.25,
    gamma: float = 2.0,
    fmt: UprightFormat = "xyxy",
) -> Match[ArrayT]:
    """DETR's one-to-one matching of least total cost. It needs SciPy, the `hungarian` extra.

    It solves a matrix of queries and objects. The default weights suit boxes in fractions of the
    image.

    Args:
        labels: `(G, 5)` rows of class and box. A batch is a list of such images, or `(B, G, 5)`
            padded with rows of negative class or of zeros.
        pred_boxes: `(A, 4)` or `(B, A, 4)`, decoded.
        pred_scores: `(A, C)` or `(B, A, C)` probabilities.
        class_weight: The factor of `class_cost` in a pair's cost.
        l1_weight: The factor of the L1 distance of the boxes as cxcywh.
        giou_weight: The factor of minus their generalized IoU.
        class_cost: "score" is minus the score of the object's class, as in DETR. "focal" is its
            focal loss as a positive less that as a negative, as in Deformable DETR and DINO, which
            pass sigmoids and `class_weight=2`.
        alpha: The focal loss's weight of positives.
        gamma: Its exponent.
        fmt: The format of the labels' boxes and of the predicted ones.

    Returns:
        A `Match` of `(A,)` or `(B, A)`, whose `quality` is the IoU of a positive, and else 0.

    Example:
        >>> import boxops
        >>> labels, boxes = [[0, 0, 0, 8, 8]], [[8, 0, 16, 8], [0, 0, 8, 9]]
        >>> boxops.match_hungarian(labels, boxes, [[0.5], [0.5]]).objects.tolist()
        [-1, 0]
    """
    checks.require("scipy", "match_hungarian", "hungarian", "scipy")
    given = ("class_weight", class_weight), ("l1_weight", l1_weight), ("giou_weight", giou_weight)
    class_weight, l1_weight, giou_weight = (checks.number(*each, 0, 1e6) for each in given)
    focal = checks.number("alpha", alpha, 0, 1), checks.number("gamma", gamma, 0, 100)
    is_focal = checks.choice("class_cost", class_cost, ("score", "focal")) == "focal"
    if not is_focal and focal != (0.25, 2.0):
        raise ValueError('alpha and gamma belong to the focal cost; pass class_cost="focal"')

    def assign(route: Route, rows: Array, boxes: Array, scores: Array) -> Any:
        validation.result_shape((boxes.shape[1], rows.shape[1]))
        return route.backend.hungarian(
            boxes, scores, rows, class_weight, l1_weight, giou_weight, focal if is_focal else None
        )

    return _match("match_hungarian", assign, labels, pred_boxes, pred_scores, {}, fmt)


def _match(
    function: str,
    assign: Callable[..., Any],
    labels: Any,
    boxes: Any,
    scores: Any,
    more: dict[str, Any],
    fmt: str,
) -> Match[Any]:
    def match(route: Route, truth: GroundTruth, boxes: Array, scores: Array, *more: Array) -> Any:
        if route.kind == "cuda":  # the CPU decides, and only the scores stay where they are
            truth = replace(truth, rows=host_copy("labels", truth.rows))
            boxes, more = host_copy("pred_boxes", boxes), tuple(host_copy("", x) for x in more)
        rows = truth.without_zero_rows()  # kernels index by class, so they need their own copy
        leading = (len(rows),) * truth.batched + (len(more[0]) if more else boxes.shape[-2],)
        if boxes.shape[:-1] != leading:
            raise shape_error("pred_boxes", str((*leading, 4)), boxes.shape)
        if scores.shape[:-1] != leading or not scores.shape[-1]:
            raise shape_error("pred_scores", f"({', '.join(map(str, leading))}, C)", scores.shape)
        if not route.backend.are_probabilities(scores):
            values = host_copy("pred_scores", scores)
            bad = ~((values >= 0) & (values <= 1))
            validation.refuse(
                "pred_scores", bad, values, "scores must be probabilities, not logits or NaN"
            )
        if rows[..., 0].max(initial=-1) >= (classes := scores.shape[-1]):
            given = truth.as_given(rows)
            validation.refuse(
                "labels", given[..., 0] >= classes, given, f"pred_scores has only {classes} classes"
            )
        batch = (boxes, scores) if truth.batched else (boxes[None], scores[None])
        result = assign(route, rows, *batch, *more)
        return result and Match(truth.as_given(result[0]), truth.as_given(result[1]))

    others = {"pred_boxes": (specs.BOX_SETS, boxes), "pred_scores": (specs.NUMBERS, scores), **more}
    return run_with_ground_truth(
        function, match, {"labels": labels}, others, fmt, needs_classes=True
    )


def _finest_step(points: Array) -> float:
    """The gap between neighbours in a row of the first level, or 0 if the points have no rows."""
    steps = [
        x2 - x1 for (x1, y1), (x2, y2) in pairwise(points[:4].tolist()) if y1 == y2 and x2 > x1
    ]
    return min(steps, default=0.0)
