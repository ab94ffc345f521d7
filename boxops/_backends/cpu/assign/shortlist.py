"""The few anchors with the lowest keys, in order. Of equal keys the lowest anchor comes first."""

import math
from typing import Any

from ..jit.compiler import inlined
from ..jit.simd import item, set_item


@inlined
def clear(keys: Any, anchors: Any, size: int) -> None:
    for place in range(size):
        set_item(keys, place, math.inf)
        set_item(anchors, place, -1)


@inlined
def offer(keys: Any, anchors: Any, size: int, key: Any, anchor: int) -> None:
    """Add an anchor if it is among the best `size` and not listed yet."""
    place = size
    while place > 0:
        other_key, other = item(keys, place - 1), item(anchors, place - 1)
        if other == anchor:
            return
        if other_key < key or (other_key == key and 0 <= other < anchor):
            break
        place -= 1
    if place < size:
        for moved in range(size - 1, place, -1):
            set_item(keys, moved, item(keys, moved - 1))
            set_item(anchors, moved, item(anchors, moved - 1))
        set_item(keys, place, key)
        set_item(anchors, place, anchor)
