"""The decorator of selection functions, whose results depend on branching on values."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .capabilities import BY_FUNCTION, Capability
from .convert import is_compiling
from .wrappers import unwrap

F = TypeVar("F", bound=Callable[..., Any])


def selection(function: F) -> F:
    """Make the function one step of a torch or JAX graph, and map it over a Dask batch."""
    name = function.__name__.lstrip("_")
    capability = BY_FUNCTION.get(name) or Capability(needs_values=True)
    image_axes = capability.image_axes
    calls_back = capability.rows == "anchors" and not capability.traced

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling():
            from boxops.graphs.torch import in_graph

            return in_graph(name, function, arguments, keywords)
        if calls_back and "jax" in sys.modules:
            from boxops.graphs.jax import call_back

            if (result := call_back(function, arguments, keywords)) is not None:
                return result
        if image_axes and "dask.array" in sys.modules and _any_lazy(*arguments, *keywords.values()):
            from .dask_batches import map_images

            given = inspect.signature(function).bind(*arguments, **keywords).arguments
            given |= given.pop("options", {})
            if (
                not given.get("padded")
                and (result := map_images(wrapper, given, image_axes)) is not None
            ):
                return result
        return function(*arguments, **keywords)

    return cast(F, wrapper)


def _any_lazy(*values: Any) -> bool:
    kind = getattr(sys.modules["dask.array"], "Array", ())
    return any(isinstance(unwrap(value), kind) for value in values)
