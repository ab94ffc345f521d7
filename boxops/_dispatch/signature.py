"""Turns a call's array arguments into what a backend takes, and its result into the caller's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy import ndarray

from boxops._backends import validation
from boxops._formulas.rotation import ROTATED_FORMATS

from . import checks, dtypes
from .capabilities import BY_FUNCTION
from .convert import gather, host_copy, is_compiling, library_of
from .route import NUMPY_ROUTE, Route
from .specs import ArraySpec


class Signature:
    """The array parameters of the public function named `function`, in order.

    With `same_length`, each must have as many rows as the first.
    """

    def __init__(
        self, function: str, specs: dict[str, ArraySpec], *, same_length: bool = False
    ) -> None:
        self.capability, self._same_length = BY_FUNCTION[function], same_length
        self.names, self._specs = list(specs), tuple(specs.values())
        self._rotated = {}
        if "cxcywhr" in self.capability.formats and self._specs[0].width == 4:
            for fmt, width in ROTATED_FORMATS.items():
                wider = {k: s.with_width(width) if s.width else s for k, s in specs.items()}
                self._rotated[fmt] = Signature(function, wider, same_length=same_length)
                self._rotated[fmt].capability = replace(self.capability, cuda=False)

    def without_dask(self) -> "Signature":
        """Make this a signature for which Dask arrays are computed first."""
        for each in self, *self._rotated.values():
            each.capability = replace(each.capability, lazy=False)
        return self

    def in_format(self, fmt: Any, name: str = "fmt") -> "Signature":
        """The signature for boxes of a format, which the function must take."""
        if type(fmt) is not str or fmt not in self.capability.formats:
            checks.choice(name, fmt, self.capability.formats)
        return self._rotated.get(fmt, self)

    def run(self, compute: Callable[..., Any], *values: Any) -> Any:
        """Call `compute(route, *arrays)`, and return its arrays in the caller's library.

        `compute` passes on a backend's None, for which this raises an error that names the value.
        """
        route, arrays = NUMPY_ROUTE, None
        if type(values[0]) is ndarray:
            arrays = self._by_plan(values, np.float64)
        elif not is_compiling() and (library := library_of(values[0])):  # noqa: SIM102
            if views := library.numpy_views(values, self.capability.needs_values):
                route, arrays = views[0], self._by_plan(views[1], views[2])
        if not arrays:
            route, arrays = self._converted(values)
        if self._same_length:
            checks.same_length(self.names, arrays)
        result = compute(route, *arrays) if route is NUMPY_ROUTE else route.run(compute, arrays)
        if result is None:
            raise_invalid(*self.suspects(arrays))
        return result

    def suspects(self, arrays: Sequence[Any]) -> list[tuple[Any, str, Any]]:
        named = zip(self._specs, self.names, arrays, strict=True)
        return [(spec.validate, name, array) for spec, name, array in named if spec.validate]

    def _converted(self, values: Sequence[Any]) -> tuple[Route, list[Any]]:
        names, specs = self.names, self._specs
        if type(None) in map(type, values):
            places = [
                at for at, spec in enumerate(specs) if values[at] is not None or not spec.optional
            ]
            names, specs = [names[at] for at in places], tuple(specs[at] for at in places)
            values = [values[at] for at in places]
        library, device, arrays = gather(names, values)
        for place, (name, spec, array) in enumerate(zip(names, specs, arrays, strict=True)):
            xp = np if isinstance(array, ndarray) else library.xp
            arrays[place] = spec.shaped(name, array, xp, library.name == "dask")
        own = [array for array in arrays if not isinstance(array, ndarray)]
        route = library.route(own, device, self.capability)
        for place, array in enumerate(arrays):
            if not isinstance(array, ndarray):
                arrays[place] = library.to_backend(route, names[place], array, self.capability)
        with route.in_scope():
            route, arrays = dtypes.promote(library, device, route, names, specs, arrays)
        if names is not self.names:
            arrays = list(map(dict(zip(names, arrays, strict=True)).get, self.names))
        return route, arrays

    def _by_plan(self, values: Sequence[Any], default_float: Any) -> Sequence[Any] | None:
        """For NumPy arrays that fit, repeat what `_converted` does to arrays of their dtypes."""
        given, contiguous = [], True
        for value, spec in zip(values, self._specs):  # noqa: B905 (the keyword costs 100 ns)
            if type(value) is ndarray and value.size <= spec.max_size and spec.fits(value.shape):
                given.append(value.dtype)
                contiguous = contiguous and value.flags.carray
            elif value is None and spec.optional:
                given.append(None)
            else:
                return None
        keeps_dtypes, plans = dtypes.plans(self._specs, default_float, *given)
        if keeps_dtypes and contiguous:
            return values
        arrays = []
        for value, (dtype, strided, spaced, may_round) in zip(values, plans):  # noqa: B905
            if value is None or (
                value.dtype is dtype
                and (flags := value.flags).aligned
                and (
                    flags.c_contiguous
                    or strided
                    or (spaced and value.strides[-1] == dtype.itemsize)
                )
            ):
                arrays.append(value)
            elif not value.size:  # an empty array may not affect dtype promotion
                return None
            elif may_round:
                value, bound = NUMPY_ROUTE.backend.converted(value, dtype)
                if bound >= dtypes.EXACT_IN_FLOAT32:
                    return None
                arrays.append(value)
            else:
                arrays.append(dtypes.plain(value, dtype))
        return arrays


def raise_invalid(*suspects: tuple[Callable[[str, Any], None], str, Any]) -> NoReturn:
    """Say why a backend returned None, from checks of `validation` with their names and arrays."""
    copies = [(check, name, host_copy(name, array)) for check, name, array in suspects]
    for check, name, array in copies:
        check(name, array)
    boxes = [(name, array) for check, name, array in copies if check != validation.ordered_scores]
    name, array = max(boxes, key=lambda each: abs(each[1]).max(initial=0), default=("", None))
    if array is not None:  # in another format, smaller numbers add up to a corner past the limit
        validation.not_too_large(name, array, validation.coordinate_limit(array.dtype) / 4)
    raise ValueError(
        "an argument held a bad value that is gone now; did it change during the call?"
    )
