"""The last steps of a head for all images at once: suppress, map back, and take what is kept."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cupy
from cupyx import jit
from numpy import int64

from boxops._backends.protocol import THINNEST, Finish
from boxops._formulas import basics

from .blocks import count_in_block
from .compiler import BLOCK, Flat, V, box_at, kernel, on_device
from .nms import suppress
from .spans import Spans, own_row, span_of, spans_of


# fmt: off
@kernel
def _map_back(real: Any, clips: bool) -> Callable[..., None]:
    rescale, clip = on_device(real, basics.rescale), on_device(real, basics.clip)

    def map_back(given: Flat, images: int, longest: int, edges: Flat, width: int, step: int,
                 table: Flat, out: Flat) -> None:
        """A row holds points of `step` numbers, and a box is two points."""
        image, first, count, index = own_row(images, longest, edges)
        if index >= count:
            return
        dx, dy, fx, fy = box_at(table, 6 * image)
        for at in range((first + index) * width, (first + index + 1) * width, step):
            x, y = given[at], given[at + 1]
            x, y, _, _ = rescale(x, y, x, y, dx, dy, fx, fy)
            if clips:
                x, y, _, _ = clip(x, y, x, y, table[6 * image + 4], table[6 * image + 5])
            out[at], out[at + 1] = x, y
            if step == 3:
                out[at + 2] = given[at + 2]

    return map_back


@kernel
def _drop_unseen(real: Any) -> Callable[..., None]:
    side = on_device(real, basics.side)

    def drop_unseen(boxes: Flat, least: V, images: int, longest: int, edges: Flat,
                    kept: Flat, status: Flat) -> None:
        """One block for each image closes the gaps in its list of kept boxes."""
        image, thread = int64(jit.blockIdx.x), int64(jit.threadIdx.x)
        first, _ = span_of(image, images, longest, edges)
        found, left = status[1 + image], int64(0)
        for start in range(int64(0), found, BLOCK):
            index = int64(-1)
            if start + thread < found:
                x1, y1, x2, y2 = box_at(boxes, 4 * (first + kept[first + start + thread]))
                if side(x1, x2) >= least and side(y1, y2) >= least:
                    index = kept[first + start + thread]
            before, total = count_in_block(index >= 0)
            if index >= 0:
                kept[first + left + before] = index
            left += total
        if thread == 0 and left < found:
            status[1 + image] = left

    return drop_unseen


@kernel
def _take_kept(real: Any) -> Callable[..., None]:
    def take_kept(boxes: Flat, scores: Flat, labels: Flat, rows: Flat, kept: Flat,
                  images: int, longest: int, edges: Flat, new_longest: int, new_edges: Flat,
                  new_boxes: Flat, new_scores: Flat, new_labels: Flat, new_rows: Flat,
                  places: Flat) -> None:
        image, new_first, count, index = own_row(images, new_longest, new_edges)
        if index >= count:
            return
        first, _ = span_of(image, images, longest, edges)
        at, place = new_first + index, first + kept[first + index]
        for corner in range(4):
            new_boxes[4 * at + corner] = boxes[4 * place + corner]
        new_scores[at], new_labels[at], new_rows[at] = scores[place], labels[place], rows[place]
        places[at] = place

    return take_kept
# fmt: on


def _in_images(given: Any, spans: Spans, table: Any, step: int, clips: bool) -> Any:
    out, width = cupy.empty(given.shape, given.dtype), math.prod(given.shape[1:])
    table = cupy.asarray(table.astype(given.dtype))
    launch = _map_back(given.dtype, clips)
    launch(spans.images * spans.longest, given, *spans, width, step, table, out)
    return out


def finish_images(fields: Sequence[Any], counts: list[int], rule: Finish) -> Any:
    """Each image's number of detections, and then their fields, or None for bad input.

    The fields are boxes, scores, labels and rows, and keypoints and extras which may be None.
    """
    boxes, scores, labels, rows, keypoints, extras = fields
    spans, status = spans_of(counts), cupy.zeros(1 + len(counts), int64)
    maps_back = rule.for_boxes is not None
    clips = maps_back and rule.clip
    mapped = _in_images(boxes, spans, rule.for_boxes, 2, clips) if maps_back else boxes
    compared = mapped if clips and rule.clip_first else boxes
    classes = None if rule.class_agnostic else labels
    # Boxes outside the image suppress others, but take none of the places.
    limit = spans.longest if clips else min(rule.max_detections, spans.longest)
    kept, _ = suppress(
        compared, scores, classes, spans, rule.iou_threshold, math.nan, limit, status
    )
    if clips:
        _drop_unseen(boxes.dtype)(spans.images * BLOCK, mapped, THINNEST, *spans, kept, status)
    bad, *counts = status.tolist()
    if bad:
        return None

    counts = [min(count, rule.max_detections) for count in counts]
    left, given = spans_of(counts), (mapped, scores, labels, rows)
    *taken, places = [cupy.empty((sum(counts), *x.shape[1:]), x.dtype) for x in (*given, kept)]
    launch = _take_kept(boxes.dtype)
    launch(left.images * left.longest, *given, kept, *spans, *left[1:], *taken, places)
    keypoints, extras = (None if each is None else each[places] for each in (keypoints, extras))
    if maps_back and keypoints is not None:
        keypoints = _in_images(keypoints, left, rule.for_points, keypoints.shape[2], False)
    return counts, (*taken, keypoints, extras)
