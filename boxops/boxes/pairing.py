"""One-to-one pairs of two sets of boxes."""

from __future__ import annotations

import sys
from typing import Any, Literal

from boxops._dispatch import Route, Signature, checks, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format

from .sparse import pairs_above

_SETS = dict.fromkeys(("boxes1", "boxes2"), specs.BOX_LIST)
_PLAIN = Signature("match_boxes", _SETS)
_BY_CLASS = Signature("match_boxes", _SETS | dict.fromkeys(("idxs1", "idxs2"), specs.CLASS_IDS))

FEW_ENTRIES = 2**19  # trying so many pairs takes less time than building an index


@selection
def match_boxes(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    iou_threshold: float,
    *,
    method: Literal["optimal", "greedy"] = "optimal",
    idxs1: ArrayLike[ArrayT] | None = None,
    idxs2: ArrayLike[ArrayT] | None = None,
    fmt: Format = "xyxy",
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """Pair boxes one to one, such as tracks with detections, or detections with objects.

    Time and memory follow the number of boxes and of pairs above the threshold.

    Args:
        boxes1: `(N, 4)` or rotated ones, finite.
        boxes2: `(M, 4)` or rotated ones, finite.
        iou_threshold: Two boxes may be paired if their IoU is above this.
        method: "optimal" gives the greatest total IoU, and needs SciPy, the `hungarian` extra.
            "greedy" keeps taking the pair of highest IoU among the boxes that are left.
        idxs1: `(N,)` classes. Only boxes of one class are then paired.
        idxs2: `(M,)` classes, if `idxs1` is given.
        fmt: The format of both: any of `box_convert`.

    Returns:
        The pairs' rising int64 rows `(K,)` in `boxes1`, their int64 rows `(K,)` in `boxes2`, and
        their IoUs `(K,)`.

    Example:
        >>> import boxops
        >>> tracks, found = [[0, 0, 4, 4], [10, 0, 14, 4]], [[10, 0, 14, 3], [0, 0, 4, 2]]
        >>> [part.tolist() for part in boxops.match_boxes(tracks, found, 0.3)]
        [[0, 1], [1, 0], [0.5, 0.75]]
    """
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)
    is_greedy = checks.choice("method", method, ("optimal", "greedy")) == "greedy"
    if not (is_greedy or sys.modules.get("scipy")):  # now, not at the first frame with a conflict
        checks.require("scipy", 'match_boxes with method="optimal"', "hungarian", "scipy")
    if (idxs1 is None) != (idxs2 is None):
        raise ValueError("idxs1 and idxs2 go together: pass the classes of both sets, or neither")

    def match(route: Route, first: Array, second: Array, *classes: Array) -> Any:
        backend, row_count, column_count = route.backend, len(first), len(second)
        if classes:
            checks.same_length(("boxes1", "idxs1"), (first, classes[0]))
            checks.same_length(("boxes2", "idxs2"), (second, classes[1]))
        if fmt != "xyxy":
            first, second = route.to_xyxy(first, fmt), route.to_xyxy(second, fmt)
        if first.shape[1] > 4:
            pairs = pairs_above(backend, first, second, threshold, fmt, classes)
        elif row_count * column_count > FEW_ENTRIES:
            pairs = pairs_above(backend, first, second, threshold, "xyxy", classes)
        else:
            pairs = backend.few_pairs(first, second, classes, threshold)
        if pairs is None:
            return None
        rows, columns, ious = pairs
        choose = backend.greedy_pairs if is_greedy else backend.best_pairs
        taken = choose(rows, columns, ious, row_count, column_count)
        return rows[taken], columns[taken], ious[taken]

    if idxs1 is None:
        return _PLAIN.in_format(fmt).run(match, boxes1, boxes2)
    return _BY_CLASS.in_format(fmt).run(match, boxes1, boxes2, idxs1, idxs2)
