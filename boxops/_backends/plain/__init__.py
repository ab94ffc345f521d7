"""The array API backend on NumPy, in the place of the kernels where Numba is off or missing.

As the values are at hand, this adds the checks of bad input and the results of varying length.
"""

import math
from typing import Any, NoReturn

import numpy as np

from boxops._backends import validation
from boxops._backends.array_api.selection import SelectionBackend
from boxops._backends.batches import nms_by_image
from boxops._backends.protocol import Screen
from boxops._formulas import basics
from boxops._formulas.binding import Formula

from .nms import survivors

_quiet = np.errstate(all="ignore")  # as kernels are about NaN and overflow


class PlainBackend(SelectionBackend):
    def __init__(self) -> None:
        clamps = {basics.at_least: np.maximum, basics.at_most: np.minimum}
        super().__init__(np, np, lambda array: array, lambda x: x.astype(float), own=clamps)

    def __reduce__(self) -> str:
        return "BACKEND"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise RuntimeError(
            "this function needs Numba: install it, and unset BOXOPS_JIT and NUMBA_DISABLE_JIT"
        )

    pairwise = _quiet(SelectionBackend.pairwise)
    distribution_mean = _quiet(SelectionBackend.distribution_mean)
    distribution_of = _quiet(SelectionBackend.distribution_of)
    kept_means = _quiet(SelectionBackend.kept_means)
    targets = _quiet(SelectionBackend.targets)

    @_quiet
    def map_boxes(self, formula: Formula, inputs: Any, constants: Any, shape: Any) -> Any:
        return np.asarray(super().map_boxes(formula, inputs, constants, shape), order="C")

    @_quiet
    def rotated_overlap(self, *arguments: Any, **keywords: Any) -> Any:
        return np.asarray(super().rotated_overlap(*arguments, **keywords))

    @_quiet
    def converted(self, array: Any, dtype: Any) -> tuple[Any, float]:
        copy = np.array(array, dtype, order="C")
        return copy, float(abs(copy).max()) if array.dtype.kind in "iu" else math.inf

    def cells(self, points: Any, strides: Any) -> Any:
        steps = np.empty_like(points)
        steps.reshape(-1, 2)[...] = np.reshape(strides, (-1, 1))
        return np.concatenate([points, steps], axis=-1)

    @_quiet
    def nms(
        self,
        boxes: Any,
        scores: Any,
        classes: Any,
        threshold: float,
        score_threshold: float,
        max_output: int,
        *shapes: str,
    ) -> Any:
        described = self.shapes(boxes, *shapes)
        if np.isnan(scores).any() or not self._in_range(described.hull):
            return None
        order = np.argsort(-scores, kind="stable")
        order = order[: len(order) - np.count_nonzero(scores <= score_threshold)]
        if threshold >= 1:
            return order[:max_output]
        return survivors(described, order, classes, threshold, max_output)

    def padded_nms(self, *arguments: Any) -> Any:
        return nms_by_image(self.nms, *arguments)

    def _in_range(self, hull: Any) -> bool:
        return validation.in_range(np.array(hull))

    def detections(self, probabilities: Any, *arguments: Any) -> Any:
        is_sound = not np.isnan(probabilities).any()
        return super().detections(probabilities, *arguments) if is_sound else None

    @_quiet
    def are_objects(self, objects: Any) -> bool:
        classes, present = self.present(objects)
        return bool((present | (classes < 0)).all())

    @_quiet
    def assign(
        self, anchors: Any, objects: Any, threshold: float, min_iou: float, fmt: str = "xyxy"
    ) -> Any:
        is_sound = self._in_range(self.shapes(anchors, fmt=fmt).hull) and (
            self.are_objects(objects)
            if fmt == "xyxy"
            else self._in_range(self.shapes(objects, fmt=fmt).hull)
        )
        return super().assign(anchors, objects, threshold, min_iou, fmt) if is_sound else None

    @_quiet
    def matched_rows(self, matches: Any, objects: Any) -> Any:
        classes, boxes = super().matched_rows(matches, objects)
        is_sound = self.are_objects(objects) and not ((matches >= 0) & (classes < 0)).any()
        return (classes, boxes) if is_sound else None

    @_quiet
    def large_enough(self, boxes: Any, least: float) -> Any:
        if not np.isfinite(boxes).all():
            return None
        return np.flatnonzero((boxes[:, 2:] - boxes[:, :2] >= least).all(axis=1))

    def take_rows(self, *arguments: Any) -> Any:
        return np.ascontiguousarray(super().take_rows(*arguments))

    @_quiet
    def screen(self, scores: Any, extra: Any, rule: Screen) -> Any:
        def floats(stored: Any) -> Any:
            return self.as_floats(np.asarray(stored), rule.zero, rule.scale)

        def are_valid(stored: Any, highest: Any) -> bool:
            return not stored.size or rule.low <= floats(stored.min()) <= highest.max() <= rule.high

        other = None if extra is None else floats(extra[..., 0])
        if other is not None and not are_valid(extra, other):
            return None
        table, read = scores, np.ones(scores.shape[:2], bool)
        if other is not None and not rule.subtracts and rule.score_threshold >= 0:
            read = other * rule.high > rule.score_threshold
            table, other = scores[read][None], other[read][None]
        if table.strides[2] == table.itemsize:  # along short rows, `max` is slower than `argmax`
            values = floats(np.take_along_axis(table, table.argmax(2, keepdims=True), 2)[..., 0])
        else:
            values = floats(table.max(axis=2))
        if not are_valid(table, values):
            return None
        if other is not None:
            values = values - other if rule.subtracts else values * other
        passing = ~(values <= rule.score_threshold)
        images, rows = np.divmod(np.flatnonzero(read)[passing.ravel()], scores.shape[1] or 1)
        counts = np.bincount(images, minlength=len(scores)).tolist()
        return counts, rows, table[passing].argmax(axis=1), values[passing]

    @_quiet
    def assemble_masks(
        self, maps: Any, zero: float, coefficients: Any, windows: Any, taps: Any
    ) -> list[Any]:
        x_cells, x_weights, y_cells, y_weights = taps
        maps, crops = maps.astype(np.float32) - zero, []
        for weights, (left, top, right, bottom) in zip(coefficients, windows, strict=True):
            logits = np.tensordot(weights, maps, 1)
            wide = (logits[:, x_cells[left:right]] * x_weights[left:right]).sum(axis=2)
            crops.append((wide[y_cells[top:bottom]] * y_weights[top:bottom, :, None]).sum(1) > 0)
        return crops


BACKEND = PlainBackend()
