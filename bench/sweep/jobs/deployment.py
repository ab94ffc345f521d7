"""Heads and stand-ins."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from ultralytics.utils.nms import non_max_suppression

from boxops import dropin, heads

from ... import peers
from .. import plain, scenery
from ..forms import output, pixels
from .parts import ANCHORS, CANDIDATES, Job, as_xywh, by_floats, by_native, by_numpy


def _ultralytics(function=non_max_suppression, **options):
    return lambda head: function(head if head.ndim == 3 else head[None], **options)


def logits(random, count, classes):
    shares = scenery.probabilities(random, count, classes).clip(1e-6, 1 - 1e-6)
    return np.log(shares / (1 - shares))


def _pyramid_job(function, call, strides, per_cell, widths, peer):
    """The arrays hold all rows; `call` gets them with a function that cuts one into levels."""

    def make(random, count):
        side = scenery.input_side(count)
        counts = [per_cell * (-(-side // stride)) ** 2 for stride in strides]
        cells = np.concatenate(
            [
                np.c_[
                    np.indices((n, n))[::-1].reshape(2, -1).T.repeat(per_cell, axis=0),
                    np.full(per_cell * n * n, stride),
                ]
                for stride in strides
                for n in [-(-side // stride)]
            ]
        ).astype("f")
        scores = (logits if widths[1] > 1 else scenery.probabilities)(
            random, sum(counts), widths[1]
        )
        setting = side, np.cumsum(counts)[:-1].tolist()
        return random.random((sum(counts), widths[0]), "f"), scores, Setting(cells, *setting)

    def ours(boxes, scores, setting):
        edges = list(pairwise([0, *setting.edges, None]))
        return call(boxes, scores, setting.side, lambda x: [x[..., a:b, :] for a, b in edges])

    def theirs(boxes, scores, setting):
        return peer(boxes, scores if widths[1] == 1 else 1 / (1 + np.exp(-scores)), setting.cells)

    return Job(function, make, ANCHORS[:2] + (20_000,), by_numpy(theirs), (0, 1), ours)


@dataclass
class Setting:
    cells: object
    side: int
    edges: list


def _pyramid_jobs():
    """Against NumPy on joined rows, which decodes distances, or offsets from squares."""
    three, five, shapes = (8, 16, 32), (8, 16, 32, 64, 128), [[16, 16], [48, 48], [128, 128]]

    def from_squares(offsets, scores, cells):
        return plain.yolox(np.c_[offsets, np.ones(len(scores), "f"), scores], cells)

    def yolov5_levels(boxes, scores, side, cut):
        return heads.yolov5_levels(cut(scores), shapes, side)

    def yolov5(boxes, shares, cells):
        centres = (2 * shares[:, :2] - 0.5 + cells[:, :2]) * cells[:, 2:]
        return plain.yolov5(
            np.c_[centres, (2 * shares[:, 2:4]) ** 2 * 3 * cells[:, 2:], shares[:, 4:]]
        )

    for function, call, *form in (
        (
            heads.yolov8_levels,
            lambda b, s, n, cut: heads.yolov8_levels(cut(b), cut(s), n),
            three,
            1,
            (4, 80),
            plain.fcos,
        ),
        (heads.yolov5_levels, yolov5_levels, three, 1, (4, 85), yolov5),
        (
            heads.scrfd,
            lambda b, s, n, cut: heads.scrfd(cut(b) + cut(s), n),
            three,
            2,
            (4, 1),
            plain.fcos,
        ),
        (
            heads.yunet,
            lambda b, s, n, cut: heads.yunet(cut(b) + 2 * cut(s), n, score_threshold=0.25),
            three,
            1,
            (4, 1),
            from_squares,
        ),
        (
            heads.retinanet,
            lambda b, s, n, cut: heads.retinanet(b, s, n),
            five,
            9,
            (4, 8),
            from_squares,
        ),
        (
            heads.torchvision_fcos,
            lambda b, s, n, cut: heads.torchvision_fcos(b, s, b[..., :1], n),
            five,
            1,
            (4, 80),
            plain.fcos,
        ),
    ):
        yield _pyramid_job(function, call, *form)


def heads_jobs():
    yield from _pyramid_jobs()

    def with_side(make):
        return lambda random, count: (*make(random, count), scenery.input_side(count))

    def on_cells(function):
        return by_numpy(lambda *given: function(*given[:-1], scenery.cells(given[0].shape[0])))

    def rows(random, count):
        return (output(scenery.head(random, count, objectness=True)),)

    def reaches(random, count):
        shifts, scores, _ = scenery.ssd(random, count)
        return shifts, output(scores[:, 1:])

    def queries(random, count):
        scores = scenery.probabilities(random, count, 91)
        return np.log(np.c_[scores**3, np.full(count, 0.05, "f")] + 1e-9), random.random(
            (count, 4), "f"
        )

    yield Job(heads.yolox, with_side(rows), ANCHORS, on_cells(plain.yolox), (0,))
    yield Job(heads.yolov5, rows, ANCHORS, by_numpy(plain.yolov5), (0,))
    peer = by_floats(_ultralytics(), "ultralytics", True)
    yield Job(heads.yolov8, scenery.yolov8, ANCHORS, peer, (0,))
    peer = by_floats(_ultralytics(nc=15, rotated=True), "ultralytics", True)
    yield Job(heads.yolov8_obb, scenery.yolov8_obb, ANCHORS, peer, (0,))
    yield Job(heads.ssd, scenery.ssd, ANCHORS, by_numpy(plain.ssd), (0, 1))
    yield Job(heads.fcos, with_side(reaches), ANCHORS, on_cells(plain.fcos), (0, 1))
    yield Job(
        heads.blazeface, scenery.blazeface, (84, 2000, 20_000), by_numpy(plain.blazeface), (0, 1)
    )
    yield Job(heads.detr, queries, (100, 900, 9000), by_numpy(plain.detr), (0, 1))

    def final_rows(random, count):
        boxes, scores, *_ = scenery.candidates(random, count)
        return (
            np.c_[boxes, np.sort(scores)[::-1] ** 8, random.integers(0, 80, count)].astype("f"),
        )

    def sigmoid_queries(random, count):
        return logits(random, count, 80), random.random((count, 4), "f")

    yield Job(heads.rtdetr, sigmoid_queries, (100, 900, 9000), by_numpy(plain.rtdetr), (0, 1))
    yield Job(heads.end_to_end, final_rows, (100, 300, 1000), by_numpy(plain.end_to_end), (0,))
    yield Job(heads.select, lambda *a: reaches(*a)[1:], ANCHORS, by_numpy(plain.select), (0,))


def stand_ins_jobs():
    def sized(places):
        def make(random, count):
            boxes, *rest = scenery.candidates(random, count)
            return pixels(as_xywh(boxes)), *rest[:places], 0.0, 0.5

        return make

    yield Job(dropin.NMSBoxes, sized(1), CANDIDATES, by_numpy(cv2.dnn.NMSBoxes, "OpenCV"))
    peer = by_numpy(cv2.dnn.NMSBoxesBatched, "OpenCV")
    yield Job(dropin.NMSBoxesBatched, sized(2), CANDIDATES, peer)

    def by_class(random, count):
        return (
            scenery.candidates(random, count)[0][None],
            scenery.probabilities(random, count).T.copy()[None],
            100,
            0.5,
            0.25,
        )

    session = peers.onnx_nms(None, None, 100, 0.5, 0.25).func
    peer = by_native(
        lambda boxes, scores, *_: session(None, {"boxes": boxes, "scores": scores}),
        "ONNX Runtime",
        "float32",
    )
    yield Job(dropin.onnx_nms, by_class, ANCHORS, peer)
    peer, call = (
        by_floats(_ultralytics(), "ultralytics", True),
        _ultralytics(dropin.non_max_suppression),
    )
    yield Job(
        dropin.non_max_suppression,
        lambda *a: (np.asarray(scenery.yolov8(*a)[0]),),
        ANCHORS,
        peer,
        (0,),
        call,
    )
