"""Memory, growth and start-up time."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import partial
from itertools import pairwise

import boxops

from . import inputs

FIRST_NMS = "import boxops; boxops.nms([[0, 0, 1, 1]] * {0}, [1] * {0}, 0.5)"


def _process_seconds(code, repeats=5, **environment):
    def run():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)
        return time.perf_counter() - start

    return min(run() for _ in range(repeats))


def _nms_seconds(count, repeat=5):
    call = partial(boxops.nms, *inputs.scattered(count), 0.5)
    return min(timeit.repeat(call, number=1, repeat=repeat))


def _assignment_megabytes():
    anchors = boxops.multibox_prior((561, 728), [0.75, 0.5, 0.25], [1, 2, 0.5])
    objects = inputs.Generated().labels(300, 1)[0, :, 1:]
    boxops.assign_anchor_to_bbox(objects, anchors[0, :9])
    return _megabytes(boxops.assign_anchor_to_bbox, objects, anchors)


def _megabytes(function, *arguments):
    tracemalloc.start()  # sees it all, as kernels allocate nothing themselves
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _longest_wait(function, *arguments):
    """The longest time for which a call runs no signal handler."""
    moments = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    function(*arguments)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return max(later - earlier for earlier, later in pairwise([*moments, time.perf_counter()]))


def _rows():
    yield (
        "nms, time of 1,000,000 scattered boxes over 100,000",
        _nms_seconds(10**6) / _nms_seconds(10**5),
        15,
        "x",
    )
    growth = _nms_seconds(10**7, 2) / _nms_seconds(10**6)
    yield "nms, time of 10,000,000 scattered boxes over 1,000,000", growth, 15, "x"
    boxes, scores = inputs.scattered(10**7)
    for dtype in "float32", "float64":
        extra = _megabytes(boxops.nms, boxes.astype(dtype), scores, 0.5) / 10
        yield f"nms of 10,000,000 {dtype} boxes, extra memory for each", extra, 100, " B"
    yield (
        "longest wait for Ctrl-C in that call",
        _longest_wait(boxops.nms, boxes, scores, 0.5),
        1,
        " s",
    )
    yield (
        "assigning 300 objects to 2,042,040 anchors, with the result",
        _assignment_megabytes(),
        100,
        " MB",
    )
    allowed = _process_seconds("import torchvision", 3) / 5
    for count in 100, 3000, 100_000:
        code = FIRST_NMS.format(count)
        yield (
            f"new process to its first nms of {count:,} boxes",
            _process_seconds(code),
            allowed,
            " s",
        )
        with tempfile.TemporaryDirectory() as empty:
            yield (
                "the same with nothing compiled",
                _process_seconds(code, 1, NUMBA_CACHE_DIR=empty),
                4,
                " s",
            )


def report():
    print("\n| case | boxops | limit |\n| --- | --: | --: |")
    for name, value, limit, unit in _rows():
        missed = " missed" if value > limit else ""
        print(f"| {name} | {value:.3g}{unit} | {limit:.3g}{unit}{missed} |", flush=True)
