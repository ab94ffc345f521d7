"""Assigners that go by the anchors alone, and build no matrix of anchors and objects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, checks, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._dispatch.wrappers import Match
from boxops._formulas.overlap import IOA

from ._ground_truth import GroundTruth, run_with_ground_truth

BACKGROUND, IGNORE = -1, -2

_CROWDS_AT_ONCE = 8


@selection
def match_max_iou(
    ground_truth: ArrayLike[ArrayT],
    anchors: ArrayLike[ArrayT],
    high_threshold: float,
    low_threshold: float,
    *,
    low_quality: bool = False,
    crowd: ArrayLike[ArrayT] | None = None,
    crowd_threshold: float = 0.5,
    fmt: UprightFormat = "xyxy",
) -> Match[ArrayT]:
    """The rule of Faster R-CNN and RetinaNet: sort anchors by their best IoU with an object.

    Args:
        ground_truth: `(G, 4)`, or `(G, 5)` with a class first. A batch is a list of such images;
            `(B, G, 5)`, padded with rows of negative class; or `(B, G, 4)`, padded with 0 or -1.
        anchors: `(A, 4)` or `(1, A, 4)`.
        high_threshold: An anchor gets its best object if their IoU is at least this.
        low_threshold: It is background if that IoU is below this, and ignored in between.
        low_quality: Also give its best object to each anchor that is, or ties for, the best anchor
            of some object. An object that overlaps nothing has no best anchor.
        crowd: Regions, in the forms of `ground_truth`, in which background anchors are ignored.
        crowd_threshold: An anchor is in a region if more than this share of its area is.
        fmt: The format of all boxes: ground truth, anchors and crowds.

    Returns:
        A `Match` of `(A,)` or `(B, A)`, whose `quality` is each anchor's best IoU.

    Example:
        >>> import boxops
        >>> anchors = [[0, 0, 10, 10], [0, 0, 10, 22], [20, 20, 30, 30]]
        >>> boxops.match_max_iou([[0, 0, 10, 10]], anchors, 0.5, 0.4).objects.tolist()
        [0, -2, -1]
    """
    high = checks.number("high_threshold", high_threshold, 0, 1)
    low = checks.number("low_threshold", low_threshold, 0, high)

    def assign(route: Route, anchors: Array, rows: Array) -> Any:
        return route.backend.max_iou(anchors, rows, high, low, bool(low_quality))

    return _match("match_max_iou", assign, ground_truth, anchors, crowd, crowd_threshold, fmt)


@selection
def match_atss(
    ground_truth: ArrayLike[ArrayT],
    anchors: ArrayLike[ArrayT],
    level_sizes: Sequence[int],
    *,
    top_k: int = 9,
    crowd: ArrayLike[ArrayT] | None = None,
    crowd_threshold: float = 0.5,
    fmt: UprightFormat = "xyxy",
) -> Match[ArrayT]:
    """Adaptive training sample selection.

    An object's candidates are the anchors of each level with the nearest centres. Those whose IoU
    is at least the candidates' mean plus their standard deviation, and whose centre is inside the
    object, are positive. An anchor that several objects select goes to the one of highest IoU.

    Args:
        ground_truth: `(G, 4)`, or `(G, 5)` with a class first. A batch is a list of such images;
            `(B, G, 5)`, padded with rows of negative class; or `(B, G, 4)`, padded with 0 or -1.
        anchors: `(A, 4)` or `(1, A, 4)`, level by level.
        level_sizes: The number of anchors on each level.
        top_k: The number of an object's candidates on each level.
        crowd: Regions, in the forms of `ground_truth`, in which background anchors are ignored.
        crowd_threshold: An anchor is in a region if more than this share of its area is.
        fmt: The format of all boxes: ground truth, anchors and crowds.

    Returns:
        A `Match` of `(A,)` or `(B, A)`, whose `quality` is the IoU of a positive, and else 0.

    Example:
        >>> import boxops
        >>> anchors = boxops.grid_anchors([2], [8], [8], [1])
        >>> boxops.match_atss([[8, 0, 16, 9]], anchors, [4]).objects.tolist()
        [-1, 0, -1, -1]
    """
    top_k = checks.count("top_k", top_k, 1)
    sizes = [
        checks.count("level_sizes", size) for size in checks.entries("level_sizes", level_sizes)
    ]
    edges = np.cumsum([0, *sizes], dtype=np.int64)

    def assign(route: Route, anchors: Array, rows: Array) -> Any:
        if edges[-1] != len(anchors):
            raise ValueError(
                f"level_sizes must add up to the {len(anchors)} anchors, got {edges[-1]}"
            )
        return route.backend.atss(anchors, rows, edges, min(top_k, len(anchors)))

    return _match("match_atss", assign, ground_truth, anchors, crowd, crowd_threshold, fmt)


def _match(
    function: str,
    assign: Callable[[Route, Array, Array], Any],
    ground_truth: Any,
    anchors: Any,
    crowd: Any,
    crowd_threshold: float,
    fmt: str,
) -> Match[Any]:
    threshold = checks.number("crowd_threshold", crowd_threshold, 0, 1)

    def match(route: Route, truth: GroundTruth, *rest: Any) -> Match[Any] | None:
        *crowds, anchors = *rest[:-1], checks.anchor_list(rest[-1])
        validation.result_shape((len(truth.rows), len(anchors)))
        result = assign(route, anchors, truth.rows)
        if result is None or (crowds and not route.backend.are_objects(crowds[0].rows)):
            return None
        objects = result[0]
        for regions in crowds:
            objects = _ignored_in(route, regions.rows, anchors, objects, threshold)
        return Match(truth.as_given(objects), truth.as_given(result[1]))

    truths = {"ground_truth": ground_truth} | ({} if crowd is None else {"crowd": crowd})
    return run_with_ground_truth(
        function, match, truths, {"anchors": (specs.ANCHORS, anchors)}, fmt
    )


def _ignored_in(
    route: Route, regions: Array, anchors: Array, objects: Array, threshold: float
) -> Array:
    xp = route.xp
    if regions.shape[2] == 5:
        regions = xp.where(regions[..., :1] < 0, 0, regions[..., 1:])
    if regions.shape[1] > _CROWDS_AT_ONCE:
        regions = regions[:, xp.any(regions[..., 2] > regions[..., 0], axis=0)]
    for start in range(0, regions.shape[1], _CROWDS_AT_ONCE):
        some, images = regions[:, start : start + _CROWDS_AT_ONCE], slice(None)
        if start:  # only the images that have so many regions
            (images,) = xp.nonzero(xp.any(some[..., 2] > some[..., 0], axis=1))
        some, own = some[images], objects[images]
        some = np.ascontiguousarray(some) if xp is np else some  # CUDA's bridge sees to that
        shares = route.backend.pairwise(IOA, some, anchors, 0.0, (*some.shape[:2], len(anchors)))
        inside = (own == BACKGROUND) & xp.any(shares > threshold, axis=1)
        own[inside] = IGNORE
        objects[images] = own
    return objects
