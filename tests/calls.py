"""One sample call of each public function that takes arrays, for tests that cover them all."""

import inspect

import numpy as np

import boxops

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
    boxops.dfl_decode: (OFFSETS.reshape(6, 8),),
    boxops.dfl_targets: (OFFSETS, 4),
    boxops.offset_boxes: (BOXES, OTHERS),
    boxops.offset_inverse: (BOXES, OFFSETS),
}
CHOOSING = {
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
ALL = DIFFERENTIABLE | CHOOSING | ON_HOST | {boxops.masks_to_boxes: (PROBABILITIES,)}


def arguments(function, convert):
    return [convert(value) if isinstance(value, np.ndarray) else value for value in ALL[function]]


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def names(function):
    return list(inspect.signature(function).parameters)
