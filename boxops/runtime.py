"""Threads, and compiling ahead of the first call."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from . import _checks, anchors, formats, geometry, matching, multibox, overlap, suppression
from ._formulas.formats import FORMATS
from ._threads import workers


def set_num_threads(count: int | None) -> None:
    """Set how many threads one call may use. Results never depend on it.

    None restores the default: OMP_NUM_THREADS if that is set, and otherwise the usable cores.
    """
    workers.resize(None if count is None else _checks.count("count", count, low=1))


def get_num_threads() -> int:
    """How many threads one call may use."""
    return workers.count


def warmup(dtypes: Any = ("float32", "float64")) -> None:
    """Compile every CPU kernel for these float types now, or load it from the disk cache.

    Call it when a server starts, before forking workers, or while building a container image.
    """
    dtypes = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    dtypes = [str(getattr(each, "__name__", each)).removeprefix("torch.") for each in dtypes]
    if not set(dtypes) <= {"float32", "float64"}:
        raise ValueError(f'dtypes must be "float32", "float64" or both, got {dtypes}')
    for dtype in dtypes:
        priors = anchors.multibox_prior(np.empty((20, 20), dtype), [0.1], [1.0])[0]
        _warm_geometry(priors)
        _warm_choices(priors, dtypes)


def _warm_geometry(boxes: Any) -> None:
    for source, target in product(FORMATS, repeat=2):
        formats.box_convert(boxes, source, target)
        geometry.box_area(boxes, source)
    geometry.clip_boxes_to_image(boxes, (1, 1))
    multibox.offset_inverse(boxes, multibox.offset_boxes(boxes, boxes))
    for measure in (
        overlap.box_iou,
        overlap.box_ioa,
        overlap.generalized_box_iou,
        overlap.distance_box_iou,
        overlap.complete_box_iou,
    ):
        measure(boxes[:1], boxes)
        measure(boxes, boxes[:1])
        measure(boxes, boxes, aligned=True)


def _warm_choices(boxes: Any, score_dtypes: Sequence[Any]) -> None:
    many = anchors.multibox_prior((200, 200), [0.001], [1.0], like=boxes)[0]
    for dtype, some in product(score_dtypes, (boxes[:1], boxes, many)):  # one for each algorithm
        suppression.nms(some, np.ones(len(some), dtype), 0.5)
    matching.assign_anchor_to_bbox(boxes[:1], boxes)
    multibox.multibox_target(boxes, np.ones((1, 1, 5), boxes.dtype))
    multibox.multibox_detection(np.ones((1, 2, len(boxes)), boxes.dtype), boxes[None], boxes)
