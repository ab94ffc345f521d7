"""The Numba backend. It takes aligned, C-contiguous NumPy arrays whose shapes were checked."""

from .detection import detections
from .grid import anchor_grid
from .matching import assign, targets
from .nms import nms
from .pairwise import pairwise
from .rowwise import map_boxes

__all__ = ["anchor_grid", "assign", "detections", "map_boxes", "nms", "pairwise", "targets"]
