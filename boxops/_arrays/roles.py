"""What an array argument stands for, which settles its shape and its dtype."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

Array: TypeAlias = Any  # of NumPy, torch, CuPy or another array API library
ArrayLike: TypeAlias = Any  # an array, or a list, tuple or DataFrame of numbers

MAX_BOXES = 2**31 - 1


@dataclass(frozen=True, slots=True, eq=False)
class Role:
    # "working": the float type that the call computes in. "score": a float type of its own.
    # "stored": a network's output, which keeps its strides and, if quantised, its integers.
    dtype: Literal["working", "score", "id", "mask", "stored"]
    expected: str  # the shape, as error messages show it
    min_axes: int = 0
    max_axes: int = 64
    width: int = 0  # of the last axis, where that is fixed
    max_size: int = 4 * MAX_BOXES
    reads_halves: bool = False  # whether the CPU kernels take float16 as it is
    reads_spaced: bool = False  # and rows with gaps between them, as in `table[:, :4]`

    @property
    def empty(self) -> tuple[int, ...]:
        """The shape that `[]` stands for, if not its own."""
        return (0, self.width) if self.width else (0,) * self.min_axes

    @functools.cache  # noqa: B019 (roles last as long as the process)
    def with_width(self, width: int) -> "Role":
        expected = self.expected.replace(f"{self.width})", f"{width})")
        return replace(
            self, expected=expected, width=width, max_size=width * MAX_BOXES, reads_spaced=False
        )


BOXES = Role("working", "(..., 4)", min_axes=1, width=4, reads_spaced=True)
BOX_SETS = Role("working", "(..., N, 4)", min_axes=2, width=4)
BOX_LIST = Role("working", "(N, 4)", 2, 2, width=4)
ANCHORS = Role("working", "(A, 4) or (1, A, 4)", 2, 3, width=4)
POINTS = Role("working", "(..., 2)", min_axes=1, width=2)
NUMBERS = Role("working", "any", max_size=2**62)
STORED = Role("stored", "any", max_size=2**62)
OUTPUT = replace(STORED, reads_halves=True)
SCORES = Role("score", "(N,)", 1, 1, max_size=MAX_BOXES)
CLASS_IDS = Role("id", "(N,)", 1, 1, max_size=MAX_BOXES)
MASKS = Role("mask", "(N, H, W)", 3, 3, max_size=2**62)


def shape_error(name: str, expected: str, shape: Any, hint: str = "") -> ValueError:
    return ValueError(f"{name} must have shape {expected}, got {tuple(shape)}{hint}")
