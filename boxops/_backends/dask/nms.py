"""Exact NMS as a fixed graph of tasks, none of which sees more than two partitions.

1. The boxes are sorted into vertical strips. Each strip decides all its boxes but those that reach
   into another strip, and those that a chain of suppressions could reach from them.
2. What is left is sorted into bands of falling score. The open boxes of a band meet the kept boxes
   of every better band, and then each other. That follows any chain, however far it runs.
"""

import math
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize

from boxops._backends import validation
from boxops._backends.choice import cpu_backend

from .graphs import from_tasks, to_delayed
from .shuffle import Graph, Table, joined, shuffle

# The number of tasks grows with the square of the number of partitions, so small chunks are pooled.
FEW_PARTITIONS, PARTITION_SIZE = 16, 2**22
LONGEST_CHAIN = 32  # a strip with a longer one leaves all its boxes to the bands


class Rule(NamedTuple):
    """The settings of a call, and the tasks that need them."""

    threshold: float
    score_threshold: float
    metric: str
    fmt: str
    has_classes: bool

    def load(self, start: int, *chunks: Any) -> Table:
        boxes, scores, *classes = (np.ascontiguousarray(x) for x in chunks)
        validation.finite_boxes("boxes", boxes, start)
        validation.ordered_scores("scores", scores, start)
        validation.finite_boxes("boxes as xyxy", self.shapes(boxes).hulls, start)
        count = len(scores)
        ids = classes[0] if classes else np.zeros(count, np.int8)
        table = Table(np.arange(start, start + count), boxes, scores, ids, np.zeros(count, bool))
        with np.errstate(over="ignore"):
            return table.where(~(scores <= self.score_threshold))

    def shapes(self, boxes: Any) -> Any:
        return cpu_backend().shapes_of(boxes, self.fmt)

    def left_edges(self, table: Table) -> Any:
        return self.shapes(table.boxes).hulls[:, 0]

    def extent(self, table: Table) -> tuple[float, float]:
        hulls = self.shapes(table.boxes).hulls
        return hulls[:, 0].min(initial=math.inf), hulls[:, 2].max(initial=-math.inf)

    def suppress(self, table: Table) -> Table:
        """The boxes that greedy NMS keeps of these."""
        given = table.boxes, table.scores, table.classes.astype(np.int64)
        limits = self.threshold, math.nan, len(table.scores)
        kept = cpu_backend().nms(*given, *limits, self.metric, self.fmt)
        return table.where(np.sort(kept))._replace(kept=np.ones(len(kept), bool))

    def beaten(self, table: Table, suppressors: Table) -> Any:
        """A mask of the boxes that a better suppressor would suppress, if it were kept."""
        mask = np.zeros(len(table.scores), bool)

        def mark(pairs: Any) -> None:
            suppressor, own = pairs.rows, pairs.columns
            theirs, ours = suppressors.scores[suppressor], table.scores[own]
            better = (theirs > ours) | (
                (theirs == ours) & (suppressors.indices[suppressor] < table.indices[own])
            )
            mask[own[better]] = True

        first, second = (
            self.shapes(each.boxes)._replace(classes=each.classes.astype(np.int64))
            if self.has_classes
            else self.shapes(each.boxes)
            for each in (suppressors, table)
        )
        cpu_backend().search_pairs(self.metric, first, second, self.threshold, mark)
        return mask

    def without_beaten(self, table: Table, kept: Table) -> Table:
        return table.where(~self.beaten(table, kept))

    def decide_strip(self, place: int, table: Table, extents: Any) -> Table:
        hulls = self.shapes(table.boxes).hulls
        before = extents[:place, 1].max(initial=-math.inf)
        after = extents[place + 1 :, 0].min(initial=math.inf)
        reached, rest, unsure = (hulls[:, 0] < before) | (hulls[:, 2] > after), table, []
        for _ in range(LONGEST_CHAIN):
            unsure.append(rest.where(reached))
            rest = rest.where(~reached)
            reached = self.beaten(rest, unsure[-1])
            if not reached.any():
                kept = self.suppress(rest)
                return joined(kept, self.without_beaten(joined(*unsure), kept))
        return table


def nms(
    boxes: Any,
    scores: Any,
    classes: Any,
    threshold: float,
    score_threshold: float,
    max_output: int,
    metric: str,
    fmt: str,
) -> Any:
    """The kept indices, best first, in chunks whose sizes are not known until they are computed."""
    rule = Rule(threshold, score_threshold, metric, fmt, classes is not None)
    boxes = boxes.rechunk({1: -1})
    sizes = boxes.chunks[0]
    arrays = [boxes, *(each.rechunk((sizes,)) for each in (scores, classes) if each is not None)]
    graph = Graph(f"boxops-nms-{tokenize(arrays, tuple(rule), max_output)}")
    count = min(len(sizes), max(FEW_PARTITIONS, math.ceil(len(boxes) / PARTITION_SIZE)))

    chunks = list(map(to_delayed, arrays))
    tables = [
        graph.add("load", partial(rule.load, start), *(each[chunk].key for each in chunks))
        for chunk, start in enumerate(accumulate(sizes[:-1], initial=0))
    ]
    strips = shuffle(graph, tables, count, rule.left_edges)
    extents = graph.add("extents", _stacked, *(graph.add("extent", rule.extent, x) for x in strips))
    decided = [
        graph.add("decide", partial(rule.decide_strip, place), strip, extents)
        for place, strip in enumerate(strips)
    ]

    winners: list[Any] = []
    counts: list[Any] = []
    results = []
    for band in shuffle(graph, decided, count, _falling_scores):
        open_boxes = graph.add("open", _open, band)
        for better in winners:
            open_boxes = graph.add("meet", rule.without_beaten, open_boxes, better)
        winners.append(graph.add("suppress", rule.suppress, open_boxes))
        ranked = graph.add("rank", _ranked, band, winners[-1])
        results.append(graph.add("cap", partial(_capped, max_output), ranked, *counts))
        counts.append(graph.add("count", len, ranked))
    if not hasattr(boxes, "compute_chunk_sizes"):  # query planning cannot join unknown sizes
        results = [graph.add("result", _concatenated, *results)]
    inputs = [each[0] for each in chunks]  # one chunk brings the graph of all
    return from_tasks(dict(graph), results, inputs, ((math.nan,) * len(results),), np.int64)


def _stacked(*rows: Any) -> Any:
    return np.array(rows, np.float64)


def _concatenated(*parts: Any) -> Any:
    return np.concatenate(parts)


def _falling_scores(table: Table) -> Any:
    return -table.scores


def _open(band: Table) -> Table:
    return band.where(~band.kept)


def _ranked(band: Table, winners: Table) -> Any:
    kept = joined(band.where(band.kept), winners)
    return kept.indices[np.argsort(-kept.scores, kind="stable")]


def _capped(max_output: int, ranked: Any, *earlier_counts: int) -> Any:
    return ranked[: max(max_output - sum(earlier_counts), 0)]
