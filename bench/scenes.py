"""Cases for rotated boxes, sparse overlap and tiles."""

from functools import partial

import cv2
import numpy as np
import powerboxes
import shapely
import torchvision
from sahi.postprocess import combine, set_postprocess_backend
from sahi.prediction import ObjectPrediction

import boxops

from . import inputs
from .peers import on_numpy, on_torch
from .timing import Case

set_postprocess_backend("numba")  # its fastest on a CPU


def clockwise(boxes):
    return boxes * np.array([1.0, 1, 1, 1, -1])


def _opencv_nms(boxes, scores, threshold):
    listed = [((x, y), (w, h), angle) for x, y, w, h, angle in clockwise(boxes).tolist()]
    return partial(cv2.dnn.NMSBoxesRotated, listed, scores, 0.0, threshold)


def _powerboxes_nms(function):
    return lambda boxes, scores, threshold: partial(
        function, clockwise(boxes), scores.astype(float), threshold, 0.0
    )


ROTATED_IOU = {
    "torchvision": on_torch(partial(torchvision.ops.box_iou, fmt="cxcywhr")),
    "powerboxes": lambda *pair: partial(powerboxes.rotated_iou_distance, *map(clockwise, pair)),
}
ROTATED_NMS = {
    "OpenCV": _opencv_nms,
    "powerboxes": _powerboxes_nms(powerboxes.rotated_nms),
    "powerboxes rtree": _powerboxes_nms(powerboxes.rtree_rotated_nms),
}


def rotated(source):
    def nearly(ours, theirs):  # the peers get a few pairs wrong
        return np.mean(abs(ours - np.asarray(theirs)) > 1e-3) < 1e-4

    scenes, ours = source.aerial(), on_numpy(partial(boxops.box_iou, fmt="cxcywhr"))
    for name, given in (
        ("aerial", [(inputs.around(x, 1000)[0], inputs.around(x, 1000, 1)[0]) for x in scenes]),
        ("crowded", [(inputs.turned(1000, 150), inputs.turned(1000, 150, 1))]),
    ):
        yield Case(
            f"rotated box_iou, 1000x1000, {name}",
            3,
            given,
            ours,
            ROTATED_IOU,
            "torchvision",
            nearly,
        )

    def nearly_same(ours, theirs):
        return len(np.setxor1d(ours, theirs)) <= len(ours) // 200

    ours = on_numpy(partial(boxops.nms, fmt="cxcywhr"))
    for name, given in (
        ("aerial", [(*inputs.around(objects, 10_000), 0.5) for objects in scenes]),
        ("scattered", [(inputs.turned(10_000, 2000), inputs.scattered(10_000)[1], 0.5)]),
    ):
        yield Case(
            f"rotated nms, 10,000 boxes, {name}",
            5,
            given,
            ours,
            ROTATED_NMS,
            "powerboxes",
            nearly_same,
        )


def strtree(first, second):
    """Only the pairs whose boxes touch, with no IoU, from polygons that are made already."""
    polygons, others = shapely.box(*first.T), shapely.box(*second.T)
    return lambda: shapely.STRtree(others).query(polygons)


def _scene_rows(detections, tiles):
    return np.vstack(
        [
            np.c_[each.boxes + tile[[0, 1, 0, 1]], each.scores, each.labels]
            for each, tile in zip(detections, tiles, strict=True)
        ]
    )


def sahi(detections, tiles):
    predictions = [
        ObjectPrediction(row[:4], int(row[5]), "object", score=row[4])
        for row in _scene_rows(detections, tiles).tolist()
    ]
    return partial(combine.GreedyNMMPostprocess(0.5, "IOS", class_agnostic=False), predictions)


def sahi_groups(detections, tiles):
    return partial(combine.batched_greedy_nmm, _scene_rows(detections, tiles).astype("f"), "IOS")


def scenes(source):
    def same_pairs(ours, theirs):  # Shapely also lists the few that only touch
        keys = ours[0] << 32 | ours[1]
        extra = np.setdiff1d(theirs[0] << 32 | theirs[1], keys, assume_unique=True)
        return len(keys) + len(extra) == theirs.shape[1] and len(extra) < len(keys) / 1000

    given = [(inputs.scattered(10**6)[0], inputs.scattered(10**6, 1)[0])]
    name, ours = "overlapping_pairs, 1,000,000 x 1,000,000", on_numpy(boxops.overlapping_pairs)
    yield Case(name, 5, given, ours, {"Shapely STRtree": strtree}, "Shapely STRtree", same_pairs)

    *scene, objects = inputs.tiled(30_000)
    name, ours = f"merge_tiles, {sum(map(len, scene[0])):,} boxes", on_numpy(boxops.merge_tiles)

    def about_as_many(ours, theirs):  # SAHI also joins neighbours and nested objects
        return abs(len(ours) - objects) <= abs(len(theirs) - objects)

    yield Case(name, 20, [scene], ours, {"SAHI": sahi}, "SAHI", about_as_many)
    peer = "SAHI, groups only"
    yield Case(name, None, [scene], ours, {peer: sahi_groups}, peer, about_as_many)
