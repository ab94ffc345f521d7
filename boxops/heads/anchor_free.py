"""Heads that give boxes from points or from queries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from boxops import _formulas as formulas
from boxops._dispatch import checks, selection
from boxops._dispatch.annotations import ArrayLike
from boxops.coding.distances import dfl_decode

from . import grids, layouts
from .options import Options, Settings
from .outputs import Head, enter
from .pipeline import FROM_CENTRES, Result, Selection
from .scoring import Scoring


@selection
def fcos(
    distances: Head,
    scores: Head,
    input_size: ArrayLike[Any],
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
        checks.pixel_size("input_size", input_size),
        grids.whole_strides(strides),
        Settings(**options),
    )
    layout = (
        size,
        strides,
        checks.number("offset", offset, 0, 1),
        checks.count("anchors_per_cell", anchors_per_cell, 1),
    )
    settings.require_input_size(size)
    more = {
        name: each
        for name, each in (("centerness", centerness), ("keypoints", keypoints))
        if each is not None
    }
    route, (logits, sides, *rest) = enter(scores=scores, distances=distances, **more)
    named = dict(zip(more, rest, strict=True))
    grids.check_rows(logits, size, strides, layout[3])
    with route.in_scope():
        found = Selection(route, Scoring(logits, named.get("centerness"), activation), settings)
        cells, reach = (
            grids.cells_of(found, *layout, "cxcywh"),
            found.take(layouts.own_to_each_image(sides, logits)),
        )
        bins, left_over = divmod(reach.shape[1], 4)
        if left_over or not bins:
            raise sides.error("(N, 4) or (N, 4 * bins)")
        if bins > 1:
            reach = dfl_decode(reach)
        points = None
        if keypoints is not None:
            points = (
                cells[:, None, :2]
                + layouts.as_points("keypoints", found.take(named["keypoints"]), 2)
                * cells[:, None, 2:]
            )
        return found.finish(found.apply(formulas.coding.decode_distances, cells, reach), points)


@selection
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
        if checks.choice("activation", activation, ("softmax", "sigmoid", None)) == "softmax"
        else None
    )
    options.setdefault("iou_threshold", None)
    settings = Settings(**options)
    route, (scores, centred) = enter(logits=logits, boxes=boxes)
    with route.in_scope():
        found = Selection(route, Scoring(scores, None, activation, background), settings)
        rows = found.take(layouts.own_to_each_image(centred, scores), 4)
        if layouts.has_pixels(rows):
            raise ValueError("boxes must be cxcywh in fractions of the input, but look like pixels")
        return found.finish(found.apply(FROM_CENTRES, rows), normalized=True)
