"""`overlapping_pairs` against the matrix."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import boxops
from boxops import overlapping_pairs
from boxops._backends import validation
from boxops.boxes import sparse

from . import reference, samples
from .libraries import need

SIZES = [0, 1, 9, 70, 600]


def assert_entries(first, second, threshold, fmt, matrix):
    places = np.nonzero(matrix > threshold)
    for dense_entries in 0, 2**40:
        with mock.patch.object(sparse, "DENSE_ENTRIES", dense_entries):
            result = overlapping_pairs(first, second, threshold, fmt=fmt)
        for part, expected in zip(result, (*places, matrix[places]), strict=True):
            assert_array_equal(part, expected, strict=True)


@given(samples.box_pairs(), st.data())
def test_upright(pair, data):
    matrix = reference.iou(*pair)
    assert_entries(
        *pair, data.draw(samples.thresholds_at(matrix), label="threshold"), "xyxy", matrix
    )


@given(samples.box_pairs(rotated=True), st.data())
def test_rotated(pair, data):
    matrix = boxops.box_iou(*pair, "cxcywhr")
    assert_entries(
        *pair, data.draw(samples.thresholds_at(matrix), label="threshold"), "cxcywhr", matrix
    )


@samples.seeded(layout=samples.LAYOUTS, rows=SIZES)
def test_upright_layouts(random, layout, rows):
    columns, dtype = samples.pick(random, SIZES), samples.pick(random, samples.FLOATS)
    threshold = samples.pick_threshold(random)
    boxes = samples.LAYOUTS[layout](random, rows + columns).astype(dtype)
    for first, second in (boxes[:rows], boxes[rows:]), (boxes, boxes):
        assert_entries(first, second, threshold, "xyxy", reference.iou(first, second))


@samples.seeded(layout=samples.ROTATED_LAYOUTS, rows=SIZES)
def test_rotated_layouts(random, layout, rows):
    columns, dtype = samples.pick(random, SIZES), samples.pick(random, samples.FLOATS)
    threshold = samples.pick_threshold(random)
    boxes = samples.ROTATED_LAYOUTS[layout](random, rows + columns).astype(dtype)
    first, second = boxes[:rows], boxes[rows:]
    assert_entries(first, second, threshold, "cxcywhr", boxops.box_iou(first, second, "cxcywhr"))


@pytest.mark.slow
def test_a_large_scene_is_shapelys_in_little_memory(random):
    shapely = need("shapely")
    first, second = (samples.boxes(random, count, float, 4000) for count in (60_000, 50_000))
    overlapping_pairs(first[:300], second[:300])
    tracemalloc.start()
    rows, columns, _ = overlapping_pairs(first, second)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = shapely.STRtree(shapely.box(*second.T)).query(shapely.box(*first.T))
    assert_array_equal([rows, columns], expected[:, np.lexsort(expected[::-1])])
    assert peak < 40 * len(rows) + 150 * 110_000


def test_too_many_pairs_are_counted_before_they_are_kept(monkeypatch):
    alike = np.tile([0.0, 0, 1, 1], (600, 1))
    monkeypatch.setattr(sparse, "UNCOUNTED_PAIRS", 1000)
    monkeypatch.setattr(validation, "MAX_ENTRIES", 300_000)
    assert len(overlapping_pairs(alike, np.r_[alike[:400], alike[:400] + 5])[0]) == 240_000
    with pytest.raises(ValueError, match="more than 300,000 pairs"):
        overlapping_pairs(alike, alike)


def test_errors():
    many = np.broadcast_to(np.ones(4, np.int8), (70_000, 4))
    with pytest.raises(ValueError, match="overlapping_pairs"):
        boxops.box_iou(many, many)
    with pytest.raises(ValueError, match=r"boxes2\[1\].*finite"):
        overlapping_pairs([], [[0, 0, 1, 1], [0, 0, np.nan, 1]])
