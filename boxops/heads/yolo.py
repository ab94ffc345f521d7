"""The heads of the YOLO families, which have boxes and scores in one array."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack

import numpy as np

from boxops._dispatch import Route, checks, selection
from boxops._dispatch.annotations import Array, ArrayT, Size
from boxops._formulas import coding
from boxops.coding.offsets import MAX_RATIO

from . import evidence, grids, outputs
from .options import Options, Settings
from .outputs import Layout, Output, RawOutput, Result
from .pipeline import FROM_CENTRES, Passing
from .prototypes import Prototypes
from .scores import Scoring
from .traced import passing

CELL_CODING = 1.0, 1.0, 1.0, 1.0, math.log(MAX_RATIO)
LARGEST_CELL_SHIFT = 32  # a YOLOX centre lies within a few cells of its own
# On the background, YOLOv8's scores stay below the first. Classes beside an objectness, and
# keypoints in fractions, are mostly above the second.
LOW_BACKGROUND, HIGH_BACKGROUND = 0.01, 0.05
ABOVE_OBJECTNESS = 20  # a ratio of two columns that noise alone seldom reaches
# Up to the usual threshold, more than this share of a misread output's rows pass.
MANY_PASSING, USUAL_THRESHOLD = 1 / 16, 0.25
_SIGMOIDS = Scoring(hint="is the output transposed, or exported without its sigmoids?")
_CLASSES = Scoring(
    hint="is it transposed? If it has keypoints or mask coefficients, pass num_classes"
)
_YOLOX, _OBB = outputs.signature("yolox", "output"), outputs.signature("yolov8_obb", "output")
_YOLOV5 = outputs.signature("yolov5", "output", optional=("prototypes",))
_YOLOV8 = outputs.signature("yolov8", "output", optional=("prototypes",))


@selection
def yolox(
    output: RawOutput[ArrayT],
    input_size: Size,
    *,
    strides: Sequence[int] = grids.USUAL_STRIDES,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """YOLOX, as it is exported by default. The head's own units are input pixels.

    Args:
        output: `(N, 5 + C)` or `(B, N, 5 + C)`: undecoded boxes, objectness and class
            probabilities. For an export that decodes its boxes, use `yolov5`.
        input_size: (height, width) of the network's input, or one number for a square.
        strides: Of the levels.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> output = np.zeros((3549, 85), np.float32)
        >>> output[1, 4:7] = 1, 0, 0.5
        >>> heads.yolox(output, 416)
        Detections: 1
          label 1   score 0.500  box (4, -4, 12, 4)
    """
    settings = Settings("yolox", **options)
    size, steps = settings.input_size(input_size), grids.whole_strides(strides)

    def decode(route: Route, head: Output) -> Any:
        grids.check_rows(head, size, steps)
        if head.values.shape[2] < 6:
            raise head.error("(N, 5 + C)")
        found = passing(route, settings, _SIGMOIDS, head.columns(5), head.columns(4, 5))
        shifts = found.take(head.columns(0, 4))
        if head.image_count != 0 and _is_decoded(route, head):
            raise ValueError("output holds boxes that are decoded already; use heads.yolov5 for it")
        cells = found.look_up(grids.cells(size, steps, 0.0, 1, "xyxy"))
        return found.finish(found.apply(coding.decode, cells, shifts, constants=CELL_CODING))

    return outputs.run(_YOLOX, decode, output)


def _is_decoded(route: Route, head: Output) -> bool:
    last = head.number(-1, 0)
    if not 0.75 < last < 1.1 or head.number(0, 0) > 0.25:
        return last > LARGEST_CELL_SHIFT
    # In fractions, the centres of the finest level run down the image. Shifts do not.
    sample = evidence.telling(head.viewed(head.values[:1, : head.row_count // 2]).sample(route))
    return len(sample) >= 32 and evidence.share(np.diff(sample[::4, 1]) > 0) > 0.9


@selection
def yolov5(
    output: RawOutput[ArrayT],
    *,
    num_classes: int | None = None,
    prototypes: RawOutput[ArrayT] | None = None,
    prototype_layout: Layout | None = None,
    normalized: bool | None = None,
    class_scores: bool | None = None,
    strides: Sequence[int] | None = None,
    layout: Layout | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """YOLOv5, v6 and v7, and decoded YOLOX. Without `resize`, boxes keep the output's units.

    Args:
        output: `(N, 5 + C + E)` or `(B, N, 5 + C + E)`: cxcywh boxes, objectness, class
            probabilities and further channels, which become `extras`.
        num_classes: C, if there are further channels and no `prototypes`.
        prototypes: A mask model's second output, `(M, h, w)` or `(h, w, M)`. It gives `masks`.
        prototype_layout: The order of those axes, where neither shape nor values tell.
        normalized: Whether the boxes are fractions of the input, as in TFLite exports. By default
            this is told from their size.
        class_scores: Whether the class column of a one-class model counts. YOLOv5 and v7 do not
            train it, so by default it counts only in outputs that look like YOLOv6's or YOLOX's.
        strides: With `resize`, the rows must fit its input at these strides, by default at any
            usual ones. `()` says that the rows are no grid.
        layout: States that this is a dense head, and the order of its axes. By default an output
            that looks transposed, or like final rows, is refused.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> output = np.zeros((25200, 85), np.float32)
        >>> output[9, :7] = 50, 50, 20, 10, 0.8, 0, 0.5
        >>> heads.yolov5(output)
        Detections: 1
          label 1   score 0.400  box (40, 45, 60, 55)
    """
    settings = Settings("yolov5", **options)

    def decode(route: Route, stored: Output, maps: Output | None) -> Any:
        head, end, masks = _dense_head(
            route, settings, stored, 5, num_classes, layout, maps, prototype_layout
        )
        if settings.resizes:
            evidence.check_input_size(head, settings, strides, (3, 1))
        sample = evidence.telling(head.columns(0, end).sample(route))
        if layout is None:
            _refuse_neighbours_of_yolov5(head, settings, sample)
        if end == 6 and class_scores is None:
            evidence.need_values(route, "whether the one class is trained; pass class_scores")
        uses_classes = end > 6 or (
            _trains_one_class(head, settings, sample) if class_scores is None else class_scores
        )
        columns = (
            (head.columns(5, end), head.columns(4, 5)) if uses_classes else (head.columns(4, 5),)
        )
        found = passing(route, settings, _SIGMOIDS, *columns)
        return finish_rows(found, head, None, end, 0, normalized, masks)

    return outputs.run(_YOLOV5, decode, output, prototypes)


def _has_one_anchor_to_a_cell(head: Output, settings: Settings) -> bool | None:
    """Or else three; None if that cannot be told. Three levels have 21 cells to 32 x 32 pixels."""
    if head.row_count % 63:
        return head.row_count % 21 == 0
    if settings.resizes:
        height, width = map(float, settings.resizes[0].input_size)
    elif (width := head.number(-1, 0) + 16) >= 16 + evidence.LARGEST_FRACTION:
        height = head.number(-1, 1) + 16  # the last cell lies in the far corner
    else:
        return None
    return head.row_count < 2 * 21 * height * width / 32**2


def _refuse_neighbours_of_yolov5(head: Output, settings: Settings, sample: Any) -> None:
    way_in = 'If this is right, pass layout="channels_last"'
    if (
        len(sample) >= 16
        and evidence.share(np.minimum(sample[:, 2], sample[:, 3]) < 0) > 0.05
        and abs(sample[:, :2]).max() < 32
    ):
        raise ValueError(
            f"output has negative sizes, so its boxes look undecoded: use heads.yolox or "
            f"heads.yolov5_levels. {way_in}"
        )
    # Classes are trained only where there is an object, so they stay high on the background.
    if (
        len(sample) >= 16
        and _are_mostly_tiny(sample[:, 4:].max(axis=1))
        and _has_one_anchor_to_a_cell(head, settings) is not False
    ):
        raise ValueError(
            "output looks like a transposed one without objectness: use heads.yolov8 with "
            f'layout="channels_last". {way_in}'
        )


def _are_mostly_tiny(values: Any) -> bool:
    return evidence.share(values < 1e-3) > 0.5 and evidence.share(values > 0) >= 0.5


def _trains_one_class(head: Output, settings: Settings, sample: Any) -> bool:
    if len(sample) < 16:
        return False
    if (sample[:, 4] > 0.99).all():
        return True
    verdict = np.ptp(sample[:, 5]) > 0.1 and _has_one_anchor_to_a_cell(head, settings)
    if verdict is None:
        raise ValueError(
            "output has one class, and may be YOLOX's, which trains its column, or YOLOv7's, which "
            "does not; pass resize, or class_scores=True or False"
        )
    return bool(verdict)


@selection
def yolov8(
    output: RawOutput[ArrayT],
    *,
    num_classes: int | None = None,
    keypoint_size: Literal[0, 2, 3] | None = None,
    prototypes: RawOutput[ArrayT] | None = None,
    prototype_layout: Layout | None = None,
    normalized: bool | None = None,
    strides: Sequence[int] | None = None,
    layout: Layout | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """YOLOv8, v9, 11 and 12, with poses or masks. Without `resize`, boxes keep the output's units.

    Args:
        output: `(4 + C + E, N)` or `(B, 4 + C + E, N)`: cxcywh boxes, class probabilities and
            further channels, which become `extras`.
        num_classes: C, if there are further channels and no `prototypes`.
        keypoint_size: 3 or 2 if the further channels are keypoints with or without confidences,
            and 0 if not. By default this is told from their number and their values.
        prototypes: A mask model's second output, `(M, h, w)` or `(h, w, M)`. It gives `masks`.
        prototype_layout: The order of those axes, where neither shape nor values tell.
        normalized: Whether the boxes are fractions of the input, as in TFLite exports. By default
            this is told from their size.
        strides: With `resize`, the rows must fit its input at these strides, by default at any
            usual ones. `()` says that the rows are no grid.
        layout: States that this is a dense head, and the order of its axes. By default an output
            that looks transposed, or like final rows, is refused.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import Resize, heads
        >>> output = np.zeros((84, 8400), np.float32)
        >>> output[:5, 7] = 320, 320, 100, 50, 0.75
        >>> heads.yolov8(output, resize=Resize((720, 1280), 640, "center"))
        Detections: 1
          label 0   score 0.750  box (540, 310, 740, 410)
    """
    settings = Settings("yolov8", **options)

    def decode(route: Route, stored: Output, maps: Output | None) -> Any:
        head, end, masks = _dense_head(
            route, settings, stored, 4, num_classes, layout, maps, prototype_layout
        )
        if settings.resizes:
            evidence.check_input_size(head, settings, strides, (1,))
        found = passing(route, settings, _CLASSES, head.columns(4, end))
        if num_classes is None and found.sees_values and _is_background_high(found, head, end):
            _refuse_other_columns_as_classes(head.columns(0, end).sample(route))
        return finish_rows(found, head, None, end, keypoint_size, normalized, masks)

    return outputs.run(_YOLOV8, decode, output, prototypes)


def _is_background_high(found: Passing, head: Output, end: int) -> bool:
    """A quick test, which spares most outputs the longer look at their sample."""
    passed, (images, rows, _) = len(found.rows), head.values.shape
    if not passed or rows < 32 or end < 6:
        return False
    if passed > MANY_PASSING * rows * images:
        return True
    if found.route.xp is not np and found.settings.score_threshold <= USUAL_THRESHOLD:
        return False  # the rows that passed tell enough, and a look would wait for the device
    # In the far corner, an objectness is all but 0 and its classes are not. Nor are keypoints.
    corner = head.values[0, -1, 4:end].tolist()
    first, best = (corner[0] - head.zero) * head.scale, (max(corner) - head.zero) * head.scale
    return best > HIGH_BACKGROUND or best > max(LOW_BACKGROUND, ABOVE_OBJECTNESS * first)


def _refuse_other_columns_as_classes(sample: Any) -> None:
    first, rest = sample[:, 4], sample[:, 5:]
    if len(sample) < 32 or evidence.share(rest.max(axis=1) > HIGH_BACKGROUND) <= 0.5:
        return
    # In fractions, keypoints pass for probabilities. Unlike those, they follow the box.
    means = rest.mean(axis=0)
    centres, channels = sample[:, 0] - sample[:, 0].mean(), rest - means
    lengths = np.linalg.norm(centres) * np.linalg.norm(channels, axis=0)
    if ((centres @ channels > 0.8 * lengths) & (means > HIGH_BACKGROUND)).any():
        raise ValueError(
            "output has channels that follow the boxes, as keypoints do; pass num_classes"
        )
    # Beside an objectness, the common classes stay high on the background.
    stays_high = evidence.share(rest[:, means.argmax()] > LOW_BACKGROUND) > 0.8
    if np.median(first) < LOW_BACKGROUND and (stays_high or means.max() > 6 * np.median(means)):
        raise ValueError(
            "output looks as if it has an objectness before its classes: use heads.yolov5. If it "
            "has none, pass num_classes"
        )


@selection
def yolov8_obb(
    output: RawOutput[ArrayT],
    *,
    num_classes: int | None = None,
    normalized: bool | None = None,
    strides: Sequence[int] | None = None,
    layout: Layout | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """YOLOv8-OBB and YOLO11-OBB. NMS compares the rotated boxes exactly, and none is clipped.

    Args:
        output: `(4 + C + 1, N)` or `(B, 4 + C + 1, N)`: cxcywh boxes, class probabilities and
            clockwise radians.
        num_classes: If given, C is checked against it.
        normalized: Whether the boxes are fractions of the input, as in TFLite exports. By default
            this is told from their size.
        strides: With `resize`, the rows must fit its input at these strides, by default at any
            usual ones. `()` says that the rows are no grid.
        layout: States that this is a dense head, and the order of its axes. By default an output
            that looks transposed, or like final rows, is refused.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch, with cxcywhr boxes in counter-clockwise
        degrees.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> output = np.zeros((6, 8400), np.float32)
        >>> output[:, 7] = 50, 50, 20, 10, 0.75, np.pi / 4
        >>> heads.yolov8_obb(output)
        Detections: 1
          label 0   score 0.750  box (50, 50, 20, 10, -45)
    """
    settings = Settings("yolov8_obb", **options)

    def decode(route: Route, stored: Output) -> Any:
        channels = None if num_classes is None else 5 + checks.count("num_classes", num_classes, 1)
        head = evidence.dense_rows(route, stored, "channels_first", layout, channels)
        if head.values.shape[2] < 6 or channels not in (None, head.values.shape[2]):
            raise stored.error(f"(4 + {num_classes or 'C'} + 1, N)")
        evidence.check_input_size(head, settings, strides, (1,))
        angles = head.columns(-1).sample(route) if num_classes is None else np.empty(0)
        if len(angles) >= 32 and angles.min() >= 0 and _are_mostly_tiny(angles):
            raise ValueError(
                "the last channel of output looks like a class and not an angle: use heads.yolov8. "
                "If it is the angle, pass num_classes"
            )
        return finish_rotated(
            passing(route, settings, _SIGMOIDS, head.columns(4, -1)), head, normalized
        )

    return outputs.run(_OBB, decode, output)


def _dense_head(
    route: Route,
    settings: Settings,
    stored: Output,
    start: int,
    num_classes: int | None,
    layout: str | None,
    maps: Output | None,
    maps_layout: str | None,
) -> tuple[Output, int, Prototypes | None]:
    """The output with a row for each anchor, the end of its classes, and its prototypes."""
    end = None if num_classes is None else start + checks.count("num_classes", num_classes, 1)
    head = evidence.dense_rows(
        route, stored, "channels_first" if start == 4 else "channels_last", layout, end
    )
    width = head.values.shape[2]
    if width <= start:
        raise stored.error("(4 + C, N)" if start == 4 else "(N, 5 + C)", "; is it transposed?")
    if end and end > width:
        raise ValueError(
            f"num_classes is {num_classes}, but {head.name} has room for {width - start}"
        )
    if maps is None:
        return head, end or width, None
    counts = range(width - end, width - end + 1) if end else range(1, width - start)
    masks = Prototypes(maps, head, counts, settings, maps_layout, is_dense=True)
    return head, width - masks.count, masks


def finish_rows(
    found: Passing,
    head: Output,
    to_xyxy: Callable[[Array], Array] | None,
    end: int,
    keypoint_size: int | None,
    normalized: bool | None,
    masks: Prototypes | None,
) -> Any:
    """Finish rows that start with a box, and from `end` on hold keypoints or mask coefficients.

    Without `to_xyxy` the boxes are cxcywh.
    """
    columns = head.columns(0, 4)
    given = found.take(columns)
    normalized = bool(masks or found.settings.resizes) and evidence.in_fractions(
        found, columns, given, normalized
    )
    boxes = to_xyxy(given) if to_xyxy else found.apply(FROM_CENTRES, given)
    if end == head.values.shape[2]:
        return found.finish(boxes, None, None, normalized)
    further, keypoints, in_pixels = head.columns(end), None, False
    extras = found.take(further)
    if keypoint_size is None:
        keypoint_size = 0 if masks else evidence.keypoint_size_of(found, further, extras)
    if keypoint_size:
        keypoints = evidence.as_points(head.name, extras, keypoint_size)
        if normalized is not False:  # some TFLite exports divide only the boxes by the input's size
            in_pixels = evidence.lack_pixels(found, further, extras, keypoint_size) ^ True
    return found.finish(
        boxes, keypoints, extras, normalized, pixel_keypoints=in_pixels, prototypes=masks
    )


def finish_rotated(found: Passing, head: Output, normalized: bool | None) -> Any:
    """Finish rows that start with cxcywh and end with an angle."""
    columns, settings, xp = head.columns(0, 4), found.settings, found.route.xp
    sized = found.take(columns)
    fractions = bool(settings.resizes) and evidence.in_fractions(found, columns, sized, normalized)
    if fractions is not False:
        # As in ultralytics, a size is scaled along its own axis, however the box is turned.
        sizes = np.array([each.input_size[::-1] * 2 for each in settings.resizes])
        if len(sizes) > 1:
            settings.resize_of_each(head.image_count)
            sizes = sizes.repeat(found.counts(), axis=0)
        scaled = sized * xp.asarray(sizes, dtype=sized.dtype, device=getattr(sized, "device", None))
        sized = scaled if fractions is True else xp.where(fractions, scaled, sized)
    return found.finish(with_angles(xp, sized, found.take(head.columns(-1))))


def with_angles(xp: Any, sized: Array, radians: Array) -> Array:
    """cxcywhr, from cxcywh and a column of ultralytics' angles."""
    return xp.concat([sized, 0.0 - radians * (180 / math.pi)], axis=1)
