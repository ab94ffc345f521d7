"""Measuring, clipping and filtering boxes, and finding them around masks."""

from __future__ import annotations

from typing import Any

from boxops._dispatch import Route, Signature, checks, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format, UprightFormat
from boxops._formulas import basics
from boxops._formulas.outlines import AREAS

_AREA = Signature("box_area", {"boxes": specs.BOXES})
_CLIP = Signature("clip_boxes_to_image", {"boxes": specs.BOXES})
_REMOVE_SMALL = Signature("remove_small_boxes", {"boxes": specs.BOX_LIST})
_MASKS = Signature("masks_to_boxes", {"masks": specs.MASKS})
_WITH_SIZES = "xywh", "cxcywh"  # read as they are, as corners would round sizes far from the origin


def box_area(boxes: ArrayLike[ArrayT], fmt: Format = "xyxy") -> ArrayT:
    """The area of each box. A flat or inverted box has area 0.

    Args:
        boxes: `(..., 4)`, or rotated ones.
        fmt: Any format of `box_convert`.

    Returns:
        `(...)`.

    Example:
        >>> import boxops
        >>> boxops.box_area([[0, 0, 4, 5], [3, 3, 1, 1]]).tolist()
        [20.0, 0.0]
    """

    def area(route: Route, boxes: Array) -> Array:
        if fmt in AREAS:
            return route.backend.map_rotated(AREAS[fmt], boxes, boxes.shape[:-1])
        formula = basics.area_of_sizes if fmt in _WITH_SIZES else basics.area
        return route.backend.map_boxes(formula, (boxes,), (), boxes.shape[:-1])

    return _AREA.in_format(fmt).run(area, boxes)


def clip_boxes_to_image(
    boxes: ArrayLike[ArrayT], size: ArrayLike[Any], *, fmt: UprightFormat = "xyxy"
) -> ArrayT:
    """Limit boxes to an image, with its edges included.

    Args:
        boxes: `(..., 4)`.
        size: The image's (height, width).
        fmt: The format of the boxes and of the result.

    Returns:
        `(..., 4)`.

    Example:
        >>> import boxops
        >>> boxops.clip_boxes_to_image([[-5, 10, 700, 500]], (480, 640)).tolist()
        [[0.0, 10.0, 640.0, 480.0]]
    """
    limits = checks.image_size("size", size)

    def clip(route: Route, boxes: Array) -> Array:
        corners = route.to_xyxy(boxes, fmt)
        return route.from_xyxy(
            route.backend.map_boxes(basics.clip, (corners,), limits, boxes.shape), fmt
        )

    return _CLIP.in_format(fmt).run(clip, boxes)


@selection
def remove_small_boxes(
    boxes: ArrayLike[ArrayT], min_size: float, *, fmt: UprightFormat = "xyxy"
) -> ArrayT:
    """Find the boxes whose width and height are both at least `min_size`.

    Args:
        boxes: `(N, 4)`, finite.
        min_size: In the units of the boxes.
        fmt: The format of the boxes.

    Returns:
        Their int64 indices `(K,)`, rising.

    Example:
        >>> import boxops
        >>> boxops.remove_small_boxes([[0, 0, 1, 9], [0, 0, 2, 2]], 2).tolist()
        [1]
    """
    min_size = checks.number("min_size", min_size)

    def large_enough(route: Route, boxes: Array) -> Array:
        if fmt in _WITH_SIZES:
            boxes = route.backend.map_boxes(basics.sizes_at_origin, (boxes,), (), boxes.shape)
        return route.backend.large_enough(boxes, min_size)

    return _REMOVE_SMALL.in_format(fmt).run(large_enough, boxes)


def masks_to_boxes(masks: ArrayLike[ArrayT]) -> ArrayT:
    """The box around the non-zero pixels of each mask.

    Args:
        masks: `(N, H, W)`.

    Returns:
        float32 `(N, 4)` as xyxy. As in torchvision, x2 and y2 are the last column and row that
        are set, and an empty mask gives zeros.

    Example:
        >>> import boxops
        >>> boxops.masks_to_boxes([[[0, 1, 1], [0, 0, 1]]]).tolist()
        [[1.0, 0.0, 2.0, 1.0]]
    """
    return _MASKS.run(lambda route, masks: route.backend.mask_bounds(masks), masks)
