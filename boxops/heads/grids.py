"""The cells of a feature pyramid, which dense heads decode from."""

import functools
from typing import Any

import numpy as np

from boxops._dispatch import checks
from boxops._dispatch.annotations import UprightFormat
from boxops.anchors.grids import grid_anchors
from boxops.boxes.formats import box_convert

from .outputs import Output

USUAL_STRIDES, FIVE_STRIDES = (8, 16, 32), (8, 16, 32, 64, 128)
KNOWN_STRIDES = USUAL_STRIDES, (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), FIVE_STRIDES


def whole_strides(strides: Any) -> tuple[int, ...]:
    if strides is USUAL_STRIDES:
        return USUAL_STRIDES
    listed = checks.positive_numbers("strides", strides)
    if any(stride % 1 for stride in listed):
        raise ValueError(f"strides must be whole numbers, got {listed}")
    return tuple(map(int, listed))


def map_sizes(size: tuple[int, int], strides: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(-(-size[0] // stride), -(-size[1] // stride)) for stride in strides]


@functools.lru_cache(256)
def cell_count(size: tuple[int, int], strides: tuple[int, ...]) -> int:
    return sum(height * width for height, width in map_sizes(size, strides))


def torchvision_steps(size: tuple[int, int], strides: tuple[int, ...]) -> list[tuple[int, int]]:
    """torchvision spaces cells by the input's size over the map's, rounded down."""
    return [(size[0] // height, size[1] // width) for height, width in map_sizes(size, strides)]


def check_rows(
    output: Output, size: tuple[int, int], strides: tuple[int, ...], per_cell: int = 1
) -> None:
    expected, (_, rows, columns) = per_cell * cell_count(size, strides), output.values.shape
    if rows != expected:
        cause = (
            "is it transposed?" if columns == expected else "check the input size and the strides"
        )
        if rows % expected == 0 and rows:
            cause += f", or are there {per_cell * rows // expected} anchors to a cell?"
        raise output.error(
            f"({expected}, K) for input_size {size} and strides {strides}", f"; {cause}"
        )


@functools.lru_cache(16)
def cells(
    size: tuple[int, int],
    strides: tuple[int, ...],
    offset: float,
    per_cell: int,
    fmt: UprightFormat,
    as_torchvision: bool = False,
) -> Any:
    """For each row, the square of side `stride` around its point."""
    steps = torchvision_steps(size, strides) if as_torchvision else strides
    doubles = np.empty(0)
    squares = grid_anchors(
        map_sizes(size, strides), steps, strides, [1] * per_cell, offset=offset, like=doubles
    )
    return box_convert(squares, "xyxy", fmt).astype(np.float32)
