"""NMS and its relatives."""

from functools import partial

import cv2
import ensemble_boxes
import lsnms
import numpy as np
import powerboxes
import torchvision

import boxops

from .. import inputs
from ..peers import ONNX_NMS, apart, on_torch, on_xla, openvino_nms, xywh
from ..timing import Case, close, on_numpy, same, same_set

NO_CAP = 2**31 - 1


def _one_class(entry):
    return lambda boxes, scores, iou: entry(boxes[None], scores[None, None], NO_CAP, iou, 0.0)


def _powerboxes(function):
    return lambda boxes, scores, iou: partial(function, boxes, scores.astype(float), iou, 0.0)


def _lsnms(boxes, scores, iou, classes=None):
    positive = boxes.astype(float) - min(boxes.min(), 0)  # it refuses negative coordinates
    return partial(lsnms.nms, positive, scores.astype(float), iou, 0.0, classes)


def _openvino_shifted(boxes, scores, classes, iou):
    infer = openvino_nms(NO_CAP, iou, 0.0)
    return lambda: infer([apart(boxes, classes)[None], scores[None, None]])


def _openvino_by_class(boxes, scores, classes, iou):
    table = (np.unique(classes)[:, None] == classes) * scores
    return ONNX_NMS["OpenVINO"](boxes[None], table[None], NO_CAP, iou, 0.0)


NMS = {
    "torchvision": on_torch(torchvision.ops.nms),
    **{name: _one_class(entry) for name, entry in ONNX_NMS.items()},
    "OpenCV": lambda boxes, scores, iou: partial(cv2.dnn.NMSBoxes, xywh(boxes), scores, 0.0, iou),
    "powerboxes": _powerboxes(powerboxes.nms),
    "powerboxes rtree": _powerboxes(powerboxes.rtree_nms),
    "lsnms": _lsnms,
}
BATCHED_NMS = {
    "torchvision": on_torch(torchvision.ops.batched_nms),
    "OpenVINO": _openvino_by_class,
    "OpenVINO, shifted boxes": _openvino_shifted,
    "OpenCV": lambda boxes, scores, classes, iou: partial(
        cv2.dnn.NMSBoxesBatched, xywh(boxes), scores, classes.astype("i"), 0.0, iou
    ),
    "lsnms": lambda boxes, scores, classes, iou: _lsnms(boxes, scores, iou, classes),
}


def _greedy(source):
    ours = on_numpy(boxops.nms)
    for fewest, most in (1, 30), (31, 130), (400, 900), (1000, 4000), (8000, 20_000):
        given = [(*each[:2], 0.5) for each in source.candidates(fewest, most)]
        yield Case(f"`nms`, {fewest:,} to {most:,} boxes", given, ours, NMS, same)

    def nearly_same(ours, theirs):  # the oracle works in float64, so a decision may flip
        return len(np.setxor1d(ours, theirs)) <= 1

    given = [(*inputs.scattered(100_000), 0.5)]
    peers = {name: NMS[name] for name in ("lsnms", "powerboxes rtree", "OpenVINO")}
    yield Case("`nms`, 100,000 scattered boxes", given, ours, peers, nearly_same)

    ours = on_numpy(boxops.batched_nms)
    for fewest, most in (50, 130), (1000, 4000):
        given = [(*each, 0.5) for each in source.candidates(fewest, most, several_classes=True)]
        # torchvision loses the order of ties when it merges the classes.
        yield Case(
            f"`batched_nms`, {fewest:,} to {most:,} boxes", given, ours, BATCHED_NMS, same_set
        )

    head = source.yolov8()[0]
    given = [(boxops.box_center_to_corner(head[:4].T), head[4:].max(axis=0))]
    ours = on_xla(lambda *both: boxops.nms(*both, 0.5, max_output=100, padded=True))
    peers = {
        "torchvision": on_torch(partial(torchvision.ops.nms, iou_threshold=0.5)),
        "OpenVINO": lambda boxes, scores: ONNX_NMS["OpenVINO"](
            boxes[None], scores[None, None], 100, 0.5, 0.0
        ),
    }
    yield Case(
        "`nms` under `jax.jit`, 8,400 boxes to 100",
        given,
        ours,
        peers,
        lambda a, b: same(a, b[:100]),
    )


def _variants(source):
    def same_scores(ours, theirs):  # near ties may be picked in either order
        return close(ours[1][:500], theirs[0][:500])

    # OpenCV takes whole pixels only.
    given = [(boxes.round(), scores) for boxes, scores, _ in source.candidates(2000, 4000)]
    peers = {
        "OpenCV": lambda boxes, scores: partial(
            cv2.dnn.softNMSBoxes, xywh(boxes).astype("i"), scores, 0.001, 0.3
        ),
        "OpenVINO": lambda boxes, scores: ONNX_NMS["OpenVINO"](
            boxes[None], scores[None, None], NO_CAP, 1.0, 0.001, 0.5
        ),
    }
    yield Case(
        "`soft_nms`, 2,000 to 4,000 boxes", given, on_numpy(boxops.soft_nms), peers, same_scores
    )

    random, given = np.random.default_rng(0), []
    for boxes, scores, classes in source.candidates(50, 130, several_classes=True):
        fractions = (boxes - boxes.min()) / np.ptp(boxes) * 0.9 + 0.05
        moved = fractions + np.tile(random.normal(0, 0.002, (3, len(boxes), 2)), 2)
        given.append(
            (list(moved), list(scores * random.uniform(0.8, 1, moved.shape[:2])), [classes] * 3)
        )
    name, ours = (
        "`weighted_boxes_fusion`, 3 models of 50 to 130 boxes",
        on_numpy(boxops.weighted_boxes_fusion),
    )
    peers = {"ensemble_boxes": on_numpy(ensemble_boxes.weighted_boxes_fusion)}
    yield Case(name, given, ours, peers, lambda a, b: close(a[1], b[1]))

    head, ours = source.yolov8(), on_numpy(boxops.dropin.onnx_nms)
    for floor in 0.25, 0.001:
        given = [(boxops.box_center_to_corner(head[:, :4].mT), head[:, 4:].copy(), 300, 0.5, floor)]
        name = f"`dropin.onnx_nms`, 80 classes of 8,400 boxes, score {floor}"
        yield Case(name, given, ours, ONNX_NMS, lambda a, b: same(a, b[0]))


def cases(source):
    yield from _greedy(source)
    yield from _variants(source)
