"""Greedy NMS for a batch of images, a chunk of ranked candidates at a time.

One kernel tests a chunk against the boxes kept so far and against itself, which gives a bit matrix
of the chunk's size only. A second decides the chunk in rounds: a candidate is out when a kept one
suppresses it, and kept when none that could is left.
"""

import math
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupyx import jit
from numpy import int64, uint32

from boxops._formulas import basics, labels, overlap

from .blocks import bit_of, count_up_to
from .compiler import (
    BLOCK,
    Flat,
    V,
    box_at,
    device_rawkernel,
    kernel,
    nothing,
    on_device,
    thread_number,
)
from .ranking import bits_of, ordinal, rank
from .spans import Spans, even_spans, span_of

WORDS = 64  # of 32 bits, one bit for each candidate of a chunk
CHUNK = 32 * WORDS
SLICE = 256  # kept boxes that one thread tests a candidate against

# The state of a box. Only OPEN is 0.
OPEN, OUT, KEPT = uint32(0), uint32(1), uint32(2)


@kernel
def _prepare(real: Any, score_type: Any) -> Callable[..., None]:
    key_of, in_range = ordinal(score_type), on_device(real, labels.in_range)

    def prepare(
        boxes: Flat,
        scores: Flat,
        bits: Flat,
        threshold_bits: int,
        keys: Flat,
        states: Flat,
        status: Flat,
    ) -> None:
        at = thread_number()
        if at < keys.size:
            x1, y1, x2, y2 = box_at(boxes, 4 * at)
            if scores[at] != scores[at] or not in_range(x1, y1, x2, y2):
                status[0] = 1
            keys[at] = key_of(bits[at])
            states[at] = OPEN if keys[at] > key_of(threshold_bits) else OUT

    return prepare


@kernel
def _compare(real: Any, metric: str) -> Callable[..., None]:
    area, intersection = on_device(real, basics.area), on_device(real, overlap.intersection)
    measure = on_device(real, overlap.MEASURES[metric].formula)

    # fmt: off
    @device_rawkernel
    def beats(boxes: Flat, classes: Flat, other: int, own: int,
              x1: V, y1: V, x2: V, y2: V, threshold: V) -> bool:
        ox1, oy1, ox2, oy2 = box_at(boxes, 4 * other)
        if not intersection(x1, y1, x2, y2, ox1, oy1, ox2, oy2) > 0.0:
            return False
        if classes.size > 0:  # noqa: SIM102 (`and` need not stop early here)
            if classes[other] != classes[own]:
                return False
        return measure(x1, y1, x2, y2, area(x1, y1, x2, y2),
                       ox1, oy1, ox2, oy2, area(ox1, oy1, ox2, oy2), 0.0) > threshold

    def compare(boxes: Flat, classes: Flat, order: Flat, kept: Flat, status: Flat, threshold: V,
                max_output: int, images: int, longest: int, edges: Flat, start: int, size: int,
                words: int, jobs: int, states: Flat, suppressors: Flat) -> None:
        # fmt: on
        """A thread has one candidate, and a word of its suppressors or a slice of kept boxes."""
        member, task = thread_number() % size, thread_number() // size
        image, job = task // jobs, task % jobs
        base, count = span_of(image, images, longest, edges)
        if start + member >= count:
            return
        found, own = status[1 + image], base + order[base + start + member]
        if found >= max_output:
            return
        x1, y1, x2, y2 = box_at(boxes, 4 * own)
        if job < words:
            word = uint32(0)
            for better in range(32 * job, min(32 * job + 32, member)):
                other = base + order[base + start + better]
                if beats(boxes, classes, other, own, x1, y1, x2, y2, threshold):
                    word |= bit_of(better)
            suppressors[(image * words + job) * size + member] = word
        else:
            for place in range((job - words) * SLICE, min((job - words + 1) * SLICE, found)):
                other = base + kept[base + place]
                if beats(boxes, classes, other, own, x1, y1, x2, y2, threshold):
                    states[own] = OUT
                    break

    return compare


@kernel
def _decide(real: Any) -> Callable[..., None]:
    # fmt: off
    def decide(order: Flat, suppressors: Flat, max_output: int, images: int, longest: int,
               edges: Flat, start: int, size: int, words: int, states: Flat, kept: Flat,
               status: Flat) -> None:
        # fmt: on
        """One block for each image."""
        image, thread = int64(jit.blockIdx.x), int64(jit.threadIdx.x)
        base, count = span_of(image, images, longest, edges)
        found, members = status[1 + image], min(size, count - start)
        if found >= max_output or members <= 0:
            return
        # A round reads the first two sets and writes the next, so no thread sees half a change.
        waiting, chosen = jit.shared_memory(uint32, WORDS), jit.shared_memory(uint32, WORDS)
        next_waiting = jit.shared_memory(uint32, WORDS)
        next_chosen = jit.shared_memory(uint32, WORDS)
        for word in range(thread, words, BLOCK):
            next_waiting[word], next_chosen[word] = uint32(0), uint32(0)
        jit.syncthreads()
        for member in range(thread, members, BLOCK):
            if states[base + order[base + start + member]] == OPEN:
                jit.atomic_or(next_waiting, member >> 5, bit_of(member))

        while True:
            jit.syncthreads()
            for word in range(thread, words, BLOCK):
                waiting[word], chosen[word] = next_waiting[word], next_chosen[word]
            jit.syncthreads()
            undecided = uint32(0)
            for word in range(words):
                undecided |= waiting[word]
            if undecided == 0:
                break
            for member in range(thread, members, BLOCK):
                bit = bit_of(member)
                if (waiting[member >> 5] & bit) == 0:
                    continue
                beaten, threatened = uint32(0), uint32(0)
                for word in range((member >> 5) + 1):
                    stronger = suppressors[(image * words + word) * size + member]
                    beaten |= stronger & chosen[word]
                    threatened |= stronger & waiting[word]
                if beaten != 0 or threatened == 0:
                    jit.atomic_xor(next_waiting, member >> 5, bit)
                if beaten == 0 and threatened == 0:
                    jit.atomic_or(next_chosen, member >> 5, bit)

        for member in range(thread, members, BLOCK):
            total, index = found + count_up_to(chosen, member), order[base + start + member]
            if (chosen[member >> 5] & bit_of(member)) != 0:
                kept[base + total - 1], states[base + index] = index, KEPT
            if member == members - 1:
                status[1 + image] = total

    return decide


@kernel
def _pad(real: Any) -> Callable[..., None]:
    def pad(kept: Flat, status: Flat, count: int, width: int, out: Flat) -> None:
        at = thread_number()
        if at < out.size:
            image, place = at // width, at % width
            out[at] = kept[image * count + place] if place < status[1 + image] else int64(-1)

    return pad


def suppress(
    boxes: Any,
    scores: Any,
    classes: Any,
    spans: Spans,
    threshold: float,
    score_threshold: float,
    max_output: int,
    status: Any,
    metric: str = "iou",
) -> tuple[Any, Any]:
    """NMS within each span: its own kept indices at its start, and the states of all boxes.

    The zeroed int64 `status` gets 1 at place 0 for bad input, and then each image's number kept,
    which may be over `max_output`.
    """
    images, longest, _ = spans
    boxes, count, dtype = boxes.ravel(), scores.size, boxes.dtype
    size = min(longest, CHUNK)
    room = cupy.empty(count + images * math.ceil(size / 32) * size, uint32)
    keys, states, suppressors = cupy.empty(count, int64), room[:count], room[count:]
    threshold_bits = -1  # with all bits set, it ranks below every score
    if not math.isnan(score_threshold):
        with np.errstate(over="ignore"):
            threshold_bits = int(bits_of(np.asarray(score_threshold).astype(scores.dtype)))
    launch = _prepare(dtype, scores.dtype.type)
    launch(count, boxes, scores, bits_of(scores), threshold_bits, keys, states, status)
    order, kept = rank(keys, spans), keys  # the keys' memory is free now

    known = boxes, nothing() if classes is None else classes, order, kept, status, threshold
    compare, decide = _compare(dtype, metric), _decide(int64)
    for start in range(0, longest, CHUNK):
        size = min(CHUNK, longest - start)
        words = math.ceil(size / 32)
        jobs = words + math.ceil(min(start, max_output) / SLICE)
        chunk = max_output, *spans, start, size, words
        compare(images * jobs * size, *known, *chunk, jobs, states, suppressors)
        decide(images * BLOCK, order, suppressors, *chunk, states, kept, status)
    return kept, states


def nms(
    boxes: Any,
    scores: Any,
    classes: Any,
    threshold: float,
    score_threshold: float,
    max_output: int,
    metric: str = "iou",
    fmt: str = "xyxy",
) -> Any:
    status, spans = cupy.zeros(2, int64), even_spans(1, scores.size)
    kept, _ = suppress(
        boxes, scores, classes, spans, threshold, score_threshold, max_output, status, metric
    )
    bad, found = status.tolist()
    return None if bad else kept[: min(found, max_output)]


def padded_nms(
    boxes: Any,
    scores: Any,
    classes: Any,
    threshold: float,
    score_threshold: float,
    max_output: int,
    metric: str = "iou",
    fmt: str = "xyxy",
) -> Any:
    images, count = scores.shape
    status, spans = cupy.zeros(1 + images, int64), even_spans(images, count)
    kept, _ = suppress(
        boxes, scores, classes, spans, threshold, score_threshold, max_output, status, metric
    )
    out = cupy.empty((images, max_output), int64)
    _pad(int64)(out.size, kept, status, count, max_output, out)
    return None if status.tolist()[0] else out
