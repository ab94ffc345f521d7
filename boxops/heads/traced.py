"""The pipeline inside a graph, where every row is decoded and each result has a fixed shape."""

import math
from typing import Any

import numpy as np

from boxops._backends.protocol import THINNEST
from boxops._backends.validation import result_shape
from boxops._dispatch import Route
from boxops._dispatch.annotations import Array
from boxops._formulas import basics
from boxops.boxes.resize import rescale_points, rescale_rotated, way_back
from boxops.detections import Detections
from boxops.suppression.greedy import fixed_shape_error

from .levels import Levels
from .options import Settings
from .outputs import Output
from .pipeline import Passing
from .scores import Scoring, class_columns, exact_scores


def passing(route: Route, *arguments: Any) -> Passing:
    return (AllRows if route.kind == "graph" else Passing)(route, *arguments)


class AllRows(Passing):
    """`scores` and `labels` have a column for each candidate of a row. NaN marks one that fails."""

    sees_values = False

    def __init__(
        self,
        route: Route,
        settings: Settings,
        scoring: Scoring,
        scores: Output | Levels,
        objectness: Any = None,
        labels: Output | None = None,
    ) -> None:
        if not settings.padded:
            raise fixed_shape_error("max_detections")
        self.route, self.settings, self.head, xp = route, settings, scores.parts[0], route.xp
        self.row_count = scores.row_count
        classes = class_columns(scoring, self.head)[0].width
        table, factors = self.take(scores), objectness and self.take(objectness, 1)
        backend: Any = route.backend
        best = None
        if not settings.multi_label:
            best = backend.best_columns(table[:, int(scoring.background == 0) :][:, :classes])
        self.scores = exact_scores(xp, scoring, table, best, factors)
        self.labels = xp.arange(classes) if best is None else best[:, None]
        if labels:
            self.labels = xp.astype(xp.round(self.take(labels)), int)
        passes = self.scores > settings.score_threshold
        if (thresholds := settings.class_thresholds) is not None:
            self._check_class_thresholds(thresholds, None if labels else classes, 0)
            passes &= self.labels < len(thresholds)
            passes &= self.scores > xp.asarray(thresholds, dtype=self.scores.dtype)[self.labels]
        if settings.classes is not None:
            passes &= xp.isin(self.labels, xp.asarray(settings.classes, dtype=int))
        self.scores = xp.where(passes, self.scores, math.nan)

    def counts(self) -> list[int]:
        return [self.row_count] * self.head.image_count

    def take(
        self, output: Output | Levels, width: int | None = None, shared: bool = False
    ) -> Array:
        self._check_rows(output, width, shared)
        backend: Any = self.route.backend
        parts = [backend.as_floats(each.values, each.zero, each.scale) for each in output.parts]
        table = self.route.xp.concat(parts, axis=1)
        if isinstance(output, Levels) and output.row_step > 1:
            pairs = zip(output.parts, output.first_rows, strict=True)
            rows = [first + output.row_step * np.arange(part.row_count) for part, first in pairs]
            table = table[:, np.argsort(np.concatenate(rows))]
        return self._of_all_images(table)

    def look_up(self, table: Any) -> Array:
        return self._of_all_images(self.route.xp.asarray(table))

    def _of_all_images(self, table: Array) -> Array:
        images, width = self.head.image_count, table.shape[-1]
        table = self.route.xp.broadcast_to(table, (images, self.row_count, width))
        return table.reshape(images * self.row_count, width)

    def _by_image(self, rows: Array) -> Array:
        return rows.reshape(self.head.image_count, self.row_count, *rows.shape[1:])

    def on_host(self, name: str, rows: Array) -> Any:
        return np.empty((0, *rows.shape[1:]), np.float32)

    def apply(self, formula: Any, *inputs: Array, constants: tuple[float, ...] = ()) -> Array:
        return self.route.backend.map_boxes(formula, inputs, constants, inputs[0].shape)

    def finish(
        self,
        boxes: Array,
        keypoints: Array | None = None,
        extras: Array | None = None,
        normalized: Any = False,
        *,
        pixel_keypoints: Any = False,
        prototypes: Any = None,
        merge: bool = False,
        clip_first: bool = False,
    ) -> Any:
        """`normalized` and `pixel_keypoints` may be flags that only the graph knows."""
        settings, xp = self.settings, self.route.xp
        settings.resize_of_each(self.head.image_count if len(settings.resizes) > 1 else 1)
        most = result_shape((self.head.image_count, settings.max_detections))[1]
        labels, width = xp.broadcast_to(self.labels, self.scores.shape), self.scores.shape[1]
        boxes, scores, labels = map(self._by_image, (boxes, self.scores, labels))
        classes = None if settings.class_agnostic else labels
        points = None if keypoints is None else self._by_image(keypoints)

        mapped, seen = self._all_in_image(boxes, normalized)
        if merge:
            kept, boxes, points = self._merged(boxes, scores, classes, points)
            mapped, seen = self._all_in_image(boxes, normalized)
            order = xp.argsort((kept < 0) | xp.logical_not(seen), axis=1, stable=True)[:, :most]
            rows = xp.pad(order, ((0, 0), (0, most - order.shape[1])))
            kept = xp.take_along_axis(xp.where(seen, kept, -1), rows, axis=1)
            kept = xp.where(xp.arange(most) < order.shape[1], kept, -1)
        else:
            compared = mapped if clip_first and settings.clip else boxes
            kept = self._suppress(compared, scores, classes, seen, most)
            rows = kept // width

        def picked(table: Array, places: Array, filling: int = 0) -> Array:
            if not table.shape[1]:
                return xp.full((*kept.shape, *table.shape[2:]), filling, table.dtype)
            further = (..., *[None] * (table.ndim - 2))
            taken = xp.take_along_axis(table, places[further], axis=1)
            return xp.where((kept >= 0)[further], taken, filling)

        if points is not None and settings.resizes:
            fractions = xp.logical_and(normalized, xp.logical_not(pixel_keypoints))
            constants = tuple(each[..., None] for each in self._way_back(fractions, points)[:4])
            points = rescale_points(xp, points, constants)
        flat = scores.shape[0], self.row_count * width
        fields = [
            picked(mapped, rows),
            picked(scores.reshape(flat), kept),
            picked(labels.reshape(flat), kept, -1),
            kept // width,
            None if points is None else picked(points, rows),
            None if extras is None else picked(self._by_image(extras), kept // width),
        ]
        return Detections(*[x if x is None or self.head.batched else x[0] for x in fields])

    def _suppress(self, boxes: Array, scores: Array, classes: Array, seen: Any, most: int) -> Array:
        backend: Any = self.route.backend
        shapes = "iou", "xyxy" if boxes.shape[2] == 4 else "cxcywhr"
        threshold = self.settings.iou_threshold
        return backend.suppress(boxes, scores, classes, seen, threshold, most, *shapes)

    def _merged(self, boxes: Array, scores: Array, classes: Array, points: Array) -> Any:
        """All that NMS keeps, and their mean boxes and keypoints."""
        xp, (images, count, width) = self.route.xp, scores.shape
        backend: Any = self.route.backend
        scores = xp.where(scores > 0, scores, math.nan)
        kept = self._suppress(boxes, scores, classes, True, count * width)
        classes = xp.zeros(scores.shape, int) if classes is None else classes

        def means(boxes: Array, points: Array, scores: Array, classes: Array, kept: Array) -> Array:
            arrays = [xp.repeat(each, width, axis=0) for each in (boxes, points)]
            given = scores.reshape(-1), classes.reshape(-1), kept, self.settings.iou_threshold, 0.0
            return xp.concat(backend.kept_means(arrays, *given), axis=1)

        rows = points.reshape(images, count, math.prod(points.shape[2:]))
        both = backend.map_images(means, boxes, rows, scores, classes, kept)
        return kept, both[..., :4], both[..., 4:].reshape(*kept.shape, *points.shape[2:])

    def _way_back(self, normalized: Any, like: Array) -> tuple[Array, ...]:
        """The constants of `basics.rescale_and_clip`, each as (1 or B, 1)."""
        xp, resizes = self.route.xp, self.settings.resizes
        from_fractions, from_pixels = (
            xp.asarray([(*way_back(x, flag), *x.image_size) for x in resizes], dtype=like.dtype)
            for flag in (True, False)
        )
        return tuple(xp.where(normalized, from_fractions, from_pixels).T[..., None])

    def _all_in_image(self, boxes: Array, normalized: Any) -> tuple[Array, Any]:
        """Boxes (B, N, W) in image pixels, and which of them are not clipped away."""
        if not self.settings.resizes:
            return boxes, True
        constants = self._way_back(normalized, boxes)
        if boxes.shape[2] == 5:
            return rescale_rotated(self.route.xp, boxes, constants[:4]), True
        if not self.settings.clip:
            return self.apply(basics.rescale, boxes, constants=constants[:4]), True
        boxes = self.apply(basics.rescale_and_clip, boxes, constants=constants)
        return boxes, (boxes[..., 2:] - boxes[..., :2] >= THINNEST).all(axis=-1)
