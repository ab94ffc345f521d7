"""From a detector's raw output to boxes and masks."""

from functools import partial

import cv2
import numpy as np
import torch
import torchvision  # noqa: F401 (ultralytics uses its NMS only if it is loaded)
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import process_mask_native

import boxops
from boxops import heads

from ..inputs import CELLS
from ..peers import apart, on_torch, openvino_nms
from ..timing import Case, close, on_numpy, same

CAP = 300  # ultralytics' default


def _opencv(centres, sizes, scores, labels):
    boxes = np.hstack([centres - sizes / 2, sizes])
    return cv2.dnn.NMSBoxesBatched(boxes, scores, labels, 0.0, 0.45)[:CAP]


def _openvino(centres, sizes, scores, labels):
    boxes = apart(np.hstack([centres - sizes / 2, centres + sizes / 2]), labels)
    return openvino_nms(CAP, 0.45, 0.0)([boxes[None], scores[None, None]])[0][:, 2]


def _yolov8(nms, head, floor):
    """What a careful user writes: threshold first, and decode only the rest."""
    best = head[0, 4:].max(axis=0)
    rows = np.flatnonzero(best > floor)
    some, scores = head[0].T[rows], best[rows]
    labels = some[:, 4:].argmax(axis=1)
    kept = nms(some[:, :2], some[:, 2:4], scores, labels)
    return rows[kept], some[kept, :4], scores[kept], labels[kept]


def _yolox(nms, raw, floor):
    rows = np.flatnonzero(raw[:, 4] > floor)
    labels = raw[rows, 5:].argmax(axis=1)
    scores = raw[rows, labels + 5] * raw[rows, 4]
    passing = scores > floor
    rows, labels, scores = rows[passing], labels[passing], scores[passing]
    some, cells = raw[rows, :4], CELLS[rows]
    centres, sizes = (some[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(some[:, 2:]) * cells[:, 2:]
    kept = nms(centres, sizes, scores, labels)
    return rows[kept], centres[kept], sizes[kept], scores[kept], labels[kept]


def _by_hand(decode):
    kinds = {"NumPy and OpenCV": _opencv, "NumPy and OpenVINO": _openvino}
    return {name: on_numpy(partial(decode, nms)) for name, nms in kinds.items()}


def _small_head(random):
    """Three objects, each found by four anchors."""
    output = np.vstack([random.uniform(20, 300, (4, 2100)), random.random((18, 2100)) / 20])
    for rows in random.choice(2100, (3, 4), replace=False):
        output[:4, rows] = output[:4, rows[:1]] + random.normal(0, 1, (4, 4))
        output[random.integers(4, 22), rows] = random.uniform(0.4, 0.9, 4)
    return output.astype("f")[None]


def _boxes(source):
    def agree(ours, theirs):
        return same(ours.indices, theirs[0])

    ours = on_numpy(lambda x, floor: heads.yolov8(x, score_threshold=floor, max_detections=CAP)[0])
    peers = _by_hand(_yolov8) | {"ultralytics": on_torch(non_max_suppression)}
    for floor in 0.25, 0.001:
        yield Case(
            f"`heads.yolov8` at 640, score {floor}", [(source.yolov8(), floor)], ours, peers, agree
        )
    given = [(_small_head(np.random.default_rng(seed)), 0.25) for seed in range(8)]
    yield Case("`heads.yolov8` at 320, 3 objects", given, ours, peers, agree)

    ours = on_numpy(lambda x, floor: heads.yolox(x, 640, score_threshold=floor, max_detections=CAP))
    for floor in 0.25, 0.001:
        name = f"`heads.yolox` at 640, score {floor}"
        yield Case(name, [(source.yolox(), floor)], ours, _by_hand(_yolox), agree)

    ours, peer = map(on_torch, (boxops.dropin.non_max_suppression, non_max_suppression))
    name, given = "`dropin.non_max_suppression` at 640, score 0.25", [(source.yolov8(), 0.25)]
    yield Case(name, given, ours, {"ultralytics": peer}, lambda a, b: close(a[0], b[0]))


def _masks():
    random, fit = np.random.default_rng(0), boxops.Resize((1080, 1920), 640, "center")
    corners = boxops.box_center_to_corner(
        random.uniform([0, 140, 20, 20], [640, 500, 180, 180], (30, 4))
    )
    rows = np.c_[corners, np.linspace(0.9, 0.5, 30), np.zeros(30), random.normal(0, 1, (30, 32))]
    maps = np.stack([cv2.blur(each, (9, 9)) for each in random.normal(0, 1, (32, 160, 160))])
    given = [(rows.astype("f"), maps.astype("f"))]

    def crops(rows, maps):
        return heads.end_to_end(rows, prototypes=maps, resize=fit).masks

    def theirs(rows, maps):
        arrays = maps, rows[:, 6:], heads.end_to_end(rows, resize=fit).boxes
        return partial(process_mask_native, *map(torch.from_numpy, arrays), (1080, 1920))

    def agree(a, b):
        return (np.asarray(a) != b.numpy()).sum() <= 1e-3 * b.sum()

    for name, ours in ("crops", crops), ("one array", lambda *both: np.asarray(crops(*both))):
        yield Case(
            f"30 masks at 1080p, as {name}", given, on_numpy(ours), {"ultralytics": theirs}, agree
        )


def _levels(source):
    def quantised(channels):
        """int8 levels, each with a scale of its own."""
        parts = zip(
            np.split(channels, [6400, 8000], 1), (80, 40, 20), (0.1, 0.11, 0.12), strict=True
        )
        for part, side, scale in parts:
            values = np.round(part / scale).clip(-128, 127).astype("i1", "C")
            yield heads.Quantized(values.reshape(1, -1, side, side), scale, 0)

    def joined(levels):
        floats = [x.values.reshape(*x.values.shape[:2], -1) * np.float32(x.scale) for x in levels]
        return np.concatenate(floats, axis=2).mT

    shares = source.yolov8()[0, 4:].clip(1e-6, 1 - 1e-6)
    logits = np.random.default_rng(0).normal(0, 2, (64, 8400)), np.log(shares / (1 - shares))
    given = [tuple(list(quantised(each)) for each in logits)]
    ours = on_numpy(lambda *both: heads.yolov8_levels(*both, 640))
    peer = on_numpy(lambda *both: heads.fcos(*map(joined, both), 640, activation="sigmoid"))
    name, peers = "`heads.yolov8_levels` at 640, int8", {"NumPy and `heads.fcos`": peer}
    yield Case(name, given, ours, peers, lambda a, b: same(a[0].indices, b[0].indices))


def cases(source):
    yield from _boxes(source)
    yield from _masks()
    yield from _levels(source)
