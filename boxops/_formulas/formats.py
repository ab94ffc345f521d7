"""Conversions between the ways to write a box as four numbers."""

from .binding import Box, Formula, V, vectorized

# How each format writes the extent along one axis, and whether y comes before x.
FORMATS = {
    "xyxy": ("ends", False),
    "xywh": ("start", False),
    "cxcywh": ("centre", False),
    "yxyx": ("ends", True),
}


# Each pair has a direct rule: a detour through the ends would round sizes far from the origin.
@vectorized
def unchanged(first: V, second: V) -> tuple[V, V]:
    return first, second


@vectorized
def ends_to_start(low: V, high: V) -> tuple[V, V]:
    return low, high - low


@vectorized
def ends_to_centre(low: V, high: V) -> tuple[V, V]:
    return (low + high) * 0.5, high - low


@vectorized
def start_to_ends(low: V, size: V) -> tuple[V, V]:
    return low, low + size


@vectorized
def start_to_centre(low: V, size: V) -> tuple[V, V]:
    return low + size * 0.5, size


@vectorized
def centre_to_ends(centre: V, size: V) -> tuple[V, V]:
    return centre - size * 0.5, centre + size * 0.5


@vectorized
def centre_to_start(centre: V, size: V) -> tuple[V, V]:
    return centre - size * 0.5, size


_RULES = {
    "ends": {"ends": unchanged, "start": ends_to_start, "centre": ends_to_centre},
    "start": {"ends": start_to_ends, "start": unchanged, "centre": start_to_centre},
    "centre": {"ends": centre_to_ends, "start": centre_to_start, "centre": unchanged},
}


def on_both_axes(rule: Formula, swap_axes: bool) -> Formula:
    @vectorized
    def convert(a: V, b: V, c: V, d: V) -> Box:
        a, c = rule(a, c)
        b, d = rule(b, d)
        if swap_axes:
            return b, a, d, c
        else:
            return a, b, c, d

    return convert


CONVERSIONS = {
    (source, target): on_both_axes(_RULES[extent][new_extent], y_first != new_y_first)
    for source, (extent, y_first) in FORMATS.items()
    for target, (new_extent, new_y_first) in FORMATS.items()
}
