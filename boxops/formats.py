"""Conversions between box formats."""

from . import _checks
from ._arrays import BOXES, Array, ArrayLike, Door, Route
from ._formulas.formats import conversion

_BOXES = Door({"boxes": BOXES})


def box_convert(boxes: ArrayLike, in_fmt: str, out_fmt: str) -> Array:
    """Rewrite boxes `(..., 4)` in another format. The result is always a new array.

    The formats are "xyxy" (two corners), "xywh" (top left corner and size), "cxcywh" (centre and
    size) and "yxyx" (two corners, y first).
    """
    name = conversion(_checks.box_format("in_fmt", in_fmt), _checks.box_format("out_fmt", out_fmt))
    route, inputs = _BOXES.enter(boxes)
    return route.restore(route.backend.map_boxes(name, inputs, (), inputs[0].shape))


def as_corners(route: Route, boxes: Array, fmt: str) -> Array:
    """For other functions' `fmt` keyword: boxes that came through a door, as xyxy."""
    if _checks.box_format("fmt", fmt) == "xyxy":
        return boxes
    return route.backend.map_boxes(conversion(fmt, "xyxy"), (boxes,), (), boxes.shape)
