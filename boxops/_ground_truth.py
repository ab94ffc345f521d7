"""Ground truth as users hold it: one image, a padded batch, or a list of images."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _checks
from ._arrays import NUMBERS, Array, ArrayLike, Door, Route, shape_error
from ._arrays.roles import Role

_ROWS = dataclasses.replace(
    NUMBERS, expected="(G, 4 or 5), with or without a batch axis", min_axes=1, max_axes=3
)


class Scene(NamedTuple):
    route: Route
    batched: bool
    truths: list[Array]  # each (B, G, 4), or (B, G, 5) with a class first that is -1 for padding
    arrays: Sequence[Array]

    def result(self, batch: Array) -> Array:
        return self.route.restore(batch if self.batched else batch[0])


@functools.lru_cache(64)
def _door(names: tuple[str, ...], roles: tuple[Role, ...], on_host: bool) -> Door:
    return Door(dict(zip(names, roles, strict=True)), chooses=True, cuda=not on_host)


def enter_scene(
    truths: dict[str, ArrayLike],
    others: dict[str, tuple[Role, ArrayLike]],
    *,
    on_host: bool = False,
    needs_classes: bool = False,
) -> Scene:
    """Pass sets of ground truth and the other arrays of a call through one door."""
    parts = {name: _images(name, value) for name, value in truths.items()}
    rows = {key: (_ROWS, image) for images in parts.values() for key, image in images.items()}
    named = others | rows
    door = _door(tuple(named), tuple(role for role, _ in named.values()), on_host)
    route, arrays = door.enter(*(value for _, value in named.values()))
    entered, batches, batched = dict(zip(named, arrays, strict=True)), [], []
    for name, images in parts.items():
        widths = (5,) if needs_classes else (4, 5)
        shaped = [_with_width(route, key, entered[key], widths, name in images) for key in images]
        batched.append(name not in images or shaped[0].ndim == 3)
        if name not in images:
            batches.append(_padded(route, name, shaped))
        elif batched[-1]:
            batches.append(_with_classes(route, shaped[0]))
        elif len(batches) and not len(shaped[0]):  # [] is nothing in any image
            batches.append(route.xp.reshape(shaped[0], (len(batches[0]), 0, 4)))
        else:
            batches.append(shaped[0][None])
        if len(batches[-1]) != len(batches[0]):
            raise ValueError(
                f"{name} is for {len(batches[-1])} images, but there are {len(batches[0])}"
            )
    return Scene(route, batched[0], batches, arrays[: len(others)])


def _images(name: str, value: ArrayLike) -> dict[str, ArrayLike]:
    """A list of images by their names in errors, or else the value under its own name."""
    if isinstance(value, list | tuple) and value:
        first = value[0]
        if isinstance(first, list | tuple):
            is_image = not first or isinstance(first[0], list | tuple) or _axes(first[0]) > 0
        else:
            is_image = _axes(first) == 2 or 0 in getattr(first, "shape", ())
        if is_image:
            return {f"{name}[{place}]": image for place, image in enumerate(value)}
    return {name: value}


def _axes(value: Any) -> int:
    return getattr(value, "ndim", 0)


def _with_width(
    route: Route, name: str, rows: Array, widths: tuple[int, ...], whole: bool
) -> Array:
    if tuple(rows.shape) in ((0,), (0, 4), (0, 5)):
        return route.xp.reshape(rows, (0, widths[0]))
    if rows.ndim not in (2, 2 + whole) or rows.shape[-1] not in widths:
        what = (
            "(G, 5), as class and box" if widths == (5,) else "(G, 4), or (G, 5) with a class first"
        )
        raise shape_error(name, f"{what}, for each image", rows.shape)
    return rows


def _with_classes(route: Route, batch: Array) -> Array:
    """A batch of bare boxes gets class 0, and -1 for the points that it is padded with."""
    if batch.shape[2] == 5:
        return batch
    xp = route.xp
    with route.scope():
        is_padding = xp.all(batch[..., :2] == batch[..., 2:], axis=-1, keepdims=True)
        return xp.concat([0 - xp.astype(is_padding, batch.dtype), batch], axis=-1)


def _padded(route: Route, name: str, images: list[Array]) -> Array:
    xp, longest, like = route.xp, max(map(len, images)), images[0]
    if len({rows.shape[1] for rows in images if len(rows)}) > 1:
        raise ValueError(f"{name} has classes in some images and none in others")
    with route.scope():
        filler = xp.full((longest, 5), -1, dtype=like.dtype, device=like.device)
        pieces = [filler[:0]]
        for rows in images:
            if len(rows):
                pieces.append(
                    rows
                    if rows.shape[1] == 5
                    else xp.concat([filler[: len(rows), :1] + 1, rows], axis=1)
                )
            pieces.append(filler[len(rows) :])
        return xp.reshape(xp.concat(pieces), (len(images), longest, 5))


def refuse_bad_truth(name: str, scene: Scene, batch: Any) -> None:
    rows = batch if scene.batched else batch[0]
    (_checks.labels if rows.shape[-1] == 5 else _checks.ground_truth)(name, rows)
