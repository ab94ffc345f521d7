"""The Numba backend. It trusts the dtypes and shapes of its aligned NumPy arrays.

They are C-contiguous, except that `map_boxes` takes rows with gaps between them, and `converted`,
`screen` and `nms_per_class` take any strides.
"""

from .clustering import refine_shapes
from .conversion import converted
from .detection import detections
from .distances import cells, distribution_mean, distribution_of
from .grid import anchor_grid
from .groups import join
from .masks import mask_bounds
from .matching import assign, targets
from .matching.atss import atss
from .matching.encoding import matched_rows
from .matching.hungarian import hungarian
from .matching.max_iou import max_iou
from .matching.simota import simota
from .matching.task_aligned import task_aligned
from .nms import nms
from .nms.adaptive import adaptive_nms
from .nms.decay import matrix_decay, soft_nms
from .nms.merging import fuse, kept_means
from .nms.per_class import nms_per_class
from .pairwise import pairwise
from .ranking import rank
from .rotated import rotated_overlap
from .rowwise import map_boxes, map_rotated
from .screening import are_probabilities, screen
from .selection import hard_negatives, large_enough
from .shapes import shapes_of
from .sparse import as_runs, in_row_order, search_pairs

__all__ = [
    "adaptive_nms",
    "anchor_grid",
    "are_probabilities",
    "as_runs",
    "assign",
    "atss",
    "cells",
    "converted",
    "detections",
    "distribution_mean",
    "distribution_of",
    "fuse",
    "hard_negatives",
    "hungarian",
    "in_row_order",
    "join",
    "kept_means",
    "large_enough",
    "map_boxes",
    "map_rotated",
    "mask_bounds",
    "matched_rows",
    "matrix_decay",
    "max_iou",
    "nms",
    "nms_per_class",
    "pairwise",
    "rank",
    "refine_shapes",
    "rotated_overlap",
    "screen",
    "search_pairs",
    "shapes_of",
    "simota",
    "soft_nms",
    "targets",
    "task_aligned",
]
