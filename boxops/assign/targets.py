"""From a match to what a loss needs: class and box targets, and a sample of the anchors."""

from __future__ import annotations

import dataclasses
from itertools import pairwise
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, Signature, checks, selection, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._dispatch.wrappers import Match, unwrap

from ._ground_truth import GroundTruth, run_with_ground_truth
from .by_anchor import BACKGROUND

_OBJECTS = dataclasses.replace(
    specs.CLASS_IDS, expected="(A,) or (B, A)", max_axes=2, max_size=2**32
)
_LOSSES = dataclasses.replace(specs.NUMBERS, validate=validation.ordered_scores)
_HARD_NEGATIVES = Signature("hard_negatives", {"match": _OBJECTS, "losses": _LOSSES})
_SAMPLE = Signature("sample_balanced", {"match": _OBJECTS})


@selection
def match_targets(
    match: Match[ArrayT] | ArrayLike[ArrayT],
    labels: ArrayLike[ArrayT],
    *,
    fmt: UprightFormat = "xyxy",
) -> tuple[ArrayT, ArrayT]:
    """Each anchor's class and box, from a match.

    Args:
        match: A `Match`, or its `objects`: `(A,)` or `(B, A)`.
        labels: The ground truth that the match was made from. If it has no classes, all objects
            are of class 0.
        fmt: The format of the labels' boxes and of the result's.

    Returns:
        int64 classes `(A,)` and boxes `(A, 4)`, with a batch axis if the match has one. As in
        `multibox_target`, class 0 is background and the others are raised by 1; ignored anchors
        have -1. Boxes are 0 where there is no object; pass them to `encode_boxes` or to a loss.

    Example:
        >>> import boxops
        >>> classes, boxes = boxops.match_targets([0, -1, -2], [[4, 1, 1, 5, 5]])
        >>> classes.tolist(), boxes[0].tolist()
        ([5, 0, -1], [1.0, 1.0, 5.0, 5.0])
    """

    def targets(route: Route, truth: GroundTruth, objects: Array) -> Any:
        rows = truth.rows
        if objects.ndim != 1 + truth.batched or (
            truth.batched and objects.shape[0] != rows.shape[0]
        ):
            raise shape_error(
                "match", f"({rows.shape[0]}, A)" if truth.batched else "(A,)", objects.shape
            )
        result = route.backend.matched_rows(objects if truth.batched else objects[None], rows)
        if result is None and route.backend.are_objects(rows):
            if (last := int(objects.max())) >= rows.shape[1]:
                raise ValueError(f"match names object {last}, but labels has {rows.shape[1]}")
            raise ValueError("match names a padding row of labels; was it made from other labels?")
        return result and (
            truth.as_given(result[0]),
            truth.as_given(route.from_xyxy(result[1], fmt)),
        )

    others = {"match": (_OBJECTS, unwrap(match))}
    return run_with_ground_truth("match_targets", targets, {"labels": labels}, others, fmt)


@selection
def hard_negatives(
    match: Match[ArrayT] | ArrayLike[ArrayT], losses: ArrayLike[ArrayT], ratio: float = 3.0
) -> ArrayT:
    """SSD's mining: the background anchors with the highest losses.

    Args:
        match: A `Match`, or its `objects`: `(A,)` or `(B, A)`. For `multibox_target`, pass
            `classes - 1`.
        losses: Each anchor's loss, of the same shape.
        ratio: Each image gets so many negatives for each positive, rounded down, or all it has.

    Returns:
        A boolean mask of that shape.

    Example:
        >>> import boxops
        >>> boxops.hard_negatives([0, -1, -1], [9.0, 0.2, 0.7], ratio=1).tolist()
        [False, False, True]
    """
    ratio = checks.number("ratio", ratio, 0, 1e9)

    def mine(route: Route, objects: Array, losses: Array) -> Array:
        if tuple(losses.shape) != tuple(objects.shape):
            raise shape_error("losses", str(tuple(objects.shape)), losses.shape)
        if objects.ndim == 2:
            return route.backend.hard_negatives(objects, losses, ratio)
        mask = route.backend.hard_negatives(objects[None], losses[None], ratio)
        return None if mask is None else mask[0]

    return _HARD_NEGATIVES.run(mine, unwrap(match), losses)


@selection
def sample_balanced(
    match: Match[ArrayT] | ArrayLike[ArrayT],
    count: int = 256,
    positive_fraction: float = 0.5,
    *,
    seed: Any,
) -> tuple[ArrayT, ArrayT]:
    """Faster R-CNN's sampling of random positives and random background anchors.

    Args:
        match: A `Match`, or its `objects`: `(A,)` or `(B, A)`.
        count: How many anchors each image gets at most.
        positive_fraction: Up to this share of `count` are positives, and the rest is background.
        seed: An integer, a NumPy or torch generator, or a JAX key. It gives the same sample in
            every library. Under `jax.jit`, only a key gives a new sample in each step.

    Returns:
        Two boolean masks of the match's shape: the positives, and the background anchors.

    Example:
        >>> import boxops
        >>> positive, negative = boxops.sample_balanced([0] + [-1] * 99, count=8, seed=0)
        >>> int(positive.sum()), int(negative.sum())
        (1, 7)
    """
    count = min(checks.count("count", count), 2**40)
    quota = int(count * checks.number("positive_fraction", positive_fraction, 0, 1))

    def sample(route: Route, objects: Array) -> Any:
        random, images = checks.generator(seed), len(objects) if objects.ndim == 2 else 1
        positive, taken = _sample(route.xp, objects >= 0, [quota] * images, random)
        negative, _ = _sample(route.xp, objects == BACKGROUND, [count - n for n in taken], random)
        return positive, negative

    return _SAMPLE.run(sample, unwrap(match))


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
