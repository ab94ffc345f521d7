"""The public types that stand in the place of an array."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple

from .annotations import ArrayLike, ArrayT


def register_pytrees() -> None:
    """Called as a result class is made, since JAX may come to be imported at any time."""
    if "jax" in sys.modules and "boxops.graphs.jax" not in sys.modules:
        import boxops.graphs.jax  # noqa: F401


@dataclass(frozen=True)
class Quantized(Generic[ArrayT]):
    """An integer output that stands for `(values - zero_point) * scale`.

    Pass it to a head in place of the array. Indexing it indexes the values.
    """

    values: ArrayLike[ArrayT]
    scale: float
    zero_point: float

    def __post_init__(self) -> None:
        register_pytrees()

    def __getitem__(self, key: Any) -> Quantized[ArrayT]:
        return replace(self, values=unwrap(self)[key])


class Match(NamedTuple, Generic[ArrayT]):
    """What an assigner decided for each anchor, as `(A,)` or for a batch `(B, A)`.

    Attributes:
        objects: The int64 row of its object, or `BACKGROUND` (-1), or `IGNORE` (-2).
        quality: How good the match is; each assigner says what it holds.
    """

    objects: ArrayT
    quality: ArrayT


Match.__module__ = "boxops"  # which pickles name, so it must outlast any move of this file


def unwrap(value: Any) -> Any:
    """The array that a value stands for."""
    kind = type(value)
    return value.values if kind is Quantized else value.objects if kind is Match else value


def rewrap(value: Any, array: Any) -> Any:
    """`array` in the place of `unwrap(value)`."""
    return replace(value, values=array) if type(value) is Quantized else array
