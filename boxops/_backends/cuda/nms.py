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

from .compiler import BLOCK, Flat, V, box_at, device_rawkernel, kernel, on_device, thread_number
from .cupy_internals import count_bits
from .ranking import bits_of, ordinal, rank

WORDS = 64  # of 32 bits, one bit for each candidate of a chunk
CHUNK = 32 * WORDS
SLICE = 256  # kept boxes that one thread tests a candidate against

# The state of a box. Only OPEN is 0.
OPEN, OUT, KEPT = 0, 1, 2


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
                max_output: int, count: int, start: int, size: int, words: int, jobs: int,
                states: Flat, suppressors: Flat) -> None:
        # fmt: on
        """A thread has one candidate, and a word of its suppressors or a slice of kept boxes."""
        member, task = thread_number() % size, thread_number() // size
        image, job = task // jobs, task % jobs
        base = image * count
        if base >= order.size:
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
                    word |= uint32(1) << uint32(better & 31)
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
    def decide(order: Flat, suppressors: Flat, max_output: int, count: int, start: int, size: int,
               words: int, states: Flat, kept: Flat, status: Flat) -> None:
        # fmt: on
        """One block for each image."""
        image, thread = int64(jit.blockIdx.x), int64(jit.threadIdx.x)
        base, found = image * count, status[1 + image]
        if found >= max_output:
            return
        # A round reads the first two sets and writes the next, so no thread sees half a change.
        waiting, chosen = jit.shared_memory(uint32, WORDS), jit.shared_memory(uint32, WORDS)
        next_waiting = jit.shared_memory(uint32, WORDS)
        next_chosen = jit.shared_memory(uint32, WORDS)
        for word in range(thread, words, BLOCK):
            next_waiting[word], next_chosen[word] = uint32(0), uint32(0)
        jit.syncthreads()
        for member in range(thread, size, BLOCK):
            if states[base + order[base + start + member]] == OPEN:
                jit.atomic_or(next_waiting, member >> 5, uint32(1) << uint32(member & 31))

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
            for member in range(thread, size, BLOCK):
                bit = uint32(1) << uint32(member & 31)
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

        for member in range(thread, size, BLOCK):
            bit = uint32(1) << uint32(member & 31)
            place = found + count_bits(chosen[member >> 5] & (bit - uint32(1)))
            for word in range(member >> 5):
                place += count_bits(chosen[word])
            if (chosen[member >> 5] & bit) != 0:
                kept[base + place] = order[base + start + member]
                states[base + kept[base + place]] = KEPT
                place += 1
            if member == size - 1:
                status[1 + image] = place

    return decide


def suppress(
    boxes: Any,
    scores: Any,
    classes: Any,
    threshold: float,
    score_threshold: float,
    max_output: int,
    status: Any,
    metric: str = "iou",
) -> tuple[Any, Any, Any]:
    """NMS of (B, N, 4) and (B, N): the kept indices, the boxes' states and their sort keys.

    The zeroed int64 `status` gets 1 at place 0 for bad input, and then each image's number kept,
    which may be over `max_output`.
    """
    (images, count), dtype = scores.shape, boxes.dtype
    keys, kept = cupy.empty(scores.shape, int64), cupy.empty(scores.shape, int64)
    states = cupy.empty(scores.shape, np.int32)
    # With all bits set, the threshold ranks below every score.
    with np.errstate(over="ignore"):
        threshold_bits = (
            -1
            if math.isnan(score_threshold)
            else int(bits_of(np.asarray(score_threshold).astype(scores.dtype)))
        )
    launch = _prepare(dtype, scores.dtype.type)
    launch(keys.size, boxes, scores, bits_of(scores), threshold_bits, keys, states, status)
    order = rank(keys)

    classes = cupy.empty(0, int64) if classes is None else classes
    suppressors = cupy.empty(images * math.ceil(min(count, CHUNK) / 32) * min(count, CHUNK), uint32)
    for start in range(0, count, CHUNK):
        size = min(CHUNK, count - start)
        words = math.ceil(size / 32)
        jobs = words + math.ceil(min(start, max_output) / SLICE)
        chunk = max_output, count, start, size, words
        known = boxes, classes, order, kept, status, threshold
        _compare(dtype, metric)(images * jobs * size, *known, *chunk, jobs, states, suppressors)
        _decide(int64)(images * BLOCK, order, suppressors, *chunk, states, kept, status)
    return kept, states, keys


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
    status = cupy.zeros(2, int64)
    kept = suppress(
        boxes[None], scores[None], classes, threshold, score_threshold, max_output, status, metric
    )[0]
    bad, found = status.tolist()
    return None if bad else kept[0, : min(found, max_output)]
