"""Transformer detectors, whose queries give boxes that need no NMS."""

from __future__ import annotations

from typing import Any, Literal, Unpack

import numpy as np

from boxops._dispatch import Route, checks, selection
from boxops._dispatch.annotations import ArrayT
from boxops._formulas.formats import CONVERSIONS

from . import evidence, outputs
from .options import Options, Settings
from .outputs import Output, RawOutput, Result
from .pipeline import Passing
from .scores import Activation, Scoring
from .traced import passing

_DETR = outputs.signature("detr", "logits", "boxes")
_RTDETR = outputs.signature("rtdetr", "logits", "boxes")
MANY_QUERIES = 20


@selection
def detr(
    logits: RawOutput[ArrayT],
    boxes: RawOutput[ArrayT],
    *,
    activation: Literal["auto"] | Activation = "auto",
    fmt: Literal["cxcywh", "xyxy"] | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """DETR, whose classes and "no object" share a softmax. Its own units are fractions.

    There is no NMS unless you pass `iou_threshold`. The boxes are fractions of the image without
    any padding that `pixel_mask` marks, so for a padded batch give each image a "stretch" `Resize`.

    Args:
        logits: `(N, C + 1)` or `(B, N, C + 1)`, with "no object" last.
        boxes: `(N, 4)` or `(B, N, 4)`, in fractions.
        activation: "softmax"; or "sigmoid" or None, for scores that have no such column. "auto" is
            "softmax", but refuses logits that look like those of `rtdetr`, or like probabilities.
        fmt: The format of the boxes. The default is "cxcywh", unless they look like corners.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> from boxops import Resize, heads
        >>> fit = Resize((480, 640), 800, "stretch")
        >>> heads.detr([[-9.0, 5, 5]], [[0.5, 0.5, 0.25, 0.5]], resize=fit)
        Detections: 1
          label 1   score 0.500  box (240, 120, 400, 360)
    """
    settings = Settings("detr", **{"iou_threshold": None, **options})

    def decode(route: Route, scores: Output, centred: Output) -> Any:
        applied = evidence.activation_of_logits(route, scores, activation, "softmax")
        if activation == "auto" and _are_sigmoid_logits(scores.sample(route)):
            raise ValueError(
                'logits has no column that acts as "no object", so it looks like sigmoid logits: '
                'use heads.rtdetr. If they are for a softmax, pass activation="softmax"'
            )
        scoring = Scoring(applied, -1 if applied == "softmax" else None)
        return _finish(passing(route, settings, scoring, scores), centred, fmt)

    return outputs.run(_DETR, decode, logits, boxes)


@selection
def rtdetr(
    logits: RawOutput[ArrayT],
    boxes: RawOutput[ArrayT],
    *,
    activation: Literal["auto", "sigmoid"] | None = "auto",
    fmt: Literal["cxcywh", "xyxy"] | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """RT-DETR, D-FINE, RF-DETR and Deformable DETR, with a sigmoid for each class.

    As in transformers, it reports the best N of all pairs of query and class: `multi_label` is on,
    and `max_detections` is N. NMS, units and `resize` are as in `detr`.

    Args:
        logits: `(N, C)` or `(B, N, C)`.
        boxes: `(N, 4)` or `(B, N, 4)`, in fractions.
        activation: "sigmoid", or None if the export has applied it. "auto" is "sigmoid", but
            refuses logits that look like those of `detr`, or like probabilities.
        fmt: The format of the boxes. The default is "cxcywh", unless they look like corners.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> from boxops import heads
        >>> heads.rtdetr([[-9.0, 0], [-8, -9]], [[0.5, 0.5, 0.25, 0.5], [0.1, 0.1, 0.1, 0.1]])
        Detections: 1
          label 1   score 0.500  box (0.375, 0.25, 0.625, 0.75)
    """
    settings = Settings("rtdetr", **{"iou_threshold": None, "multi_label": True, **options})

    def decode(route: Route, scores: Output, centred: Output) -> Any:
        applied = evidence.activation_of_logits(route, scores, activation, "sigmoid")
        if activation == "auto" and _ends_in_no_object(scores.sample(route)):
            raise ValueError(
                'the last column of logits is high in most rows, as "no object" is: use '
                'heads.detr. If it is a class, pass activation="sigmoid"'
            )
        if "max_detections" not in options:
            settings.max_detections = scores.values.shape[1]
        return _finish(passing(route, settings, Scoring(applied), scores), centred, fmt)

    return outputs.run(_RTDETR, decode, logits, boxes)


def _are_sigmoid_logits(sample: Any) -> bool:
    """Under a softmax some logit of nearly every row is positive, and mostly the last."""
    if not sample.size:
        return False
    with np.errstate(all="ignore"):
        if (abs(np.exp(sample).sum(axis=1) - 1) < 0.05).all():  # log-probabilities
            return False
    is_last_negative = len(sample) >= MANY_QUERIES and evidence.share(sample[:, -1] < 0) > 0.95
    return is_last_negative or evidence.share(sample.max(axis=1) < 0) > 0.5


def _ends_in_no_object(sample: Any) -> bool:
    if len(sample) < MANY_QUERIES or sample.shape[1] < 2:
        return False
    is_positive = sample[:, -1] > 0  # even in a crowd, where it seldom wins
    wins = is_positive & (sample[:, -1] > sample[:, :-1].max(axis=1))
    return evidence.share(wins) > 0.6 or evidence.share(is_positive) > 0.9


def _finish(found: Passing, boxes: Output, fmt: str | None) -> Any:
    checks.choice("fmt", fmt, (None, "cxcywh", "xyxy"))
    rows, sample = found.take(boxes, 4), boxes.sample(found.route)
    if evidence.has_pixels(found.on_host("boxes", rows)) or evidence.has_pixels(sample):
        raise ValueError("boxes must be in fractions of the input, but look like pixels")
    if (
        fmt is None
        and (sample[:, 2:] > sample[:, :2]).all()
        and len(np.unique(sample[:, 0])) >= MANY_QUERIES
    ):
        raise ValueError(
            'boxes all look like corners, and not like cxcywh; pass fmt="xyxy" or "cxcywh"'
        )
    return found.finish(found.apply(CONVERSIONS[fmt or "cxcywh", "xyxy"], rows), normalized=True)
