"""Conversions between box formats."""

from __future__ import annotations

from boxops._dispatch import Route, Signature, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format
from boxops._formulas.formats import CONVERSIONS, FORMATS
from boxops._formulas.outlines import HULLS
from boxops._formulas.rotation import ROTATED_CONVERSIONS, ROTATED_FORMATS, UPRIGHT_EQUIVALENT

_CONVERT = Signature("box_convert", {"boxes": specs.BOXES})
_WITHOUT_CUDA = Signature("box_hull", {"boxes": specs.BOXES})


def box_convert(boxes: ArrayLike[ArrayT], in_fmt: Format, out_fmt: Format) -> ArrayT:
    """Rewrite boxes in another format.

    The upright formats are "xyxy" (two corners), "xywh" (top left corner and size), "cxcywh"
    (centre and size) and "yxyx" (two corners, y first).

    The rotated ones are "cxcywhr", "xywhr" (from the corner that is top left at angle 0) and
    "xyxyxyxy" (four corners). Angles are degrees, counter-clockwise in the image. Four corners
    that are no rectangle become the rectangle of the same area along their first and third sides.

    Args:
        boxes: `(..., 4)`, or rotated ones `(..., 5)` or `(..., 8)`.
        in_fmt: Their format.
        out_fmt: The format of the result.

    Returns:
        A new array with the same leading axes.

    Raises:
        NotImplementedError: From a rotated format to an upright one; see `box_hull`.

    Example:
        >>> import boxops
        >>> boxops.box_convert([[10, 20, 30, 60]], "xyxy", "cxcywh").tolist()
        [[20.0, 40.0, 20.0, 40.0]]
    """
    signature = _CONVERT.in_format(in_fmt, "in_fmt")
    if _CONVERT.in_format(out_fmt, "out_fmt") is not _CONVERT:
        return _to_rotated(boxes, in_fmt, out_fmt)
    if signature is not _CONVERT:
        raise NotImplementedError(
            f"{out_fmt} cannot hold a rotated box; for the upright box around it, use box_hull"
        )
    formula = CONVERSIONS[in_fmt, out_fmt]
    return signature.run(
        lambda route, boxes: route.backend.map_boxes(formula, (boxes,), (), boxes.shape), boxes
    )


def _to_rotated(boxes: ArrayLike[ArrayT], in_fmt: str, out_fmt: str) -> ArrayT:
    def convert(route: Route, boxes: Array) -> Array:
        fmt, shape = in_fmt, (*boxes.shape[:-1], ROTATED_FORMATS[out_fmt])
        if fmt in FORMATS:
            fmt = UPRIGHT_EQUIVALENT[out_fmt]
            boxes = route.backend.map_boxes(CONVERSIONS[in_fmt, fmt], (boxes,), (), boxes.shape)
        if fmt == out_fmt:
            return boxes * 1
        return route.backend.map_rotated(ROTATED_CONVERSIONS[fmt, out_fmt], boxes, shape)

    return _WITHOUT_CUDA.in_format(in_fmt).run(convert, boxes)


def box_hull(boxes: ArrayLike[ArrayT], fmt: Format = "cxcywhr") -> ArrayT:
    """The smallest upright box around each box.

    Args:
        boxes: `(..., 5)`, or as long a row as `fmt` has.
        fmt: Any format of `box_convert`.

    Returns:
        `(..., 4)` as xyxy.

    Example:
        >>> import boxops
        >>> boxops.box_hull([[50, 50, 40, 10, 90]]).tolist()
        [[45.0, 30.0, 55.0, 70.0]]
    """
    signature = _WITHOUT_CUDA.in_format(fmt)
    if fmt in FORMATS:
        return box_convert(boxes, fmt, "xyxy")
    return signature.run(
        lambda route, boxes: route.backend.map_rotated(HULLS[fmt], boxes, (*boxes.shape[:-1], 4)),
        boxes,
    )
