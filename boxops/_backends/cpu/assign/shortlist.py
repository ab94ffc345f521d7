"""The anchors with the lowest keys; of equal keys, the lowest anchors.

They form a heap with the worst on top, whose entries are minus the anchors. A short one is kept
sorted, which is a heap too and quicker to update.
"""

import math
from typing import Any

from ..heap import sink
from ..jit.compiler import inlined
from ..jit.simd import item, set_item

VACANT, SHORT = -(2**62), 32


@inlined
def clear(keys: Any, entries: Any, size: int) -> None:
    for place in range(size):
        set_item(keys, place, math.inf)
        set_item(entries, place, VACANT)


@inlined
def _beats(keys: Any, entries: Any, place: int, key: Any, anchor: int) -> bool:
    return key < item(keys, place) or (key == item(keys, place) and -anchor > item(entries, place))


@inlined
def offer(keys: Any, entries: Any, size: int, key: Any, anchor: int) -> None:
    """Add an anchor that is not listed yet, if it is among the best `size`."""
    if not _beats(keys, entries, 0, key, anchor):
        return
    if size > SHORT:
        sink(keys, entries, size, key, -anchor)
        return
    place = 0
    while place + 1 < size and _beats(keys, entries, place + 1, key, anchor):
        set_item(keys, place, item(keys, place + 1))
        set_item(entries, place, item(entries, place + 1))
        place += 1
    set_item(keys, place, key)
    set_item(entries, place, -anchor)


@inlined
def worst_key(keys: Any) -> float:
    return item(keys, 0)


@inlined
def anchor_at(entries: Any, place: int) -> int:
    """-1 for a vacant place. Place 0 is the last to be filled."""
    return -1 if item(entries, place) == VACANT else -item(entries, place)
