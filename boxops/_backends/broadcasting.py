"""Broadcasting for kernels, which take flat arrays and repeat the shorter one."""

import math
from typing import Any

import numpy as np


def as_cycles(xp: Any, inputs: tuple[Any, ...], item_axes: int = 1) -> tuple[int, Any, Any]:
    """Flatten the leading axes of one or two arrays, whose last `item_axes` axes are one item.

    Returns the number of items after broadcasting and two arrays, such that item `i` is
    `array[i % len(array)]` of each. An array is copied only if it has to repeat in another way.
    """
    first, second = inputs[0], inputs[-1]
    leading = first.shape[:-item_axes]
    if second.shape == first.shape:
        shape = math.prod(leading), *first.shape[-item_axes:]
        return shape[0], first.reshape(shape), second.reshape(shape)
    if second.shape[:-item_axes] != leading:
        leading = np.broadcast_shapes(leading, second.shape[:-item_axes])
    first, second = (_flatten(xp, array, leading, item_axes) for array in (first, second))
    return math.prod(leading), first, second


def _flatten(xp: Any, array: Any, leading: tuple[int, ...], item_axes: int) -> Any:
    own, item = array.shape[:-item_axes], array.shape[-item_axes:]
    while own[:1] == (1,):
        own = own[1:]
    if own != leading[len(leading) - len(own) :]:
        array, own = xp.ascontiguousarray(xp.broadcast_to(array, leading + item)), leading
    return array.reshape(math.prod(own), *item)
