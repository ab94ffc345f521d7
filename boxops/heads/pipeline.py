"""The steps that all heads share: threshold, take the rows that passed, suppress, map back."""

import math
from itertools import accumulate, pairwise, repeat
from typing import Any, cast

import numpy as np

from boxops._backends.protocol import THINNEST, Finish
from boxops._backends.threadpool import workers
from boxops._backends.validation import result_shape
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
from .scores import Scoring, check_factors, exact_scores, screen

FROM_CENTRES = CONVERSIONS["cxcywh", "xyxy"]


class Passing:
    """The rows of a head whose score passes, image after image, in the arrays of the backend."""

    sees_values = True
    _places: Array = None  # for levels: where each row stands among those that `screen` gave
    _counts: list[int] | None = None  # as `screen` gave them, until rows are dropped

    def __init__(
        self,
        route: Route,
        settings: Settings,
        scoring: Scoring,
        scores: Output | Levels,
        objectness: Any = None,
        labels: Output | None = None,
    ) -> None:
        """With `labels`, a column of each row's class, `scores` is one column too."""
        self.route, self.settings = route, settings
        if isinstance(scores, Output):
            self.head, self.row_count = scores, scores.values.shape[1]
            if objectness:
                self._check_rows(objectness, 1)
            found, is_final = screen(route, settings.score_threshold, scoring, scores, objectness)
            self.images, self.rows, self.labels, self.scores, self._counts = found
        else:
            is_final = self._screen_levels(scoring, scores, objectness)
        if labels:
            self.labels = route.xp.astype(route.xp.round(self.take(labels)[:, 0]), route.xp.int64)
        elif not is_final or settings.multi_label:
            self._compute_scores(scoring, scores, objectness)
        if settings.class_thresholds is not None:
            self._apply_class_thresholds(
                settings.class_thresholds,
                None if labels else scores.width - (scoring.background is not None),
            )
        if settings.classes is not None:
            wanted = route.xp.asarray(
                settings.classes, dtype=route.xp.int64, device=self.rows.device
            )
            self._keep(route.xp.nonzero(route.xp.isin(self.labels, wanted))[0])

    def _screen_levels(self, scoring: Scoring, scores: Levels, objectness: Levels | None) -> bool:
        self.head, self.row_count, xp = scores.parts[0], scores.row_count, self.route.xp
        if objectness and objectness.width != 1:
            raise objectness.error("one channel")
        pairs = zip(scores.parts, objectness.parts if objectness else repeat(None), strict=False)
        threshold = self.settings.score_threshold
        self._parts, are_final = zip(
            *[screen(self.route, threshold, scoring, *each) for each in pairs], strict=True
        )
        images, rows, labels, values, _ = zip(*self._parts, strict=True)
        step = scores.row_step
        self.rows = xp.concat(
            [
                (own if step == 1 else own * step) + first
                for own, first in zip(rows, scores.first_rows, strict=True)
            ]
        )
        self.images = None if images[0] is None else xp.concat(images)
        self.labels, self.scores = xp.concat(labels), xp.concat(values)
        self._places = xp.arange(len(self.rows), device=self.rows.device)
        if self.images is not None or step > 1:
            keys = self.rows if self.images is None else self.images * self.row_count + self.rows
            self._keep(xp.argsort(keys, stable=True))
        return all(are_final)

    def _compute_scores(self, scoring: Scoring, scores: Output | Levels, objectness: Any) -> None:
        """For the rows that the first pass left; then apply the threshold to them."""
        xp, is_multi = self.route.xp, self.settings.multi_label
        has_best = scoring.activation and not (
            is_multi or scoring.by_objectness or scoring.activation == "softmax"
        )
        table, factors = self.scores[:, None] if has_best else self.take(scores), None
        if objectness:
            factors = self.take(objectness)
            check_factors(xp, scoring, factors, objectness.parts)
        if scoring.by_objectness and not is_multi:
            self.labels = xp.argmax(table, axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            table = exact_scores(xp, scoring, table, None if is_multi else self.labels, factors)
        flat, width = table.reshape(-1), table.shape[1]
        places = xp.nonzero(~(flat <= self.settings.score_threshold))[0]  # NaN is named later
        if width > 1 or len(places) < len(flat):
            self._keep(places // width)
        self.labels, self.scores = places % width if is_multi else self.labels, flat[places]

    def _apply_class_thresholds(self, thresholds: list[float], count: int | None) -> None:
        xp = self.route.xp
        needed = int(xp.max(self.labels)) + 1 if len(self.labels) and not count else 0
        self._check_class_thresholds(thresholds, count, needed)
        own = xp.asarray(thresholds, dtype=self.scores.dtype, device=self.scores.device)
        self._keep(xp.nonzero(~(self.scores <= own[self.labels]))[0])

    def _check_class_thresholds(self, given: list[float], count: int | None, needed: int) -> None:
        if not (count or needed) <= len(given) <= (count or math.inf):
            raise ValueError(
                f"score_threshold must be one number, or one for each of {count or needed} "
                f"classes, got {len(given)}"
            )

    def _keep(self, places: Array) -> None:
        fields = self.images, self.rows, self.labels, self.scores, self._places
        self.images, self.rows, self.labels, self.scores, self._places = _subset(fields, places)
        self._counts = None

    def counts(self) -> list[int]:
        """The number of rows of each image."""
        if self.images is None:
            return [len(self.rows)]
        if self._counts is not None:
            return self._counts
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
            self._keep(best)

    def take(
        self, output: Output | Levels, width: int | None = None, shared: bool = False
    ) -> Array:
        """These rows of an output, as floats. A `shared` one, like anchors, may serve a batch."""
        take_rows = self.route.backend.take_rows
        self._check_rows(output, width, shared)
        if isinstance(output, Output):
            return take_rows(output.values, self.images, self.rows, output.zero, output.scale)
        pairs = zip(output.parts, self._parts, strict=True)
        taken = [
            take_rows(part.values, found[0], found[1], part.zero, part.scale)
            for part, found in pairs
        ]
        return self.route.xp.concat(taken)[self._places]

    def look_up(self, table: Any) -> Array:
        """These rows of a NumPy table of our own, such as the cells of a grid."""
        if self.route.xp is np:
            return table.take(self.rows, axis=0)
        return self.route.xp.asarray(table, device=self.rows.device)[self.rows]

    def on_host(self, name: str, rows: Array) -> Any:
        """Taken rows as evidence of layout and units."""
        return host_copy(name, rows)

    def _check_rows(self, output: Output | Levels, width: int | None, shared: bool = False) -> None:
        if not isinstance(output, Output):
            if width not in (None, output.width):
                raise output.error(f"{width} channels")
            return
        (images, count, columns), wanted = output.values.shape, self.head.values.shape[0]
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
        fields = boxes, self.scores, self.labels, self.rows, keypoints, extras
        how = normalized, normalized and not pixel_keypoints, merge, clip_first
        resizes = self.settings.resize_of_each(len(self.head.values))
        if self.route.kind == "cuda" and (at_once := self._finish_on_card(fields, resizes, *how)):
            results = at_once
        elif self.images is None:
            results = [self._finish_image(fields, resizes[0], *how)]
        else:
            edges = [0, *accumulate(self.counts())]

            def finish_images(start: int, stop: int) -> list[Detections[Any]]:
                spans = [(slice(edges[i], edges[i + 1]), resizes[i]) for i in range(start, stop)]
                return [
                    self._finish_image(_subset(fields, span), resize, *how)
                    for span, resize in spans
                ]

            # Other threads are not on the caller's CUDA stream, and short calls fight for the GIL.
            nanoseconds = 50 * (edges[-1] - 200 * len(resizes)) * (self.route.xp is np)
            shares = workers.split(finish_images, len(resizes), nanoseconds)
            results = [each for share in shares for each in share]
        if prototypes:
            for image, (found, resize) in enumerate(zip(results, resizes, strict=True)):
                found.masks = prototypes.masks(image, found, resize, normalized)
        if self.settings.padded:
            return self._padded(results, fields)
        return results if self.head.batched else results[0]

    def _finish_on_card(
        self,
        fields: Any,
        resizes: Any,
        normalized: bool,
        points: bool,
        merge: bool,
        clip_first: bool,
    ) -> list[Detections[Any]] | None:
        """`_finish_image` for all images at once. None leaves them to it, as for bad input."""
        if merge or fields[0].shape[1] != 4:
            return None
        settings, backend = self.settings, cast(Any, self.route.backend)
        tables = [
            np.array([way_back(x, how) + x.image_size for x in resizes]) if any(resizes) else None
            for how in (normalized, points)
        ]
        limits = settings.iou_threshold, settings.max_detections
        rule = Finish(*limits, settings.class_agnostic, settings.clip, clip_first, *tables)
        if (found := backend.finish_images(fields, self.counts(), rule)) is None:
            return None
        spans = pairwise([0, *accumulate(found[0])])
        return [Detections(*_subset(found[1], slice(*span))) for span in spans]

    def _padded(self, results: list[Detections[Any]], fields: tuple[Array, ...]) -> Detections[Any]:
        shape, arrays = result_shape((len(results), self.settings.max_detections)), list[Any]()
        for name, like in zip(Detections.__match_args__, fields, strict=False):
            if like is None:
                arrays.append(None)
                continue
            filling = -1 if name in ("labels", "indices") else 0
            full = self.route.xp.full(
                (*shape, *like.shape[1:]), filling, dtype=like.dtype, device=like.device
            )
            for image, found in enumerate(results):
                full[image, : len(found)] = getattr(found, name)
            arrays.append(full if self.head.batched else full[0])
        return Detections(*arrays)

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
            seen = route.backend.large_enough(chosen, THINNEST) if clips else None
            if seen is None or len(seen) == len(kept) <= most:
                break
            was_cut = len(kept) == limit < len(scores)
            kept, chosen, *points = _subset((kept, chosen, *points), seen[:most])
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


def _subset(fields: tuple[Array, ...], places: Any) -> list[Array]:
    return [None if each is None else each[places] for each in fields]
