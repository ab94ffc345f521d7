"""Heads that decode offsets from anchors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np

from boxops._dispatch import Route, checks, selection
from boxops._dispatch.annotations import ArrayT, Size
from boxops._formulas import coding
from boxops._formulas.formats import CONVERSIONS
from boxops.anchors.grids import grid_anchors
from boxops.coding.offsets import MAX_RATIO, SSD_WEIGHTS, decoding

from . import evidence, grids, levels, outputs
from .fcos import PerLevel
from .levels import Pyramid
from .options import Options, Settings
from .outputs import Output, RawOutput, Result
from .scores import Activation, Scoring
from .traced import passing

_SSD = outputs.signature("ssd", "scores", "offsets", "anchors", optional=("landmarks",))
_RETINANET_CODING = decoding((1, 1, 1, 1), 1000 / 16)
MANY_ANCHORS = 1000  # so many span their input


@selection
def ssd(
    offsets: RawOutput[ArrayT],
    scores: RawOutput[ArrayT],
    anchors: RawOutput[ArrayT],
    *,
    activation: Activation = None,
    background: int | None = 0,
    weights: Sequence[float] = SSD_WEIGHTS,
    offset_order: Literal["xy", "yx"] = "xy",
    landmarks: RawOutput[ArrayT] | None = None,
    max_ratio: float = MAX_RATIO,
    normalized: bool | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """SSD and its kin, such as UltraFace and RetinaFace. The head's own units are the anchors'.

    Args:
        offsets: `(N, 4)` or `(B, N, 4)`, as `encode_boxes` makes them.
        scores: `(N, 1 + C)` or `(B, N, 1 + C)`.
        anchors: `(N, 4)` or `(1, N, 4)` as xyxy.
        activation: What turns the scores into probabilities: "softmax", "sigmoid" or None.
        background: The column that is no class: 0, -1 or None.
        weights: As in `decode_boxes`.
        offset_order: "xy" for (dx, dy, dw, dh), or "yx" for TensorFlow's (dy, dx, dh, dw).
        landmarks: `(N, 2P)` shifts of points from the anchor's centre, which become `keypoints`.
        max_ratio: As in `decode_boxes`.
        normalized: Whether the anchors are fractions of the input of `resize`, or its pixels. By
            default this is told from their size, and pixels must span that input.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> from boxops import heads
        >>> heads.ssd([[1.0, 0, 0, 0]], [[0.25, 0.75]], anchors=[[0, 0, 10, 10]])
        Detections: 1
          label 0   score 0.750  box (1, 0, 11, 10)
    """
    constants, settings = decoding(weights, max_ratio), Settings("ssd", **options)
    checks.choice("offset_order", offset_order, ("xy", "yx"))

    def decode(
        route: Route, logits: Output, shifts: Output, priors: Output, marks: Output | None
    ) -> Any:
        check_anchor_count(priors, logits)
        found = passing(route, settings, Scoring(activation, background), logits)
        cells, codes = found.take(priors, 4, shared=True), found.take(shifts, 4)
        sample = np.concatenate([priors.sample(route), found.on_host("anchors", cells)])
        if (sample[:, :2] > sample[:, 2:]).any():
            raise ValueError(
                "anchors must be xyxy, but some are inverted; convert cxcywh with box_convert"
            )
        in_fractions: Any = bool(normalized)
        if normalized is None and settings.resizes:
            in_fractions = evidence.lack_pixels(found, priors, cells)
            if in_fractions is False and found.row_count >= MANY_ANCHORS:
                _check_span(sample, settings)
        if offset_order == "yx":
            codes = route.backend.map_boxes(CONVERSIONS["yxyx", "xyxy"], (codes,), (), codes.shape)
        boxes, keypoints = found.apply(coding.decode, cells, codes, constants=constants), None
        if marks:
            x, y, width, height = found.apply(CONVERSIONS["xyxy", "cxcywh"], cells).T[..., None]
            steps = evidence.as_points("landmarks", found.take(marks), 2)
            xs, ys = (
                x + steps[..., 0] / constants[0] * width,
                y + steps[..., 1] / constants[1] * height,
            )
            keypoints = route.xp.stack([xs, ys], axis=-1)
        return found.finish(boxes, keypoints, None, in_fractions)

    return outputs.run(_SSD, decode, scores, offsets, outputs.as_floats(anchors), landmarks)


def check_anchor_count(anchors: Output, scores: Output) -> None:
    """Anchors are the first suspect when the numbers of rows differ."""
    (_, count, _), (_, rows, columns) = anchors.values.shape, scores.values.shape
    if count != rows:
        cause = (
            "is it transposed?" if columns == count else "are the anchors for another input size?"
        )
        raise scores.error(f"({count}, K) to go with the anchors", f"; {cause}")


def _check_span(sample: Any, settings: Settings) -> None:
    width, height = ((sample[:, :2] + sample[:, 2:]) / 2).max(axis=0).tolist()
    for resize in settings.resizes:
        shares = height / resize.input_size[0], width / resize.input_size[1]
        if not 0.75 < min(shares) <= max(shares) < 1.25:
            raise ValueError(
                f"anchors span about ({height:.0f}, {width:.0f}) pixels, but resize is for an "
                f"input of {resize.input_size}. If they are its pixels, pass normalized=False"
            )


@selection
def retinanet(
    offsets: PerLevel[ArrayT],
    logits: PerLevel[ArrayT],
    input_size: Size,
    *,
    activation: Literal["auto", "sigmoid"] | None = "auto",
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """torchvision's RetinaNet, with its anchors and its clipping. Its own units are input pixels.

    As there, `multi_label` is on and `iou_threshold` is 0.5. Its `resize` mode is "top_left". For
    other anchors use `ssd`, with `background=None`, `activation="sigmoid"` and `weights=[1] * 4`.

    Args:
        offsets: `(N, 4)` or `(B, N, 4)`, its "bbox_regression"; or a list of five levels.
        logits: `(N, C)` or `(B, N, C)`, its "cls_logits"; or a list of five levels.
        input_size: (height, width) of the padded input, or one number for a square.
        activation: "sigmoid", or None if the export has applied it. "auto" is "sigmoid", but
            refuses scores that look like probabilities.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> logits = np.full((3069, 2), -9.0)
        >>> logits[3, 1] = 0
        >>> heads.retinanet(np.zeros((3069, 4)), logits, 128)
        Detections: 1
          label 1   score 0.500  box (-16, -16, 16, 16)
    """
    settings = Settings("retinanet", **{"multi_label": True, "iou_threshold": 0.5, **options})
    size = settings.input_size(input_size)

    def decode(route: Route, _: Any, scores: Any, shifts: Any) -> Any:
        scoring = Scoring(evidence.activation_of_logits(route, scores, activation, "sigmoid"))
        found = passing(route, settings, scoring, scores)
        pair = found.look_up(_retinanet_anchors(size)), found.take(shifts, 4)
        return found.finish(
            found.apply(coding.decode, *pair, constants=_RETINANET_CODING), clip_first=True
        )

    given = {"logits": logits, "offsets": offsets}
    return levels.run("retinanet", decode, Pyramid(size, grids.FIVE_STRIDES, per_cell=9), given)


@functools.lru_cache(4)
def _retinanet_anchors(size: tuple[int, int]) -> Any:
    strides = grids.FIVE_STRIDES
    sizes = [[int(4 * stride * 2 ** (third / 3)) for third in range(3)] for stride in strides]
    maps, steps = grids.map_sizes(size, strides), grids.torchvision_steps(size, strides)
    return grid_anchors(maps, steps, sizes, [2, 1, 0.5], offset=0, whole_pixels=True)
