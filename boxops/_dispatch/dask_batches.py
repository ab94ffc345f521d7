"""Mapping a batch function over the chunks of images of a Dask array."""

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array
import dask.bag
import numpy as np

from boxops._backends.dask.graphs import from_tasks, to_delayed

from .wrappers import rewrap, unwrap


def map_images(
    function: Callable[..., Any], given: dict[str, Any], image_axes: Mapping[str, int]
) -> Any:
    """Dask arrays, or for a head a bag. None if no batch is in Dask.

    `image_axes` says which arguments may hold one entry for each image, and with how many axes.
    """
    if _are_by_image(unwrap(given.get("anchors"))):
        return None  # computed at once, as such anchors may differ in number
    given = {name: _sized(each) for name, each in given.items()}
    arrays = {name: unwrap(given[name]) for name in image_axes if given.get(name) is not None}
    listable = {name: each for name, each in arrays.items() if hasattr(each, "__len__")}
    if any(getattr(each, "ndim", 3) < image_axes[name] for name, each in listable.items()):
        return None  # one image
    batches = {name: given[name] for name, each in listable.items() if len(each) or _is_lazy(each)}
    lazy = [each for each in arrays.values() if _is_lazy(each)]
    if not lazy or not len(lazy[0]):
        return None
    for name, each in batches.items():
        if len(unwrap(each)) != len(lazy[0]):
            raise ValueError(
                f"{name} is for {len(unwrap(each))} images, but there are {len(lazy[0])}"
            )
    sizes = tuple(filter(None, lazy[0].chunks[0]))
    shared = {name: each for name, each in given.items() if name not in batches}
    once = {name: dask.delayed(each, traverse=True) for name, each in shared.items()}
    chunks = zip(*(_chunks(each, sizes) for each in batches.values()), strict=True)
    task, starts = dask.delayed(_on_chunk), accumulate(sizes, initial=0)
    results = [
        task(function, next(starts), **once, **dict(zip(batches, chunk, strict=True)))
        for chunk in chunks
    ]
    if "resize" in image_axes:
        return dask.bag.from_delayed(results)

    # One blank image checks the settings and the shapes now, and shows the form of the result.
    blanks = {name: _blank(each, np.ones, None) for name, each in shared.items()}
    form = function(**blanks, **{name: _blank(each, np.zeros, 1) for name, each in batches.items()})
    if not isinstance(form, tuple):
        return _assembled(results, sizes, form)
    parts = [
        _assembled([each[at] for each in results], sizes, part) for at, part in enumerate(form)
    ]
    return form._make(parts) if hasattr(form, "_make") else tuple(parts)


def _are_by_image(anchors: Any) -> bool:
    if isinstance(anchors, list | tuple):
        return len(anchors) > 1 and np.ndim(anchors[0]) == 2
    return getattr(anchors, "ndim", 0) == 3 and anchors.shape[0] > 1


def _on_chunk(function: Callable[..., Any], start: int, /, **given: Any) -> Any:
    try:
        return function(**given)
    except ValueError as error:
        raise ValueError(f"counting from image {start}: {error}") from None


def _sized(value: Any) -> Any:
    array = unwrap(value)
    is_unknown = _is_lazy(array) and np.isnan(array.size)
    return rewrap(value, array.copy().compute_chunk_sizes()) if is_unknown else value


def _is_lazy(value: Any) -> bool:
    return isinstance(value, dask.array.Array)


def _chunks(value: Any, sizes: tuple[int, ...]) -> list[Any]:
    array = unwrap(value)
    if _is_lazy(array):
        parts = to_delayed(array.rechunk((sizes, *array.shape[1:])))
    else:
        parts = [array[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
    return [rewrap(value, part) for part in parts]


def _blank(value: Any, fill: Callable[..., Any], images: int | None) -> Any:
    array = unwrap(value)
    if _is_lazy(array):
        return fill((images or len(array), *array.shape[1:]), array.dtype)
    return array[:images] if images else value


def _assembled(results: list[Any], sizes: tuple[int, ...], form: Any) -> Any:
    chunks = sizes, *((length,) for length in form.shape[1:])
    return from_tasks({}, [each.key for each in results], results, chunks, form.dtype)
