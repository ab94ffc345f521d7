"""A new process, up to its first result."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ..timing import Case

LOAD = "import sys, numpy as np; head = np.load(sys.argv[1])\n"
OURS = LOAD + "import boxops; answer = boxops.heads.yolov8(head)[0].indices.tolist()"
OPENCV = f"""{LOAD}import cv2
best = head[0, 4:].max(axis=0)
rows = np.flatnonzero(best > 0.25)
some = head[0].T[rows]
boxes = np.hstack([some[:, :2] - some[:, 2:4] / 2, some[:, 2:4]])
labels = some[:, 4:].argmax(axis=1)
answer = rows[cv2.dnn.NMSBoxesBatched(boxes, best[rows], labels, 0.25, 0.45)].tolist()"""
# getrusage would count the parent's peak too.
REPORT = """
import os
status = open("/proc/self/status").read() if os.path.exists("/proc/self/status") else "VmHWM: 0"
print([answer, 1024 * int(status.split("VmHWM:")[1].split()[0])])"""


def script(code, file, **environment):
    """Its `answer`, and its peak bytes, which are 0 where the system does not tell."""
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    command = [sys.executable, "-c", code + REPORT, file]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def process(code, **environment):
    return lambda file: partial(script, code, file, **environment)


def same_answer(ours, theirs):
    return ours[0] == theirs[0]


@contextmanager
def saved_head(source):
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "head.npy"), source.yolov8())
        yield [(file,)]


def cases(source):
    # An import has no answer, so its case checks only that the process succeeds.
    numpy = process("import numpy; answer = 1")
    opencv = "NumPy and OpenCV", process(OPENCV)
    with saved_head(source) as given:
        for name, ours, (peer, theirs) in (
            ("`import boxops`", process("import boxops; answer = 1"), ("`import numpy`", numpy)),
            ("first `heads.yolov8`, without JIT", process(OURS, BOXOPS_JIT="0"), opencv),
            ("first `heads.yolov8`, kernels cached", process(OURS), opencv),
        ):
            memory = dict.fromkeys(["boxops", peer], lambda call: call()[1])
            yield Case(name, given, ours, {peer: theirs}, same_answer, memory)
