"""The head of models that end in final rows of box, score and class."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, Unpack

import numpy as np

from boxops._dispatch import Route, checks, selection
from boxops._dispatch.annotations import Array, ArrayT
from boxops._formulas.formats import CONVERSIONS

from . import evidence, outputs
from .options import Options, Settings
from .outputs import Layout, Output, RawOutput, Result
from .pipeline import FROM_CENTRES, Passing
from .prototypes import Prototypes
from .scores import Scoring
from .traced import passing
from .yolo import finish_rotated, finish_rows

_END_TO_END = outputs.signature("end_to_end", "output", optional=("prototypes",))
_NOT_FINAL = "is it a dense head? See heads.yolov8 and heads.yolov5"
_SCORES = Scoring(hint=_NOT_FINAL)
INVERTED_CENTRES = 0.25  # of cxcywh boxes, more than this share read as inverted corners
FEW_ROWS = 20  # so few cxcywh boxes may all happen to read as corners


@selection
def end_to_end(
    output: RawOutput[ArrayT],
    *,
    fmt: Literal["xyxy", "cxcywh", "cxcywhr"] | None = None,
    keypoint_size: Literal[0, 2, 3] | None = None,
    prototypes: RawOutput[ArrayT] | None = None,
    prototype_layout: Layout | None = None,
    normalized: bool | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """Final rows, as from YOLOv10, YOLO26, `nms=True` exports and ultralytics' RT-DETR.

    There is no NMS unless you pass `iou_threshold`. Rows of score 0 are padding. Without `resize`,
    boxes keep the output's units.

    Args:
        output: `(N, 6 + E)` or `(B, N, 6 + E)`: box, score, class and further columns, which
            become `extras`.
        fmt: "xyxy"; "cxcywh", as RT-DETR has it; or "cxcywhr" for the seven columns of an OBB
            model, which end in clockwise radians. By default this is told from all the rows.
        keypoint_size: 3 or 2 if the further channels are keypoints with or without confidences,
            and 0 if not. By default this is told from their number and their values.
        prototypes: A mask model's second output, `(M, h, w)` or `(h, w, M)`. It gives `masks`.
        prototype_layout: The order of those axes, where neither shape nor values tell.
        normalized: Whether the boxes are fractions of the input, as in TFLite exports. By default
            this is told from their size.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch. Rotated boxes are as `yolov8_obb` gives them.

    Example:
        >>> from boxops import heads
        >>> heads.end_to_end([[100, 200, 300, 400, 0.9, 1], [0, 0, 0, 0, 0, 0]])
        Detections: 1
          label 1   score 0.900  box (100, 200, 300, 400)
    """
    checks.choice("fmt", fmt, (None, "xyxy", "cxcywh", "cxcywhr"))
    settings = Settings("end_to_end", **{"iou_threshold": None, **options})
    settings.score_threshold = max(settings.score_threshold, 0.0)

    def decode(route: Route, head: Output, maps: Output | None) -> Any:
        if not head.values.shape[1] and head.values.shape[2] == 4:  # `[]`
            head = head.viewed(head.values.reshape(1, 0, 6))
        width = head.values.shape[2]
        if width < 6 or (fmt == "cxcywhr" and width != 7):
            raise head.error("(N, 7)" if fmt == "cxcywhr" else "(N, 6 + E)", f"; {_NOT_FINAL}")
        found = passing(route, settings, _SCORES, head.columns(4, 5), None, head.columns(5, 6))
        rows = head.columns(0, 6).on_host()
        _check_classes(head, rows[..., 5][rows[..., 4] > 0])
        if fmt == "cxcywhr" or (fmt is None and width == 7 and maps is None):
            if fmt is None and (abs(head.columns(6).on_host()[rows[..., 4] > 0]) > math.tau).any():
                raise ValueError(
                    "the seventh column of output is no angle in radians; if it is something else, "
                    'pass fmt="xyxy"'
                )
            return finish_rotated(found, head, normalized)
        masks = (
            None
            if maps is None
            else Prototypes(
                maps, head, range(width - 6, width - 5), settings, prototype_layout, is_dense=False
            )
        )
        if fmt is None and not found.sees_values:
            to_xyxy = functools.partial(_corners_in_graph, found)
        else:
            formula = CONVERSIONS[fmt or _format_of(rows.reshape(-1, 6)), "xyxy"]
            to_xyxy = functools.partial(found.apply, formula)
        return finish_rows(found, head, to_xyxy, 6, keypoint_size, normalized, masks)

    return outputs.run(_END_TO_END, decode, output, prototypes)


def _check_classes(head: Output, classes: Any) -> None:
    slack = head.scale / 2 if head.scale < 1 else 0  # of a quantised class
    bad = ~((abs(classes - classes.round()) <= slack) & (classes > -0.5) & (classes < 2**31))
    if bad.any():
        raise ValueError(
            f"{head.name} has the class {classes[bad][0]:g} in its sixth column; {_NOT_FINAL}"
        )


def _format_of(rows: Any) -> str:
    """RT-DETR's rows are cxcywh in fractions and never padded. All others are corners."""
    boxes = evidence.telling(rows[:, :4])
    inverted = evidence.share(evidence.are_inverted(boxes))
    if evidence.has_pixels(boxes):
        if inverted < 0.5:
            return "xyxy"
    elif inverted > INVERTED_CENTRES:
        return "cxcywh"
    elif inverted < 0.05 and (
        len(boxes) < len(rows) or not len(rows) or len(np.unique(boxes[:, 0])) >= FEW_ROWS
    ):
        return "xyxy"
    raise ValueError(
        'the rows of output do not show whether its boxes are corners; pass fmt="xyxy" or "cxcywh"'
    )


def _corners_in_graph(found: Passing, boxes: Array) -> Array:
    """By the rule of `_format_of`, without its refusal."""
    inverted = evidence.are_inverted(boxes).sum()
    are_centred = inverted > INVERTED_CENTRES * boxes.any(axis=1).sum()
    are_centred &= evidence.lack_pixels(found, found.head, boxes)
    return found.route.xp.where(are_centred, found.apply(FROM_CENTRES, boxes), boxes)
