"""How an image was fitted to a network's input, and the way there and back for coordinates."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from boxops._dispatch import Route, Signature, checks, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Size
from boxops._formulas import basics

_COORDINATES = Signature("to_image", {"coordinates": replace(specs.NUMBERS, reads_spaced=True)})


@dataclass(frozen=True, init=False)
class Resize:
    """One description of the fit, for preprocessing and for mapping results back.

    To preprocess, resize the image to `resized_size` and pad it by `padding`.

    Args:
        image_size: (height, width) of the original image.
        input_size: (height, width) of the network's input, or one number for a square.
        mode: "stretch" fills the input. "top_left" and "center" keep the aspect ratio, and say
            where in the input the image lies.

    Attributes:
        resized_size: (height, width) of the image within the input, in whole pixels.
        scale: The factors (x, y) from the image to that size.
        padding: (left, top, right, bottom), in whole pixels.
    """

    image_size: tuple[int, int]
    input_size: tuple[int, int]
    mode: str
    resized_size: tuple[int, int]
    scale: tuple[float, float]
    padding: tuple[int, int, int, int]

    def __init__(
        self, image_size: Size, input_size: Size, mode: Literal["stretch", "top_left", "center"]
    ) -> None:
        checks.choice("mode", mode, ("stretch", "top_left", "center"))
        height, width = checks.pixel_size("image_size", image_size)
        rows, columns = checks.pixel_size("input_size", input_size)
        ratio = min(rows / height, columns / width)
        fitted = max(round(height * ratio), 1), max(round(width * ratio), 1)
        new_height, new_width = (rows, columns) if mode == "stretch" else fitted
        spare_x, spare_y = columns - new_width, rows - new_height
        left, top = (spare_x // 2, spare_y // 2) if mode == "center" else (0, 0)
        vars(self).update(
            image_size=(height, width),
            input_size=(rows, columns),
            mode=mode,
            resized_size=(new_height, new_width),
            scale=(new_width / width, new_height / height),
            padding=(left, top, spare_x - left, spare_y - top),
        )

    def to_input(self, coordinates: ArrayLike[ArrayT]) -> ArrayT:
        """From image pixels to input pixels.

        The last axis holds a box (x1, y1, x2, y2), a point (x, y), (x, y, confidence), or a
        rotated box as cxcywhr. Stretched, that becomes the rectangle of equal area and long axis.
        """
        (left, top, _, _), (fx, fy) = self.padding, self.scale
        return _map(coordinates, (left / fx, top / fy, fx, fy))

    def to_image(self, coordinates: ArrayLike[ArrayT]) -> ArrayT:
        """From input pixels to image pixels, unclipped: the inverse of `to_input`."""
        return _map(coordinates, way_back(self, normalized=False))


def way_back(resize: Resize, normalized: bool) -> tuple[float, ...]:
    """The constants of the "rescale" formula, from input pixels or from fractions of the input."""
    (left, top, _, _), (fx, fy) = resize.padding, resize.scale
    rows, columns = resize.input_size if normalized else (1, 1)
    return -left / columns, -top / rows, columns / fx, rows / fy


def rescale_points(xp: Any, points: Array, constants: tuple[float, ...]) -> Array:
    dx, dy, fx, fy = constants
    rest = [points[..., 2]] if points.shape[-1] == 3 else []
    return xp.stack([(points[..., 0] + dx) * fx, (points[..., 1] + dy) * fy, *rest], axis=-1)


def rescale_rotated(xp: Any, boxes: Array, constants: tuple[float, ...]) -> Array:
    dx, dy, fx, fy = constants
    x, y, width, height, degrees = (boxes[..., column] for column in range(5))
    cosine, sine = xp.cos(degrees * (math.pi / 180)), xp.sin(degrees * (math.pi / 180))
    wider, taller = xp.hypot(cosine * fx, sine * fy), xp.hypot(sine * fx, cosine * fy)
    is_wide = width * wider >= height * taller  # the longer side keeps its direction
    run = xp.where(is_wide, fx * cosine**2 + fy * sine**2, fy * cosine**2 + fx * sine**2)
    rise = xp.where(is_wide, (fy - fx) * sine, (fx - fy) * sine) * cosine
    wider = xp.where(is_wide, wider, fx * fy / taller)
    turned = degrees + xp.atan2(rise, run) * (180 / math.pi)
    sizes = width * wider, height * (fx * fy) / wider
    return xp.stack([(x + dx) * fx, (y + dy) * fy, *sizes, turned], axis=-1)


def _map(coordinates: Array, constants: tuple[float, ...]) -> Array:
    def rescale(route: Route, values: Array) -> Array:
        if tuple(values.shape) == (0,):
            values = route.xp.reshape(values, (0, 4))
        if tuple(values.shape[-1:]) == (4,):
            return route.backend.map_boxes(basics.rescale, (values,), constants, values.shape)
        if tuple(values.shape[-1:]) not in ((2,), (3,), (5,)):
            raise shape_error(
                "coordinates", "(..., 4), (..., 2), (..., 3) or (..., 5)", values.shape
            )
        return (rescale_rotated if values.shape[-1] == 5 else rescale_points)(
            route.xp, values, constants
        )

    return _COORDINATES.run(rescale, coordinates)
