"""Between arrays and tasks, by Dask's collection protocol.

With `array.query-planning` on, arrays have no constructor from a graph and no `to_delayed`.
"""

from collections.abc import Sequence
from typing import Any

import dask.array
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph


def to_delayed(array: Any) -> list[Delayed]:
    """The chunks of an array, in order."""
    if hasattr(array, "to_delayed"):
        return list(array.to_delayed(optimize_graph=False).flat)
    array = array.optimize()  # which settles its keys
    graph = HighLevelGraph.from_collections(array.name, dict(array.__dask_graph__()))
    return [Delayed(key, graph, layer=array.name) for key in flatten(array.__dask_keys__())]


def from_tasks(
    tasks: dict[Any, Any],
    keys: Sequence[Any],
    inputs: Sequence[Delayed],
    chunks: tuple[tuple[float, ...], ...],
    dtype: Any,
) -> Any:
    """The array whose chunks are the results at `keys`, of tasks that may use the `inputs`."""
    meta, name = np.empty((0,) * len(chunks), dtype), f"boxops-{tokenize(keys)}"
    blocks = dask.array.empty(tuple(map(len, chunks)), chunks=1)
    template = blocks.map_blocks(np.asarray, chunks=chunks, meta=meta, name=name)
    rebuild, arguments = template.__dask_postpersist__()
    own = flatten(getattr(template, "optimize", lambda: template)().__dask_keys__())
    results = {key: (np.asarray, source) for key, source in zip(own, keys, strict=True)}
    graph = HighLevelGraph.from_collections(template.name, tasks | results, inputs)
    return rebuild(graph, *arguments)
