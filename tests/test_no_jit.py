"""Plain NumPy in the place of the kernels. CI also runs the whole suite with `BOXOPS_JIT=0`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import boxops
from boxops._backends.plain import BACKEND

from . import reference, samples
from .test_processes import run

PROGRAM = """
import sys, numpy, boxops
boxops.warmup()
output = numpy.zeros((1, 6, 8400), "f")
output[0, :, :2] = numpy.transpose([[50, 50, 20, 20, 0.9, 0], [51, 50, 20, 20, 0.8, 0]])
print(boxops.heads.yolov8(output)[0].indices, bool(sys.modules.get("numba")))
try:
    boxops.soft_nms([[0, 0, 1, 1]], [1.0])
except RuntimeError as error:
    print(str(error)[:25])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "environment"),
    [
        ("", {"BOXOPS_JIT": 0}),
        ("", {"BOXOPS_JIT": 1, "NUMBA_DISABLE_JIT": 1}),
        ("import sys; sys.modules['numba'] = None", {"BOXOPS_JIT": 1}),
    ],
)
def test_each_way_leaves_numba_out(start, environment):
    assert run(start + PROGRAM, **environment) == "[0] False\nthis function needs Numba"


@samples.seeded(layout=samples.LAYOUTS, count=[70, 900])
def test_nms_is_the_plain_loop(random, layout, count, dtype):
    boxes = samples.LAYOUTS[layout](random, count).astype(dtype)
    scores, threshold = random.random(count).round(2), samples.pick_threshold(random)
    classes = samples.pick(random, [None, random.integers(0, 3, count)])
    kept = BACKEND.nms(boxes, scores, classes, threshold, 0.125, count)
    assert_array_equal(kept, reference.nms(boxes, scores, threshold, classes, 0.125))


@samples.seeded(layout=samples.LAYOUTS)
def test_assignment_is_the_plain_loop(random, layout):
    anchors, objects = (np.float32(samples.LAYOUTS[layout](random, count)) for count in (40, 50))
    objects, threshold = samples.without_inversion(objects), samples.pick_threshold(random)
    matches = BACKEND.assign(anchors, objects[None], threshold, 0.0)[0]
    assert_array_equal(matches, reference.assign(objects, anchors, threshold))
    assert_array_equal(matches, boxops.assign_anchor_to_bbox(objects, anchors, None, threshold))
