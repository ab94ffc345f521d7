"""Averaging overlapping boxes instead of keeping only the best of them."""

from collections.abc import Sequence

import numpy as np

from . import _checks
from ._arrays import BOX_LIST, CLASS_IDS, Array, ArrayLike, Door, outside_graphs
from ._candidates import WORKING_SCORES, enter_on_host


@outside_graphs
def weighted_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    *,
    keypoints: ArrayLike | None = None,
    score_threshold: float = 0.0,
    idxs: ArrayLike | None = None,
    max_output: int | None = None,
) -> tuple[Array, ...]:
    """NMS in which each kept box becomes the score-weighted mean of itself and those it suppresses.

    This is MediaPipe's method. It returns the kept indices, best first, and their mean boxes; and
    if `keypoints` `(N, ...)` are given, their means too. The scores to go with them are
    `scores[indices]`. Only scores above `score_threshold`, which is at least 0, take part.
    """
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    floor = _checks.number("score_threshold", score_threshold, 0)
    route, boxes, scores, idxs, keypoints = enter_on_host(boxes, scores, idxs, keypoints)
    cap = len(boxes) if max_output is None else _checks.count("max_output", max_output)
    kept = route.backend.nms(boxes, scores, idxs, threshold, floor, min(cap, len(boxes)))
    if kept is None or not scores.max(initial=0) < np.inf:
        _checks.finite_boxes("boxes", boxes)
        _checks.ordered_scores("scores", scores)
        _finite_weights("scores", scores)
    averaged = (boxes,) if keypoints is None else (boxes, keypoints)
    means = route.backend.kept_means(averaged, scores, idxs, kept, threshold, floor)
    return tuple(map(route.restore, (kept, *means)))


def _finite_weights(name: str, scores: Array) -> None:
    _checks.refuse(name, ~(scores < np.inf), scores, "scores that weigh boxes must be finite")


@outside_graphs
def weighted_boxes_fusion(
    boxes: Sequence[ArrayLike],
    scores: Sequence[ArrayLike],
    labels: Sequence[ArrayLike],
    weights: Sequence[float] | None = None,
    iou_threshold: float = 0.55,
    score_threshold: float = 0.0,
    *,
    confidence: str = "avg",
) -> tuple[Array, Array, Array]:
    """Fuse the detections of several models for one image: boxes, scores and labels, best first.

    Going down the weighted scores, a box joins the cluster of its class whose mean box it overlaps
    most, if that IoU is above `iou_threshold`. Each cluster gives its score-weighted mean box.

    Args:
        boxes, scores, labels: For each model `(N, 4)` as xyxy in any unit, `(N,)` and `(N,)`.
        weights: How much each model counts; by default all alike.
        score_threshold: Only scores above this, before weighting, take part.
        confidence: "avg" scores a cluster by its mean, lowered if it has fewer boxes than there
            are models. "max" scores it by its best box.
    """
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    floor = _checks.number("score_threshold", score_threshold, 0)
    _checks.choice("confidence", confidence, ("avg", "max"))
    boxes, scores, labels = (
        _checks.entries(name, each)
        for name, each in (("boxes", boxes), ("scores", scores), ("labels", labels))
    )
    models = len(boxes)
    weights = [1.0] * models if weights is None else _checks.positive_numbers("weights", weights)
    if not models == len(scores) == len(labels) == len(weights) > 0:
        lengths = [len(each) for each in (boxes, scores, labels, weights)]
        raise ValueError(
            f"boxes, scores, labels and weights need an entry for each model, got {lengths}"
        )
    kinds = {"boxes": BOX_LIST, "scores": WORKING_SCORES, "labels": CLASS_IDS}
    roles = {f"{name}[{model}]": role for name, role in kinds.items() for model in range(models)}
    door = Door(roles, chooses=True, cuda=False)
    route, arrays = door.enter(*boxes, *scores, *labels)
    for place, (name, array) in enumerate(zip(door.names, arrays, strict=True)):
        if len(array) != len(arrays[place % models]):
            raise _checks.length_error(name, array, arrays[place % models])
    corners, raw, classes = (
        np.concatenate(arrays[at : at + models]) for at in (0, models, 2 * models)
    )
    if not (np.isfinite(corners).all() and (raw < np.inf).all()):
        for model in range(models):
            _checks.finite_boxes(f"boxes[{model}]", arrays[model])
            _finite_weights(f"scores[{model}]", arrays[models + model])

    weighted = raw * np.repeat(
        np.array(weights, raw.dtype), [len(each) for each in arrays[:models]]
    )
    order = np.lexsort((-weighted, classes))
    order = order[((raw > floor) & (weighted > 0))[order]]
    weighted, classes = weighted[order], classes[order]
    clusters, fused = route.backend.fuse(corners.take(order, axis=0), weighted, classes, threshold)
    founders = np.flatnonzero(np.diff(np.maximum.accumulate(clusters), prepend=-1))
    if confidence == "max":
        fused_scores = weighted[founders] / max(weights)
    else:
        sizes = np.bincount(clusters)
        fused_scores = (
            np.bincount(clusters, weighted) / sizes * np.minimum(sizes, models) / sum(weights)
        )
    best = np.lexsort((order[founders], -fused_scores))
    result = fused[best], fused_scores[best].astype(raw.dtype), classes[founders][best]
    return route.restore(result[0]), route.restore(result[1]), route.restore(result[2])
