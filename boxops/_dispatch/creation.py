"""New arrays that follow the library, the device and the float type of a given one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from .capabilities import BY_FUNCTION
from .convert import gather
from .route import NUMPY_ROUTE, Route

_GENERATOR = BY_FUNCTION["grid_anchors"]


def float_like(name: str, like: Any) -> Any:
    """The NumPy type of the floats that an array is computed in; float32 for None."""
    if like is None or (type(like) is ndarray and like.dtype == np.float32):
        return np.float32
    library, _, (like,) = gather([name], [like])
    is_float = library.xp.isdtype(like.dtype, "real floating")
    bits = library.xp.finfo(like.dtype if is_float else library.default_float()).bits
    return np.float64 if bits >= 64 else np.float32


def run_like(name: str, like: Any, compute: Callable[..., Any], *values: Any) -> Any:
    """`Route.run` where `like` lives, on NumPy `values` that are moved there."""
    if like is None or type(like) is ndarray:
        return compute(NUMPY_ROUTE, *values)
    library, device, _ = gather([name], [like])

    def on_device(route: Route) -> Any:
        return compute(route, *[library.from_numpy(route, value, device) for value in values])

    return library.route([], device, _GENERATOR).run(on_device)


def take_rows(value: Any, rows: Any) -> Any:
    """The rows of an array that NumPy indices name, in its own library and on its own device."""
    library, device, (array,) = gather(["the array"], [value])
    with library.route([], device, _GENERATOR).in_scope():
        return library.xp.take(array, library.from_host(rows, device), axis=0)
