"""Pairing the boxes of two frames, and scoring a detector."""

from functools import partial

import cython_bbox
import hotcoco
import lap
import numpy as np
from scipy.optimize import linear_sum_assignment

import boxops

from .. import inputs
from ..timing import Case, on_numpy, same


def frames(count, seed=0):
    """Tracks, and the next frame's detections: moved, shuffled, and a tenth of them new."""
    random, tracks = np.random.default_rng(seed), inputs.scattered(count, seed)[0]
    found = tracks + random.normal(0, 2, tracks.shape).astype("f")
    found[: count // 10] = inputs.scattered(count, seed + 100)[0][: count // 10]
    return tracks, random.permutation(found), 0.3


def with_scipy(first, second, threshold):
    ious = cython_bbox.bbox_overlaps(first, second)
    ious[ious <= threshold] = 0
    rows, columns = linear_sum_assignment(ious, True)
    paired = ious[rows, columns] > 0
    return rows[paired], columns[paired]


def with_lap(first, second, threshold):
    costs = 1 - cython_bbox.bbox_overlaps(first, second)
    return lap.lapjv(costs, extend_cost=True, cost_limit=1 - threshold)


def _inclusive(function):
    """cython_bbox takes float64, and adds 1 to every side."""
    ends = np.array([0.0, 0, 1, 1])
    return lambda first, second, threshold: partial(
        function, first - ends, second - ends, threshold
    )


def validation_set(images):
    """100 detections around the 7 objects of each image."""
    random = np.random.default_rng(0)
    labels = inputs.Bundled().labels(7, images) * np.float32([1, 640, 640, 640, 640])
    near = np.take_along_axis(labels, random.integers(0, 7, (images, 100, 1)), axis=1)
    boxes = boxops.offset_inverse(near[..., 1:], random.standard_normal((images, 100, 4), "f"))
    wrong = random.integers(0, 80, (images, 100))
    classes = np.where(random.random((images, 100)) < 0.5, near[..., 0].astype(int), wrong)
    return boxes, random.random((images, 100), "f"), classes, labels


def by_hotcoco(boxes, scores, classes, labels):
    """From the arrays that it likes best."""
    images, count = [{"id": at} for at in range(len(boxes))], np.arange(len(boxes))
    categories = [{"id": at, "name": str(at)} for at in range(80)]
    sized, truths = (
        boxops.box_convert(x[..., -4:].reshape(-1, 4).astype(float), "xyxy", "xywh")
        for x in (boxes, labels)
    )
    table = np.c_[count.repeat(boxes.shape[1]), sized, scores.ravel(), classes.ravel()]
    columns = count.repeat(labels.shape[1]), labels[..., 0].ravel().astype(int), truths

    def average_precision():
        truth = hotcoco.COCO.from_arrays(images, categories, *columns)
        run = hotcoco.COCOeval(truth, truth.load_res(table), "bbox")
        run.evaluate()
        run.accumulate()
        run.summary_lines()
        return run.stats[0]

    return average_precision


def cases(source):
    peers = {
        "cython_bbox and SciPy": _inclusive(with_scipy),
        "cython_bbox and lap": _inclusive(with_lap),
    }
    for count, scenes in (20, 32), (200, 16), (2000, 2):
        given, ours = [frames(count, seed) for seed in range(scenes)], on_numpy(boxops.match_boxes)
        yield Case(
            f"`match_boxes`, {count:,} boxes", given, ours, peers, lambda a, b: same(a[:2], b)
        )

    def ours(*arrays):
        return partial(boxops.evaluate, list(map(boxops.Detections, *arrays[:3])), list(arrays[3]))

    name, given = "`evaluate`, 5,000 images of 100 detections", [validation_set(5000)]
    yield Case(name, given, ours, {"hotcoco": by_hotcoco}, lambda a, b: abs(a.ap - b) < 1e-9)
