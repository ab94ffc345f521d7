"""Outputs that come as one array for each level of a feature pyramid, in any order of axes."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from boxops._dispatch import Route, checks
from boxops._dispatch.annotations import Array
from boxops._dispatch.wrappers import unwrap

from . import grids, outputs
from .outputs import LAYOUTS, Output

# The axes that a level may have: Batch, Anchor, Height, Width, N for all rows, K for channels.
_AXES = {
    "channels_first": ("KHW", "BKHW", "BKN"),
    "channels_last": ("HWK", "BHWK", "NK", "BNK", "AHWK", "BAHWK"),
}


@dataclass(frozen=True)
class Pyramid:
    size: tuple[int, int]  # of the input
    strides: tuple[int, ...] | None  # None stands for the usual ones for so many levels
    per_cell: int = 1
    anchor_major: bool = False  # whether a level's rows go anchor by anchor, not cell by cell
    layout: str | None = None


@dataclass
class Levels:
    """An `Output` for each anchor of each level. Row r of a part is row `first + r * row_step`."""

    name: str
    parts: list[Output]
    first_rows: list[int]
    row_step: int
    row_count: int

    @property
    def width(self) -> int:
        return self.parts[0].values.shape[2]

    def columns(self, start: int, stop: int | None = None) -> "Levels":
        return replace(self, parts=[part.columns(start, stop) for part in self.parts])

    def sample(self, route: Route) -> Any:
        return self.parts[0].sample(route)

    def error(self, expected: str) -> ValueError:
        return ValueError(f"{self.name} must have {expected} for each anchor, got {self.width}")


def listed(name: str, value: Any) -> list[Any]:
    """The arrays of a runtime's list or dict of outputs."""
    if isinstance(value, Mapping):
        return list(value.values())
    if not isinstance(value, list | tuple):
        raise TypeError(f"{name} must be a list of arrays, got {type(value).__name__}")
    return list(value)


def are_levels(value: Any) -> bool:
    """A list of equal arrays is a batch, and a list of unequal ones is levels."""
    if not isinstance(value, list | tuple):
        return False
    shapes = {tuple(getattr(unwrap(each), "shape", ())) for each in value}
    return any(len(shape) > 2 for shape in shapes) or (
        len(shapes) > 1 and min(map(len, shapes)) == 2
    )


def run(head: str, decode: Callable[..., Any], pyramid: Pyramid, given: dict[str, Any]) -> Any:
    """Call `decode(route, strides, *outputs)`, for arrays of all rows or for lists of levels."""
    first, *others = given.values()
    if are_levels(first) or any(map(are_levels, others)):
        return run_on_levels(head, decode, pyramid, given)
    strides = pyramid.strides or grids.USUAL_STRIDES

    def on_rows(route: Route, scores: Output, *rest: Output) -> Any:
        grids.check_rows(scores, pyramid.size, strides, pyramid.per_cell)
        return decode(route, strides, scores, *rest)

    return outputs.run(_signature(head, tuple(given)), on_rows, *given.values())


@functools.cache
def _signature(head: str, names: tuple[str, ...]) -> Any:
    return outputs.signature(head, *names[:2], optional=names[2:])


def run_on_levels(
    head: str, decode: Callable[..., Any], pyramid: Pyramid, given: dict[str, Any]
) -> Any:
    """Call `decode(route, strides, *outputs)`, with each given list as `Levels`, or None."""
    checks.choice("layout", pyramid.layout, LAYOUTS)
    lists = {
        name: listed(name, each)
        for name, each in given.items()
        if each is not None or name == next(iter(given))
    }
    sources = {
        f"{name}[{at}]": level for name, each in lists.items() for at, level in enumerate(each)
    }
    if len({*map(len, lists.values())}) > 1 or not sources:
        counts = {name: len(each) for name, each in lists.items()}
        raise ValueError(f"each output must have one array for each level, got {counts}")

    def on_levels(route: Route, *arrays: Array) -> Any:
        rest = (
            outputs.as_output(route, *named, array)
            for named, array in zip(sources.items(), arrays, strict=True)
        )
        groups = {name: _finest_first([next(rest) for _ in each]) for name, each in lists.items()}
        shapes = tuple(
            (name, *(tuple(x.values.shape) for x in each)) for name, each in groups.items()
        )
        axes, strides = _axes_and_strides(pyramid, shapes)
        read = {name: _as_levels(name, each, axes, pyramid) for name, each in groups.items()}
        return decode(route, strides, *map(read.get, given))

    return outputs.signature(head, *sources).run(on_levels, *map(unwrap, sources.values()))


def _finest_first(levels: list[Output]) -> list[Output]:
    return sorted(levels, key=_size, reverse=True)


def _size(level: Output) -> Any:
    first, *rest = level.values.shape or (1,)
    return math.prod(rest) * (first or 1 if type(first) is int else 1)  # a batch may be a symbol


@functools.lru_cache(64)
def _axes_and_strides(pyramid: Pyramid, shapes: tuple[Any, ...]) -> tuple[str, tuple[int, ...]]:
    """The one reading that all the shapes fit."""
    known = [tuple(sorted(pyramid.strides))] if pyramid.strides else grids.KNOWN_STRIDES
    fitting = [
        (axes, strides)
        for layout, forms in _AXES.items()
        if pyramid.layout in (None, layout)
        for axes in forms
        for strides in known
        if _fits(pyramid, axes, strides, [each[1:] for each in shapes])
    ]
    if len({axes for axes, _ in fitting}) == 1 or (fitting and pyramid.layout):
        return fitting[0]
    described = " and ".join(
        f"{name} of shapes {', '.join(map(str, each))}" for name, *each in shapes
    )
    if fitting:
        raise ValueError(
            f'{described} can be read in two ways; pass layout="channels_first" or '
            '"channels_last". Of four axes, the first is then the batch'
        )
    steps = f"strides {pyramid.strides}" if pyramid.strides else "the usual strides"
    raise ValueError(
        f"{described} are no pyramid for input_size {pyramid.size} and {steps}, with "
        f"{pyramid.per_cell} anchor(s) to a cell; check the input size and the strides"
    )


def _fits(pyramid: Pyramid, axes: str, strides: tuple[int, ...], groups: Sequence[Any]) -> bool:
    anchors, batch_sizes = pyramid.per_cell, set()
    if (
        (anchors == 1 and "A" in axes)
        or (anchors > 1 and axes == "BKN")
        or len(strides) != len(groups[0])
    ):
        return False
    for shapes in groups:
        channels = set()
        for shape, (height, width) in zip(
            shapes, grids.map_sizes(pyramid.size, strides), strict=True
        ):
            if len(shape) != len(axes):
                return False
            sizes = dict(zip(axes, shape, strict=True))
            wanted = {"A": anchors, "H": height, "W": width, "N": height * width * anchors}
            holds_anchors = "A" not in axes and "N" not in axes
            if any(sizes.get(axis, n) != n for axis, n in wanted.items()) or (
                holds_anchors and sizes["K"] % anchors
            ):
                return False
            channels.add(sizes["K"])
            batch_sizes.add(sizes.get("B"))
        if len(channels) > 1:
            return False
    return len(batch_sizes) == 1


@functools.lru_cache(256)
def _view_of(
    shape: tuple[int, ...], axes: str, anchors: int, anchor_major: bool
) -> tuple[Any, Any]:
    """The shape, and then the order of axes, that make a level (B, A, cells, K) with no copy."""
    sizes = dict(zip(axes, shape, strict=True))
    images, cells = (
        sizes.get("B", 1),
        sizes["N"] // anchors if "N" in axes else sizes["H"] * sizes["W"],
    )
    width = sizes["K"] if "A" in axes or "N" in axes else sizes["K"] // anchors
    if axes[-1] != "K":
        return (images, anchors, width, cells), (2, 3)
    if "A" in axes or ("N" in axes and anchor_major):
        return (images, anchors, cells, width), (0, 0)
    return (images, cells, anchors, width), (1, 2)


def _as_levels(name: str, arrays: list[Output], axes: str, pyramid: Pyramid) -> Levels:
    anchors, anchor_major, batched = pyramid.per_cell, pyramid.anchor_major, "B" in axes
    parts, first_rows, start = [], [], 0
    for level in arrays:
        shape, swapped = _view_of(tuple(level.values.shape), axes, anchors, anchor_major)
        table = level.values.reshape(shape).swapaxes(*swapped)
        cells = table.shape[2]
        for anchor in range(anchors):
            values = table[:, anchor]
            parts.append(type(level)(level.name, values, batched, level.zero, level.scale))
            first_rows.append(start + anchor * (cells if anchor_major else 1))
        start += anchors * cells
    return Levels(name, parts, first_rows, 1 if anchor_major else anchors, start)
