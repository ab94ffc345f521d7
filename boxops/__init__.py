"""Anchors, IoU, assignment, offset coding and NMS for NumPy, CuPy, torch and array API arrays."""

from . import dropin, heads
from .anchors import multibox_prior
from .assigners import Match, match_atss, match_max_iou
from .coding import decode_boxes, encode_boxes
from .decay import matrix_nms, soft_nms
from .detections import Detections
from .distances import decode_distances, dfl_decode, dfl_targets, encode_distances
from .dynamic import match_hungarian, match_simota, match_task_aligned
from .fitting import Coverage, anchor_coverage, kmeans_anchors
from .formats import box_convert, box_hull
from .geometry import box_area, clip_boxes_to_image, masks_to_boxes, remove_small_boxes
from .losses import complete_box_iou_loss, distance_box_iou_loss, generalized_box_iou_loss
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
from .pairs import overlapping_pairs
from .plot import bbox_to_rect, show_bboxes
from .precompile import warmup
from .pyramids import anchor_points, grid_anchors, ssd_anchors
from .resize import Resize
from .suppression import batched_nms, nms
from .targets import hard_negatives, match_targets, sample_balanced
from .threads import get_num_threads, set_num_threads
from .tiles import merge_tiles, tile_grid

__version__ = "0.2.0"

__all__ = [
    "Coverage",
    "Detections",
    "Match",
    "Resize",
    "anchor_coverage",
    "anchor_points",
    "assign_anchor_to_bbox",
    "batched_nms",
    "bbox_to_rect",
    "box_area",
    "box_center_to_corner",
    "box_convert",
    "box_corner_to_center",
    "box_hull",
    "box_ioa",
    "box_iou",
    "clip_boxes_to_image",
    "complete_box_iou",
    "complete_box_iou_loss",
    "decode_boxes",
    "decode_distances",
    "dfl_decode",
    "dfl_targets",
    "distance_box_iou",
    "distance_box_iou_loss",
    "dropin",
    "encode_boxes",
    "encode_distances",
    "generalized_box_iou",
    "generalized_box_iou_loss",
    "get_num_threads",
    "grid_anchors",
    "hard_negatives",
    "heads",
    "kmeans_anchors",
    "masks_to_boxes",
    "match_atss",
    "match_hungarian",
    "match_max_iou",
    "match_simota",
    "match_targets",
    "match_task_aligned",
    "matrix_nms",
    "merge_tiles",
    "multibox_detection",
    "multibox_prior",
    "multibox_target",
    "nms",
    "offset_boxes",
    "offset_inverse",
    "overlapping_pairs",
    "remove_small_boxes",
    "sample_balanced",
    "set_num_threads",
    "show_bboxes",
    "soft_nms",
    "ssd_anchors",
    "tile_grid",
    "warmup",
    "weighted_boxes_fusion",
    "weighted_nms",
]
