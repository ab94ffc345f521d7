"""Test inputs: seeded layouts of any size, and hypothesis strategies for small scenes.

A law is checked on both. Strategies draw every number, so a failure shrinks to a few boxes.
Layouts reach the sizes at which kernels change, which are too large to draw.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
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

THRESHOLDS = [0.0, 1e-9, 0.1, 0.25, 1 / 3, 0.5, 0.7, 0.99, 1.0]
FLOATS = [np.float32, np.float64]
QUICK_STEP = 13  # a prime, so that the quick cases vary along every axis


def seeded(repeats=1, **axes):
    """Parametrise over all combinations of `axes`, with another seed for `random` in each case.

    One case in `QUICK_STEP` is in the quick run.
    """
    combinations = list(itertools.product(*axes.values())) * repeats
    cases = [
        pytest.param(seed, *values, marks=[pytest.mark.slow] if seed % QUICK_STEP else [])
        for seed, values in enumerate(combinations)
    ]
    return pytest.mark.parametrize(("random", *axes), cases, indirect=["random"])


def pick(random, options):
    """Like `random.choice`, but the option keeps its type."""
    return options[random.integers(len(options))]


def pick_threshold(random):
    return pick(random, THRESHOLDS) if random.random() < 0.5 else random.random()


floats = st.sampled_from(FLOATS)
thresholds = st.sampled_from(THRESHOLDS) | st.floats(0, 1)


@st.composite
def thresholds_at(draw, overlaps):
    """Any threshold, or as often one that equals an overlap in the scene, where > and >= differ."""
    exact = np.unique(overlaps[(overlaps >= 0) & (overlaps <= 1)]).tolist()
    return draw(st.sampled_from(exact) if draw(st.booleans()) and exact else thresholds)


def hundredths(low, high):
    """Short to read, but inexact in binary."""
    return st.integers(round(low * 100), round(high * 100)).map(lambda number: number / 100)


@st.composite
def rows(draw, row, min_size=0, max_size=24):
    """Three lists joined: one seldom fills a SIMD vector, and a large minimum shrinks badly."""
    third = (max_size - min_size) // 3
    first = draw(st.lists(row, min_size=min_size, max_size=max_size - 2 * third))
    return first + draw(st.lists(row, max_size=third)) + draw(st.lists(row, max_size=third))


def _from_corner(x, y, width, height):
    return [x, y, x + width, y + height]


def box_rows(position, side):
    return st.builds(_from_corner, position, position, side, side)


_POWERS_OF_TWO = st.integers(-6, 9).map(lambda exponent: 2.0**exponent)
_ON_A_GRID = box_rows(st.integers(-2, 4), st.sampled_from([1, 2, 3, 4, 6, 0, -1]))
_UPRIGHT = (
    _ON_A_GRID
    | box_rows(hundredths(-5, 5), hundredths(1, 12))
    | box_rows(st.integers(-9, 9), _POWERS_OF_TWO | st.sampled_from([3, 5, 1e9]))
)
_ANGLES = st.sampled_from([0, 90, 45, 30, -90, 180]) | hundredths(-400, 400)
_EVEN_SIDES = st.sampled_from([2, 4, 6, 0])
_TURNED_GRID = st.tuples(
    *[st.integers(0, 4)] * 2, _EVEN_SIDES, _EVEN_SIDES, st.sampled_from([0, 90, -90, 180])
)
_ROTATED = (
    _TURNED_GRID
    | st.tuples(*[hundredths(0, 9)] * 2, *[hundredths(1, 12) | _POWERS_OF_TWO] * 2, _ANGLES)
    # Almost the same box, and almost parallel slivers.
    | st.tuples(*[st.sampled_from([2, 2 + 1e-7])] * 4, st.sampled_from([0, 1e-7]))
    | st.tuples(*[st.sampled_from([0, 5e-4])] * 2, st.just(100), st.just(1e-3), hundredths(0, 0.02))
)


@st.composite
def _upright_placements(draw, underflow):
    """Where float32 has only whole numbers, and a scale at which its areas are subnormal."""
    moves = [(1, 0), (0.1, 0), (1, 2**23)] + [(1e-23, 0), (1e-21, 0)] * underflow
    scale, shift = draw(st.just((1, 0)) | st.sampled_from(moves))
    return lambda boxes: np.array(boxes, float).reshape(-1, 4) * scale + shift


@st.composite
def _rotated_placements(draw):
    """The whole scene turned, so that shared edges stay shared; then tiny, or on a map."""
    angle = draw(_ANGLES)
    scale, shift = draw(st.sampled_from([(1, 0), (1e-12, 0), (1, 5e5 + 6e6j)]))

    def place(boxes):
        x, y, width, height, degrees = np.array(boxes, float).reshape(-1, 5).T
        centres = (x + 1j * y) * np.exp(-1j * np.radians(angle)) * scale + shift
        return np.c_[centres.real, centres.imag, width * scale, height * scale, degrees + angle]

    return place


def _style(draw, rotated, underflow):
    """A strategy for one box, and a function that makes an array of such boxes."""
    if rotated:
        return draw(st.sampled_from([_TURNED_GRID, _ROTATED])), draw(_rotated_placements())
    return draw(st.sampled_from([_ON_A_GRID, _UPRIGHT])), draw(_upright_placements(underflow))


@st.composite
def rotated_boxes(draw, min_size=1):
    """cxcywhr in float64."""
    box, place = _style(draw, rotated=True, underflow=False)
    return place(draw(rows(box, min_size, 16)))


@st.composite
def box_pairs(draw, min_size=0, dtypes=floats, rotated=False, underflow=True):
    """Two sets of boxes in the same place: a shorter one, and a longer one."""
    (box, place), dtype = _style(draw, rotated, underflow), draw(dtypes)
    return tuple(place(draw(rows(box, min_size, most))).astype(dtype) for most in (8, 20))


def without_inversion(boxes):
    return np.c_[boxes[:, :2], np.maximum(boxes[:, :2], boxes[:, 2:])]


def objects_and_anchors(**options):
    """Objects may be flat, but only anchors may be inverted."""
    return box_pairs(1, **options).map(lambda pair: (without_inversion(pair[0]), pair[1]))


probabilities = st.sampled_from([0.5, 1.0, 0.25, 0.0]) | hundredths(0, 1)
any_scores = probabilities | st.sampled_from([-0.25, -0.0, -np.inf, np.inf])
CLASS_IDS = [0], [0, 1, 2], [0, 64, -(2**63), 2**63 - 1]


class Candidates(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray


@st.composite
def candidates(draw, min_size=0, dtypes=floats, scores=any_scores, rotated=False, underflow=True):
    """The input of NMS. It is drawn by row, so that shrinking can drop any one candidate."""
    box, place = _style(draw, rotated, underflow)
    class_ids = st.sampled_from(draw(st.sampled_from(CLASS_IDS)))
    drawn = draw(rows(st.tuples(box, scores, class_ids), min_size))
    boxes, values, classes = ([row[column] for row in drawn] for column in range(3))
    return Candidates(
        place(boxes).astype(draw(dtypes)),
        np.array(values, draw(dtypes)),
        np.array(classes, np.int64),
    )


nms_limits = st.fixed_dictionaries(
    {},
    optional={
        "score_threshold": st.sampled_from([0.0, 0.25, 0.5, -0.25, 9.0]),
        "max_output": st.sampled_from([1, 2, 5, 0, 10**30]),
    },
)

# In pixels, for strides of 8 and more. Multiples of 4 put cell centres on the edges of boxes.
pixel_boxes = box_rows(
    st.integers(0, 6).map(lambda step: 4 * step), st.sampled_from([8, 16, 24, 40, 4, 2])
) | box_rows(hundredths(-8, 24), hundredths(1, 60))


class DenseScene(NamedTuple):
    labels: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    points: np.ndarray
    strides: np.ndarray


@st.composite
def dense_scenes(draw, max_objects=5, min_points=1, max_points=30):
    """Objects of two classes, and what a head predicts at some cells of its pyramid."""
    objects = draw(rows(st.tuples(st.integers(0, 1), pixel_boxes), 1, max_objects))
    labels = np.array([[label, *box] for label, box in objects], float)
    predicted = pixel_boxes | st.sampled_from([box for _, box in objects])
    cell, stride = st.integers(0, 3), st.sampled_from([8, 16])
    row = st.tuples(predicted, probabilities, probabilities, cell, cell, stride)
    table = np.array(
        [[*box, *rest] for box, *rest in draw(rows(row, min_points, max_points))], float
    )
    points = (table[:, 6:8] + 0.5) * table[:, 8:]
    return DenseScene(labels, table[:, :4], table[:, 4:6], points, table[:, 8])


def exact_boxes(count):
    """Multiples of 1/8, whose sums and products are exact; some are flat or inverted."""
    return arrays(np.int64, (count, 4), elements=st.integers(-200, 200)).map(lambda a: a / 8)


def sound_boxes(count):
    return exact_boxes(count).map(lambda a: np.hstack([a[:, :2], a[:, :2] + abs(a[:, 2:]) + 0.125]))
