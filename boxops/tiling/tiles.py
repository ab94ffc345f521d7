"""Cutting a large image into tiles, and putting their detections together again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, Signature, checks, host_copy, selection, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Size
from boxops._dispatch.creation import run_like
from boxops.detections import EXTRAS, KEYPOINTS, Detections, format_of

from . import _seams


def tile_grid(
    image_size: Size,
    tile_size: Size,
    overlap: float | ArrayLike[Any],
    *,
    like: ArrayLike[ArrayT] | None = None,
) -> ArrayT:
    """Tiles that cover an image, row by row.

    The last tile of a row or column is moved back to end with the image, so all have one size.

    Args:
        image_size: (height, width) in pixels, or one number for a square.
        tile_size: Likewise.
        overlap: How much neighbours share at least, as one number or (vertical, horizontal):
            whole pixels, or below 1 a fraction of the tile.
        like: An array whose library and device to take, instead of NumPy.

    Returns:
        int64 `(T, 4)` as xyxy. A tile's pixels are `image[y1:y2, x1:x2]`.

    Example:
        >>> import boxops
        >>> boxops.tile_grid((500, 900), 500, overlap=100).tolist()
        [[0, 0, 500, 500], [400, 0, 900, 500]]
    """
    image = checks.pixel_size("image_size", image_size)
    tile = checks.pixel_size("tile_size", tile_size)
    if max(*image, *tile) > 2**53:
        raise ValueError(f"image_size and tile_size must be at most 2^53, got {image} and {tile}")
    shared = checks.numbers("overlap", overlap)
    if len(shared) not in (1, 2):
        raise ValueError(f"overlap must be one number or two, got {shared}")
    steps = [_step(*each) for each in zip(tile, (shared[0], shared[-1]), strict=True)]
    (height, width), (bottom, right) = map(min, image, tile), image
    rows, columns = -((height - bottom) // steps[0]) + 1, -((width - right) // steps[1]) + 1
    tiles = np.empty(validation.result_shape((rows, columns, 4)), np.int64)
    xs, ys = np.arange(0, columns * steps[1], steps[1]), np.arange(0, rows * steps[0], steps[0])
    xs[-1], ys[-1] = right - width, bottom - height
    planes = tiles.T
    planes[0], planes[1], planes[2], planes[3] = xs[:, None], ys, xs[:, None] + width, ys + height
    return run_like("like", like, lambda route, tiles: tiles, tiles.reshape(-1, 4))


def _step(side: int, overlap: float) -> int:
    if not 0 <= overlap < side or (overlap > 1 and overlap % 1):
        raise ValueError(
            f"overlap must be a fraction within [0, 1), or whole pixels below the tile's {side}, "
            f"got {overlap:g}"
        )
    return max(side - math.ceil(round(overlap * side, 6) if overlap < 1 else overlap), 1)


@selection
def merge_tiles(
    detections: Sequence[Detections[ArrayT]],
    tiles: ArrayLike[Any],
    iou_threshold: float = 0.5,
    *,
    margin: float = 2.0,
    class_agnostic: bool = False,
) -> Detections[ArrayT]:
    """The detections of all tiles in the whole image's pixels, with each object once.

    Two detections of one label from different tiles are one object if their IoU is above
    `iou_threshold`, leaving out what lies beyond a seam that cuts either. The best fits are joined
    first, and never two detections of one tile: so neighbours stay apart, as does a small object
    inside a large one.

    An object gets the highest score of its parts. It gets the box of the best part whose tile
    holds all of it, or else the box around all parts. The label, keypoints and extras are that
    part's, or else the best part's, and `indices` gives its place among all tiles' detections.

    Args:
        detections: One for each tile, upright or rotated, in pixels from the tile's corner.
        tiles: `(T, 4)` as xyxy, from `tile_grid` or of any other layout.
        iou_threshold: Within [0, 1].
        margin: A box counts as cut if it ends within so many pixels of a seam, plus a tenth of the
            tiles' overlap. Where tiles only touch, the gap between two parts must be less.
        class_agnostic: Join detections whatever their labels.

    Returns:
        One `Detections`, best first.

    Example:
        >>> import boxops
        >>> left = boxops.Detections([[300, 50, 500, 90]], [0.8], [0])
        >>> right = boxops.Detections([[0, 50, 250, 90]], [0.9], [0])
        >>> boxops.merge_tiles([left, right], [[0, 0, 500, 500], [400, 0, 900, 500]]).boxes.tolist()
        [[300.0, 50.0, 650.0, 90.0]]
    """
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)
    margin = checks.number("margin", margin, 0, 1e9)
    detections = [detections] if isinstance(detections, Detections) else list(detections)
    parts, signature = _fields_of(detections)
    fields = list(dict.fromkeys(name.rpartition(".")[2] for name in signature.names))

    def merge(route: Route, *arrays: Array) -> Detections[Any] | None:
        found = Detections(
            **dict(
                zip(fields, checks.joined_fields(signature.names, arrays, len(parts)), strict=True)
            )
        )
        counts = [len(each) for each in detections]
        return _merged(route, found, counts, tiles, threshold, margin, class_agnostic)

    return signature.run(merge, *[getattr(part, field) for field in fields for part in parts])


def _merged(
    route: Route,
    found: Detections[Any],
    counts: list[int],
    tiles: Any,
    threshold: float,
    margin: float,
    class_agnostic: bool,
) -> Detections[Any] | None:
    if hasattr(tiles, "dtype") and host_copy("tiles", tiles).dtype == np.float64:
        found.boxes = found.boxes.astype(np.float64)
    tiles = _tile_list(tiles, len(counts)).astype(found.boxes.dtype)
    corners = np.repeat(tiles[:, :2], counts, axis=0)
    for column in range(2 if found.fmt == "cxcywhr" else found.boxes.shape[1]):
        found.boxes[:, column] += corners[:, column % 2]
    if found.keypoints is not None:
        found.keypoints[..., :2] += corners[:, None]

    order = route.backend.rank(found.boxes, found.scores, math.nan)
    if order is None:
        return None
    parts = _seams.Parts(
        found.boxes.take(order, axis=0),
        found.fmt,
        None if class_agnostic else found.labels[order],
        np.repeat(np.arange(len(tiles)), counts)[order],
        tiles,
    )
    best, leaders, boxes = _seams.objects(route.backend, parts, threshold, margin)
    leaders = order[leaders]
    fields = [boxes, found.scores[order[best]], found.labels[leaders], leaders]
    fields += [None if each is None else each[leaders] for each in (found.keypoints, found.extras)]
    return Detections(*fields)


def _tile_list(tiles: Any, count: int) -> Array:
    tiles = host_copy("tiles", tiles)
    if tiles.shape != (count, 4) and (tiles.size or count):
        raise shape_error("tiles", f"({count}, 4), to go with the detections", tiles.shape)
    _, (tiles,) = Signature("merge_tiles", {"tiles": specs.BOX_LIST}).prepare([tiles])
    validation.ground_truth("tiles", tiles)
    return tiles


def _fields_of(detections: Sequence[Any]) -> tuple[list[Any], Signature]:
    """The detections that count, and a signature that goes field by field and then by tile."""
    for place, each in enumerate(detections):
        if not isinstance(each, Detections):
            raise TypeError(f"detections[{place}] must be Detections, got {type(each).__name__}")
    # An empty tile need not have the fields or the format of the others.
    tiles = {place: each for place, each in enumerate(detections) if len(each)} or {
        0: detections[0] if detections else Detections(np.empty((0, 4), "f"), np.empty(0, "f"), [])
    }
    first = next(iter(tiles.values()))
    by_field = {"boxes": specs.BOX_LIST.with_width(checks.ROW_LENGTHS[format_of(first.boxes)])}
    by_field |= {
        "scores": specs.SCORES,
        "labels": specs.CLASS_IDS,
        "keypoints": KEYPOINTS,
        "extras": EXTRAS,
    }
    fields = [
        field
        for field in by_field
        if any(getattr(one, field) is not None for one in tiles.values())
    ]
    named = {f"detections[{place}].{field}": by_field[field] for field in fields for place in tiles}
    return list(tiles.values()), Signature("merge_tiles", named)
