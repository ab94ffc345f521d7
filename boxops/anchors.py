"""Anchor generators."""

import math
from collections.abc import Sequence

import numpy as np

from . import _checks
from ._arrays import Array, ArrayLike, arrays_like, host_copy

NUMPY_FLOAT32 = np.empty(0, np.float32)


def multibox_prior(
    data: ArrayLike,
    sizes: Sequence[float],
    ratios: Sequence[float],
    *,
    like: Array | None = None,
) -> Array:
    """Anchors around every pixel centre, row by row, as xyxy in fractions of the image.

    Each pixel gets every size with the first ratio, then the first size with each further ratio.
    In pixels, an anchor of size s and ratio r is H·s·√r wide and H·s/√r high.

    Args:
        data: An image or feature map whose last two axes are H and W, or the pair (H, W).
        sizes: n sizes, as fractions of the height.
        ratios: m ratios of width to height.
        like: An array whose library, device and float type the result takes. The default is
            `data` if that is an image, and NumPy float32 for a pair.

    Returns:
        `(1, H * W * (n + m - 1), 4)`.
    """
    is_image = getattr(data, "ndim", 0) >= 2
    height, width = _map_size(data.shape) if is_image else _size_pair(data)
    sizes, ratios = (
        _checks.positive_numbers("sizes", sizes),
        _checks.positive_numbers("ratios", ratios),
    )
    cell = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    shape = _checks.result_shape((1, height * width * len(cell), 4))

    aspect = height / max(width, 1)
    halves = [(s * math.sqrt(r) * aspect / 2, s / math.sqrt(r) / 2) for s, r in cell]
    shapes = np.array([(-x, -y, x, y) for x, y in halves])
    xs, ys = np.arange(0.5, width) / width, np.arange(0.5, height) / height
    if like is None:
        route, grid = arrays_like("data", data if is_image else NUMPY_FLOAT32, xs, ys, shapes)
    else:
        route, grid = arrays_like("like", like, xs, ys, shapes)
    return route.restore(route.xp.reshape(route.backend.anchor_grid(*grid), shape))


def _map_size(shape: Sequence[int]) -> tuple[int, int]:
    height, width = int(shape[-2]), int(shape[-1])  # torch.jit.trace makes them tensors
    # Small feature maps such as (256, 3, 3) or (128, 5, 4) end in the same numbers as images do.
    tallest_map = max(4 * width, 7) if len(shape) == 3 else max(8 * width, 27)
    if len(shape) > 2 and width in (1, 3, 4) and shape[-3] > 4 and height > tallest_map:
        raise ValueError(
            f"data of shape {tuple(shape)} looks like a channels-last image, but the last two "
            f"axes must be height and width; pass the pair ({shape[-3]}, {height}) instead, "
            f"or ({height}, {width}) if the map really is so narrow"
        )
    return height, width


def _size_pair(data: ArrayLike) -> tuple[int, int]:
    pair = data if isinstance(data, tuple | list) else host_copy("data", data).reshape(-1).tolist()
    if len(pair) != 2:
        raise ValueError(f"data must be an image array or a (height, width) pair, got {data!r}")
    return _checks.count("height in data", pair[0]), _checks.count("width in data", pair[1])
