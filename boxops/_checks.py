"""Checks of settings, of result sizes, and of the values that functions choose among."""

import math
import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ._arrays import host_copy, shape_error
from ._formulas.formats import FORMATS
from ._formulas.labels import MAX_CLASS
from ._formulas.rotation import ROTATED_FORMATS

MAX_ENTRIES = 2**32
ROW_LENGTHS = dict.fromkeys(FORMATS, 4) | ROTATED_FORMATS  # of every format


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A real number within [low, high]."""
    if type(value) is not float:
        if isinstance(value, str | bytes | bool) or not hasattr(value, "__float__"):
            raise TypeError(f"{name} must be a number, got {value!r}")
        if math.prod(getattr(value, "shape", ())) != 1:
            raise shape_error(name, "()", value.shape)
        value = float(value.item() if hasattr(value, "item") else value)
    if not low <= value <= high:
        bounds = "a number" if low == -math.inf else f"within [{low:g}, {high:g}]"
        raise ValueError(f"{name} must be {bounds}, got {value}")
    return value


def count(name: str, value: Any, low: int = 0) -> int:
    try:
        whole = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if whole < low:
        raise ValueError(f"{name} must be at least {low}, got {whole}")
    return whole


def numbers(name: str, values: Any) -> list[float]:
    """One number, or a sequence or array of them."""
    if not isinstance(values, list | tuple):
        values = host_copy(name, values).reshape(-1).tolist()
    return [number(name, value) for value in values]


def entries(name: str, values: Any) -> Sequence[Any]:
    """The items of a list, or the slices of an array along its first axis."""
    if isinstance(values, list | tuple | range):
        return values
    if not getattr(values, "ndim", 0):
        raise TypeError(f"{name} must be a list or an array, got {values!r}")
    return [values[place, ...] for place in range(values.shape[0])]


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be an integer from 0 or a NumPy generator, got {seed!r}"
        ) from error


def positive_numbers(name: str, values: Any) -> list[float]:
    listed = numbers(name, values)
    if not listed or not all(0 < value < math.inf for value in listed):
        raise ValueError(f"{name} must be one or more positive, finite numbers, got {listed}")
    return listed


def image_size(name: str, size: Any) -> tuple[float, float]:
    listed = numbers(name, size)
    if len(listed) != 2 or min(listed) < 0:
        raise ValueError(f"{name} must be (height, width), neither negative, got {size!r}")
    return listed[0], listed[1]


def pixel_size(name: str, size: Any) -> tuple[int, int]:
    """(height, width) in whole pixels, from such a pair or from the side of a square."""
    if type(size) is int and size > 0:
        return size, size
    listed = positive_numbers(name, size)
    if len(listed) > 2 or any(side % 1 for side in listed):
        raise ValueError(f"{name} must be (height, width) in whole pixels, got {size!r}")
    return int(listed[0]), int(listed[-1])


def choice(name: str, value: Any, allowed: Collection[str | None]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(str, allowed))}, got {value!r}")
    return value


def box_format(name: str, fmt: Any) -> str:
    return fmt if type(fmt) is str and fmt in ROW_LENGTHS else choice(name, fmt, ROW_LENGTHS)


def length_error(name: str, values: Any, boxes: Any) -> ValueError:
    return ValueError(
        f"{name} must have one entry for each of {len(boxes)} boxes, got {len(values)}"
    )


def result_shape(
    shape: tuple[int, ...], advice: str = "work on parts of the input"
) -> tuple[int, ...]:
    if math.prod(shape) > MAX_ENTRIES:
        raise ValueError(
            f"the result would have shape {shape}, which is {math.prod(shape):,} entries, and the "
            f"limit is {MAX_ENTRIES:,}; {advice}"
        )
    return shape


def leading_shape(names: Sequence[str], first: Any, second: Any, axes: int) -> tuple[int, ...]:
    """The broadcast of two arrays' shapes without their last `axes` axes."""
    one, other = tuple(first.shape[:-axes]), tuple(second.shape[:-axes])
    if one == other:
        return one
    pairs = list(zip((1,) * (len(other) - len(one)) + one, (1,) * (len(one) - len(other)) + other))  # noqa: B905
    if any(abs(a - b) > 0 and a != 1 and b != 1 for a, b in pairs):  # Dask's unknown sizes are NaN
        raise ValueError(
            f"{names[0]} of shape {tuple(first.shape)} and {names[1]} of shape "
            f"{tuple(second.shape)} do not broadcast: {one} against {other}"
        )
    return tuple(b if a == 1 else a for a, b in pairs)


def refuse(name: str, bad: Any, values: Any, problem: str, first_row: int = 0) -> None:
    """Raise for the first entry of `values` that the mask `bad` marks, if there is one."""
    if bad.any():
        index = tuple(map(int, np.unravel_index(int(bad.argmax()), bad.shape)))
        shown = [first_row + index[0], *index[1:]] if index else []
        raise ValueError(f"{name}{shown} is {values[index].tolist()}: {problem}")


def finite_boxes(name: str, boxes: Any, first_row: int = 0) -> None:
    boxes = host_copy(name, boxes)
    refuse(name, ~np.isfinite(boxes).all(axis=-1), boxes, "boxes must be finite", first_row)


def too_large(name: str, boxes: Any) -> ValueError:
    """For finite boxes that a backend has refused."""
    boxes = host_copy(name, boxes)
    row = int(abs(boxes).max(axis=-1).argmax())
    return ValueError(f"{name}[{row}] is {boxes[row].tolist()}: as xyxy that is not finite")


def finite_decoded(name: str, offsets: Any, boxes: Any) -> None:
    bad = ~np.isfinite(host_copy(name, boxes)).all(axis=-1)
    refuse(name, bad, host_copy(name, offsets), "that does not decode to a finite box")


def ordered_scores(name: str, scores: Any, first_row: int = 0) -> None:
    scores = host_copy(name, scores)
    refuse(name, np.isnan(scores), scores, "a NaN score cannot be ranked", first_row)


def ground_truth(name: str, boxes: Any) -> None:
    boxes = host_copy(name, boxes)
    finite_boxes(name, boxes)
    refuse(
        name,
        (boxes[..., :2] > boxes[..., 2:]).any(axis=-1),
        boxes,
        "that is inverted as (x1, y1, x2, y2). If the box format is xywh or cxcywh, "
        "convert it with box_convert",
    )


def labels(name: str, rows: Any) -> None:
    rows = host_copy(name, rows)
    classes = rows[..., 0]
    present = ~(classes < 0)
    whole = (classes == np.floor(classes)) & (classes < MAX_CLASS)
    refuse(name, present & ~whole, rows, "a row must be a whole class number, then the box")
    ground_truth(name, np.where(present[..., None], rows[..., 1:], 0))


def anchor_list(anchors: Any) -> Any:
    """Anchors without the batch axis of length 1 that `multibox_prior` gives them."""
    if anchors.ndim == 2:
        return anchors
    if len(anchors) != 1:
        width = anchors.shape[2]
        raise shape_error("anchors", f"(A, {width}) or (1, A, {width})", anchors.shape)
    return anchors[0]
