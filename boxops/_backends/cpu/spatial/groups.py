"""Joining linked items into groups, in which no two may be of one kind or in conflict."""

from typing import Any

import numpy as np

from ..jit.compiler import Ints, Kernel, OutInts
from ..jit.simd import check_interrupt, item, set_item


@Kernel
def _join(
    firsts: Ints,
    seconds: Ints,
    kinds: Ints,
    starts: Ints,
    conflicts: Ints,
    roots: OutInts,
    rings: OutInts,
    seen: OutInts,
) -> None:
    """`rings` leads from each item to the next of its group, and `seen` stamps the kinds."""
    steps = 0
    for link in range(len(firsts)):
        one, other = item(roots, item(firsts, link)), item(roots, item(seconds, link))
        if one == other:
            continue
        clash = False
        for root in (one, other):
            member = root
            while True:
                clash |= item(seen, item(kinds, member)) == link
                set_item(seen, item(kinds, member), link)
                for place in range(item(starts, member), item(starts, member + 1)):
                    clash |= item(roots, item(conflicts, place)) == one + other - root
                    steps += 1
                member, steps = item(rings, member), check_interrupt(steps + 1)
                if member == root:
                    break
        if clash:
            continue
        member = max(one, other)
        while item(roots, member) != min(one, other):
            set_item(roots, member, min(one, other))
            member = item(rings, member)
        after_one = item(rings, one)
        set_item(rings, one, item(rings, other))
        set_item(rings, other, after_one)


def join(links: Any, conflicts: Any, kinds: Any, kind_count: int) -> Any:
    """Follow the links in order, and return the lowest item of each item's group.

    Links and conflicts are each two arrays of items. The first array of conflicts must not fall.
    """
    roots, rings = np.arange(len(kinds)), np.arange(len(kinds))
    starts = np.cumsum(np.bincount(conflicts[0] + 1, minlength=len(kinds) + 1))
    _join[roots.dtype](*links, kinds, starts, conflicts[1], roots, rings, np.full(kind_count, -1))
    return roots
