"""Compiling every kernel ahead of its first call, by running it on a few boxes."""

from typing import Any

import cupy
import numpy as np

from boxops._backends.protocol import EVERY_ROW, Finish
from boxops._formulas import basics, coding, warps
from boxops._formulas.formats import CONVERSIONS
from boxops._formulas.overlap import CIOU, DIOU, GIOU, MEASURES

from . import detection, filters, finishing, geometry, predictions, screening
from .assign import max_iou, targets
from .nms import padded_nms

# Formulas on rows, with their numbers of arrays and of constants.
_ROW_FORMULAS = (
    *((formula, 1, 0) for formula in CONVERSIONS.values()),
    (basics.sizes_at_origin, 1, 0),
    (basics.clip, 1, 2),
    (basics.rescale, 1, 4),
    (basics.rescale_and_clip, 1, 6),
    (warps.divided, 1, 2),
    (warps.multiplied, 1, 2),
    (warps.affine, 1, 6),
    (warps.perspective, 1, 9),
    (coding.encode, 2, 6),
    (coding.decode, 2, 5),
    (coding.encode_distances, 2, 0),
    (coding.decode_distances, 2, 0),
)


def compile_all(dtype: Any, score_dtypes: Any) -> None:
    """For boxes of one float type."""
    boxes, objects = cupy.ones((2, 4), dtype), cupy.ones((1, 2, 5), dtype)
    _geometry(boxes)
    for score_dtype in score_dtypes:
        _suppression(boxes, cupy.ones(2, score_dtype))
    for stored in dtype, np.int8, np.uint8:
        _screening(cupy.ones((1, 2, 2), stored))
    _training(boxes, objects)


def _geometry(boxes: Any) -> None:
    for formula, arrays, constants in _ROW_FORMULAS:
        geometry.map_boxes(formula, (boxes,) * arrays, (1.0,) * constants, (2, 4))
    for formula in basics.area, basics.area_of_sizes:
        geometry.map_boxes(formula, (boxes,), (), (2,))
    for measure in MEASURES.values():
        geometry.pairwise(measure, boxes, boxes, 0.0, (2, 2))
        geometry.map_boxes(measure.aligned, (boxes, boxes), (0.0,), (2,))
    for measure in GIOU, DIOU, CIOU:
        geometry.map_boxes(measure.loss, (boxes, boxes), (0.0,), (2,))
    geometry.anchor_grid(boxes[0], boxes[0], boxes)
    filters.large_enough(boxes, 0.0)


def _suppression(boxes: Any, scores: Any) -> None:
    for metric in "iou", "diou", "ios":
        padded_nms(boxes[None], scores[None], None, 0.5, 0.0, 2, metric)
    rows, table = cupy.zeros(2, np.int64), np.array([[0.0, 0, 1, 1, 9, 9]])
    fields = boxes * cupy.asarray([0, 0, 1, 1], boxes.dtype), scores, rows, rows, None, None
    for clip in True, False:
        finishing.finish_images(fields, [2], Finish(0.5, 2, False, clip, False, table, table))


def _screening(scores: Any) -> None:
    for extra, subtracts in (None, False), (scores, False), (scores, True):
        screening.screen(scores, extra, EVERY_ROW._replace(subtracts=subtracts))
    screening.take_rows(scores, None, cupy.zeros(1, np.int64), 0.0, 1.0)


def _training(boxes: Any, objects: Any) -> None:
    scores = cupy.ones((1, 2, 2), boxes.dtype)
    detection.detections(scores, boxes[None], 0.5, 0.1)
    targets(boxes, objects, 0.5, (1.0,) * 6)
    matches, quality, _ = max_iou(boxes, objects, 0.5, 0.5, True)
    filters.matched_rows(matches, objects)
    filters.hard_negatives(matches, quality, 1.0)
    predictions.are_probabilities(scores)
    predictions.of_present_classes(scores, cupy.asnumpy(objects))
    predictions.background_sums(scores)
