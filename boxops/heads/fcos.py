"""Heads that give the distances from a point to the sides of its box."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np

from boxops._dispatch import Route, checks, selection
from boxops._dispatch.annotations import Array, ArrayT, Size
from boxops._formulas import coding
from boxops.coding.distances import dfl_decode

from . import evidence, grids, levels
from .levels import Levels, Pyramid
from .options import Options, Settings
from .outputs import Layout, Output, RawOutput, Result
from .pipeline import Passing
from .scores import Activation, Scoring
from .traced import passing

PerLevel: TypeAlias = RawOutput[ArrayT] | Sequence[RawOutput[ArrayT]]


@selection
def fcos(
    distances: PerLevel[ArrayT],
    scores: PerLevel[ArrayT],
    input_size: Size,
    *,
    strides: Sequence[int] | None = None,
    offset: float = 0.5,
    anchors_per_cell: int = 1,
    activation: Activation = None,
    centerness: PerLevel[ArrayT] | None = None,
    square_root: bool = False,
    keypoints: PerLevel[ArrayT] | None = None,
    layout: Layout | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """FCOS, NanoDet, PicoDet and their kin. The head's own units are input pixels.

    Rows go level by level, then row by row, with or without a batch axis. The outputs may instead
    all be lists of levels, which are read as in `yolov8_levels`.

    Args:
        distances: `(N, 4)` to the left, top, right and bottom, in strides; or `(N, 4 * bins)`,
            the logits of each distance's distribution over 0, 1, ... (DFL).
        scores: `(N, C)`, probabilities unless an `activation` is given.
        input_size: (height, width) of the network's input, or one number for a square.
        strides: Of the levels. By default 8, 16 and 32, or for lists the usual ones for so many.
        offset: Where in its cell a point lies. NanoDet-Plus has 0.
        anchors_per_cell: How many rows a cell has.
        activation: What turns the scores into probabilities: "sigmoid", "softmax" or None.
        centerness: `(N,)`, a factor of the scores, under the same activation.
        square_root: Score by the square root of that product.
        keypoints: `(N, 2P)` shifts from the point, in strides.
        layout: The order of a level's axes, where the shapes do not tell.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> scores = np.zeros((84, 1))
        >>> scores[9] = 0.75
        >>> heads.fcos(np.ones((84, 4)), scores, 64)
        Detections: 1
          label 0   score 0.750  box (4, 4, 20, 20)
    """
    settings = Settings("fcos", **options)
    size, offset = settings.input_size(input_size), checks.number("offset", offset, 0, 1)
    per_cell = checks.count("anchors_per_cell", anchors_per_cell, 1)
    scoring = Scoring(activation, square_root=bool(square_root))

    def decode(
        route: Route, steps: tuple[int, ...], logits: Any, sides: Any, factors: Any, shifts: Any
    ) -> Any:
        found = passing(route, settings, scoring, logits, factors)
        return finish_distances(
            found, grids.cells(size, steps, offset, per_cell, "cxcywh"), sides, shifts
        )

    pyramid = Pyramid(
        size, None if strides is None else grids.whole_strides(strides), per_cell, layout=layout
    )
    given = {
        "scores": scores,
        "distances": distances,
        "centerness": centerness,
        "keypoints": keypoints,
    }
    return levels.run("fcos", decode, pyramid, given)


@selection
def torchvision_fcos(
    distances: PerLevel[ArrayT],
    logits: PerLevel[ArrayT],
    centerness: PerLevel[ArrayT],
    input_size: Size,
    *,
    activation: Literal["auto", "sigmoid"] | None = "auto",
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """`fcos` with the points, the scores and the clipping of torchvision's FCOS.

    As there, `multi_label` is on and `iou_threshold` is 0.6. Its `resize` mode is "top_left".

    Args:
        distances: `(N, 4)` or `(B, N, 4)`, its "bbox_regression".
        logits: `(N, C)` or `(B, N, C)`, its "cls_logits".
        centerness: `(N, 1)` or `(B, N, 1)`, its "bbox_ctrness".
        input_size: (height, width) of the padded input, or one number for a square.
        activation: "sigmoid", or None if the export has applied it. "auto" is "sigmoid", but
            refuses scores that look like probabilities.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> logits = np.full((341, 1), -9.0)
        >>> logits[17] = 0
        >>> heads.torchvision_fcos(np.ones((341, 4)), logits, np.zeros((341, 1)), 128)
        Detections: 1
          label 0   score 0.500  box (0, 0, 16, 16)
    """
    settings = Settings(
        "torchvision_fcos", **{"multi_label": True, "iou_threshold": 0.6, **options}
    )
    size = settings.input_size(input_size)

    def decode(route: Route, steps: tuple[int, ...], scores: Any, sides: Any, factors: Any) -> Any:
        applied = evidence.activation_of_logits(route, scores, activation, "sigmoid")
        found = passing(route, settings, Scoring(applied, square_root=True), scores, factors)
        return finish_distances(
            found, grids.cells(size, steps, 0.0, 1, "cxcywh", True), sides, clip_first=True
        )

    given = {"logits": logits, "distances": distances, "centerness": centerness}
    return levels.run("torchvision_fcos", decode, Pyramid(size, grids.FIVE_STRIDES), given)


def finish_distances(
    found: Passing, table: Any, sides: Output | Levels, shifts: Any = None, clip_first: bool = False
) -> Any:
    """Finish from each row's (x, y, stride, stride) in `table`, and its distances."""
    cells, distances = found.look_up(table), found.take(sides)
    bins, left_over = divmod(distances.shape[1], 4)
    if left_over or not bins:
        raise sides.error(
            "(N, 4) or (N, 4 * bins)" if isinstance(sides, Output) else "4 or 4 * bins channels"
        )
    if bins > 1:
        distances = (
            found.route.backend.distribution_mean(distances)
            if found.route.xp is np
            else dfl_decode(distances)
        )
    boxes = found.apply(coding.decode_distances, cells, distances)
    return found.finish(boxes, shifted_points(found, cells, shifts), clip_first=clip_first)


def shifted_points(found: Passing, cells: Array, shifts: Output | Levels | None) -> Array:
    if shifts is None:
        return None
    return (
        cells[:, None, :2]
        + evidence.as_points(shifts.name, found.take(shifts), 2) * cells[:, None, 2:]
    )
