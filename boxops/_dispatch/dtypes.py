"""The dtype rules, and the memory layout that kernels need."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .libraries import Library, NumPy
from .route import NUMPY_ROUTE, Route
from .specs import ArraySpec

EXACT_IN_FLOAT32 = 2**24
FEW_NUMBERS = 256  # which NumPy copies in less time than it takes to call a kernel


class Listed(np.ndarray[Any, Any]):
    """Marks numbers that came with no dtype of their own, as in a list."""


def ragged_error(name: str) -> ValueError:
    return ValueError(f"{name} must be rectangular, but its rows differ in length")


def from_listed(name: str, value: Any) -> Any:
    """A list, a DataFrame or the like as a NumPy array."""
    array = _rectangular(name, value)
    if array.dtype.kind == "O":
        array = from_objects(name, array)
    return array.view(Listed) if isinstance(value, list | tuple | int | float) else array


def _rectangular(name: str, value: Any) -> Any:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ragged_error(name) from error


def from_objects(name: str, array: Any) -> Any:
    """An array of numbers as objects, or a table's column of lists, as a plain array."""
    plain = _rectangular(name, unpacked(name, array))
    if plain.dtype.kind == "O":  # something odd inside a list
        unpacked(name, plain)
    return plain


def unpacked(name: str, array: Any) -> Any:
    """Nested lists in place of arrays of objects, which must hold numbers, lists or arrays."""
    if not isinstance(array, np.ndarray) or array.dtype.kind != "O":
        return array
    kinds = set(map(type, array.flat))
    for kind in kinds:
        if not issubclass(kind, numbers.Real | list | tuple | np.ndarray):
            raise TypeError(f"{name} must hold real numbers, got {kind.__name__}")
    if np.ndarray in kinds and array.ndim:
        return [unpacked(name, item) for item in array]
    return array.tolist()


def _kind(xp: Any, name: str, spec: ArraySpec, array: Any) -> str:
    """NumPy's letter for the kind of number: "b", "i" (signed or not) or "f"."""
    if isinstance(array, np.ndarray):
        kind = array.dtype.kind.replace("u", "i")
    elif xp.isdtype(array.dtype, "real floating"):
        kind = "f"
    elif xp.isdtype(array.dtype, "integral"):
        kind = "i"
    else:
        kind = "b" if array.dtype == xp.bool else "c"
    if kind in "fi" or (kind == "b" and spec.dtype in ("id", "mask")):
        return kind
    what = "text" if kind in "SUT" else f"dtype {array.dtype}"
    raise TypeError(f"{name} must hold real numbers, got {what}")


def _is_double(xp: Any, array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.itemsize > 4
    return bool(array.dtype == xp.float64)


def promote(
    library: Library,
    device: Any,
    route: Route,
    names: Sequence[str],
    specs: Sequence[ArraySpec],
    arrays: list[Any],
) -> tuple[Route, list[Any]]:
    """Give each array the dtype of its spec, in the namespace of the route."""
    xp, kinds = route.xp, []
    double = large = False
    for name, spec, array in zip(names, specs, arrays, strict=True):
        kinds.append(kind := _kind(xp, name, spec, array))
        if spec.dtype != "working" or double:
            continue
        if kind == "f" and not isinstance(array, Listed):
            double = _is_double(xp, array)
        elif library.default_float() == library.xp.float64:
            # Neither [] nor a plain number affects dtype promotion.
            is_weak = 0 in array.shape or (isinstance(array, Listed) and not array.ndim)
            double = not is_weak or len(arrays) == 1
        elif (
            kind == "i"
            and route.kind in ("cpu", "cuda")
            and array.itemsize > 2
            and 0 not in array.shape
        ):
            large = large or _is_large(np if isinstance(array, np.ndarray) else xp, array)
    if large and not double:
        route = _narrowing(route)

    promoted = []
    for name, spec, kind, array in zip(names, specs, kinds, arrays, strict=True):
        if spec.dtype == "id":
            is_checked = kind == "f" and route.kind != "graph"
            array, dtype = _whole(xp, name, array) if is_checked else array, xp.int64
        elif spec.dtype == "mask":
            array, dtype = array if kind == "b" else array != 0, xp.bool
        elif spec.dtype == "stored" and kind == "i" and not isinstance(array, Listed):
            dtype = array.dtype.newbyteorder("=") if xp is np else array.dtype
        elif spec.dtype in ("score", "stored"):
            dtype = xp.float64 if kind == "i" or _is_double(xp, array) else xp.float32
        else:
            dtype = xp.float64 if double or large else xp.float32
        if xp is np:
            as_it_is = spec.dtype == "stored" and array.dtype == dtype and array.flags.aligned
            promoted.append(np.asarray(array) if as_it_is else plain(array, dtype))
            continue
        if isinstance(array, np.ndarray):
            # Cast on the host, as the library may lack this dtype or narrow it by wrapping.
            host = {"id": "i8", "mask": "?"}.get(spec.dtype, "f4" if dtype == xp.float32 else "f8")
            array = library.from_numpy(route, np.require(array, host, ["C", "A", "E"]), device)
        promoted.append(xp.astype(array, library.available(dtype), copy=False))
    return route, promoted


class Plan(NamedTuple):
    """What `promote` does to a NumPy array of one dtype."""

    dtype: Any
    stays_strided: bool
    stays_spaced: bool
    may_round: bool  # integers on their way to float32


@functools.lru_cache(1024)
def plans(specs: tuple[ArraySpec, ...], default_float: Any, *given: Any) -> tuple[bool, list[Plan]]:
    """Whether all dtypes stay, and a plan for each: none if the outcome depends on the values."""
    pairs = list(zip(specs, given, strict=True))
    present = [(spec, own) for spec, own in pairs if own is not None]
    kinds = {"id": "iub", "mask": "b"}
    if not all(dtype.kind in kinds.get(spec.dtype, "iuf") for spec, dtype in present):
        return False, []
    samples = {(spec, own): np.ones(1, own) for spec, own in present}
    names, specs = [""] * len(samples), tuple(spec for spec, _ in samples)
    _, promoted = promote(
        NumPy(default_float), "cpu", NUMPY_ROUTE, names, specs, [*samples.values()]
    )
    found = {}
    for (spec, own), sample in zip(samples, promoted, strict=True):
        dtype = own if spec.reads_halves and own == np.float16 else sample.dtype
        may_round = own.kind in "iu" and own.itemsize > 2 and dtype == np.float32
        found[spec, own] = Plan(dtype, spec.dtype == "stored", spec.reads_spaced, may_round)
    keeps_dtypes = all(plan.dtype == own for (_, own), plan in found.items())
    return keeps_dtypes, [found.get(pair, Plan(None, False, False, False)) for pair in pairs]


def _is_large(xp: Any, integers: Any) -> bool:
    return bool(xp.max(xp.abs(xp.astype(integers, xp.float64))) > EXACT_IN_FLOAT32)


def _narrowing(route: Route) -> Route:
    """For integers too large for float32: compute in float64, and round only the result."""

    def restore(result: Any) -> Any:
        result = (
            route.xp.astype(result, route.xp.float32)
            if result.dtype == route.xp.float64
            else result
        )
        return route.restore(result) if route.restore else result

    return Route(route.kind, route.xp, route.backend, restore, route.scope)


def _whole(xp: Any, name: str, ids: Any) -> Any:
    xp = np if isinstance(ids, np.ndarray) else xp
    bad = ~((ids == xp.floor(ids)) & (xp.abs(xp.astype(ids, xp.float64, copy=False)) < 2.0**63))
    any_bad = xp.any(bad)
    if any_bad.compute() if hasattr(any_bad, "compute") else any_bad:  # Dask may lack `bool`
        row = int(xp.nonzero(bad)[0][0])
        raise ValueError(f"{name} must be whole numbers, but {name}[{row}] is {float(ids[row])}")
    return ids


def plain(array: Any, dtype: Any) -> Any:
    """Native, aligned and C-contiguous, with a copy only if needed."""
    if array.size > FEW_NUMBERS and (array.dtype != dtype or not array.flags.c_contiguous):
        dtype = np.dtype(dtype)
        if dtype.char in "fd":
            return NUMPY_ROUTE.backend.converted(np.asarray(array), dtype)[0]
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()
