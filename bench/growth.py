"""How time grows with many classes, with padding and with a ragged batch.

Run it as `python -m bench.growth [WORD]`, for the cases whose name has that word. A case has a size
and four times that size, so a ratio near 4 is linear and one near 16 is quadratic.
"""

import functools
import sys
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import dask.array
import numpy as np

import boxops
from boxops import dropin

from .timing import Call, duration

BOXES, IMAGES, ANCHORS = 50_000, 500, 10_000
Cases = dict[str, Call]


def scattered(count: int, extent: float = 600) -> Any:
    random = np.random.default_rng(count)
    corners = random.random((count, 2), np.float32) * extent
    return np.hstack([corners, corners + 20 + random.random((count, 2), np.float32) * 100])


def suppression(boxes: Any, turned: Any, classes: Any) -> Cases:
    scores = np.random.default_rng(0).random(len(boxes), np.float32)
    given, sized = (boxes, scores), boxops.box_convert(boxes, "xyxy", "xywh")
    lazy = [dask.array.from_array(each, len(boxes) // 4) for each in (*given, classes)]
    return {
        "batched_nms": lambda: boxops.batched_nms(*given, classes, 0.5),
        "batched_nms, rotated": lambda: boxops.batched_nms(
            turned, scores, classes, 0.5, fmt="cxcywhr"
        ),
        "batched_nms, Dask": lambda: boxops.batched_nms(*lazy, 0.5).compute(),
        "soft_nms": lambda: boxops.soft_nms(*given, idxs=classes),
        "matrix_nms": lambda: boxops.matrix_nms(*given, idxs=classes),
        "weighted_nms": lambda: boxops.weighted_nms(*given, 0.5, idxs=classes),
        "weighted_boxes_fusion": lambda: boxops.weighted_boxes_fusion([boxes], [scores], [classes]),
        "NMSBoxesBatched, eta": lambda: dropin.NMSBoxesBatched(sized, scores, classes, 0, 0.9, 0.9),
    }


def frames(scale: int) -> Cases:
    boxes = scattered(BOXES * scale)
    turned = boxops.box_convert(boxes, "xyxy", "cxcywhr")
    return suppression(boxes, turned, np.arange(len(boxes)) // 20)


def padding(scale: int) -> Cases:
    boxes, anchors = scattered(BOXES * scale), scattered(ANCHORS)
    turned = boxops.box_convert(boxes, "xyxy", "cxcywhr")
    boxes[100:] = turned[100:] = -1
    labels = np.insert(boxes, 0, np.arange(len(boxes)) < 100, axis=1)
    labels[100:] = -1
    return {
        **suppression(boxes, turned, np.zeros(len(boxes), int)),
        "overlapping_pairs": lambda: boxops.overlapping_pairs(boxes, boxes),
        "overlapping_pairs, rotated": lambda: boxops.overlapping_pairs(
            turned, turned, fmt="cxcywhr"
        ),
        **assignment(labels[None], anchors),
    }


def ragged(scale: int) -> Cases:
    """Images of 12 objects, and one that has as many as all the others."""
    rows = np.insert(scattered(12 * IMAGES * scale), 0, 1, axis=1)
    return assignment([*np.split(rows, IMAGES * scale), rows], scattered(100))


def assignment(labels: Any, anchors: Any) -> Cases:
    count, points = len(anchors), anchors[:, :2] + 10
    head = np.tile(anchors, (len(labels), 1, 1)), np.full((len(labels), count, 2), 0.5, np.float32)
    match = boxops.match_max_iou(labels, anchors, 0.5, 0.4)
    return {
        "multibox_target": lambda: boxops.multibox_target(anchors, labels),
        "match_max_iou, crowds": lambda: boxops.match_max_iou(
            labels, anchors, 0.5, 0.4, crowd=labels
        ),
        "match_atss": lambda: boxops.match_atss(labels, anchors, [count]),
        "match_simota": lambda: boxops.match_simota(labels, *head, points, 8),
        "match_task_aligned": lambda: boxops.match_task_aligned(labels, *head, points),
        "match_hungarian": lambda: boxops.match_hungarian(labels, *head),
        "match_targets": lambda: boxops.match_targets(match, labels),
        "anchor_coverage": lambda: boxops.anchor_coverage(labels, anchors),
    }


def settings(scale: int) -> Cases:
    boxes = scattered(BOXES * scale, 10_000 * scale**0.5)
    sized, scores = boxops.box_convert(boxes, "xyxy", "xywh"), boxes[:, 2] - boxes[:, 0]
    return {
        "NMSBoxes, eta": lambda: dropin.NMSBoxes(sized, scores, 0, 0.9, eta=0.9),
        "match_atss, top_k": lambda: boxops.match_atss(boxes[:2], boxes, [len(boxes)], top_k=10**9),
    }


def rows(kind: Callable[[int], Cases], word: str) -> Iterator[str]:
    cases = functools.cache(kind)
    for name in cases(1):
        if word in (title := f"{kind.__name__}: {name}"):
            small, large = (min(timeit.repeat(cases(n)[name], number=1, repeat=3)) for n in (1, 4))
            yield f"| {title} | {duration(small)} | {duration(large)} | {large / small:.1f} |"


if __name__ == "__main__":
    print("| case | time | at 4x the size | ratio |\n| --- | --: | --: | --: |")
    for kind in frames, padding, ragged, settings:
        for row in rows(kind, "".join(sys.argv[1:2])):
            print(row, flush=True)
