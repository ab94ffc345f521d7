"""The bounds of the set pixels of masks."""

from typing import Any

import numpy as np

from boxops._backends.threadpool import workers

from ..jit.compiler import Flags, OutRows, UncheckedKernel
from ..jit.simd import highest_bit, item, lowest_bit, nonzero_bits

WORD = 64


@UncheckedKernel
def _find_bounds(masks: Flags, out: OutRows, start: int, stop: int) -> None:
    _, height, width = masks.shape
    for mask in range(start, stop):
        left, top, right, bottom = width, height, -1, -1
        for row in range(height):
            for column in range(0, width, WORD):
                at = (mask * height + row) * width + column
                count, word = min(width - column, WORD), 0
                if at + WORD <= masks.size:
                    word = nonzero_bits(masks, at) & ((2 << (count - 1)) - 1)
                else:
                    for place in range(count):
                        word |= (item(masks, at + place) != 0) << place
                if word:
                    left, top = min(left, column + lowest_bit(word)), min(top, row)
                    right, bottom = max(right, column + highest_bit(word)), row
        if right >= 0:
            out[mask, 0], out[mask, 1], out[mask, 2], out[mask, 3] = left, top, right, bottom


def mask_bounds(masks: Any) -> Any:
    out = np.zeros((len(masks), 4), np.float32)
    workers.split(_find_bounds[out.dtype], len(masks), masks.size / 32, masks.view(np.uint8), out)
    return out
