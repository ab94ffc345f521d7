"""A stable sort of each image's scores that, unlike Thrust's, never waits for the device.

Scores are compared by their bits, because CuPy's kernels treat subnormal floats as 0.
"""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy import int64

from .compiler import Flat, V, device_rawkernel, kernel, nothing
from .spans import Spans, own_row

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
    # fmt: off
    def merge(keys: Flat, order: Flat, images: int, longest: int, edges: Flat, run: int, fan: int,
              new_keys: Flat, new_order: Flat) -> None:
        # fmt: on
        """Each entry finds its own place, by counting those that go before it in every run."""
        _, first, count, index = own_row(images, longest, edges)
        if index >= count:
            return
        at = first + index
        key, group = keys[at], at - index % (run * fan)
        end = min(group + run * fan, first + count)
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
        if new_keys.size > 0:
            new_keys[place] = key
        new_order[place] = index if run == 1 else order[at]

    return merge


def rank(keys: Any, spans: Spans) -> Any:
    """For int64 keys, each image's own indices by falling key and then by rising index."""
    order, run, fan = keys, 1, FIRST_FAN  # the first pass reads no order
    while run == 1 or run < spans.longest:
        is_last = run * fan >= spans.longest
        merged = (
            nothing() if is_last else cupy.empty(keys.size, int64),
            cupy.empty(keys.size, int64),
        )
        _merge(int64)(spans.images * spans.longest, keys, order, *spans, run, fan, *merged)
        (keys, order), run, fan = merged, run * fan, FAN
    return order
