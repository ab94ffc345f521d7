"""The sparse form of the IoU matrix."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._backends.protocol import Backend
from boxops._dispatch import Route, Signature, checks, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format

from .iou import box_iou

_NAMES = "boxes1", "boxes2"
_SETS = Signature("overlapping_pairs", dict.fromkeys(_NAMES, specs.BOX_LIST))

DENSE_ENTRIES = 2**16  # a matrix this small takes less time than building an index
UNCOUNTED_PAIRS = 2**26  # past this, a result that might be over the limit is counted first
SAMPLED_AFTER, SAMPLES = 2**24, 2**18  # pairs found, and pairs then drawn to foresee the count


@selection
def overlapping_pairs(
    boxes1: ArrayLike[ArrayT],
    boxes2: ArrayLike[ArrayT],
    iou_threshold: float = 0.0,
    *,
    fmt: Format = "xyxy",
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The entries of `box_iou(boxes1, boxes2)` above a threshold, without the matrix.

    Time and memory follow the number of boxes and of pairs.

    Args:
        boxes1: `(N, 4)` or rotated ones, finite.
        boxes2: `(M, 4)` or rotated ones, finite.
        iou_threshold: A pair is listed if its IoU is above this.
        fmt: The format of both: any of `box_convert`.

    Returns:
        The pairs' int64 rows `(K,)`, int64 columns `(K,)` and IoUs `(K,)`, by row and then column.

    Example:
        >>> import boxops
        >>> pairs = boxops.overlapping_pairs([[0, 0, 4, 4]], [[9, 9, 10, 10], [0, 0, 4, 2]])
        >>> [part.tolist() for part in pairs]
        [[0], [1], [0.5]]
    """
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)

    def search(route: Route, first: Array, second: Array) -> Any:
        first = route.to_xyxy(first, fmt)
        second = first if boxes2 is boxes1 else route.to_xyxy(second, fmt)
        return pairs_above(
            route.backend, first, second, threshold, "xyxy" if first.shape[1] == 4 else fmt
        )

    return _SETS.in_format(fmt).run(search, boxes1, boxes2)


def pairs_above(
    backend: Backend,
    first: Array,
    second: Array,
    threshold: float,
    fmt: Format,
    classes: Sequence[Array] = (),
) -> Any:
    """With the `classes` of both sets, only the pairs within a class."""
    shapes, entries = [backend.shapes_of(first, fmt)], len(first) * len(second)
    shapes.append(shapes[0] if second is first else backend.shapes_of(second, fmt))
    if not all(validation.in_range(each.hulls) for each in shapes[second is first :]):
        return None
    if entries <= DENSE_ENTRIES:
        matrix = box_iou(first, second, fmt).ravel()
        above = matrix > threshold
        places = np.flatnonzero(above & np.equal.outer(*classes).ravel() if classes else above)
        return *np.divmod(places, max(len(second), 1)), matrix[places]
    if classes:
        shapes = [each._replace(classes=own) for each, own in zip(shapes, classes, strict=True)]
    search = functools.partial(backend.search_pairs, "iou", shapes[0], shapes[1], threshold)
    foresee = functools.cache(
        lambda: not classes and _surely_too_many(first, second, threshold, fmt)
    )
    batches = _batches(search, lambda pairs: backend.as_runs(pairs, first.dtype), entries, foresee)
    return tuple(backend.in_row_order(batches, len(first), first.dtype))


def _surely_too_many(first: Array, second: Array, threshold: float, fmt: Format) -> bool:
    """Whether random pairs show that the limit is passed, which takes a minute to count.

    By Bernstein's inequality, a result within the limit is refused with a chance below 1e-13.
    """
    random, share = np.random.default_rng(0), validation.MAX_ENTRIES / len(first) / len(second)
    drawn = [each.take(random.integers(len(each), size=SAMPLES), 0) for each in (first, second)]
    hits = np.count_nonzero(box_iou(drawn[0], drawn[1], fmt, aligned=True) > threshold)
    return bool(hits > SAMPLES * share + 8 * math.sqrt(SAMPLES * share * (1 - share)) + 32)


def _batches(
    search: Callable[..., list[Any]],
    keep: Callable[[Any], Any],
    entries: int,
    foresee: Callable[[], bool],
) -> list[Any]:
    """Run a search, and refuse too many pairs before they fill the memory."""
    room, found = UNCOUNTED_PAIRS if entries > validation.MAX_ENTRIES else entries, 0
    counting = threading.Lock()

    def count_and_keep(pairs: Any) -> Any:
        nonlocal found
        with counting:
            found += len(pairs.rows)
        is_doubtful = found > SAMPLED_AFTER and entries > validation.MAX_ENTRIES
        if found > validation.MAX_ENTRIES or (is_doubtful and foresee()):
            raise ValueError(
                f"more than {validation.MAX_ENTRIES:,} pairs overlap, which is the limit; "
                "raise iou_threshold, or work on parts of the input"
            )
        return keep(pairs) if found <= room else None

    batches = search(count_and_keep)
    return batches if found <= room else search(keep)
