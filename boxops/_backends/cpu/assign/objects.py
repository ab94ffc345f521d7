"""Objects: (B, G, 4) boxes, or (B, G, 5) with a class that is negative for padding."""

from typing import Any

from boxops._formulas import basics, labels

from ..jit.compiler import inlined, jitted
from ..jit.simd import item, set_item
from .shortlist import anchor_at

CONTESTED = -3  # among the matches, for an anchor that several objects want

area, is_object = jitted(basics.area), jitted(labels.is_object)


@inlined
def label_at(objects: Any, row: int) -> Any:
    return item(objects, 5 * row) if objects.shape[2] == 5 else 0.0


@inlined
def object_at(objects: Any, row: int) -> Any:
    at = (row + 1) * objects.shape[2] - 4
    x1, y1, x2, y2 = (
        item(objects, at),
        item(objects, at + 1),
        item(objects, at + 2),
        item(objects, at + 3),
    )
    return x1, y1, x2, y2, area(x1, y1, x2, y2)


@inlined
def are_valid(objects: Any) -> bool:
    for row in range(len(objects) * objects.shape[1]):
        x1, y1, x2, y2, _ = object_at(objects, row)
        if not (label_at(objects, row) < 0 or is_object(label_at(objects, row), x1, y1, x2, y2)):
            return False
    return True


@inlined
def claim(
    listed: Any, size: int, index: int, matches: Any, offset: int, picks: Any, picked: int
) -> int:
    """Match the listed anchors to an object, or mark them as `CONTESTED` if they have one.

    Anchors that had none are added to the `picked` in `picks`, whose new number is returned.
    """
    for place in range(size):
        anchor = anchor_at(listed, place)
        if anchor >= 0:
            is_free = item(matches, offset + anchor) == -1
            set_item(matches, offset + anchor, index if is_free else CONTESTED)
            set_item(picks, picked, anchor)
            picked += is_free
    return picked
