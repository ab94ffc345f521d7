"""The SSD recipe under the names and layouts of *Dive into Deep Learning*."""

from . import _checks, coding
from ._arrays import ANCHORS, BOXES, NUMBERS, Array, ArrayLike, Door, over_images, shape_error
from ._ground_truth import enter_scene
from .coding import MAX_RATIO, SSD_WEIGHTS
from .formats import box_convert

_ENCODE = Door({"anchors": BOXES, "assigned_bb": BOXES})
_DECODE = Door({"anchors": BOXES, "offset_preds": BOXES})
_HEAD = Door({"cls_probs": NUMBERS, "offset_preds": NUMBERS, "anchors": ANCHORS}, chooses=True)

_ENCODING = coding.encoding(SSD_WEIGHTS, MAX_RATIO)
_DECODING = coding.decoding(SSD_WEIGHTS, MAX_RATIO)


def box_corner_to_center(boxes: ArrayLike) -> Array:
    """(x1, y1, x2, y2) to (centre x, centre y, width, height), on `(..., 4)`."""
    return box_convert(boxes, "xyxy", "cxcywh")


def box_center_to_corner(boxes: ArrayLike) -> Array:
    """(centre x, centre y, width, height) to (x1, y1, x2, y2), on `(..., 4)`."""
    return box_convert(boxes, "cxcywh", "xyxy")


def offset_boxes(anchors: ArrayLike, assigned_bb: ArrayLike, eps: float = 1e-6) -> Array:
    """`encode_boxes` with SSD's weights: 10 · centre shift / anchor size, and 5 · log(size ratio).

    The ratio is held within [eps, 1 / eps]. Nothing is added to it, so `offset_inverse` gives the
    boxes back.
    """
    constants = coding.encoding(SSD_WEIGHTS, 1 / _checks.number("eps", eps, 1e-37, 1))
    return coding.apply(_ENCODE, "encode", anchors, assigned_bb, constants)


def offset_inverse(anchors: ArrayLike, offset_preds: ArrayLike) -> Array:
    """`decode_boxes` with SSD's weights: the xyxy boxes that predicted offsets describe."""
    return coding.apply(_DECODE, "decode", anchors, offset_preds, _DECODING)


@over_images(labels=3)
def multibox_target(
    anchors: ArrayLike, labels: ArrayLike, *, iou_threshold: float = 0.5
) -> tuple[Array, Array, Array]:
    """Training targets for a batch, by `assign_anchor_to_bbox` and `offset_boxes`.

    Args:
        anchors: `(1, A, 4)` or `(A, 4)`.
        labels: `(B, G, 5)`, or a list of B arrays `(G_i, 5)`, with rows (class, x1, y1, x2, y2).
            Rows of negative class are padding, whatever else they hold.

    Returns:
        The offsets `(B, 4A)`, which are 0 for background; a mask `(B, 4A)` that is 1 where they
        count; and int64 classes `(B, A)`, with 0 for background and the others raised by 1.
    """
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    no_images = isinstance(labels, list | tuple) and not labels
    scene = enter_scene({"labels": labels}, {"anchors": (ANCHORS, anchors)}, needs_classes=True)
    route, (labels,), anchors = scene.route, scene.truths, _checks.anchor_list(scene.arrays[0])
    if no_images:
        labels = labels[:0]
    elif not scene.batched:
        raise shape_error("labels", "(B, G, 5)", labels.shape[1:], "; for one image pass [labels]")
    _checks.result_shape((len(labels), 4 * len(anchors)))

    targets = route.backend.targets(anchors, labels, threshold, _ENCODING)
    if targets is None:
        _checks.labels("labels", labels)
        _checks.finite_boxes("anchors", anchors)
    offsets, mask, classes = map(route.restore, targets)
    return offsets, mask, classes


@over_images(cls_probs=3, offset_preds=2)
def multibox_detection(
    cls_probs: ArrayLike,
    offset_preds: ArrayLike,
    anchors: ArrayLike,
    nms_threshold: float = 0.5,
    pos_threshold: float = 0.009999999,
) -> Array:
    """Detections from an SSD head, as `(B, A, 6)` rows of (class, confidence, x1, y1, x2, y2).

    Each anchor takes its best class other than background, counted from 0, and NMS runs over all
    anchors whatever their class. The kept rows come first, by falling confidence. The others follow
    in anchor order with class -1. A row whose confidence p is under `pos_threshold` has class -1
    and confidence 1 - p. So the detections of an image are `rows[rows[:, 0] >= 0]`.

    Args:
        cls_probs: `(B, 1 + C, A)`, with the background first.
        offset_preds: `(B, 4A)` or `(B, A, 4)`, as `offset_boxes` makes them.
        anchors: `(1, A, 4)` or `(A, 4)`.
    """
    threshold = _checks.number("nms_threshold", nms_threshold, 0, 1)
    floor = _checks.number("pos_threshold", pos_threshold, 0, 1)
    route, (probabilities, offsets, anchors) = _HEAD.enter(cls_probs, offset_preds, anchors)
    anchors = _checks.anchor_list(anchors)
    count, shape = len(anchors), probabilities.shape
    if len(shape) != 3 or shape[2] != count or shape[1] < 2:
        hint = "; are its last two axes swapped?" if shape[1:2] == (count,) else ""
        raise shape_error("cls_probs", f"(B, 1 + C, {count}) with C >= 1", shape, hint)
    images = shape[0]
    if offsets.shape not in ((images, 4 * count), (images, count, 4)):
        expected = f"({images}, {4 * count}) or ({images}, {count}, 4)"
        raise shape_error("offset_preds", expected, offsets.shape)
    _checks.result_shape((images, count, 6))

    with route.scope():
        offsets = offsets.reshape(images, count, 4)
    boxes = route.backend.map_boxes("decode", (anchors, offsets), _DECODING, offsets.shape)
    rows = route.backend.detections(probabilities, boxes, threshold, floor)
    if rows is None:
        _checks.ordered_scores("cls_probs", probabilities)
        _checks.finite_boxes("anchors", anchors)
        _checks.finite_decoded("offset_preds", offsets, boxes)
    return route.restore(rows)
