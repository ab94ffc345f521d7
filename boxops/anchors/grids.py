"""Anchors and points for feature pyramids. All go level by level, then row by row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, checks
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT
from boxops._dispatch.convert import gather
from boxops._dispatch.creation import counting, float_like, is_symbolic, run_like


def grid_anchors(
    feature_sizes: ArrayLike[Any],
    strides: ArrayLike[Any],
    sizes: ArrayLike[Any],
    ratios: ArrayLike[Any],
    *,
    offset: float = 0.5,
    whole_pixels: bool = False,
    like: ArrayLike[ArrayT] | None = None,
) -> ArrayT:
    """Anchors for a feature pyramid. A cell has each ratio at each size.

    Args:
        feature_sizes: Each level's (height, width), or one number for a square.
        strides: Each level's step between cells: one number, or (vertical, horizontal).
        sizes: Each level's size or sizes: the square roots of the anchors' areas.
        ratios: Ratios of width to height, for all levels or as a list for each.
        offset: Where in its cell an anchor's centre lies.
        whole_pixels: Round half the width and half the height, as torchvision does.
        like: An array whose library, device and float type to take, instead of NumPy float32.

    Returns:
        `(A, 4)` as xyxy in the units of `strides`, level by level and then row by row.

    Example:
        >>> import boxops
        >>> boxops.grid_anchors([(1, 2)], strides=[8], sizes=[4], ratios=[1]).tolist()
        [[2.0, 2.0, 6.0, 6.0], [10.0, 2.0, 14.0, 6.0]]
    """
    grids = _grids(feature_sizes, strides, offset, like)
    shapes = []
    for own_sizes, own_ratios in zip(
        _each_level("sizes", sizes, grids), _ratios(ratios, grids), strict=True
    ):
        cell = [_shape(size, ratio) for ratio in own_ratios for size in own_sizes]
        shapes.append(
            [(2 * round(w / 2), 2 * round(h / 2)) for w, h in cell] if whole_pixels else cell
        )
    return lay_out(grids, shapes, "like", like)


def ssd_anchors(
    feature_sizes: ArrayLike[Any],
    scales: ArrayLike[Any],
    ratios: ArrayLike[Any],
    *,
    steps: ArrayLike[Any] | None = None,
    clip: bool = False,
    layout: Literal["caffe", "tensorflow"] = "caffe",
    like: ArrayLike[ArrayT] | None = None,
) -> ArrayT:
    """SSD's default boxes.

    A cell has a square of its level's scale, a square between that scale and the next, and for each
    ratio r the shapes r and 1 / r.

    Args:
        feature_sizes: Each level's (height, width), or one number for a square.
        scales: One for each level, and one more.
        ratios: Ratios other than 1 (or [1] for squares only), for all levels or as a list for each.
        steps: Each level's step between cells, as a fraction; by default they span the image.
        clip: Limit widths and heights to 1.
        layout: "caffe", the paper's and torchvision's, has the second square second. "tensorflow"
            has it last, and on the first level only a square of 0.1 and the ratios 2 and 1 / 2.
        like: An array whose library, device and float type to take, instead of NumPy float32.

    Returns:
        `(A, 4)` as xyxy in fractions of the image, level by level and then row by row.

    Example:
        >>> import boxops
        >>> boxops.ssd_anchors([1], scales=[0.25, 1], ratios=[1]).tolist()
        [[0.375, 0.375, 0.625, 0.625], [0.25, 0.25, 0.75, 0.75]]
    """
    checks.choice("layout", layout, ("caffe", "tensorflow"))
    grids = _grids(feature_sizes, steps, 0.5, like, in_fractions=steps is None)
    scales = checks.positive_numbers("scales", scales)
    if len(scales) != len(grids) + 1:
        raise ValueError(
            f"scales must have one entry more than the {len(grids)} levels, got {len(scales)}"
        )
    shapes = []
    for level, own_ratios in enumerate(_ratios(ratios, grids)):
        scale, between = scales[level], _shape(math.sqrt(scales[level] * scales[level + 1]), 1)
        cell = [
            _shape(scale, 1),
            *(_shape(scale, each) for r in own_ratios if r != 1 for each in (r, 1 / r)),
        ]
        cell.insert(1 if layout == "caffe" else len(cell), between)
        if layout == "tensorflow" and level == 0:
            cell = [_shape(0.1, 1), _shape(scale, 2), _shape(scale, 0.5)]
        shapes.append([(min(w, 1), min(h, 1)) for w, h in cell] if clip else cell)
    return lay_out(grids, shapes, "like", like)


def anchor_points(
    feature_sizes: ArrayLike[Any],
    strides: ArrayLike[Any],
    *,
    offset: float = 0.5,
    like: ArrayLike[ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """The point of each cell of a feature pyramid, for anchor-free heads.

    Args:
        feature_sizes: Each level's (height, width), or one number for a square.
        strides: Each level's step between cells.
        offset: Where in its cell a point lies.
        like: An array whose library, device and float type to take, instead of NumPy float32.

    Returns:
        The points `(A, 2)` as (x, y), level by level and then row by row, and their strides `(A,)`.

    Example:
        >>> import boxops
        >>> points, strides = boxops.anchor_points([(1, 2), 1], strides=[8, 16])
        >>> points.tolist(), strides.tolist()
        ([[4.0, 4.0], [12.0, 4.0], [8.0, 8.0]], [8.0, 8.0, 16.0])
    """
    strides = checks.positive_numbers("strides", strides)
    grids = _grids(feature_sizes, strides, offset, like)
    if not isinstance(grids[0][0], np.ndarray):
        corners = lay_out(grids, [[(0, 0)]] * len(grids), "like", like)
        steps = [(0 * xs + step, 0 * ys) for (xs, ys), step in zip(grids, strides, strict=True)]
        return corners[:, :2], lay_out(steps, [[(0, 0)]] * len(grids), "like", like)[:, 0]
    counts = [len(xs) * len(ys) for xs, ys in grids]
    shape, dtype = validation.result_shape((sum(counts), 2)), float_like("like", like)
    # A point is one complex number here, as NumPy is slow at rows of two.
    points, each = np.empty(shape, dtype), np.repeat(np.array(strides, dtype), counts)
    pairs = points.view(np.result_type(dtype, 1j))
    for (xs, ys), stop in zip(grids, accumulate(counts), strict=True):
        level = pairs[stop - len(xs) * len(ys) : stop].reshape(len(ys), len(xs))
        level[...], level.imag = xs.astype(pairs.dtype), ys.astype(dtype)[:, None]
    return run_like("like", like, lambda route, *arrays: arrays, points, each)


def _shape(size: float, ratio: float) -> tuple[float, float]:
    return size * math.sqrt(ratio), size / math.sqrt(ratio)


def _each_level(name: str, values: Any, levels: Sequence[Any]) -> list[list[float]]:
    if not hasattr(values, "__len__") or len(values) != len(levels):
        raise ValueError(
            f"{name} must have an entry for each of {len(levels)} levels, got {values!r}"
        )
    return [checks.positive_numbers(name, each) for each in values]


def _ratios(ratios: Any, levels: Sequence[Any]) -> list[list[float]]:
    first = ratios[0] if hasattr(ratios, "__len__") and len(ratios) else None
    is_nested = isinstance(first, list | tuple | range) or getattr(first, "ndim", 0) > 0
    return _each_level("ratios", ratios if is_nested else [ratios] * len(levels), levels)


def _map_size(size: Any) -> Any:
    if isinstance(size, list | tuple) and len(size) == 2 and any(map(is_symbolic, size)):
        return size
    return (size, size) if is_symbolic(size) else checks.pixel_size("feature_sizes", size)


def _grids(
    feature_sizes: Any, strides: Any, offset: float, like: Any, in_fractions: bool = False
) -> list[Any]:
    """Each level's x and y of its cells."""
    offset, grids = checks.number("offset", offset, 0, 1), []
    maps = [_map_size(size) for size in checks.entries("feature_sizes", feature_sizes)]
    if not maps:
        raise ValueError("feature_sizes must have at least one level")
    in_graph = any(is_symbolic(side) for size in maps for side in size)
    steps = [[]] * len(maps) if in_fractions else _each_level("strides", strides, maps)
    for (height, width), step in zip(maps, steps, strict=True):
        if len(step) > 2:
            raise ValueError(f"strides must be one number or two for each level, got {step}")
        validation.result_shape((height, width))
        xs, ys = (counting(side, "like", like, in_graph) for side in (width, height))
        step = step or [1 / length_of(ys), 1 / length_of(xs)]
        grids.append(((xs + offset) * step[-1], (ys + offset) * step[0]))
    return grids


def length_of(places: Array) -> Any:
    """In a graph, as an array: a number would be fixed at its first value."""
    return len(places) if isinstance(places, np.ndarray) else (0 * places + 1).sum()


def lay_out(
    grids: list[Any], shapes: Sequence[Sequence[tuple[Any, Any]]], name: str, like: Any
) -> Array:
    """Each level's shapes, as (width, height), around each point of its grid."""
    dtype, count = float_like(name, like), 0
    parts: list[Any] = []
    for (xs, ys), cell in zip(grids, shapes, strict=True):
        corners = [(-w / 2, -h / 2, w / 2, h / 2) for w, h in cell]
        if isinstance(xs, np.ndarray):
            parts += xs.astype(dtype), ys.astype(dtype), np.array(corners, dtype)
        else:
            xp, zero = gather([name], [like])[0].xp, 0 * xs.sum()
            table = xp.stack([zero + each for row in corners for each in row]).reshape(-1, 4)
            own = xp.float64 if dtype is np.float64 else xp.float32
            parts += [xp.astype(each, own) for each in (xs, ys, table)]
        count += xs.shape[0] * ys.shape[0] * len(cell)
    validation.result_shape((count, 4))

    def anchors(route: Route, *parts: Array) -> Array:
        levels = [route.backend.anchor_grid(*parts[at : at + 3]) for at in range(0, len(parts), 3)]
        return route.xp.concat(levels) if levels[1:] else levels[0]

    return run_like(name, like, anchors, *parts)
