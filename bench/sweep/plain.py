"""What a careful user writes in NumPy, for the functions that have no peer."""

import cv2
import numpy as np


def iou(first, second):
    low, high = (
        np.maximum(first[:, None, :2], second[:, :2]),
        np.minimum(first[:, None, 2:], second[:, 2:]),
    )
    shared = np.maximum(high[..., 0] - low[..., 0], 0) * np.maximum(high[..., 1] - low[..., 1], 0)
    areas = [(each[:, 2] - each[:, 0]) * (each[:, 3] - each[:, 1]) for each in (first, second)]
    return shared / (areas[0][:, None] + areas[1] - shared)


def hull(boxes):
    radians = np.radians(boxes[..., 4])
    cosine, sine = abs(np.cos(radians)), abs(np.sin(radians))
    x, y, width, height = (boxes[..., column] for column in range(4))
    dx, dy = (width * cosine + height * sine) / 2, (width * sine + height * cosine) / 2
    return np.stack([x - dx, y - dy, x + dx, y + dy], axis=-1)


def dfl_targets(distances, bins):
    return np.maximum(
        1 - abs(distances.clip(0, bins - 1)[..., None] - np.arange(bins, dtype="f")), 0
    )


def matrix_nms(boxes, scores):
    order = np.argsort(-scores)
    overlaps = np.triu(iou(boxes[order], boxes[order]), 1) ** 2
    decayed = scores[order] * np.exp((overlaps.max(axis=0)[:, None] - overlaps).min(axis=0) * 2)
    best = np.argsort(-decayed)[: np.count_nonzero(decayed > 0.001)]
    return order[best], decayed[best]


def weighted_nms(boxes, scores, threshold):
    waiting, kept, means = np.argsort(-scores), [], []
    while len(waiting):
        near = iou(boxes[waiting[:1]], boxes[waiting])[0] > threshold
        near[0] = True
        kept.append(waiting[0])
        means.append(scores[waiting[near]] @ boxes[waiting[near]] / scores[waiting[near]].sum())
        waiting = waiting[~near]
    return np.array(kept), np.array(means)


def match_targets(objects, labels):
    rows = labels.take(np.maximum(objects, 0), axis=0)
    classes = np.where(objects >= 0, rows[:, 0].astype(np.int64) + 1, objects + 1)
    return classes, rows[:, 1:] * (objects >= 0)[:, None]


def hard_negatives(objects, losses):
    wanted, mask = 3 * np.count_nonzero(objects >= 0), np.zeros(len(objects), bool)
    keys = np.where(objects == -1, -losses, np.inf)
    mask[np.argpartition(keys, min(wanted, len(keys) - 1))[:wanted]] = True
    return mask & (objects == -1)


def rescale(boxes, shift=np.float32([0, 140, 0, 140]), factor=2.0):  # noqa: B008
    return (boxes - shift) * factor


def select(scores, factors=None):
    """The rows that pass 0.25, their labels and their scores."""
    if factors is None:
        rows = np.flatnonzero(scores.max(axis=1) > 0.25)
    else:
        rows = np.flatnonzero(factors > 0.25)
    some = scores[rows] if factors is None else scores[rows] * factors[rows, None]
    labels = some.argmax(axis=1)
    best = some[np.arange(len(rows)), labels]
    return rows[best > 0.25], labels[best > 0.25], best[best > 0.25]


def _finish(centres, sizes, labels, scores):
    boxes = np.hstack([centres - sizes / 2, sizes])
    kept = np.asarray(cv2.dnn.NMSBoxesBatched(boxes, scores, labels, 0.25, 0.45), int)
    return np.hstack([boxes[kept, :2], boxes[kept, :2] + sizes[kept]]), scores[kept], labels[kept]


def yolov5(output):
    rows, labels, scores = select(output[:, 5:], output[:, 4])
    return _finish(output[rows, :2], output[rows, 2:4], labels, scores)


def yolox(output, cells):
    rows, labels, scores = select(output[:, 5:], output[:, 4])
    some, cells = output[rows, :4], cells[rows]
    return _finish(
        (some[:, :2] + cells[:, :2]) * cells[:, 2:],
        np.exp(some[:, 2:]) * cells[:, 2:],
        labels,
        scores,
    )


def ssd(offsets, probabilities, anchors):
    rows, labels, scores = select(probabilities[:, 1:])
    offsets, anchors = offsets[rows], anchors[rows]
    sizes = anchors[:, 2:] - anchors[:, :2]
    centres = anchors[:, :2] + sizes * (0.5 + offsets[:, :2] / 10)
    return _finish(centres, sizes * np.exp(offsets[:, 2:] / 5), labels, scores)


def fcos(distances, probabilities, cells):
    rows, labels, scores = select(probabilities)
    reach, cells = distances[rows], cells[rows]
    centres = (cells[:, :2] + 0.5 + (reach[:, 2:] - reach[:, :2]) / 2) * cells[:, 2:]
    return _finish(centres, (reach[:, :2] + reach[:, 2:]) * cells[:, 2:], labels, scores)


def blazeface(output, logits, anchors, side):
    rows = np.flatnonzero(logits > 0)
    some, scores = output[rows], 1 / (1 + np.exp(-logits[rows]))
    centres = some[:, :2] + anchors[rows] * side
    return weighted_nms(
        np.hstack([centres - some[:, 2:4] / 2, centres + some[:, 2:4] / 2]), scores, 0.3
    )


def detr(logits, boxes):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    rows, labels, scores = select(powers[:, :-1] / powers.sum(axis=1, keepdims=True))
    order = np.argsort(-scores)
    some = boxes[rows[order]]
    return (
        np.hstack([some[:, :2] - some[:, 2:] / 2, some[:, :2] + some[:, 2:] / 2]),
        scores[order],
        labels[order],
    )


def rtdetr(logits, boxes):
    scores = 1 / (1 + np.exp(-logits.ravel()))
    best = np.flatnonzero(scores > 0.25)
    best = best[np.argsort(-scores[best])[: len(boxes)]]
    rows, labels = np.divmod(best, logits.shape[1])
    centres, halves = boxes[rows, :2], boxes[rows, 2:] / 2
    return np.hstack([centres - halves, centres + halves]), scores[best], labels


def end_to_end(rows):
    rows = rows[rows[:, 4] > 0.25]
    return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)
