"""The CUDA backend. It takes C-contiguous CuPy arrays of the current device, with checked shapes.

All work goes to the current stream. A function that chooses waits for it once, to read its status.
"""

from .detection import detections
from .geometry import anchor_grid, map_boxes, pairwise
from .matching import assign, max_iou, targets
from .nms import nms
from .screening import screen
from .selection import hard_negatives, large_enough, matched_rows

__all__ = [
    "anchor_grid",
    "assign",
    "detections",
    "hard_negatives",
    "large_enough",
    "map_boxes",
    "matched_rows",
    "max_iou",
    "nms",
    "pairwise",
    "screen",
    "targets",
]
