"""The matching of greatest total gain in a large, sparse graph, by shortest augmenting paths.

SciPy's sparse solver spends time on every column for each path, and cannot be interrupted. Here a
search touches only the columns that it reaches.
"""

from typing import Any

import numpy as np

from ..heap import sink
from ..jit.compiler import Ints, Kernel, OutDoubles, OutInts, Reals, inlined
from ..jit.simd import check_interrupt, item, set_item

SINGLE = -1


@inlined
def _push(keys: Any, heap: Any, size: int, key: float, entry: int) -> None:
    place = size
    while place and item(keys, (place - 1) >> 1) < key:
        set_item(keys, place, item(keys, (place - 1) >> 1))
        set_item(heap, place, item(heap, (place - 1) >> 1))
        place = (place - 1) >> 1
    set_item(keys, place, key)
    set_item(heap, place, entry)


@Kernel
def _augment(
    starts: Ints,
    rows: Ints,
    columns: Ints,
    gains: Reals,
    prices: OutDoubles,
    losses: OutDoubles,
    keys: OutDoubles,
    heap: OutInts,
    stamps: OutInts,
    sources: OutInts,
    settled: OutInts,
    owners: OutInts,
    taken: OutInts,
) -> None:
    """Add one row at a time. A path's loss is what it costs the rows that it moves on."""
    steps = 0
    for new in range(len(taken)):
        reached, done = 2 * new + 1, 2 * new + 2  # stamps, which spare clearing between searches
        # A path ends when its last row takes a free column by `last_pair`, or stays single.
        least, last_row, last_pair = 0.0, new, SINGLE
        row, base, size, count = new, 0.0, 0, 0
        while row >= 0:
            for pair in range(item(starts, row), item(starts, row + 1)):
                column = item(columns, pair)
                loss, stamp = base + item(prices, column) - item(gains, pair), item(stamps, column)
                if loss >= least or stamp == done:
                    continue
                if item(owners, column) == SINGLE:
                    least, last_row, last_pair = loss, row, pair
                elif stamp != reached or loss < item(losses, column):
                    set_item(stamps, column, reached)
                    set_item(losses, column, loss)
                    set_item(sources, column, pair)
                    _push(keys, heap, size, -loss, column)
                    size += 1
            steps = check_interrupt(steps + 8 + item(starts, row + 1) - item(starts, row))
            row = SINGLE
            while row < 0 and size and -item(keys, 0) < least:
                column = item(heap, 0)
                size -= 1
                sink(keys, heap, size, item(keys, size), item(heap, size))
                if item(stamps, column) != done:
                    set_item(stamps, column, done)
                    set_item(settled, count, column)
                    row, count = item(owners, column), count + 1
                    base = (
                        item(losses, column) + item(gains, item(taken, row)) - item(prices, column)
                    )
                    if base < least:
                        least, last_row, last_pair = base, row, SINGLE
        for place in range(count):
            column = item(settled, place)
            set_item(prices, column, item(prices, column) + least - item(losses, column))
        for _ in range(count + 1):
            given_up = item(taken, last_row)
            set_item(taken, last_row, last_pair)
            if last_pair != SINGLE:
                set_item(owners, item(columns, last_pair), last_row)
            if last_row == new:
                break
            last_pair = item(sources, item(columns, given_up))
            last_row = item(rows, last_pair)


def best_partners(rows: Any, columns: Any, gains: Any, height: int, width: int) -> Any:
    """Each row's column, or -1, given pairs by rising row."""
    starts, taken = np.searchsorted(rows, np.arange(height + 1)), np.full(height, SINGLE)
    by_column = *np.zeros((3, width), np.int64), np.full(width, SINGLE)
    heap = np.empty(len(rows)), np.empty(len(rows), np.int64)
    _augment[gains.dtype](
        starts, rows, columns, gains, *np.zeros((2, width)), *heap, *by_column, taken
    )
    return np.where(taken == SINGLE, SINGLE, columns[taken])
