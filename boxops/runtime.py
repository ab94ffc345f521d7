"""Threads, and compiling ahead of the first call."""

from collections.abc import Sequence
from itertools import product
from typing import Any, get_args

import numpy as np

from boxops import dropin, heads, multibox
from boxops._backends.threadpool import workers
from boxops._dispatch import NUMPY_ROUTE, checks, cuda
from boxops._dispatch.annotations import Format, UprightFormat
from boxops.anchors import fitting
from boxops.assign import by_anchor, by_prediction, targets
from boxops.boxes import formats, geometry, iou, resize, sparse
from boxops.coding import distances
from boxops.detections import Detections
from boxops.suppression import greedy, soft, weighted
from boxops.tiling import tiles

FORMATS: tuple[UprightFormat, ...] = get_args(UprightFormat)
ROTATED_FORMATS: tuple[Format, ...] = "cxcywhr", "xywhr", "xyxyxyxy"


def set_num_threads(count: int | None) -> None:
    """Set how many threads one call may use. Results never depend on it.

    Args:
        count: At least 1. None restores the default: OMP_NUM_THREADS if that is set, and otherwise
            the usable cores.

    Example:
        >>> import boxops
        >>> boxops.set_num_threads(1)
        >>> boxops.get_num_threads()
        1
        >>> boxops.set_num_threads(None)
    """
    workers.resize(None if count is None else checks.count("count", count, low=1))


def get_num_threads() -> int:
    """How many threads one call may use.

    Returns:
        What `set_num_threads` set, or the default.

    Example:
        >>> import boxops
        >>> boxops.get_num_threads() >= 1
        True
    """
    return workers.count


def warmup(dtypes: Any = ("float32", "float64"), *, device: Any = None) -> None:
    """Compile every CPU kernel for these float types now, or load it from the disk cache.

    Call it when a server starts, before forking workers, or while building a container image.
    Kernels for quantised heads are covered for 8-bit integers.

    Args:
        dtypes: "float32", "float64" or both, as names or as dtypes.
        device: A GPU whose CUDA kernels to compile too: "cuda", "cuda:1", or an array's `device`.
            CUDA does not survive a fork, so pass it in each worker.

    Example:
        >>> import boxops
        >>> boxops.warmup("float32")
    """
    dtypes = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    dtypes = [str(getattr(each, "__name__", each)).removeprefix("torch.") for each in dtypes]
    if not set(dtypes) <= {"float32", "float64"}:
        raise ValueError(f'dtypes must be "float32", "float64" or both, got {dtypes}')
    if device is not None:
        cuda.warm_up(device, dtypes)
    for dtype in dtypes:
        priors = multibox.multibox_prior(np.empty((20, 20), dtype), [0.1], [1.0])[0]
        _warm_conversion(dtype)
        _warm_geometry(priors)
        _warm_selection(priors, dtypes)
        _warm_variants(priors[:9])
        _warm_heads(dtype)
        _warm_training(priors)
        _warm_scenes(priors, dtypes)


def _warm_conversion(dtype: str) -> None:
    for source in "float16", "float32", "float64", "int32", "int64":
        NUMPY_ROUTE.backend.converted(np.ones(1, source), np.dtype(dtype))


def _warm_geometry(boxes: Any) -> None:
    for source, target in product(FORMATS, repeat=2):
        formats.box_convert(boxes, source, target)
        geometry.box_area(boxes, source)
    geometry.clip_boxes_to_image(boxes, (1, 1))
    geometry.remove_small_boxes(boxes, 1)
    geometry.masks_to_boxes(np.ones((1, 1, 1), bool))
    multibox.offset_inverse(boxes, multibox.offset_boxes(boxes, boxes))
    for measure in (
        iou.box_iou,
        iou.box_ioa,
        iou.generalized_box_iou,
        iou.distance_box_iou,
        iou.complete_box_iou,
    ):
        measure(boxes[:1], boxes)
        measure(boxes, boxes[:1])
        measure(boxes, boxes, aligned=True)


def _warm_selection(boxes: Any, score_dtypes: Sequence[Any]) -> None:
    many = multibox.multibox_prior((200, 200), [0.001], [1.0], like=boxes)[0]
    for dtype, some in product(score_dtypes, (boxes[:1], boxes, many)):  # one for each algorithm
        for metric in greedy.METRICS:
            greedy.nms(some, np.ones(len(some), dtype), 0.5, metric=metric)
    multibox.assign_anchor_to_bbox(boxes[:1], boxes)
    multibox.multibox_target(boxes, np.ones((1, 1, 5), boxes.dtype))
    multibox.multibox_detection(np.ones((1, 2, len(boxes)), boxes.dtype), boxes[None], boxes)


def _warm_variants(boxes: Any) -> None:
    scores, classes = np.ones(len(boxes), boxes.dtype), np.zeros(len(boxes), np.int64)
    for method in "gaussian", "linear":
        soft.soft_nms(boxes, scores, method=method)
        soft.matrix_nms(boxes, scores, method=method)
    weighted.weighted_nms(boxes, scores, 0.5)
    weighted.weighted_boxes_fusion([boxes], [scores], [classes])
    for dtype in "efd":
        dropin.onnx_nms(boxes[None], scores[None, None].astype(dtype), 1)
    for count in len(boxes), 40_000:  # this one always has float64 boxes and float32 scores
        spread = np.arange(count)[:, None] * [2.0, 0, 0, 0] + [0, 0, 1, 1]
        dropin.NMSBoxes(spread, np.ones(count), 0, 0.5)
    dropin.NMSBoxes(boxes, scores, 0, 0.9, eta=0.9)


def _warm_heads(dtype: str) -> None:
    for stored, order in product((dtype, "float16", "uint8", "int8"), "CF"):
        output = heads.Quantized(np.ones((21, 6), stored, order), 1, 0)  # type: ignore[call-overload]
        heads.select(output).take(output)
        maps = heads.Quantized(np.ones((1, 2, 2), stored), 1, 0)
        heads.end_to_end([[0.0, 0, 8, 8, 1, 0, 1]], fmt="xyxy", prototypes=maps)
        heads.select(output, objectness=output[:, 0])
        heads.select(output, activation="softmax", background=0)
    for clip in True, False:
        fit, ones = resize.Resize((32, 32), 32, "stretch"), np.ones((21, 4), dtype)
        heads.fcos(ones, ones, 32, resize=fit, clip=clip)


def _warm_training(boxes: Any) -> None:
    labels, points = np.insert(boxes[:1], 0, 0, axis=1), boxes[:, :2]
    predictions = boxes, np.ones((len(boxes), 1), boxes.dtype), points
    distances.encode_distances(points, boxes)
    distances.dfl_decode(distances.dfl_targets(boxes, 2).reshape(-1, 8))
    fitting.kmeans_anchors(boxes[:1, 2:], 1, seed=0)
    match = by_anchor.match_max_iou(labels, boxes, 0.5, 0.5)
    targets.match_targets(match, labels)
    targets.hard_negatives(match, match.quality)
    by_anchor.match_atss(labels, boxes, [len(boxes)])
    by_prediction.match_simota(labels, *predictions, 1.0)
    by_prediction.match_task_aligned(labels, *predictions)


def _warm_scenes(upright: Any, score_dtypes: Sequence[Any]) -> None:
    sparse.overlapping_pairs(upright, upright)
    for fmt in ROTATED_FORMATS:
        boxes = formats.box_convert(upright, "xyxy", fmt)
        for target in ROTATED_FORMATS:
            formats.box_convert(boxes, fmt, target)
        formats.box_hull(boxes, fmt)
        geometry.box_area(boxes, fmt)
        for measure, aligned in product((iou.box_iou, iou.box_ioa), (False, True)):
            measure(boxes, boxes[:1], fmt, aligned=aligned)
        for dtype, metric in product(score_dtypes, greedy.ROTATED_METRICS):
            greedy.nms(boxes, np.ones(len(boxes), dtype), 0.5, fmt=fmt, metric=metric)
        multibox.assign_anchor_to_bbox(boxes[:1], boxes, fmt=fmt)
        sparse.overlapping_pairs(boxes, boxes, fmt=fmt)
    tiles.merge_tiles([Detections(upright[:1], upright[0, :1], np.zeros(1, int))], [[0, 0, 1, 1]])
