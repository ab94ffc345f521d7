"""One-to-one choices among pairs of boxes, which come by row and then by column.

Pairs that share boxes form a group. If the rows of a group all prefer different columns, or its
columns different rows, no choice can be better than that. SciPy solves the groups that remain,
unless their matrices would be large or nearly empty.
"""

from typing import Any

import numpy as np

from ..jit.compiler import Ints, Kernel, OutInts, OutReals, Real, Reals, Rows, inlined
from ..jit.simd import (
    LANES,
    bits,
    check_interrupt,
    item,
    load_boxes,
    lowest_bit,
    set_item,
    stack_array,
    store,
)
from ..packs import box_at, out_of_range, overlaps
from .augmenting import best_partners
from .ordering import NO_CLASSES

DROPPED, TAKEN, OPEN = range(3)  # the state of a pair; an open one has its group added
ROWS_CLASH, COLUMNS_CLASH, WANTED = 1, 2, 4
MOST_ENTRIES, ENTRIES_PER_PAIR = 2**20, 32  # of a matrix for SciPy
INDEX = np.dtype(np.int64)


@Kernel
def _scan(
    first: Rows,
    second: Rows,
    first_classes: Ints,
    second_classes: Ints,
    threshold: Real,
    rows: OutInts,
    columns: OutInts,
    ious: OutReals,
) -> int:
    invalid, found, values = 0, 0, stack_array(ious, LANES)
    for boxes in (first, second):
        for at in range(0, len(boxes), LANES):
            invalid |= out_of_range(load_boxes(boxes, at, len(boxes) - at))
    for row in range(len(first)):
        one = box_at(first, row)
        for at in range(0, len(second), LANES):
            overlap = overlaps(second, at, one)
            hits = bits(overlap > threshold) & ((1 << min(len(second) - at, LANES)) - 1)
            store(values, 0, overlap)
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                if len(first_classes) and item(first_classes, row) != item(
                    second_classes, at + lane
                ):
                    continue
                set_item(rows, found, row)
                set_item(columns, found, at + lane)
                set_item(ious, found, item(values, lane))
                found += 1
    return -1 if invalid else found


def few_pairs(first: Any, second: Any, classes: Any, threshold: float) -> Any:
    """The pairs of xyxy boxes above a threshold, by trying them all; or None for bad input."""
    room, dtype = len(first) * len(second), first.dtype
    rows, columns, ious = np.empty(room, INDEX), np.empty(room, INDEX), np.empty(room, dtype)
    own, other = classes or (NO_CLASSES, NO_CLASSES)
    found = _scan[dtype](first, second, own, other, threshold, rows, columns, ious)
    return None if found < 0 else (rows[:found], columns[:found], ious[:found])


@Kernel
def _take_in_order(
    rows: Ints, columns: Ints, order: Ints, row_count: int, used: OutInts, states: OutInts
) -> None:
    steps = 0
    for pair in order:
        row, column = item(rows, pair), row_count + item(columns, pair)
        is_free = not (item(used, row) or item(used, column))
        set_item(states, pair, is_free)
        set_item(used, row, item(used, row) | is_free)
        set_item(used, column, item(used, column) | is_free)
        steps = check_interrupt(steps + 1)


def greedy_pairs(rows: Any, columns: Any, ious: Any, row_count: int, column_count: int) -> Any:
    """The places of the pairs that are taken when the best free pair always goes first."""
    order, states = (-ious).argsort(kind="stable"), np.empty(len(rows), INDEX)
    used = np.zeros(row_count + column_count, INDEX)
    _take_in_order[INDEX](rows, columns, order, row_count, used, states)
    return states.nonzero()[0]


@inlined
def _group_of(parents: Any, box: int) -> int:
    while item(parents, box) != box:
        set_item(parents, box, item(parents, item(parents, box)))
        box = item(parents, box)
    return box


@Kernel
def _take_preferred(
    rows: Ints,
    columns: Ints,
    ious: Reals,
    row_count: int,
    parents: OutInts,
    best: OutInts,
    marks: OutInts,
    states: OutInts,
) -> int:
    """Boxes are numbered rows first. Returns the number of pairs that stay open."""
    steps = still_open = 0
    for box in range(len(parents)):
        set_item(parents, box, box)
        set_item(best, box, -1)
        set_item(marks, box, 0)
    for pair in range(len(rows)):
        row, column = item(rows, pair), row_count + item(columns, pair)
        for box in (row, column):
            if item(best, box) < 0 or item(ious, pair) > item(ious, item(best, box)):
                set_item(best, box, pair)
        one, other = _group_of(parents, row), _group_of(parents, column)
        set_item(parents, max(one, other), min(one, other))
        steps = check_interrupt(steps + 4)
    for box in range(len(parents)):
        pair, is_row = item(best, box), box < row_count
        if pair >= 0:
            wanted = row_count + item(columns, pair) if is_row else item(rows, pair)
            if item(marks, wanted) & WANTED:
                group, clash = _group_of(parents, box), ROWS_CLASH if is_row else COLUMNS_CLASH
                set_item(marks, group, item(marks, group) | clash)
            set_item(marks, wanted, item(marks, wanted) | WANTED)
        steps = check_interrupt(steps + 4)
    for pair in range(len(rows)):
        group = _group_of(parents, item(rows, pair))
        if not item(marks, group) & ROWS_CLASH:
            set_item(states, pair, item(best, item(rows, pair)) == pair)
        elif not item(marks, group) & COLUMNS_CLASH:
            set_item(states, pair, item(best, row_count + item(columns, pair)) == pair)
        else:
            set_item(states, pair, OPEN + group)
            still_open += 1
        steps = check_interrupt(steps + 1)
    return still_open


@Kernel
def _renumber(
    groups: Ints, rows: OutInts, columns: OutInts, numbers: OutInts, table: OutInts
) -> int:
    """Count rows and columns from 0 in each group, and list each group's end, height and width."""
    filled = height = width = 0
    last_row = -1
    for pair in range(len(groups)):
        row, column = item(rows, pair), item(columns, pair)
        height, last_row = height + (row != last_row), row
        if not item(numbers, column):
            width += 1
            set_item(numbers, column, width)
        set_item(rows, pair, height - 1)
        set_item(columns, pair, item(numbers, column) - 1)
        if pair + 1 == len(groups) or item(groups, pair + 1) != item(groups, pair):
            for value in (pair + 1, height, width):
                set_item(table, filled, value)
                filled += 1
            height = width = 0
    return filled


def best_pairs(rows: Any, columns: Any, ious: Any, row_count: int, column_count: int) -> Any:
    """The places of the pairs that have the greatest total IoU."""
    boxes, states = row_count + column_count, np.empty(len(rows), INDEX)
    parents, best, marks = np.empty(boxes, INDEX), np.empty(boxes, INDEX), np.empty(boxes, INDEX)
    if _take_preferred[ious.dtype](rows, columns, ious, row_count, parents, best, marks, states):
        (places,) = (states >= OPEN).nonzero()
        places = places[states[places].argsort(kind="stable")]
        rows, columns, ious = rows[places], columns[places], ious[places]
        numbers, table = np.zeros(column_count, INDEX), np.empty(3 * len(places), INDEX)
        filled, start = _renumber[INDEX](states[places], rows, columns, numbers, table), 0
        partners = np.empty_like(columns)
        for end, height, width in table[:filled].reshape(-1, 3).tolist():
            own = rows[start:end]
            partners[start:end] = _solve(own, columns[start:end], ious[start:end], height, width)[
                own
            ]
            start = end
        states[places] = partners == columns
    return states.nonzero()[0]


def _solve(rows: Any, columns: Any, ious: Any, height: int, width: int) -> Any:
    """Each row's column. With a column that it has no pair with, a row stays single."""
    if height * width > min(MOST_ENTRIES, ENTRIES_PER_PAIR * len(rows)):
        return best_partners(rows, columns, ious, height, width)
    import scipy.optimize

    gains = np.zeros((height, width))
    gains[rows, columns] = ious
    chosen, partners = scipy.optimize.linear_sum_assignment(gains, True)
    if len(chosen) == height:
        return partners
    every = np.full(height, -1)
    every[chosen] = partners
    return every
