"""Moving boxes with their image, and between pixels and fractions of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from boxops._dispatch import Route, Signature, checks, host_copy, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format, Size, UprightFormat
from boxops._formulas import warps
from boxops._formulas.binding import Formula

from .resize import COORDINATES, map_coordinates

# A matrix or a size has a float type of its own, which leaves that of the boxes as it is.
_SETTING = specs.ArraySpec("score", "any")
_SHAPES = {"matrix": ((2, 3), (3, 3)), "image_size": ((2,), ())}
_SIGNATURES = {
    name: (
        Signature(function, {"boxes": COORDINATES}),
        Signature(function, {"boxes": COORDINATES, name: _SETTING}),
    )
    for function, name in (("transform_boxes", "matrix"), ("normalize_boxes", "image_size"))
}


def transform_boxes(
    boxes: ArrayLike[ArrayT], matrix: ArrayLike[Any], *, fmt: Format = "xyxy"
) -> ArrayT:
    """Move boxes by a flip, crop, scaling, rotation or change of perspective.

    An upright box becomes the box around its four moved corners. A rotated one becomes its moved
    corners, as `box_convert` writes them in `fmt`. An inverted box stays inverted, and one that a
    perspective takes to the horizon becomes NaN.

    Args:
        boxes: `(..., 4)` or rotated ones; or points `(..., 2)`, or `(..., 3)` with confidences.
        matrix: `(2, 3)` as for `cv2.warpAffine`, or `(3, 3)` as for `cv2.warpPerspective`; or
            with a batch axis, one for each image of `(B, N, 4)` boxes. It may be NumPy's
            whatever the library of the boxes, and does not affect their dtype.
        fmt: The format of the boxes and of the result: any of `box_convert`.

    Returns:
        An array of the same shape, unclipped.

    Example:
        >>> import boxops
        >>> flip = [[-1, 0, 640], [0, 1, 0]]
        >>> boxops.transform_boxes([[10, 20, 110, 70]], flip).tolist()
        [[530.0, 20.0, 630.0, 70.0]]
    """
    return _moved(boxes, "matrix", matrix, _warp, fmt, fmt)


def normalize_boxes(
    boxes: ArrayLike[ArrayT], image_size: Size, *, fmt: UprightFormat | Literal["xyxyxyxy"] = "xyxy"
) -> ArrayT:
    """From pixels to fractions of the image's width and height.

    Args:
        boxes: `(..., 4)` or corners `(..., 8)`; or points `(..., 2)`, or `(..., 3)` with
            confidences.
        image_size: (height, width), or the side of a square; or `(B, 2)`, a size for each image
            of `(B, N, 4)` boxes.
        fmt: The format of the boxes and of the result. An angle has no meaning in fractions, so
            convert rotated boxes to "xyxyxyxy" first.

    Returns:
        An array of the same shape, unclipped.

    Example:
        >>> import boxops
        >>> boxops.normalize_boxes([[160, 120, 640, 240]], (480, 640)).tolist()
        [[0.25, 0.25, 1.0, 0.5]]
    """
    return _scaled(boxes, image_size, warps.divided, fmt)


def denormalize_boxes(
    boxes: ArrayLike[ArrayT], image_size: Size, *, fmt: UprightFormat | Literal["xyxyxyxy"] = "xyxy"
) -> ArrayT:
    """From fractions of the image's width and height to pixels: the inverse of `normalize_boxes`.

    Args:
        boxes: `(..., 4)` or corners `(..., 8)`; or points `(..., 2)`, or `(..., 3)` with
            confidences.
        image_size: (height, width), or the side of a square; or `(B, 2)`, a size for each image
            of `(B, N, 4)` boxes.
        fmt: The format of the boxes and of the result.

    Returns:
        An array of the same shape, unclipped.

    Example:
        >>> import boxops
        >>> boxops.denormalize_boxes([[0.5, 0.5, 0.25, 0.5]], (480, 640), fmt="cxcywh").tolist()
        [[320.0, 240.0, 160.0, 240.0]]
    """
    return _scaled(boxes, image_size, warps.multiplied, fmt)


def _warp(entries: Sequence[Any]) -> tuple[Formula, Sequence[Any]]:
    if len(entries) == 6 or (type(entries[0]) is float and entries[6:] == [0, 0, 1]):
        return warps.affine, entries[:6]
    return warps.perspective, entries


def _scaled(boxes: Any, image_size: Any, formula: Formula, fmt: Format) -> Any:
    def scaling(size: Sequence[Any]) -> tuple[Formula, Sequence[Any]]:
        height, width = size[0], size[-1]
        if type(height) is float and not (0 < height < math.inf and 0 < width < math.inf):
            raise ValueError(f"image_size must be positive and finite, got {(height, width)}")
        return formula, (height, width) if fmt == "yxyx" else (width, height)

    # Sizes scale as corners do, so no upright format needs converting.
    layout = fmt if fmt == "xyxyxyxy" else "xyxy"
    return _moved(boxes, "image_size", image_size, scaling, fmt, layout)


def _moved(
    boxes: Any,
    name: str,
    setting: Any,
    choose: Callable[[Sequence[Any]], tuple[Formula, Sequence[Any]]],
    fmt: Format,
    layout: Format,
) -> Any:
    """`choose` gives the formula and its constants for the entries of one image's setting."""
    known = _numbers(name, setting)

    def move(route: Route, values: Array, array: Array = None) -> Array:
        numbers = known
        if numbers is None and route.kind != "array_api":
            numbers = _numbers(name, host_copy(name, array))
        shape, entries = numbers or (tuple(array.shape), [])
        batch = shape[:1] if len(shape) > len(_SHAPES[name][0]) else ()
        if shape[len(batch) :] not in _SHAPES[name]:
            expected = "(2, 3) or (3, 3)" if name == "matrix" else "(2,) as (height, width)"
            raise shape_error(name, f"{expected}, with or without a batch axis", shape)
        if batch and (values.ndim < 3 or values.shape[0] != batch[0]):
            raise shape_error("boxes", f"({batch[0]}, N, ...) for {name} of {shape}", values.shape)
        xp, size = route.xp, math.prod(shape[len(batch) :])

        def apply(corners: Array, entries: Sequence[Any]) -> Array:
            formula, constants = choose(entries)
            return route.backend.map_boxes(formula, (corners,), tuple(constants), corners.shape)

        def move_boxes(corners: Array) -> Array:
            if numbers is None:  # arrays may stand for constants, and so keep their gradients
                spread = (*batch, *(1,) * (corners.ndim - 2)) if batch else ()
                flat = xp.reshape(xp.astype(array, corners.dtype), (*spread, size))
                return apply(corners, [flat[..., at] for at in range(size)])
            if not batch:
                return apply(corners, entries)
            images = [
                apply(corners[at, ...], entries[at * size : (at + 1) * size])
                for at in range(batch[0])
            ]
            return xp.stack(images) if images else corners

        def move_points(points: Array) -> Array:
            x, y, *rest = (points[..., column] for column in range(points.shape[-1]))
            moved = move_boxes(xp.stack([x, y, x, y], axis=-1))
            return xp.stack([moved[..., 0], moved[..., 1], *rest], axis=-1)

        return map_coordinates(route, "boxes", values, fmt, move_boxes, move_points, layout=layout)

    if known is None:
        return _SIGNATURES[name][1].in_format(fmt).run(move, boxes, setting)
    return _SIGNATURES[name][0].in_format(fmt).run(move, boxes)


def _numbers(name: str, value: Any) -> tuple[tuple[int, ...], list[float]] | None:
    """The shape and the entries of numbers or of a NumPy array; None if it holds other arrays."""
    if isinstance(value, np.ndarray):
        entries = (value if type(value) is np.ndarray else host_copy(name, value)).ravel().tolist()
        if value.dtype.char not in "fd":
            entries = [checks.number(name, entry) for entry in entries]
        return value.shape, entries
    if isinstance(value, int | float | np.generic):
        return (), [checks.number(name, value)]
    if not isinstance(value, list | tuple):
        return None
    shapes, entries = [], []
    for item in value:
        if (part := _numbers(name, item)) is None:
            return None
        shapes.append(part[0])
        entries += part[1]
    if shapes and shapes.count(shapes[0]) < len(shapes):
        raise ValueError(f"{name} must be rectangular, but its rows differ in length")
    return (len(value), *(shapes[0] if shapes else ())), entries
