"""From a detector's raw output to `Detections`, in one call.

Every head thresholds the scores, decodes only what passed, suppresses and maps back. It takes the
output of one image and gives `Detections`, or a batch and gives a list. See `Options` for the
keywords that all share, and `select` for putting a new family together.
"""

from boxops._dispatch.wrappers import Quantized

from .anchor_based import blazeface, ssd
from .anchor_free import detr, fcos
from .options import Options
from .pipeline import Candidates, select
from .yolo import yolov5, yolov8, yolov8_obb, yolox

__all__ = [
    "Candidates",
    "Options",
    "Quantized",
    "blazeface",
    "detr",
    "fcos",
    "select",
    "ssd",
    "yolov5",
    "yolov8",
    "yolov8_obb",
    "yolox",
]

for _public in Candidates, Options, Quantized:
    _public.__module__ = __name__  # for pickles
