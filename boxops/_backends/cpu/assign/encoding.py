"""From matches to training targets."""

from typing import Any

import numpy as np

from boxops import _formulas as formulas
from boxops._backends.threadpool import workers

from ..jit.compiler import (
    Batch,
    Ints,
    Kernel,
    OutIntRows,
    OutInts,
    OutReals,
    OutRows,
    Rows,
    jitted,
    parameters,
)
from ..jit.simd import (
    LANES,
    bits,
    item,
    largest,
    load_part,
    lowest_bit,
    maximum,
    minimum,
    set_item,
    store_rows,
)
from ..packs import box_at, spread
from .objects import are_valid, label_at, object_at

encode = jitted(formulas.coding.encode)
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


@Kernel
def _copy_matched(
    matches: Ints, objects: Batch, classes: OutInts, boxes: OutReals, start: int, stop: int
) -> bool:
    """Fill `classes` and the zeroed `boxes`, and tell whether the input is valid."""
    count, room = len(matches) // max(len(objects), 1), objects.shape[1]
    if start == 0 and not are_valid(objects):
        return False
    for image in range(start, stop):
        for at in range(image * count, (image + 1) * count, LANES):
            left = min((image + 1) * count - at, LANES)
            shifted = maximum(minimum(load_part(matches, at, left), room), -2) + 1
            store_rows(classes, at, left, shifted)
            positive = bits(shifted > 0) & ((1 << left) - 1)
            while positive:
                row, positive = at + lowest_bit(positive), positive & (positive - 1)
                own = item(classes, row) - 1  # not from `matches`, which may have changed since
                index = image * room + own
                if own >= room or label_at(objects, index) < 0:
                    return False
                set_item(classes, row, int(label_at(objects, index)) + 1)
                box = object_at(objects, index)
                for corner in range(4):
                    set_item(boxes, 4 * row + corner, box[corner])
    return True


def matched_rows(matches: Any, objects: Any) -> Any:
    """The classes (B, A) and boxes (B, A, 4) that matches name, or None for bad input."""
    classes, boxes = np.empty_like(matches), np.zeros((*matches.shape, 4), objects.dtype)
    arrays = matches.ravel(), objects, classes.ravel(), boxes.ravel()
    valid = workers.split(_copy_matched[boxes.dtype], len(matches), matches.size / 2, *arrays)
    return (classes, boxes) if all(valid) else None
