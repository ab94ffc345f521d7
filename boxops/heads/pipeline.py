"""The steps that all heads share: threshold, decode what passed, suppress, map back."""

from __future__ import annotations

import functools
import math
from itertools import accumulate, pairwise
from typing import Any, TypeAlias, Unpack

import numpy as np

from boxops import _formulas as formulas
from boxops._backends.threadpool import workers
from boxops._dispatch import (
    NUMPY_ROUTE,
    Route,
    Signature,
    checks,
    host_copy,
    selection,
    shape_error,
    specs,
)
from boxops._dispatch.annotations import Array, ArrayLike
from boxops._dispatch.convert import gather
from boxops._dispatch.wrappers import unwrap
from boxops.boxes.resize import Resize, rescale_points, rescale_rotated, way_back
from boxops.detections import EXTRAS, KEYPOINTS, Detections
from boxops.suppression.weighted import weighted_nms

from .options import Options, Settings
from .outputs import Output, Quantized, enter
from .scoring import Scoring, passing

Result: TypeAlias = Any  # `Detections`, or a list of them for a batch

FROM_CENTRES = formulas.formats.CONVERSIONS["cxcywh", "xyxy"]


@functools.cache
def _door(names: tuple[str, ...], rotated: bool) -> Signature:
    boxes = specs.BOX_LIST.with_width(5) if rotated else specs.BOX_LIST
    roles = {"boxes": boxes, "keypoints": KEYPOINTS, "extras": EXTRAS}
    return Signature("select", {name: roles[name] for name in names})


class Selection:
    """The candidates of a call, in the arrays of its backend."""

    def __init__(self, route: Route, scoring: Scoring, settings: Settings) -> None:
        self.route, self.settings, self.head = route, settings, scoring.scores
        if scoring.objectness is not None:
            self.require_rows(scoring.objectness, 1)
        self.found = passing(route, scoring, settings)

    def keep_best(self, limit: int) -> None:
        """Drop all but the best `limit` candidates of each image."""
        xp, found = self.route.xp, self.found
        if max(found.counts, default=0) > limit:
            spans = pairwise([0, *accumulate(found.counts)])
            best = [a + xp.argsort(-found.scores[a:b], stable=True)[:limit] for a, b in spans]
            self.found = found.subset(xp, xp.concat(best))

    def require_rows(self, output: Output, width: int | None = None) -> None:
        """Refuse an output that does not have a row for each row of the scores."""
        images, count, _ = self.head.values.shape
        shape = output.values.shape
        if (
            shape[1] != count
            or (output.batched and shape[0] != images)
            or width not in (None, shape[2])
        ):
            hint = f", to go with {self.head.name}"
            hint += "; is it transposed?" if shape[2] == count != shape[1] else ""
            raise output.error(f"({f'{images}, ' * output.batched}{count}, {width or 'K'})", hint)

    def take(self, output: Output, width: int | None = None) -> Array:
        self.require_rows(output, width)
        return self.found.gather(self.route.xp, output)

    def apply(self, formula: Any, *inputs: Array, constants: tuple[float, ...] = ()) -> Array:
        """A formula on rows of four that `take` gave."""
        xp = self.route.xp
        if inputs[0].dtype != inputs[-1].dtype:
            inputs = tuple(xp.astype(each, xp.float64) for each in inputs)
        if xp is np:
            inputs = tuple(map(np.ascontiguousarray, inputs))
        return self.route.backend.map_boxes(formula, inputs, constants, inputs[0].shape)

    def input_sizes(self, like: Array) -> Array:
        """Each candidate's (width, height, width, height) of the input that `resize` gives."""
        resizes = self.settings.resizes(len(self.found.counts))
        sizes = np.reshape([each.input_size[::-1] * 2 for each in resizes if each], (-1, 4))
        rows = np.repeat(sizes, self.found.counts, axis=0)
        return self.route.xp.asarray(rows, dtype=like.dtype, device=like.device)

    def finish(
        self,
        boxes: Array,
        keypoints: Array | None = None,
        extras: Array | None = None,
        normalized: bool = False,
        merge: bool = False,
    ) -> Any:
        counts, _, rows, labels, scores = self.found
        resizes = self.settings.resizes(len(counts))
        fields = boxes, scores, labels, rows, keypoints, extras
        if len(counts) == 1:
            results = [self._finish_image(fields, resizes[0], normalized, merge)]
            return results if self.head.batched else results[0]
        edges = [0, *accumulate(counts)]

        def finish_images(start: int, stop: int) -> list[Detections]:
            spans = ((slice(edges[i], edges[i + 1]), resizes[i]) for i in range(start, stop))
            return [
                self._finish_image(
                    [None if each is None else each[span] for each in fields],
                    resize,
                    normalized,
                    merge,
                )
                for span, resize in spans
            ]

        # Other threads are not on the caller's CUDA stream, and short calls just fight for the GIL
        nanoseconds = 50 * (edges[-1] - 200 * len(counts)) * (self.route.xp is np)
        return [
            each
            for share in workers.split(finish_images, len(counts), nanoseconds)
            for each in share
        ]

    def _finish_image(
        self, fields: Any, resize: Resize | None, normalized: bool, merge: bool
    ) -> Detections:
        route, settings = self.route, self.settings
        boxes, scores, labels, rows, keypoints, extras = fields
        classes = None if settings.class_agnostic else labels
        cap = int(min(settings.cap, len(scores)))
        rotated = boxes.shape[1] == 5
        if rotated:
            kept = self._rotated_nms(boxes, scores, classes, cap)
        else:
            kept = route.backend.nms(boxes, scores, classes, settings.threshold, math.nan, cap)
        if kept is None:
            raise self._bad_row(boxes, scores, rows)
        if merge:
            options = {"keypoints": keypoints, "idxs": classes, "max_output": cap}
            kept, boxes, *points = weighted_nms(boxes, scores, settings.threshold, **options)
            keypoints = points[0] if points else None
        else:
            boxes = boxes.take(kept, axis=0) if route.xp is np else boxes[kept]
            keypoints = None if keypoints is None else keypoints[kept]
        if resize is not None:
            constants = way_back(resize, normalized)
            if keypoints is not None:
                keypoints = rescale_points(route.xp, keypoints, constants)
            if rotated:
                boxes = rescale_rotated(route.xp, boxes, constants)
            elif settings.clip:
                constants += float(resize.image_size[0]), float(resize.image_size[1])
                boxes = route.backend.map_boxes(
                    formulas.basics.rescale_and_clip, (boxes,), constants, boxes.shape
                )
            else:
                boxes = route.backend.map_boxes(
                    formulas.basics.rescale, (boxes,), constants, boxes.shape
                )
        restore = route.restored
        return Detections(
            restore(boxes),
            restore(scores[kept]),
            restore(labels[kept]),
            restore(rows[kept]),
            None if keypoints is None else restore(keypoints),
            None if extras is None else restore(extras[kept]),
        )

    def _rotated_nms(self, boxes: Array, scores: Array, classes: Array, cap: int) -> Array | None:
        """On the host, whatever the route."""
        given = (
            None if each is None else np.ascontiguousarray(host_copy("the candidates", each))
            for each in (boxes, scores, classes)
        )
        limits = self.settings.threshold, math.nan, cap
        kept = NUMPY_ROUTE.backend.nms(*given, *limits, "iou", "cxcywhr")
        return None if kept is None else self.route.xp.asarray(kept, device=boxes.device)

    def _bad_row(self, boxes: Array, scores: Array, rows: Array) -> ValueError:
        boxes, scores = host_copy("boxes", boxes), host_copy("scores", scores)
        place = int((~np.isfinite(boxes).all(axis=1) | np.isnan(scores)).argmax())
        return ValueError(
            f"row {int(rows[place])} of the head gives the box {boxes[place].tolist()} and the "
            f"score {scores[place]}: boxes must be finite, and scores must not be NaN"
        )


class Candidates:
    """The rows of a head that passed the threshold, as `select` gives them.

    For a batch, the candidates of all images are in one list.
    """

    def __init__(self, chosen: Selection, scores: ArrayLike[Any]) -> None:
        self._selection, self._scores = chosen, scores

    def __len__(self) -> int:
        return len(self._selection.found.rows)

    @selection
    def take(self, output: ArrayLike[Any] | Quantized) -> Array:
        """Each candidate's row of `(N, K)` or `(B, N, K)`, such as its offsets, as floats."""
        require_company(scores=self._scores, output=unwrap(output))
        _, (entered,) = enter(output=output)
        with self._selection.route.in_scope():
            return self._selection.route.restored(self._selection.take(entered))

    @selection
    def finish(
        self,
        boxes: ArrayLike[Any],
        *,
        keypoints: ArrayLike[Any] | None = None,
        extras: ArrayLike[Any] | None = None,
        normalized: bool = False,
        merge: bool = False,
        rotated: bool = False,
    ) -> Any:
        """Suppress and map back: `Detections`, or a list of them for a batch.

        Args:
            boxes: The candidates' decoded xyxy boxes `(K, 4)`, or with `rotated` cxcywhr `(K, 5)`.
            keypoints: Their `(K, P, 2)` or `(K, P, 3)`, in the units of the boxes.
            extras: Their `(K, ...)`, to be carried along unchanged.
            normalized: Whether the units are fractions of the input, rather than its pixels.
            merge: Average overlapping boxes and keypoints, as `weighted_nms` does.
        """
        if merge and rotated:
            raise ValueError("merge averages corners, so it does not take rotated boxes")
        given = {"boxes": boxes, "keypoints": keypoints, "extras": extras}
        names = tuple(name for name, value in given.items() if value is not None or name == "boxes")
        require_company(scores=self._scores, **{name: given[name] for name in names})
        _, arrays = _door(names, bool(rotated)).prepare([given[name] for name in names])
        for name, array in zip(names, arrays, strict=True):
            checks.same_length(["", name], [self, array])
            if name == "keypoints" and array.shape[2] not in (2, 3):
                raise shape_error(name, KEYPOINTS.expected, array.shape)
            given[name] = array
        with self._selection.route.in_scope():
            return self._selection.finish(**given, normalized=normalized, merge=merge)


@selection
def select(
    scores: ArrayLike[Any] | Quantized,
    *,
    objectness: ArrayLike[Any] | Quantized | None = None,
    activation: str | None = None,
    background: int | None = None,
    **options: Unpack[Options],
) -> Candidates:
    """The first step of a head of your own: find the rows whose score passes.

    Decode the rows that `Candidates.take` gives, and hand the boxes to `Candidates.finish`.

    Args:
        scores: `(N, C)` or `(B, N, C)`. Any view will do, such as a slice or a transpose; on
            the CPU it is read in place.
        objectness: `(N,)` or `(B, N)`, a factor of every class's score.
        activation: None for probabilities, "sigmoid" (for `objectness` too) or "softmax".
        background: The column that is no class: 0, -1 or None.
    """
    route, outputs = enter(
        scores=scores, **{} if objectness is None else {"objectness": objectness}
    )
    scoring = Scoring(outputs[0], outputs[1] if outputs[1:] else None, activation, background)
    with route.in_scope():
        return Candidates(Selection(route, scoring, Settings(**options)), unwrap(scores))


def require_company(**arrays: Any) -> None:
    gather(list(arrays), list(arrays.values()))
