"""Face detectors, all with keypoints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

from boxops._dispatch import Route, selection
from boxops._dispatch.annotations import ArrayT, Size
from boxops._formulas import coding

from . import evidence, grids
from .fcos import finish_distances, shifted_points
from .levels import Pyramid, listed, run_on_levels
from .options import Options, Settings
from .outputs import Output, RawOutput, Result, as_floats, run, shape_of, signature
from .pipeline import FROM_CENTRES
from .scores import Scoring
from .ssd import check_anchor_count
from .traced import passing
from .yolo import CELL_CODING

_BLAZEFACE = signature("blazeface", "output", "logits", "anchors")
_SIGMOID = Scoring("sigmoid")
_PROBABILITIES = Scoring(hint="is the model exported without its sigmoids?")


@selection
def blazeface(
    output: RawOutput[ArrayT],
    logits: RawOutput[ArrayT],
    anchors: RawOutput[ArrayT],
    input_size: Size,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """MediaPipe's BlazeFace, with overlapping faces merged as in `weighted_nms`.

    The thresholds default to MediaPipe's: 0.5 for scores and 0.3 for IoU. The head's own units are
    input pixels.

    Args:
        output: `(N, 4 + 2P)` or `(B, N, 4 + 2P)`: the centre's shift, the size, and the keypoints'
            shifts.
        logits: `(N,)` or `(N, 1)`, with the same batch axis.
        anchors: `(N, 2)` centres in fractions of the input. Further columns are not used.
        input_size: (height, width) of the network's input, or one number for a square.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> from boxops import heads
        >>> heads.blazeface([[0.0, 0, 20, 20, -4, -2]], [3.0], [[0.5, 0.5]], 128).keypoints.tolist()
        [[[60.0, 62.0]]]
    """
    settings = Settings("blazeface", **{"score_threshold": 0.5, "iou_threshold": 0.3, **options})
    height, width = settings.input_size(input_size)

    def decode(route: Route, head: Output, scores: Output, priors: Output) -> Any:
        check_anchor_count(priors, scores)
        found, xp, priors = (
            passing(route, settings, _SIGMOID, scores),
            route.xp,
            priors.columns(0, 2),
        )
        centres, rows = found.take(priors, 2, shared=True), found.take(head)
        if evidence.has_pixels(evidence.sample_with(found, priors, centres)):
            raise ValueError(
                "anchors must be centres in fractions of the input, but look like pixels"
            )
        if rows.shape[1] < 4:
            raise head.error("(N, 4 + 2P)")
        origins = xp.stack([centres[:, 0] * width, centres[:, 1] * height], axis=-1)
        boxes = found.apply(FROM_CENTRES, xp.concat([origins + rows[:, :2], rows[:, 2:4]], axis=1))
        return found.finish(
            boxes, origins[:, None] + evidence.as_points("output", rows[:, 4:], 2), merge=True
        )

    return run(_BLAZEFACE, decode, output, logits, as_floats(anchors))


@selection
def scrfd(
    outputs: Sequence[RawOutput[ArrayT]], input_size: Size, **options: Unpack[Options]
) -> Result[ArrayT]:
    """InsightFace's SCRFD. The head's own units are input pixels, and its `resize` is "top_left".

    The thresholds default to InsightFace's: 0.5 for scores and 0.4 for IoU. Its NMS adds 1 to
    each side, and this one does not.

    Args:
        outputs: The runtime's list, in any order: for each of three or five levels the scores
            `(N, 1)`, the distances `(N, 4)` and perhaps the keypoints `(N, 10)`, with or without
            a batch axis.
        input_size: (height, width) of the network's input, or one number for a square.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> outputs = [np.full((n, k), k // 4.0) for k in (1, 4) for n in (128, 32, 8)]
        >>> outputs[0][19] = 0.75
        >>> heads.scrfd(outputs, 64)
        Detections: 1
          label 0   score 0.750  box (0, 0, 16, 16)
    """
    settings = Settings("scrfd", **{"score_threshold": 0.5, "iou_threshold": 0.4, **options})
    size, (scores, distances, keypoints) = (
        settings.input_size(input_size),
        _by_width(outputs, "SCRFD", 1),
    )
    per_cell = 2 if len(scores) == 3 else 1

    def decode(route: Route, steps: tuple[int, ...], *read: Any) -> Any:
        found = passing(route, settings, _PROBABILITIES, read[0])
        return finish_distances(
            found, grids.cells(size, steps, 0.0, per_cell, "cxcywh"), read[1], read[2]
        )

    given = {"scores": scores, "distances": distances, "keypoints": keypoints or None}
    return run_on_levels("scrfd", decode, Pyramid(size, None, per_cell), given)


@selection
def yunet(
    outputs: Sequence[RawOutput[ArrayT]], input_size: Size, **options: Unpack[Options]
) -> Result[ArrayT]:
    """YuNet from 2023 on, as OpenCV's FaceDetectorYN reads it. Its own units are input pixels.

    The thresholds default to OpenCV's: 0.9 for scores and 0.3 for IoU. Its NMS rounds boxes to
    whole pixels, and this one does not.

    Args:
        outputs: The runtime's list, in any order: for each of three levels "cls" `(N, 1)`, "obj"
            `(N, 1)`, "bbox" `(N, 4)` and "kps" `(N, 10)`, with or without a batch axis.
        input_size: (height, width) of the network's input, or one number for a square.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> outputs = [np.zeros((n, k)) for k in (1, 1, 4, 10) for n in (64, 16, 4)]
        >>> outputs[0][9], outputs[3][9] = 1, 0.9025
        >>> heads.yunet(outputs, 64)
        Detections: 1
          label 0   score 0.950  box (4, 4, 12, 12)
    """
    settings = Settings("yunet", **{"score_threshold": 0.9, "iou_threshold": 0.3, **options})
    size, (both, boxes, keypoints) = settings.input_size(input_size), _by_width(outputs, "YuNet", 2)

    def decode(
        route: Route, steps: tuple[int, ...], scores: Any, objectness: Any, shifts: Any, marks: Any
    ) -> Any:
        found = passing(
            route, settings, _PROBABILITIES._replace(square_root=True), scores, objectness
        )
        cells, points = (
            found.look_up(grids.cells(size, steps, 0.0, 1, fmt)) for fmt in ("xyxy", "cxcywh")
        )
        boxes = found.apply(coding.decode, cells, found.take(shifts, 4), constants=CELL_CODING)
        return found.finish(boxes, shifted_points(found, points, marks))

    # The score is a product, so it does not matter which of a level's two factors is which.
    both.sort(key=lambda each: math.prod(shape_of(each)))
    given = {"cls": both[::2], "obj": both[1::2], "bbox": boxes, "kps": keypoints or None}
    return run_on_levels("yunet", decode, Pyramid(size, None), given)


def _by_width(outputs: Any, model: str, scores_per_level: int) -> list[list[Any]]:
    """The scores, the boxes and the keypoints among a runtime's outputs."""
    given = listed("outputs", outputs)
    groups = [[each for each in given if shape_of(each)[-1:] == (width,)] for width in (1, 4, 10)]
    counts, count = [*map(len, groups)], len(groups[1])
    if (
        not count
        or sum(counts) != len(given)
        or counts[0] != scores_per_level * count
        or counts[2] not in (0, count)
    ):
        raise ValueError(
            f"outputs must be {model}'s: for each level {scores_per_level} of width 1, one "
            f"of width 4 and perhaps one of width 10; got {[*map(shape_of, given)]}"
        )
    return groups
