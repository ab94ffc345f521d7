"""Finding the row that made a backend refuse its input, in NumPy arrays; and the size limits."""

import math
from typing import Any

import numpy as np

from boxops._formulas.labels import MAX_CLASS

MAX_BOXES, MAX_ENTRIES = 2**31 - 1, 2**32


def exceeds(shape: tuple[int, ...], limit: int) -> bool:
    """Whether so many entries are known to be over a limit. In a graph, sizes may be symbols."""
    entries = math.prod(shape)
    return type(entries) is int and entries > limit


def result_shape(
    shape: tuple[int, ...], advice: str = "work on parts of the input"
) -> tuple[int, ...]:
    if exceeds(shape, MAX_ENTRIES):
        raise ValueError(
            f"the result would have shape {shape}, which is {math.prod(shape):,} entries, and the "
            f"limit is {MAX_ENTRIES:,}; {advice}"
        )
    return shape


def refuse(name: str, bad: Any, values: Any, problem: str, first_row: int = 0) -> None:
    """Raise for the first entry of `values` that the mask `bad` marks, if there is one."""
    if bad.any():
        index = tuple(map(int, np.unravel_index(int(bad.argmax()), bad.shape)))
        shown = [first_row + index[0], *index[1:]] if index else []
        raise ValueError(f"{name}{shown} is {values[index].tolist()}: {problem}")


def coordinate_limit(dtype: Any) -> float:
    """Selection functions take coordinates of a smaller magnitude, as `labels.in_range` does."""
    return 2.0**62 if dtype == np.float32 else 2.0**510


def in_range(boxes: Any) -> bool:
    return bool(abs(boxes).max(initial=0) < coordinate_limit(boxes.dtype))


def finite_boxes(name: str, boxes: Any, first_row: int = 0) -> None:
    refuse(name, ~np.isfinite(boxes).all(axis=-1), boxes, "boxes must be finite", first_row)
    not_too_large(name, boxes, coordinate_limit(boxes.dtype), first_row)


def not_too_large(name: str, boxes: Any, limit: float, first_row: int = 0) -> None:
    problem = (
        f"that is too large for {boxes.dtype}, whose corners must lie within "
        f"±{coordinate_limit(boxes.dtype):.2g}; scale the boxes down, or use a wider dtype"
    )
    refuse(name, (abs(boxes) >= np.float64(limit)).any(axis=-1), boxes, problem, first_row)


def ordered_scores(name: str, scores: Any, first_row: int = 0) -> None:
    refuse(name, np.isnan(scores), scores, "a NaN score cannot be ranked", first_row)


def ground_truth(name: str, rows: Any) -> None:
    """Of xyxy boxes, or of rows with a class first that is negative for padding."""
    if rows.shape[-1] == 5:
        classes = rows[..., 0]
        present, whole = ~(classes < 0), (classes == np.floor(classes)) & (classes < MAX_CLASS)
        refuse(name, present & ~whole, rows, "a row must be a whole class number, then the box")
        rows = np.where(present[..., None], rows[..., 1:], 0)
    finite_boxes(name, rows)
    problem = "that is inverted as (x1, y1, x2, y2). If the box format is another, pass fmt"
    refuse(name, (rows[..., :2] > rows[..., 2:]).any(axis=-1), rows, problem)
