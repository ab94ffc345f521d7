"""From a match to what a loss needs: class and box targets, and a sample of the anchors."""

import dataclasses
from typing import Any

import numpy as np

from . import _checks
from ._arrays import (
    CLASS_IDS,
    NUMBERS,
    Array,
    ArrayLike,
    Door,
    outside_graphs,
    over_images,
    shape_error,
)
from ._ground_truth import enter_scene, refuse_bad_truth
from .assigners import BACKGROUND, Match

_OBJECTS = dataclasses.replace(CLASS_IDS, expected="(A,) or (B, A)", max_axes=2, max_size=2**32)
_MATCH = Door({"match": _OBJECTS}, chooses=True)
_WITH_LOSSES = Door({"match": _OBJECTS, "losses": NUMBERS}, chooses=True)


@over_images(match=2, labels=3)
def match_targets(match: Match | ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
    """Each anchor's class `(A,)` and box `(A, 4)`, with a batch axis if the match has one.

    As in `multibox_target`, class 0 is background and the others are raised by 1; ignored anchors
    have -1. Boxes are xyxy, and 0 where there is no object: pass them to `encode_boxes`,
    `encode_distances` or a loss. `labels` is the ground truth that the match was made from; if it
    has no classes, all objects are of class 0.
    """
    scene = enter_scene({"labels": labels}, {"match": (_OBJECTS, _objects(match))})
    xp, (rows,), (objects,) = scene.route.xp, scene.truths, scene.arrays
    if objects.ndim != 1 + scene.batched or (scene.batched and len(objects) != len(rows)):
        raise shape_error("match", f"({len(rows)}, A)" if scene.batched else "(A,)", objects.shape)
    with scene.route.scope():
        no_anchor = xp.zeros((1, 4), dtype=rows.dtype, device=rows.device)
        if scene.route.backend.max_iou(no_anchor, rows, 1.0, 1.0, False) is None:
            refuse_bad_truth("labels", scene, rows)
        objects = objects if scene.batched else objects[None]
        images, anchors = xp.nonzero(objects >= 0)
        chosen = objects[images, anchors]
        if xp.any(chosen >= rows.shape[1]):
            raise ValueError(
                f"match names object {int(xp.max(chosen))}, but labels has {rows.shape[1]}"
            )
        matched = rows[images, chosen]
        if rows.shape[2] == 5 and xp.any(matched[:, 0] < 0):
            raise ValueError("match names a padding row of labels; was it made from other labels?")
        classes = xp.astype(objects >= BACKGROUND, xp.int64) - 1
        classes[images, anchors] = (
            xp.astype(matched[:, 0], xp.int64) + 1 if rows.shape[2] == 5 else 1
        )
        boxes = xp.zeros((*objects.shape, 4), dtype=rows.dtype, device=rows.device)
        boxes[images, anchors] = matched[:, -4:]
        return scene.result(classes), scene.result(boxes)


@over_images(match=2, losses=2)
def hard_negatives(match: Match | ArrayLike, losses: ArrayLike, ratio: float = 3.0) -> Array:
    """SSD's mining: a mask of the background anchors with the highest losses.

    Each image gets `ratio` times as many as it has positives, rounded down, or all that there are.
    `match` is a `Match` or its `objects`; for `multibox_target`, pass `classes - 1`.
    """
    ratio = _checks.number("ratio", ratio, 0, 1e9)
    route, (objects, losses) = _WITH_LOSSES.enter(_objects(match), losses)
    if tuple(losses.shape) != tuple(objects.shape):
        raise shape_error("losses", str(tuple(objects.shape)), losses.shape)
    xp = route.xp
    with route.scope():
        if xp.any(xp.isnan(losses)):
            _checks.ordered_scores("losses", losses)
        wanted = xp.astype(xp.astype(_count(xp, objects >= 0), xp.float64) * ratio, xp.int64)
        return route.restore(_highest(xp, losses, objects == BACKGROUND, wanted))


@outside_graphs
def sample_balanced(
    match: Match | ArrayLike, count: int = 256, positive_fraction: float = 0.5, *, seed: Any
) -> tuple[Array, Array]:
    """Faster R-CNN's sampling: masks of random positives and of random background anchors.

    Each image gets up to `count * positive_fraction` positives, and background up to `count` in
    all. `seed` is an integer or a NumPy generator, and gives the same sample in every library.
    """
    count = min(_checks.count("count", count), 2**40)
    quota = int(count * _checks.number("positive_fraction", positive_fraction, 0, 1))
    route, (objects,) = _MATCH.enter(_objects(match))
    xp = route.xp
    with route.scope():
        keys = _checks.generator(seed).random(tuple(objects.shape), np.float32)
        keys = xp.asarray(keys, device=objects.device)
        available = _count(xp, objects >= 0)
        taken = xp.where(available > quota, quota, available)
        masks = (
            _highest(xp, keys, objects >= 0, taken),
            _highest(xp, keys, objects == BACKGROUND, count - taken),
        )
        return route.restore(masks[0]), route.restore(masks[1])


def _objects(match: Match | ArrayLike) -> ArrayLike:
    return match.objects if isinstance(match, Match) else match


def _count(xp: Any, mask: Array) -> Array:
    return xp.sum(mask, axis=-1, keepdims=True, dtype=xp.int64)


def _highest(xp: Any, keys: Array, allowed: Array, wanted: Array) -> Array:
    """A mask of the `wanted` highest allowed keys of each row; of equal keys, the first."""
    size = keys.shape[-1]
    if size == 0:
        return allowed
    rising = xp.sort(xp.where(allowed, keys, -np.inf), axis=-1, stable=False)
    last_in = xp.take_along_axis(rising, xp.clip(size - wanted, 0, size - 1), axis=-1)
    above, level = allowed & (keys > last_in), allowed & (keys == last_in)
    return above | (
        level & (xp.cumulative_sum(level, axis=-1, dtype=xp.int64) <= wanted - _count(xp, above))
    )
