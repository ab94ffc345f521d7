"""Cases for heads, the other kinds of NMS, and the stand-ins."""

from functools import partial

import cv2
import ensemble_boxes
import numpy as np
import torch
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import process_mask_native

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
    for floor, target in (0.25, 8), (0.001, 20):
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
        1 / 1.15,
        given,
        ours,
        peer,
        "NumPy's max",
        lambda a, b: a[0].scores[0] == b.max(),
    )
    yield from _small_head()
    yield from _masks()
    yield from _levels(source)


def _yolov8_by_hand(output):
    best = output[4:].max(axis=0)
    rows = np.flatnonzero(best > 0.25)
    some, scores = output[:, rows].T, best[rows]
    labels = some[:, 4:].argmax(axis=1)
    boxes = np.hstack([some[:, :2] - some[:, 2:4] / 2, some[:, 2:4]])
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, labels, 0.25, 0.45)
    return rows[kept], boxes[kept], scores[kept], labels[kept]


def _small_head():
    random, given = np.random.default_rng(0), []
    for _ in range(8):  # three objects, each found by four anchors
        output = np.vstack([random.uniform(20, 300, (4, 2100)), random.random((18, 2100)) / 20])
        for rows in random.choice(2100, (3, 4), replace=False):
            output[:4, rows] = output[:4, rows[:1]] + random.normal(0, 1, (4, 4))
            output[random.integers(4, 22), rows] = random.uniform(0.4, 0.9, 4)
        given.append((output.astype("f"),))
    peer = {"NumPy and OpenCV": on_numpy(_yolov8_by_hand)}
    yield Case(
        "yolov8 on (22, 2100)",
        1.5,
        given,
        on_numpy(boxops.heads.yolov8),
        peer,
        *peer,
        lambda a, b: same(a.indices, b[0]),
    )


def _masks():
    random, fit = np.random.default_rng(0), boxops.Resize((1080, 1920), 640, "center")
    centres, sizes = random.uniform([0, 140], [640, 500], (30, 2)), random.uniform(20, 180, (30, 2))
    corners = boxops.box_convert(np.hstack([centres, sizes]), "cxcywh", "xyxy")
    rows = np.c_[corners, np.linspace(0.9, 0.5, 30), np.zeros(30), random.normal(0, 1, (30, 32))]
    maps = np.stack([cv2.blur(each, (9, 9)) for each in random.normal(0, 1, (32, 160, 160))])
    given = [(rows.astype("f"), maps.astype("f"))]

    def ours(rows, maps):
        return boxops.heads.end_to_end(rows, prototypes=maps, resize=fit).masks

    def theirs(rows, maps):
        boxes = torch.from_numpy(boxops.heads.end_to_end(rows, resize=fit).boxes)
        return partial(
            process_mask_native,
            torch.from_numpy(maps),
            torch.from_numpy(rows[:, 6:]),
            boxes,
            (1080, 1920),
        )

    def agree(a, b):
        return (np.asarray(a) != b.numpy()).sum() <= 1e-3 * b.sum()

    for name, target, call in (
        ("", 200, ours),
        (", as one array", 80, lambda *a: np.asarray(ours(*a))),
    ):
        yield Case(
            f"30 masks at 1080p{name}",
            target,
            given,
            on_numpy(call),
            {"ultralytics": theirs},
            "ultralytics",
            agree,
        )


def _levels(source):
    def quantised(rows):
        """int8 levels, channels first, each with a scale of its own."""
        parts = zip(np.split(rows, [6400, 8000]), (80, 40, 20), (0.1, 0.11, 0.12), strict=True)
        return [
            boxops.heads.Quantized(
                np.round(part.T / scale)
                .clip(-128, 127)
                .astype("i1", "C")
                .reshape(1, -1, side, side),
                scale,
                0,
            )
            for part, side, scale in parts
        ]

    def joined(*lists):
        floats = (
            [
                level.values.reshape(1, level.values.shape[1], -1) * np.float32(level.scale)
                for level in each
            ]
            for each in lists
        )
        boxes, scores = (np.concatenate(each, axis=2).swapaxes(1, 2) for each in floats)
        return boxops.heads.fcos(boxes, scores, 640, activation="sigmoid")

    given, random = [], np.random.default_rng(0)
    for raw in source.yolox():
        shares = (raw[:, 5:] * raw[:, 4:5]).clip(1e-6, 1 - 1e-6)
        given.append(
            (quantised(random.normal(0, 2, (8400, 64))), quantised(np.log(shares / (1 - shares))))
        )
    peer = {"dequantising, joining and fcos": on_numpy(joined)}
    ours = on_numpy(lambda *lists: boxops.heads.yolov8_levels(*lists, 640))
    yield Case(
        "int8 levels at 640",
        4,
        given,
        ours,
        peer,
        *peer,
        lambda a, b: same(a[0].indices, b[0].indices),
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
