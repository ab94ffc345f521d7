"""New arrays that follow the library, the device and the float type of a given one."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from .capabilities import BY_FUNCTION
from .convert import gather, is_compiling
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


def is_symbolic(size: Any) -> bool:
    """Whether a size may be another one each time that a graph runs."""
    if type(size) is int:
        return is_compiling()  # `torch.compile` passes its symbols off as integers
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(size, torch.SymInt | torch.Tensor):
        return isinstance(size, torch.SymInt) or torch.jit.is_tracing()
    return bool(jax and jax.export.is_symbolic_dim(size))


def counting(size: Any, name: str, like: Any, in_graph: bool) -> Any:
    """0, 1, 2 and so on in the widest floats: in NumPy, or in the graph that `like` is part of."""
    if not in_graph:
        return np.arange(size, dtype=float)
    library, device, _ = gather([name], [like if like is not None else np.empty(0)])
    if library.xp is np and type(size) is not int:
        raise TypeError("sizes that vary in a graph need like=, an array of that graph")
    return library.widened(library.arange(size, device))


def run_like(name: str, like: Any, compute: Callable[..., Any], *values: Any) -> Any:
    """`Route.run` where `like` lives, on `values` that are moved there if they are NumPy's."""
    if like is None or type(like) is ndarray:
        return compute(NUMPY_ROUTE, *values)
    library, device, _ = gather([name], [like])

    def on_device(route: Route) -> Any:
        moved = [
            library.from_numpy(route, x, device) if isinstance(x, ndarray) else x for x in values
        ]
        return compute(route, *moved)

    return library.route([], device, _GENERATOR).run(on_device)


def take_rows(value: Any, rows: Any) -> Any:
    """The rows of an array that NumPy indices name, in its own library and on its own device."""
    library, device, (array,) = gather(["the array"], [value])
    with library.route([], device, _GENERATOR).in_scope():
        return library.xp.take(array, library.from_host(rows, device), axis=0)
