"""Averaging overlapping boxes instead of keeping only the best of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, Signature, checks, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat

from .soft import CANDIDATES

Confidence: TypeAlias = Literal["avg", "max", "box_and_model_avg", "absent_model_aware_avg"]


def _finite_weights(name: str, scores: Any) -> None:
    validation.ordered_scores(name, scores)
    validation.refuse(name, scores == np.inf, scores, "scores that weigh boxes must be finite")


_WEIGHTS = replace(specs.WORKING_SCORES, validate=_finite_weights)
_KEYPOINTS = replace(specs.NUMBERS, expected="(N, ...)", min_axes=1, optional=True)
_WEIGHTED_NMS = Signature(
    "weighted_nms", CANDIDATES | {"scores": _WEIGHTS, "keypoints": _KEYPOINTS}, same_length=True
)
_OF_A_MODEL = {"boxes": specs.BOX_LIST, "scores": _WEIGHTS, "labels": specs.CLASS_IDS}


@selection
def weighted_nms(
    boxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    iou_threshold: float,
    *,
    keypoints: ArrayLike[ArrayT] | None = None,
    score_threshold: float = 0.0,
    idxs: ArrayLike[ArrayT] | None = None,
    max_output: int | None = None,
    fmt: UprightFormat = "xyxy",
) -> tuple[ArrayT, ...]:
    """MediaPipe's NMS: a kept box becomes the weighted mean of itself and those it suppresses.

    Args:
        boxes: `(N, 4)`, finite.
        scores: `(N,)`, finite.
        iou_threshold: Within [0, 1].
        keypoints: `(N, ...)`, to be averaged too.
        score_threshold: Only scores above this, which is at least 0, take part.
        idxs: Class ids `(N,)`. If given, only boxes of one class are merged.
        max_output: If given, stop after this many boxes.
        fmt: The format of the boxes and of their means.

    Returns:
        The int64 indices `(K,)` of the kept boxes, best first; their mean boxes `(K, 4)`; and with
        `keypoints`, their means `(K, ...)`. The scores to go with them are `scores[indices]`.

    Example:
        >>> import boxops
        >>> kept, means = boxops.weighted_nms([[0, 0, 8, 8], [0, 0, 12, 8]], [0.75, 0.25], 0.5)
        >>> kept.tolist(), means.tolist()
        ([0], [[0.0, 0.0, 9.0, 8.0]])
    """
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)
    least = checks.number("score_threshold", score_threshold, 0)

    def merge(route: Route, boxes: Array, scores: Array, idxs: Array, keypoints: Array) -> Any:
        boxes, most = route.to_xyxy(boxes, fmt), checks.max_output(max_output, len(boxes))
        kept = route.backend.nms(boxes, scores, idxs, threshold, least, most)
        if kept is None or not scores.max(initial=0) < np.inf:
            return None
        averaged = (boxes,) if keypoints is None else (boxes, keypoints)
        boxes, *points = route.backend.kept_means(averaged, scores, idxs, kept, threshold, least)
        return kept, route.from_xyxy(boxes, fmt), *points

    return _WEIGHTED_NMS.in_format(fmt).run(merge, boxes, scores, idxs, keypoints)


@selection
def weighted_boxes_fusion(
    boxes: Sequence[ArrayLike[ArrayT]] | ArrayT | np.ndarray[Any, Any],
    scores: ArrayLike[Any],
    labels: ArrayLike[Any],
    weights: Sequence[float] | None = None,
    iou_threshold: float = 0.55,
    score_threshold: float = 0.0,
    *,
    confidence: Confidence = "avg",
    fmt: UprightFormat = "xyxy",
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """Fuse the detections of several models for one image.

    Going down the weighted scores, a box joins the cluster of its class whose mean box it overlaps
    most, or starts a new one. Each cluster gives its score-weighted mean box.

    Args:
        boxes: For each model `(N, 4)`, in any unit.
        scores: For each model `(N,)`.
        labels: For each model `(N,)`.
        weights: How much each model counts; by default all alike.
        iou_threshold: A box joins a cluster only if their IoU is above this.
        score_threshold: Only scores above this, before weighting, take part.
        confidence: "avg" scores a cluster by its mean, lowered if it has fewer boxes than there
            are models. "max" scores it by its best box. "box_and_model_avg" multiplies the
            weighted mean by the share of the weight that the models in the cluster have.
            "absent_model_aware_avg" counts a score of 0 for each other model into that mean.
            No fused score exceeds the best score in its cluster.
        fmt: The format of the boxes and of the result.

    Returns:
        The fused boxes `(K, 4)`, scores `(K,)` and int64 labels `(K,)`, best first.

    Example:
        >>> import boxops
        >>> boxes = [[[0, 0, 8, 8]], [[0, 0, 10, 8]]]
        >>> boxops.weighted_boxes_fusion(boxes, [[0.5], [0.5]], [[3], [3]])[0].tolist()
        [[0.0, 0.0, 9.0, 8.0]]
    """
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)
    least = checks.number("score_threshold", score_threshold, 0)
    checks.choice("confidence", confidence, get_args(Confidence))
    given = [
        checks.entries(*each) for each in zip(_OF_A_MODEL, (boxes, scores, labels), strict=True)
    ]
    models = len(given[0])
    factors = [1.0] * models if weights is None else checks.positive_numbers("weights", weights)
    if not models or {*map(len, given), len(factors)} != {models}:
        lengths = [*map(len, given), len(factors)]
        raise ValueError(
            f"boxes, scores, labels and weights need an entry for each model, got {lengths}"
        )
    signature = Signature(
        "weighted_boxes_fusion",
        {f"{name}[{model}]": spec for name, spec in _OF_A_MODEL.items() for model in range(models)},
    )

    # Scaling by a power of two is exact, and keeps a weighted score from overflowing.
    shares = [math.ldexp(each, -math.frexp(max(factors))[1]) for each in factors]

    def fuse(route: Route, *arrays: Array) -> Any:
        corners, raw, classes = checks.joined_fields(signature.names, arrays, models)
        corners = route.to_xyxy(corners, fmt)
        if not (validation.in_range(corners) and (raw < np.inf).all()):
            return None
        sources = np.arange(models).repeat([*map(len, arrays[:models])])
        weighted = raw * np.array(shares, raw.dtype)[sources]
        order = np.lexsort((-weighted, classes))
        order = order[((raw > least) & (weighted > 0))[order]]
        weighted, classes = weighted[order], classes[order]
        clusters, fused = route.backend.fuse(
            corners.take(order, axis=0), weighted, classes, threshold
        )
        firsts = np.maximum.accumulate(clusters).searchsorted(np.arange(len(fused)))
        highest = raw[order[firsts]]
        if weights is not None:  # the first box of a cluster need not have its best score
            np.maximum.at(highest, clusters, raw[order])
        if confidence == "max":
            fused_scores = weighted[firsts] / max(shares)
        else:
            fused_scores = _mean_scores(confidence, weighted, clusters, sources[order], shares)
        fused_scores = np.minimum(fused_scores, highest)
        best = np.lexsort((order[firsts], -fused_scores))
        boxes = route.from_xyxy(fused[best], fmt)
        return boxes, fused_scores[best].astype(raw.dtype), classes[firsts][best]

    return signature.in_format(fmt).run(fuse, *given[0], *given[1], *given[2])


def _mean_scores(
    confidence: str, weighted: Array, clusters: Array, sources: Array, weights: list[float]
) -> Array:
    """Each cluster's score, from each box's weighted score, cluster and model."""
    totals, models = np.bincount(clusters, weighted), len(weights)
    if confidence == "avg":
        sizes = np.bincount(clusters)
        return totals / sizes * np.minimum(sizes, models) / sum(weights)
    cluster, model = np.divmod(np.unique(clusters * models + sources), models)
    of_boxes = np.bincount(clusters, np.take(weights, sources))
    of_models = np.bincount(cluster, np.take(weights, model))
    if confidence == "box_and_model_avg":
        return totals / of_boxes * of_models / sum(weights)
    return totals / (of_boxes + (sum(weights) - of_models))
