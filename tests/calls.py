"""One sample call of each public function that takes arrays, for tests that cover them all."""

import dataclasses
import functools
import inspect
from itertools import pairwise

import numpy as np

import boxops
from boxops import dropin, heads

from . import samples

_random = np.random.default_rng(1)
# Small whole numbers, which every dtype holds, with areas that overflow the narrow ones.
BOXES, OTHERS = (abs(samples.boxes(_random, 12, float, 60, 50) + 15).round() for _ in range(2))
SCORES = _random.permutation(12).astype(float)
OFFSETS = _random.integers(0, 3, (12, 4)).astype(float)
LABELS = np.insert(OTHERS, 0, 2, axis=1).reshape(2, 6, 5)
PROBABILITIES = _random.integers(0, 2, (1, 3, 12)).astype(float)
POINTS = BOXES[:, :2] + 5
OBJECTS = (SCORES % 3).astype(float)
ROTATED, TURNED = (np.c_[each, SCORES * 17] for each in (BOXES, OTHERS))
HEAD = LABELS[0], BOXES, PROBABILITIES[0].T.copy()

DIFFERENTIABLE = {
    boxops.box_area: (BOXES,),
    boxops.box_center_to_corner: (BOXES,),
    boxops.box_convert: (BOXES, "xywh", "yxyx"),
    boxops.box_corner_to_center: (BOXES,),
    boxops.box_hull: (ROTATED,),
    boxops.box_ioa: (BOXES, OTHERS),
    boxops.box_iou: (BOXES, OTHERS),
    boxops.clip_boxes_to_image: (BOXES, (50, 60)),
    boxops.complete_box_iou: (BOXES, OTHERS),
    boxops.decode_boxes: (BOXES, OFFSETS),
    boxops.distance_box_iou: (BOXES, OTHERS),
    boxops.encode_boxes: (BOXES, OTHERS),
    boxops.generalized_box_iou: (BOXES, OTHERS),
    boxops.complete_box_iou_loss: (BOXES, OTHERS),
    boxops.distance_box_iou_loss: (BOXES, OTHERS, "mean"),
    boxops.generalized_box_iou_loss: (BOXES, OTHERS, "sum"),
    boxops.decode_distances: (POINTS, OFFSETS, 2),
    boxops.encode_distances: (POINTS, OTHERS, 2),
    boxops.transform_boxes: (BOXES, [[0.5, -1, 70], [2, 0.25, -3]]),
    boxops.normalize_boxes: (BOXES, (48, 64)),
    boxops.denormalize_boxes: (BOXES, (48, 64)),
    boxops.dfl_decode: (OFFSETS.reshape(6, 8),),
    boxops.dfl_targets: (OFFSETS, 4),
    boxops.offset_boxes: (BOXES, OTHERS),
    boxops.offset_inverse: (BOXES, OFFSETS),
}
SELECTION = {
    boxops.assign_anchor_to_bbox: (OTHERS, BOXES),
    boxops.batched_nms: (BOXES, SCORES, SCORES % 2, 0.1),
    boxops.multibox_detection: (PROBABILITIES, OFFSETS[None], BOXES),
    boxops.multibox_target: (BOXES, LABELS),
    boxops.match_max_iou: (OTHERS, BOXES, 0.3, 0.1),
    boxops.match_targets: (OBJECTS, LABELS[0]),
    boxops.nms: (BOXES, SCORES, 0.1),
    boxops.remove_small_boxes: (BOXES, 20),
}
ON_HOST = {
    boxops.match_atss: (OTHERS, BOXES, (8, 4)),
    boxops.match_boxes: (BOXES, OTHERS, 0.1),
    boxops.match_fcos: (OTHERS, POINTS, 8),
    boxops.match_hungarian: HEAD,
    boxops.match_simota: (*HEAD, POINTS, 4),
    boxops.match_task_aligned: (*HEAD, POINTS),
    boxops.matrix_nms: (BOXES, SCORES),
    boxops.overlapping_pairs: (BOXES, OTHERS, 0.1),
    boxops.soft_nms: (BOXES, SCORES),
    boxops.weighted_boxes_fusion: (
        BOXES.reshape(2, 6, 4),
        SCORES.reshape(2, 6),
        SCORES.reshape(2, 6) % 2,
    ),
    boxops.weighted_nms: (BOXES, SCORES, 0.1),
}


ANCHOR_ROWS, PYRAMID = np.r_[BOXES, OTHERS][:21], ([4, (2, 3)], [8, 16])
ROWS = np.c_[ANCHOR_ROWS, _random.integers(0, 2, (21, 3))]  # a head for an input of 32 x 32
CELL_ROWS = np.c_[ROWS[:, :4] % 2, ROWS[:, 4:]]
LOGITS = 2 * ROWS[:, 4:] * [1, 1, 0]
SIZED, FIT = boxops.box_convert(BOXES, "xyxy", "xywh"), boxops.Resize((72, 128), 64, "center")


def flat(result):
    """The arrays in a result."""
    if dataclasses.is_dataclass(result):
        result = [getattr(result, field.name) for field in dataclasses.fields(result)]
    if isinstance(result, list | tuple):
        return tuple(array for each in result for array in flat(each))
    return (result,) if hasattr(result, "dtype") else ()


def _adapted(function, call=None, first=None):
    """A function that takes its arrays first, and gives a tuple of arrays."""

    @functools.wraps(function)
    def adapted(*arguments, **keywords):
        return flat((call or function)(*arguments, **keywords))

    adapted.first = first
    return adapted


def _generator(function, *settings):
    return _adapted(function, lambda like: function(*settings, like=like), "like")


def _seeded(function):
    return _adapted(function, functools.partial(function, seed=0))


def _head(function, **settings):
    def call(*given):  # integers are only taken with a scale
        return function(
            *(x if isinstance(x, int) else heads.Quantized(x, 1, 0) for x in given), **settings
        )

    return _adapted(function, call)


def _levels(function, counts, call):
    """The head of an input of 32 x 32, with the rows of each array cut into levels."""
    edges = np.cumsum([0, *counts])

    def cut(array):
        if array is None or not hasattr(array, "shape"):
            return [heads.Quantized(array and array[a:b], 1, 0) for a, b in pairwise(edges)]
        return [heads.Quantized(array[a:b, ...], 1, 0) for a, b in pairwise(edges)]

    return _adapted(
        function, lambda *given: call(*map(cut, given)), "(boxes|levels|scores|cls|outputs)"
    )


def _end_to_end(rows, maps):
    given = heads.Quantized(rows, 1, 0), heads.Quantized(maps, 1, 0)
    found = heads.end_to_end(given[0], prototypes=given[1])
    return found.boxes, found.labels, found.extras + sum(found.masks.areas.tolist()[:1])


def _select(scores, boxes):
    found = heads.select(heads.Quantized(scores, 1, 0))
    return found.finish(found.take(heads.Quantized(boxes, 1, 0)))


def _ultralytics(prediction):
    return dropin.non_max_suppression(heads.Quantized(prediction, 1, 0))


def _merge(boxes, scores, labels):
    tile = boxops.Detections(boxes, scores, labels)
    scene = boxops.merge_tiles([tile, tile], [[0, 0, 200, 200], [2, 0, 202, 200]])
    return scene.boxes, scene.labels, scene.indices


def _evaluate(boxes, scores, truth, **options):
    """Its plain numbers, as a factor of an array in the library of the input."""
    found = boxops.Detections(boxes, scores, boxops.nms(boxes, scores, 1.0) * 0)
    return (found.labels + round(1000 * boxops.evaluate(found, truth, **options).ap50),)


def _task_aligned(scores, boxes, points, labels, truths, present):
    given = scores, boxes, points, labels, truths, present
    return dropin.TaskAlignedAssigner(3, 3, topk2=2)(*given)[:3]


OTHER = {
    _adapted(boxops.evaluate, _evaluate, "boxes"): (BOXES.copy(), SCORES, BOXES[::2]),
    _adapted(dropin.TaskAlignedAssigner, _task_aligned, "pd_scores"): (
        HEAD[2][None],
        BOXES[None],
        POINTS,
        LABELS[:1, :, :1].copy(),
        LABELS[:1, :, 1:].copy(),
        np.ones((1, 6, 1)),
    ),
    boxops.hard_negatives: (OBJECTS, SCORES),
    _seeded(boxops.sample_balanced): (OBJECTS, 4),
    _seeded(boxops.kmeans_anchors): (SIZED[:, 2:].copy(), 2),
    _adapted(boxops.anchor_coverage): (OTHERS, BOXES),
    _adapted(boxops.merge_tiles, _merge, "boxes"): (BOXES, SCORES, SCORES % 2),
    _adapted(boxops.Resize.to_image, FIT.to_image, "coordinates"): (BOXES,),
    _adapted(boxops.Resize.to_input, FIT.to_input, "coordinates"): (POINTS,),
    _generator(boxops.multibox_prior, (2, 3), [0.5], [1, 4]): (BOXES,),
    _generator(boxops.grid_anchors, *PYRAMID, [16, 32], [1, 4]): (BOXES,),
    _generator(boxops.ssd_anchors, PYRAMID[0], [0.25, 0.5, 1], [4]): (BOXES,),
    _generator(boxops.anchor_points, *PYRAMID): (BOXES,),
    _generator(boxops.tile_grid, 100, 64, 8): (BOXES,),
    _head(heads.yolox): (CELL_ROWS, 32),
    _head(heads.yolov5, layout="channels_last"): (ROWS,),
    _head(heads.yolov8): (ROWS.T.copy(),),
    _head(heads.yolov8_obb): (ROWS.T.copy(),),
    _head(heads.ssd): (CELL_ROWS[:, :4].copy(), ROWS[:, 4:].copy(), ANCHOR_ROWS),
    _head(heads.fcos): (ANCHOR_ROWS, ROWS[:, 4:].copy(), 32),
    _head(heads.blazeface): (ROWS[:, :6].copy(), ROWS[:, 6].copy(), CELL_ROWS[:, :2].copy(), 32),
    _head(heads.detr, activation="softmax"): (ROWS[:, 4:].copy(), CELL_ROWS[:, :4].copy()),
    _head(heads.rtdetr): (LOGITS, CELL_ROWS[:, :4].copy()),
    _head(heads.retinanet): (
        np.tile(CELL_ROWS[:, :4], (10, 1))[:207],
        np.tile(LOGITS, (10, 1))[:207],
        32,
    ),
    _head(heads.torchvision_fcos): (
        np.r_[ANCHOR_ROWS, BOXES[:2]],
        np.r_[LOGITS, LOGITS[:2]],
        np.ones((23, 1)),
        32,
    ),
    _adapted(heads.end_to_end, _end_to_end): (
        np.c_[ROWS[:, :5], ROWS[:, 5:], ROWS[:, 4]],
        OFFSETS.repeat(8, 1).repeat(3, 0).reshape(2, 24, 24),
    ),
    _levels(heads.yolov8_levels, (16, 4, 1), lambda *a: heads.yolov8_levels(*a, 32)): (
        ANCHOR_ROWS,
        LOGITS,
    ),
    _levels(
        heads.yolov5_levels,
        (16, 4, 1),
        lambda a: heads.yolov5_levels(a, [[8, 8], [16, 24], [40, 32]], 32),
    ): (np.c_[CELL_ROWS[:, :4], LOGITS],),
    _levels(heads.scrfd, (32, 8, 2), lambda a, b: heads.scrfd(a + b, 32)): (
        np.tile(ROWS[:, 4:5], (2, 1)),
        np.tile(ANCHOR_ROWS, (2, 1)),
    ),
    _levels(heads.yunet, (16, 4, 1), lambda a, b: heads.yunet(a + a + b, 32)): (
        ROWS[:, 4:5].copy(),
        CELL_ROWS[:, :4].copy(),
    ),
    _adapted(heads.select, _select): (ROWS[:, 4:].copy(), ANCHOR_ROWS),
    _adapted(dropin.non_max_suppression, _ultralytics): (ROWS.T[None].copy(),),
    dropin.NMSBoxes: (SIZED, SCORES, 0.5, 0.1),
    dropin.NMSBoxesBatched: (SIZED, SCORES, SCORES % 2, 0.5, 0.1),
    dropin.onnx_nms: (BOXES[None], PROBABILITIES, 5, 0.1),
}
BASIC = DIFFERENTIABLE | SELECTION | ON_HOST | {boxops.masks_to_boxes: (PROBABILITIES,)}
ALL = BASIC | OTHER


def computing_functions():
    """All public functions but those for drawing and for settings."""
    apart = {
        "bbox_to_rect",
        "show_bboxes",
        "get_num_threads",
        "set_num_threads",
        "warmup",
        "from_metadata",
    }
    return {boxops.Resize.to_image, boxops.Resize.to_input, dropin.TaskAlignedAssigner} | {
        function
        for module in (boxops, heads, dropin)
        for name in set(module.__all__) - apart
        if inspect.isfunction(function := getattr(module, name))
    }


def arguments(function, convert):
    return [convert(value) if isinstance(value, np.ndarray) else value for value in ALL[function]]


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def float_type(function, given, default_float):
    """Of a function's results, for input of the dtype `given`."""
    is_head = ".heads." in function.__module__ or function.__name__ == "non_max_suppression"
    if function is boxops.masks_to_boxes or given == "float16" or (is_head and "int" in given):
        return np.float32
    return default_float if "int" in given else given


def names(function):
    return list(inspect.signature(function).parameters)


def first_name(function):
    return getattr(function, "first", None) or names(function)[0]
