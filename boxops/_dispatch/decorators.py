"""The decorator of selection functions, whose results depend on branching on values."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .capabilities import BY_FUNCTION
from .convert import is_compiling
from .wrappers import unwrap

F = TypeVar("F", bound=Callable[..., Any])


def selection(function: F) -> F:
    """Keep `torch.compile` out of the function, and map it over the chunks of a Dask batch."""
    image_axes = getattr(BY_FUNCTION.get(function.__name__), "image_axes", None)

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling():  # it would try to turn the function's NumPy into torch
            return sys.modules["torch"].compiler.disable(function)(*arguments, **keywords)
        if image_axes and "dask.array" in sys.modules and _any_lazy(*arguments, *keywords.values()):
            from .dask_batches import map_images

            given = inspect.signature(function).bind(*arguments, **keywords).arguments
            given |= given.pop("options", {})
            if (result := map_images(wrapper, given, image_axes)) is not None:
                return result
        return function(*arguments, **keywords)

    return cast(F, wrapper)


def _any_lazy(*values: Any) -> bool:
    kind = getattr(sys.modules["dask.array"], "Array", ())
    return any(isinstance(unwrap(value), kind) for value in values)
