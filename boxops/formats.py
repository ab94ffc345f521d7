"""Conversions between box formats."""

from . import _checks
from ._arrays import BOXES, Array, ArrayLike, Door, Route
from ._formulas.formats import FORMATS, conversion
from ._formulas.rotation import ROTATED_FORMATS, UPRIGHT_KIN

_BOXES = Door({"boxes": BOXES}).by_format()
_TO_ROTATE = Door({"boxes": BOXES}, cuda=False)


def box_convert(boxes: ArrayLike, in_fmt: str, out_fmt: str) -> Array:
    """Rewrite boxes `(..., 4)`, `(..., 5)` or `(..., 8)` in another format, as a new array.

    The upright formats are "xyxy" (two corners), "xywh" (top left corner and size), "cxcywh"
    (centre and size) and "yxyx" (two corners, y first).

    The rotated ones are "cxcywhr", "xywhr" (from the corner that is top left at angle 0) and
    "xyxyxyxy" (four corners). Angles are degrees, counter-clockwise in the image. Four corners
    that are no rectangle become the rectangle of the same area along their first and third sides.
    For the upright box around a rotated one, use `box_hull`.
    """
    _checks.box_format("in_fmt", in_fmt)
    if _checks.box_format("out_fmt", out_fmt) in ROTATED_FORMATS:
        return _to_rotated(boxes, in_fmt, out_fmt)
    if in_fmt in ROTATED_FORMATS:
        raise NotImplementedError(
            f"{out_fmt} cannot hold a rotated box; for the upright box around it, use box_hull"
        )
    route, inputs = _BOXES[in_fmt].enter(boxes)
    name = conversion(in_fmt, out_fmt)
    return route.restore(route.backend.map_boxes(name, inputs, (), inputs[0].shape))


def _to_rotated(boxes: ArrayLike, in_fmt: str, out_fmt: str) -> Array:
    route, (boxes,) = (_TO_ROTATE if in_fmt in FORMATS else _BOXES[in_fmt]).enter(boxes)
    shape = *boxes.shape[:-1], ROTATED_FORMATS[out_fmt]
    with route.scope():
        if in_fmt in FORMATS:
            name, in_fmt = conversion(in_fmt, UPRIGHT_KIN[out_fmt]), UPRIGHT_KIN[out_fmt]
            boxes = route.backend.map_boxes(name, (boxes,), (), boxes.shape)
        if in_fmt == out_fmt:
            return route.restore(boxes * 1)
        return route.restore(route.backend.map_rotated(conversion(in_fmt, out_fmt), boxes, shape))


def box_hull(boxes: ArrayLike, fmt: str = "cxcywhr") -> Array:
    """The smallest upright box around each box of format `fmt`, as xyxy `(..., 4)`."""
    if _checks.box_format("fmt", fmt) in FORMATS:
        return box_convert(boxes, fmt, "xyxy")
    route, (boxes,) = _BOXES[fmt].enter(boxes)
    shape = *boxes.shape[:-1], 4
    with route.scope():
        return route.restore(route.backend.map_rotated(f"hull_of_{fmt}", boxes, shape))


def for_backend(route: Route, boxes: Array, fmt: str) -> tuple[Array, str]:
    """Boxes that came through a door, and their format: xyxy, unless they are rotated."""
    if fmt == "xyxy" or fmt in ROTATED_FORMATS:
        return boxes, fmt
    return route.backend.map_boxes(conversion(fmt, "xyxy"), (boxes,), (), boxes.shape), "xyxy"
