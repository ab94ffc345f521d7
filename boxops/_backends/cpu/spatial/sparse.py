"""The pairs of boxes that overlap.

A group of close boxes searches the k-d tree together. What it finds is sorted by column and packed
once, so that each box of the group then runs through a few packs and gets its pairs in order.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from boxops._backends.threadpool import stop_if_abandoned, workers
from boxops._formulas import basics
from boxops._formulas.overlap import MEASURES

from ..jit.compiler import (
    Int32s,
    Ints,
    Kernel,
    OutInt32s,
    OutInts,
    OutReals,
    Real,
    Reals,
    Rows,
    inlined,
    jitted,
    kernel_family,
)
from ..jit.simd import (
    LANES,
    bits,
    check_interrupt,
    count_bits,
    item,
    load,
    load_boxes,
    load_part,
    lowest_bit,
    prefetch,
    set_item,
    stack_array,
    store,
    store_rows,
    wide,
)
from ..jit.simd.wide import SHIFT, WIDE
from ..packs import PACK, box_at, load_pack, packed_at
from .kdtree import build, class_scope, in_scope, leaves_in_reach, whole_tree
from .ordering import arrange
from .reach import implied_iou, reach
from .shapes import Shapes, area_at, hull_reach, may_overlap, measuring

T = TypeVar("T")

BATCH = 2**17  # pairs that are handed on together
FEW_BOXES = 64  # for so few on one side, arranging the other costs more than it saves
GROUP = 2 * LANES
SORTED = 256  # more candidates than this stay as they come, and their rows are sorted later
RUNS_AHEAD = 8
NO_COLUMN = 2**31 - 1

area = jitted(basics.area)


class Pairs(NamedTuple):
    """Those of one row stand together, by rising column."""

    rows: Any
    columns: Any
    overlaps: Any

    def where(self, mask: Any) -> "Pairs":
        return Pairs(*(each.compress(mask) for each in self))


@inlined
def _pack_candidates(
    boxes: Any, labels: Any, leaves: Any, head: int, tail: int, scope: Any, near: Any,
    found: Any, names: Any, packs: Any, packed_names: Any,
) -> int:  # fmt: skip
    """Pack the boxes of these leaves that lie in reach, and return their number."""
    count = 0
    for place in range(head, tail):
        at = item(leaves, place) * LANES
        x1, y1, x2, y2 = load_boxes(boxes, at, len(boxes) - at)
        placed = (x1 <= near[0]) & (y1 <= near[1]) & (x2 >= near[2]) & (y2 >= near[3])
        hits = bits(placed & in_scope(at, scope))
        for lane in range(LANES):
            set_item(found, count, at + lane)
            count += hits >> lane & 1
    for entry in range(count):
        set_item(names, entry, item(labels, item(found, entry)))
    store(names, count, NO_COLUMN)
    for corner in range(5):
        store(packs, (count >> SHIFT) * PACK + corner * WIDE, wide.broadcast(packs, 0.0))
    for entry in range(count):
        name, place = item(names, entry), entry
        if count <= SORTED:  # its place is the number of lower names, which takes no branch
            place = 0
            for at in range(0, count, LANES):
                place += count_bits(bits(load(names, at) < name))
        set_item(packed_names, place, name)
        for corner, value in enumerate(box_at(boxes, item(found, entry))):
            set_item(packs, packed_at(place) + corner * WIDE, value)
    return count


@kernel_family
def _collect(metric: str, rotated: bool) -> Callable[..., Any]:
    measure = jitted(MEASURES[metric].formula)

    @inlined
    def group_reach(
        queries: Any, sources: Any, outlines: Any, least_iou: Any, start: int, stop: int
    ) -> Any:
        x1 = y1 = most = -math.inf
        x2 = y2 = least = math.inf
        for row in range(start, stop):
            one = box_at(queries, row)
            if rotated:
                near = hull_reach(one, area_at(outlines, item(sources, row)), least_iou)
            else:
                near = reach(*(one + (least_iou,)))
            if one[4] > 0:
                x1, y1, most = max(x1, near[0]), max(y1, near[1]), max(most, near[5])
                x2, y2, least = min(x2, near[2]), min(y2, near[3]), min(least, near[4])
        return x1, y1, x2, y2, least, most

    def collect(
        boxes: Rows,
        labels: Int32s,
        classes: Ints,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        queries: Rows,
        sources: Int32s,
        query_classes: Ints,
        outlines: Rows,
        threshold: Real,
        least_iou: Real,
        candidates: OutInt32s,
        names: OutInt32s,
        packs: OutReals,
        packed_names: OutInt32s,
        rows: OutInt32s,
        columns: OutInt32s,
        overlaps: OutReals,
        start: int,
        stop: int,
    ) -> tuple[int, int, bool]:
        """Find about a batch of pairs. Returns their number, the next query, and if all is sorted.

        For rotated boxes these are the pairs that their hulls do not rule out, with no overlaps.
        """
        values, found, steps, count, most = stack_array(overlaps, 64), 0, 0, 0, 0
        scope, end = whole_tree(boxes, levels), start
        for query in range(start, stop):
            if found >= BATCH:
                return found, query, most <= SORTED
            if query == end:
                end = min((query | GROUP - 1) + 1, stop)
                while len(classes) and item(query_classes, end - 1) > item(query_classes, query):
                    end -= 1
                scope = class_scope(classes, query_classes, query, scope)
                near = group_reach(queries, sources, outlines, least_iou, query, end)
                head, tail = leaves_in_reach(nodes, levels, scope, near, queue)
                count = _pack_candidates(
                    boxes, labels, queue, head, tail, scope, near,
                    candidates, names, packs, packed_names,
                )  # fmt: skip
                steps, most = check_interrupt(steps + 4 * (tail + count)), max(most, count)
            one, row = box_at(queries, query), item(sources, query)
            for word in range(0, count, 64):
                hits = 0
                for at in range(0, min(64, count - word), WIDE):
                    pack = load_pack(packs, (word + at) >> SHIFT)
                    if rotated:
                        near_enough = may_overlap(one, area_at(outlines, row), pack[:4], least_iou)
                    else:
                        overlap = measure(*(one + pack + (0.0,)))
                        near_enough = overlap > threshold
                        store(values, at, overlap)
                    hits |= bits(near_enough) << at
                while hits:
                    hit = lowest_bit(hits)
                    hits &= hits - 1
                    set_item(rows, found, row)
                    set_item(columns, found, item(packed_names, word + hit))
                    set_item(overlaps, found, item(values, hit))
                    found += 1
        return found, stop, most <= SORTED

    return collect


@kernel_family
def _clip(metric: str, length: int) -> Callable[..., None]:
    measure_rows = measuring(metric, length)

    def clip_pairs(
        first: Rows, second: Rows, single: bool, rows: Int32s, columns: Int32s, overlaps: OutReals
    ) -> None:
        for at in range(0, len(rows), LANES):
            left = len(rows) - at
            own, others = load_part(rows, at, left), load_part(columns, at, left)
            store_rows(overlaps, at, left, measure_rows(first, own, second, others, single))

    return clip_pairs


def _sort_rows(pairs: Pairs) -> None:
    rows, columns, overlaps = pairs
    runs = np.cumsum(np.diff(rows, prepend=rows[:1]) != 0)
    order = np.argsort(runs << 32 | columns)
    columns[:], overlaps[:] = columns[order], overlaps[order]


def _copies(shapes: Shapes, spatially: bool) -> tuple[Any, Any, bool]:
    """The arguments of `arrange`."""
    return shapes.hulls.copy() if spatially else shapes.hulls, shapes.classes.copy(), spatially


def search_pairs(
    metric: str, first: Shapes, second: Shapes, threshold: float, digest: Callable[[Pairs], T]
) -> list[T]:
    """Hand the pairs whose overlap is above the threshold to `digest`, in batches of whole rows.

    It may be called from several threads, and must copy what it keeps. The hulls must be finite.
    """
    count, dtype, threshold = len(first.hulls), first.hulls.dtype, first.level(threshold)
    if not count or not len(second.hulls):
        return []
    tree = build(*_copies(second, count > FEW_BOXES))
    queries = tree[:3] if first is second else arrange(*_copies(first, len(tree.boxes) > FEW_BOXES))
    given = *queries, first.outlines, threshold, implied_iou(metric, threshold)
    kernel, size = _collect(metric, first.rotated > 0)[dtype], len(tree.boxes) + WIDE

    def search(start: int, stop: int) -> list[T]:
        queue, (*lists, packed_names) = np.empty_like(tree.queue), np.empty((3, size), np.int32)
        room = *lists, np.empty(5 * size, dtype), packed_names
        buffers = *np.empty((2, BATCH + size), np.int32), np.empty(BATCH + size, dtype)
        results = []
        while start < stop:
            found, start, is_sorted = kernel(*tree[:5], queue, *given, *room, *buffers, start, stop)
            pairs = Pairs(*(each[:found] for each in buffers))
            if not is_sorted:
                _sort_rows(pairs)
            if first.rotated:
                clip = _clip(metric, first.rotated)[dtype]
                clip(first.outlines, second.outlines, first.single, *pairs)
                pairs = pairs.where(pairs.overlaps > threshold)
            results.append(digest(pairs))
            stop_if_abandoned()
        return results

    return [each for share in workers.split(search, count, 100 * count) for each in share]


class Runs(NamedTuple):
    """Pairs as they are kept until all are found: each row once, with the end of its run."""

    rows: Any
    ends: Any
    columns: Any
    overlaps: Any


def as_runs(pairs: Pairs, dtype: Any) -> Runs:
    rows = pairs.rows
    ends = np.flatnonzero(np.append(rows[1:] != rows[:-1], len(rows) > 0)) + 1
    return Runs(rows.take(ends - 1), ends, pairs.columns.copy(), pairs.overlaps.astype(dtype))


@Kernel
def _place(
    places: Ints, ends: Ints, columns: Int32s, overlaps: Reals, out_columns: OutInts, out: OutReals
) -> None:
    start = 0
    for run in range(len(ends)):
        ahead = item(places, min(run + RUNS_AHEAD, len(ends) - 1))
        prefetch(out_columns, ahead)
        prefetch(out_columns, ahead + LANES)
        prefetch(out, ahead)
        shift = item(places, run) - start
        while start < item(ends, run):
            set_item(out_columns, start + shift, item(columns, start))
            set_item(out, start + shift, item(overlaps, start))
            start += 1


def in_row_order(batches: list[Runs], row_count: int, dtype: Any) -> Pairs:
    """All pairs by row and then by column, with int64 indices."""
    counts = np.zeros(row_count, np.int64)
    for batch in batches:
        counts[batch.rows] = np.diff(batch.ends, prepend=0)
    starts, rows = np.cumsum(counts) - counts, np.repeat(np.arange(row_count), counts)
    columns, overlaps = np.empty_like(rows), np.empty(len(rows), dtype)

    def place(start: int, stop: int) -> None:
        for batch in batches[start:stop]:
            _place[dtype](starts.take(batch.rows), *batch[1:], columns, overlaps)

    workers.split(place, len(batches), 10 * len(rows))
    return Pairs(rows, columns, overlaps)
