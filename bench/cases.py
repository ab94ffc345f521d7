"""What is timed, and the target of each case."""

import numpy as np

import boxops

from . import inputs, peers
from .peers import on_numpy
from .timing import Case, close, same, same_set

SMALL = 1 / 1.5


def nms(source):
    ours = on_numpy(boxops.nms)
    plan = [(1, 30, 0.5, SMALL), (31, 100, 0.5, SMALL), (200, 500, 0.5, 2)]
    for fewest, most in (1000, 1500), (1501, 4000), (8000, 20_000):
        plan += [(fewest, most, 0.3, 6), (fewest, most, 0.5, 10), (fewest, most, 0.7, 10)]
    for fewest, most, threshold, target in plan:
        given = [(*each[:2], threshold) for each in source.candidates(fewest, most)]
        name = f"nms, {fewest:,} to {most:,} boxes, IoU {threshold}"
        yield Case(name, target, given, ours, peers.NMS, "torchvision", same)


def batched_nms(source):
    ours = on_numpy(boxops.batched_nms)
    for fewest, most, target in (80, 120, 4), (1000, 1800, 8), (1801, 4000, 8), (8000, 20_000, 8):
        given = [(*each, 0.5) for each in source.candidates(fewest, most, several_classes=True)]
        name = f"batched_nms, {fewest:,} to {most:,} boxes"
        # torchvision loses the order of ties when it merges the classes.
        yield Case(name, target, given, ours, peers.BATCHED_NMS, "torchvision", same_set)


def awkward(source):
    ours, peer = on_numpy(boxops.nms), {"torchvision": peers.NMS["torchvision"]}
    for count in 1000, 25_000:
        for layout, given in inputs.awkward(count).items():
            yield Case(
                f"nms, {count:,} boxes, {layout}", 1, [given], ours, peer, "torchvision", same
            )


def scattered(source):
    def nearly_same(ours, theirs):  # the oracle works in float64, so a few decisions may flip
        return len(np.setxor1d(ours, theirs)) <= len(ours) // 100_000

    for count in 100_000, 1_000_000:
        given, name = [(*inputs.scattered(count), 0.5)], f"nms, {count:,} scattered boxes"
        yield Case(name, 10, given, on_numpy(boxops.nms), peers.INDEXED_NMS, "lsnms", nearly_same)


def box_iou(source):
    def pairs(count):
        found = [each[0] for each in source.candidates(count, 2 * count)]
        return [(boxes[:count].copy(), boxes[-count:].copy()) for boxes in found]

    def shuffled(boxes):
        return np.random.default_rng(0).permutation(boxes)

    many = [each[0][:8400].copy() for each in source.candidates(8400, 20_000)]
    objects = source.labels(20, len(many))[..., 1:]
    tall = [
        (boxes, few * boxes.max(axis=0)[[2, 3, 2, 3]])
        for boxes, few in zip(many, objects, strict=True)
    ]
    for name, target, given in (
        ("100x100", 2, pairs(100)),
        ("1000x1000", 10, pairs(1000)),
        ("1000x1000, shuffled", None, [tuple(map(shuffled, pair)) for pair in pairs(1000)]),
        ("8400x20", 6, tall),
        ("20x8400", 6, [pair[::-1] for pair in tall]),
    ):
        ours = on_numpy(boxops.box_iou)
        yield Case(f"box_iou, {name}", target, given, ours, peers.BOX_IOU, "torchvision", same)


def anchors(source):
    faces, ours = inputs.face_anchors(), on_numpy(boxops.assign_anchor_to_bbox)
    for objects, target in (6, 10), (44, 30):
        given = [(labels[:, 1:].copy(), faces) for labels in source.labels(objects)]
        name = f"assign_anchor_to_bbox, 17,640 anchors, {objects} objects"
        yield Case(name, target, given, ours, peers.ASSIGN, "d2l", same)

    given = [(np.empty((1, 3, 561, 728), np.float32), [0.75, 0.5, 0.25], [1, 2, 0.5])]
    ours = on_numpy(boxops.multibox_prior)
    yield Case("multibox_prior, 561x728", 12, given, ours, peers.PRIOR, "d2l", close)

    def targets_agree(ours, theirs):  # d2l adds 1e-6 to the ratio, which shows on tiny objects
        return same(ours[2], theirs[2]) and np.allclose(ours[0], np.asarray(theirs[0]), atol=0.01)

    for objects in 1, 8:
        given = [
            (inputs.tiny_ssd_anchors(), batch) for batch in np.split(source.labels(objects, 96), 3)
        ]
        name = f"multibox_target, batch 32, 5,444 anchors, {objects} per image"
        yield Case(
            name, 20, given, on_numpy(boxops.multibox_target), peers.TARGET, "d2l", targets_agree
        )

    given = [inputs.without_ties(head) for head in source.heads()]
    ours = on_numpy(boxops.multibox_detection)
    yield Case("multibox_detection, 90 classes", 100, given, ours, peers.DETECTION, "d2l", close)
