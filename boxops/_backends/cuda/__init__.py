"""The CUDA backend. It takes CuPy arrays of the current device, with checked shapes.

They are C-contiguous, but for a head's outputs.
All work goes to the current stream. A selection function waits for it to read its status.
"""

from . import foreign
from .assign import are_objects, assign, max_iou, targets
from .detection import detections
from .filters import hard_negatives, large_enough, matched_rows
from .finishing import finish_images
from .geometry import anchor_grid, map_boxes, pairwise
from .nms import nms, padded_nms
from .predictions import are_probabilities, simota, task_aligned
from .screening import screen, take_rows
from .warmup import compile_all
