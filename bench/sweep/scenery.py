"""Inputs of any size. Each function takes the number of boxes and gives one image's arguments."""

import functools

import numpy as np

import boxops

from .. import inputs
from .forms import output, pixels

SIDE, CLASSES = 640, 80


def objects(random, count):
    centres = random.uniform(0.1 * SIDE, 0.9 * SIDE, (count, 2))
    sizes = np.exp(random.uniform(3, 5.3, (count, 1)) + random.normal(0, 0.25, (count, 2)))
    return np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)


def candidates(random, count):
    """Boxes, scores and classes, a dozen or so for each object."""
    truths = objects(random, 1 + count // 15)
    owners = random.integers(0, len(truths), count)
    boxes = boxops.decode_boxes(truths[owners], random.standard_normal((count, 4), "f") * 0.7)
    return pixels(boxes), random.uniform(0.01, 1, count).astype("f"), owners % 20


def boxes(random, count):
    return (pixels(objects(random, count)),)


def pairs(random, count):
    return boxes(random, count) + boxes(random, count)


def scored(random, count):
    return candidates(random, count)[:2]


def offsets(random, count):
    return *boxes(random, count), random.standard_normal((count, 4), "f")


def rotated(random, count):
    return (pixels(inputs.turned(count, SIDE, random.integers(2**31))),)


def masks(random, count):
    x1, y1, x2, y2 = (objects(random, count) / 10).T[..., None, None]
    steps = np.arange(SIDE // 10)
    return ((steps >= x1) & (steps <= x2) & (steps[:, None] >= y1) & (steps[:, None] <= y2),)


def input_side(count):
    """Of the square input whose three levels have about so many cells."""
    return 32 * max(round((count / 21) ** 0.5), 1)


@functools.cache
def pyramid(count):
    """Points, strides and square anchors, scaled to `SIDE`, and the sizes of the levels."""
    side = input_side(count)
    maps, strides = inputs.pyramid(side)[0], np.array([8, 16, 32]) * SIDE / side
    anchors = boxops.grid_anchors(maps, strides, [[64], [128], [256]], [1])
    return *boxops.anchor_points(maps, strides), anchors, [each**2 for each in maps]


@functools.cache
def cells(count):
    side = input_side(count)
    return np.float32(
        [(x, y, s) for s in (8, 16, 32) for y in range(side // s) for x in range(side // s)]
    )


def labels(random, count):
    found = 12 if count > 500 else 3
    return pixels(np.c_[random.integers(0, CLASSES, found), objects(random, found)])


def truth_and_anchors(random, count):
    return pixels(labels(random, count)[:, 1:]), pixels(pyramid(count)[2])


def predictions(random, count):
    rows, (points, strides, *_) = labels(random, count), pyramid(count)
    guesses, scores = inputs.predictions(np.asarray(rows), points, strides)
    return rows, pixels(guesses), scores, points, strides


def queries(random, count):
    scores = random.dirichlet([0.3] * (CLASSES + 1), count).astype("f")
    return labels(random, count), *boxes(random, count), scores


def matched(random, count):
    rows = labels(random, count)
    return boxops.match_max_iou(np.asarray(rows), pyramid(count)[2], 0.5, 0.4).objects, rows


def probabilities(random, count, classes=CLASSES):
    """A hundredth of the rows, and at least three, have a class that passes."""
    scores = random.random((count, classes), "f") * 0.02
    rows = random.choice(count, 3 + count // 100, replace=False)
    scores[rows, random.integers(0, min(classes, 5), len(rows))] = random.uniform(0.3, 1, len(rows))
    return scores


def head(random, count, objectness=False):
    """Rows of cxcywh in fractions of the input, then the scores."""
    scores = probabilities(random, len(cells(count)))
    centred = boxops.box_corner_to_center(np.asarray(candidates(random, len(scores))[0])) / SIDE
    factors = [scores.max(axis=1) ** 0.5] * objectness
    return np.column_stack([centred.clip(0, 1), *factors, scores])


def yolov8(random, count):
    return (output(head(random, count).T),)


def yolov8_obb(random, count):
    rows = head(random, count)[:, :19]
    return (output(np.c_[rows, random.random(len(rows))].T),)


def ssd(random, count):
    anchors = pyramid(count)[2]
    scores = probabilities(random, len(anchors))
    shifts = random.random((len(anchors), 4), "f")
    return output(shifts), output(np.c_[1 - scores.max(axis=1), scores]), anchors


def blazeface(random, count):
    points = pyramid(count)[0] / SIDE
    logits = np.log(probabilities(random, len(points), 1)[:, 0] + 1e-4) + 1
    return output(random.uniform(1, 40, (len(points), 16))), logits, points, 128
