"""Packs: `LANES` boxes stored as one vector for each corner coordinate and one for a per_box."""

from typing import Any

from boxops._formulas import basics, labels, overlap

from .jit.compiler import inlined, jitted
from .jit.simd import LANES, bits, broadcast, item, load, load_boxes, store

PACK = 5 * LANES

area, iou, in_range = jitted(basics.area), jitted(overlap.iou), jitted(labels.in_range)


@inlined
def store_pack(packs: Any, index: int, box: Any, per_box: Any) -> None:
    at = index * PACK
    store(packs, at, box[0])
    store(packs, at + LANES, box[1])
    store(packs, at + 2 * LANES, box[2])
    store(packs, at + 3 * LANES, box[3])
    store(packs, at + 4 * LANES, per_box)


@inlined
def load_pack(packs: Any, index: int) -> Any:
    at = index * PACK
    return (
        load(packs, at),
        load(packs, at + LANES),
        load(packs, at + 2 * LANES),
        load(packs, at + 3 * LANES),
        load(packs, at + 4 * LANES),
    )


@inlined
def packed_box(packs: Any, box: int) -> Any:
    """The corners and the per_box of one box, as scalars."""
    at = (box >> 3) * PACK + (box & 7)
    return (
        item(packs, at),
        item(packs, at + LANES),
        item(packs, at + 2 * LANES),
        item(packs, at + 3 * LANES),
        item(packs, at + 4 * LANES),
    )


@inlined
def box_at(boxes: Any, row: int) -> Any:
    """The corners and the area of one row of a plain array of boxes, as scalars."""
    x1, y1 = item(boxes, 4 * row), item(boxes, 4 * row + 1)
    x2, y2 = item(boxes, 4 * row + 2), item(boxes, 4 * row + 3)
    return x1, y1, x2, y2, area(x1, y1, x2, y2)


@inlined
def overlaps(boxes: Any, row: int, one: Any) -> Any:
    """The IoUs of one box with the `LANES` rows from `row` on; 0 past the end."""
    box = load_boxes(boxes, row, len(boxes) - row)
    return iou(*(one + box + (area(*box), 0.0)))


@inlined
def spread(one: Any) -> Any:
    """A pack that holds one box in every lane."""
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
    return bits(in_range(*box)) ^ 255
