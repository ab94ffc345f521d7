"""Packs: `WIDE` boxes as five vectors, of their corners and of a number such as their area."""

from typing import Any

import numpy as np

from boxops._formulas import basics, labels, overlap

from .jit.compiler import inlined, jitted
from .jit.simd import bits, broadcast, item, load_boxes, store
from .jit.simd.wide import SHIFT, WIDE, load

PACK = 5 * WIDE
LINE_ROOM = 16

area, iou, in_range = jitted(basics.area), jitted(overlap.iou), jitted(labels.in_range)


@inlined
def line_start(room: Any) -> int:
    """The first element on a cache line, below `LINE_ROOM`. Vectors from there straddle none."""
    return (-np.int64(room.ctypes.data) & 63) // room.itemsize


@inlined
def store_pack(packs: Any, index: int, box: Any, per_box: Any) -> None:
    at = index * PACK
    store(packs, at, box[0])
    store(packs, at + WIDE, box[1])
    store(packs, at + 2 * WIDE, box[2])
    store(packs, at + 3 * WIDE, box[3])
    store(packs, at + 4 * WIDE, per_box)


@inlined
def load_pack(packs: Any, index: int) -> Any:
    at = index * PACK
    return (
        load(packs, at),
        load(packs, at + WIDE),
        load(packs, at + 2 * WIDE),
        load(packs, at + 3 * WIDE),
        load(packs, at + 4 * WIDE),
    )


@inlined
def packed_at(box: int) -> int:
    """Where the first corner of a box lies. The others follow `WIDE` apart."""
    return (box >> SHIFT) * PACK + (box & (WIDE - 1))


@inlined
def packed_box(packs: Any, box: int) -> Any:
    """The corners and the fifth number of one box, as scalars."""
    at = packed_at(box)
    return (
        item(packs, at),
        item(packs, at + WIDE),
        item(packs, at + 2 * WIDE),
        item(packs, at + 3 * WIDE),
        item(packs, at + 4 * WIDE),
    )


@inlined
def box_at(boxes: Any, row: int) -> Any:
    """The corners and the area of one row of a plain array of boxes, as scalars."""
    x1, y1 = item(boxes, 4 * row), item(boxes, 4 * row + 1)
    x2, y2 = item(boxes, 4 * row + 2), item(boxes, 4 * row + 3)
    return x1, y1, x2, y2, area(x1, y1, x2, y2)


@inlined
def overlaps(boxes: Any, row: int, one: Any) -> Any:
    """The IoUs of one box with the eight rows from `row` on; 0 past the end."""
    box = load_boxes(boxes, row, len(boxes) - row)
    return iou(*(one + box + (area(*box), 0.0)))


@inlined
def spread(one: Any) -> Any:
    """One box in each of eight lanes."""
    x1, y1, x2, y2, per_box = one
    return (
        broadcast(x1, x1),
        broadcast(x1, y1),
        broadcast(x1, x2),
        broadcast(x1, y2),
        broadcast(x1, per_box),
    )


@inlined
def out_of_range(box: Any) -> int:
    """A bit for each lane whose box has a NaN or too large a coordinate."""
    return bits(True ^ in_range(*box))
