"""Dense overlap, and arithmetic on rows of boxes."""

from functools import partial

import cython_bbox
import fastbbox
import jax.numpy as jnp
import numpy as np
import powerboxes
import torch
from torchvision import ops

import boxops

from ..peers import compiled_ious, on_torch, on_xla
from ..timing import Case, close, on_numpy, same

IOU = {
    "torchvision": on_torch(ops.box_iou),
    **compiled_ious(),
    "fastbbox": on_numpy(fastbbox.bbox_overlaps),
    "powerboxes": on_numpy(powerboxes.iou_distance),
    "cython_bbox": lambda a, b: partial(
        cython_bbox.bbox_overlaps, a.astype(float), b.astype(float)
    ),
}
GIOU = {
    "torchvision": on_torch(ops.generalized_box_iou),
    **compiled_ious(generalized=True),
    "fastbbox": on_numpy(fastbbox.generalized_iou),
    "powerboxes": on_numpy(powerboxes.giou_distance),
}


def _mean_bins(logits):
    """With the bins first and unrolled, which XLA runs faster than its softmax."""
    bins = logits.reshape(-1, 16).T
    weights = jnp.exp(bins - bins.max(axis=0))
    return (sum(at * row for at, row in enumerate(weights)) / sum(weights)).reshape(-1, 4)


def cases(source):
    random, frames = np.random.default_rng(0), [each[0] for each in source.candidates(2000, 20_000)]

    def pairs(rows, columns):  # shuffled, as anchor order would let us skip whole blocks
        large = [boxes for boxes in frames if len(boxes) >= rows]
        return [(random.permutation(x)[:rows], random.permutation(x)[:columns]) for x in large]

    for rows, columns in (5, 5), (100, 100), (1000, 1000), (8400, 20):
        name = f"`box_iou`, {rows:,} x {columns:,}"
        yield Case(name, pairs(rows, columns), on_numpy(boxops.box_iou), IOU, same)
    ours = on_numpy(boxops.generalized_box_iou)
    yield Case("`generalized_box_iou`, 1,000 x 1,000", pairs(1000, 1000), ours, GIOU, close)

    given = [(boxes[:2000],) for boxes in frames]
    peers = {
        "torchvision": on_torch(ops.box_area),
        "powerboxes": on_numpy(powerboxes.boxes_areas),
        "NumPy": on_numpy(lambda x: (x[:, 2] - x[:, 0]) * (x[:, 3] - x[:, 1])),
    }
    yield Case("`box_area`, 2,000 boxes", given, on_numpy(boxops.box_area), peers, close)
    given = [(boxes[:20], "xyxy", "cxcywh") for boxes in frames]
    peers = {
        "torchvision": on_torch(ops.box_convert),
        "powerboxes": on_numpy(powerboxes.box_convert),
    }
    yield Case("`box_convert`, 20 boxes", given, on_numpy(boxops.box_convert), peers, close)

    bins = torch.arange(16.0)
    peers = {
        "torch": on_torch(lambda x: x.view(-1, 4, 16).softmax(-1) @ bins),
        "XLA": on_xla(_mean_bins),
    }
    given = [(random.standard_normal((2000, 64), "f"),) for _ in range(3)]
    yield Case("`dfl_decode`, 2,000 rows", given, on_numpy(boxops.dfl_decode), peers, close)
