"""Turns a call's array arguments into what a backend takes."""

import math
import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy import ndarray

from .._formulas.formats import FORMATS
from .._formulas.rotation import ROTATED_FORMATS
from . import dtypes
from .libraries import (
    NUMPY,
    NUMPY_ROUTE,
    CompilingTorch,
    Library,
    Route,
    Torch,
    is_compiling,
    library_of,
)
from .roles import MAX_BOXES, Role, shape_error

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Door:
    """The array parameters of a function, by name and in order.

    A function that `chooses` needs the values, so its arrays never take the array API backend.
    Without `cuda` kernels, arrays on a GPU take that backend, or go to the host for choosing.
    Dask arrays are computed for choosing, unless the function has a `lazy` form.
    """

    def __init__(
        self,
        roles: dict[str, Role],
        *,
        chooses: bool = False,
        cuda: bool = True,
        lazy: bool = False,
    ) -> None:
        self.names, self._roles = list(roles), tuple(roles.values())
        self._chooses, self._cuda, self._lazy = chooses, cuda, lazy

    def by_format(self) -> dict[str, "Door"]:
        """The door for each format that the boxes may come in."""
        doors = dict.fromkeys(FORMATS, self)
        for fmt, width in ROTATED_FORMATS.items():
            roles = (role.with_width(width) if role.width else role for role in self._roles)
            doors[fmt] = Door(
                dict(zip(self.names, roles, strict=True)),
                chooses=self._chooses,
                cuda=False,
                lazy=self._lazy,
            )
        return doors

    def enter(self, *values: Any) -> tuple[Route, Sequence[Any]]:
        """Check the arguments, and return the call's route and the arrays for its backend."""
        if type(values[0]) is ndarray:
            if arrays := self._usual(values, np.float64):
                return NUMPY_ROUTE, arrays
        elif not is_compiling() and type(torch := library_of(values[0])) is Torch:  # noqa: SIM102
            if arrays := self._usual(torch.plain_views(values, self._chooses), torch.host_float()):
                return torch.cpu_route, arrays

        library, device, arrays = _gather(self.names, values, self._chooses)
        for place, (name, role) in enumerate(zip(self.names, self._roles, strict=True)):
            arrays[place] = _shaped(name, role, arrays[place], library.is_lazy)
        own = [array for array in arrays if not isinstance(array, ndarray)]
        if self._lazy and library.is_lazy:
            route = library.route(own, device, chooses=False)
        elif self._cuda:
            route = library.route(own, device, self._chooses)
        elif self._chooses:
            route = library.host_route(device)
        else:
            route = library.route_without_cuda(own, device)
        arrays = [
            array
            if isinstance(array, ndarray)
            else library.to_backend(route, name, array, self._chooses)
            for name, array in zip(self.names, arrays, strict=True)
        ]
        with route.scope():
            return dtypes.settle(library, device, route, self.names, self._roles, arrays)

    def _usual(self, values: Sequence[Any], default_float: Any) -> list[Any]:
        """The short way in, for NumPy arrays of the right shapes. Others give []."""
        given = []
        for value, role in zip(values, self._roles):  # noqa: B905 (the keyword costs 100 ns)
            if not (
                type(value) is ndarray
                and role.min_axes <= value.ndim <= role.max_axes
                and (not role.width or value.shape[-1] == role.width)
                and value.size <= role.max_size
            ):
                return []
            given.append(value.dtype)
        arrays, plans = [], given and dtypes.plans(self._roles, default_float, *given)
        for value, (dtype, strided, spaced, may_round) in zip(values, plans):  # noqa: B905
            if value.dtype is dtype and (
                (flags := value.flags).carray
                or (
                    flags.aligned
                    and (strided or (spaced and value.strides[-1:] == (dtype.itemsize,)))
                )
            ):
                arrays.append(value)
            elif not value.size:  # which does not widen its company
                return []
            elif may_round:
                value, bound = NUMPY_ROUTE.backend.converted(value, dtype)
                if bound >= dtypes.EXACT_IN_FLOAT32:
                    return []
                arrays.append(value)
            else:
                arrays.append(dtypes.plain(value, dtype))
        return arrays


def _gather(
    names: Sequence[str], values: Sequence[Any], chooses: bool = False
) -> tuple[Library, Any, list[Any]]:
    """The call's library and device, and its arguments as arrays of that library or NumPy."""
    leader, device, leader_name, arrays = None, None, "", []
    compiling = CompilingTorch() if not chooses and is_compiling() else None
    for name, value in zip(names, values, strict=True):
        if compiling and isinstance(value, sys.modules["torch"].Tensor):
            library: Library | None = compiling
        else:
            library, value = _as_array(name, value)
        arrays.append(value)
        if library is None:
            continue
        if leader is not None and {leader.name, library.name} == {"numpy", "dask"}:
            leader = library if library.is_lazy else leader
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


def are_plain_candidates(boxes: Any, scores: Any) -> bool:
    """A door's check of NMS input, spelt out: the loop there takes longer than NMS of ten boxes."""
    return (
        type(boxes) is ndarray
        and type(scores) is ndarray
        and (boxes.dtype is _FLOAT32 or boxes.dtype is _FLOAT64)
        and (scores.dtype is _FLOAT32 or scores.dtype is _FLOAT64)
        and scores.ndim == 1
        and boxes.shape == (len(scores), 4)
        and len(scores) <= MAX_BOXES
        and boxes.flags.carray
        and scores.flags.carray
    )


def _as_array(name: str, value: Any) -> tuple[Library | None, Any]:
    library = library_of(value)
    if library is NUMPY and type(value) is not ndarray:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array; fill or drop its masked entries first")
        return library, np.asarray(value)
    if library is not None:
        return library, value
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
    library, device, rows = _gather([f"{name}[{i}]" for i in range(len(items))], items)
    if len({tuple(row.shape) for row in rows}) > 1:
        raise dtypes.ragged_error(name)
    if library is NUMPY:
        return library, np.array(rows)
    rows = [
        library.from_host(np.asarray(row), device) if isinstance(row, ndarray) else row
        for row in rows
    ]
    return library, library.xp.stack(rows)


def _shaped(name: str, role: Role, array: Any, is_lazy: bool) -> Any:
    shape = array.shape
    if role.empty and len(shape) == 1 and shape[0] == 0:
        return (library_of(array) or NUMPY).xp.reshape(array, role.empty)
    if not role.min_axes <= len(shape) <= role.max_axes or (role.width and shape[-1] != role.width):
        raise shape_error(name, role.expected, shape)
    if math.prod(shape) > role.max_size and not is_lazy:  # limits then hold for each chunk
        count = math.prod(shape) // (role.width or 1)
        raise ValueError(f"{name} has {count:,} rows, and the limit is {MAX_BOXES:,}")
    return array


def float_like(name: str, like: Any) -> Any:
    """The NumPy type of the floats that an array is computed in."""
    if type(like) is ndarray and like.dtype is _FLOAT32:
        return _FLOAT32
    library, _, (like,) = _gather([name], [like])
    is_float = library.xp.isdtype(like.dtype, "real floating")
    bits = library.xp.finfo(like.dtype if is_float else library.default_float()).bits
    return np.float64 if bits >= 64 else np.float32


def arrays_like(name: str, like: Any, *values: Any) -> tuple[Route, Sequence[Any]]:
    """The route of `like`, and NumPy `values` as its arrays, in the dtype that it computes in."""
    dtype = float_like(name, like)
    values = tuple(value.astype(dtype, copy=False) for value in values)
    if type(like) is ndarray:
        return NUMPY_ROUTE, values
    library, device, _ = _gather([name], [like])
    route = library.route([], device, chooses=False)
    with route.scope():
        return route, [library.from_numpy(route, value, device) for value in values]


def indices_like(name: str, like: Any, indices: Any) -> Any:
    """A NumPy array in the library and on the device of `like`."""
    library, device, _ = _gather([name], [like])
    with library.route([], device, chooses=False).scope():
        return library.from_host(indices, device)


def take_rows(value: Any, rows: Any) -> Any:
    """The rows of an array that NumPy indices name, in its own library and on its own device."""
    library, device, (array,) = _gather(["the array"], [value])
    with library.route([], device, chooses=False).scope():
        return library.xp.take(array, library.from_host(rows, device), axis=0)


def require_company(**arrays: Any) -> None:
    """Refuse arrays of two libraries or on two devices, where they do not pass through one door."""
    _gather(list(arrays), list(arrays.values()), chooses=True)


def host_copy(name: str, value: Any) -> Any:
    """Any array or list as a NumPy array, for drawing and for settings."""
    library, array = _as_array(name, value)
    return (library or NUMPY).to_host(name, array)
