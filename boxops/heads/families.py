"""One function for each family of detectors."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack

from .. import _checks, coding
from .._arrays import Array, ArrayLike, Route, over_images
from .._formulas.activations import distribution_mean
from . import grids, layouts
from .options import Options, Settings
from .outputs import Output, Quantized, enter
from .pipeline import Selection
from .scoring import Scoring

Head: TypeAlias = ArrayLike | Quantized
Result: TypeAlias = Any  # `Detections`, or a list of them for a batch

_FROM_CENTRES = "cxcywh_to_xyxy"
_CELL_CODING = 1.0, 1.0, 1.0, 1.0, math.log(coding.MAX_RATIO)
_NO_SIGMOID = "is the output transposed, or exported without its sigmoids?"

LARGEST_CELL_SHIFT = 32  # a YOLOX centre lies within a few cells of its own

_head = functools.partial(over_images, listed=True, resize=1)


@_head(output=3)
def yolox(
    output: Head,
    input_size: ArrayLike,
    *,
    strides: Sequence[int] = grids.USUAL_STRIDES,
    **options: Unpack[Options],
) -> Result:
    """YOLOX, as exported by default: `(N, 5 + C)` with undecoded boxes, objectness and classes.

    `input_size` is (height, width), or one number. The head's own units are input pixels.
    """
    size, strides, settings = (
        _checks.pixel_size("input_size", input_size),
        grids.whole_strides(strides),
        Settings(**options),
    )
    settings.require_input_size(size)
    route, (head,) = enter(output=output)
    grids.check_rows(head, size, strides)
    with route.scope():
        found = _with_objectness(route, head, settings)
        if len(head.values) and head.number(0, -1, 0) > LARGEST_CELL_SHIFT:
            raise ValueError("output holds boxes that are decoded already; use heads.yolov5 for it")
        cells = grids.cells_of(found, size, strides, 0.0, 1, "xyxy")
        return found.finish(
            found.apply("decode", cells, found.take(head.columns(0, 4)), constants=_CELL_CODING)
        )


@_head(output=3)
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
    with route.scope():
        found = _with_objectness(route, head.columns(0, end), settings)
        boxes = found.apply(_FROM_CENTRES, found.take(head.columns(0, 4)))
        return found.finish(
            boxes,
            None,
            _extras(found, head, end),
            layouts.in_fractions(found, head, boxes, normalized),
        )


@_head(output=3)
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
    with route.scope():
        found = Selection(route, Scoring(head.columns(4, end), hint=hint), settings)
        boxes, extras = (
            found.apply(_FROM_CENTRES, found.take(head.columns(0, 4))),
            _extras(found, head, end),
        )
        keypoints = None
        if extras is not None:
            if keypoint_size is None:
                keypoint_size = 0 if extras.shape[1] % 3 else 3
            keypoints = _points("output", extras, keypoint_size) if keypoint_size else None
        return found.finish(
            boxes, keypoints, extras, layouts.in_fractions(found, head, boxes, normalized)
        )


@_head(output=3)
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
    with route.scope():
        found = Selection(route, Scoring(head.columns(4, -1), hint=_NO_SIGMOID), settings)
        sized = found.take(head.columns(0, 4))
        if layouts.in_fractions(found, head, sized, normalized) and settings.resize is not None:
            sized = sized * found.input_sizes(sized)  # as sizes, not as turned sides
        return found.finish(with_angles(route, sized, found.take(head.columns(-1))))


@_head(offsets=3, scores=3, landmarks=3)
def ssd(
    offsets: Head,
    scores: Head,
    anchors: ArrayLike,
    *,
    activation: str | None = None,
    background: int | None = 0,
    weights: Sequence[float] = coding.SSD_WEIGHTS,
    offset_order: str = "xy",
    landmarks: Head | None = None,
    max_ratio: float = coding.MAX_RATIO,
    normalized: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """SSD and its kin, such as RetinaNet (`background=None`), UltraFace and RetinaFace.

    Args:
        offsets: `(N, 4)`, as `encode_boxes` makes them with `weights` and `max_ratio`.
        scores: `(N, 1 + C)`.
        anchors: `(N, 4)` or `(1, N, 4)` as xyxy. Theirs are the head's own units.
        activation: What turns the scores into probabilities: "softmax", "sigmoid" or None.
        background: The column that is no class: 0, -1 or None.
        offset_order: "xy" for (dx, dy, dw, dh), or "yx" for TensorFlow's (dy, dx, dh, dw).
        landmarks: `(N, 2P)` shifts of points from the anchor's centre, which become `keypoints`.
        normalized: Whether the anchors are fractions of the input. By default this is told from
            their size. It matters only with `resize`.
    """
    constants, settings = coding.decoding(weights, max_ratio), Settings(**options)
    _checks.choice("offset_order", offset_order, ("xy", "yx"))
    more = {} if landmarks is None else {"landmarks": landmarks}
    route, (logits, shifts, priors, *marks) = enter(
        scores=scores, offsets=offsets, anchors=_as_floats(anchors), **more
    )
    priors = layouts.shared_anchors(priors, logits)
    with route.scope():
        found = Selection(route, Scoring(logits, None, activation, background), settings)
        cells, codes = (
            found.take(priors, 4),
            found.take(layouts.own_to_each_image(shifts, logits), 4),
        )
        if (cells[:, :2] > cells[:, 2:]).any():
            raise ValueError(
                "anchors must be xyxy, but some are inverted; convert cxcywh with box_convert"
            )
        codes = codes[:, [1, 0, 3, 2]] if offset_order == "yx" else codes
        boxes, keypoints = found.apply("decode", cells, codes, constants=constants), None
        if marks:
            x, y, width, height = found.apply("xyxy_to_cxcywh", cells).T[..., None]
            steps = _points("landmarks", found.take(marks[0]), 2)
            xs, ys = (
                x + steps[..., 0] / constants[0] * width,
                y + steps[..., 1] / constants[1] * height,
            )
            keypoints = route.xp.stack([xs, ys], axis=-1)
        return found.finish(
            boxes, keypoints, None, layouts.in_fractions(found, priors, cells, normalized)
        )


@_head(output=3, logits=2)
def blazeface(
    output: Head,
    logits: Head,
    anchors: ArrayLike,
    input_size: ArrayLike,
    **options: Unpack[Options],
) -> Result:
    """MediaPipe's BlazeFace, with keypoints, and overlapping faces merged as in `weighted_nms`.

    The thresholds default to MediaPipe's: 0.5 for scores and 0.3 for IoU. The head's own units are
    input pixels.

    Args:
        output: `(N, 4 + 2P)`: the centre's shift, the size, and the keypoints' shifts.
        logits: `(N,)` or `(N, 1)`.
        anchors: `(N, 2)` centres in fractions of the input. Further columns are not used.
    """
    size = _checks.pixel_size("input_size", input_size)
    options.setdefault("score_threshold", 0.5)
    options.setdefault("iou_threshold", 0.3)
    settings = Settings(**options)
    settings.require_input_size(size)
    route, (head, scores, priors) = enter(output=output, logits=logits, anchors=_as_floats(anchors))
    priors, xp = layouts.shared_anchors(priors, scores), route.xp
    with route.scope():
        found = Selection(route, Scoring(scores, None, "sigmoid"), settings)
        centres, rows = (
            found.take(priors.columns(0, 2), 2),
            found.take(layouts.own_to_each_image(head, scores)),
        )
        if layouts.has_pixels(centres):
            raise ValueError(
                "anchors must be centres in fractions of the input, but look like pixels"
            )
        if rows.shape[1] < 4:
            raise head.error("(N, 4 + 2P)")
        origins = xp.stack([centres[:, 0] * size[1], centres[:, 1] * size[0]], axis=-1)
        boxes = found.apply(_FROM_CENTRES, xp.concat([origins + rows[:, :2], rows[:, 2:4]], axis=1))
        return found.finish(boxes, origins[:, None] + _points("output", rows[:, 4:], 2), merge=True)


@_head(distances=3, scores=3, centerness=2, keypoints=3)
def fcos(
    distances: Head,
    scores: Head,
    input_size: ArrayLike,
    *,
    strides: Sequence[int] = grids.USUAL_STRIDES,
    offset: float = 0.5,
    anchors_per_cell: int = 1,
    activation: str | None = None,
    centerness: Head | None = None,
    keypoints: Head | None = None,
    **options: Unpack[Options],
) -> Result:
    """Heads that give the distances from a point to a box's sides: FCOS, NanoDet, SCRFD.

    Rows go level by level, then row by row. The head's own units are input pixels.

    Args:
        distances: `(N, 4)` to the left, top, right and bottom, in strides; or `(N, 4 * bins)`,
            the logits of each distance's distribution over 0, 1, ... (DFL).
        scores: `(N, C)`, probabilities unless an `activation` is given.
        offset: Where in its cell a point lies. SCRFD and NanoDet-Plus have 0.
        anchors_per_cell: SCRFD has 2.
        centerness: `(N,)`, a factor of the scores, under the same activation.
        keypoints: `(N, 2P)` shifts from the point, in strides.
    """
    size, strides, settings = (
        _checks.pixel_size("input_size", input_size),
        grids.whole_strides(strides),
        Settings(**options),
    )
    layout = (
        size,
        strides,
        _checks.number("offset", offset, 0, 1),
        _checks.count("anchors_per_cell", anchors_per_cell, 1),
    )
    settings.require_input_size(size)
    more = {
        name: each
        for name, each in (("centerness", centerness), ("keypoints", keypoints))
        if each is not None
    }
    route, (logits, sides, *rest) = enter(scores=scores, distances=distances, **more)
    named, xp = dict(zip(more, rest, strict=True)), route.xp
    grids.check_rows(logits, size, strides, layout[3])
    with route.scope():
        found = Selection(route, Scoring(logits, named.get("centerness"), activation), settings)
        cells, reach = (
            grids.cells_of(found, *layout, "cxcywh"),
            found.take(layouts.own_to_each_image(sides, logits)),
        )
        bins, left_over = divmod(reach.shape[1], 4)
        if left_over or not bins:
            raise sides.error("(N, 4) or (N, 4 * bins)")
        if bins > 1:
            reach = distribution_mean(xp, reach)
        points = None
        if keypoints is not None:
            points = (
                cells[:, None, :2]
                + _points("keypoints", found.take(named["keypoints"]), 2) * cells[:, None, 2:]
            )
        return found.finish(found.apply("decode_distances", cells, reach), points)


@_head(logits=3, boxes=3)
def detr(
    logits: Head, boxes: Head, *, activation: str | None = "softmax", **options: Unpack[Options]
) -> Result:
    """DETR, which needs no NMS: `(N, C + 1)` logits with "no object" last, and `(N, 4)` cxcywh.

    For Deformable DETR and RT-DETR, whose `(N, C)` logits have no such column, pass
    `activation="sigmoid"`, or None if the export has applied it. The head's own units are fractions
    of the input.
    """
    background = (
        -1
        if _checks.choice("activation", activation, ("softmax", "sigmoid", None)) == "softmax"
        else None
    )
    options.setdefault("iou_threshold", None)
    settings = Settings(**options)
    route, (scores, centred) = enter(logits=logits, boxes=boxes)
    with route.scope():
        found = Selection(route, Scoring(scores, None, activation, background), settings)
        rows = found.take(layouts.own_to_each_image(centred, scores), 4)
        if layouts.has_pixels(rows):
            raise ValueError("boxes must be cxcywh in fractions of the input, but look like pixels")
        return found.finish(found.apply(_FROM_CENTRES, rows), normalized=True)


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


def _points(name: str, flat: Array, size: int) -> Array:
    if size not in (2, 3) or flat.shape[1] % size:
        raise ValueError(
            f"{name} has {flat.shape[1]} numbers for keypoints, which are not groups of {size}"
        )
    return flat.reshape(len(flat), flat.shape[1] // size, size)


def _as_floats(anchors: ArrayLike) -> Head:
    """Whole-number anchors are plain pixels, not a quantised output."""
    return anchors if isinstance(anchors, Quantized) else Quantized(anchors, 1.0, 0.0)
