"""NMS with BOXOPS_JIT=0, against the loop that programs without a compiler use."""

import numpy as np

import boxops

from ..timing import Case, on_numpy, same


def _usual_loop(boxes, scores, threshold):
    x1, y1, x2, y2 = boxes.T
    areas, order, kept = (x2 - x1) * (y2 - y1), np.argsort(-scores, stable=True), []
    while order.size:
        best, rest = order[0], order[1:]
        kept.append(best)
        width = np.maximum(np.minimum(x2[best], x2[rest]) - np.maximum(x1[best], x1[rest]), 0)
        height = np.maximum(np.minimum(y2[best], y2[rest]) - np.maximum(y1[best], y1[rest]), 0)
        shared = width * height
        order = rest[shared / (areas[best] + areas[rest] - shared) <= threshold]
    return kept


def cases(source):
    for fewest, most in (100, 999), (1000, 4000):
        given = [(*each[:2], 0.5) for each in source.candidates(fewest, most)]
        name = f"`nms` without JIT, {fewest:,} to {most:,} boxes"
        yield Case(name, given, on_numpy(boxops.nms), {"a NumPy loop": on_numpy(_usual_loop)}, same)
