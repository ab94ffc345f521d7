"""Assigning ground-truth objects to anchors."""

from typing import Any

from . import _checks
from ._arrays import ANCHORS, BOX_LIST, Array, ArrayLike, Door, outside_graphs
from .formats import for_backend

_ONE_IMAGE = Door({"ground_truth": BOX_LIST, "anchors": ANCHORS}, chooses=True).by_format()


@outside_graphs
def assign_anchor_to_bbox(
    ground_truth: ArrayLike,
    anchors: ArrayLike,
    device: Any = None,
    iou_threshold: float = 0.5,
    *,
    min_iou: float = 0.0,
    fmt: str = "xyxy",
) -> Array:
    """The index of each anchor's object, or -1 for background, as int64 `(A,)`.

    First every object is given an anchor: the pair with the largest IoU is joined, both are struck
    out, and so on while an IoU above `min_iou` is left. Ties go to the lowest anchor, then to the
    lowest object. Each other anchor gets its best object if their IoU is >= `iou_threshold`.

    Args:
        ground_truth: `(G, 4)`, finite and not inverted. G may be 0.
        anchors: `(A, 4)` or `(1, A, 4)`, finite.
        device: Not used; the result is on the device of the arrays. The book's calls pass one.
        fmt: The format of both, upright or rotated, as in `box_convert`.
    """
    if isinstance(device, float) or hasattr(device, "dtype"):
        raise TypeError(f"device got the number {device}; did you mean iou_threshold={device}?")
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    min_iou = _checks.number("min_iou", min_iou, 0, 1)
    route, (objects, anchors) = _ONE_IMAGE[_checks.box_format("fmt", fmt)].enter(
        ground_truth, anchors
    )
    anchors, _ = for_backend(route, _checks.anchor_list(anchors), fmt)
    objects, fmt = for_backend(route, objects, fmt)
    if objects.shape[1] == 5:
        inverted = (objects[:, 2:4] < 0).any(axis=1)
        _checks.refuse("ground_truth", inverted, objects, f"a side is negative; is it {fmt}?")
    matches = route.backend.assign(anchors, objects[None], threshold, min_iou, fmt)
    if matches is None:
        (_checks.ground_truth if fmt == "xyxy" else _checks.finite_boxes)("ground_truth", objects)
        _checks.finite_boxes("anchors", anchors)
        raise ValueError("ground_truth or anchors are too large for their areas to be finite")
    return route.restore(matches[0])
