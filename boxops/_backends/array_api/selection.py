"""Selection on whole arrays, with results of fixed shape, so that a compiler can trace it.

Nothing here raises for a value. A box that is not finite, a NaN score and a bad row of ground
truth take no part.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from boxops._formulas import basics, coding, labels, outlines
from boxops._formulas.overlap import MEASURES

from . import ArrayApiBackend, columns_of


class Shapes(NamedTuple):
    """Boxes as a measure takes them."""

    columns: tuple[Any, ...]
    hull: tuple[Any, ...]
    measure: Callable[[Any, Any], Any]  # of two sets of columns, which broadcast

    def at(self, places: Any) -> tuple[Any, ...]:
        return tuple(column[places] for column in self.columns)


class SelectionBackend(ArrayApiBackend):
    """Loops and writes go through the first three methods, which a tracing library replaces."""

    def while_loop(self, goes_on: Callable[..., Any], step: Callable[..., Any], *state: Any) -> Any:
        while goes_on(*state):
            state = step(*state)
        return state

    def map_images(self, function: Callable[..., Any], *batches: Any) -> Any:
        """Stack the array that `function` gives for each of one or more images."""
        return self._xp.stack([function(*image) for image in zip(*batches, strict=True)])

    def with_row(self, array: Any, index: Any, row: Any) -> Any:
        array[index] = row
        return array

    def shapes(self, boxes: Any, metric: str = "iou", fmt: str = "xyxy") -> Shapes:
        if fmt == "xyxy":
            columns = hull = tuple(columns_of(boxes))
            columns += (self.formula(basics.area)(*hull),)

            def measure(one: Any, other: Any) -> Any:
                return self.formula(MEASURES[metric].formula)(*one, *other, 0.0)
        else:
            columns = self.outline(boxes, fmt)
            hull = self.formula(outlines.hull)(columns)

            def measure(one: Any, other: Any) -> Any:
                return self.outline_overlap(metric, one, other, boxes.dtype)

        return Shapes(columns, hull, measure)

    def _usable(self, shapes: Shapes) -> Any:
        return self.formula(labels.in_range)(*shapes.hull)

    def _best(
        self, values: Any, allowed: Any, places: Any, nowhere: Any, axes: Any = None
    ) -> tuple[Any, Any]:
        """The highest allowed value, and the lowest of its places. XLA's `argmax` is far slower."""
        xp = self._xp
        top = xp.max(xp.where(allowed, values, -math.inf), axis=axes, keepdims=True)
        place = xp.min(xp.where(allowed & (values == top), places, nowhere), axis=axes)
        return xp.reshape(top, xp.shape(place)), place

    def best_columns(self, table: Any) -> Any:
        """`argmax` of each row, in the same quicker way."""
        xp, width = self._xp, table.shape[1]
        is_best = (table == xp.max(table, axis=1, keepdims=True)) | xp.isnan(table)
        return xp.min(xp.where(is_best, xp.arange(width), width - 1), axis=1)

    def suppress(
        self,
        boxes: Any,
        scores: Any,
        classes: Any,
        reported: Any,
        threshold: float,
        max_output: int,
        metric: str = "iou",
        fmt: str = "xyxy",
    ) -> Any:
        """NMS of boxes (B, N, W) that have C candidates each, whose `scores` are (B, N, C).

        `classes` broadcasts to the scores, or is None; if C > 1, each column is one class. Boxes
        that `reported` (B, N) leaves out suppress others but take no place. Returns (B, max_output)
        places in N * C, filled with -1.
        """
        xp, (images, count, width) = self._xp, scores.shape
        if 0 in (images, count, width, max_output):
            return xp.full((images, max_output), -1, dtype=int)
        nowhere, steps = count * width, xp.arange(max_output)
        # Groups do not affect each other, so a step looks at only one. Each has (N, C / groups).
        groups = 1 if classes is None else width
        own_places = xp.arange(count)[:, None] * width + xp.arange(width // groups)

        def of_image(boxes: Any, scores: Any, ids: Any, reported: Any) -> Any:
            shapes, ids = self.shapes(boxes, metric, fmt), ids[:, :1]
            scores = scores[None] if groups == 1 else scores.T[..., None]

            def best_of(group: Any, alive: Any) -> tuple[Any, Any]:
                return self._best(scores[group], alive, own_places + group, nowhere)

            def keep_best(found: Any, tops: Any, bests: Any, alive: Any, kept: Any) -> Any:
                best = self._best(tops, True, bests, nowhere)[1]
                row, group = best // width, best % groups if groups > 1 else 0
                beaten = (shapes.measure(shapes.at(row), shapes.columns) > threshold)[:, None]
                if classes is not None:
                    beaten = beaten & (ids == ids[row])
                left = alive[group] & ~beaten & (own_places + group != best)
                kept = xp.where((steps == found) & reported[row], best, kept)
                changes = zip((tops, bests, alive), (*best_of(group, left), left), strict=True)
                return (
                    found + reported[row],
                    *(self.with_row(x, group, y) for x, y in changes),
                    kept,
                )

            alive = self._usable(shapes)[:, None] & ~xp.isnan(scores)
            places = own_places + xp.arange(groups)[:, None, None]
            tops, bests = self._best(scores, alive, places, nowhere, (1, 2))
            return self.while_loop(
                lambda found, _, bests, *__: (found < max_output) & (xp.min(bests) < nowhere),
                keep_best,
                *(xp.zeros_like(bests[0]), tops, bests, alive, xp.full(max_output, -1, dtype=int)),
            )[-1]

        ids = xp.broadcast_to(0 if classes is None else classes, scores.shape)
        reported = xp.broadcast_to(True if reported is None else reported, (images, count))
        return self.map_images(of_image, boxes, scores, ids, reported)

    def padded_nms(
        self,
        boxes: Any,
        scores: Any,
        classes: Any,
        threshold: float,
        score_threshold: float,
        *settings: Any,
    ) -> Any:
        scores = self._xp.where(scores <= score_threshold, math.nan, scores)[..., None]
        classes = None if classes is None else classes[..., None]
        return self.suppress(boxes, scores, classes, None, threshold, *settings)

    def kept_means(
        self, arrays: Any, scores: Any, classes: Any, kept: Any, threshold: float, least: float
    ) -> list[Any]:
        """Weighted means over each kept box and those it suppresses. `kept` may end in -1."""
        xp, count, room = self._xp, scores.shape[0], kept.shape[0]
        if 0 in (count, room):
            return [xp.zeros((room, *each.shape[1:]), each.dtype) for each in arrays]
        shapes, rows = self.shapes(arrays[0]), xp.arange(count)
        takes_part = self._usable(shapes) & (scores > least)

        def claim(step: Any, owners: Any) -> Any:
            hit = shapes.measure(shapes.at(kept[step]), shapes.columns) > threshold
            hit = hit if classes is None else hit & (classes == classes[kept[step]])
            is_own = (hit & takes_part & (owners == room)) | (rows == kept[step])
            return step + 1, xp.where(is_own, step, owners)

        total = xp.sum(kept >= 0)
        start = xp.zeros_like(total), xp.full(count, room, dtype=int)
        owners = self.while_loop(lambda step, _: step < total, claim, *start)[1]
        weights, means = self._widened(scores), []
        for values in arrays:
            own = xp.reshape(weights, (count,) + (1,) * (values.ndim - 1))
            sums, totals = (self.sums_by(owners, each, room + 1) for each in (values * own, own))
            means.append(xp.astype(sums[:room] / totals[:room], values.dtype))
        return means

    def sums_by(self, groups: Any, values: Any, count: int) -> Any:
        sums = self._xp.zeros((count, *values.shape[1:]), values.dtype)
        self._xp.add.at(sums, groups, values)
        return sums

    def detections(
        self, probabilities: Any, boxes: Any, threshold: float, pos_threshold: float
    ) -> Any:
        xp, (images, count, _) = self._xp, boxes.shape
        if 0 in (images, count):
            return xp.zeros((images, count, 6), boxes.dtype)
        scores, best = xp.max(probabilities[:, 1:], axis=1), xp.argmax(probabilities[:, 1:], axis=1)
        kept = self.padded_nms(boxes, scores, None, threshold, math.nan, count)
        if kept is None:
            return None

        def table(kept: Any, scores: Any, best: Any, boxes: Any) -> Any:
            is_dropped = self.sums_by(kept + 1, xp.ones_like(kept), count + 1)[1:] == 0
            order = xp.where(kept >= 0, kept, xp.argsort(is_dropped, stable=True))
            weak = scores < pos_threshold
            classes = xp.astype(xp.where(weak | is_dropped, -1, best), boxes.dtype)
            columns = classes[:, None], xp.where(weak, 1 - scores, scores)[:, None], boxes
            return xp.concat(columns, axis=1)[order]

        return self.map_images(table, kept, scores, best, boxes)

    def present(self, objects: Any) -> tuple[Any, Any]:
        """The classes of (B, G, 4 or 5) ground truth, and which rows are sound objects."""
        *given, x1, y1, x2, y2 = columns_of(objects)
        classes = given[0] if given else self._xp.zeros_like(x1)
        return classes, (classes >= 0) & self.formula(labels.is_object)(classes, x1, y1, x2, y2)

    def assign(
        self, anchors: Any, objects: Any, threshold: float, min_iou: float, fmt: str = "xyxy"
    ) -> Any:
        """Holds one object's row of IoUs at a time. An object whose best anchor has been taken
        searches again when its turn comes, as its old IoU still bounds its new one.
        """
        xp, count, (images, room) = self._xp, anchors.shape[0], objects.shape[:2]
        if 0 in (images, count, room):
            return xp.full((images, count), -1, dtype=int)
        cells, rows, indices = self.shapes(anchors, fmt=fmt), xp.arange(count), xp.arange(room)
        usable = self._usable(cells)

        def of_image(boxes: Any, present: Any) -> Any:
            truths = self.shapes(boxes, fmt=fmt)

            def search(index: Any, free: Any, fits: Any, picks: Any) -> Any:
                overlap = cells.measure(cells.columns, truths.at(index))
                overlap = xp.where(present[index] & usable, overlap, -1.0)
                fit, pick = self._best(overlap, free, rows, count)
                own = indices == index
                return overlap, xp.where(own, fit, fits), xp.where(own, pick, picks)

            def offer(index: Any, highest: Any, matches: Any, *choices: Any) -> Any:
                overlap, *best = search(index, True, *choices)
                wins = (overlap > highest) & (overlap >= threshold)
                highest, matches = xp.where(wins, overlap, highest), xp.where(wins, index, matches)
                return index + 1, highest, matches, *best

            def join(free: Any, matches: Any, fits: Any, picks: Any) -> Any:
                top, anchor = self._best(fits, True, picks, count)
                index = xp.min(xp.where((fits == top) & (picks == anchor), indices, room))
                _, fits, picks = search(index, free, fits, picks)
                joined = (rows == anchor) & free
                fits = xp.where((indices == index) & free[anchor], -1.0, fits)
                return free & ~joined, xp.where(joined, index, matches), fits, picks

            last = xp.max(xp.where(present, indices + 1, 0))
            _, _, *state = self.while_loop(
                lambda index, *_: index < last,
                offer,
                *(xp.zeros_like(last), xp.full(count, -1, dtype=boxes.dtype)),
                *(xp.full(count, -1, dtype=int), xp.full(room, -1, dtype=boxes.dtype), indices),
            )
            free = xp.ones(count, dtype=bool)
            return self.while_loop(lambda *now: xp.max(now[2]) > min_iou, join, free, *state)[1]

        if fmt != "xyxy":
            return self.map_images(of_image, objects, self._usable(self.shapes(objects, fmt=fmt)))
        return self.map_images(of_image, objects[..., -4:], self.present(objects)[1])

    def matched_rows(self, matches: Any, objects: Any) -> Any:
        """A match that names no sound object gives the class -1, as an ignored anchor does."""
        xp, (images, room, width) = self._xp, objects.shape
        objects = xp.concat([objects, xp.full((images, 1, width), math.nan, objects.dtype)], axis=1)
        rows = xp.where((matches >= 0) & (matches < room), matches, room)
        classes, present = (xp.take_along_axis(x, rows, axis=1) for x in self.present(objects))
        boxes = xp.take_along_axis(objects[..., -4:], rows[..., None], axis=1)
        unmatched = xp.where(matches == -1, 0, -1)
        classes = xp.where(present, xp.astype(classes, int) + 1, unmatched)
        return classes, xp.where(present[..., None], boxes, 0.0)

    def targets(self, anchors: Any, objects: Any, threshold: float, constants: Any) -> Any:
        xp, matches = self._xp, self.assign(anchors, objects, threshold, 0.0)
        if matches is None:
            return None
        classes, boxes = self.matched_rows(matches, objects)
        offsets = self.map_boxes(coding.encode, (anchors, boxes), constants, boxes.shape)
        counts = xp.broadcast_to((classes > 0)[..., None], boxes.shape)
        shape = matches.shape[0], 4 * matches.shape[1]
        offsets, mask = xp.where(counts, offsets, 0.0), xp.astype(counts, boxes.dtype)
        return xp.reshape(offsets, shape), xp.reshape(mask, shape), classes

    def take_rows(self, values: Any, images: Any, rows: Any, zero: float, scale: float) -> Any:
        is_single = images is None or values.shape[0] == 1
        return self.as_floats(values[0][rows] if is_single else values[images, rows], zero, scale)

    def as_floats(self, stored: Any, zero: float, scale: float) -> Any:
        xp = self._xp
        floats = stored if stored.dtype == xp.float64 else xp.astype(stored, xp.float32, copy=False)
        return (floats - zero) * scale if zero or scale != 1 else floats
