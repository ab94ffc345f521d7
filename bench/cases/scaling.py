"""Whether the cost follows the job: many classes, padding, ragged lists and huge inputs."""

from functools import partial

import numpy as np
import powerboxes

import boxops

from .. import inputs
from ..timing import Case, close, on_numpy, same, traced


def _many_classes():
    """2,000 frames of 20 boxes, with the frame as the class. Scores are compared."""
    frames = [inputs.scattered(20, seed) for seed in range(2000)]
    boxes, scores = map(np.concatenate, zip(*frames, strict=True))
    for function, settings in (
        (boxops.soft_nms, ()),
        (boxops.matrix_nms, ()),
        (boxops.weighted_nms, (0.5,)),
    ):

        def loop(*_, function=function, settings=settings):
            return np.concatenate([function(*frame, *settings)[1] for frame in frames])

        ours = on_numpy(partial(function, idxs=np.arange(len(boxes)) // 20))
        name, peers = (
            f"`{function.__name__}`, 2,000 classes",
            {"a loop over classes": on_numpy(loop)},
        )
        yield Case(
            name,
            [(boxes, scores, *settings)],
            ours,
            peers,
            lambda a, b: close(np.sort(a[1], 0), np.sort(b, 0)),
        )


def cases(source):
    yield from _many_classes()

    def padded(value):
        boxes = np.vstack([inputs.turned(100, 300), np.full((100_000, 5), value, "f")])
        return lambda scores: partial(boxops.nms, boxes, scores, 0.5, fmt="cxcywhr")

    name, given = "rotated `nms`, 100,000 padding rows of -1", [inputs.scattered(100_100)[1:]]
    yield Case(name, given, padded(-1), {"rows of 0": padded(0)}, same)

    def loop(anchors, images):
        return np.vstack([boxops.multibox_target(anchors, each[None])[2] for each in images])

    images = source.labels(12, 100).repeat(10, axis=0)
    given = [(inputs.tiny_ssd_anchors()[:, ::50], [*images, images.reshape(-1, 5)])]
    name, ours = (
        "`multibox_target`, 1,000 images and one as long as all",
        on_numpy(boxops.multibox_target),
    )
    yield Case(
        name,
        given,
        ours,
        {"a loop over images": on_numpy(loop)},
        lambda a, b: same(a[2], b),
        {"boxops": traced},
    )

    peers = {"one read of the scores": on_numpy(lambda head: head[0, 4:].max(axis=0))}
    name, ours = "`heads.yolov8` at 640, against reading it", on_numpy(boxops.heads.yolov8)
    yield Case(name, [(source.yolov8(),)], ours, peers, lambda a, b: a[0].scores[0] == b.max())

    def rtree(boxes, scores, iou):
        return partial(powerboxes.rtree_nms, boxes, scores.astype(float), iou, 0.0)

    def nearly_same(ours, theirs):  # it rounds otherwise, so a few decisions may flip
        return len(np.setxor1d(ours, theirs)) <= len(ours) // 100_000

    name, given = "`nms`, 1,000,000 scattered boxes", [(*inputs.scattered(10**6), 0.5)]
    yield Case(
        name,
        given,
        on_numpy(boxops.nms),
        {"powerboxes rtree": rtree},
        nearly_same,
        {"boxops": traced},
    )
