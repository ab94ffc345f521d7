"""The SSD recipe under the names and layouts of *Dive into Deep Learning*."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import (
    Route,
    Signature,
    checks,
    host_copy,
    raise_invalid,
    selection,
    shape_error,
    specs,
)
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format, UprightFormat
from boxops._dispatch.creation import counting, is_symbolic
from boxops._formulas import coding
from boxops.anchors.grids import lay_out, length_of
from boxops.assign._ground_truth import GroundTruth, run_with_ground_truth
from boxops.boxes.formats import box_convert
from boxops.coding import offsets as offset_coding
from boxops.coding.offsets import MAX_RATIO, SSD_WEIGHTS

_ASSIGN = Signature(
    "assign_anchor_to_bbox", {"ground_truth": specs.BOX_LIST, "anchors": specs.ANCHORS}
)
_ENCODE = Signature("offset_boxes", {"anchors": specs.BOXES, "assigned_bb": specs.BOXES})
_DECODE = Signature("offset_inverse", {"anchors": specs.BOXES, "offset_preds": specs.BOXES})
_PROBABILITIES = replace(specs.NUMBERS, validate=validation.ordered_scores)
_DETECT = Signature(
    "multibox_detection",
    {"cls_probs": _PROBABILITIES, "offset_preds": specs.NUMBERS, "anchors": specs.ANCHORS},
)
_ENCODING = offset_coding.encoding(SSD_WEIGHTS, MAX_RATIO)
_DECODING = offset_coding.decoding(SSD_WEIGHTS, MAX_RATIO)


def box_corner_to_center(boxes: ArrayLike[ArrayT]) -> ArrayT:
    """Convert boxes from corners to centre and size.

    Args:
        boxes: `(..., 4)` as (x1, y1, x2, y2).

    Returns:
        `(..., 4)` as (centre x, centre y, width, height).

    Example:
        >>> import boxops
        >>> boxops.box_corner_to_center([0, 0, 4, 2]).tolist()
        [2.0, 1.0, 4.0, 2.0]
    """
    return box_convert(boxes, "xyxy", "cxcywh")


def box_center_to_corner(boxes: ArrayLike[ArrayT]) -> ArrayT:
    """Convert boxes from centre and size to corners.

    Args:
        boxes: `(..., 4)` as (centre x, centre y, width, height).

    Returns:
        `(..., 4)` as (x1, y1, x2, y2).

    Example:
        >>> import boxops
        >>> boxops.box_center_to_corner([2, 1, 4, 2]).tolist()
        [0.0, 0.0, 4.0, 2.0]
    """
    return box_convert(boxes, "cxcywh", "xyxy")


def multibox_prior(
    data: ArrayLike[ArrayT],
    sizes: float | ArrayLike[Any],
    ratios: float | ArrayLike[Any],
    *,
    like: ArrayLike[ArrayT] | None = None,
) -> ArrayT:
    """Anchors around every pixel centre, row by row.

    Each pixel gets every size with the first ratio, then the first size with each further ratio.
    In pixels, an anchor of size s and ratio r is H·s·√r wide and H·s/√r high.

    Args:
        data: An image or feature map whose last two axes are H and W, or the pair (H, W).
        sizes: n sizes, as fractions of the height.
        ratios: m ratios of width to height.
        like: An array whose library, device and float type the result takes. The default is
            `data` if that is an image, and NumPy float32 for a pair.

    Returns:
        `(1, H * W * (n + m - 1), 4)`, as xyxy in fractions of the image.

    Raises:
        ValueError: If `data` looks like a channels-last image or feature map.

    Example:
        >>> import boxops
        >>> boxops.multibox_prior((1, 1), sizes=[0.5], ratios=[1, 4]).tolist()
        [[[0.25, 0.25, 0.75, 0.75], [0.0, 0.375, 1.0, 0.625]]]
    """
    is_image = getattr(data, "ndim", 0) >= 2
    height, width = _map_size(data) if is_image else _size_pair(data)
    sizes = checks.positive_numbers("sizes", sizes)
    ratios = checks.positive_numbers("ratios", ratios)
    cell = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    validation.result_shape((1, height * width * len(cell), 4))
    source = ("data", data) if like is None and is_image else ("like", like)
    in_graph = is_symbolic(height) or is_symbolic(width)
    xs, ys = (counting(side, *source, in_graph) for side in (width, height))
    columns, rows = length_of(xs), length_of(ys)
    aspect = rows / (columns + (columns == 0))
    shapes = [(s * math.sqrt(r) * aspect, s / math.sqrt(r)) for s, r in cell]
    return lay_out([((xs + 0.5) / columns, (ys + 0.5) / rows)], [shapes], *source)[None, ...]


def _map_size(data: Any) -> tuple[int, int]:
    shape = data.shape
    height, width = shape[-2:]
    if len(shape) < 3 or any(type(side) is not int for side in shape[-3:]):  # symbols of a graph
        return height, width
    if (rows := shape[-3]) <= 4 or not height or not width:
        return height, width
    # Small feature maps such as (256, 3, 3) end as images do, but are nearly square as they stand.
    last_aspect = max(rows / height, height / rows)  # if the channels are last
    is_square = rows == height
    is_narrow = height > min(4 * last_aspect, 16) * width or (is_square and height >= 4 * width)
    is_wide = last_aspect < 2 and width > (2 if is_square else 4) * height
    if is_wide or (is_narrow and width in (1, 3, 4)):
        raise ValueError(
            f"data of shape {tuple(shape)} looks channels-last, but the last two "
            f"axes must be height and width; pass the pair ({shape[-3]}, {height}) instead, "
            f"or ({height}, {width}) if those really are its sides, with like=data"
        )
    return height, width


def _size_pair(data: Any) -> tuple[int, int]:
    pair = data if isinstance(data, tuple | list) else host_copy("data", data).reshape(-1).tolist()
    if len(pair) != 2:
        raise ValueError(f"data must be an image array or a (height, width) pair, got {data!r}")
    if any(map(is_symbolic, pair)):
        return pair[0], pair[1]
    return checks.count("height in data", pair[0]), checks.count("width in data", pair[1])


@selection
def assign_anchor_to_bbox(
    ground_truth: ArrayLike[ArrayT],
    anchors: ArrayLike[ArrayT],
    device: Any = None,
    iou_threshold: float = 0.5,
    *,
    min_iou: float = 0.0,
    fmt: Format = "xyxy",
) -> ArrayT:
    """Give each anchor an object, or none.

    First every object is given an anchor: the pair with the largest IoU is joined, both are struck
    out, and so on. Ties go to the lowest anchor, then to the lowest object.

    Args:
        ground_truth: `(G, 4)`, finite and not inverted. G may be 0.
        anchors: `(A, 4)` or `(1, A, 4)`, finite.
        device: Not used; the result is on the device of the arrays. The book's calls pass one.
        iou_threshold: Each other anchor gets its best object if their IoU is at least this.
        min_iou: The first step joins only pairs whose IoU is above this.
        fmt: The format of both, upright or rotated, as in `box_convert`.

    Returns:
        int64 `(A,)`: the row of each anchor's object, or -1 for background.

    Example:
        >>> import boxops
        >>> boxops.assign_anchor_to_bbox([[0, 0, 4, 4]], [[9, 9, 12, 12], [2, 2, 6, 6]]).tolist()
        [-1, 0]
    """
    if isinstance(device, float) or hasattr(device, "dtype"):
        raise TypeError(f"device got the number {device}; did you mean iou_threshold={device}?")
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)
    min_iou = checks.number("min_iou", min_iou, 0, 1)

    def assign(route: Route, objects: Array, anchors: Array) -> Array:
        anchors = route.to_xyxy(checks.anchor_list(anchors), fmt)
        objects, is_upright = route.to_xyxy(objects, fmt), objects.shape[1] == 4
        if objects.shape[1] == 5 and route.kind != "graph":
            inverted = (objects[:, 2:4] < 0).any(axis=1)
            validation.refuse(
                "ground_truth", inverted, objects, f"a side is negative; is it {fmt}?"
            )
        own_fmt = "xyxy" if is_upright else fmt
        matches = route.backend.assign(anchors, objects[None], threshold, min_iou, own_fmt)
        if matches is None and is_upright:
            validation.ground_truth("ground_truth", host_copy("ground_truth", objects))
        return None if matches is None else matches[0]

    return _ASSIGN.in_format(fmt).run(assign, ground_truth, anchors)


def offset_boxes(
    anchors: ArrayLike[ArrayT], assigned_bb: ArrayLike[ArrayT], eps: float = 1e-6
) -> ArrayT:
    """`encode_boxes` with SSD's weights: 10 · centre shift / anchor size, and 5 · log(size ratio).

    Args:
        anchors: `(..., 4)` as xyxy.
        assigned_bb: `(..., 4)` as xyxy. The two broadcast.
        eps: The ratio is held within [eps, 1 / eps]. Nothing is added to it, so `offset_inverse`
            gives the boxes back.

    Returns:
        `(..., 4)` as (dx, dy, dw, dh).

    Example:
        >>> import boxops
        >>> boxops.offset_boxes([[0, 0, 10, 10]], [[0, 2, 10, 12]]).tolist()
        [[0.0, 2.0, 0.0, 0.0]]
    """
    constants = offset_coding.encoding(SSD_WEIGHTS, 1 / checks.number("eps", eps, 1e-37, 1))
    return offset_coding.encode(_ENCODE, anchors, assigned_bb, constants, "xyxy")


def offset_inverse(anchors: ArrayLike[ArrayT], offset_preds: ArrayLike[ArrayT]) -> ArrayT:
    """`decode_boxes` with SSD's weights: the boxes that predicted offsets describe.

    Args:
        anchors: `(..., 4)` as xyxy.
        offset_preds: `(..., 4)`, as `offset_boxes` makes them. The two broadcast.

    Returns:
        `(..., 4)` as xyxy.

    Example:
        >>> import boxops
        >>> boxops.offset_inverse([[0, 0, 10, 10]], [[0, 2, 0, 0]]).tolist()
        [[0.0, 2.0, 10.0, 12.0]]
    """
    return offset_coding.decode(_DECODE, anchors, offset_preds, _DECODING, "xyxy")


@selection
def multibox_target(
    anchors: ArrayLike[ArrayT],
    labels: ArrayLike[ArrayT],
    *,
    iou_threshold: float = 0.5,
    fmt: UprightFormat = "xyxy",
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """Training targets for a batch, by `assign_anchor_to_bbox` and `offset_boxes`.

    Args:
        anchors: `(1, A, 4)` or `(A, 4)`.
        labels: `(B, G, 5)`, or a list of B arrays `(G_i, 5)`, with rows of a class and then a box.
            Rows of negative class are padding, whatever else they hold.
        iou_threshold: An anchor gets its best object if their IoU is at least this.
        fmt: The format of the anchors and of the labels' boxes.

    Returns:
        The offsets `(B, 4A)`, which are 0 for background; a mask `(B, 4A)` that is 1 where they
        count; and int64 classes `(B, A)`, with 0 for background and the others raised by 1.

    Example:
        >>> import boxops
        >>> anchors, labels = [[0, 0, 4, 4], [5, 5, 9, 9]], [[[2, 5, 5, 9, 9]]]
        >>> offsets, mask, classes = boxops.multibox_target(anchors, labels)
        >>> classes.tolist()
        [[0, 3]]
    """
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)
    no_images = isinstance(labels, list | tuple) and not labels

    def targets(route: Route, truth: GroundTruth, anchors: Array) -> Any:
        rows, anchors = truth.rows[:0] if no_images else truth.rows, checks.anchor_list(anchors)
        if not (no_images or truth.batched):
            raise shape_error(
                "labels", "(B, G, 5)", rows.shape[1:], "; for one image pass [labels]"
            )
        validation.result_shape((rows.shape[0], 4 * anchors.shape[0]))
        return route.backend.targets(anchors, rows, threshold, _ENCODING)

    others = {"anchors": (specs.ANCHORS, anchors)}
    return run_with_ground_truth(
        "multibox_target", targets, {"labels": labels}, others, fmt, needs_classes=True
    )


@selection
def multibox_detection(
    cls_probs: ArrayLike[ArrayT],
    offset_preds: ArrayLike[ArrayT],
    anchors: ArrayLike[ArrayT],
    nms_threshold: float = 0.5,
    pos_threshold: float = 0.009999999,
) -> ArrayT:
    """Detections from an SSD head, with a row for every anchor.

    Each anchor takes its best class other than background, counted from 0, and NMS runs over all
    anchors whatever their class.

    Args:
        cls_probs: `(B, 1 + C, A)`, with the background first.
        offset_preds: `(B, 4A)` or `(B, A, 4)`, as `offset_boxes` makes them.
        anchors: `(1, A, 4)` or `(A, 4)`, as xyxy.
        nms_threshold: The IoU above which a box is suppressed.
        pos_threshold: A row whose confidence p is under this has class -1 and confidence 1 - p.

    Returns:
        `(B, A, 6)` rows of (class, confidence, x1, y1, x2, y2). The kept rows come first, by
        falling confidence. The others follow in anchor order with class -1. So the detections of
        an image are `rows[rows[:, 0] >= 0]`.

    Example:
        >>> import boxops
        >>> anchors, probabilities = [[0, 0, 4, 4], [0, 0, 4, 5]], [[[0.5, 0.25], [0.5, 0.75]]]
        >>> boxops.multibox_detection(probabilities, [[0] * 8], anchors)[0].tolist()
        [[0.0, 0.75, 0.0, 0.0, 4.0, 5.0], [-1.0, 0.5, 0.0, 0.0, 4.0, 4.0]]
    """
    threshold = checks.number("nms_threshold", nms_threshold, 0, 1)
    pos_threshold = checks.number("pos_threshold", pos_threshold, 0, 1)

    def detect(route: Route, probabilities: Array, offsets: Array, anchors: Array) -> Array:
        anchors = checks.anchor_list(anchors)
        count, shape = anchors.shape[0], probabilities.shape
        if len(shape) != 3 or shape[2] != count or shape[1] < 2:
            hint = "; are its last two axes swapped?" if shape[1:2] == (count,) else ""
            raise shape_error("cls_probs", f"(B, 1 + C, {count}) with C >= 1", shape, hint)
        images = shape[0]
        if offsets.shape not in ((images, 4 * count), (images, count, 4)):
            expected = f"({images}, {4 * count}) or ({images}, {count}, 4)"
            raise shape_error("offset_preds", expected, offsets.shape)
        validation.result_shape((images, count, 6))
        offsets = offsets.reshape(images, count, 4)
        boxes = route.backend.map_boxes(coding.decode, (anchors, offsets), _DECODING, offsets.shape)
        rows = route.backend.detections(probabilities, boxes, threshold, pos_threshold)

        def decodable(name: str, offsets: Any) -> None:
            bad = ~np.isfinite(host_copy(name, boxes)).all(axis=-1)
            validation.refuse(name, bad, offsets, "that does not decode to a finite box")

        if rows is None:
            suspects = _DETECT.suspects((probabilities, offsets, anchors))
            raise_invalid(*suspects, (decodable, "offset_preds", offsets))
        return rows

    return _DETECT.run(detect, cls_probs, offset_preds, anchors)
