"""The kinds of NMS, and tiles."""

from functools import partial

import cv2
import ensemble_boxes
import numpy as np
import powerboxes
from sahi.slicing import get_slice_bboxes
from torchvision import ops

import boxops

from ... import inputs, scenes
from .. import plain, scenery
from ..forms import pixels
from .parts import CANDIDATES, Job, as_xywh, by_floats, by_native, by_numpy, plus


def suppression_jobs():
    def rust(function):
        return lambda boxes, scores, level: function(boxes, scores.astype(float), level, 0.0)

    scored, classed = plus(scenery.scored, 0.5), plus(scenery.candidates, 0.5)
    rivals = by_floats(ops.nms) | by_native(rust(powerboxes.nms), "powerboxes")
    rivals |= by_native(rust(powerboxes.rtree_nms), "powerboxes rtree")
    yield Job(boxops.nms, scored, CANDIDATES, rivals)

    def opencv(boxes, scores, classes, level):
        return cv2.dnn.NMSBoxesBatched(as_xywh(boxes), scores, classes, 0.0, level)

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
        return cv2.dnn.softNMSBoxes(as_xywh(boxes).astype(np.int32), scores, 0.001, 0.3)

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


def tiles_jobs():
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
