"""The CUDA backend. It takes C-contiguous CuPy arrays of the current device, with checked shapes.

All work goes to the current stream. A selection function waits for it once, to read its status.
"""

from .assign import are_objects, assign, max_iou, targets
from .detection import detections
from .filters import hard_negatives, large_enough, matched_rows
from .geometry import anchor_grid, map_boxes, pairwise
from .nms import nms
from .screening import screen, take_rows
