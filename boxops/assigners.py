"""Today's rules for matching anchors or predictions to objects. None builds a matrix of the two.

Ground truth is `(G, 4)` boxes, or `(G, 5)` rows with a class first, as in `multibox_target`. A
batch is `(B, G, 5)`, where rows of negative class are padding; `(B, G, 4)`, padded with zeros
or -1; or a list of images.
"""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from . import _checks
from ._arrays import ANCHORS, BOX_SETS, NUMBERS, POINTS, Array, ArrayLike, over_images, shape_error
from ._ground_truth import Scene, enter_scene, refuse_bad_truth
from .distances import as_cells

BACKGROUND, IGNORE = -1, -2

_POINT_LIST = dataclasses.replace(POINTS, expected="(A, 2)", min_axes=2, max_axes=2)
_CROWDS_AT_ONCE = 8


class Match(NamedTuple):
    """What an assigner decided for each anchor, as `(A,)` or for a batch `(B, A)`.

    Attributes:
        objects: The int64 row of its object, -1 for background, or -2 for ignore.
        quality: How good the match is; each assigner says what it holds.
    """

    objects: Array
    quality: Array


@over_images(ground_truth=3, crowd=3)
def match_max_iou(
    ground_truth: ArrayLike,
    anchors: ArrayLike,
    high_threshold: float,
    low_threshold: float,
    *,
    low_quality: bool = False,
    crowd: ArrayLike | None = None,
    crowd_threshold: float = 0.5,
) -> Match:
    """The rule of Faster R-CNN and RetinaNet. `quality` is each anchor's best IoU.

    An anchor gets its best object if their IoU is >= `high_threshold`. It is background if that
    IoU is < `low_threshold`, and ignored in between.

    Args:
        low_quality: Also give its best object to each anchor that is, or ties for, the best anchor
            of some object. An object that overlaps nothing has no best anchor.
        crowd: Regions, in the forms of `ground_truth`. A background anchor is ignored if more than
            `crowd_threshold` of its area lies in one of them.
    """
    high = _checks.number("high_threshold", high_threshold, 0, 1)
    low = _checks.number("low_threshold", low_threshold, 0, high)
    scene, anchors = _enter_anchors(ground_truth, anchors, crowd)
    result = scene.route.backend.max_iou(anchors, scene.truths[0], high, low, bool(low_quality))
    return _from_anchors(scene, anchors, result, crowd_threshold)


@over_images(ground_truth=3, crowd=3)
def match_atss(
    ground_truth: ArrayLike,
    anchors: ArrayLike,
    level_sizes: Sequence[int],
    *,
    top_k: int = 9,
    crowd: ArrayLike | None = None,
    crowd_threshold: float = 0.5,
) -> Match:
    """Adaptive training sample selection. `quality` is the IoU of a positive, and else 0.

    An object's candidates are the `top_k` anchors of each level with the nearest centres. Those
    whose IoU is at least the candidates' mean plus their standard deviation, and whose centre is
    inside the object, are positive. An anchor that several objects want goes to the best fit.

    `level_sizes` is the number of anchors on each level. For `crowd`, see `match_max_iou`.
    """
    top_k = _checks.count("top_k", top_k, 1)
    edges = np.cumsum(
        [
            0,
            *(
                _checks.count("level_sizes", size)
                for size in _checks.entries("level_sizes", level_sizes)
            ),
        ],
        dtype=np.int64,
    )
    scene, anchors = _enter_anchors(ground_truth, anchors, crowd, on_host=True)
    if edges[-1] != len(anchors):
        raise ValueError(f"level_sizes must add up to the {len(anchors)} anchors, got {edges[-1]}")
    result = scene.route.backend.atss(anchors, scene.truths[0], edges, min(top_k, len(anchors)))
    return _from_anchors(scene, anchors, result, crowd_threshold)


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
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist
    except ImportError as error:
        message = 'match_hungarian needs SciPy, the "hungarian" extra of boxops: pip install scipy'
        raise ImportError(message) from error
    given = ("class_weight", class_weight), ("l1_weight", l1_weight), ("giou_weight", giou_weight)
    class_weight, l1_weight, giou_weight = (_checks.number(*each, 0, 1e6) for each in given)
    scene, boxes, scores = _enter_predictions(labels, pred_boxes, pred_scores, {})
    backend, rows = scene.route.backend, scene.truths[0]
    present = ~(rows[..., 0] < 0)
    truths, classes = rows[present, 1:], rows[present, 0]
    if (
        backend.max_iou(boxes.reshape(-1, 4)[:0], rows, 1.0, 1.0, False) is None
        or not np.isfinite(boxes).all()
    ):
        return _from_predictions(scene, None, boxes)
    _checks.result_shape((boxes.shape[1], rows.shape[1]))

    centred = [
        backend.map_boxes("xyxy_to_cxcywh", (each,), (), each.shape) for each in (boxes, truths)
    ]
    objects, quality = (
        np.full(boxes.shape[:2], BACKGROUND, np.int64),
        np.zeros(boxes.shape[:2], boxes.dtype),
    )
    start, classes = 0, classes.astype(np.int64)
    for image, places in enumerate(map(np.flatnonzero, present)):
        own, start = slice(start, start + len(places)), start + len(places)
        giou = backend.pairwise(
            "giou", truths[own], boxes[image], 0.0, (len(places), boxes.shape[1])
        )
        costs = l1_weight * cdist(centred[1][own], centred[0][image], "cityblock")
        costs -= giou_weight * giou + class_weight * scores[image].T[classes[own]]
        if not np.isfinite(costs).all():
            raise ValueError("pred_boxes or labels are too large for their areas to fit the dtype")
        chosen, queries = linear_sum_assignment(costs)
        objects[image, queries] = places[chosen]
    matched = np.nonzero(objects >= 0)
    pairs = boxes[matched], rows[matched[0], objects[matched], 1:]
    quality[matched] = backend.map_boxes("aligned_iou", pairs, (0.0,), (len(pairs[0]),))
    return Match(scene.result(objects), scene.result(quality))


def _enter_anchors(
    truth: ArrayLike, anchors: ArrayLike, crowd: ArrayLike, on_host: bool = False
) -> tuple[Scene, Array]:
    truths = {"ground_truth": truth} if crowd is None else {"ground_truth": truth, "crowd": crowd}
    scene = enter_scene(truths, {"anchors": (ANCHORS, anchors)}, on_host=on_host)
    anchors = _checks.anchor_list(scene.arrays[0])
    _checks.result_shape((len(scene.truths[0]), len(anchors)))
    return scene, anchors


def _from_anchors(scene: Scene, anchors: Array, result: Any, crowd_threshold: float) -> Match:
    if result is None:
        refuse_bad_truth("ground_truth", scene, scene.truths[0])
        _checks.finite_boxes("anchors", anchors)
        raise ValueError("anchors are too far from the origin for their dtype")
    objects, xp, backend = result[0], scene.route.xp, scene.route.backend
    threshold = _checks.number("crowd_threshold", crowd_threshold, 0, 1)
    for regions in scene.truths[1:]:
        if backend.max_iou(anchors[:1], regions, 1.0, 1.0, False) is None:
            refuse_bad_truth("crowd", scene, regions)
        with scene.route.scope():
            boxes = (
                xp.where(regions[..., :1] < 0, 0, regions[..., 1:])
                if regions.shape[2] == 5
                else regions
            )
            for start in range(0, boxes.shape[1], _CROWDS_AT_ONCE):
                some = xp.asarray(boxes[:, start : start + _CROWDS_AT_ONCE], copy=True)
                shares = backend.pairwise(
                    "ioa", some, anchors, 0.0, (*some.shape[:2], len(anchors))
                )
                objects = xp.where(
                    (objects == BACKGROUND) & xp.any(shares > threshold, axis=1), IGNORE, objects
                )
    return Match(scene.result(objects), scene.result(result[1]))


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
    if not _are_probabilities(scores):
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


def _are_probabilities(scores: Array) -> bool:
    # As unsigned integers, negative numbers and NaN come after 1, so one pass mostly settles it.
    unsigned = f"u{scores.itemsize}"
    if scores.view(unsigned).max(initial=0) <= scores.dtype.type(1).view(unsigned):
        return True
    return bool(scores.min() >= 0 and scores.max() <= 1)  # there may be a -0


def _from_predictions(scene: Scene, result: Any, points: Array) -> Match:
    if result is None:
        refuse_bad_truth("labels", scene, scene.truths[0])
        _checks.finite_boxes("pred_boxes", scene.arrays[0])
        _checks.finite_boxes("points and strides", points)
        raise ValueError("points are too far from the origin for their dtype")
    return Match(scene.result(result[0]), scene.result(result[1]))
