"""A binary heap in two arrays."""

from typing import Any

from .jit.compiler import inlined
from .jit.simd import item, set_item


@inlined
def sink(keys: Any, heap: Any, size: int, key: Any, entry: int) -> None:
    """Put an entry in place of the top of a heap, by highest key and then lowest entry."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        right = min(child + 1, size - 1)
        left_key, right_key = item(keys, child), item(keys, right)
        tie = (right_key == left_key) & (item(heap, right) < item(heap, child))
        child += (right_key > left_key) | tie
        if key > item(keys, child) or (key == item(keys, child) and entry < item(heap, child)):
            break
        set_item(keys, place, item(keys, child))
        set_item(heap, place, item(heap, child))
        place = child
    set_item(keys, place, key)
    set_item(heap, place, entry)
