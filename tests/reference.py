"""Plain, slow versions of the algorithms, which share no code with the package."""

import numpy as np


def area(boxes):
    sides = np.maximum(boxes[..., 2:] - boxes[..., :2], 0)
    return sides[..., 0] * sides[..., 1]


def intersection(first, second):
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return area(np.concatenate([low, high], axis=-1))


def divide(part, whole):
    return np.divide(part, whole, out=np.zeros_like(part), where=whole != 0)


def iou(first, second):
    shared = intersection(first, second)
    return divide(shared, area(first)[:, None] + area(second) - shared)


def ioa(first, second):
    return divide(intersection(first, second), area(second)[None])


def ios(first, second):
    return divide(intersection(first, second), np.minimum(area(first)[:, None], area(second)))


def _hull(first, second):
    low = np.minimum(first[:, None, :2], second[None, :, :2])
    return np.maximum(first[:, None, 2:], second[None, :, 2:]) - low


def giou(first, second):
    union = area(first)[:, None] + area(second) - intersection(first, second)
    hull = _hull(first, second).prod(axis=-1)
    return iou(first, second) - divide(hull - union, hull)


def diou(first, second):
    centres = [(boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (first, second)]
    distance = ((centres[0][:, None] - centres[1]) ** 2).sum(axis=-1)
    return iou(first, second) - divide(distance, (_hull(first, second) ** 2).sum(axis=-1))


def ciou(first, second):
    angles = [np.arctan2(b[:, 2] - b[:, 0], b[:, 3] - b[:, 1]) for b in (first, second)]
    v = 4 / np.pi**2 * (angles[0][:, None] - angles[1]) ** 2
    return diou(first, second) - divide(v * v, 1 - iou(first, second) + v)


def corners(rotated):
    """(N, 4, 2), from cxcywhr."""
    x, y, width, height, degrees = rotated.astype(float).T
    square = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])[:, None] / 2
    steps = square.real * np.maximum(width, 0) + 1j * square.imag * np.maximum(height, 0)
    points = (x + 1j * y + steps * np.exp(-1j * np.radians(degrees))).T
    return np.stack([points.real, points.imag], axis=-1)


def nms(boxes, scores, threshold, classes=None, score_threshold=None, max_output=None, measure=iou):
    waiting = np.argsort(-scores, kind="stable")
    if score_threshold is not None:
        waiting = waiting[scores[waiting] > scores.dtype.type(score_threshold)]
    kept = []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        beaten = measure(boxes[[best]], boxes[waiting])[0] > boxes.dtype.type(threshold)
        if classes is not None:
            beaten &= classes[waiting] == classes[best]
        waiting = waiting[~beaten]
    return kept[:max_output]


def _decay(overlap, method, sigma):
    return np.exp(-(overlap**2) / sigma) if method == "gaussian" else 1 - overlap


def soft_nms(boxes, scores, classes, method, sigma=0.5, threshold=0.3, floor=0.001):
    scores, picked, picked_scores = scores.copy(), [], []
    while len(scores) and scores.max() > floor:
        best = int(scores.argmax())
        picked.append(best)
        picked_scores.append(scores[best])
        overlap = iou(boxes[[best]], boxes)[0] * (classes == classes[best])
        scores *= _decay(
            overlap if method == "gaussian" else overlap * (overlap > threshold), method, sigma
        )
        scores[best] = 0
    return picked, picked_scores


def matrix_scores(boxes, scores, classes, method, sigma=0.5):
    order = np.argsort(-scores, kind="stable")
    table = np.triu(iou(boxes[order], boxes[order]) * (classes[order] == classes[order, None]), 1)
    with np.errstate(all="ignore"):
        ratios = _decay(table, method, sigma) / _decay(table.max(axis=0), method, sigma)[:, None]
    return scores * np.nanmin(ratios, axis=0)[np.argsort(order)]


def weighted_nms(boxes, scores, classes, threshold, values):
    waiting = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
    kept, means = [], []
    while len(waiting):
        best = waiting[0]
        near = (iou(boxes[[best]], boxes[waiting])[0] > threshold) & (
            classes[waiting] == classes[best]
        )
        near[0] = True
        kept.append(best)
        means.append(np.average(values[waiting[near]], axis=0, weights=scores[waiting[near]]))
        waiting = waiting[~near]
    return kept, np.reshape(means, (-1, *values.shape[1:]))


def assign(objects, anchors, threshold=0.5, min_iou=0.0, measure=iou):
    if not len(objects) or not len(anchors):
        return [-1] * len(anchors)
    table = measure(anchors, objects)
    matches = np.where(table.max(axis=1) >= table.dtype.type(threshold), table.argmax(axis=1), -1)
    while table.max() > table.dtype.type(min_iou):
        anchor, item = np.unravel_index(table.argmax(), table.shape)
        matches[anchor] = item
        table[anchor], table[:, item] = -1, -1
    return matches.tolist()


def _centred(boxes):
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def encode(anchors, boxes):
    (origin, unit), (centre, size) = _centred(anchors), _centred(boxes)
    return np.concatenate([10 * (centre - origin) / unit, 5 * np.log(size / unit)], axis=-1)


def decode(anchors, offsets):
    origin, unit = _centred(anchors)
    centre, size = origin + offsets[..., :2] / 10 * unit, np.exp(offsets[..., 2:] / 5) * unit
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def target(anchors, labels, threshold=0.5):
    labels = labels[labels[:, 0] >= 0]
    matches = np.array(assign(labels[:, 1:], anchors, threshold), dtype=int)
    positive = matches >= 0
    offsets, classes = np.zeros_like(anchors), np.zeros(len(anchors), int)
    offsets[positive] = encode(anchors[positive], labels[matches[positive], 1:])
    classes[positive] = labels[matches[positive], 0] + 1
    return offsets.ravel(), positive.repeat(4), classes


def detection(probabilities, boxes, threshold=0.5, floor=0.009999999):
    scores, classes = probabilities[1:].max(axis=0), probabilities[1:].argmax(axis=0)
    kept = nms(boxes, scores, threshold)
    rest = sorted(set(range(len(boxes))) - set(kept))
    classes[rest] = -1
    weak = scores < floor
    rows = np.column_stack([np.where(weak, -1, classes), np.where(weak, 1 - scores, scores), boxes])
    return rows[kept + rest]
