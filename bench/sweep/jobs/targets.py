"""Anchors, assigners and targets."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from d2l import torch as d2l
from scipy.cluster.vq import kmeans
from torchvision import ops
from torchvision.models.detection import _utils as detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from ultralytics.utils import tal

import boxops

from ... import inputs, mmdetection, training
from .. import plain, scenery
from ..forms import pixels
from .parts import ANCHORS, Job, as_xywh, by_floats, by_numpy, by_torch, plus


def anchors_jobs():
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
        return pixels(as_xywh(scenery.objects(random, count))[:, 2:]), 9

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


def training_jobs():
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

    def assigner_input(random, count):
        labels, boxes, scores, points, _ = scenery.predictions(random, count)
        rows = np.asarray(labels)[None]
        truths = rows[..., :1].copy(), pixels(rows[..., 1:]), rows[..., :1] >= 0
        return scores[None], boxes[None], points, *truths

    peer = by_torch(tal.TaskAlignedAssigner(), "ultralytics", ("float32",))
    assigner = boxops.dropin.TaskAlignedAssigner
    yield Job(assigner, assigner_input, ANCHORS, peer, (), assigner())

    def truth_and_cells(random, count):
        return scene(random, count)[0], *scenery.pyramid(count)[:2]

    peer = by_numpy(lambda *given: training.fcos(*given)(), "torchvision", ("float32",))
    yield Job(boxops.match_fcos, truth_and_cells, ANCHORS, peer, (0,))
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
