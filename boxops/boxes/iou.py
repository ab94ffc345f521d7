"""How much boxes overlap."""

from __future__ import annotations

from boxops._backends.validation import result_shape
from boxops._dispatch import Route, Signature, checks, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format, UprightFormat
from boxops._formulas.overlap import CIOU, DIOU, GIOU, IOA, IOU, Measure
from boxops._formulas.rotation import ROTATED_FORMATS

_NAMES = "boxes1", "boxes2"
_FUNCTIONS = "box_iou", "box_ioa", "generalized_box_iou", "distance_box_iou", "complete_box_iou"
_SIGNATURES = {  # for all pairs, and for aligned ones
    measure.name: [
        Signature(name, dict.fromkeys(_NAMES, spec)) for spec in (specs.BOX_SETS, specs.BOXES)
    ]
    for name, measure in zip(_FUNCTIONS, (IOU, IOA, GIOU, DIOU, CIOU), strict=True)
}


def box_iou(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    fmt: Format = "xyxy",
    *,
    aligned: bool = False,
) -> ArrayT:
    """Intersection over union. A flat or inverted box has IoU 0 with everything.

    Args:
        boxes1: `(..., N, 4)`.
        boxes2: `(..., M, 4)`. The leading axes broadcast.
        fmt: The format of both: any of `box_convert`. Rotated boxes are clipped as polygons.
        aligned: Pair the boxes row by row instead: `(..., 4)` twice gives `(...)`.

    Returns:
        `(..., N, M)`, within [0, 1].

    Example:
        >>> import boxops
        >>> boxops.box_iou([[0, 0, 4, 4]], [[0, 0, 4, 2], [6, 0, 8, 4]]).round(2).tolist()
        [[0.5, 0.0]]
    """
    return _measure(IOU, boxes1, boxes2, fmt, aligned, 0.0)


def box_ioa(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    fmt: Format = "xyxy",
    *,
    aligned: bool = False,
) -> ArrayT:
    """Intersection over the area of the second box, or 0 if that is empty.

    Args:
        boxes1: `(..., N, 4)`.
        boxes2: `(..., M, 4)`. The leading axes broadcast.
        fmt: The format of both: any of `box_convert`. Rotated boxes are clipped as polygons.
        aligned: Pair the boxes row by row instead: `(..., 4)` twice gives `(...)`.

    Returns:
        `(..., N, M)`, within [0, 1].

    Example:
        >>> import boxops
        >>> boxops.box_ioa([[0, 0, 4, 4]], [[0, 0, 4, 2], [6, 0, 8, 4]]).round(2).tolist()
        [[1.0, 0.0]]
    """
    return _measure(IOA, boxes1, boxes2, fmt, aligned, 0.0)


def generalized_box_iou(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    *,
    fmt: UprightFormat = "xyxy",
    aligned: bool = False,
) -> ArrayT:
    """IoU less the share of the pair's hull that neither box covers.

    Args:
        boxes1: `(..., N, 4)`.
        boxes2: `(..., M, 4)`. The leading axes broadcast.
        fmt: The format of both: any upright one of `box_convert`.
        aligned: Pair the boxes row by row instead: `(..., 4)` twice gives `(...)`.

    Returns:
        `(..., N, M)`, within [-1, 1].

    Example:
        >>> import boxops
        >>> others = [[0, 0, 4, 2], [6, 0, 8, 4]]
        >>> boxops.generalized_box_iou([[0, 0, 4, 4]], others).round(2).tolist()
        [[0.5, -0.25]]
    """
    return _measure(GIOU, boxes1, boxes2, fmt, aligned, 0.0)


def distance_box_iou(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    eps: float = 0.0,
    *,
    fmt: UprightFormat = "xyxy",
    aligned: bool = False,
) -> ArrayT:
    """IoU less (distance of the centres)² / (diagonal of the hull)².

    Args:
        boxes1: `(..., N, 4)`.
        boxes2: `(..., M, 4)`. The leading axes broadcast.
        eps: Added to the divisors of the penalties. None is needed for safety, and one above 0
            makes the result depend on scale.
        fmt: The format of both: any upright one of `box_convert`.
        aligned: Pair the boxes row by row instead: `(..., 4)` twice gives `(...)`.

    Returns:
        `(..., N, M)`, within [-1, 1].

    Example:
        >>> import boxops
        >>> boxops.distance_box_iou([[0, 0, 4, 4]], [[0, 0, 4, 2], [6, 0, 8, 4]]).round(2).tolist()
        [[0.47, -0.31]]
    """
    return _measure(DIOU, boxes1, boxes2, fmt, aligned, checks.number("eps", eps, 0))


def complete_box_iou(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    eps: float = 0.0,
    *,
    fmt: UprightFormat = "xyxy",
    aligned: bool = False,
) -> ArrayT:
    """Distance IoU less a penalty for unlike aspect ratios.

    The penalty is a·v, with v = (4 / π²)(difference of atan(w / h))² and a = v / (1 - IoU + v). As
    in torchvision, gradients treat the weight a as a constant.

    Args:
        boxes1: `(..., N, 4)`.
        boxes2: `(..., M, 4)`. The leading axes broadcast.
        eps: Added to the divisors of the penalties. None is needed for safety, and one above 0
            makes the result depend on scale.
        fmt: The format of both: any upright one of `box_convert`.
        aligned: Pair the boxes row by row instead: `(..., 4)` twice gives `(...)`.

    Returns:
        `(..., N, M)`, within [-1.5, 1].

    Example:
        >>> import boxops
        >>> boxops.complete_box_iou([[0, 0, 4, 4]], [[0, 0, 4, 2], [6, 0, 8, 4]]).round(2).tolist()
        [[0.47, -0.31]]
    """
    return _measure(CIOU, boxes1, boxes2, fmt, aligned, checks.number("eps", eps, 0))


def _measure(
    measure: Measure, boxes1: Array, boxes2: Array, fmt: str, aligned: bool, eps: float
) -> Array:
    def overlap(route: Route, first: Array, second: Array) -> Array:
        if aligned:
            shape = checks.leading_shape(_NAMES, first, second, 1)
        elif first.ndim == second.ndim == 2:
            shape = first.shape[0], second.shape[0]
        else:
            shape = (
                *checks.leading_shape(_NAMES, first, second, 2),
                first.shape[-2],
                second.shape[-2],
            )
        if route.kind != "dask":
            result_shape(shape, "overlapping_pairs lists only the pairs that overlap")
        if fmt != "xyxy":
            if fmt in ROTATED_FORMATS:
                return route.backend.rotated_overlap(measure, fmt, first, second, aligned, shape)
            first, second = route.to_xyxy(first, fmt), route.to_xyxy(second, fmt)
        if aligned:
            return route.backend.map_boxes(measure.aligned, (first, second), (eps,), shape)
        return route.backend.pairwise(measure, first, second, eps, shape)

    return (
        _SIGNATURES[measure.name][1 if aligned else 0].in_format(fmt).run(overlap, boxes1, boxes2)
    )
