"""Cases for pairing and moving boxes, and for scoring a detector."""

from functools import partial

import cv2
import cython_bbox
import hotcoco
import lap
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

import boxops

from . import inputs
from .peers import on_numpy, on_torch
from .timing import Case, close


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


def pairing(source):
    def same_pairs(ours, theirs):
        return np.array_equal(ours[:2], theirs)

    peers = {"cython_bbox, SciPy": _inclusive(with_scipy), "cython_bbox, lap": _inclusive(with_lap)}
    for count, target, scenes in (20, None, 32), (200, 3, 16), (2000, 30, 2):
        given = [frames(count, seed) for seed in range(scenes)]
        for library, entry in ("", on_numpy), (", torch", on_torch):
            name, ours = f"match_boxes, {count:,} boxes{library}", entry(boxops.match_boxes)
            yield Case(name, target, given, ours, peers, "cython_bbox, SciPy", same_pairs)


def moved_corners(boxes, matrix):
    corners = cv2.transform(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2), matrix)
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def moving(source):
    matrix = cv2.getRotationMatrix2D((320, 240), 10, 1.2)
    for count in 20, 20_000:
        given = [inputs.scattered(count, seed)[:1] for seed in range(4)]
        for function, setting, name, peer in (
            (boxops.transform_boxes, matrix, "OpenCV", moved_corners),
            (boxops.normalize_boxes, (480, 640), "NumPy", lambda x, s: x / np.float32(s[::-1] * 2)),
        ):
            for library, entry in ("", on_numpy), (", torch", on_torch):
                yield Case(
                    f"{function.__name__}, {count:,} boxes{library}",
                    None,
                    given,
                    entry(lambda boxes, call=function, setting=setting: call(boxes, setting)),
                    {name: on_numpy(lambda x, call=peer, setting=setting: call(x, setting))},
                    name,
                    close,
                )


def validation_set(images, random):
    """100 detections around the 7 objects of each image."""
    labels = inputs.Generated().labels(7, images) * np.float32([1, 640, 640, 640, 640])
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


def evaluation(source):
    def entry(convert):
        def bound(*arrays):
            *found, labels = map(convert, arrays)
            return partial(boxops.evaluate, list(map(boxops.Detections, *found)), list(labels))

        return bound

    def same_ap(ours, theirs):
        return abs(ours.ap - theirs) < 1e-9

    for images, target in (50, None), (5000, 1 / 1.3):
        given, peers = [validation_set(images, np.random.default_rng(0))], {"hotcoco": by_hotcoco}
        for library, convert in ("", np.asarray), (", torch", torch.from_numpy):
            name = f"evaluate, {images:,} images of 100 detections{library}"
            yield Case(name, target, given, entry(convert), peers, "hotcoco", same_ap)
