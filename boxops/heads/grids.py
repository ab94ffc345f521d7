"""The cells of a feature pyramid, which anchor-free heads decode from."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from boxops._dispatch import checks
from boxops._dispatch.annotations import Array
from boxops.anchors.grids import anchor_points
from boxops.boxes.formats import box_convert
from boxops.coding.distances import as_cells

from .outputs import Output
from .pipeline import Selection


def check_rows(
    output: Output, size: tuple[int, int], strides: tuple[int, ...], per_cell: int = 1
) -> None:
    expected = 0
    for stride in strides:
        expected += per_cell * -(-size[0] // stride) * -(-size[1] // stride)
    _, rows, columns = output.values.shape
    if rows != expected:
        cause = (
            "is it transposed?" if columns == expected else "check the input size and the strides"
        )
        if rows % expected == 0 and rows:
            cause += f", or are there {per_cell * rows // expected} anchors to a cell?"
        raise output.error(
            f"({expected}, K) for input_size {size} and strides {strides}", f"; {cause}"
        )


def whole_strides(strides: Any) -> tuple[int, ...]:
    if strides is USUAL_STRIDES:
        return USUAL_STRIDES
    listed = checks.positive_numbers("strides", strides)
    if any(stride % 1 for stride in listed):
        raise ValueError(f"strides must be whole numbers, got {listed}")
    return tuple(map(int, listed))


USUAL_STRIDES = 8, 16, 32


@functools.lru_cache(16)
def _cells(
    size: tuple[int, int], strides: tuple[int, ...], offset: float, per_cell: int, fmt: str
) -> Any:
    maps = [(-(-size[0] // stride), -(-size[1] // stride)) for stride in strides]
    cells = as_cells(np, *anchor_points(maps, strides, offset=offset))
    return box_convert(cells.repeat(per_cell, axis=0), "cxcywh", fmt)


def cells_of(selection: Selection, *layout: Any) -> Array:
    """For each candidate, the square of side `stride` around its point, in the layout's format."""
    xp, rows = selection.route.xp, selection.found.rows
    if xp is np:
        return _cells(*layout).take(rows, axis=0)
    return xp.asarray(_cells(*layout), device=rows.device)[rows]
