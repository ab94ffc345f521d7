"""Random boxes, and hypothesis strategies for them."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays


def boxes(random, count, dtype=np.float32, extent=100.0, largest=40.0):
    corners = random.uniform(-extent / 4, extent, (count, 2))
    return np.hstack([corners, corners + random.uniform(1, largest, (count, 2))]).astype(dtype)


def _on_a_grid(random, count):
    """Small whole numbers: ties, exact thresholds, and flat and inverted boxes."""
    corners = random.integers(-4, 3 + int(count**0.5), (count, 2))
    return np.hstack([corners, corners + random.integers(-1, 7, (count, 2))])


def _mixed_sizes(random, count):
    centres, halves = random.uniform(0, 300, (count, 2)), np.exp(random.uniform(-2, 6, (count, 2)))
    return np.hstack([centres - halves, centres + halves])


def _clustered(random, count):
    return boxes(random, 12, float)[random.integers(0, 12, count)] + random.normal(0, 1, (count, 4))


def _with_outlier(random, count):
    result = boxes(random, count, float, 300)
    result[count // 2 :][:1] = [1e9, 1e9, 2e9, 2e9]
    return result


def _chain(random, count):
    return np.arange(count)[:, None] * [3, 0, 3, 0] + [0, 0, 10, 10]


LAYOUTS = {
    "plain": lambda random, count: boxes(random, count, float),
    "on a grid": _on_a_grid,
    "mixed sizes": _mixed_sizes,
    "clustered": _clustered,
    "with an outlier": _with_outlier,
    "chain": _chain,
    "nested": lambda random, count: (random.permutation(count)[:, None] + 1) * [-1, -1, 1, 1],
    "alike": lambda random, count: np.tile([1, 2, 5, 9], (count, 1)),
    "far away": lambda random, count: _on_a_grid(random, count) + 2**23,
    "underflowing": lambda random, count: boxes(random, count, float) * 1e-23,
}


def rotated(random, count, extent=100.0, largest=40.0):
    centres, sizes = random.uniform(0, extent, (count, 2)), random.uniform(1, largest, (count, 2))
    return np.c_[centres, sizes, random.uniform(-400, 400, count)]


def _turned_grid(random, count):
    """Shared edges and corners, equal boxes and empty ones, all turned by one angle."""
    angle = random.choice([0, 45, 30, random.uniform(0, 90)])
    centres = random.integers(0, 2 + int(count**0.5), (count, 2)) @ [1, 1j]
    centres = centres * np.exp(-1j * np.radians(angle))
    sizes, quarters = 2 * random.integers(0, 4, (count, 2)), random.integers(-4, 4, count)
    return np.c_[centres.real, centres.imag, sizes, angle + 90 * quarters]


def _slivers(random, count):
    result = rotated(random, count, 1e-3, 2) * [1, 1, 100, 1e-3, 1e-7]
    return result + [0, 0, 0, 0, random.uniform(0, 180)]


ROTATED_LAYOUTS = {
    "plain": rotated,
    "turned grid": _turned_grid,
    "slivers": _slivers,
    "clustered": lambda random, count: (
        rotated(random, 9)[random.integers(0, 9, count)] + random.normal(0, 1, (count, 5))
    ),
    "nearly alike": lambda random, count: rotated(random, 1) + random.normal(0, 1e-7, (count, 5)),
    "mixed sizes": lambda random, count: (
        rotated(random, count) * np.exp(random.uniform(-5, 4, (count, 1)) * [0, 0, 1, 1, 0])
    ),
    "tiny": lambda random, count: rotated(random, count) * [1e-12, 1e-12, 1e-12, 1e-12, 1],
    "on a map": lambda random, count: rotated(random, count) + [5e5, 6e6, 0, 0, 0],
}

rotated_layouts = st.sampled_from(list(ROTATED_LAYOUTS))
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
layouts = st.sampled_from(list(LAYOUTS))
floats = st.sampled_from([np.float32, np.float64])
thresholds = st.sampled_from([0.0, 1e-9, 0.1, 0.25, 1 / 3, 0.5, 0.7, 0.99, 1.0]) | st.floats(0, 1)


def exact_boxes(count):
    """Multiples of 1/8, whose sums and products are exact; some are flat or inverted."""
    return arrays(np.int64, (count, 4), elements=st.integers(-200, 200)).map(lambda a: a / 8)


def sound_boxes(count):
    return exact_boxes(count).map(lambda a: np.hstack([a[:, :2], a[:, :2] + abs(a[:, 2:]) + 0.125]))
