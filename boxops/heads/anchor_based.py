"""Heads that decode from anchors which the caller gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from boxops import _formulas as formulas
from boxops._dispatch import checks, selection
from boxops._dispatch.annotations import ArrayLike
from boxops.coding import offsets as coding

from . import layouts
from .options import Options, Settings
from .outputs import Head, as_floats, enter
from .pipeline import FROM_CENTRES, Result, Selection
from .scoring import Scoring


@selection
def ssd(
    offsets: Head,
    scores: Head,
    anchors: ArrayLike[Any],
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
    checks.choice("offset_order", offset_order, ("xy", "yx"))
    more = {} if landmarks is None else {"landmarks": landmarks}
    route, (logits, shifts, priors, *marks) = enter(
        scores=scores, offsets=offsets, anchors=as_floats(anchors), **more
    )
    priors = layouts.shared_anchors(priors, logits)
    with route.in_scope():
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
        boxes, keypoints = (
            found.apply(formulas.coding.decode, cells, codes, constants=constants),
            None,
        )
        if marks:
            x, y, width, height = found.apply(
                formulas.formats.CONVERSIONS["xyxy", "cxcywh"], cells
            ).T[..., None]
            steps = layouts.as_points("landmarks", found.take(marks[0]), 2)
            xs, ys = (
                x + steps[..., 0] / constants[0] * width,
                y + steps[..., 1] / constants[1] * height,
            )
            keypoints = route.xp.stack([xs, ys], axis=-1)
        return found.finish(
            boxes, keypoints, None, layouts.in_fractions(found, priors, cells, normalized)
        )


@selection
def blazeface(
    output: Head,
    logits: Head,
    anchors: ArrayLike[Any],
    input_size: ArrayLike[Any],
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
    size = checks.pixel_size("input_size", input_size)
    options.setdefault("score_threshold", 0.5)
    options.setdefault("iou_threshold", 0.3)
    settings = Settings(**options)
    settings.require_input_size(size)
    route, (head, scores, priors) = enter(output=output, logits=logits, anchors=as_floats(anchors))
    priors, xp = layouts.shared_anchors(priors, scores), route.xp
    with route.in_scope():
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
        boxes = found.apply(FROM_CENTRES, xp.concat([origins + rows[:, :2], rows[:, 2:4]], axis=1))
        return found.finish(
            boxes, origins[:, None] + layouts.as_points("output", rows[:, 4:], 2), merge=True
        )
