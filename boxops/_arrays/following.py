"""New arrays that follow the library, the device and the float type of a given one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from .gathering import gather
from .libraries import Library
from .routes import NUMPY_ROUTE, Route


def float_like(name: str, like: Any) -> Any:
    """The NumPy type of the floats that an array is computed in."""
    if type(like) is ndarray and like.dtype == np.float32:
        return np.float32
    library, _, (like,) = gather([name], [like])
    return _float_of(library, like)


def _float_of(library: Library, like: Any) -> Any:
    is_float = library.xp.isdtype(like.dtype, "real floating")
    bits = library.xp.finfo(like.dtype if is_float else library.default_float()).bits
    return np.float64 if bits >= 64 else np.float32


def arrays_like(name: str, like: Any, *values: Any) -> tuple[Route, Sequence[Any]]:
    """The route of `like`, and NumPy `values` as its arrays, in the dtype that it computes in."""
    if type(like) is ndarray:
        dtype = float_like(name, like)
        return NUMPY_ROUTE, [value.astype(dtype, copy=False) for value in values]
    library, device, (like,) = gather([name], [like])
    dtype = _float_of(library, like)
    values = tuple(value.astype(dtype, copy=False) for value in values)
    route = library.route([], device, chooses=False)
    with route.scope():
        return route, [library.from_numpy(route, value, device) for value in values]


def indices_like(name: str, like: Any, indices: Any) -> Any:
    """A NumPy array in the library and on the device of `like`."""
    library, device, _ = gather([name], [like])
    with library.route([], device, chooses=False).scope():
        return library.from_host(indices, device)


def take_rows(value: Any, rows: Any) -> Any:
    """The rows of an array that NumPy indices name, in its own library and on its own device."""
    library, device, (array,) = gather(["the array"], [value])
    with library.route([], device, chooses=False).scope():
        return library.xp.take(array, library.from_host(rows, device), axis=0)
