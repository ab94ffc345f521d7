"""The shape and the dtype that an array argument must have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from boxops._backends.validation import MAX_BOXES, exceeds, finite_boxes, ordered_scores


@dataclass(frozen=True, slots=True, eq=False)
class ArraySpec:
    # "working": the float type that the call computes in. "score": a float type of its own.
    # "stored": a network's output, which keeps its strides and, if quantised, its integers.
    dtype: Literal["working", "score", "id", "mask", "stored"]
    expected: str  # the shape, as error messages show it
    min_axes: int = 0
    max_axes: int = 64
    width: int = 0  # of the last axis, where that is fixed
    max_size: int = 4 * MAX_BOXES
    validate: Callable[[str, Any], None] | None = None  # names a value that backends refuse
    reads_halves: bool = False  # whether the CPU kernels take float16 as it is
    reads_spaced: bool = False  # and rows with gaps between them, as in `table[:, :4]`
    optional: bool = False

    def fits(self, shape: tuple[int, ...]) -> bool:
        return self.min_axes <= len(shape) <= self.max_axes and (
            not self.width or shape[-1] == self.width
        )

    def shaped(self, name: str, array: Any, xp: Any, is_lazy: bool) -> Any:
        """The array if it fits, where `[]` stands for zero rows."""
        shape, empty = array.shape, (0, self.width) if self.width else (0,) * self.min_axes
        if empty and len(shape) == 1 and shape[0] == 0:
            return xp.reshape(array, empty)
        if not self.fits(shape):
            raise shape_error(name, self.expected, shape)
        if exceeds(shape, self.max_size) and not is_lazy:  # limits then hold for each chunk
            count = math.prod(shape) // (self.width or 1)
            raise ValueError(f"{name} has {count:,} rows, and the limit is {MAX_BOXES:,}")
        return array

    def with_width(self, width: int) -> "ArraySpec":
        expected = self.expected.replace(f"{self.width})", f"{width})")
        return replace(
            self, expected=expected, width=width, max_size=width * MAX_BOXES, reads_spaced=False
        )


BOXES = ArraySpec("working", "(..., 4)", min_axes=1, width=4, reads_spaced=True)
BOX_SETS = ArraySpec("working", "(..., N, 4)", min_axes=2, width=4, validate=finite_boxes)
BOX_LIST = replace(BOX_SETS, expected="(N, 4)", max_axes=2)
ANCHORS = replace(BOX_SETS, expected="(A, 4) or (1, A, 4)", max_axes=3)
POINTS = ArraySpec("working", "(..., 2)", min_axes=1, width=2, validate=finite_boxes)
POINT_LIST = replace(POINTS, expected="(N, 2)", min_axes=2, max_axes=2)
NUMBERS = ArraySpec("working", "any", max_size=2**62)
STORED = ArraySpec("stored", "any", max_size=2**62)
OUTPUT = replace(STORED, reads_halves=True)
SCORES = ArraySpec("score", "(N,)", 1, 1, max_size=MAX_BOXES, validate=ordered_scores)
WORKING_SCORES = replace(SCORES, dtype="working")
CLASS_IDS = ArraySpec("id", "(N,)", 1, 1, max_size=MAX_BOXES)
OPTIONAL_IDS = replace(CLASS_IDS, optional=True)
MASKS = ArraySpec("mask", "(N, H, W)", 3, 3, max_size=2**62)


def shape_error(name: str, expected: str, shape: Any, hint: str = "") -> ValueError:
    return ValueError(f"{name} must have shape {expected}, got {tuple(shape)}{hint}")
