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
from boxops.boxes.masks import Masks, joined, union
from boxops.detections import Detections, each_image, masks_of, run_on_joined

from . import _seams

FLOAT32_PIXELS = 2**17  # up to here, float32 rounds by less than a hundredth of a pixel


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
    Its mask is that part's too, or else the union of all parts' masks.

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
    detections = each_image(detections)
    masks, fields = (
        masks_of("detections", detections),
        ("boxes", "scores", "labels", "keypoints", "extras"),
    )

    def merge(route: Route, found: Detections[Any]) -> Detections[Any] | None:
        frames = _tile_list(tiles, len(detections))
        # float32 cannot hold the pixels of a tile at map coordinates.
        if abs(frames).max(initial=0) > FLOAT32_PIXELS or (
            hasattr(tiles, "dtype") and host_copy("tiles", tiles).dtype == np.float64
        ):
            found.boxes = found.boxes.astype(np.float64)
            found.keypoints = (
                None if found.keypoints is None else found.keypoints.astype(np.float64)
            )
        owners = np.repeat(np.arange(len(frames)), [len(each) for each in detections])
        frames = frames.astype(found.boxes.dtype)
        corners = frames[owners, :2]
        for column in range(2 if found.fmt == "cxcywhr" else found.boxes.shape[1]):
            found.boxes[:, column] += corners[:, column % 2]
        if found.keypoints is not None:
            found.keypoints[..., :2] += corners[:, None]
        order = route.backend.rank(found.boxes, found.scores, math.nan)
        if order is None:
            return None
        labels = None if class_agnostic else found.labels[order]
        parts = _seams.Parts(
            found.boxes.take(order, axis=0), found.fmt, labels, owners[order], frames
        )
        best, chosen, boxes, is_cut, roots = _seams.objects(route.backend, parts, threshold, margin)
        chosen = order[chosen]
        further = (
            None if each is None else each[chosen] for each in (found.keypoints, found.extras)
        )
        scene = Detections(boxes, found.scores[order[best]], found.labels[chosen], chosen, *further)
        if masks:
            pieces, by_root = _in_scene(masks, frames), np.argsort(roots, kind="stable")
            members = np.split(order[by_root], roots[by_root].searchsorted(best[1:]))
            each = zip(chosen, is_cut, members, strict=False)
            whole = [union(pieces[group] if cut else pieces[[one]]) for one, cut, group in each]
            scene.masks = joined([pieces[:0], *whole], pieces.image_size)
        return scene

    return run_on_joined("detections", detections, merge, fields)


def _in_scene(masks: dict[int, Masks], tiles: Array) -> Masks:
    """The masks of all tiles end to end, in an image that reaches to the furthest tile."""
    validation.refuse(
        "tiles",
        ((tiles % 1 != 0) | (tiles < 0)).any(axis=1),
        tiles,
        "for masks, tiles must be whole pixels from 0",
    )
    moved, tiles = [], tiles.astype(np.int64)
    for place, own in masks.items():
        if len(own) and own.image_size != (
            size := tuple((tiles[place, :1:-1] - tiles[place, 1::-1]).tolist())
        ):
            raise ValueError(
                f"detections[{place}] has masks of size {own.image_size}, but its tile is {size}"
            )
        moved.append(Masks(own.crops, own.origins + tiles[place, :2], own.image_size))
    return joined(moved, (int(tiles[:, 3].max()), int(tiles[:, 2].max())))


def _tile_list(tiles: Any, count: int) -> Array:
    tiles = host_copy("tiles", tiles)
    if tiles.shape != (count, 4) and (tiles.size or count):
        raise shape_error("tiles", f"({count}, 4), to go with the detections", tiles.shape)
    tiles = Signature("merge_tiles", {"tiles": specs.BOX_LIST}).run(
        lambda route, tiles: tiles, tiles
    )
    validation.ground_truth("tiles", tiles)
    return tiles
