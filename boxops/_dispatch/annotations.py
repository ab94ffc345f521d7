"""The types in public signatures."""

from collections.abc import Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, Never, Protocol, TypeAlias, TypeVar

import numpy as np


class _StandardArray(Protocol):
    def __dlpack_device__(self) -> tuple[Enum, int]: ...  # NumPy's gives no Enum


class _JaxArray(Protocol):
    def block_until_ready(self) -> Any: ...


class _DaskArray(Protocol):
    def __dask_graph__(self) -> Any: ...


class _Table(Protocol):
    def to_numpy(self) -> Any: ...


if TYPE_CHECKING:
    import typing_extensions

    # A NumPy array of known dtype misses the bound, so that like a list it gives the default. Its
    # own type would claim that results, such as indices, have that dtype too.
    _Bound: TypeAlias = _StandardArray | _JaxArray | _DaskArray | np.ndarray[Any, np.dtype[Never]]
    ArrayT = typing_extensions.TypeVar("ArrayT", bound=_Bound, default=np.ndarray[Any, Any])
else:
    ArrayT = TypeVar("ArrayT")

ArrayLike: TypeAlias = ArrayT | np.ndarray[Any, Any] | Sequence[Any] | _Table
Array: TypeAlias = Any  # inside a call: an array of the backend
Size: TypeAlias = int | ArrayLike[Any]  # (height, width), or the side of a square

UprightFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh", "yxyx"]
Format: TypeAlias = UprightFormat | Literal["cxcywhr", "xywhr", "xyxyxyxy"]
