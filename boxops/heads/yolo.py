"""The heads of the YOLO families, which have boxes and scores in one array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

from boxops import _formulas as formulas
from boxops._dispatch import Route, checks, selection
from boxops._dispatch.annotations import Array, ArrayLike
from boxops.coding import offsets as coding

from . import grids, layouts
from .options import Options, Settings
from .outputs import Head, Output, enter
from .pipeline import FROM_CENTRES, Result, Selection
from .scoring import Scoring

_CELL_CODING = 1.0, 1.0, 1.0, 1.0, math.log(coding.MAX_RATIO)
_NO_SIGMOID = "is the output transposed, or exported without its sigmoids?"

LARGEST_CELL_SHIFT = 32  # a YOLOX centre lies within a few cells of its own


@selection
def yolox(
    output: Head,
    input_size: ArrayLike[Any],
    *,
    strides: Sequence[int] = grids.USUAL_STRIDES,
    **options: Unpack[Options],
) -> Result:
    """YOLOX, as exported by default: `(N, 5 + C)` with undecoded boxes, objectness and classes.

    `input_size` is (height, width), or one number. The head's own units are input pixels.
    """
    size, strides, settings = (
        checks.pixel_size("input_size", input_size),
        grids.whole_strides(strides),
        Settings(**options),
    )
    settings.require_input_size(size)
    route, (head,) = enter(output=output)
    grids.check_rows(head, size, strides)
    with route.in_scope():
        found = _with_objectness(route, head, settings)
        if len(head.values) and head.number(0, -1, 0) > LARGEST_CELL_SHIFT:
            raise ValueError("output holds boxes that are decoded already; use heads.yolov5 for it")
        cells = grids.cells_of(found, size, strides, 0.0, 1, "xyxy")
        return found.finish(
            found.apply(
                formulas.coding.decode,
                cells,
                found.take(head.columns(0, 4)),
                constants=_CELL_CODING,
            )
        )


@selection
def yolov5(
    output: Head,
    *,
    num_classes: int | None = None,
    normalized: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """YOLOv5 and v7: `(N, 5 + C)` with cxcywh boxes, objectness and classes.

    Columns past `num_classes` become `extras`. For `normalized`, see `yolov8`.
    """
    settings = Settings(**options)
    route, (head,) = enter(output=output)
    layouts.refuse_transposed(head, "(N, 5 + C)", num_classes)
    end = None if num_classes is None else layouts.classes_end(head, 5, num_classes)
    with route.in_scope():
        found = _with_objectness(route, head.columns(0, end), settings)
        boxes = found.apply(FROM_CENTRES, found.take(head.columns(0, 4)))
        return found.finish(
            boxes,
            None,
            _extras(found, head, end),
            layouts.in_fractions(found, head, boxes, normalized),
        )


@selection
def yolov8(
    output: Head,
    *,
    num_classes: int | None = None,
    keypoint_size: int | None = None,
    normalized: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """YOLOv8 and YOLO11: `(4 + C + extra, N)` with cxcywh boxes, classes and no objectness.

    Args:
        num_classes: C, if further channels follow. They become `extras`.
        keypoint_size: 2 or 3 if those channels are keypoints, and 0 if not. By default they are
            taken as (x, y, confidence) when their number divides by 3: a pose model's 51 does, and
            a mask model's 32 does not.
        normalized: Whether coordinates are fractions of the input, as in TFLite exports. By default
            this is told from their size. It matters only with `resize`.
    """
    settings = Settings(**options)
    route, (stored,) = enter(output=output)
    head = stored.viewed(stored.values.swapaxes(1, 2))
    layouts.refuse_transposed(head, "(4 + C, N)", num_classes, stored)
    end = None if num_classes is None else layouts.classes_end(head, 4, num_classes)
    hint = "is it transposed? If it has keypoints or mask coefficients, pass num_classes"
    with route.in_scope():
        found = Selection(route, Scoring(head.columns(4, end), hint=hint), settings)
        boxes, extras = (
            found.apply(FROM_CENTRES, found.take(head.columns(0, 4))),
            _extras(found, head, end),
        )
        keypoints = None
        if extras is not None:
            if keypoint_size is None:
                keypoint_size = 0 if extras.shape[1] % 3 else 3
            keypoints = (
                layouts.as_points("output", extras, keypoint_size) if keypoint_size else None
            )
        return found.finish(
            boxes, keypoints, extras, layouts.in_fractions(found, head, boxes, normalized)
        )


@selection
def yolov8_obb(
    output: Head,
    *,
    num_classes: int | None = None,
    normalized: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """YOLOv8-OBB and YOLO11-OBB: `(4 + C + 1, N)` with cxcywh, classes and clockwise radians.

    The boxes of the result are cxcywhr, in counter-clockwise degrees, and are never clipped. NMS
    compares them exactly. For `normalized`, see `yolov8`.
    """
    settings = Settings(**options)
    route, (stored,) = enter(output=output)
    head = stored.viewed(stored.values.swapaxes(1, 2))
    layouts.refuse_transposed(head, "(4 + C + 1, N)", num_classes, stored)
    classes = head.values.shape[2] - 5
    if classes < 1 or num_classes not in (None, classes):
        raise stored.error(f"(4 + {num_classes or 'C'} + 1, N)")
    with route.in_scope():
        found = Selection(route, Scoring(head.columns(4, -1), hint=_NO_SIGMOID), settings)
        sized = found.take(head.columns(0, 4))
        if layouts.in_fractions(found, head, sized, normalized) and settings.resize is not None:
            sized = sized * found.input_sizes(sized)  # as sizes, not as turned sides
        return found.finish(with_angles(route, sized, found.take(head.columns(-1))))


def with_angles(route: Route, sized: Array, radians: Array) -> Array:
    """cxcywhr, from cxcywh and a column of ultralytics' angles."""
    return route.xp.concat([sized, 0.0 - radians * (180 / math.pi)], axis=1)


def _with_objectness(route: Route, head: Output, settings: Settings) -> Selection:
    if head.values.shape[2] < 6:
        raise head.error("(N, 5 + C)")
    return Selection(
        route, Scoring(head.columns(5), head.columns(4, 5), hint=_NO_SIGMOID), settings
    )


def _extras(found: Selection, head: Output, end: int | None) -> Array | None:
    return None if end in (None, head.values.shape[2]) else found.take(head.columns(end or 0))
