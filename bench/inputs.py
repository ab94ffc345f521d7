"""Inputs: recorded from real detectors and data sets, or generated to look like them."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import boxops

ROTATION = 8  # inputs in a case, so that no branch predictor learns one by heart
CELLS = np.float32(
    [(x, y, s) for s in (8, 16, 32) for y in range(640 // s) for x in range(640 // s)]
)
PARTS = "boxes", "scores", "classes"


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


class Bundled:
    """The NMS inputs in data/, with generated ground truth."""

    def __init__(self, file=Path(__file__).parent / "data/nms_inputs.npz"):
        self._random = np.random.default_rng(0)
        with np.load(file) as data:
            stems = [key.removesuffix("_boxes") for key in data if key.endswith("_boxes")]
            self._frames = {stem: [data[f"{stem}_{part}"] for part in PARTS] for stem in stems}

    def candidates(self, fewest, most, several_classes=False):
        """(boxes, scores, classes) of frames with so many candidates above a usual threshold."""
        found = {}
        for boxes, scores, classes in self._frames.values():
            for floor in 0.25, 0.01, 0.001, 0:
                rows = scores > floor
                if fewest <= rows.sum() <= most and (classes.any() or not several_classes):
                    found[scores[rows].tobytes()] = (
                        boxes[rows],
                        scores[rows],
                        classes[rows].astype(int),
                    )
        found = list(found.values())
        return [found[at] for at in sorted({i * len(found) // ROTATION for i in range(ROTATION)})]

    def yolov8(self):
        """A frame of YOLOX as a (1, 84, 8400) head. Scores that were not recorded are 0."""
        boxes, scores, classes = self._frames["yolox_mosaicA_none"]
        head, rows = np.zeros((84, 8400), "f"), {box.tobytes(): at for at, box in enumerate(boxes)}
        head[:4] = boxops.box_corner_to_center(boxes / 3).T  # the image is 1920 wide
        head[4 + classes, np.arange(8400)] = scores
        boxes, scores, classes = self._frames["yoloxml_mosaicA_0.001"]
        head[4 + classes, [rows[box.tobytes()] for box in boxes]] = scores
        return head[None].copy()  # pages of zeros that were never written would all be one

    def yolox(self):
        """The same frame as raw (8400, 85) rows, with the best score for objectness."""
        rows = self.yolov8()[0].T
        boxes, best = rows[:, :4] / CELLS[:, 2:], rows[:, 4:].max(axis=1, keepdims=True)
        parts = (
            boxes[:, :2] - CELLS[:, :2],
            np.log(boxes[:, 2:]),
            best,
            rows[:, 4:] / best.clip(1e-30),
        )
        return np.ascontiguousarray(np.hstack(parts))

    def labels(self, objects, images=ROTATION):
        """(images, objects, 5) rows of a class and xyxy in fractions."""
        shape = images, objects
        centres = self._random.uniform(0.1, 0.9, (*shape, 2))
        sizes = np.exp(
            self._random.uniform(-3.5, -0.7, (*shape, 1)) + self._random.normal(0, 0.2, (*shape, 2))
        )
        boxes = boxops.box_center_to_corner(np.concatenate([centres, sizes], axis=-1))
        classes = self._random.integers(0, 80, (*shape, 1))
        return np.concatenate([classes, boxes], axis=-1).astype(np.float32)

    def aerial(self):
        """The cxcywhr objects of some aerial images."""
        return [turned(count, 1200, count) for count in (500, 150, 60)]


class Recorded(Bundled):
    """A folder with more NMS inputs, raw YOLOX output, and the boxes of COCO and DOTA."""

    def __init__(self, folder: Path):
        super().__init__(folder / "detectors/nms_inputs.npz")
        self._folder = folder
        coco = json.loads((folder / "annotations/instances_val2014_100.json").read_text())
        sizes = {image["id"]: (image["width"], image["height"]) * 2 for image in coco["images"]}
        rows = defaultdict(list)
        for note in coco["annotations"]:
            box = boxops.box_convert(note["bbox"], "xywh", "xyxy") / sizes[note["image_id"]]
            rows[note["image_id"]].append([note["category_id"], *box])
        self.images = [np.array(each, np.float32) for each in rows.values()]

    def yolox(self):
        return np.load(self._folder / "detectors/yolox.npz")["mosaicA_raw"]

    def labels(self, objects, images=ROTATION):
        """An image's own objects, topped up from the next images."""
        pools = (np.vstack(self.images[i:] + self.images[:i]) for i in range(images))
        return np.stack([pool[:objects] for pool in pools])

    def aerial(self):
        files = sorted(self._folder.glob("annotations/dota/P*.txt"))
        corners = (np.loadtxt(file, "f", skiprows=2, usecols=range(8)) for file in files)
        return [boxops.box_convert(each, "xyxyxyxy", "cxcywhr") for each in corners]
