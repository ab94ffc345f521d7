"""Calls on NumPy arrays that stand for the arrays of a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from boxops._backends.array_api.selection import SelectionBackend
from boxops._dispatch import Route
from boxops._dispatch.capabilities import BY_FUNCTION, Capability
from boxops._dispatch.libraries import NumPy


class _ShapesOnly(SelectionBackend):
    def while_loop(self, goes_on: Callable[..., Any], step: Callable[..., Any], *state: Any) -> Any:
        """A loop leaves the shapes as they are, and on blanks it could take a step for each box."""
        return state


class _Host(NumPy):
    """NumPy, with the default float of another library, and perhaps blind to values."""

    def __init__(self, default_float: Any, is_blind: bool) -> None:
        super().__init__(default_float)
        self.name, self._is_blind = f"{default_float.__name__} {is_blind}", is_blind
        self.array_type = type("HostArray", (np.ndarray,), {"boxops_library": self})

    def route(self, arrays: Sequence[Any], device: Any, capability: Capability) -> Route:
        if self._is_blind and capability.traced:
            return Route("graph", np, _ShapesOnly(np, np, self.stop_gradient, np.float64))
        return super().route(arrays, device, capability)


_HOSTS = {
    (is_double, is_blind): _Host(np.float64 if is_double else np.float32, is_blind)
    for is_double in (False, True)
    for is_blind in (False, True)
}


def host_view(array: Any, is_double: bool, is_blind: bool = False) -> Any:
    """An array that is read as in a library whose default float is float64 or else float32."""
    array = np.asarray(array)
    array = array.astype(np.float32) if array.dtype.kind == "V" else array  # bfloat16 and the like
    return array.view(_HOSTS[is_double, is_blind].array_type)


def blank_result(
    function: Callable[..., Any],
    given: Mapping[str, Any],
    map_arrays: Callable[[Callable[[Any, Any], Any], Any], Any],
    is_double: bool,
    is_blind: bool = False,
) -> Any:
    """Call on blank images, which checks the settings and shows the form of the result.

    `map_arrays(make, value)` puts `make(shape, dtype)` in the place of each array in a value.
    """
    by_image = BY_FUNCTION[function.__name__].image_axes

    def blank(name: str, value: Any) -> Any:
        fill = np.zeros if name in by_image or name == "match" else np.ones
        return map_arrays(lambda *form: host_view(fill(*form), is_double, is_blind), value)

    with np.errstate(all="ignore"):
        return function(**{name: blank(name, value) for name, value in given.items()})
