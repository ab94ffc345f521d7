"""Each contestant's public call, given its favourite input form outside the timing."""

from functools import partial

import cv2
import cython_bbox
import fastbbox
import lsnms
import numpy as np
import onnx
import onnxruntime
import powerboxes
import torch
import torchvision
from d2l import torch as d2l
from torchvision.models.detection._utils import Matcher

torch.set_num_threads(1)
cv2.setNumThreads(1)
onnxruntime.disable_telemetry_events()


def on_numpy(function):
    return lambda *arguments: partial(function, *arguments)


def on_torch(function):
    def convert(value):
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    return lambda *arguments: partial(function, *map(convert, arguments))


def xywh(boxes):
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)


def _opencv_nms(boxes, scores, threshold):
    return partial(cv2.dnn.NMSBoxes, xywh(boxes), scores, 0.0, threshold)


def _opencv_batched_nms(boxes, scores, classes, threshold):
    classes = classes.astype(np.int32)
    return partial(cv2.dnn.NMSBoxesBatched, xywh(boxes), scores, classes, 0.0, threshold)


def onnx_nms(boxes, scores, cap, threshold, floor):
    helper, kinds = onnx.helper, onnx.TensorProto
    graph = helper.make_graph(
        [
            helper.make_node(
                "NonMaxSuppression", ["boxes", "scores", "cap", "iou", "floor"], ["kept"]
            )
        ],
        "nms",
        [helper.make_tensor_value_info(name, kinds.FLOAT, None) for name in ("boxes", "scores")],
        [helper.make_tensor_value_info("kept", kinds.INT64, None)],
        [
            helper.make_tensor("cap", kinds.INT64, [1], [cap]),
            helper.make_tensor("floor", kinds.FLOAT, [1], [floor]),
            helper.make_tensor("iou", kinds.FLOAT, [1], [threshold]),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return partial(session.run, None, {"boxes": boxes, "scores": scores})


def _onnx_nms(boxes, scores, threshold):
    return onnx_nms(boxes[None], scores[None, None], len(boxes), threshold, 0.0)


def _powerboxes(function):
    return lambda boxes, scores, threshold: partial(
        function, boxes, scores.astype(np.float64), threshold, 0.0
    )


def _lsnms(boxes, scores, threshold, classes=None):
    positive = boxes.astype(np.float64) - min(boxes.min(), 0)  # it refuses negative coordinates
    return partial(lsnms.nms, positive, scores.astype(np.float64), threshold, 0.0, classes)


INDEXED_NMS = {"powerboxes rtree": _powerboxes(powerboxes.rtree_nms), "lsnms": _lsnms}
NMS = {
    "torchvision": on_torch(torchvision.ops.nms),
    "OpenCV": _opencv_nms,
    "ONNX Runtime": _onnx_nms,
    "powerboxes": _powerboxes(powerboxes.nms),
    **INDEXED_NMS,
}
BATCHED_NMS = {
    "torchvision": on_torch(torchvision.ops.batched_nms),
    "OpenCV": _opencv_batched_nms,
    "lsnms": lambda boxes, scores, classes, threshold: _lsnms(boxes, scores, threshold, classes),
}
BOX_IOU = {
    "torchvision": on_torch(torchvision.ops.box_iou),
    "powerboxes": on_numpy(powerboxes.iou_distance),
    "fastbbox": on_numpy(fastbbox.bbox_overlaps),
    "cython_bbox": lambda a, b: partial(
        cython_bbox.bbox_overlaps, a.astype(float), b.astype(float)
    ),
}

_matcher = Matcher(0.5, 0.5, allow_low_quality_matches=True)
ASSIGN = {
    "d2l": on_torch(lambda objects, anchors: d2l.assign_anchor_to_bbox(objects, anchors, "cpu")),
    "torchvision Matcher": on_torch(lambda *boxes: _matcher(torchvision.ops.box_iou(*boxes))),
}
PRIOR = {"d2l": on_torch(d2l.multibox_prior)}
TARGET = {"d2l": on_torch(d2l.multibox_target)}
DETECTION = {"d2l": on_torch(d2l.multibox_detection)}
