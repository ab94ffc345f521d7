"""For each public function that computes: its inputs, their sizes, and its peers."""

from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import cv2
import ensemble_boxes
import fastbbox
import numpy as np
import powerboxes
import shapely
import torch
from d2l import torch as d2l
from sahi.slicing import get_slice_bboxes
from scipy.cluster.vq import kmeans
from torchvision import ops
from torchvision.models.detection import _utils as detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from ultralytics.utils import metrics, tal
from ultralytics.utils.nms import non_max_suppression

import boxops
from boxops import dropin, heads

from .. import inputs, mmdetection, peers, scenes, training
from . import plain, scenery
from .forms import DTYPES, Peer, output, pixels

ROWS, MATRIX, CANDIDATES, ANCHORS = (
    (20, 2000, 20_000),
    (10, 500, 1581),
    (20, 3000, 30_000),
    (84, 8400, 84_000),
)


class Job(NamedTuple):
    function: object  # the public one
    make: object  # from a generator and a size to one image's arguments
    sizes: tuple  # small, usual and ten times the work
    peers: dict
    batch: tuple = ()  # the places of the arguments that get a batch axis
    call: object = None  # if the function does not take the arguments as they are
    variant: str = ""

    @property
    def name(self):
        module = self.function.__module__.split(".")[1]
        prefix = f"{module}." if module in ("heads", "dropin") else ""
        return f"{prefix}{self.function.__qualname__}{self.variant and ', '}{self.variant}"


def by_torch(function, name="torchvision", dtypes=DTYPES, batches=True):
    return {name: Peer(function, "torch", dtypes, batches)}


def by_floats(function, name="torchvision", batches=False):
    return by_torch(function, name, ("float32", "float64"), batches)


def by_numpy(function, name="NumPy", dtypes=("float32", "float64"), batches=False):
    return {name: Peer(function, "numpy", dtypes, batches)}


def by_native(function, name, *dtypes):
    return {name: Peer(function, "numpy", dtypes or ("float32", "float64"), contiguous=True)}


def plus(make, *settings):
    return lambda random, count: (*make(random, count), *settings)


def _geometry():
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


def _overlap():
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


def _coding():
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


def _xywh(boxes):
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def _suppression():
    def rust(function):
        return lambda boxes, scores, level: function(boxes, scores.astype(float), level, 0.0)

    scored, classed = plus(scenery.scored, 0.5), plus(scenery.candidates, 0.5)
    rivals = by_floats(ops.nms) | by_native(rust(powerboxes.nms), "powerboxes")
    rivals |= by_native(rust(powerboxes.rtree_nms), "powerboxes rtree")
    yield Job(boxops.nms, scored, CANDIDATES, rivals)

    def opencv(boxes, scores, classes, level):
        return cv2.dnn.NMSBoxesBatched(_xywh(boxes), scores, classes, 0.0, level)

    yield Job(
        boxops.batched_nms,
        classed,
        CANDIDATES,
        by_floats(ops.batched_nms) | by_numpy(opencv, "OpenCV"),
    )

    def turned(random, count):
        boxes, scores = inputs.around(inputs.turned(1 + count // 15, 640), count)
        return pixels(boxes), scores, 0.5

    rivals = by_native(rust(powerboxes.rotated_nms), "powerboxes", "float64")
    rivals |= by_native(rust(powerboxes.rtree_rotated_nms), "powerboxes rtree", "float64")
    call = partial(boxops.nms, fmt="cxcywhr")
    yield Job(boxops.nms, turned, (20, 1000, 10_000), rivals, (), call, "rotated")

    def softly(boxes, scores):
        return cv2.dnn.softNMSBoxes(_xywh(boxes).astype(np.int32), scores, 0.001, 0.3)

    sizes = 20, 500, 5000
    yield Job(boxops.soft_nms, scenery.scored, sizes, by_numpy(softly, "OpenCV"))
    yield Job(boxops.matrix_nms, scenery.scored, sizes, by_numpy(plain.matrix_nms))
    yield Job(boxops.weighted_nms, scored, sizes, by_numpy(plain.weighted_nms))

    def models(random, count):
        boxes, scores, classes = scenery.candidates(random, count // 3 * 3)
        fractions = np.asarray(boxes) / 2000 + 0.3
        return tuple(each.reshape(3, -1, *each.shape[1:]) for each in (fractions, scores, classes))

    fusion = by_numpy(ensemble_boxes.weighted_boxes_fusion, "ensemble_boxes")
    yield Job(boxops.weighted_boxes_fusion, models, (21, 501, 5001), fusion)


def _tiles():
    def grid(_, count):
        return (int(512 * count**0.5),) * 2, 640, 0.2

    peer = by_numpy(lambda size, side, _: get_slice_bboxes(*size, side, side, False), "SAHI")
    yield Job(boxops.tile_grid, grid, (9, 900, 9000), peer)

    def scene(random, count):
        return inputs.tiled(count, random.integers(99))[:2]

    def groups(detections, tiles):
        fields = (map(np.asarray, (x.boxes, x.scores, x.labels)) for x in detections)
        return scenes.sahi_groups([boxops.Detections(*each) for each in fields], tiles)()

    yield Job(boxops.merge_tiles, scene, (100, 3000, 30_000), by_numpy(groups, "SAHI"))


def _anchors():
    def maps(count):
        return inputs.pyramid(scenery.input_side(count))

    def features(sides):
        image = SimpleNamespace(
            tensors=torch.empty(1, 0, 8 * sides[0], 8 * sides[0]), image_sizes=[(8 * sides[0],) * 2]
        )
        return image, [torch.empty(1, 0, side, side) for side in sides]

    def prior(_, count):
        side = int((count / 5) ** 0.5)
        return np.zeros((1, 1, side, side), "f"), [0.75, 0.5, 0.25], [1, 2, 0.5]

    yield Job(boxops.multibox_prior, prior, ANCHORS, by_torch(d2l.multibox_prior, "d2l"))
    sizes, ratios = ((32,), (64,), (128,)), (0.5, 1, 2)
    grid, defaults = AnchorGenerator(sizes, (ratios,) * 3), DefaultBoxGenerator([[2]] * 3)
    peer = by_torch(lambda sides, *_: grid(*features(sides)))
    yield Job(boxops.grid_anchors, lambda _, n: (*maps(n // 3), sizes, ratios), ANCHORS, peer)
    peer = by_torch(lambda sides, *_: defaults(*features(sides)))
    yield Job(
        boxops.ssd_anchors, lambda _, n: (maps(n // 4)[0], [0.2, 0.5, 0.8, 1], [2]), ANCHORS, peer
    )
    peer = by_torch(
        lambda sides, strides: tal.make_anchors(features(sides)[1], strides), "ultralytics"
    )
    yield Job(boxops.anchor_points, lambda _, n: maps(n), ANCHORS, peer)

    def shapes(random, count):
        return pixels(_xywh(scenery.objects(random, count))[:, 2:]), 9

    peer = by_numpy(lambda sizes, k: kmeans(sizes, k, 4, seed=0), "SciPy")
    yield Job(
        boxops.kmeans_anchors,
        shapes,
        (50, 2000, 20_000),
        peer,
        (),
        partial(boxops.kmeans_anchors, seed=0),
    )
    peer = by_torch(lambda truth, anchors: ops.box_iou(truth, anchors).amax(-1))
    yield Job(boxops.anchor_coverage, scenery.truth_and_anchors, ANCHORS, peer, (0,))


def _training():
    matcher, scene = detection.Matcher(0.5, 0.4, True), scenery.truth_and_anchors
    by_iou = by_floats(lambda truth, anchors, *_: matcher(ops.box_iou(truth, anchors)))
    yield Job(boxops.assign_anchor_to_bbox, scene, ANCHORS, by_iou)
    call = partial(boxops.match_max_iou, low_quality=True)
    yield Job(boxops.match_max_iou, plus(scene, 0.5, 0.4), ANCHORS, by_iou, (0,), call)

    def labelled(random, count):
        return (
            scenery.labels(random, count),
            pixels(scenery.pyramid(count)[2]),
            scenery.pyramid(count)[3],
        )

    def floats(function, name):
        return by_torch(function, name, ("float32",), False)

    yield Job(boxops.match_atss, labelled, ANCHORS, floats(mmdetection.atss, "mmdetection"), (0,))

    def simota(labels, boxes, scores, points, strides):
        return mmdetection.simota(
            labels, boxes, scores, torch.column_stack([points, strides, strides])
        )

    yield Job(
        boxops.match_simota, scenery.predictions, ANCHORS, floats(simota, "mmdetection"), (0, 1, 2)
    )
    peer = by_numpy(lambda *given: training.task_aligned(*given)(), "ultralytics", ("float32",))
    yield Job(
        boxops.match_task_aligned, lambda *a: scenery.predictions(*a)[:4], ANCHORS, peer, (0, 1, 2)
    )
    peer = by_numpy(lambda *given: training.hungarian(*given)(), "transformers", ("float32",))
    yield Job(boxops.match_hungarian, scenery.queries, (100, 900, 9000), peer, (0, 1, 2))
    yield Job(boxops.match_targets, scenery.matched, ANCHORS, by_numpy(plain.match_targets), (0, 1))

    def with_losses(random, count):
        objects = scenery.matched(random, count)[0]
        return objects, random.random(len(objects), "f")

    yield Job(boxops.hard_negatives, with_losses, ANCHORS, by_numpy(plain.hard_negatives), (0, 1))
    sampler = detection.BalancedPositiveNegativeSampler(256, 0.5)
    peer = by_torch(lambda objects: sampler([objects + 1]), batches=False)
    call = partial(boxops.sample_balanced, seed=np.random.default_rng(0))
    yield Job(boxops.sample_balanced, lambda *a: scenery.matched(*a)[:1], ANCHORS, peer, (0,), call)

    def batched(arrays, places):
        return [x[None] if at in places and x.ndim == 2 else x for at, x in enumerate(arrays)]

    def targets(function):
        return lambda *given: function(*batched(given, (0, 1)))

    peer = by_torch(targets(d2l.multibox_target), "d2l", ("float32",))
    yield Job(
        boxops.multibox_target,
        lambda *a: labelled(*a)[1::-1],
        ANCHORS,
        peer,
        (1,),
        targets(boxops.multibox_target),
    )

    def head(random, count):
        shifts, scores, anchors = map(np.asarray, scenery.ssd(random, count))
        return scores[:, :21].T.copy(), shifts, anchors

    def detections(function):
        return lambda *given: function(*batched(given, (0, 1, 2)))

    peer = by_torch(detections(d2l.multibox_detection), "d2l", ("float32",))
    yield Job(
        boxops.multibox_detection,
        head,
        (84, 1000, 10_000),
        peer,
        (0, 1),
        detections(boxops.multibox_detection),
    )


def _ultralytics(function=non_max_suppression, **options):
    return lambda head: function(head if head.ndim == 3 else head[None], **options)


def _heads():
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


def _stand_ins():
    def sized(places):
        def make(random, count):
            boxes, *rest = scenery.candidates(random, count)
            return pixels(_xywh(boxes)), *rest[:places], 0.0, 0.5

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


GROUPS = _geometry, _overlap, _coding, _suppression, _tiles, _anchors, _training, _heads, _stand_ins
JOBS = [job for group in GROUPS for job in group()]
