"""The one door: classify, convert and check arrays, choose a backend, and wrap its results."""

from .calls import outside_graphs, over_images
from .door import Door, are_plain_candidates
from .following import arrays_like, float_like, indices_like, take_rows
from .gathering import host_copy, require_company
from .roles import (
    ANCHORS,
    BOX_LIST,
    BOX_SETS,
    BOXES,
    CLASS_IDS,
    MASKS,
    NUMBERS,
    OUTPUT,
    POINTS,
    SCORES,
    STORED,
    Array,
    ArrayLike,
    shape_error,
)
from .routes import NUMPY_ROUTE, Route

__all__ = [
    "ANCHORS",
    "BOXES",
    "BOX_LIST",
    "BOX_SETS",
    "CLASS_IDS",
    "MASKS",
    "NUMBERS",
    "NUMPY_ROUTE",
    "OUTPUT",
    "POINTS",
    "SCORES",
    "STORED",
    "Array",
    "ArrayLike",
    "Door",
    "Route",
    "are_plain_candidates",
    "arrays_like",
    "float_like",
    "host_copy",
    "indices_like",
    "outside_graphs",
    "over_images",
    "require_company",
    "shape_error",
    "take_rows",
]
