"""The pairs of boxes that overlap, found in the k-d tree.

A pair is one int64 key, with its row in the high half and its column in the low half.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._threads import workers
from .compiler import FORMULAS, Int32s, Ints, OutInts, OutReals, Real, Reals, Rows, kernel_family
from .kdtree import arrange, build, leaves_in_reach
from .packs import box_at
from .reach import implied_iou, reach
from .shapes import Shapes, area_at, hull_reach, may_overlap, measuring
from .simd import (
    LANES,
    bits,
    gather,
    item,
    load_boxes,
    load_part,
    lowest_bit,
    paced,
    set_item,
    store_rows,
)

T = TypeVar("T")

COLUMN = 2**32 - 1
BATCH = 2**17  # pairs that are handed on together
CACHED_TREE = 2**14  # a larger tree is searched in spatial order, so that it stays in the cache

area = FORMULAS["area"]


@kernel_family
def _collect(metric: str, rotated: bool) -> Callable[..., Any]:
    measure = FORMULAS[metric]

    def collect(
        boxes: Rows,
        rows: Int32s,
        nodes: Reals,
        levels: Ints,
        queue: OutInts,
        queries: Rows,
        query_rows: Int32s,
        outlines: Rows,
        threshold: Real,
        least_iou: Real,
        query_shift: int,
        keys: OutInts,
        start: int,
        stop: int,
    ) -> tuple[int, int]:
        """Fill `keys` with about a batch, and return their number and the next query.

        For rotated boxes these are only the pairs that their hulls do not rule out.
        """
        found = steps = 0
        while start < stop and found < BATCH:
            one, own_row = box_at(queries, start), item(query_rows, start)
            start += 1
            if rotated:
                own_area = area_at(outlines, own_row)
                near = hull_reach(one, own_area, least_iou)
            else:
                near = reach(*(one + (least_iou,)))
            head, tail = leaves_in_reach(nodes, levels, near, queue)
            steps = paced(steps + tail)
            for place in range(head, tail):
                at = item(queue, place) * LANES
                box = load_boxes(boxes, at, len(boxes) - at)
                if rotated:
                    hits = bits(may_overlap(one, own_area, box, least_iou))
                else:
                    hits = bits(measure(*(one + box + (area(*box), 0.0))) > threshold)
                while hits:
                    other = item(rows, at + lowest_bit(hits))
                    hits &= hits - 1
                    set_item(keys, found, own_row << query_shift | other << (32 - query_shift))
                    found += 1
        return found, start

    return collect


@kernel_family
def _measure(metric: str, rotated: int) -> Callable[..., None]:
    measure = measuring(metric, rotated) if rotated else FORMULAS[f"aligned_{metric}"]

    def measure_keys(
        first: Rows, second: Rows, single: bool, keys: Ints, out: OutReals, start: int, stop: int
    ) -> None:
        for at in range(start, stop, LANES):
            pairs = load_part(keys, at, stop - at)
            rows, columns = pairs >> 32, pairs & COLUMN
            if rotated:
                values = measure(first, rows, second, columns, single)
            else:
                values = measure(*(gather(first, rows, 4) + gather(second, columns, 4) + (0.0,)))
            store_rows(out, at, stop - at, values)

    return measure_keys


def measure_pairs(metric: str, first: Shapes, second: Shapes, keys: Any) -> Any:
    """The overlap of each pair."""
    out = np.empty(len(keys), first.hulls.dtype)
    kernel, part = _measure(metric, first.rotated)[out.dtype], int(first.rotated > 0)
    workers.split(
        kernel, len(keys), 10 * len(keys), first[part], second[part], first.single, keys, out
    )
    return out


def search_pairs(
    metric: str, first: Shapes, second: Shapes, threshold: float, digest: Callable[[Any], T]
) -> list[T]:
    """Hand the pairs whose overlap is above the threshold to `digest`, in batches of any order.

    It may be called from several threads, and must copy what it keeps. The hulls must be finite.
    """
    if not len(first.hulls) or not len(second.hulls):
        return []
    swapped = len(first.hulls) < len(second.hulls)
    asking, indexed = (second, first) if swapped else (first, second)
    tree, threshold = build(indexed.hulls.copy()), first.level(threshold)
    if asking is indexed:
        queries = tree.boxes, tree.rows
    elif len(tree.boxes) > CACHED_TREE:
        queries = arrange(asking.hulls.copy())
    else:
        queries = asking.hulls, np.arange(len(asking.hulls), dtype=np.int32)
    kernel = _collect(metric, first.rotated > 0)[tree.boxes.dtype]
    settings = asking.outlines, threshold, implied_iou(metric, threshold), 0 if swapped else 32

    def search(start: int, stop: int) -> list[T]:
        queue, room, results = (
            np.empty_like(tree.queue),
            np.empty(BATCH + len(tree.boxes), "i8"),
            [],
        )
        while start < stop:
            found, start = kernel(*tree[:4], queue, *queries, *settings, room, start, stop)
            keys = room[:found]
            if first.rotated:
                keys = keys[measure_pairs(metric, first, second, keys) > threshold]
            results.append(digest(keys))
        return results

    count = len(asking.hulls)
    return [each for share in workers.split(search, count, 200 * count) for each in share]


def split_keys(keys: Any) -> tuple[Any, Any]:
    """The rows and the columns of pairs. The keys are used up."""
    return keys >> 32, np.bitwise_and(keys, COLUMN, out=keys)
