"""Heads and stand-ins."""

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


def heads_jobs():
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
