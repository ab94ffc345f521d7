"""The Numba backend. It takes aligned, C-contiguous NumPy arrays whose shapes were checked."""

from .detection import detections
from .grid import anchor_grid
from .matching import assign, targets
from .matching.atss import atss
from .matching.max_iou import max_iou
from .matching.simota import simota
from .matching.task_aligned import task_aligned
from .nms import nms
from .nms.adaptive import adaptive_nms
from .nms.decay import matrix_decay, soft_nms
from .nms.merging import fuse, keepers
from .nms.per_class import nms_per_class
from .pairwise import pairwise
from .rowwise import map_boxes
from .screening import screen

__all__ = [
    "adaptive_nms",
    "anchor_grid",
    "assign",
    "atss",
    "detections",
    "fuse",
    "keepers",
    "map_boxes",
    "matrix_decay",
    "max_iou",
    "nms",
    "nms_per_class",
    "pairwise",
    "screen",
    "simota",
    "soft_nms",
    "targets",
    "task_aligned",
]
