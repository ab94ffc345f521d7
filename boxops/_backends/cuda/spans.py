"""The rows of several images in one list, image after image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy import int64

from .compiler import Flat, device_rawkernel, nothing, thread_number


class Spans(NamedTuple):
    """A kernel takes these as three arguments."""

    images: int
    longest: int
    edges: Any  # on the device: where each image starts, and the end; empty if all are as long


def even_spans(images: int, count: int) -> Spans:
    return Spans(images, count, nothing())


def spans_of(counts: Sequence[int]) -> Spans:
    longest = max(counts, default=0)
    if longest * len(counts) == sum(counts):
        return even_spans(len(counts), longest)
    return Spans(len(counts), longest, cupy.asarray(np.cumsum([0, *counts], dtype=int64)))


@device_rawkernel
def span_of(image: int, images: int, longest: int, edges: Flat) -> tuple[int64, int64]:
    """An image's first row and its number of rows, which is 0 past the last image."""
    first, count = image * longest, longest
    if image >= images:
        count = 0
    elif edges.size > 0:
        first, count = edges[image], edges[image + 1] - edges[image]
    return first, count  # type: ignore[return-value]


@device_rawkernel
def own_row(images: int, longest: int, edges: Flat) -> tuple[int, int, int, int]:
    """With `longest` threads for each image: the image, its span, and the thread's index in it."""
    image = thread_number() // longest
    first, count = span_of(image, images, longest, edges)
    return image, first, count, thread_number() - image * longest
