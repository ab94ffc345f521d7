"""How an image was fitted to a network's input, and the way there and back for coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from boxops._dispatch import Route, Signature, checks, host_copy, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format, Size
from boxops._formulas import basics

from .formats import box_convert

_OPENCV_TYPES = "uint8", "uint16", "int16", "float32", "float64"
COORDINATES = replace(specs.NUMBERS, reads_spaced=True)
_RESIZE = Signature("to_image", {"coordinates": COORDINATES})


@dataclass(frozen=True, init=False)
class Resize:
    """One description of the fit, for preprocessing and for mapping results back.

    To preprocess, call `apply`; or resize the image to `resized_size` and pad it by `padding`.

    Args:
        image_size: (height, width) of the original image.
        input_size: (height, width) of the network's input, or one number for a square.
        mode: "stretch" fills the input. "top_left" and "center" keep the aspect ratio, and say
            where in the input the image lies.
        resized_size: The (height, width) that your own pipeline resizes to, if it does not round
            to the nearest pixel or does not enlarge. YOLOX truncates.

    Attributes:
        resized_size: (height, width) of the image within the input, in whole pixels.
        scale: The factors (x, y) from the image to that size.
        padding: (left, top, right, bottom), in whole pixels.

    Example:
        >>> import boxops
        >>> resize = boxops.Resize((720, 1280), 640, "center")
        >>> resize.resized_size, resize.padding
        ((360, 640), (0, 140, 0, 140))
    """

    image_size: tuple[int, int]
    input_size: tuple[int, int]
    mode: str
    resized_size: tuple[int, int]
    scale: tuple[float, float]
    padding: tuple[int, int, int, int]

    def __init__(
        self,
        image_size: Size,
        input_size: Size,
        mode: Literal["stretch", "top_left", "center"],
        *,
        resized_size: Size | None = None,
    ) -> None:
        checks.choice("mode", mode, ("stretch", "top_left", "center"))
        height, width = checks.pixel_size("image_size", image_size)
        rows, columns = checks.pixel_size("input_size", input_size)
        ratio = min(rows / height, columns / width)
        fitted = max(round(height * ratio), 1), max(round(width * ratio), 1)
        new_height, new_width = (rows, columns) if mode == "stretch" else fitted
        if resized_size is not None:
            stated = checks.pixel_size("resized_size", resized_size)
            if (
                stated[0] > rows
                or stated[1] > columns
                or (mode == "stretch" and stated != (rows, columns))
            ):
                raise ValueError(
                    f"resized_size {stated} does not fit a {mode} input of {(rows, columns)}"
                )
            new_height, new_width = stated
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

    def apply(self, image: ArrayLike[Any], fill: float = 114) -> np.ndarray[Any, Any]:
        """Resize and pad an image, to the same pixels as ultralytics. It needs the `image` extra.

        Args:
            image: `(height, width)` or `(height, width, channels)`, of `image_size`.
            fill: The value of the padding.

        Returns:
            A NumPy array of `input_size`, with the image's channels and dtype.

        Example:
            >>> import boxops, cv2, numpy as np
            >>> resize = boxops.Resize((2, 8), 4, "top_left")
            >>> resize.apply(np.zeros((2, 8), np.uint8))[:2].tolist()
            [[0, 0, 0, 0], [114, 114, 114, 114]]
        """
        cv2 = checks.require("cv2", "Resize.apply", "image", "opencv-python-headless")
        pixels = np.asarray(host_copy("image", image))
        if pixels.shape[:2] != self.image_size or pixels.ndim > 3:
            height, width = self.image_size
            raise shape_error(
                "image", f"({height}, {width}) or ({height}, {width}, channels)", pixels.shape
            )
        if pixels.dtype.name not in _OPENCV_TYPES:
            raise TypeError(
                f"image must have a dtype of {', '.join(_OPENCV_TYPES)}, got {pixels.dtype}"
            )
        (height, width), (left, top, _, _), channels = (
            self.resized_size,
            self.padding,
            pixels.shape[2:],
        )
        padded = np.full(self.input_size + channels, checks.number("fill", fill), pixels.dtype.name)
        resized = cv2.resize(
            np.ascontiguousarray(pixels, padded.dtype),
            (width, height),
            interpolation=cv2.INTER_LINEAR,
        )
        padded[top : top + height, left : left + width] = resized.reshape(height, width, *channels)
        return padded

    def to_input(self, coordinates: ArrayLike[ArrayT], fmt: Format = "xyxy") -> ArrayT:
        """Map boxes or points from image pixels to input pixels.

        Args:
            coordinates: Boxes `(..., 4)` or rotated ones; or points `(..., 2)`, or `(..., 3)` with
                confidences. Stretched, a rotated box becomes the rectangle of equal area and long
                axis.
            fmt: The format of boxes: any of `box_convert`. Five columns need it, as they might
                as well be a class and a box.

        Returns:
            An array of the same shape.

        Example:
            >>> import boxops
            >>> boxops.Resize((720, 1280), 640, "center").to_input([[0, 0, 100, 60]]).tolist()
            [[0.0, 140.0, 50.0, 170.0]]
        """
        (left, top, _, _), (fx, fy) = self.padding, self.scale
        return _map(coordinates, (left / fx, top / fy, fx, fy), fmt)

    def to_image(self, coordinates: ArrayLike[ArrayT], fmt: Format = "xyxy") -> ArrayT:
        """Map boxes or points from input pixels to image pixels: the inverse of `to_input`.

        Args:
            coordinates: Boxes `(..., 4)` or rotated ones; or points `(..., 2)` or `(..., 3)`.
            fmt: The format of boxes: any of `box_convert`.

        Returns:
            An array of the same shape, unclipped.

        Example:
            >>> import boxops
            >>> boxops.Resize((720, 1280), 640, "center").to_image([[50, 170]]).tolist()
            [[100.0, 60.0]]
        """
        return _map(coordinates, way_back(self, normalized=False), fmt)


Resize.__module__ = "boxops"  # which pickles name, so it must outlast any move of this file


def way_back(resize: Resize, normalized: bool) -> tuple[float, ...]:
    """The constants of `basics.rescale`, from input pixels or from fractions of the input."""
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


def _map(coordinates: Array, constants: tuple[float, ...], fmt: Format) -> Array:
    def rescale(route: Route, values: Array) -> Array:
        return map_coordinates(
            route,
            "coordinates",
            values,
            fmt,
            lambda boxes: route.backend.map_boxes(basics.rescale, (boxes,), constants, boxes.shape),
            lambda points: rescale_points(route.xp, points, constants),
            lambda rotated: rescale_rotated(route.xp, rotated, constants),
        )

    return _RESIZE.in_format(fmt).run(rescale, coordinates)


def map_coordinates(
    route: Route,
    name: str,
    values: Array,
    fmt: Format,
    move_boxes: Callable[[Array], Array],
    move_points: Callable[[Array], Array],
    move_rotated: Callable[[Array], Array] | None = None,
    layout: Format | None = None,
) -> Array:
    """Move boxes of any format, or points, by functions of xyxy, of points and of cxcywhr.

    Without the last, rotated boxes go by their corners. `layout` overrides an upright `fmt`.
    """
    xp, width, shape = route.xp, checks.ROW_LENGTHS[fmt], tuple(values.shape)
    if shape == (0,):
        values, shape = xp.reshape(values, (0, width)), (0, width)
    if shape[-1:] != (width,):
        if shape[-1:] in ((2,), (3,)) and fmt == "xyxy":
            return move_points(values)
        hint = '; for rotated boxes pass fmt="cxcywhr", and of label rows only the boxes'
        expected = f"(..., {width})" + ", (..., 2) or (..., 3)" * (fmt == "xyxy")
        raise shape_error(name, expected, shape, hint * (shape[-1:] == (5,)))
    if width == 4:
        return route.from_xyxy(move_boxes(route.to_xyxy(values, layout or fmt)), layout or fmt)
    if width == 5 and move_rotated:
        return box_convert(move_rotated(box_convert(values, fmt, "cxcywhr")), "cxcywhr", fmt)
    corners = values if width == 8 else box_convert(values, fmt, "xyxyxyxy")
    corners = xp.reshape(move_points(xp.reshape(corners, (*shape[:-1], 4, 2))), corners.shape)
    return corners if width == 8 else box_convert(corners, "xyxyxyxy", fmt)
