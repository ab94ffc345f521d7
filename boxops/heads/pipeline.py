"""The steps that all heads share: threshold, take the rows that passed, suppress, map back."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._dispatch import NUMPY_ROUTE, Route, host_copy
from boxops._dispatch.annotations import Array
from boxops._formulas import basics
from boxops._formulas.binding import Formula
from boxops._formulas.formats import CONVERSIONS
from boxops.boxes.resize import Resize, rescale_points, rescale_rotated, way_back
from boxops.detections import Detections
from boxops.suppression.weighted import weighted_nms

from .levels import Levels
from .options import Settings
from .outputs import Output
from .prototypes import Prototypes
from .scores import Scoring, find, subset

FROM_CENTRES = CONVERSIONS["cxcywh", "xyxy"]
_THINNEST = 1e-30  # a side that is shorter has been clipped away


class Passing:
    """The rows of a head whose score passes, image after image, in the arrays of the backend."""

    def __init__(
        self,
        route: Route,
        settings: Settings,
        scoring: Scoring,
        scores: Output | Levels,
        objectness: Any = None,
        labels: Output | None = None,
    ) -> None:
        self.route, self.settings = route, settings
        if type(scores) is Output:
            self.head, self.row_count = scores, scores.values.shape[1]
            if objectness:
                self._check_rows(objectness, 1)
            found = find(route, settings, scoring, scores, objectness, labels)
        else:
            found = self._find_on_levels(scoring, scores, objectness)
        self.images, self.rows, self.labels, self.scores = found

    def _find_on_levels(self, scoring: Scoring, scores: Any, objectness: Any) -> tuple[Array, ...]:
        self.head, self.row_count, xp = scores.parts[0], scores.row_count, self.route.xp
        if objectness and objectness.width != 1:
            raise objectness.error("one channel")
        factors = objectness.parts if objectness else [None] * len(scores.parts)
        self._parts = [
            find(self.route, self.settings, scoring, *pair, None)
            for pair in zip(scores.parts, factors, strict=True)
        ]
        each_image, _, labels, values = zip(*self._parts, strict=True)
        numbering = zip(self._parts, scores.first_rows, strict=True)
        rows = xp.concat([part[1] * scores.row_step + first for part, first in numbering])
        images = None if each_image[0] is None else xp.concat(each_image)
        self._order = xp.argsort(
            rows if images is None else images * self.row_count + rows, stable=True
        )
        return subset((images, rows, xp.concat(labels), xp.concat(values)), self._order)

    def counts(self) -> list[int]:
        """The number of rows of each image."""
        if self.images is None:
            return [len(self.rows)]
        images = len(self.head.values)
        return (
            self.route.xp.bincount(self.images, minlength=images).tolist()
            if len(self.rows)
            else [0] * images
        )

    def keep_best(self, limit: int) -> None:
        """Drop all but the best `limit` rows of each image."""
        if len(self.rows) > limit:
            xp, spans = self.route.xp, pairwise([0, *accumulate(self.counts())])
            best = xp.concat(
                [a + xp.argsort(-self.scores[a:b], stable=True)[:limit] for a, b in spans]
            )
            self.images, self.rows, self.labels, self.scores = subset(
                (self.images, self.rows, self.labels, self.scores), best
            )

    def take(
        self, output: Output | Levels, width: int | None = None, shared: bool = False
    ) -> Array:
        """These rows of an output, as floats. A `shared` one, like anchors, may serve a batch."""
        take_rows = self.route.backend.take_rows
        if isinstance(output, Output):
            self._check_rows(output, width, shared)
            return take_rows(output.values, self.images, self.rows, output.zero, output.scale)
        if width not in (None, output.width):
            raise output.error(f"{width} channels")
        pairs = zip(output.parts, self._parts, strict=True)
        taken = [
            take_rows(part.values, found[0], found[1], part.zero, part.scale)
            for part, found in pairs
        ]
        return self.route.xp.concat(taken)[self._order]

    def look_up(self, table: Any) -> Array:
        """These rows of a NumPy table of our own, such as the cells of a grid."""
        if self.route.xp is np:
            return table.take(self.rows, axis=0)
        return self.route.xp.asarray(table, device=self.rows.device)[self.rows]

    def _check_rows(self, output: Output, width: int | None, shared: bool = False) -> None:
        (images, count, columns), wanted = output.values.shape, len(self.head.values)
        if (
            count != self.row_count
            or width not in (None, columns)
            or (images != wanted and not (shared and images == 1))
        ):
            hint = f", to go with {self.head.name}" + "; is it transposed?" * (
                columns == self.row_count != count
            )
            raise output.error(
                f"({f'{wanted}, ' * self.head.batched}{self.row_count}, {width or 'K'})", hint
            )

    def apply(self, formula: Formula, *inputs: Array, constants: tuple[float, ...] = ()) -> Array:
        """A formula on rows of four."""
        if inputs[0].dtype != inputs[-1].dtype:
            inputs = tuple(self.route.xp.astype(each, self.route.xp.float64) for each in inputs)
        return self.route.backend.map_boxes(formula, inputs, constants, inputs[0].shape)

    def finish(
        self,
        boxes: Array,
        keypoints: Array | None = None,
        extras: Array | None = None,
        normalized: bool = False,
        *,
        pixel_keypoints: bool = False,
        prototypes: Prototypes | None = None,
        merge: bool = False,
        clip_first: bool = False,
    ) -> Any:
        """Suppress and map back: `Detections`, or a list of them for a batch.

        `normalized` says that the boxes are fractions of the input, as the keypoints are unless
        `pixel_keypoints`. `merge` averages what NMS would drop. `clip_first` clips before NMS.
        """
        fields: list[Any] = [boxes, self.scores, self.labels, self.rows, keypoints, extras]
        how = normalized, normalized and not pixel_keypoints, merge, clip_first
        resizes = self.settings.resize_of_each(len(self.head.values))
        if self.images is None:
            results = [self._finish_image(fields, resizes[0], *how)]
        else:
            edges = [0, *accumulate(self.counts())]

            def finish_images(start: int, stop: int) -> list[Detections[Any]]:
                spans = [(slice(edges[i], edges[i + 1]), resizes[i]) for i in range(start, stop)]
                return [
                    self._finish_image(subset(tuple(fields), span), resize, *how)
                    for span, resize in spans
                ]

            # Other threads are not on the caller's CUDA stream, and short calls fight for the GIL.
            nanoseconds = 50 * (edges[-1] - 200 * len(resizes)) * (self.route.xp is np)
            shares = workers.split(finish_images, len(resizes), nanoseconds)
            results = [each for share in shares for each in share]
        if prototypes:
            for image, (found, resize) in enumerate(zip(results, resizes, strict=True)):
                found.masks = prototypes.masks(image, found, resize, normalized)
        return results if self.head.batched else results[0]

    def _finish_image(
        self,
        fields: Any,
        resize: Resize | None,
        normalized: bool,
        normalized_points: bool,
        merge: bool,
        clip_first: bool,
    ) -> Detections[Any]:
        route, settings = self.route, self.settings
        boxes, scores, labels, rows, keypoints, extras = fields
        classes = None if settings.class_agnostic else labels
        clips = resize is not None and settings.clip and boxes.shape[1] == 4
        if clip_first and resize and clips:
            boxes = self._in_image(boxes, resize, normalized)
        most = min(settings.max_detections, len(scores))
        for limit in most, len(scores):
            kept = self._nms(boxes, scores, classes, limit, rows)
            if merge:
                options = {"keypoints": keypoints, "idxs": classes, "max_output": limit}
                kept, chosen, *points = weighted_nms(
                    boxes, scores, settings.iou_threshold, **options
                )
            else:
                chosen = boxes.take(kept, axis=0) if route.xp is np else boxes[kept]
                points = [] if keypoints is None else [keypoints[kept]]
            if resize is None:
                break
            if not (clip_first and clips):
                chosen = self._in_image(chosen, resize, normalized)
            if points:
                points = [rescale_points(route.xp, points[0], way_back(resize, normalized_points))]
            seen = route.backend.large_enough(chosen, _THINNEST) if clips else None
            if seen is None or len(seen) == len(kept) <= most:
                break
            was_cut = len(kept) == limit < len(scores)
            kept, chosen, *points = subset((kept, chosen, *points), seen[:most])
            if not was_cut:  # or else go again, so that boxes outside the image take no places
                break
        points_or_none = points[0] if points else None
        return Detections(
            chosen,
            scores[kept],
            labels[kept],
            rows[kept],
            points_or_none,
            None if extras is None else extras[kept],
        )

    def _in_image(self, boxes: Array, resize: Resize, normalized: bool) -> Array:
        constants, formula = way_back(resize, normalized), basics.rescale
        if boxes.shape[1] == 5:
            return rescale_rotated(self.route.xp, boxes, constants)
        if self.settings.clip:
            constants += float(resize.image_size[0]), float(resize.image_size[1])
            formula = basics.rescale_and_clip
        return self.route.backend.map_boxes(formula, (boxes,), constants, boxes.shape)

    def _nms(self, boxes: Array, scores: Array, classes: Array, limit: int, rows: Array) -> Array:
        threshold = self.settings.iou_threshold
        if boxes.shape[1] == 4:
            kept = self.route.backend.nms(boxes, scores, classes, threshold, math.nan, limit)
        else:  # on the host, whatever the route
            given = [
                None if x is None else np.ascontiguousarray(host_copy("boxes", x))
                for x in (boxes, scores, classes)
            ]
            kept = NUMPY_ROUTE.backend.nms(
                given[0], given[1], given[2], threshold, math.nan, limit, "iou", "cxcywhr"
            )
            kept = None if kept is None else self.route.xp.asarray(kept, device=boxes.device)
        if kept is None:
            boxes, scores = host_copy("boxes", boxes), host_copy("scores", scores)
            place = int((~np.isfinite(boxes).all(axis=1) | np.isnan(scores)).argmax())
            raise ValueError(
                f"row {int(rows[place])} of the head gives the box {boxes[place].tolist()} and the "
                f"score {scores[place]}: boxes must be finite, and scores must not be NaN"
            )
        return kept
