"""Cases for heads, the other kinds of NMS, and the stand-ins."""

from functools import partial

import cv2
import ensemble_boxes
import numpy as np
import torch
from ultralytics.utils.nms import non_max_suppression

import boxops

from . import peers
from .peers import on_numpy, on_torch, xywh
from .timing import Case, close, same, same_set

CELLS = np.float32(
    [(x, y, s) for s in (8, 16, 32) for y in range(640 // s) for x in range(640 // s)]
)


def _yolox_by_hand(raw, floor):
    """What a careful user writes: threshold first, decode the rest, and call OpenCV."""
    rows = np.flatnonzero(raw[:, 4] > floor)
    some = raw[rows]
    labels = some[:, 5:].argmax(axis=1)
    scores = some[np.arange(len(rows)), labels + 5] * some[:, 4]
    passing = scores > floor
    rows, labels, scores, some = rows[passing], labels[passing], scores[passing], some[passing, :4]
    cells = CELLS[rows]
    sizes = np.exp(some[:, 2:]) * cells[:, 2:]
    boxes = np.hstack([(some[:, :2] + cells[:, :2]) * cells[:, 2:] - sizes / 2, sizes])
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, labels, floor, 0.45)
    return rows[kept], boxes[kept], scores[kept], labels[kept]


def _as_yolov8(raw):
    """The same detections as a (1, 84, 8400) head."""
    centres, sizes = (raw[:, :2] + CELLS[:, :2]) * CELLS[:, 2:], np.exp(raw[:, 2:4]) * CELLS[:, 2:]
    return np.hstack([centres, sizes, raw[:, 5:] * raw[:, 4:5]]).T.copy()[None]


def heads(source):
    for floor, target in (0.25, 4), (0.001, 20):
        given = [(raw, floor) for raw in source.yolox()]
        ours = on_numpy(lambda raw, floor: boxops.heads.yolox(raw, 640, score_threshold=floor))
        peer = {"NumPy and OpenCV": on_numpy(_yolox_by_hand)}
        yield Case(
            f"yolox at 640, score {floor}",
            target,
            given,
            ours,
            peer,
            "NumPy and OpenCV",
            lambda a, b: same(a.indices, b[0]),
        )

    ours = on_numpy(
        lambda head, floor: boxops.heads.yolov8(head, score_threshold=floor, max_detections=300)
    )
    for floor in 0.25, 0.001:
        given = [(_as_yolov8(raw), floor) for raw in source.yolox()]
        peer = {"ultralytics": on_torch(non_max_suppression)}
        yield Case(
            f"yolov8 at 640, score {floor}",
            5,
            given,
            ours,
            peer,
            "ultralytics",
            lambda a, b: close(a[0].boxes, b[0][:, :4]),
        )

    given = [(_as_yolov8(raw), 0.25) for raw in source.yolox()]
    peer = {"NumPy's max": on_numpy(lambda head, _: head[0, 4:].max(axis=0))}
    yield Case(
        "yolov8 at 640, score 0.25, against one read of the scores",
        1 / 1.5,
        given,
        ours,
        peer,
        "NumPy's max",
        lambda a, b: a[0].scores[0] == b.max(),
    )


def variants(source):
    def opencv(boxes, scores):
        return partial(cv2.dnn.softNMSBoxes, xywh(boxes).astype(np.int32), scores, 0.001, 0.3)

    def same_scores(ours, theirs):  # near ties may be picked in either order
        return close(ours[1][:500], theirs[0][:500])

    given = []
    for boxes, scores, _ in source.candidates(8000, 20_000):
        best = np.sort(np.argsort(-scores)[:5000])
        given.append((boxes[best].round(), scores[best]))
    yield Case(
        "soft_nms, 5,000 boxes",
        10,
        given,
        on_numpy(boxops.soft_nms),
        {"OpenCV": opencv},
        "OpenCV",
        same_scores,
    )

    random = np.random.default_rng(0)
    for fewest, most in (80, 120), (1000, 1800):
        given = []
        for boxes, scores, classes in source.candidates(fewest, most, several_classes=True):
            fractions = (boxes - boxes.min()) / np.ptp(boxes) * 0.9 + 0.05
            moved = [
                fractions + random.normal(0, 0.002, (len(boxes), 2))[:, [0, 1, 0, 1]]
                for _ in range(3)
            ]
            given.append(
                (moved, [scores * random.uniform(0.8, 1, len(boxes)) for _ in moved], [classes] * 3)
            )
        ours, peer = (
            on_numpy(boxops.weighted_boxes_fusion),
            {"ensemble_boxes": on_numpy(ensemble_boxes.weighted_boxes_fusion)},
        )
        name = f"weighted_boxes_fusion, 3 models of {fewest:,} to {most:,} boxes"
        yield Case(name, 50, given, ours, peer, "ensemble_boxes", lambda a, b: close(a[1], b[1]))


def dropin(source):
    stand_ins = boxops.dropin
    for fewest, most in (500, 1000), (1001, 4000):
        found, sizes = (
            source.candidates(fewest, most, several_classes=True),
            f"{fewest:,} to {most:,} boxes",
        )
        for name in "NMSBoxes", "NMSBoxesBatched":
            given = [
                (xywh(b), s, *[c.astype(np.int32)] * (name != "NMSBoxes"), 0.0, 0.5)
                for b, s, c in found
            ]
            ours, peer = (
                on_numpy(getattr(stand_ins, name)),
                {"OpenCV": on_numpy(getattr(cv2.dnn, name))},
            )
            yield Case(f"{name}, {sizes}", 3, given, ours, peer, "OpenCV", same_set)
        given = [(b[None], s[None, None], len(b), 0.5, 0.0) for b, s, _ in found]
        yield _onnx_case(sizes, given)

    outputs = [_as_yolov8(raw) for raw in source.yolox()]
    for floor in 0.25, 0.001:
        given = [
            (boxops.box_center_to_corner(head[:, :4].mT), head[:, 4:].copy(), 100, 0.5, floor)
            for head in outputs
        ]
        yield _onnx_case(f"80 classes of 8,400 boxes, score {floor}", given)
        given = [(torch.from_numpy(head), floor) for head in outputs]
        ours, peer = (
            on_numpy(stand_ins.non_max_suppression),
            {"ultralytics": on_numpy(non_max_suppression)},
        )
        yield Case(
            f"non_max_suppression, 8,400 boxes, score {floor}",
            3,
            given,
            ours,
            peer,
            "ultralytics",
            lambda a, b: close(a[0], b[0]),
        )


def _onnx_case(name, given):
    ours, peer = on_numpy(boxops.dropin.onnx_nms), {"ONNX Runtime": peers.onnx_nms}
    return Case(
        f"onnx_nms, {name}", 3, given, ours, peer, "ONNX Runtime", lambda a, b: same(a, b[0])
    )
