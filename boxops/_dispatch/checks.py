"""Checks of settings and of shapes."""

import importlib
import math
import operator
import sys
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from boxops._formulas.formats import FORMATS
from boxops._formulas.rotation import ROTATED_FORMATS

from .convert import host_copy, library_of
from .specs import shape_error

ROW_LENGTHS = dict.fromkeys(FORMATS, 4) | ROTATED_FORMATS  # of every format


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A real number within [low, high]."""
    if type(value) is int and abs(value) < 2**53:
        value = float(value)
    elif type(value) is not float:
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
    if type(values) in (int, float):
        values = [values]
    elif not isinstance(values, list | tuple):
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
    if hasattr(seed, "manual_seed"):  # torch's, which moves on as after a draw of its own
        draw = sys.modules["torch"].randint(2**62, (2,), generator=seed, device=seed.device)
        seed = draw.tolist()
    elif getattr(library_of(seed), "name", "") == "jax":
        seed = host_copy("seed", seed)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be an integer from 0, a generator or a JAX key, got {seed!r}"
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


def same_length(names: Sequence[str], arrays: Sequence[Any]) -> None:
    """Each array that is not None must have an entry for each row of the first."""
    count = len(arrays[0])
    for array in arrays:
        if array is not None and len(array) != count:
            name = next(name for name, each in zip(names, arrays, strict=True) if each is array)
            raise ValueError(
                f"{name} must have one entry for each of {count} boxes, got {len(array)}"
            )


def leading_shape(names: Sequence[str], first: Any, second: Any, axes: int) -> tuple[int, ...]:
    """The broadcast of two arrays' shapes without their last `axes` axes."""
    one, other = tuple(first.shape[:-axes]), tuple(second.shape[:-axes])
    if one == other:
        return one
    pairs = list(zip((1,) * (len(other) - len(one)) + one, (1,) * (len(one) - len(other)) + other))  # noqa: B905
    # Dask's unknown sizes are NaN, which equals nothing.
    if any(a != b and a != 1 and b != 1 and a == a and b == b for a, b in pairs):
        raise ValueError(
            f"{names[0]} of shape {tuple(first.shape)} and {names[1]} of shape "
            f"{tuple(second.shape)} do not broadcast: {one} against {other}"
        )
    return tuple(b if a == 1 else a for a, b in pairs)


def anchor_list(anchors: Any) -> Any:
    """Anchors without the batch axis of length 1 that `multibox_prior` gives them."""
    if anchors.ndim == 2:
        return anchors
    if anchors.shape[0] != 1:
        width = anchors.shape[2]
        raise shape_error("anchors", f"(A, {width}) or (1, A, {width})", anchors.shape)
    return anchors[0]


def max_output(value: Any, available: int) -> int:
    return available if value is None else min(count("max_output", value), available)


def joined_fields(names: Sequence[str], arrays: Sequence[Any], parts: int) -> list[Any]:
    """From NumPy arrays that go field by field and then part by part, each field in one piece."""
    for part in range(parts):
        same_length(names[part::parts], arrays[part::parts])
    return [np.concatenate(arrays[at : at + parts]) for at in range(0, len(arrays), parts)]


def require(module: str, user: str, extra: str, package: str) -> Any:
    """Import a module of an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f'{user} needs {package}, the "{extra}" extra of boxops: pip install {package}'
        raise ImportError(message) from error
