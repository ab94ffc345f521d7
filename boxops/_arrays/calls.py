"""Decorators for public functions that choose, which tracing and lazy libraries must not enter."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from .tensors import is_compiling

P = ParamSpec("P")
T = TypeVar("T")


def outside_graphs(function: Callable[P, T]) -> Callable[P, T]:
    """`torch.compile` would try to turn the function's NumPy into torch."""

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **keywords: P.kwargs) -> T:
        call = sys.modules["torch"].compiler.disable(function) if is_compiling() else function
        return call(*arguments, **keywords)

    return wrapper


def over_images(
    *, listed: bool = False, **batch_axes: int
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`outside_graphs`, for a function that also maps over the chunks of a Dask batch.

    The keywords name the arguments that have an entry for each image of a batch, and their axes
    then. A `listed` result has an item for each image, and any other is made of arrays.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def wrapper(*arguments: P.args, **keywords: P.kwargs) -> T:
            if is_compiling():
                return sys.modules["torch"].compiler.disable(function)(*arguments, **keywords)
            if "dask.array" in sys.modules and _any_lazy(*arguments, *keywords.values()):
                from .._lazy.batches import map_images

                bound = inspect.signature(function).bind(*arguments, **keywords).arguments
                given = bound | bound.pop("options", {})
                if (result := map_images(wrapper, given, batch_axes, listed)) is not None:
                    return result
            return function(*arguments, **keywords)

        return wrapper

    return decorate


def _any_lazy(*values: Any) -> bool:
    """Whether there is a Dask array, also within a `Quantized` or a `Match`."""
    kind = getattr(sys.modules["dask.array"], "Array", ())
    for value in values:
        if type(value).__module__.startswith("boxops"):
            value = getattr(value, "values", getattr(value, "objects", None))
        if isinstance(value, kind):
            return True
    return False
