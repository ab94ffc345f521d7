"""Measuring, clipping and filtering boxes, and finding them around masks."""

from . import _checks
from ._arrays import BOX_LIST, BOXES, MASKS, Array, ArrayLike, Door, outside_graphs
from ._formulas.formats import FORMATS
from ._formulas.rotation import ROTATED_FORMATS

_BOXES = Door({"boxes": BOXES}).by_format()
_BOX_LIST = Door({"boxes": BOX_LIST}, chooses=True)
_MASKS = Door({"masks": MASKS}, cuda=False)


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
    indices = route.backend.large_enough(boxes, min_size)
    if indices is None:
        _checks.finite_boxes("boxes", boxes)
    return route.restore(indices)


def masks_to_boxes(masks: ArrayLike) -> Array:
    """The box around the non-zero pixels of each mask: `(N, H, W)` gives float32 `(N, 4)`.

    As in torchvision, x2 and y2 are the last column and row that are set, and an empty mask gives
    zeros.
    """
    route, (masks,) = _MASKS.enter(masks)
    with route.scope():
        return route.restore(route.backend.mask_bounds(masks))
