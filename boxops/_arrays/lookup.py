"""Which library a value belongs to."""

from typing import Any

import numpy as np

from .libraries import NUMPY, CuPy, Dask, Jax, Library
from .tensors import Torch

_by_type: dict[type, Library | None] = {}
_by_name: dict[str, Library] = {"numpy": NUMPY}


def library_of(value: Any) -> Library | None:
    """None for a list, a DataFrame or anything else that takes on the library of its company."""
    kind = type(value)
    if kind not in _by_type:
        library = _classify(value)
        _by_type[kind] = library and _by_name.setdefault(library.name, library)
    return _by_type[kind]


def _classify(value: Any) -> Library | None:
    import array_api_compat as compat

    if isinstance(value, np.ndarray):
        return NUMPY
    if compat.is_torch_array(value):
        return Torch()
    if isinstance(value, np.generic) or not compat.is_array_api_obj(value):
        return None
    xp = compat.array_namespace(value)
    if compat.is_cupy_namespace(xp):
        return CuPy("cupy", xp)
    if compat.is_dask_namespace(xp):
        return Dask("dask", xp)
    if compat.is_jax_namespace(xp):
        return Jax("jax", xp)
    return Library(xp.__name__.removeprefix("array_api_compat.").partition(".")[0], xp)
