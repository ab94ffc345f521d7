"""Anchors, IoU, assignment, offset coding and NMS for NumPy, CuPy, torch and array API arrays."""

from . import dropin, heads
from .anchors import multibox_prior
from .coding import decode_boxes, encode_boxes
from .decay import matrix_nms, soft_nms
from .detections import Detections
from .formats import box_convert
from .geometry import box_area, clip_boxes_to_image, masks_to_boxes, remove_small_boxes
from .matching import assign_anchor_to_bbox
from .merging import weighted_boxes_fusion, weighted_nms
from .multibox import (
    box_center_to_corner,
    box_corner_to_center,
    multibox_detection,
    multibox_target,
    offset_boxes,
    offset_inverse,
)
from .overlap import box_ioa, box_iou, complete_box_iou, distance_box_iou, generalized_box_iou
from .plot import bbox_to_rect, show_bboxes
from .resize import Resize
from .runtime import get_num_threads, set_num_threads, warmup
from .suppression import batched_nms, nms

__version__ = "0.1.0"

__all__ = [
    "Detections",
    "Resize",
    "assign_anchor_to_bbox",
    "batched_nms",
    "bbox_to_rect",
    "box_area",
    "box_center_to_corner",
    "box_convert",
    "box_corner_to_center",
    "box_ioa",
    "box_iou",
    "clip_boxes_to_image",
    "complete_box_iou",
    "decode_boxes",
    "distance_box_iou",
    "dropin",
    "encode_boxes",
    "generalized_box_iou",
    "get_num_threads",
    "heads",
    "masks_to_boxes",
    "matrix_nms",
    "multibox_detection",
    "multibox_prior",
    "multibox_target",
    "nms",
    "offset_boxes",
    "offset_inverse",
    "remove_small_boxes",
    "set_num_threads",
    "show_bboxes",
    "soft_nms",
    "warmup",
    "weighted_boxes_fusion",
    "weighted_nms",
]
