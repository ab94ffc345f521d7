"""Anchors, IoU, assignment, offset coding and NMS for NumPy, CuPy, torch and array API arrays."""

import importlib
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import dropin, heads
    from ._dispatch.wrappers import Match
    from .anchors.fitting import Coverage, anchor_coverage, kmeans_anchors
    from .anchors.grids import anchor_points, grid_anchors, ssd_anchors
    from .assign.by_anchor import BACKGROUND, IGNORE, match_atss, match_fcos, match_max_iou
    from .assign.by_prediction import match_hungarian, match_simota, match_task_aligned
    from .assign.targets import hard_negatives, match_targets, sample_balanced
    from .boxes.formats import box_convert, box_hull
    from .boxes.geometry import box_area, clip_boxes_to_image, masks_to_boxes, remove_small_boxes
    from .boxes.iou import box_ioa, box_iou, complete_box_iou, distance_box_iou, generalized_box_iou
    from .boxes.losses import complete_box_iou_loss, distance_box_iou_loss, generalized_box_iou_loss
    from .boxes.masks import Masks
    from .boxes.pairing import match_boxes
    from .boxes.resize import Resize
    from .boxes.sparse import overlapping_pairs
    from .boxes.transforms import denormalize_boxes, normalize_boxes, transform_boxes
    from .coding.distances import decode_distances, dfl_decode, dfl_targets, encode_distances
    from .coding.offsets import decode_boxes, encode_boxes
    from .detections import Detections
    from .evaluation.scoring import Evaluation, evaluate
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
_BUILTINS = min, max, math.pow  # as they are before `torch.export` replaces them

__all__ = [
    "BACKGROUND",
    "IGNORE",
    "Coverage",
    "Detections",
    "Evaluation",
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
    "denormalize_boxes",
    "dfl_decode",
    "dfl_targets",
    "distance_box_iou",
    "distance_box_iou_loss",
    "dropin",
    "encode_boxes",
    "encode_distances",
    "evaluate",
    "generalized_box_iou",
    "generalized_box_iou_loss",
    "get_num_threads",
    "grid_anchors",
    "hard_negatives",
    "heads",
    "kmeans_anchors",
    "masks_to_boxes",
    "match_atss",
    "match_boxes",
    "match_fcos",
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
    "normalize_boxes",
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
    "transform_boxes",
    "warmup",
    "weighted_boxes_fusion",
    "weighted_nms",
]

# Each module loads on first use, so that a short program pays only for what it calls.
_MODULES = {
    "_dispatch.wrappers": "Match",
    "anchors.fitting": "Coverage anchor_coverage kmeans_anchors",
    "anchors.grids": "anchor_points grid_anchors ssd_anchors",
    "assign.by_anchor": "BACKGROUND IGNORE match_atss match_fcos match_max_iou",
    "assign.by_prediction": "match_hungarian match_simota match_task_aligned",
    "assign.targets": "hard_negatives match_targets sample_balanced",
    "boxes.formats": "box_convert box_hull",
    "boxes.geometry": "box_area clip_boxes_to_image masks_to_boxes remove_small_boxes",
    "boxes.iou": "box_ioa box_iou complete_box_iou distance_box_iou generalized_box_iou",
    "boxes.losses": "complete_box_iou_loss distance_box_iou_loss generalized_box_iou_loss",
    "boxes.masks": "Masks",
    "boxes.pairing": "match_boxes",
    "boxes.resize": "Resize",
    "boxes.sparse": "overlapping_pairs",
    "boxes.transforms": "denormalize_boxes normalize_boxes transform_boxes",
    "coding.distances": "decode_distances dfl_decode dfl_targets encode_distances",
    "coding.offsets": "decode_boxes encode_boxes",
    "detections": "Detections",
    "evaluation.scoring": "Evaluation evaluate",
    "multibox": "assign_anchor_to_bbox box_center_to_corner box_corner_to_center offset_boxes "
    "offset_inverse multibox_detection multibox_prior multibox_target",
    "plot": "bbox_to_rect show_bboxes",
    "runtime.threads": "get_num_threads set_num_threads",
    "runtime.warming": "warmup",
    "suppression.greedy": "batched_nms nms",
    "suppression.soft": "matrix_nms soft_nms",
    "suppression.weighted": "weighted_boxes_fusion weighted_nms",
    "tiling.tiles": "merge_tiles tile_grid",
}

if not TYPE_CHECKING:  # or checkers would let any name pass

    def __getattr__(name: str) -> object:
        home = next((module for module, names in _MODULES.items() if name in names.split()), None)
        if home is None and name not in __all__:
            raise AttributeError(f"module 'boxops' has no attribute {name!r}")
        with importlib.import_module("boxops._backends.threadpool").importing:
            module = importlib.import_module(f"boxops.{home or name}")
        return globals().setdefault(name, getattr(module, name) if home else module)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
