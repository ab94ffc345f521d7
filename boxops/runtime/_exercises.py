"""Small calls that reach every kernel, and which of them each public function needs."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from boxops import dropin, multibox
from boxops._backends.protocol import Screen
from boxops._dispatch import NUMPY_ROUTE
from boxops._dispatch.capabilities import ANY_FORMAT, UPRIGHT
from boxops._formulas import basics, coding, overlap, warps
from boxops._formulas.formats import CONVERSIONS
from boxops.anchors import fitting, grids
from boxops.assign import by_anchor, by_prediction, targets
from boxops.boxes import formats, geometry, iou, pairing, sparse
from boxops.coding import distances
from boxops.detections import Detections
from boxops.suppression import greedy, soft, weighted
from boxops.tiling import tiles

_ROTATED: Any = ANY_FORMAT[len(UPRIGHT) :]
_SIZES = 9, 400, 90_000  # one for each algorithm of NMS


class Sample:
    """Arguments in one float type. Scores may be in any of `all_dtypes`."""

    def __init__(self, dtype: str, all_dtypes: list[str]) -> None:
        self.dtype, self.all_dtypes, self.backend = dtype, all_dtypes, NUMPY_ROUTE.backend
        self.stored = [dtype] + ["float16", "uint8", "int8"] * (dtype == "float32")
        self.boxes = self.row_of(400)
        self.scores, self.points = np.ones(400, dtype), self.boxes[:, :2].copy()
        self.labels = np.insert(self.boxes[:1], 0, 0, axis=1)
        self.predictions = self.labels, self.boxes, self.scores[:, None]

    def row_of(self, count: int, fmt: Any = "xyxy") -> Any:
        boxes = (np.arange(count)[:, None] * [2, 0, 2, 0] + [0, 0, 3, 3]).astype(self.dtype)
        return boxes if fmt == "xyxy" else formats.box_convert(boxes, "xyxy", fmt)


def _copies(s: Sample) -> None:
    for source in "float16", "float32", "float64", "int32", "int64":
        s.backend.converted(np.ones(1, source), np.dtype(s.dtype))


def _conversions(s: Sample, pairs: Any) -> None:
    for source, target in pairs:
        formats.box_convert(s.row_of(1, source), source, target)


def _formulas(s: Sample, *formulas: Any) -> None:
    """Each is a formula, its number of inputs and its number of constants."""
    for formula, inputs, constants in formulas:
        s.backend.map_boxes(formula, (s.boxes,) * inputs, (1.0,) * constants, s.boxes.shape)


def _overlap(s: Sample, measure: Any, fmts: Any = ("xyxy",)) -> None:
    for boxes, fmt in ((s.row_of(400, fmt), fmt) for fmt in fmts):
        measure(boxes[:1], boxes, fmt=fmt)
        measure(boxes, boxes, fmt=fmt, aligned=True)


def _loss(s: Sample, measure: overlap.Measure) -> None:
    s.backend.map_boxes(measure.loss, (s.boxes, s.boxes), (0.0,), s.scores.shape)
    s.backend.map_with_gradients(measure.loss, s.boxes, s.boxes, (0.0,))


def _nms(s: Sample, metric: Any, fmts: Any = ("xyxy",)) -> None:
    for dtype, count, fmt in product(s.all_dtypes, _SIZES, fmts):
        greedy.nms(s.row_of(count, fmt), np.ones(count, dtype), 0.5, fmt=fmt, metric=metric)


def _screening(s: Sample, combines: bool, subtracts: bool = False) -> None:
    for stored, order in product(s.stored, "CF"):
        scores = np.ones((1, 21, 6), stored, order)  # type: ignore[call-overload]
        s.backend.screen(scores, scores if combines else None, Screen(0.5, subtracts=subtracts))


def _rows(s: Sample, *more: str) -> None:
    for stored in *s.stored, *more:
        s.backend.take_rows(np.ones((1, 1, 1), stored), None, np.zeros(1, np.int64), 0.0, 1.0)


def _masks(s: Sample) -> None:
    taps = (np.zeros((1, 3), np.int64), np.zeros((1, 3), "f")) * 2
    for stored in s.stored:
        given = np.ones((1, 1), "f"), np.array([[0, 0, 1, 1]]), taps
        s.backend.assemble_masks(np.ones((1, 1, 1), stored), 0.0, *given)


def _cells(s: Sample) -> None:
    squares = grids.grid_anchors([1], [1], [1], [1], like=np.empty(0))
    formats.box_convert(squares, "xyxy", "cxcywh")
    formats.box_convert(squares, "xyxy", "xyxy")


def _opencv(s: Sample) -> None:
    for count in _SIZES:
        dropin.NMSBoxes(s.row_of(count), np.ones(count), 0, 0.5)
    dropin.NMSBoxes(s.boxes, s.scores, 0, 0.9, eta=0.9)


def _onnx(s: Sample) -> None:
    for dtype in "efd":
        dropin.onnx_nms(s.boxes[None], s.scores[None, None].astype(dtype), 1)


def _decay(s: Sample, function: Any) -> None:
    for method in "gaussian", "linear":
        function(s.boxes, s.scores, method=method)


def _in_each_format(s: Sample, call: Any, fmts: Any = ("xyxy", *_ROTATED)) -> None:
    for fmt in fmts:
        call(s.row_of(3000, fmt), fmt)


def _merge_tiles(s: Sample) -> None:
    for fmt, dtype in product(("xyxy", "cxcywhr", "xyxyxyxy"), s.all_dtypes):
        tile = Detections(s.row_of(9, fmt), np.ones(9, dtype), np.zeros(9, np.int64))
        tiles.merge_tiles([tile, tile], [[0, 0, 10, 10], [9, 0, 19, 10]])


def _pairs(s: Sample) -> None:
    places = np.arange(6000)
    rows, columns = places // 2, (places + 1) // 2  # one long chain, in which all are contested
    gains = (1 + columns % 2).astype(s.dtype)
    for choose in s.backend.greedy_pairs, s.backend.best_pairs:  # too sparse to need SciPy
        choose(rows, columns, gains, 3000, 3001)
    pairing.match_boxes(s.boxes, s.boxes, 0.5, method="greedy")


def _to_coco(s: Sample) -> None:
    _conversions(
        Sample("float64", []), [(fmt, "xywh") for fmt in UPRIGHT] + [(x, "xyxy") for x in UPRIGHT]
    )


def _with(function: Callable[..., Any], *settings: Any) -> Callable[[Sample], Any]:
    return lambda s: function(s, *settings)


# fmt: off
_NMS = "nms batched_nms heads weighted_nms multibox_detection dropin.onnx_nms"
_ROTATED_NMS = "nms batched_nms yolov8_obb end_to_end select dropin.non_max_suppression"
_OF_DISTANCES = "fcos torchvision_fcos yolov8_levels scrfd"
# Each exercise, and the functions that need it. "heads" and "others" stand for all such.
_TABLE: dict[Callable[[Sample], Any], str] = {
    _with(_nms, "iou"): _NMS,
    _with(_nms, "diou"): "nms batched_nms",
    _with(_nms, "ios"): "nms batched_nms",
    _with(_nms, "iou", _ROTATED): _ROTATED_NMS,
    _with(_nms, "ios", _ROTATED): "nms batched_nms",
    _with(_screening, False):
        f"{_OF_DISTANCES} yolov5 yolov5_levels yolov8 yolov8_obb end_to_end ssd retinanet detr "
        "rtdetr blazeface yunet select dropin.non_max_suppression multibox_detection",
    _with(_screening, True): "yolox yolov5 yolov5_levels fcos select",
    _with(_screening, True, True): "ssd detr select",
    (lambda s: s.backend.converted(np.ones(1, "e"), np.dtype("f"))):
        "fcos torchvision_fcos yunet",
    _rows: "heads",
    _with(_rows, "int32", "int64"): "ssd blazeface select",
    _masks: "yolov5 yolov8 end_to_end",
    _cells: f"yolox yunet yolov5_levels {_OF_DISTANCES}",
    _with(_formulas, (basics.rescale, 1, 4), (basics.rescale_and_clip, 1, 6)):
        "heads Resize.to_input Resize.to_image",
    _with(_formulas, (CONVERSIONS["cxcywh", "xyxy"], 1, 0)): "heads",
    _with(_formulas, (CONVERSIONS["xyxy", "xyxy"], 1, 0)): "end_to_end detr rtdetr",
    _with(_formulas, (coding.decode, 2, 5)):
        "yolox yunet ssd retinanet decode_boxes offset_inverse multibox_detection",
    _with(_formulas, (coding.encode, 2, 6)): "encode_boxes offset_boxes",
    _with(_formulas, (basics.clip, 1, 2)): "clip_boxes_to_image",
    _with(_formulas, (basics.sizes_at_origin, 1, 0)): "remove_small_boxes",
    (lambda s: s.backend.large_enough(s.boxes, 1.0)): "heads remove_small_boxes",
    (lambda s: distances.decode_distances(s.points, s.boxes)):
        f"decode_distances match_simota match_fcos {_OF_DISTANCES}",
    (lambda s: distances.encode_distances(s.points, s.boxes)): "encode_distances",
    (lambda s: distances.dfl_decode(s.boxes.reshape(-1, 8))): f"dfl_decode {_OF_DISTANCES}",
    (lambda s: distances.dfl_targets(s.boxes, 2)): "dfl_targets",
    (lambda s: multibox.multibox_prior(s.boxes[:1], 1, 1)):
        "multibox_prior grid_anchors ssd_anchors",
    (lambda s: multibox.multibox_prior((1, 1), 1, 1)):
        "multibox_prior grid_anchors ssd_anchors retinanet",
    _with(_conversions, [*product(UPRIGHT, UPRIGHT)]): "box_convert",
    _with(_conversions, [*product(ANY_FORMAT, _ROTATED)]):
        "box_convert Resize.to_input Resize.to_image merge_tiles transform_boxes evaluate",
    _with(_in_each_format, geometry.box_area, ANY_FORMAT): "box_area merge_tiles",
    _with(_in_each_format, formats.box_hull): "box_hull merge_tiles",
    (lambda s: geometry.masks_to_boxes(np.ones((1, 1, 1), bool))): "masks_to_boxes",
    _with(_overlap, iou.box_iou): "box_iou merge_tiles overlapping_pairs match_hungarian "
        "match_boxes",
    _with(_overlap, iou.box_iou, _ROTATED): "box_iou merge_tiles overlapping_pairs match_boxes",
    _with(_overlap, iou.box_ioa): "box_ioa match_max_iou match_atss match_fcos",
    _with(_overlap, iou.box_ioa, _ROTATED): "box_ioa merge_tiles",
    _with(_overlap, iou.generalized_box_iou): "generalized_box_iou match_hungarian",
    _with(_overlap, iou.distance_box_iou): "distance_box_iou",
    _with(_overlap, iou.complete_box_iou): "complete_box_iou dropin.TaskAlignedAssigner",
    _with(_loss, overlap.GIOU): "generalized_box_iou_loss",
    _with(_loss, overlap.DIOU): "distance_box_iou_loss",
    _with(_loss, overlap.CIOU): "complete_box_iou_loss",
    _with(_in_each_format, lambda x, fmt: multibox.assign_anchor_to_bbox(x[:1], x, fmt=fmt)):
        "assign_anchor_to_bbox",
    _with(_in_each_format, lambda x, fmt: sparse.overlapping_pairs(x, x, fmt=fmt)):
        "overlapping_pairs match_boxes",
    (lambda s: multibox.multibox_target(s.boxes, [s.labels])): "multibox_target",
    (lambda s: multibox.multibox_detection(s.points.T[None] * 0, s.boxes[None], s.boxes)):
        "multibox_detection",
    (lambda s: by_anchor.match_max_iou(s.labels, s.boxes, 0.5, 0.5)):
        "match_max_iou match_hungarian",
    (lambda s: by_anchor.match_atss(s.labels, s.boxes, [400])): "match_atss",
    (lambda s: by_prediction.match_simota(*s.predictions, s.points, 1.0)): "match_simota",
    (lambda s: by_prediction.match_task_aligned(*s.predictions, s.points)):
        "match_task_aligned dropin.TaskAlignedAssigner",
    (lambda s: targets.match_targets(np.zeros(1, int), s.labels)): "match_targets",
    (lambda s: targets.hard_negatives(np.arange(400) % 2 - 1, s.scores)): "hard_negatives",
    (lambda s: fitting.kmeans_anchors(s.boxes[:1, 2:], 1, seed=0)): "kmeans_anchors",
    (lambda s: fitting.anchor_coverage(s.boxes, s.boxes)): "anchor_coverage",
    _with(_decay, soft.soft_nms): "soft_nms",
    _with(_decay, soft.matrix_nms): "matrix_nms",
    (lambda s: weighted.weighted_nms(s.boxes, s.scores, 0.5)): "weighted_nms blazeface select",
    (lambda s: weighted.weighted_boxes_fusion([s.boxes], [s.scores], [s.scores])):
        "weighted_boxes_fusion",
    _with(_formulas, (warps.affine, 1, 6), (warps.perspective, 1, 9)): "transform_boxes",
    _with(_formulas, (warps.divided, 1, 2)): "normalize_boxes",
    _with(_formulas, (warps.multiplied, 1, 2)): "denormalize_boxes",
    (lambda s: by_anchor.match_fcos(s.labels, s.points, 1.0)): "match_fcos",
    _pairs: "match_boxes",
    _to_coco: "evaluate",
    _opencv: "dropin.NMSBoxes dropin.NMSBoxesBatched",
    _onnx: "dropin.onnx_nms",
    _merge_tiles: "merge_tiles",
    _copies: "others select",
    _with(_conversions, [pair for x in UPRIGHT[1:] for pair in (("xyxy", x), (x, "xyxy"))]):
        "others ssd",
}
# fmt: on


def exercises_of(function: str) -> list[int]:
    """Their numbers, which unlike the exercises themselves can be sent to another process."""
    is_head = function.startswith("heads.") or function == "dropin.non_max_suppression"
    names = {function.removeprefix("heads."), "heads" if is_head else "others"}
    return [at for at, users in enumerate(_TABLE.values()) if not names.isdisjoint(users.split())]


def exercise(number: int, dtype: str, all_dtypes: list[str]) -> None:
    [*_TABLE][number](Sample(dtype, all_dtypes))
