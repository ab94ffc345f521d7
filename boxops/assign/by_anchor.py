"""Assigners that go by the anchors alone, and build no matrix of anchors and objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, checks, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._dispatch.wrappers import Match
from boxops._formulas.overlap import IOA
from boxops.coding.distances import as_cells

from ._ground_truth import GroundTruth, images_of, run_with_ground_truth

BACKGROUND, IGNORE = -1, -2

POINTS = dataclasses.replace(specs.POINT_LIST, expected="(A, 2)")
_PROPOSALS = dataclasses.replace(specs.ANCHORS, expected="(A, 4) or (B, A, 4)")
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
        anchors: `(A, 4)` or `(1, A, 4)` for all images. Or each image's own, such as the proposals
            of a two-stage detector: `(B, A, 4)`, or a list of any lengths.
        high_threshold: An anchor gets its best object if their IoU is at least this.
        low_threshold: It is background if that IoU is below this, and ignored in between.
        low_quality: Also give its best object to each anchor that is, or ties for, the best anchor
            of some object. An object that overlaps nothing has no best anchor.
        crowd: Regions, in the forms of `ground_truth`, in which background anchors are ignored.
        crowd_threshold: An anchor is in a region if more than this share of its area is.
        fmt: The format of all boxes: ground truth, anchors and crowds.

    Returns:
        A `Match` of `(A,)` or `(B, A)`, whose `quality` is each anchor's best IoU. For a list of
        anchors, A is the longest, and the rows of the others end in `IGNORE`.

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

    if isinstance(anchors, list | tuple) and len(lists := images_of("anchors", anchors)) > 1:
        given = {name: (specs.BOX_LIST, each) for name, each in lists.items()}
    else:
        given = {"anchors": (_PROPOSALS, anchors)}

    def anchors_of(route: Route, first: Array, *others: Array) -> Any:
        if others:
            return [first, *others]
        return first if first.ndim == 2 else first[0] if len(first) == 1 else list(first)

    regions = crowd, crowd_threshold
    return _match("match_max_iou", assign, ground_truth, given, anchors_of, *regions, fmt)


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

    def anchors_of(route: Route, anchors: Array) -> Array:
        return checks.anchor_list(anchors)

    given, regions = {"anchors": (specs.ANCHORS, anchors)}, (crowd, crowd_threshold)
    return _match("match_atss", assign, ground_truth, given, anchors_of, *regions, fmt)


@selection
def match_fcos(
    ground_truth: ArrayLike[ArrayT],
    points: ArrayLike[ArrayT],
    strides: float | ArrayLike[ArrayT],
    *,
    center_radius: float = 1.5,
    size_range: tuple[float, float] = (4.0, 8.0),
    crowd: ArrayLike[ArrayT] | None = None,
    crowd_threshold: float = 0.5,
    fmt: UprightFormat = "xyxy",
) -> Match[ArrayT]:
    """The rule of FCOS: a point takes the smallest of the objects that suit it.

    An object suits the points that are inside it, near its centre, and on the level for its size.

    Args:
        ground_truth: `(G, 4)`, or `(G, 5)` with a class first. A batch is a list of such images;
            `(B, G, 5)`, padded with rows of negative class; or `(B, G, 4)`, padded with 0 or -1.
        points: `(A, 2)`, as from `anchor_points`. torchvision's have `offset=0`.
        strides: `(A,)`, or one number.
        center_radius: A point must be less than so many strides from the centre, in x and in y.
            With `math.inf`, all of the object counts.
        size_range: The distance from a point to the object's farthest side must lie between so
            many strides. The smallest stride has no lower limit, and the largest no upper one.
        crowd: Regions, in the forms of `ground_truth`, in which background points are ignored.
        crowd_threshold: A point is in a region if more than this share of its cell is.
        fmt: The format of the ground truth and the crowds.

    Returns:
        A `Match` of `(A,)` or `(B, A)`, whose `quality` is the centerness of a positive, else 0.

    Example:
        >>> import boxops
        >>> match = boxops.match_fcos([[0, 0, 20, 8]], [[4, 4], [4, 12]], 8)
        >>> match.objects.tolist(), match.quality.tolist()
        ([0, -1], [0.5, 0.0])
    """
    radius = min(checks.number("center_radius", center_radius, 0), 1e9)  # regions must be finite
    limits = checks.numbers("size_range", size_range)
    if len(limits) != 2 or not 0 <= limits[0] <= limits[1]:
        raise ValueError(
            f"size_range must be (low, high) with 0 <= low <= high, got {size_range!r}"
        )

    def cells_of(route: Route, points: Array, strides: Array) -> Array:
        check_strides(strides)
        return as_cells(np, points, strides)

    def assign(route: Route, cells: Array, rows: Array) -> Any:
        return route.backend.fcos(cells, rows, radius, limits[0], limits[1])

    given = {"points": (POINTS, points), "strides": (specs.NUMBERS, strides)}
    regions = crowd, crowd_threshold
    return _match("match_fcos", assign, ground_truth, given, cells_of, *regions, fmt, "cxcywh")


def check_strides(strides: Array) -> None:
    steps = np.atleast_1d(strides)
    bad = ~((steps > 0) & (steps < np.inf))
    validation.refuse("strides", bad, steps, "strides must be positive and finite")


def _match(
    function: str,
    assign: Callable[[Route, Array, Array], Any],
    ground_truth: Any,
    given: dict[str, Any],
    anchors_of: Callable[..., Any],
    crowd: Any,
    crowd_threshold: float,
    fmt: str,
    anchor_fmt: str = "xyxy",
) -> Match[Any]:
    """`anchors_of` turns the `given` arrays into shared anchors, or a list of each image's."""
    threshold = checks.number("crowd_threshold", crowd_threshold, 0, 1)

    def on_batch(route: Route, anchors: Array, rows: Array, crowds: list[Array]) -> Any:
        result = assign(route, anchors, rows)
        if result is None or (crowds and not route.backend.are_objects(crowds[0])):
            return None
        objects = result[0]
        for regions in crowds:
            boxes = route.to_xyxy(anchors, anchor_fmt)
            objects = _ignored_in(route, regions, boxes, objects, threshold)
        return objects, result[1]

    def image_by_image(route: Route, lists: list[Array], truth: GroundTruth, crowds: Any) -> Any:
        if len(lists) != truth.count:
            raise ValueError(f"anchors is for {len(lists)} images, but there are {truth.count}")
        xp, rows, longest = route.xp, truth.rows, max(map(len, lists), default=0)
        shape = len(rows), validation.result_shape((len(lists), longest))[1]
        objects = xp.full(shape, IGNORE, dtype=xp.int64, device=rows.device)
        quality = xp.zeros(shape, dtype=rows.dtype, device=rows.device)
        for at, anchors in enumerate(lists[truth.start : truth.start + len(rows)]):
            own = [each[at : at + 1] for each in crowds]
            if (result := on_batch(route, anchors, rows[at : at + 1], own)) is None:
                return None
            objects[at : at + 1, : len(anchors)], quality[at : at + 1, : len(anchors)] = result
        return objects, quality

    def match(route: Route, truth: GroundTruth, *rest: Any) -> Match[Any] | None:
        crowds = [] if crowd is None else [rest[0].rows]
        if type(anchors := anchors_of(route, *rest[len(crowds) :])) is list:
            result = image_by_image(route, anchors, truth, crowds)
        else:
            validation.result_shape((len(truth.rows), len(anchors)))
            result = on_batch(route, anchors, truth.rows, crowds)
        return result and Match(truth.as_given(result[0]), truth.as_given(result[1]))

    truths = {"ground_truth": ground_truth} | ({} if crowd is None else {"crowd": crowd})
    return run_with_ground_truth(function, match, truths, given, fmt)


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
