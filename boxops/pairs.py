"""The sparse form of the IoU matrix."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _checks
from ._arrays import BOX_LIST, Array, ArrayLike, Door, outside_graphs
from .formats import for_backend
from .overlap import box_iou

_NAMES = "boxes1", "boxes2"
_SETS = Door(dict.fromkeys(_NAMES, BOX_LIST), chooses=True, cuda=False).by_format()

DENSE_ENTRIES = 2**16  # a matrix this small takes less time than building an index
UNCOUNTED_PAIRS = 2**26  # past this, a result that might be over the limit is counted first


@outside_graphs
def overlapping_pairs(
    boxes1: ArrayLike, boxes2: ArrayLike, iou_threshold: float = 0.0, *, fmt: str = "xyxy"
) -> tuple[Array, Array, Array]:
    """The entries of `box_iou(boxes1, boxes2)` above `iou_threshold`, without the matrix.

    Returns their int64 rows, their int64 columns and their IoUs, by row and then by column. Time
    and memory follow the number of boxes and of pairs. The boxes, `(N, 4)` and `(M, 4)` or rotated
    ones in the format `fmt`, must be finite.
    """
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    route, given = _SETS[_checks.box_format("fmt", fmt)].enter(boxes1, boxes2)
    (first, _), (second, fmt) = (for_backend(route, boxes, fmt) for boxes in given)
    backend, entries = route.backend, len(first) * len(second)
    shapes = [backend.shapes_of(first, fmt)]
    shapes.append(shapes[0] if boxes2 is boxes1 else backend.shapes_of(second, fmt))
    for name, boxes, each in zip(_NAMES, given, shapes, strict=True):
        if not np.isfinite(each.hulls).all():
            _checks.finite_boxes(name, boxes)
            raise _checks.too_large(name, boxes)

    if entries <= DENSE_ENTRIES:
        matrix = box_iou(first, second, fmt).ravel()
        places = np.flatnonzero(matrix > threshold)
        (rows, columns), overlaps = np.divmod(places, max(len(second), 1)), matrix[places]
    else:
        search = functools.partial(backend.search_pairs, "iou", *shapes, threshold)
        rows, columns, overlaps = backend.in_row_order(
            _batches(search, lambda pairs: backend.as_runs(pairs, first.dtype), entries),
            len(first),
            first.dtype,
        )
    return route.restore(rows), route.restore(columns), route.restore(overlaps)


def _batches(
    search: Callable[..., list[Any]], keep: Callable[[Any], Any], entries: int
) -> list[Any]:
    """Run a search, and refuse too many pairs before they fill the memory."""
    room, found = UNCOUNTED_PAIRS if entries > _checks.MAX_ENTRIES else entries, 0
    counting = threading.Lock()

    def count_and_keep(pairs: Any) -> Any:
        nonlocal found
        with counting:
            found += len(pairs.rows)
        if found > _checks.MAX_ENTRIES:
            raise ValueError(
                f"more than {_checks.MAX_ENTRIES:,} pairs overlap, which is the limit; "
                "raise iou_threshold, or work on parts of the input"
            )
        return keep(pairs) if found <= room else None

    batches = search(count_and_keep)
    return batches if found <= room else search(keep)
