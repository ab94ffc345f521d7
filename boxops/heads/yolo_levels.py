"""YOLO models that are cut before their decoding, as NPUs run them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np

from boxops._dispatch import Route, checks, host_copy, selection
from boxops._dispatch.annotations import ArrayLike, ArrayT, Size
from boxops._formulas.activations import sigmoid

from . import evidence, grids
from .fcos import finish_distances
from .levels import Levels, Pyramid, listed, run_on_levels
from .options import Options, Settings
from .outputs import Layout, RawOutput, Result
from .pipeline import FROM_CENTRES
from .scores import Scoring
from .traced import passing


@selection
def yolov8_levels(
    boxes: Sequence[RawOutput[ArrayT]],
    scores: Sequence[RawOutput[ArrayT]],
    input_size: Size,
    *,
    activation: Literal["auto", "sigmoid"] | None = "auto",
    strides: Sequence[int] | None = None,
    layout: Layout | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """Undecoded YOLOv8, YOLO11 or YOLO26. The head's own units are input pixels.

    Levels may come in any order, channels first or last, with or without a batch axis, and each
    may be `Quantized` with its own scale. They are read in place.

    Args:
        boxes: For each level `(4 * bins, H, W)`, the logits of the four distances' distributions;
            or `(4, H, W)`, the distances in strides.
        scores: For each level `(C, H, W)` class logits.
        input_size: (height, width) of the network's input, or one number for a square.
        activation: "sigmoid", or None if the export has applied it. "auto" is "sigmoid", but
            refuses scores that look like probabilities.
        strides: Of the levels; by default the usual ones for so many.
        layout: The order of a level's axes, where the shapes do not tell.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch. `indices` are rows of the decoded head.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> boxes = [np.ones((4, n, n)) for n in (8, 4, 2)]
        >>> scores = [np.full((3, n, n), -9.0) for n in (8, 4, 2)]
        >>> scores[1][2, 1, 1] = 0
        >>> heads.yolov8_levels(boxes, scores, 64)
        Detections: 1
          label 2   score 0.500  box (8, 8, 40, 40)
    """
    settings = Settings("yolov8_levels", **options)
    size = settings.input_size(input_size)

    def decode(route: Route, steps: tuple[int, ...], logits: Levels, sides: Levels) -> Any:
        scoring = Scoring(evidence.activation_of_logits(route, logits, activation, "sigmoid"))
        found = passing(route, settings, scoring, logits)
        return finish_distances(found, grids.cells(size, steps, 0.5, 1, "cxcywh"), sides)

    pyramid = Pyramid(
        size, None if strides is None else grids.whole_strides(strides), layout=layout
    )
    given = {"scores": scores, "boxes": listed("boxes", boxes)}
    return run_on_levels("yolov8_levels", decode, pyramid, given)


@selection
def yolov5_levels(
    levels: Sequence[RawOutput[ArrayT]],
    anchors: ArrayLike[Any],
    input_size: Size,
    *,
    num_classes: int | None = None,
    activation: Literal["auto", "sigmoid"] | None = "auto",
    strides: Sequence[int] | None = None,
    layout: Layout | None = None,
    **options: Unpack[Options],
) -> Result[ArrayT]:
    """Undecoded YOLOv5 or v7. The head's own units are input pixels.

    Levels are read as in `yolov8_levels`. A one-class model is scored by its objectness alone.

    Args:
        levels: For each level `(A * (5 + C + E), H, W)` or `(A, H, W, 5 + C + E)`: the logits of
            box, objectness and classes, and further channels, which become `extras`.
        anchors: `(levels, A, 2)` or `(levels, 2 * A)`: widths and heights in input pixels, finest
            level first.
        input_size: (height, width) of the network's input, or one number for a square.
        num_classes: C, if there are further channels.
        activation: "sigmoid", or None if the export has applied it. "auto" is "sigmoid", but
            refuses scores that look like probabilities.
        strides: Of the levels; by default the usual ones for so many.
        layout: The order of a level's axes, where the shapes do not tell.
        **options: The keywords of `Options`.

    Returns:
        `Detections`, or a list of them for a batch. `indices` are rows of the decoded head.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> levels = [np.full((7, n, n), -9.0) for n in (8, 4, 2)]
        >>> levels[1][:, 1, 1] = 0, 0, 0, 0, 0, -9, 9
        >>> heads.yolov5_levels(levels, [[10, 14], [30, 20], [60, 60]], 64)
        Detections: 1
          label 1   score 0.500  box (9, 14, 39, 34)
    """
    settings, given = Settings("yolov5_levels", **options), listed("levels", levels)
    size, shapes = (
        settings.input_size(input_size),
        checks.positive_numbers("anchors", host_copy("anchors", anchors)),
    )
    per_cell, left_over = divmod(len(shapes), 2 * len(given) or 1)
    if left_over or not per_cell:
        raise ValueError(
            f"anchors must have widths and heights for each of {len(given)} levels, "
            f"got {len(shapes)} numbers"
        )

    def decode(route: Route, steps: tuple[int, ...], head: Levels) -> Any:
        xp, end = (
            route.xp,
            head.width if num_classes is None else 5 + checks.count("num_classes", num_classes, 1),
        )
        if not 6 <= end <= head.width:
            raise head.error(f"5 + {num_classes or 'C'} channels")
        applied = evidence.activation_of_logits(route, head.columns(0, end), activation, "sigmoid")
        columns = (head.columns(5, end), head.columns(4, 5)) if end > 6 else (head.columns(4, 5),)
        found = passing(
            route, settings, Scoring(applied, by_objectness=bool(applied) and end > 6), *columns
        )
        cells, shares = (
            found.look_up(_anchor_cells(size, steps, tuple(shapes))),
            found.take(head.columns(0, 4)),
        )
        with np.errstate(over="ignore"):
            twice = 2 * (sigmoid(xp, shares) if applied else shares)
        centres, sizes = (
            (twice[:, :2] - 0.5) * cells[:, 2:3] + cells[:, :2],
            twice[:, 2:] ** 2 * cells[:, 3:],
        )
        extras = found.take(head.columns(end)) if end < head.width else None
        return found.finish(
            found.apply(FROM_CENTRES, xp.concat([centres, sizes], axis=1)), None, extras
        )

    pyramid = Pyramid(
        size, None if strides is None else grids.whole_strides(strides), per_cell, True, layout
    )
    return run_on_levels("yolov5_levels", decode, pyramid, {"levels": given})


@functools.lru_cache(16)
def _anchor_cells(
    size: tuple[int, int], strides: tuple[int, ...], shapes: tuple[float, ...]
) -> Any:
    """For each row: its cell's corner, its stride, and its anchor's width and height."""
    anchors, rows = np.reshape(shapes, (len(strides), -1, 2)), []
    if anchors[-1].max() <= strides[-1] / 2 or anchors[-1].mean() < anchors[0].mean():
        raise ValueError(
            "anchors must be in input pixels, finest level first; these look reversed, or in cells"
        )
    for stride, own in zip(strides, anchors, strict=True):
        cells = grids.cells(size, (stride,), 0.0, 1, "cxcywh")[:, :3]
        rows += [np.hstack([cells, np.broadcast_to(shape, (len(cells), 2))]) for shape in own]
    return np.concatenate(rows, dtype=np.float32)
