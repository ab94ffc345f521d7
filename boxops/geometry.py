"""Measuring, clipping and filtering boxes, and finding them around masks."""

from typing import Any

import numpy as np

from . import _checks
from ._arrays import BOX_LIST, BOXES, MASKS, Array, ArrayLike, Door, outside_graphs
from ._formulas.formats import FORMATS
from ._formulas.rotation import ROTATED_FORMATS

_BOXES = Door({"boxes": BOXES}).by_format()
_BOX_LIST = Door({"boxes": BOX_LIST}, chooses=True)
_MASKS = Door({"masks": MASKS})


def box_area(boxes: ArrayLike, fmt: str = "xyxy") -> Array:
    """The area of each box: `(..., 4)` gives `(...)`. A flat or inverted box has area 0."""
    route, (boxes,) = _BOXES[_checks.box_format("fmt", fmt)].enter(boxes)
    shape = boxes.shape[:-1]
    if fmt in ROTATED_FORMATS:
        with route.scope():
            return route.restore(route.backend.map_rotated(f"area_of_{fmt}", boxes, shape))
    # Corners would round the sizes of boxes far from the origin.
    name = "area" if FORMATS[fmt][0] == "ends" else "area_of_sizes"
    return route.restore(route.backend.map_boxes(name, (boxes,), (), shape))


def clip_boxes_to_image(boxes: ArrayLike, size: ArrayLike) -> Array:
    """Limit boxes `(..., 4)` to an image of `size`, (height, width), with its edges included."""
    limits = _checks.image_size("size", size)
    route, inputs = _BOXES["xyxy"].enter(boxes)
    return route.restore(route.backend.map_boxes("clip", inputs, limits, inputs[0].shape))


@outside_graphs
def remove_small_boxes(boxes: ArrayLike, min_size: float) -> Array:
    """The rising indices of the boxes `(N, 4)` whose width and height are both >= `min_size`."""
    min_size = _checks.number("min_size", min_size)
    route, (boxes,) = _BOX_LIST.enter(boxes)
    with route.scope(), np.errstate(over="ignore"):
        if not route.xp.isfinite(boxes).all():
            _checks.finite_boxes("boxes", boxes)
        wide, tall = boxes[:, 2] - boxes[:, 0] >= min_size, boxes[:, 3] - boxes[:, 1] >= min_size
        return route.restore(route.xp.nonzero(wide & tall)[0])


def masks_to_boxes(masks: ArrayLike) -> Array:
    """The box around the non-zero pixels of each mask: `(N, H, W)` gives float32 `(N, 4)`.

    As in torchvision, x2 and y2 are the last column and row that are set, and an empty mask gives
    zeros.
    """
    route, (masks,) = _MASKS.enter(masks)
    xp = route.xp
    with route.scope():
        (x1, x2), (y1, y2) = _ends(xp, xp.any(masks, axis=1)), _ends(xp, xp.any(masks, axis=2))
        return route.restore(xp.astype(xp.stack([x1, y1, x2, y2], axis=1), xp.float32))


def _ends(xp: Any, lines: Array) -> tuple[Array, Array]:
    """The first and the last true place in each row, or 0 and 0."""
    flags = xp.astype(lines, xp.int8)
    if lines.shape[1] == 0:
        return (xp.sum(flags, axis=1),) * 2
    last = lines.shape[1] - 1 - xp.argmax(xp.flip(flags, axis=1), axis=1)
    return xp.argmax(flags, axis=1), xp.where(xp.any(lines, axis=1), last, 0)
