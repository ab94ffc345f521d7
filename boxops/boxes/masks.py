"""Instance masks that keep only the pixels within each object's box."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxops._backends.validation import result_shape
from boxops._dispatch import host_copy, shape_error

from .geometry import masks_to_boxes


@dataclass(frozen=True, eq=False, repr=False)
class Masks:
    """The masks of one image's detections, on the host whatever the library of the boxes.

    `np.asarray(masks)` gives `(K, H, W)` booleans, and `masks[k]` one `(H, W)` of them. A slice, a
    mask or an array of positions gives a subset.

    Attributes:
        crops: For each mask, a boolean array of the part of the image outside which it is empty.
        origins: `(K, 2)` int64, the (x, y) of each crop's first pixel.
        image_size: (H, W).
    """

    crops: Sequence[np.ndarray[Any, Any]]
    origins: np.ndarray[Any, Any]
    image_size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.crops)

    def __repr__(self) -> str:
        return f"Masks: {len(self)} of {self.image_size[0]} x {self.image_size[1]}"

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), *self.image_size

    @property
    def areas(self) -> np.ndarray[Any, Any]:
        """The number of pixels in each mask."""
        return np.array([np.count_nonzero(crop) for crop in self.crops], np.int64)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return np.asarray(self[[key]])[0]
        places = places_of(key, len(self))
        return Masks([self.crops[at] for at in places], self.origins[places], self.image_size)

    def __iter__(self) -> Iterator[np.ndarray[Any, Any]]:
        return (self[at] for at in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("Masks holds only crops, so an array of it is always a copy")
        dense = np.zeros(result_shape(self.shape, "use the crops, or fewer masks"), dtype or bool)
        for mask, crop, (x, y) in zip(dense, self.crops, self.origins.tolist(), strict=True):
            mask[y : y + crop.shape[0], x : x + crop.shape[1]] = crop
        return dense

    def to_rle(self) -> list[dict[str, Any]]:
        """The masks in COCO's compressed run-length encoding.

        Returns:
            For each mask a dict of "size" and "counts", ready for `json.dump` and pycocotools.

        Example:
            >>> import boxops
            >>> found = boxops.Detections([[0, 0, 2, 2]], [1], [0], masks=[[[0, 1], [1, 1]]])
            >>> found.masks.to_rle()
            [{'size': [2, 2], 'counts': '13'}]
        """
        (height, width), records = self.image_size, []
        for crop, (x, y) in zip(self.crops, self.origins.tolist(), strict=True):
            columns, rows = np.nonzero(np.diff(crop.T, axis=1, prepend=False, append=False))
            # A run that ends one column and goes on in the next gives the same edge twice.
            edges, repeats = np.unique((columns + x) * height + rows + y, return_counts=True)
            edges = edges[(repeats == 1) & (edges < height * width)]
            runs = np.diff(edges, prepend=0, append=height * width)
            records.append({"size": [height, width], "counts": _compressed(runs)})
        return records


Masks.__module__ = "boxops"  # which pickles name, so it must outlast any move of this file


def _compressed(runs: Any) -> str:
    """From the fourth on, runs are differences from the one two before; five bits to a letter."""
    runs[3:] -= runs[1:-2].copy()
    shifted = runs[:, None] >> np.arange(0, 65, 5)
    is_last = (shifted >= -16) & (shifted < 16)
    is_used = np.cumsum(is_last, axis=1) <= is_last
    return ((shifted & 31) + 32 * ~is_last + 48)[is_used].astype(np.uint8).tobytes().decode()


def places_of(key: Any, count: int) -> Any:
    """The positions that a slice, a mask, an array of positions or one position names."""
    if not isinstance(key, slice):
        key = host_copy("the index", key)
        key = key if key.size else slice(0)
    return np.arange(count)[key].flatten()


def as_masks(masks: Any) -> Masks:
    """From `(K, H, W)`, in which what is not 0 is set."""
    if isinstance(masks, Masks):
        return masks
    dense = host_copy("masks", masks)
    if dense.ndim != 3:
        raise shape_error("masks", "(K, H, W)", dense.shape)
    bounds = masks_to_boxes(dense).astype(np.int64)
    crops = [
        mask[y1 : y2 + 1, x1 : x2 + 1] != 0
        for mask, (x1, y1, x2, y2) in zip(dense, bounds, strict=True)
    ]
    return Masks(crops, bounds[:, :2], dense.shape[1:])


def joined(parts: Sequence[Masks], image_size: tuple[int, int]) -> Masks:
    return Masks(
        [crop for part in parts for crop in part.crops],
        np.concatenate([part.origins for part in parts]),
        image_size,
    )


def union(masks: Masks) -> Masks:
    """One mask of all that any of these has."""
    start = masks.origins.min(axis=0)
    ends = masks.origins - start + [crop.shape[::-1] for crop in masks.crops]
    whole = np.zeros(ends.max(axis=0)[::-1], bool)
    for crop, (right, bottom) in zip(masks.crops, ends.tolist(), strict=True):
        whole[bottom - crop.shape[0] : bottom, right - crop.shape[1] : right] |= crop
    return Masks([whole], start[None], masks.image_size)
