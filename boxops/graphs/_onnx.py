"""`nms` and `batched_nms` as ONNX's `NonMaxSuppression`."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch

from boxops._backends.validation import MAX_BOXES
from boxops._dispatch import checks, shape_error
from boxops._dispatch.capabilities import UPRIGHT
from boxops.boxes.formats import box_convert
from boxops.suppression.greedy import padded_length


def translated(name: str, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    if name not in ("nms", "batched_nms"):
        raise TypeError(f"{name} has no ONNX operator; only nms and batched_nms do")
    return _nms(**inspect.signature(function).bind(*arguments, **keywords).arguments)


def _nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    idxs: Any = None,
    score_threshold: float | None = None,
    max_output: int | None = None,
    fmt: Any = "xyxy",
    metric: str = "iou",
    padded: bool = False,
) -> Any:
    checks.choice("fmt in ONNX", fmt, UPRIGHT)
    checks.choice("metric in ONNX", metric, ["iou"])
    if torch.float64 in (boxes.dtype, scores.dtype):
        raise TypeError("ONNX's NonMaxSuppression has only float32; convert boxes and scores")
    if boxes.ndim != 2:
        raise shape_error("boxes in ONNX", "(N, 4)", boxes.shape)
    most = MAX_BOXES if max_output is None and not padded else padded_length(max_output)

    # ONNX would turn an inverted box around, where here it is empty.
    corners, scores = box_convert(boxes.float(), fmt, "xyxy"), scores.float()
    corners = torch.cat([corners[:, :2], torch.maximum(corners[:, 2:], corners[:, :2])], dim=1)
    least = None if score_threshold is None else checks.number("score_threshold", score_threshold)
    table = scores[None]
    if idxs is not None:
        # Each class sees only its own scores. Moving the classes apart would round the boxes.
        lowest, classes = torch.finfo(torch.float32).min, torch.unique(idxs)
        own = scores.clamp_min(lowest) if least is None else scores
        table = torch.where(idxs == classes[:, None], own, -math.inf)
        least = -math.inf if least is None else least
    limits = [most, checks.number("iou_threshold", iou_threshold, 0, 1), least]
    settings = [torch.tensor([each], device=boxes.device) for each in limits if each is not None]
    triples = torch.onnx.ops.symbolic(
        "NonMaxSuppression",
        [corners[None], table[None], *settings],
        dtype=torch.int64,
        shape=[torch.count_nonzero(table).item(), 3],  # any size that is known only at run time
    )
    kept = triples[:, 2]
    if idxs is not None:
        kept = kept.sort().values  # ONNX's sort is stable, so ties then go to the lowest index
        kept = kept[scores[kept].sort(descending=True).indices]
    if padded:
        kept = torch.cat([kept, kept.new_full((most,), -1)])
    return kept if max_output is None else kept[:most]
