"""Formats, overlap and coding."""

import fastbbox
import numpy as np
import powerboxes
import shapely
import torch
from d2l import torch as d2l
from torchvision import ops
from torchvision.models.detection import _utils as detection
from ultralytics.utils import metrics, tal

import boxops

from ... import inputs, scoring
from .. import plain, scenery
from ..forms import DTYPES, pixels
from .parts import MATRIX, ROWS, Job, by_floats, by_native, by_numpy, by_torch, plus


def geometry_jobs():
    boxes, fit = scenery.boxes, boxops.Resize((720, 1280), 640, "center")
    sized = plus(boxes, "xyxy", "cxcywh")
    area = by_torch(ops.box_area) | by_native(powerboxes.boxes_areas, "powerboxes")
    yield Job(boxops.box_area, boxes, ROWS, area, (0,))
    convert = by_torch(ops.box_convert) | by_native(powerboxes.box_convert, "powerboxes")
    yield Job(boxops.box_convert, sized, ROWS, convert, (0,))
    turned = plus(scenery.rotated, "cxcywhr", "xyxyxyxy")
    yield Job(boxops.box_convert, turned, ROWS, by_torch(ops.box_convert), (0,), None, "rotated")
    for name in "box_corner_to_center", "box_center_to_corner":
        peer = by_torch(getattr(d2l, name), "d2l", batches=False)
        yield Job(getattr(boxops, name), boxes, ROWS, peer, (0,))
    yield Job(boxops.box_hull, scenery.rotated, ROWS, by_numpy(plain.hull, batches=True), (0,))
    clip = by_torch(ops.clip_boxes_to_image)
    yield Job(boxops.clip_boxes_to_image, plus(boxes, (480, 640)), ROWS, clip, (0,))
    yield Job(boxops.remove_small_boxes, plus(boxes, 32.0), ROWS, by_torch(ops.remove_small_boxes))
    around = by_torch(ops.masks_to_boxes) | by_native(powerboxes.masks_to_boxes, "powerboxes")
    yield Job(boxops.masks_to_boxes, scenery.masks, (5, 500, 5000), around)
    for name in "to_image", "to_input":
        peer = by_numpy(plain.rescale, dtypes=DTYPES, batches=True)
        yield Job(getattr(boxops.Resize, name), boxes, ROWS, peer, (0,), getattr(fit, name))
    turn = plus(boxes, [[0.8, 0.6, 3], [-0.6, 0.8, 40]])
    peer = by_numpy(lambda boxes, matrix: scoring.moved_corners(boxes, np.array(matrix)), "OpenCV")
    yield Job(boxops.transform_boxes, turn, ROWS, peer, (0,))
    for function, scale in (
        (boxops.normalize_boxes, np.divide),
        (boxops.denormalize_boxes, np.multiply),
    ):
        peer = by_numpy(
            lambda x, size, scale=scale: scale(x, np.float32(size[::-1] * 2)), batches=True
        )
        yield Job(function, plus(boxes, (480, 640)), ROWS, peer, (0,))


def overlap_jobs():
    for name, rust, cython in (
        ("box_iou", powerboxes.iou_distance, fastbbox.bbox_overlaps),
        ("generalized_box_iou", powerboxes.giou_distance, fastbbox.generalized_iou),
        ("distance_box_iou", powerboxes.diou_distance, fastbbox.distance_iou),
        ("complete_box_iou", None, fastbbox.complete_iou),
    ):
        rivals = by_torch(getattr(ops, name)) | by_native(cython, "fastbbox", "float32")
        rivals |= by_native(rust, "powerboxes") if rust else {}
        yield Job(getattr(boxops, name), scenery.pairs, MATRIX, rivals, (0, 1))
        if name != "box_iou":
            loss, rival = getattr(boxops, f"{name}_loss"), by_torch(getattr(ops, f"{name}_loss"))
            yield Job(loss, scenery.pairs, ROWS, rival, (0, 1))
    yield Job(
        boxops.box_ioa, scenery.pairs, MATRIX, by_numpy(metrics.bbox_ioa, "ultralytics"), (0, 1)
    )

    def turned(random, count):
        return *scenery.rotated(random, count), *scenery.rotated(random, count), "cxcywhr"

    rivals = by_floats(ops.box_iou) | by_native(
        lambda a, b, _: powerboxes.rotated_iou_distance(a, b), "powerboxes", "float64"
    )
    yield Job(boxops.box_iou, turned, MATRIX, rivals, (0, 1), None, "rotated")

    def spread(random, count):
        return tuple(
            pixels(inputs.scattered(count, seed)[0]) for seed in random.integers(99, size=2)
        )

    def strtree(first, second):
        return shapely.STRtree(shapely.box(*second.T)).query(shapely.box(*first.T))

    yield Job(boxops.overlapping_pairs, spread, ROWS, by_numpy(strtree, "Shapely", DTYPES))

    def frames(random, count):
        tracks, found, threshold = scoring.frames(count, random.integers(99))
        return pixels(tracks), pixels(found), threshold

    peer = by_native(scoring.with_scipy, "cython_bbox, SciPy", "float64")
    yield Job(boxops.match_boxes, frames, (20, 200, 2000), peer)

    def validation_set(random, count):
        found, scores, classes, labels = scoring.validation_set(count, random)
        return pixels(found), scores, classes, pixels(labels)

    def evaluate(*arrays):
        return boxops.evaluate(map(boxops.Detections, *arrays[:3]), arrays[3])

    peer = by_numpy(lambda *arrays: scoring.by_hotcoco(*arrays)(), "hotcoco", DTYPES)
    yield Job(boxops.evaluate, validation_set, (2, 50, 500), peer, (), evaluate)


def coding_jobs():
    coder = detection.BoxCoder((10, 10, 5, 5))
    encoders = by_floats(lambda a, b: coder.encode_single(b, a)) | by_floats(
        d2l.offset_boxes, "d2l"
    )
    decoders = by_floats(lambda a, b: coder.decode_single(b, a)) | by_floats(
        d2l.offset_inverse, "d2l"
    )
    for function in boxops.encode_boxes, boxops.offset_boxes:
        yield Job(function, scenery.pairs, ROWS, encoders, (1,))
    for function in boxops.decode_boxes, boxops.offset_inverse:
        yield Job(function, scenery.offsets, ROWS, decoders, (1,))

    def pointed(random, count):
        first, second = scenery.pairs(random, count)
        return pixels(first[:, :2]), second

    peer = by_torch(tal.bbox2dist, "ultralytics")
    yield Job(boxops.encode_distances, pointed, ROWS, peer, (1,))
    peer = by_torch(lambda points, reach: tal.dist2bbox(reach, points, xywh=False), "ultralytics")
    yield Job(boxops.decode_distances, pointed, ROWS, peer, (1,))

    def expected_bins(logits):
        return logits.unflatten(-1, (4, 16)).softmax(-1) @ torch.arange(16, dtype=logits.dtype)

    def logits(random, count):
        return (random.standard_normal((count, 64), "f"),)

    def distances(random, count):
        return pixels(random.uniform(0, 16, (count, 4))), 16

    yield Job(boxops.dfl_decode, logits, ROWS, by_floats(expected_bins, "torch", True), (0,))
    yield Job(boxops.dfl_targets, distances, ROWS, by_numpy(plain.dfl_targets, batches=True), (0,))
