"""A new process with nothing compiled. Each case ends with a detection, which is checked."""

import os
import subprocess
import sys
import tempfile

from ..timing import Case, on_numpy
from .startup import OPENCV, OURS, process, same_answer, saved_head, script


def _cold(before="", command=None):
    def call(file):
        with tempfile.TemporaryDirectory() as cache:
            if command:
                environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                subprocess.run([sys.executable, *command], check=True, env=environment)
            return script(before + OURS, file, NUMBA_CACHE_DIR=cache)

    return on_numpy(call)


def cases(source):
    one_head = "import boxops; boxops.warmup('float32', only=['heads.yolov8'])\n"
    with saved_head(source) as given:
        for name, ours in (
            ("first `heads.yolov8`, nothing compiled", _cold()),
            ("`warmup` of `heads.yolov8` for float32", _cold(one_head)),
            ("`python -m boxops warmup` on two cores", _cold(command=["-m", "boxops", "warmup"])),
        ):
            yield Case(
                name, given, ours, {"NumPy and OpenCV": process(OPENCV)}, same_answer, once=True
            )
