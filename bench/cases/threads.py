"""Batches on two threads, against one. Plain reading and filling show the memory's limit."""

import numpy as np

import boxops
from boxops._backends.threadpool import workers

from .. import inputs
from ..timing import Case, close, same


def _on(threads, function):
    def call(arguments):
        boxops.set_num_threads(threads)
        return function(*arguments)

    return lambda *arguments: lambda: call(arguments)


def _in_halves(work, array):
    return workers.split(lambda start, stop: work(array[start:stop]), len(array), 1e6)


def _read(array):
    return max(_in_halves(np.max, array))


def _fill(shape):
    array = np.empty(shape, np.float32)
    _in_halves(lambda part: part.fill(1), array)
    return array


def cases(source):
    def same_rows(ours, theirs):
        return all(same(a.indices, b.indices) for a, b in zip(ours, theirs, strict=True))

    boxes, labels = inputs.scattered(3000)[0], source.labels(8, 256)
    for name, function, given, agree in (
        (
            "`heads.yolov8`, 16 images",
            boxops.heads.yolov8,
            [source.yolov8().repeat(16, 0)],
            same_rows,
        ),
        (
            "`heads.yolox`, 16 images",
            boxops.heads.yolox,
            [np.stack([source.yolox()] * 16), 640],
            same_rows,
        ),
        (
            "`heads.yolox`, 64 images",
            boxops.heads.yolox,
            [np.stack([source.yolox()] * 64), 640],
            same_rows,
        ),
        ("NumPy's `max` of 16 outputs of YOLOv8", _read, [source.yolov8().repeat(16, 0)], same),
        ("NumPy's `fill` of targets for 256 images", _fill, [(256, 5444 * 10)], same),
        (
            "`multibox_target`, 256 images",
            boxops.multibox_target,
            [inputs.tiny_ssd_anchors(), labels],
            close,
        ),
        ("`box_iou`, 3,000 x 3,000", boxops.box_iou, [boxes, boxes], same),
    ):
        yield Case(name, [given], _on(2, function), {"one thread": _on(1, function)}, agree)
