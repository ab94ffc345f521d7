"""Assigners that go by the anchors alone, and build no matrix of anchors and objects.

Ground truth is `(G, 4)` boxes, or `(G, 5)` rows with a class first, as in `multibox_target`. A
batch is `(B, G, 5)`, where rows of negative class are padding; `(B, G, 4)`, padded with zeros
or -1; or a list of images.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _checks
from ._arrays import ANCHORS, Array, ArrayLike, over_images
from ._ground_truth import Scene, enter_scene, refuse_bad_truth

BACKGROUND, IGNORE = -1, -2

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
