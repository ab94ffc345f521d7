"""Turns a call's array arguments into what a backend takes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from .._formulas.formats import FORMATS
from .._formulas.rotation import ROTATED_FORMATS
from . import dtypes
from .gathering import gather
from .libraries import NUMPY
from .lookup import library_of
from .roles import MAX_BOXES, Role, shape_error
from .routes import NUMPY_ROUTE, Route
from .tensors import Torch, is_compiling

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

        library, device, arrays = gather(self.names, values, self._chooses)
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
