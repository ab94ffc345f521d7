"""Memory, growth and start-up time."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import partial

import boxops

from . import inputs

FIRST_NMS = "import boxops; boxops.nms([[0, 0, 1, 1]] * {0}, [1] * {0}, 0.5)"


def _process_seconds(code, repeats=5, **environment):
    def run():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)
        return time.perf_counter() - start

    return min(run() for _ in range(repeats))


def _nms_seconds(count):
    call = partial(boxops.nms, *inputs.scattered(count), 0.5)
    return min(timeit.repeat(call, number=1, repeat=5))


def _assignment_megabytes():
    anchors = boxops.multibox_prior((561, 728), [0.75, 0.5, 0.25], [1, 2, 0.5])
    objects = inputs.Generated().labels(300, 1)[0, :, 1:]
    boxops.assign_anchor_to_bbox(objects, anchors[0, :9])
    tracemalloc.start()  # sees it all, as kernels allocate nothing themselves
    boxops.assign_anchor_to_bbox(objects, anchors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _rows():
    yield (
        "nms, time of 1,000,000 scattered boxes over 100,000",
        _nms_seconds(10**6) / _nms_seconds(10**5),
        15,
        "x",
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
