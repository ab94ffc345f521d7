"""Rotated boxes, sparse overlap and tiles."""

from functools import partial

import cv2
import numpy as np
import powerboxes
import shapely
import torchvision
from sahi.postprocess import combine, set_postprocess_backend

import boxops

from .. import inputs
from ..peers import on_torch
from ..timing import Case, on_numpy

set_postprocess_backend("numba")  # its fastest on a CPU


def _clockwise(boxes):
    return boxes * np.array([1.0, 1, 1, 1, -1])


def _opencv_nms(boxes, scores, iou):
    listed = [((x, y), (w, h), angle) for x, y, w, h, angle in _clockwise(boxes).tolist()]
    return partial(cv2.dnn.NMSBoxesRotated, listed, scores, 0.0, iou)


def _powerboxes_nms(function):
    return lambda boxes, scores, iou: partial(
        function, _clockwise(boxes), scores.astype(float), iou, 0.0
    )


def _strtree(first, second):
    """Only the pairs whose boxes touch, with no IoU, from polygons that are made already."""
    polygons, others = shapely.box(*first.T), shapely.box(*second.T)
    return lambda: shapely.STRtree(others).query(polygons)


def _sahi(detections, tiles):
    """Only the groups, without merging their boxes."""
    pairs = zip(detections, tiles, strict=True)
    rows = [np.c_[x.boxes + tile[[0, 1, 0, 1]], x.scores, x.labels] for x, tile in pairs]
    return partial(combine.batched_greedy_nmm, np.vstack(rows).astype("f"), "IOS")


def cases(source):
    def nearly(ours, theirs):  # the peers get a few pairs wrong
        return np.mean(abs(ours - np.asarray(theirs)) > 1e-3) < 1e-4

    given = [(inputs.around(x, 1000)[0], inputs.around(x, 1000, 1)[0]) for x in source.aerial()]
    peers = {
        "torchvision": on_torch(partial(torchvision.ops.box_iou, fmt="cxcywhr")),
        "powerboxes": lambda *pair: partial(
            powerboxes.rotated_iou_distance, *map(_clockwise, pair)
        ),
    }
    ours = on_numpy(partial(boxops.box_iou, fmt="cxcywhr"))
    yield Case("rotated `box_iou`, 1,000 x 1,000", given, ours, peers, nearly)

    def nearly_same(ours, theirs):
        return len(np.setxor1d(ours, theirs)) <= len(ours) // 200

    peers = {
        "powerboxes": _powerboxes_nms(powerboxes.rotated_nms),
        "powerboxes rtree": _powerboxes_nms(powerboxes.rtree_rotated_nms),
        "OpenCV": _opencv_nms,
    }
    ours = on_numpy(partial(boxops.nms, fmt="cxcywhr"))
    for count in 10, 10_000:
        given = [(*inputs.around(objects, count), 0.5) for objects in source.aerial()]
        yield Case(f"rotated `nms`, {count:,} boxes", given, ours, peers, nearly_same)

    def same_pairs(ours, theirs):  # Shapely also lists the few that only touch
        keys = ours[0] << 32 | ours[1]
        extra = np.setdiff1d(theirs[0] << 32 | theirs[1], keys, assume_unique=True)
        return len(keys) + len(extra) == theirs.shape[1] and len(extra) < len(keys) / 1000

    given = [(inputs.scattered(10**5)[0], inputs.scattered(10**5, 1)[0])]
    name, ours = "`overlapping_pairs`, 100,000 x 100,000", on_numpy(boxops.overlapping_pairs)
    yield Case(name, given, ours, {"Shapely": _strtree}, same_pairs)

    for count in 50, 30_000:
        *scene, objects = inputs.tiled(count)

        def as_near(ours, theirs, objects=objects):  # SAHI also joins neighbours and nested objects
            return abs(len(ours) - objects) <= abs(len(theirs) - objects)

        name = f"`merge_tiles`, about {count:,} boxes"
        yield Case(name, [scene], on_numpy(boxops.merge_tiles), {"SAHI": _sahi}, as_near)
