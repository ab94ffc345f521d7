"""The library and the device that a call's arguments share, and those arguments as arrays."""

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy import ndarray

from . import dtypes
from .libraries import NUMPY, CuPy, Dask, Library, Unsupported

_by_type: dict[type, Library | None] = {}
_by_name: dict[str, Library] = {"numpy": NUMPY}


def is_compiling() -> bool:
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and compiler.is_compiling()


def library_of(value: Any) -> Library | None:
    """None for a list, a DataFrame or anything else that takes on the other arguments' library."""
    kind = type(value)
    if kind not in _by_type:
        library = _classify(value)
        _by_type[kind] = library and _by_name.setdefault(library.name, library)
    return _by_type[kind]


def _classify(value: Any) -> Library | None:
    if isinstance(value, ndarray):
        return getattr(type(value), "boxops_library", NUMPY)
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        from .torch import TORCH

        return TORCH
    import array_api_compat as compat

    if isinstance(value, np.generic) or not compat.is_array_api_obj(value):
        kind = type(value)
        package = kind.__module__.partition(".")[0]
        is_tensor = package in ("tensorflow", "keras") and hasattr(kind, "dtype")
        if is_tensor or hasattr(kind, "numpy") or hasattr(kind, "asnumpy"):
            return Unsupported(package)
        return None
    xp = compat.array_namespace(value)
    name = xp.__name__.removeprefix("array_api_compat.").partition(".")[0]
    if name == "jax":
        from .jax import JAX

        return JAX
    return {"cupy": CuPy, "dask": Dask}.get(name, Library)(name, xp)


def gather(names: Sequence[str], values: Sequence[Any]) -> tuple[Library, Any, list[Any]]:
    """The call's library and device, and its arguments as arrays of that library or NumPy."""
    leader, device, leader_name, arrays = None, None, "", []
    compiling = is_compiling()
    for name, value in zip(names, values, strict=True):
        if compiling and isinstance(value, sys.modules["torch"].Tensor):
            library = _classify(value)  # `torch.compile` cannot follow the cache
        else:
            library, value = _as_array(name, value)
        arrays.append(value)
        if library is None:
            continue
        if isinstance(library, Unsupported):
            raise library.error(name)
        if leader is not None and {leader.name, library.name} == {"numpy", "dask"}:
            leader = library if library.name == "dask" else leader
        elif leader is not None and library is not leader:
            raise TypeError(
                f"{leader_name} is a {leader.name} array and {name} is a {library.name} "
                "array; convert one of them"
            )
        own_device = library.device(value)
        if device is None:
            leader, device, leader_name = library, own_device, name
        elif own_device is not None and own_device != device:
            raise TypeError(
                f"{leader_name} is on {device} and {name} is on {own_device}; move one of them"
            )
    return leader or NUMPY, device, arrays


def host_copy(name: str, value: Any) -> Any:
    """Any array or list as a NumPy array, for drawing and for settings."""
    library, array = _as_array(name, value)
    return (library or NUMPY).to_host(name, array)


def column_items(name: str, value: Any) -> Any:
    """A table's column of lists, which may differ in length, as a list. Other values stay."""
    if isinstance(value, list | tuple) or library_of(value) not in (None, NUMPY):
        return value
    array = np.asanyarray(value)
    return dtypes.unpacked(name, array) if array.dtype.kind == "O" and array.ndim == 1 else value


def _as_array(name: str, value: Any) -> tuple[Library | None, Any]:
    library = library_of(value)
    if library is NUMPY and type(value) is not ndarray:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array; fill or drop its masked entries first")
        value = np.asarray(value)
    if library is NUMPY and value.dtype.kind == "O":
        return library, dtypes.from_objects(name, value)
    if library is not None:
        return library, library.readable(name, value)
    if isinstance(value, list | tuple) and _holds_arrays(value):
        return _stacked(name, value)
    return None, dtypes.from_listed(name, value)


def _holds_arrays(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items))
    while kinds and kinds <= {list, tuple}:
        items = list(chain.from_iterable(items))
        kinds = set(map(type, items))
    return not kinds <= {int, float} and any(
        _holds_arrays(item) if isinstance(item, list | tuple) else library_of(item)
        for item in items
    )


def _stacked(name: str, items: Sequence[Any]) -> tuple[Library, Any]:
    """A list with arrays in it, such as rows or single coordinates, as one array of theirs."""
    library, device, rows = gather([f"{name}[{i}]" for i in range(len(items))], items)
    if len({tuple(row.shape) for row in rows}) > 1:
        raise dtypes.ragged_error(name)
    if library is NUMPY:
        return library, np.array(rows)
    rows = [
        library.from_host(np.asarray(row), device) if isinstance(row, ndarray) else row
        for row in rows
    ]
    with library.scope(device):
        return library, library.xp.stack(rows)
