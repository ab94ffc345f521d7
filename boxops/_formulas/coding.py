"""A box as a shift and a log scale of its anchor, and back."""

from .basics import at_most, within
from .binding import Box, V, vectorized, xp
from .exponential import exp
from .formats import centre_to_ends, ends_to_centre
from .inverses import log


# fmt: off
@vectorized
def encode_axis(anchor_low: V, anchor_high: V, low: V, high: V,
                shift_weight: V, size_weight: V, min_ratio: V, max_ratio: V) -> tuple[V, V]:
    # An anchor with no extent decodes to itself whatever the offsets, so they are 0.
    flat = anchor_high <= anchor_low
    anchor_size = xp.where(flat, 1.0, anchor_high - anchor_low)
    shift = ((low - anchor_low) + (high - anchor_high)) * 0.5 / anchor_size
    ratio = within((high - low) / anchor_size, min_ratio, max_ratio)
    used = xp.where(flat, 0.0, anchor_size) / anchor_size  # 0 or 1; as a factor it keeps NaN
    return shift * shift_weight * used, log(ratio) * size_weight * used

@vectorized
def encode(ax1: V, ay1: V, ax2: V, ay2: V, x1: V, y1: V, x2: V, y2: V,
           wx: V, wy: V, ww: V, wh: V, min_ratio: V, max_ratio: V) -> Box:
    dx, dw = encode_axis(ax1, ax2, x1, x2, wx, ww, min_ratio, max_ratio)
    dy, dh = encode_axis(ay1, ay2, y1, y2, wy, wh, min_ratio, max_ratio)
    return dx, dy, dw, dh

@vectorized
def decode_axis(anchor_low: V, anchor_high: V, shift: V, growth: V,
                max_growth: V) -> tuple[V, V]:
    centre, size = ends_to_centre(anchor_low, anchor_high)
    return centre_to_ends(centre + xp.multiply(shift, size),
                          xp.multiply(exp(at_most(growth, max_growth)), size))

@vectorized
def decode(ax1: V, ay1: V, ax2: V, ay2: V, dx: V, dy: V, dw: V, dh: V,
           wx: V, wy: V, ww: V, wh: V, max_growth: V) -> Box:
    x1, x2 = decode_axis(ax1, ax2, dx / wx, dw / ww, max_growth)
    y1, y2 = decode_axis(ay1, ay2, dy / wy, dh / wh, max_growth)
    return x1, y1, x2, y2

@vectorized
def encode_distances(x: V, y: V, x_unit: V, y_unit: V, x1: V, y1: V, x2: V, y2: V) -> Box:
    return (x - x1) / x_unit, (y - y1) / y_unit, (x2 - x) / x_unit, (y2 - y) / y_unit

@vectorized
def decode_distances(x: V, y: V, x_unit: V, y_unit: V,
                     left: V, top: V, right: V, bottom: V) -> Box:
    return (x - xp.multiply(left, x_unit), y - xp.multiply(top, y_unit),
            x + xp.multiply(right, x_unit), y + xp.multiply(bottom, y_unit))
# fmt: on
