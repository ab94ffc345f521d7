"""A small random batch for each family of heads, and a plain decoding of one image of it."""

import numpy as np
from numpy.testing import assert_allclose

import boxops
from boxops import heads

from . import reference

SIZE = 64, 96
CELLS = np.float32([(x, y, s) for s in (8, 16, 32) for y in range(64 // s) for x in range(96 // s)])
ANCHORS = boxops.multibox_prior((6, 7), [0.3], [1, 2, 0.5])[0]
ROWS = len(CELLS)
assert len(ANCHORS) == ROWS

FAMILIES = "yolox", "yolov5", "yolov8", "ssd", "retina", "blazeface", "fcos", "dfl", "detr"
FIELDS = "boxes", "scores", "labels", "indices", "keypoints", "extras"


def sample(family, random, images=2, classes=11):
    """The function, its arguments and its keywords."""

    def uniform(width, high=1.0):
        return random.random((images, ROWS, width), np.float32) * np.float32(high)

    def normal(width, spread=1.0):
        return random.standard_normal((images, ROWS, width), np.float32) * np.float32(spread)

    probabilities, pixels = uniform(classes) ** 20, uniform(4, 60) + 4
    if family == "yolox":
        return heads.yolox, (np.dstack([normal(4), uniform(1), probabilities]), SIZE), {}
    if family == "yolov5":
        return heads.yolov5, (np.dstack([pixels, uniform(1), probabilities]),), {}
    if family == "yolov8":
        output = (
            np.dstack([pixels, probabilities, uniform(6) * np.float32([60, 60, 1] * 2)])
            .swapaxes(1, 2)
            .copy()
        )
        return heads.yolov8, (output,), {"num_classes": classes}
    if family == "ssd":
        return heads.ssd, (normal(4), normal(classes + 1, 2), ANCHORS), {"activation": "softmax"}
    if family == "retina":
        keywords = {"activation": "sigmoid", "background": None, "landmarks": normal(10)}
        return heads.ssd, (normal(4), normal(classes, 2) - 4, ANCHORS * 64), keywords
    if family == "blazeface":
        output = np.dstack([normal(2), uniform(2, 20) + 20, normal(12, 5)])
        return heads.blazeface, (output, normal(1)[..., 0], ANCHORS[:, 2:].copy(), SIZE), {}
    if family == "fcos":
        keywords = {"centerness": uniform(1)[..., 0], "keypoints": normal(10), "offset": 0}
        return heads.fcos, (uniform(4, 3), probabilities, SIZE), keywords
    if family == "dfl":
        return heads.fcos, (normal(32), normal(classes, 2) - 4, SIZE), {"activation": "sigmoid"}
    return heads.detr, (normal(classes + 1, 2), uniform(4)), {}


def _corners(centres, sizes):
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def _sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def decoded(family, arguments, keywords, image):
    """Boxes, class scores and keypoints of all rows."""
    first, cell, stride = arguments[0][image], CELLS[:, :2], CELLS[:, 2:]
    if family == "yolox":
        boxes = _corners((first[:, :2] + cell) * stride, np.exp(first[:, 2:4]) * stride)
        return boxes, first[:, 5:] * first[:, 4:5], None
    if family == "yolov5":
        classes = first[:, 5:] if first.shape[1] > 6 else 1  # one class is not trained
        return _corners(first[:, :2], first[:, 2:4]), classes * first[:, 4:5], None
    if family == "yolov8":
        return _corners(first[:2].T, first[2:4].T), first[4:-6].T, first[-6:].T.reshape(-1, 2, 3)
    second = arguments[1][image]
    if family == "ssd":
        return reference.decode(ANCHORS, first), _softmax(second)[:, 1:], None
    if family == "retina":
        low, high = np.split(arguments[2][:, None], 2, axis=-1)
        points = (low + high) / 2 + keywords["landmarks"][image].reshape(-1, 5, 2) / 10 * (
            high - low
        )
        return reference.decode(arguments[2], first), _sigmoid(second), points
    if family == "blazeface":
        origins = arguments[2] * np.float32([96, 64])
        points = origins[:, None] + first[:, 4:].reshape(-1, 6, 2)
        return _corners(origins + first[:, :2], first[:, 2:4]), _sigmoid(second)[:, None], points
    if family == "fcos":
        points = (cell[:, None] + keywords["keypoints"][image].reshape(-1, 5, 2)) * stride[:, None]
        boxes = np.hstack([cell - first[:, :2], cell + first[:, 2:]]) * stride
        return boxes, second * keywords["centerness"][image][:, None], points
    if family == "dfl":
        reach = _softmax(first.reshape(-1, 4, 8)) @ np.arange(8, dtype="f")
        return (
            np.hstack([cell + 0.5 - reach[:, :2], cell + 0.5 + reach[:, 2:]]) * stride,
            _sigmoid(second),
            None,
        )
    return _corners(second[:, :2], second[:, 2:]), _softmax(first)[:, :-1], None


def assert_same(result, expected, to_numpy=np.asarray):
    assert len(expected) == len(result)
    for name in FIELDS:
        ours, theirs = getattr(result, name), getattr(expected, name)
        assert (ours is None) == (theirs is None)
        if ours is not None:
            assert_allclose(to_numpy(ours), theirs, rtol=1e-5, atol=1e-4, err_msg=name)
