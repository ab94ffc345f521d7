"""The one door: classify, convert and check arrays, choose a backend, and wrap its results."""

from .door import Door, arrays_like, host_copy
from .libraries import Route
from .roles import (
    ANCHORS,
    BOX_LIST,
    BOX_SETS,
    BOXES,
    CLASS_IDS,
    LABELS,
    MASKS,
    NUMBERS,
    SCORES,
    Array,
    ArrayLike,
    shape_error,
)

__all__ = [
    "ANCHORS",
    "BOXES",
    "BOX_LIST",
    "BOX_SETS",
    "CLASS_IDS",
    "LABELS",
    "MASKS",
    "NUMBERS",
    "SCORES",
    "Array",
    "ArrayLike",
    "Door",
    "Route",
    "arrays_like",
    "host_copy",
    "shape_error",
]
