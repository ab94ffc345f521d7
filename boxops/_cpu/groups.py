"""Joining linked items into groups, in which no two may be of one kind, or strangers."""

from typing import Any

import numpy as np

from .compiler import Ints, Kernel, OutInts
from .simd import item, paced, set_item


@Kernel
def _join(
    firsts: Ints,
    seconds: Ints,
    kinds: Ints,
    starts: Ints,
    strangers: Ints,
    heads: OutInts,
    rings: OutInts,
    seen: OutInts,
) -> None:
    """`rings` leads from each item to the next of its group, and `seen` stamps the kinds."""
    steps = 0
    for link in range(len(firsts)):
        one, other = item(heads, item(firsts, link)), item(heads, item(seconds, link))
        if one == other:
            continue
        clash = False
        for head in (one, other):
            member = head
            while True:
                clash |= item(seen, item(kinds, member)) == link
                set_item(seen, item(kinds, member), link)
                for place in range(item(starts, member), item(starts, member + 1)):
                    clash |= item(heads, item(strangers, place)) == one + other - head
                    steps += 1
                member, steps = item(rings, member), paced(steps + 1)
                if member == head:
                    break
        if clash:
            continue
        member = max(one, other)
        while item(heads, member) != min(one, other):
            set_item(heads, member, min(one, other))
            member = item(rings, member)
        after_one = item(rings, one)
        set_item(rings, one, item(rings, other))
        set_item(rings, other, after_one)


def join(links: Any, strangers: Any, kinds: Any, kind_count: int) -> Any:
    """Follow the links in order, and return the lowest item of each item's group.

    Links and strangers are each two arrays of items. The first array of strangers must not fall.
    """
    heads, rings = np.arange(len(kinds)), np.arange(len(kinds))
    starts = np.cumsum(np.bincount(strangers[0] + 1, minlength=len(kinds) + 1))
    _join[heads.dtype](*links, kinds, starts, strangers[1], heads, rings, np.full(kind_count, -1))
    return heads
