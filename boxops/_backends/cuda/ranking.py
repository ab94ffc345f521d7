"""A stable sort of each image's scores that, unlike Thrust's, never waits for the device.

Scores are compared by their bits, because CuPy's kernels treat subnormal floats as 0.
"""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy import int64

from .compiler import Flat, V, device_rawkernel, kernel, thread_number

FIRST_FAN, FAN = 1024, 32  # how many runs the first pass merges into one, and how many the others


def bits_of(scores: Any) -> Any:
    return scores.view(f"i{scores.itemsize}")


@functools.cache
def ordinal(real: Any) -> Callable[[V], V]:
    """A device function from a float's bits to an int64 in the same order, with -0 equal to 0."""
    magnitude = int64(2 ** (np.finfo(real).bits - 1) - 1)

    @device_rawkernel
    def from_bits(bits: V) -> V:
        return -(int64(bits) & magnitude) if bits < 0 else int64(bits)

    return from_bits


@kernel
def _merge(real: Any) -> Callable[..., None]:
    def merge(
        keys: Flat, order: Flat, count: int, run: int, fan: int, new_keys: Flat, new_order: Flat
    ) -> None:
        """Each entry finds its own place, by counting those that go before it in every run."""
        at = thread_number()
        if at >= keys.size:
            return
        key, index = keys[at], at % count
        group = at - index % (run * fan)
        end = min(group + run * fan, at - index + count)
        place = group
        for start in range(group, end, run):
            low, high = start, min(start + run, end)
            while low < high:
                middle = (low + high) >> 1
                if keys[middle] > key or (keys[middle] == key and middle < at):
                    low = middle + 1
                else:
                    high = middle
            place += low - start
        new_keys[place] = key
        new_order[place] = index if run == 1 else order[at]

    return merge


def rank(keys: Any) -> Any:
    """For int64 keys (B, N), each image's indices by falling key and then by rising index."""
    count, order, run, fan = keys.shape[1], keys, 1, FIRST_FAN  # the first pass reads no order
    while run == 1 or run < count:
        merged = cupy.empty_like(keys), cupy.empty_like(keys)
        _merge(int64)(keys.size, keys, order, count, run, fan, *merged)
        (keys, order), run, fan = merged, run * fan, FAN
    return order
