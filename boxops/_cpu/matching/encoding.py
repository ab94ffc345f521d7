"""From matches to the training targets of an SSD."""

from typing import Any

from ..compiler import FORMULAS, Batch, Kernel, OutIntRows, OutRows, Rows, parameters
from ..packs import box_at, spread
from ..simd import LANES, bits, item, largest, load_part, lowest_bit, set_item, store_rows
from .objects import label_at, object_at

encode = FORMULAS["encode"]
Coding: Any = parameters(6)


@Kernel
def write_targets(
    anchors: Rows,
    objects: Batch,
    coding: Coding,
    matches: OutIntRows,
    offsets: OutRows,
    mask: OutRows,
    start: int,
    stop: int,
) -> None:
    """Fill the zeroed `offsets` and `mask`, and turn `matches` into class labels."""
    count = len(anchors)
    for image in range(start, stop):
        for row in range(0, count, LANES):
            at = image * count + row
            shifted = load_part(matches, at, count - row) + 1
            store_rows(matches, at, count - row, shifted)
            positive = bits(shifted > 0) & ((1 << min(count - row, LANES)) - 1)
            while positive:
                lane = lowest_bit(positive)
                positive &= positive - 1
                index = image * objects.shape[1] + item(matches, at + lane) - 1
                set_item(matches, at + lane, int(label_at(objects, index)) + 1)
                anchor, box = spread(box_at(anchors, row + lane)), spread(object_at(objects, index))
                codes = encode(*(anchor[:4] + box[:4] + coding))
                for corner in range(4):
                    set_item(offsets, 4 * (at + lane) + corner, largest(codes[corner]))
                    set_item(mask, 4 * (at + lane) + corner, 1.0)
