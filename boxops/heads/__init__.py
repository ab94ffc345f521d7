"""From a detector's raw output to `Detections`, in one call.

Every head thresholds the scores, decodes only what passed, suppresses and maps back. It takes the
output of one image and gives `Detections`, or a batch and gives a list. See `Options` for the
keywords that all share, and `select` for putting a new family together.
"""

from boxops._dispatch.wrappers import Quantized

from .custom import Candidates, select
from .detr import detr, rtdetr
from .end_to_end import end_to_end
from .faces import blazeface, scrfd, yunet
from .fcos import fcos, torchvision_fcos
from .metadata import ExportedHead, from_metadata
from .options import Options
from .ssd import retinanet, ssd
from .yolo import yolov5, yolov8, yolov8_obb, yolox
from .yolo_levels import yolov5_levels, yolov8_levels

__all__ = [
    "Candidates",
    "ExportedHead",
    "Options",
    "Quantized",
    "blazeface",
    "detr",
    "end_to_end",
    "fcos",
    "from_metadata",
    "retinanet",
    "rtdetr",
    "scrfd",
    "select",
    "ssd",
    "torchvision_fcos",
    "yolov5",
    "yolov5_levels",
    "yolov8",
    "yolov8_levels",
    "yolov8_obb",
    "yolox",
    "yunet",
]

for _public in Candidates, ExportedHead, Options, Quantized:
    _public.__module__ = __name__  # for pickles
