"""Non-maximum suppression."""

from __future__ import annotations

from dataclasses import replace
from math import nan
from typing import Literal, TypeAlias

import numpy as np
from numpy import ndarray

from boxops._backends.validation import MAX_BOXES, result_shape
from boxops._dispatch import NUMPY_ROUTE, Route, Signature, checks, selection, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format
from boxops._formulas.formats import FORMATS

Metric: TypeAlias = Literal["iou", "diou", "ios"]
METRICS: tuple[Metric, ...] = "iou", "diou", "ios"
ROTATED_METRICS: tuple[Metric, ...] = "iou", "ios"

_CANDIDATES = {"boxes": specs.BOX_LIST, "scores": specs.SCORES}
_NMS = Signature("nms", _CANDIDATES, same_length=True)
_BATCHED_NMS = Signature("batched_nms", _CANDIDATES | {"idxs": specs.CLASS_IDS}, same_length=True)
_EACH = "(N,) or (B, N)"
_BATCH = {
    "boxes": replace(specs.BOX_LIST, expected="(N, 4) or (B, N, 4)", max_axes=3),
    "scores": replace(specs.SCORES, expected=_EACH, max_axes=2),
}
_PADDED_NMS = Signature("nms", _BATCH).without_dask()
_PADDED_BATCHED_NMS = Signature(
    "batched_nms", _BATCH | {"idxs": replace(specs.CLASS_IDS, expected=_EACH, max_axes=2)}
).without_dask()
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def nms(
    boxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output: int | None = None,
    fmt: Format = "xyxy",
    metric: Metric = "iou",
    padded: bool = False,
) -> ArrayT:
    """Greedy non-maximum suppression.

    Going down the scores, a box is kept unless its IoU with a kept box is above `iou_threshold`.
    Of equal scores the lowest index comes first. For Dask arrays the result is lazy and the same,
    and no task holds all boxes.

    Args:
        boxes: `(N, 4)`, or rotated ones.
        scores: `(N,)`. Only their order matters, so logits will do.
        iou_threshold: Within [0, 1].
        score_threshold: If given, only scores above it take part.
        max_output: If given, stop after this many boxes.
        fmt: Any format of `box_convert`.
        metric: What `iou_threshold` applies to: "iou"; "diou", distance IoU, which spares boxes
            whose centres lie apart; or "ios", intersection over the smaller box, which also
            removes a box inside another. Rotated boxes have no "diou".
        padded: Give exactly `max_output` indices, filled with -1, as `jax.jit` needs. The input may
            then be a batch, `(B, N, 4)` and `(B, N)`.

    Returns:
        The int64 indices `(K,)` of the kept boxes, best first; for a batch `(B, K)`.

    Raises:
        ValueError: If a box is not finite or a score is NaN.

    Example:
        >>> import boxops
        >>> boxes = [[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]]
        >>> boxops.nms(boxes, [0.8, 0.9, 0.7], iou_threshold=0.5).tolist()
        [1, 2]
    """
    # A shortcut for arrays that need no conversion: `Signature` takes longer than NMS of ten boxes.
    if (
        type(boxes) is ndarray
        and type(scores) is ndarray
        and fmt == "xyxy"
        and not padded
        and (boxes.dtype is _FLOAT32 or boxes.dtype is _FLOAT64)
        and (scores.dtype is _FLOAT32 or scores.dtype is _FLOAT64)
        and scores.ndim == 1
        and boxes.shape == (count := len(scores), 4)
        and count <= MAX_BOXES
        and boxes.flags.carray
        and scores.flags.carray
    ):
        kept = _suppress(
            NUMPY_ROUTE,
            boxes,
            scores,
            None,
            iou_threshold,
            score_threshold,
            max_output,
            fmt,
            metric,
            False,
        )
        if kept is not None:
            return kept
    return _nms(
        boxes, scores, iou_threshold, score_threshold=score_threshold, max_output=max_output,
        fmt=fmt, metric=metric, padded=padded,
    )  # fmt: skip


@selection
def _nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    *,
    score_threshold: float | None,
    max_output: int | None,
    fmt: str,
    metric: str,
    padded: bool,
) -> Array:
    settings = iou_threshold, score_threshold, max_output, fmt, metric, padded
    return (
        (_PADDED_NMS if padded else _NMS)
        .in_format(fmt)
        .run(
            lambda route, boxes, scores: _suppress(route, boxes, scores, None, *settings),
            boxes,
            scores,
        )
    )


@selection
def batched_nms(
    boxes: ArrayLike[ArrayT],
    scores: ArrayLike[ArrayT],
    idxs: ArrayLike[ArrayT],
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output: int | None = None,
    fmt: Format = "xyxy",
    metric: Metric = "iou",
    padded: bool = False,
) -> ArrayT:
    """`nms` in which only boxes of the same class suppress each other.

    Args:
        boxes: `(N, 4)`, or rotated ones.
        scores: `(N,)`.
        idxs: `(N,)` class ids, which may be any whole numbers.
        iou_threshold: Within [0, 1].
        score_threshold: If given, only scores above it take part.
        max_output: If given, stop after this many boxes of all classes together.
        fmt: Any format of `box_convert`.
        metric: "iou", "diou" or "ios", as in `nms`.
        padded: As in `nms`. For a batch, `idxs` is `(B, N)` too.

    Returns:
        The int64 indices `(K,)` of the kept boxes of all classes, best first; for a batch
        `(B, K)`.

    Example:
        >>> import boxops
        >>> boxops.batched_nms([[0, 0, 9, 9]] * 3, [0.7, 0.8, 0.9], [0, 1, 1], 0.5).tolist()
        [2, 0]
    """

    def suppress(route: Route, boxes: Array, scores: Array, idxs: Array) -> Array:
        return _suppress(
            route,
            boxes,
            scores,
            idxs,
            iou_threshold,
            score_threshold,
            max_output,
            fmt,
            metric,
            padded,
        )

    return (
        (_PADDED_BATCHED_NMS if padded else _BATCHED_NMS)
        .in_format(fmt)
        .run(suppress, boxes, scores, idxs)
    )


def _suppress(
    route: Route,
    boxes: Array,
    scores: Array,
    classes: Array,
    threshold: float,
    score_threshold: float | None,
    max_output: int | None,
    fmt: str,
    metric: str,
    padded: bool,
) -> Array:
    if type(threshold) is not float or not 0.0 <= threshold <= 1.0:
        threshold = checks.number("iou_threshold", threshold, 0, 1)
    least = nan if score_threshold is None else checks.number("score_threshold", score_threshold)
    if fmt != "xyxy" and fmt in FORMATS:
        boxes, fmt = route.to_xyxy(boxes, fmt), "xyxy"
    if metric != "iou":
        checks.choice("metric", metric, METRICS if fmt == "xyxy" else ROTATED_METRICS)
    if padded:
        return _padded(route, boxes, scores, classes, threshold, least, max_output, metric, fmt)
    if route.kind == "graph":
        raise fixed_shape_error("max_output")
    most = len(boxes) if max_output is None else checks.max_output(max_output, len(boxes))
    return route.backend.nms(boxes, scores, classes, threshold, least, most, metric, fmt)


def _padded(
    route: Route,
    boxes: Array,
    scores: Array,
    classes: Array,
    threshold: float,
    least: float,
    max_output: int | None,
    *shapes: str,
) -> Array:
    leading, most = tuple(boxes.shape[:-1]), padded_length(max_output)
    for name, each in ("scores", scores), ("idxs", classes):
        if each is not None and tuple(each.shape) != leading:
            raise shape_error(name, f"{leading}, to go with boxes", each.shape)
    result_shape((*leading[:-1], most))
    batch = [x if x is None or boxes.ndim == 3 else x[None] for x in (boxes, scores, classes)]
    kept = route.backend.padded_nms(batch[0], batch[1], batch[2], threshold, least, most, *shapes)
    return kept if kept is None or boxes.ndim == 3 else kept[0]


def padded_length(max_output: int | None) -> int:
    if max_output is None:
        raise TypeError("padded=True needs max_output, the number of indices to give")
    return checks.count("max_output", max_output)


def fixed_shape_error(limit: str) -> TypeError:
    return TypeError(
        f"under jax.jit or jax.vmap a result must have a fixed shape; pass padded=True and {limit}"
    )
