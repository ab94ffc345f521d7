"""The one door: classify, convert and check arrays, choose a backend, and wrap its results."""

from .door import Door, are_plain_candidates, arrays_like, host_copy, require_company, take_rows
from .libraries import NUMPY_ROUTE, Route, outside_graphs
from .roles import (
    ANCHORS,
    BOX_LIST,
    BOX_SETS,
    BOXES,
    CLASS_IDS,
    MASKS,
    NUMBERS,
    POINTS,
    SCORES,
    STORED,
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
    "MASKS",
    "NUMBERS",
    "NUMPY_ROUTE",
    "POINTS",
    "SCORES",
    "STORED",
    "Array",
    "ArrayLike",
    "Door",
    "Route",
    "are_plain_candidates",
    "arrays_like",
    "host_copy",
    "outside_graphs",
    "require_company",
    "shape_error",
    "take_rows",
]
