"""Peers that several groups share. An entry converts its input outside the timing."""

from functools import cache, partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import openvino
import openvino.opset13 as opset
import torch

torch.set_num_threads(1)
cv2.setNumThreads(1)
onnxruntime.disable_telemetry_events()


def _converted(convert, arguments):
    return [convert(each) if isinstance(each, np.ndarray) else each for each in arguments]


def on_torch(function):
    return lambda *arguments: partial(function, *_converted(torch.from_numpy, arguments))


def on_xla(function):
    """Under `jax.jit`, for a function that gives one array."""
    compiled = jax.jit(function)

    def call(*arrays):
        return compiled(*arrays).block_until_ready()

    return lambda *arguments: partial(call, *_converted(jnp.asarray, arguments))


def _iou_of_corners(first, second, low, high, generalized):
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = first, second
    width, height = low(ax2, bx2) - high(ax1, bx1), low(ay2, by2) - high(ay1, by1)
    shared = high(width, 0) * high(height, 0)
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared
    if not generalized:
        return shared / union
    hull = (high(ax2, bx2) - low(ax1, bx1)) * (high(ay2, by2) - low(ay1, by1))
    return shared / union - (hull - union) / hull


def _corners(first, second):
    """As columns and as rows, which compilers vectorise best."""
    return [first[:, at, None] for at in range(4)], [second[None, :, at] for at in range(4)]


def broadcast_iou(first, second, generalized=False):
    """For `on_xla`."""
    return _iou_of_corners(*_corners(first, second), jnp.minimum, jnp.maximum, generalized)


@cache
def _openvino_iou(rows, columns, generalized):
    def high(one, other):
        return opset.relu(one) if isinstance(other, int) else opset.maximum(one, other)

    given = [
        [opset.parameter(shape, np.float32) for _ in range(4)]
        for shape in ([rows, 1], [1, columns])
    ]
    result = _iou_of_corners(*given, opset.minimum, high, generalized)
    return _on_openvino([result], given[0] + given[1])


def compiled_ious(generalized=False):
    """Broadcast IoU under each compiler, for the very shapes of the input."""

    def on_openvino(first, second):
        corners = [each.copy() for box in _corners(first, second) for each in box]
        return partial(_openvino_iou(len(first), len(second), generalized), corners)

    def on_inductor(first, second):
        corners = [[torch.from_numpy(x.copy()) for x in box] for box in _corners(first, second)]
        return partial(inductor, *corners, torch.clamp_max, torch.clamp_min, generalized)

    inductor = torch.compile(_iou_of_corners, dynamic=False, fullgraph=True)
    return {
        "XLA": on_xla(partial(broadcast_iou, generalized=generalized)),
        "OpenVINO": on_openvino,
        "torch.compile": on_inductor,
    }


def xywh(boxes):
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)


def apart(boxes, classes):
    """The usual way to keep classes apart in an NMS that knows none."""
    return boxes + (classes.astype("f") * (boxes.max() - boxes.min() + 1))[:, None]


@cache
def openvino_nms(cap, threshold, floor, sigma=0.0):
    """A function of `[boxes, scores]` in ONNX's layout. The next call overwrites its results."""
    given = [opset.parameter(shape, np.float32) for shape in ([-1, -1, 4], [-1, -1, -1])]
    limits = map(opset.constant, (np.int64(cap), *np.float32([threshold, floor, sigma / 2])))
    node = opset.non_max_suppression(*given, *limits, sort_result_descending=False)
    return _on_openvino(node.outputs()[: 2 if sigma else 1], given)


def _on_openvino(results, parameters):
    model = openvino.Model(results, parameters)
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def infer(arrays):  # setting the tensors halves the cost of a call, against `infer(arrays)`
        for at, array in enumerate(arrays):
            request.set_input_tensor(at, openvino.Tensor(array, shared_memory=True))
        return request.infer(share_inputs=True, share_outputs=True)

    return infer


@cache
def onnxruntime_nms(cap, threshold, floor):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 11]>
        nms (float[B, N, 4] boxes, float[B, C, N] scores) => (int64[K, 3] kept)
        <int64[1] cap = {{{cap}}}, float[1] iou = {{{threshold}}}, float[1] floor = {{{floor}}}>
        {{ kept = NonMaxSuppression(boxes, scores, cap, iou, floor) }}""")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return partial(session.run, None)


ONNX_NMS = {
    "ONNX Runtime": lambda boxes, scores, *limits: partial(
        onnxruntime_nms(*limits), {"boxes": boxes, "scores": scores}
    ),
    "OpenVINO": lambda boxes, scores, *limits: partial(openvino_nms(*limits), [boxes, scores]),
}
