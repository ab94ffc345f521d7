"""One-to-one pairs of boxes, against SciPy on the whole matrix and against the book's rule."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops._backends.cpu.spatial.augmenting import best_partners

from . import samples
from .calls import BOXES, OTHERS
from .libraries import need


def greedy(matrix):
    matrix, pairs = matrix.copy(), []
    while matrix.any():
        row, column = np.unravel_index(matrix.argmax(), matrix.shape)
        matrix[row], matrix[:, column] = 0, 0
        pairs.append((row, column))
    return sorted(pairs)


def check(first, second, threshold, classes=None, fmt="xyxy"):
    matrix = boxops.box_iou(first, second, fmt)
    matrix[matrix <= threshold] = 0
    options = {"fmt": fmt}
    if classes:
        matrix *= np.equal.outer(*classes)
        options |= {"idxs1": classes[0], "idxs2": classes[1]}
    for method in "greedy", "optimal":
        rows, columns, ious = boxops.match_boxes(first, second, threshold, method=method, **options)
        assert (np.diff(rows) > 0).all()
        assert len(set(columns)) == len(columns)
        assert ious.all()
        assert_array_equal(ious, matrix[rows, columns], strict=True)
        if method == "greedy":
            assert list(zip(rows, columns, strict=True)) == greedy(matrix)
    best = matrix[need("scipy.optimize").linear_sum_assignment(matrix, True)]
    assert_allclose(ious.sum(dtype=float), best.sum(dtype=float), rtol=1e-12, atol=1e-14)


def classes_for(random, *sets):
    return [random.choice([-5, 0, 2**62], len(each)) for each in sets]


@given(samples.box_pairs(), st.booleans(), st.booleans(), st.data())
def test_small_scenes(pair, swapped, by_class, data):
    pair = pair[::-1] if swapped else pair
    threshold = data.draw(samples.thresholds_at(boxops.box_iou(*pair)))
    check(*pair, threshold, by_class and classes_for(np.random.default_rng(0), *pair))


@samples.seeded(layout=samples.LAYOUTS, counts=[(70, 45), (300, 330), (900, 700)], by_class=[0, 1])
def test_layouts(random, layout, counts, by_class):
    boxes = random.permutation(samples.LAYOUTS[layout](random, sum(counts)))
    pair = np.split(boxes.astype(samples.pick(random, samples.FLOATS)), counts[:1])
    check(*pair, samples.pick(random, [0, 0.1, 0.5]), by_class and classes_for(random, *pair))


@samples.seeded(fmt=["cxcywhr", "xywhr", "xyxyxyxy"], count=[30, 300], by_class=[0, 1])
def test_rotated(random, fmt, count, by_class):
    pair = [boxops.box_convert(samples.rotated(random, count), "cxcywhr", fmt) for _ in range(2)]
    check(*pair, 0.1, by_class and classes_for(random, *pair), fmt)


@samples.seeded(repeats=4, counts=[(1400, 1200), (1200, 1400)])
def test_one_large_sparse_group(random, counts):
    check(*(samples.boxes(random, count, extent=500) for count in counts), 0)


@given(
    arrays(float, st.tuples(st.integers(1, 9), st.integers(1, 9)), elements=samples.probabilities)
)
def test_the_solver_of_sparse_groups(gains):
    rows, columns = map(np.ascontiguousarray, gains.nonzero())
    if len(rows):
        partners = best_partners(rows, columns, gains[rows, columns], *gains.shape)
        (paired,) = np.nonzero(partners >= 0)
        assert len(set(partners[paired])) == len(paired)
        best = gains[need("scipy.optimize").linear_sum_assignment(gains, True)]
        assert_allclose(gains[paired, partners[paired]].sum(), best.sum())


def test_the_best_total_may_leave_out_the_best_pair():
    first, second = [[0, 0, 10, 1], [3, 0, 13, 1]], [[1, 0, 11, 1], [-2, 0, 8, 1]]
    assert boxops.match_boxes(first, second, 0.4)[1].tolist() == [1, 0]
    assert boxops.match_boxes(first, second, 0.4, method="greedy")[1].tolist() == [0]


@pytest.mark.parametrize("method", ["optimal", "greedy"])
def test_no_boxes(xp, method):
    for pair in ([], BOXES), (BOXES, []), (BOXES[:0], BOXES[:0]):
        rows, columns, ious = xp.call(boxops.match_boxes, *pair, 0.5, method=method)
        assert rows.shape == columns.shape == ious.shape == (0,)


def test_only_the_optimal_method_needs_scipy(monkeypatch):
    expected = boxops.match_boxes(BOXES, OTHERS, 0.1, method="greedy")
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert_array_equal(boxops.match_boxes(BOXES, OTHERS, 0.1, method="greedy"), expected)
    with pytest.raises(ImportError, match="pip install scipy"):
        boxops.match_boxes([], [], 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "method.*optimal, greedy"),
        ({"idxs1": [0] * 12}, "idxs1 and idxs2"),
        ({"idxs1": [0] * 12, "idxs2": [0]}, "idxs2.*12 boxes, got 1"),
        ({"boxes2": [[0, 0, 1, 1], [0, 0, np.inf, 1]]}, r"boxes2\[1\].*finite"),
        ({"boxes1": [[0, 0, np.nan, 1]], "boxes2": []}, r"boxes1\[0\].*finite"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        boxops.match_boxes(**{"boxes1": BOXES, "boxes2": OTHERS, "iou_threshold": 0.5} | options)
