"""From a match to what a loss needs: class and box targets, and a sample of the anchors."""

import dataclasses
from itertools import pairwise
from typing import Any

import numpy as np

from . import _checks
from ._arrays import (
    CLASS_IDS,
    NUMBERS,
    Array,
    ArrayLike,
    Door,
    host_copy,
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
    (rows,), (objects,) = scene.truths, scene.arrays
    if objects.ndim != 1 + scene.batched or (scene.batched and len(objects) != len(rows)):
        raise shape_error("match", f"({len(rows)}, A)" if scene.batched else "(A,)", objects.shape)
    targets = scene.route.backend.matched_rows(objects if scene.batched else objects[None], rows)
    if targets is None:
        refuse_bad_truth("labels", scene, rows)
        last = host_copy("match", objects).max()
        if last >= rows.shape[1]:
            raise ValueError(f"match names object {last}, but labels has {rows.shape[1]}")
        raise ValueError("match names a padding row of labels; was it made from other labels?")
    return scene.result(targets[0]), scene.result(targets[1])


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
    batch = (objects, losses) if objects.ndim == 2 else (objects[None], losses[None])
    mask = route.backend.hard_negatives(*batch, ratio)
    if mask is None:
        _checks.ordered_scores("losses", losses)
    return route.restore(mask if objects.ndim == 2 else mask[0])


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
    random, images = _checks.generator(seed), len(objects) if objects.ndim == 2 else 1
    with route.scope():
        positive, taken = _sample(route.xp, objects >= 0, [quota] * images, random)
        negative, _ = _sample(route.xp, objects == BACKGROUND, [count - n for n in taken], random)
    return route.restore(positive), route.restore(negative)


def _objects(match: Match | ArrayLike) -> ArrayLike:
    return match.objects if isinstance(match, Match) else match


def _sample(xp: Any, allowed: Array, quotas: list[int], random: Any) -> tuple[Array, list[int]]:
    """A mask of up to so many allowed anchors of each image, and how many each got."""
    flat, length = xp.reshape(allowed, (-1,)), allowed.shape[-1]
    (places,) = xp.nonzero(flat)
    edges = [0, len(places)]
    if len(quotas) != 1:
        edges = xp.searchsorted(
            places, xp.arange(len(quotas) + 1, device=flat.device) * length
        ).tolist()
    taken = [
        min(stop - start, quota)
        for (start, stop), quota in zip(pairwise(edges), quotas, strict=True)
    ]
    if sum(taken) == len(places):
        return allowed, taken
    ranks = [
        start + random.choice(stop - start, size, replace=False, shuffle=False)
        for (start, stop), size in zip(pairwise(edges), taken, strict=True)
    ]
    mask = xp.zeros_like(flat)
    mask[places[xp.asarray(np.concatenate(ranks), device=flat.device)]] = True
    return xp.reshape(mask, allowed.shape), taken
