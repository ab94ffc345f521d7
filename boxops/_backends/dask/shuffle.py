"""Sorting candidates into partitions, as tasks of a Dask graph."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

SAMPLES = 128  # of each partition, from which the cuts between the new ones are chosen


class Table(NamedTuple):
    """Some of the candidates, by rising index."""

    indices: Any
    boxes: Any
    scores: Any
    classes: Any
    kept: Any  # whether one is known to be kept

    def where(self, chosen: Any) -> "Table":
        return Table(*(column[chosen] for column in self))


def joined(*tables: Table) -> Table:
    table = Table(*map(np.concatenate, zip(*tables, strict=True)))
    return table.where(np.argsort(table.indices, kind="stable"))


class Graph(dict[Any, Any]):
    def __init__(self, name: str) -> None:
        self.name = name

    def add(self, step: str, function: Callable[..., Any], *keys: Any) -> tuple[str, int]:
        """A task that calls the function on the results of other tasks. Returns its key."""
        key = f"{step}-{self.name}", len(self)
        self[key] = function, *keys
        return key


def shuffle(graph: Graph, tables: Sequence[Any], count: int, value: Callable[[Table], Any]) -> Any:
    """`count` tables of about one size, by rising value and then index."""
    samples = [graph.add("sample", functools.partial(_sample, value), each) for each in tables]
    cuts = graph.add("cuts", functools.partial(_cuts, count), *samples)
    splits = [graph.add("split", functools.partial(_split, value), each, cuts) for each in tables]
    pieces = [
        [graph.add("piece", operator.itemgetter(place), each) for each in splits]
        for place in range(count)
    ]
    return [graph.add("join", joined, *each) for each in pieces]


def _keys(value: Callable[[Table], Any], table: Table) -> Any:
    keys = value(table).astype(np.complex128)  # NumPy orders these by the real part first
    keys.imag = table.indices
    return keys


def _sample(value: Callable[[Table], Any], table: Table) -> tuple[Any, Any]:
    """Some keys, and how many rows each stands for."""
    size = len(table.indices)
    rows = np.random.default_rng(0).choice(size, min(size, SAMPLES), replace=False)
    return _keys(value, table.where(rows)), np.full(len(rows), size / max(len(rows), 1))


def _cuts(count: int, *samples: tuple[Any, Any]) -> Any:
    keys, weights = map(np.concatenate, zip(*samples, strict=True))
    if not len(keys):
        return np.zeros(count - 1, keys.dtype)
    order = np.argsort(keys)
    totals = np.cumsum(weights[order])
    return keys[order[totals.searchsorted(totals[-1] * np.arange(1, count) / count)]]


def _split(value: Callable[[Table], Any], table: Table, cuts: Any) -> list[Table]:
    places = cuts.searchsorted(_keys(value, table))
    order = np.argsort(places, kind="stable")
    edges = np.cumsum(np.bincount(places, minlength=len(cuts) + 1))[:-1]
    return [table.where(rows) for rows in np.split(order, edges)]
