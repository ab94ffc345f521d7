"""No input, and no change to one during a call, takes a kernel out of its arrays.

A fault kills the process, so the calls run in a child, which prints the name of each one first.
"""

import contextlib
import ctypes
import faulthandler
import itertools
import mmap
import sys
import threading
import time
import warnings

import numpy as np
import pytest

import boxops
from boxops import dropin

from . import calls, samples
from .test_processes import run

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def large_calls():
    """Calls that reach the indexes, which the samples of `calls` are too small for."""
    random = np.random.default_rng(0)
    boxes, scores = samples.boxes(random, 3001, float, 600), random.random(3001)
    turned, classes = samples.rotated(random, 3001, 600), random.integers(0, 5, 3001)
    labels = np.insert(boxes[:40], 0, 1, axis=1)
    head = labels, boxes, random.random((3001, 3)), boxes[:, :2] + 3
    return {
        "nms": (boxops.nms, boxes, scores, 0.5),
        "batched_nms": (boxops.batched_nms, boxes, scores, classes, 0.5),
        "rotated nms": (lambda *x: boxops.nms(*x, 0.5, fmt="cxcywhr"), turned, scores),
        "soft_nms": (lambda b, s, c: boxops.soft_nms(b, s, idxs=c), boxes, scores, classes),
        "matrix_nms": (lambda b, s, c: boxops.matrix_nms(b, s, idxs=c), boxes, scores, classes),
        "weighted": (
            lambda b, s, c: boxops.weighted_nms(b, s, 0.3, idxs=c),
            boxes,
            scores,
            classes,
        ),
        "NMSBoxes": (dropin.NMSBoxesBatched, boxes, scores, classes, 0.1, 0.9, 0.99),
        "pairs": (boxops.overlapping_pairs, boxes, boxes[::-1], 0.1),
        "few pairs": (boxops.overlapping_pairs, boxes[:50], boxes),
        "multibox_target": (boxops.multibox_target, boxes, labels[None]),
        "match_atss": (boxops.match_atss, labels, boxes, (3000, 1)),
        "match_simota": (boxops.match_simota, *head, 8),
        "match_task_aligned": (boxops.match_task_aligned, *head),
        "match_targets": (boxops.match_targets, classes, labels),
        "hard_negatives": (boxops.hard_negatives, np.sign(classes) * -1, scores),
    }


def each_call(group):
    """The function and its arguments, with floats of both precisions."""
    named = {f.__name__: (f, *given) for f, given in calls.ALL.items()}
    for name, (function, *given) in (large_calls() if group == "large" else named).items():
        screens = ".heads." in function.__module__ or name in SCREENING
        for dtype in "fd" if screens == (group == "heads") else "":
            print(name, dtype, file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(120, exit=True)  # a loop without end
            yield function, on_arrays(given, lambda x, to=dtype: x.astype(to) if is_float(x) else x)


SCREENING = "multibox_detection", "non_max_suppression"


def is_float(array):
    return array.dtype.kind == "f"


def on_arrays(given, change):
    return [change(each) if isinstance(each, np.ndarray) else each for each in given]


def guarded(array, layout, at_end):
    """A read-only copy whose last or first byte touches a page that may not be read."""
    shape, page = array.shape, mmap.PAGESIZE
    padded = {"spaced": (*shape[:-1], shape[-1] + 3), "strided": (*shape[:-1], 2 * shape[-1])}
    like = np.empty(padded.get(layout, shape), array.dtype, "F" if layout == "columns" else "C")
    strides = (*like.strides[:-1], like.strides[-1] * (2 if layout == "strided" else 1))
    span = array.itemsize + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    room = -(-span // page) * page
    memory = mmap.mmap(-1, room + 2 * page)
    copy = np.ndarray(shape, array.dtype, memory, page + at_end * (room - span), strides)
    copy = copy[::-1] if layout == "reversed" else copy
    copy[...], copy.flags.writeable = array, False
    start, protect = np.frombuffer(memory, np.uint8).ctypes.data, ctypes.CDLL(None).mprotect
    for offset, size, access in (0, room + 2 * page, 0), (page, room, mmap.PROT_READ):
        assert not protect(ctypes.c_void_p(start + offset), ctypes.c_size_t(size), access)
    return copy


def between_guard_pages(group):
    layouts = "rows", "columns", "spaced", "strided", "reversed"
    for function, given in each_call(group):
        expected = calls.flat(function(*given))
        for place in itertools.product(layouts, (False, True)):
            results = calls.flat(function(*on_arrays(given, lambda x, at=place: guarded(x, *at))))
            for result, clean in zip(results, expected, strict=True):
                np.testing.assert_allclose(result, clean, rtol=1e-5)


def spoiled(array, random):
    """Versions of an array with some or all of its values wild."""
    if is_float(array):
        big = np.finfo(array.dtype).max
        wild = [np.nan, np.inf, -np.inf, big, -big, big**0.5, big**0.5 / 5, 1e9, -1, 0]
    else:
        wild = [2**62, -(2**62), 2**31, -3]
    shares = itertools.product(wild, (0.02, 0.3, 1))
    versions = [np.where(random.random(array.shape) < p, x, array) for x, p in shares]
    return np.array([*versions, random.permuted(array)], array.dtype)


def with_wild_values(group):
    random = np.random.default_rng(0)
    for function, given in each_call(group):
        for place, array in enumerate(given):
            for version in spoiled(array, random) if isinstance(array, np.ndarray) else ():
                with contextlib.suppress(ValueError):
                    function(*given[:place], version, *given[place + 1 :])


def under_a_writing_thread(group):
    import numba

    @numba.njit(nogil=True)  # so that it also writes while the caller holds the GIL
    def write(target, clean, versions, running):
        turn = 0
        while running[0]:
            turn += 1
            target[:] = versions[turn % len(versions)]
            for _ in range(1 + turn % 7):  # clean for long enough to pass the checks
                target[:] = clean

    random = np.random.default_rng(0)
    for function, given in each_call(group):
        function(*given)
        for array in (each for each in given if isinstance(each, np.ndarray)):
            running, clean = np.ones(1, np.int64), array.flatten()
            shared = np.ascontiguousarray(array)
            arguments = [shared if each is array else each for each in given]
            job = shared.reshape(-1), clean, spoiled(clean, random)
            write(*job, running * 0)
            writer = threading.Thread(target=write, args=(*job, running), daemon=True)
            writer.start()
            end = time.monotonic() + (0.2 if group == "large" else 0.03)
            while time.monotonic() < end:
                with contextlib.suppress(Exception):
                    function(*arguments)
            running[0] = 0
            writer.join()


def main(trial, group):
    faulthandler.enable()
    warnings.simplefilter("ignore")
    globals()[trial](group)


@pytest.mark.slow
@pytest.mark.parametrize("group", ["samples", "heads", "large"])
@pytest.mark.parametrize("trial", [between_guard_pages, with_wild_values, under_a_writing_thread])
def test_no_call_crashes(trial, group):
    run(f"from {__name__} import main; main({trial.__name__!r}, {group!r})")


def selections(boxes):
    ones, labels = np.ones(len(boxes), boxes.dtype), np.insert(boxes, 0, 0, axis=1)
    anchors = boxops.grid_anchors([20], [8], [16], [1], like=boxes)
    head = anchors, np.ones((400, 1), boxes.dtype)
    return [
        lambda: boxops.nms(boxes, ones, 0.5),
        lambda: boxops.nms(boxes.repeat(300, axis=0), ones.repeat(300), 0.5),
        lambda: boxops.soft_nms(boxes, ones),
        lambda: boxops.weighted_boxes_fusion([boxes], [ones], [ones]),
        lambda: boxops.overlapping_pairs(boxes, boxes),
        lambda: boxops.match_atss(boxes, anchors, [400], top_k=100),
        lambda: boxops.match_max_iou(anchors, boxes, 0.5, 0.4),
        lambda: boxops.match_task_aligned(labels, *head, anchors[:, :2]),
        lambda: boxops.multibox_target(anchors, [labels]),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("limit", [np.float32(2**62), np.float64(2.0**510)])
def test_selection_takes_boxes_up_to_the_limit_and_refuses_the_rest(limit):
    inside = np.array([[-1, -1, 1, 1]] * 2, limit.dtype) * np.nextafter(limit, 0 * limit)
    assert boxops.nms(inside, [1, 2], 0.99).tolist() == [1]
    for call in selections(inside):
        assert all(np.isfinite(each).all() for each in calls.flat(call()))
    for call in selections(np.array([[0, 0, 1, 1], [0, 0, limit, 1]], limit.dtype)):
        with pytest.raises(ValueError, match=f"too large for {limit.dtype}"):
            call()


def test_sizes_that_add_up_past_the_limit_are_named():
    with pytest.raises(ValueError, match=r"boxes\[0\].*too large for float32"):
        boxops.nms(np.float32([[3e18, 0, 3e18, 1]]), [1], 0.5, fmt="xywh")
