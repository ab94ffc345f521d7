"""Anchors, IoU, assignment, offset coding and NMS for NumPy, CuPy, torch and array API arrays."""

from . import dropin, heads
from ._dispatch.wrappers import Match
from .anchors.fitting import Coverage, anchor_coverage, kmeans_anchors
from .anchors.grids import anchor_points, grid_anchors, ssd_anchors
from .assign.by_anchor import BACKGROUND, IGNORE, match_atss, match_max_iou
from .assign.by_prediction import match_hungarian, match_simota, match_task_aligned
from .assign.targets import hard_negatives, match_targets, sample_balanced
from .boxes.formats import box_convert, box_hull
from .boxes.geometry import box_area, clip_boxes_to_image, masks_to_boxes, remove_small_boxes
from .boxes.iou import box_ioa, box_iou, complete_box_iou, distance_box_iou, generalized_box_iou
from .boxes.losses import complete_box_iou_loss, distance_box_iou_loss, generalized_box_iou_loss
from .boxes.masks import Masks
from .boxes.resize import Resize
from .boxes.sparse import overlapping_pairs
from .coding.distances import decode_distances, dfl_decode, dfl_targets, encode_distances
from .coding.offsets import decode_boxes, encode_boxes
from .detections import Detections
from .multibox import (
    assign_anchor_to_bbox,
    box_center_to_corner,
    box_corner_to_center,
    multibox_detection,
    multibox_prior,
    multibox_target,
    offset_boxes,
    offset_inverse,
)
from .plot import bbox_to_rect, show_bboxes
from .runtime.threads import get_num_threads, set_num_threads
from .runtime.warming import warmup
from .suppression.greedy import batched_nms, nms
from .suppression.soft import matrix_nms, soft_nms
from .suppression.weighted import weighted_boxes_fusion, weighted_nms
from .tiling.tiles import merge_tiles, tile_grid

__version__ = "0.2.0"

__all__ = [
    "BACKGROUND",
    "IGNORE",
    "Coverage",
    "Detections",
    "Masks",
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

# Pickles name a class by its module, which must outlast any move of its file.
for _public in Coverage, Detections, Masks, Match, Resize:
    _public.__module__ = __name__
