"""Cutting a large image into tiles, and putting their detections together again."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _checks, _seams
from ._arrays import (
    BOX_LIST,
    CLASS_IDS,
    SCORES,
    Array,
    ArrayLike,
    Door,
    Route,
    host_copy,
    indices_like,
    outside_graphs,
    shape_error,
)
from .detections import EXTRAS, KEYPOINTS, Detections, format_of


def tile_grid(
    image_size: ArrayLike, tile_size: ArrayLike, overlap: ArrayLike, *, like: Array | None = None
) -> Array:
    """Tiles that cover an image, row by row, as int64 xyxy `(T, 4)`: `image[y1:y2, x1:x2]`.

    The last tile of a row or column is moved back to end with the image, so all have one size.

    Args:
        image_size, tile_size: (height, width) in pixels, or one number for a square.
        overlap: How much neighbours share at least, as one number or (vertical, horizontal):
            whole pixels, or below 1 a fraction of the tile.
        like: An array whose library and device to take, instead of NumPy.
    """
    image = _checks.pixel_size("image_size", image_size)
    tile = _checks.pixel_size("tile_size", tile_size)
    if max(*image, *tile) > 2**53:
        raise ValueError(f"image_size and tile_size must be at most 2^53, got {image} and {tile}")
    shared = _checks.numbers("overlap", overlap)
    if len(shared) not in (1, 2):
        raise ValueError(f"overlap must be one number or two, got {shared}")
    steps = [_step(*each) for each in zip(tile, (shared[0], shared[-1]), strict=True)]
    (height, width), (bottom, right) = map(min, image, tile), image
    rows, columns = -((height - bottom) // steps[0]) + 1, -((width - right) // steps[1]) + 1
    tiles = np.empty(_checks.result_shape((rows, columns, 4)), np.int64)
    xs, ys = np.arange(0, columns * steps[1], steps[1]), np.arange(0, rows * steps[0], steps[0])
    xs[-1], ys[-1] = right - width, bottom - height
    planes = tiles.T
    planes[0], planes[1], planes[2], planes[3] = xs[:, None], ys, xs[:, None] + width, ys + height
    tiles = tiles.reshape(-1, 4)
    return tiles if like is None else indices_like("like", like, tiles)


def _step(side: int, overlap: float) -> int:
    if not 0 <= overlap < side or (overlap > 1 and overlap % 1):
        raise ValueError(
            f"overlap must be a fraction within [0, 1), or whole pixels below the tile's {side}, "
            f"got {overlap:g}"
        )
    return max(side - math.ceil(round(overlap * side, 6) if overlap < 1 else overlap), 1)


@outside_graphs
def merge_tiles(
    detections: Sequence[Detections],
    tiles: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    margin: float = 2.0,
    class_agnostic: bool = False,
) -> Detections:
    """The detections of all tiles in the scene's pixels, with each object once, best first.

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
        margin: A box counts as cut if it ends within so many pixels of a seam, plus a tenth of the
            tiles' overlap. Where tiles only touch, the gap between two parts must be less.
        class_agnostic: Join detections whatever their labels.
    """
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    margin = _checks.number("margin", margin, 0, 1e9)
    detections = [detections] if isinstance(detections, Detections) else list(detections)
    route, found = _gathered(detections)
    if hasattr(tiles, "dtype") and host_copy("tiles", tiles).dtype == np.float64:
        found.boxes = found.boxes.astype(np.float64)
    tiles = _tile_list(tiles, len(detections)).astype(found.boxes.dtype)
    counts = [len(each) for each in detections]
    corners = np.repeat(tiles[:, :2], counts, axis=0)
    for column in range(2 if found.fmt == "cxcywhr" else found.boxes.shape[1]):
        found.boxes[:, column] += corners[:, column % 2]
    if found.keypoints is not None:
        found.keypoints[..., :2] += corners[:, None]

    order = route.backend.rank(found.boxes, found.scores, math.nan)
    if order is None:
        for place, each in enumerate(detections):
            _checks.finite_boxes(f"detections[{place}].boxes", each.boxes)
            _checks.ordered_scores(f"detections[{place}].scores", each.scores)
        raise _checks.too_large("the boxes in the scene", found.boxes)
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
    return Detections(*(None if each is None else route.restore(each) for each in fields))


def _tile_list(tiles: ArrayLike, count: int) -> Array:
    tiles = host_copy("tiles", tiles)
    if tiles.shape != (count, 4) and (tiles.size or count):
        raise shape_error("tiles", f"({count}, 4), to go with the detections", tiles.shape)
    _, (tiles,) = Door({"tiles": BOX_LIST}).enter(tiles)
    _checks.ground_truth("tiles", tiles)
    return tiles


def _gathered(detections: Sequence[Any]) -> tuple[Route, Detections]:
    """All tiles' detections end to end, in new NumPy arrays."""
    for place, each in enumerate(detections):
        if not isinstance(each, Detections):
            raise TypeError(f"detections[{place}] must be Detections, got {type(each).__name__}")
    # An empty tile need not have the fields or the format of the others.
    tiles = {place: each for place, each in enumerate(detections) if len(each)} or {
        0: detections[0] if detections else Detections(np.empty((0, 4), "f"), np.empty(0, "f"), [])
    }
    first = next(iter(tiles.values()))
    roles = {"boxes": BOX_LIST.with_width(_checks.ROW_LENGTHS[format_of(first.boxes)])}
    roles |= {"scores": SCORES, "labels": CLASS_IDS, "keypoints": KEYPOINTS, "extras": EXTRAS}
    fields = [
        field for field in roles if any(getattr(one, field) is not None for one in tiles.values())
    ]
    door = Door(
        {f"detections[{place}].{field}": roles[field] for field in fields for place in tiles},
        chooses=True,
        cuda=False,
    )
    route, arrays = door.enter(
        *(getattr(each, field) for field in fields for each in tiles.values())
    )
    for place, (name, array) in enumerate(zip(door.names, arrays, strict=True)):
        if len(array) != len(arrays[place % len(tiles)]):
            raise _checks.length_error(name, array, arrays[place % len(tiles)])
    columns = (arrays[at : at + len(tiles)] for at in range(0, len(arrays), len(tiles)))
    return route, Detections(**dict(zip(fields, map(np.concatenate, columns), strict=True)))
