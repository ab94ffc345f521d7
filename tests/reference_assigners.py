"""The assigners by brute force, on whole objects x anchors matrices."""

import numpy as np

from . import reference


def _lowest(keys, count):
    """A mask of the `count` lowest finite keys of a row; of equal ones, the first."""
    mask = np.zeros(len(keys), bool)
    mask[np.argsort(keys, kind="stable")[:count]] = True
    return mask & np.isfinite(keys)


def _inside(points, boxes):
    return ((points > boxes[:, None, :2]) & (points < boxes[:, None, 2:])).all(axis=-1)


def _centres(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _pick(table, objects):
    return np.where(objects >= 0, table[objects, np.arange(len(objects))], 0)


def max_iou(boxes, anchors, high, low, low_quality):
    table = reference.iou(boxes, anchors)
    best, real = table.max(axis=0), table.dtype.type
    rescued = ((table == table.max(axis=1, keepdims=True)) & (table > 0)).any(axis=0) & low_quality
    return np.where(
        (best >= real(high)) | rescued, table.argmax(axis=0), np.where(best < real(low), -1, -2)
    ), best


def atss(boxes, anchors, level_sizes, top_k, shift=0.0):
    """`shift` moves each threshold, to show whether rounding decides the result."""
    table, gaps = (
        reference.iou(boxes, anchors),
        ((_centres(boxes)[:, None] - _centres(anchors)) ** 2).sum(axis=-1),
    )
    positive = _inside(_centres(anchors), boxes) & (table > 0)
    for index, row in enumerate(gaps):
        near = np.concatenate(
            [_lowest(level, top_k) for level in np.split(row, np.cumsum(level_sizes)[:-1])]
        )
        fits = table[index, near]
        threshold = fits.mean() + fits.std(ddof=len(fits) > 1) + shift
        positive[index] &= near & (table[index] >= threshold)
    objects = np.where(positive.any(axis=0), (table * positive).argmax(axis=0), -1)
    return objects, _pick(table, objects)


def simota_costs(labels, boxes, scores, points, strides):
    truths, table = labels[:, 1:], reference.iou(labels[:, 1:], boxes).astype(float)
    inside = _inside(points, truths)
    near = (abs(points - _centres(truths)[:, None]) < 2.5 * strides[:, None]).all(axis=-1)
    wanted = np.eye(scores.shape[1])[labels[:, 0].astype(int)][:, None]
    with np.errstate(divide="ignore"):
        entropy = (
            -np.log(np.where(wanted, scores, 1 - scores.astype(float))).clip(-100).sum(axis=-1)
        )
    costs = entropy - 3 * np.log(table + 1e-7) + 1e5 * ~(inside & near)
    return np.where((inside | near).any(axis=0), costs, np.inf), table


def simota(labels, boxes, scores, points, strides):
    costs, table = simota_costs(labels, boxes, scores, points, strides)
    counts = np.sort(table * np.isfinite(costs), axis=1)[:, -10:].sum(axis=1).astype(int).clip(1)
    picked = np.array(list(map(_lowest, costs, counts)))
    objects = np.select(
        [picked.sum(axis=0) > 1, picked.any(axis=0)],
        [costs.argmin(axis=0), picked.argmax(axis=0)],
        -1,
    )
    return objects, _pick(table, objects)


def task_aligned(labels, boxes, scores, points, top_k=13, alpha=1):
    truths = labels[:, 1:]
    halves = np.maximum(truths[:, 2:] - truths[:, :2], 16) / 2
    inside = _inside(points, np.hstack([_centres(truths) - halves, _centres(truths) + halves]))
    fits = reference.ciou(truths, boxes).clip(0) * inside
    alignments = scores[:, labels[:, 0].astype(int)].T ** alpha * fits**6
    picked = np.array([_lowest(-row, top_k) & (row > 0) for row in alignments])
    objects = np.select(
        [picked.sum(axis=0) > 1, picked.any(axis=0)],
        [fits.argmax(axis=0), picked.argmax(axis=0)],
        -1,
    )
    own = objects == np.arange(len(labels))[:, None]
    scale = reference.divide((fits * own).max(axis=1), (alignments * own).max(axis=1))
    return objects, _pick(alignments * scale[:, None], objects)
