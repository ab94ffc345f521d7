"""Inputs: recorded from real detectors and data sets, or generated to look like them."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import boxops

ROTATION = 8  # inputs in a case, so that no branch predictor learns one by heart


def _spread(items, count=ROTATION):
    """Up to `count` items, evenly through the list."""
    return [items[place] for place in sorted({i * len(items) // count for i in range(count)})]


def face_anchors():
    """The 17,640 anchors of the UltraFace detector at 640x480."""
    sides = {
        (60, 80): (10, 16, 24),
        (30, 40): (32, 48),
        (15, 20): (64, 96),
        (8, 10): (128, 192, 256),
    }
    levels = [boxops.multibox_prior(size, np.divide(s, 480), [1]) for size, s in sides.items()]
    return np.concatenate(levels, axis=1)[0]


def tiny_ssd_anchors():
    """The 5,444 anchors of the book's TinySSD."""
    sizes = {
        32: (0.2, 0.272),
        16: (0.37, 0.447),
        8: (0.54, 0.619),
        4: (0.71, 0.79),
        1: (0.88, 0.961),
    }
    levels = [boxops.multibox_prior((side, side), s, [1, 2, 0.5]) for side, s in sizes.items()]
    return np.concatenate(levels, axis=1)


def pyramid(side):
    """The sizes and strides of the three feature maps of a square input."""
    return [side // 8, side // 16, side // 32], [8, 16, 32]


def predictions(labels, points, strides):
    """Boxes and 80 class scores of a half-trained head, whose points guess a nearby object."""
    random, centres = np.random.default_rng(0), boxops.box_corner_to_center(labels[:, 1:])[:, :2]
    nearest = labels[((points[:, None] - centres) ** 2).sum(axis=-1).argmin(axis=1)]
    own = boxops.decode_distances(points, random.uniform(1, 3, (len(points), 4)), strides)
    skill = random.uniform(0.3, 1, (len(points), 1))
    scores = random.random((len(points), 80), np.float32) * 0.01
    scores[np.arange(len(points)), nearest[:, 0].astype(int)] = skill[:, 0] * random.random(
        len(points)
    )
    return (skill * nearest[:, 1:] + (1 - skill) * own).astype(np.float32), scores


def without_ties(head):
    """d2l's sort is unstable, so equal scores are told apart, in the order of their anchors."""
    probabilities, offsets, anchors = head
    return probabilities + np.linspace(1e-3, 0, anchors.shape[1], dtype="f"), offsets, anchors


def scattered(count, seed=0):
    """Boxes of 10 to 50 pixels at a density that does not change with their number."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 20 * count**0.5, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(10, 50, (count, 2))])
    return boxes.astype(np.float32), (random.permutation(count) + 1).astype(np.float32) / count


def turned(count, extent, seed=0):
    """cxcywhr boxes at any angle, evenly over a square."""
    random = np.random.default_rng(seed)
    low, high = [0, 0, 20, 8, -90], [extent, extent, 80, 30, 90]
    return random.uniform(low, high, (count, 5)).astype(np.float32)


def around(objects, count, seed=0):
    """A detector's rotated candidates for these objects, and their scores."""
    random = np.random.default_rng(seed)
    boxes, noise = objects[random.integers(0, len(objects), count)], random.normal(size=(count, 5))
    boxes[:, :2] += noise[:, :2] * boxes[:, 2:4].min(axis=1, keepdims=True) * 0.1
    boxes[:, 2:4] *= np.exp(noise[:, 2:4] * 0.1)
    boxes[:, 4] += noise[:, 4] * 4
    return boxes, (random.permutation(count) + 1).astype(np.float32) / count


def tiled(count, seed=0):
    """About `count` detections of five classes, as the tiles of a scene would report them."""
    random, objects = np.random.default_rng(seed), int(count / 1.75)
    boxes, labels = scattered(objects, seed)[0], random.integers(0, 5, objects)
    boxes[:] += 2 * boxes[:, [0, 1, 0, 1]]
    tiles, detections = boxops.tile_grid(int(boxes.max()) + 1, 640, 0.2), []
    for tile in tiles.astype(np.float32):
        own = boxops.clip_boxes_to_image(boxes - tile[[0, 1, 0, 1]], (640, 640))
        seen = boxops.remove_small_boxes(own, 2)
        shaken = own[seen] + random.uniform(-0.5, 0.5, (len(seen), 4)).astype(np.float32)
        scores = random.uniform(0.3, 1, len(seen)).astype(np.float32)
        detections.append(boxops.Detections(abs(shaken), scores, labels[seen]))
    return detections, tiles, objects


def awkward(count, seed=0):
    """Layouts that defeat simple spatial indexes, by name, each with its threshold."""
    random = np.random.default_rng(seed)
    plain, scores = scattered(count, seed)
    steps = np.arange(count)[:, None]
    cells = np.hstack(np.divmod(steps, int(count**0.5))) * 10
    layouts = {
        "all alike": np.tile([0, 0, 50, 50], (count, 1)),
        "all disjoint": np.hstack([cells, cells + 8]),
        "nested": (steps + 1) * [-1, -1, 1, 1],
        "one huge among tiny": np.vstack([[-1e6, -1e6, 1e6, 1e6], plain[1:]]),
        "a far outlier": np.vstack([[1e9, 1e9, 1e9 + 512, 1e9 + 512], plain[1:]]),
        "slivers": plain
        + np.where(random.random((count, 1)) < 0.5, [0, 0, 5e3, 0], [0, 0, 0, 5e3]),
    }
    listed = [(name, boxes, 0.5) for name, boxes in layouts.items()]
    listed += [("threshold 0", plain, 0.0), ("threshold 1", plain, 1.0)]
    cases = {name: (boxes.astype(np.float32), scores, iou) for name, boxes, iou in listed}
    return cases | {"all alike, scores too": (cases["all alike"][0], np.ones_like(scores), 0.5)}


class Recorded:
    def __init__(self, folder: Path):
        self.description = "recorded detector outputs and COCO boxes"
        self._candidates = dict(np.load(folder / "detectors/nms_inputs.npz"))
        self._ssd = np.load(folder / "detectors/ssd.npz")
        self._yolox = np.load(folder / "detectors/yolox.npz")
        coco = json.loads((folder / "annotations/instances_val2014_100.json").read_text())
        sizes = {image["id"]: (image["width"], image["height"]) * 2 for image in coco["images"]}
        rows = defaultdict(list)
        for note in coco["annotations"]:
            box = boxops.box_convert(note["bbox"], "xywh", "xyxy") / sizes[note["image_id"]]
            rows[note["image_id"]].append([note["category_id"], *box])
        self._aerial = [
            np.loadtxt(file, np.float32, skiprows=2, usecols=range(8))
            for file in sorted(folder.glob("annotations/dota/P*.txt"))
        ]
        self.images = [np.array(each, np.float32) for each in rows.values()]

    def candidates(self, fewest, most, several_classes=False):
        """(boxes, scores, classes) of images with so many candidates."""
        found = {}
        for key in self._candidates:
            stem = key.removesuffix("_boxes")
            if stem != key:
                parts = [
                    self._candidates[f"{stem}_{part}"] for part in ("boxes", "scores", "classes")
                ]
                boxes, scores, classes = parts
                if fewest <= len(boxes) <= most and (classes.any() or not several_classes):
                    found[scores.tobytes()] = boxes, scores, classes.astype(np.int64)
        return _spread(list(found.values()))

    def labels(self, objects, images=ROTATION):
        """(images, objects, 5): an image's own objects, topped up from the next images."""
        pools = (np.vstack(self.images[i:] + self.images[:i]) for i in range(images))
        return np.stack([pool[:objects] for pool in pools])

    def aerial(self):
        """The cxcywhr objects of some aerial images."""
        return [boxops.box_convert(corners, "xyxyxyxy", "cxcywhr") for corners in self._aerial]

    def yolox(self):
        """Raw YOLOX outputs at 640x640."""
        return [self._yolox["mosaicA_raw"]]

    def heads(self):
        """(cls_probs, offset_preds, anchors) of an SSD, one image each."""
        ssd = self._ssd
        anchors = boxops.box_convert(ssd["anchors"][:, [1, 0, 3, 2]], "cxcywh", "xyxy")[None]

        def values(image, kind):
            scale, zero = ssd[f"{kind}_quant"]
            return ((ssd[f"{image}_{kind}_q"] - zero) * scale).astype(np.float32)

        images = [key.removesuffix("_box_q") for key in ssd if key.endswith("_box_q")]
        return [
            (
                values(image, "score").T.copy()[None],
                values(image, "box")[:, [1, 0, 3, 2]].reshape(1, -1),
                anchors,
            )
            for image in images
        ]


class Generated:
    description = "generated inputs (pass --data for recorded ones)"

    def __init__(self):
        self._random = np.random.default_rng(0)

    def candidates(self, fewest, most, several_classes=False):
        anchors = face_anchors() * np.float32(640)
        inputs = []
        for count in np.geomspace(max(fewest, 10), most, 4).astype(int):
            objects = self.labels(20, 1)[0]
            fits = boxops.box_iou(anchors, objects[:, 1:] * 640)
            scores = fits.max(axis=1) + self._random.uniform(0.01, 0.1, len(anchors))
            rows = np.sort(np.resize(np.argsort(-scores), count))
            offsets = self._random.normal(0, 1, (count, 4)).astype(np.float32)
            scores = scores[rows] * self._random.uniform(0.8, 0.9, count)
            classes = objects[fits[rows].argmax(axis=1), 0].astype(np.int64)
            inputs.append(
                (boxops.offset_inverse(anchors[rows], offsets), scores.astype(np.float32), classes)
            )
        return inputs

    def labels(self, objects, images=ROTATION):
        shape = images, objects
        centres = self._random.uniform(0.1, 0.9, (*shape, 2))
        sizes = np.exp(
            self._random.uniform(-3.5, -0.7, (*shape, 1)) + self._random.normal(0, 0.2, (*shape, 2))
        )
        boxes = boxops.box_center_to_corner(np.concatenate([centres, sizes], axis=-1))
        classes = self._random.integers(0, 80, (*shape, 1))
        return np.concatenate([classes, boxes], axis=-1).astype(np.float32)

    def aerial(self):
        return [turned(count, 1200, count) for count in (500, 150, 60)]

    def yolox(self):
        raw = self._random.random((8400, 85), np.float32) ** 200
        raw[:, :4] = self._random.normal([0.5, 0.5, 1, 1], 0.3, (8400, 4))
        raw[:, 4] = self._random.random(8400) ** 16
        return [raw]

    def heads(self):
        anchors = boxops.multibox_prior((20, 20), [0.1, 0.2, 0.4], [1, 2, 0.5])
        count = anchors.shape[1]
        return [
            (
                self._random.random((1, 91, count), np.float32) ** 99,
                self._random.standard_normal((1, 4 * count), np.float32),
                anchors,
            )
            for _ in range(4)
        ]
