import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxops

from . import reference, samples
from .libraries import needs_numba

assign = boxops.assign_anchor_to_bbox

ANCHOR_COUNTS = [1, 7, 8, 9, 63, 64, 65, 511, 512, 513, 1500]
OBJECT_COUNTS = [1, 2, 5, 20, 70]


def scene(random, layout, anchor_count, object_count, dtype):
    anchors = samples.LAYOUTS[layout](random, anchor_count).astype(dtype)
    objects = samples.LAYOUTS[layout](random, object_count).astype(dtype)
    if random.random() < 0.5:  # in order, so that tiles are skipped
        anchors = anchors[np.argsort(anchors[:, 1])]
    return samples.without_inversion(objects), anchors


@given(samples.objects_and_anchors(), st.data())
def test_equals_brute_force(xp, pair, data):
    xp.needs_normal_areas(*pair)
    thresholds = samples.thresholds_at(reference.iou(*pair))
    threshold = data.draw(thresholds, label="threshold")
    min_iou = data.draw(st.just(0) | thresholds, label="min_iou")
    result = xp.call(assign, *pair, None, threshold, min_iou=min_iou)
    assert result.tolist() == reference.assign(*pair, threshold, min_iou)


@samples.seeded(layout=samples.LAYOUTS, anchor_count=ANCHOR_COUNTS, object_count=OBJECT_COUNTS)
def test_at_every_edge_of_the_kernels(random, layout, anchor_count, object_count):
    pair = scene(random, layout, anchor_count, object_count, samples.pick(random, samples.FLOATS))
    threshold, min_iou = samples.pick_threshold(random), samples.pick(random, [0, 0, 0.25, 1])
    result = assign(*pair, None, threshold, min_iou=min_iou)
    assert result.tolist() == reference.assign(*pair, threshold, min_iou)


@samples.seeded(layout=samples.LAYOUTS, repeats=4)
def test_every_library_gives_the_same(xp, random, layout):
    objects, anchors = scene(random, layout, 100, 9, np.float32)
    xp.needs_normal_areas(objects, anchors)
    result = xp.call(assign, objects, anchors[None], "cpu")
    assert result.dtype == np.int64
    assert result.tolist() == reference.assign(objects, anchors)


@samples.seeded(object_count=OBJECT_COUNTS, repeats=8)
def test_on_a_grid_of_anchors_where_ties_abound(random, object_count):
    anchors = boxops.multibox_prior((32, 32), [0.125, 0.25, 0.5], [1, 4])[0]
    objects = samples.boxes(random, object_count, extent=24, largest=12).round() / np.float32(32)
    assert assign(objects, anchors).tolist() == reference.assign(objects, anchors)


def test_the_loser_of_an_anchor_takes_its_next_best(xp):
    anchors = np.array([[0.0, 0, 4, 4], [3, 0, 7, 4], [50, 50, 51, 51]])
    objects = np.array([[1.0, 0, 5, 4], [0, 0, 4, 4], [20, 20, 30, 30], [0, 0, 1, 1]])
    assert xp.call(assign, objects, anchors).tolist() == [1, 0, -1]


@needs_numba
def test_two_million_anchors_need_no_matrix(random):
    anchors = boxops.multibox_prior((561, 728), [0.75, 0.5, 0.25], [1, 2, 0.5])[0]
    chosen = np.sort(random.choice(len(anchors), 300, replace=False))
    assign(anchors[:1], anchors[:1])
    tracemalloc.start()
    result = assign(anchors[chosen], anchors, iou_threshold=1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(np.flatnonzero(result >= 0), chosen)
    assert np.array_equal(result[chosen], np.arange(300))
    assert peak < 100e6


@pytest.mark.parametrize("threshold", [0.3, np.float32(0.3), np.array(0.3)])
def test_a_threshold_passed_as_the_device(threshold):
    with pytest.raises(TypeError, match="iou_threshold"):
        assign([[0, 0, 1, 1]], [[0, 0, 1, 1]], threshold)


def test_bad_rows_are_named(xp):
    sound, inverted = np.array([[0.0, 0, 1, 1]]), np.array([[0.0, 0, 1, 1], [30, 40, 5, 5]])
    with pytest.raises(ValueError, match=r"ground_truth\[1\].*format"):
        xp.call(assign, inverted, sound)
    with pytest.raises(ValueError, match=r"ground_truth\[0\].*finite"):
        xp.call(assign, sound + np.inf, sound)
    with pytest.raises(ValueError, match=r"anchors\[0\].*finite"):
        xp.call(assign, sound, sound + np.nan)


def test_the_smallest_threshold_is_not_zero(xp):
    apart = np.float32([[0, 0, 1, 1]]), np.float32([[0, 1, 1, 2]])
    assert xp.call(assign, *apart, None, 1e-45).tolist() == [-1]
    assert xp.call(boxops.match_max_iou, *apart, 1e-45, 1e-45)[0].tolist() == [-1]
