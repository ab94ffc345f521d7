import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import reference, samples

MEASURES = {
    boxops.box_iou: reference.iou,
    boxops.box_ioa: reference.ioa,
    boxops.generalized_box_iou: reference.giou,
    boxops.distance_box_iou: reference.diou,
    boxops.complete_box_iou: reference.ciou,
}
each_measure = pytest.mark.parametrize("measure", MEASURES)
SIZES = [1, 2, 4, 5, 8, 9, 16, 17, 33, 64, 65, 130, 1023, 1024, 1025, 2060]


@each_measure
def test_equals_the_reference(xp, measure, dtype, random):
    first, second = samples.boxes(random, 9, dtype), samples.boxes(random, 9, dtype)
    expected, tolerance = MEASURES[measure](first, second), 20 * np.finfo(dtype).eps
    result = xp.call(measure, first, second)
    assert result.dtype == dtype
    assert_allclose(result, expected, atol=tolerance)
    assert_array_equal(xp.call(measure, first, second, aligned=True), result.diagonal())


def check_bit_exact(first, second):
    for pair in (first, second), (second, first):
        assert_array_equal(boxops.box_iou(*pair), reference.iou(*pair))
        assert_array_equal(boxops.box_ioa(*pair), reference.ioa(*pair))


@given(samples.box_pairs())
def test_iou_is_bit_exact(pair):
    check_bit_exact(*pair)


@samples.seeded(layout=samples.LAYOUTS, count=SIZES)
def test_iou_is_bit_exact_at_every_edge_of_the_kernels(random, layout, count):
    dtype, counts = samples.pick(random, samples.FLOATS), (count, samples.pick(random, SIZES))
    first, second = (samples.LAYOUTS[layout](random, each).astype(dtype) for each in counts)
    check_bit_exact(first[np.argsort(first[:, 0])], second)  # in order, so that groups are skipped


@given(samples.box_pairs(min_size=1))
def test_iou_is_symmetric_and_bounded_at_any_scale(pair):
    iou = boxops.box_iou(*pair)
    assert_array_equal(boxops.box_iou(*pair[::-1]), iou.T)
    assert 0 <= iou.min() <= iou.max() <= 1


@each_measure
@given(samples.exact_boxes(5), samples.exact_boxes(5), st.integers(-20, 20))
def test_laws(xp, measure, first, second, exponent):
    result = xp.call(measure, first, second)
    low = {boxops.box_iou: 0, boxops.box_ioa: 0, boxops.complete_box_iou: -1.5}.get(measure, -1)
    assert low <= result.min() <= result.max() <= 1
    scale = 2.0**exponent
    assert_allclose(xp.call(measure, first * scale, second * scale), result, atol=1e-15)
    assert_array_equal(xp.call(measure, first + 1024, second + 1024), result)
    if measure is not boxops.box_ioa:
        assert_array_equal(xp.call(measure, second, first), result.T)


@each_measure
def test_a_box_fits_itself_exactly(xp, measure, random):
    boxes = samples.boxes(random, 9) * np.float32(1e-4)
    assert_array_equal(xp.call(measure, boxes, boxes, aligned=True), 1)


def test_flat_and_inverted_boxes_overlap_nothing(xp):
    empty = np.array([[2.0, 2, 2, 2], [1, 1, 1, 8], [8, 1, 1, 8], [8, 8, 1, 1]])
    others = np.vstack([empty, [0, 0, 9, 9]])
    for measure in boxops.box_iou, boxops.box_ioa:
        assert_array_equal(xp.call(measure, empty, others), 0)
        assert_array_equal(xp.call(measure, others, empty), 0)


@each_measure
@pytest.mark.parametrize("corner", range(4))
@pytest.mark.parametrize("few", [3, 100])
def test_nan_reaches_its_row_and_no_other(xp, measure, corner, few):
    far = samples.LAYOUTS["chain"](None, 100).astype(np.float32)
    first, second = far.copy(), far[:few] + np.float32(1000)
    first[50, corner] = second[1, corner] = np.nan
    expected = (np.arange(100) == 50)[:, None] | (np.arange(few) == 1)
    assert_array_equal(np.isnan(xp.call(measure, first, second)), expected)
    assert_array_equal(np.isnan(xp.call(measure, second, first)), expected.T)


@pytest.mark.parametrize(
    ("left", "right"), [((2,), (2,)), ((2, 3), (3,)), ((), (2,)), ((2, 1), (1, 3)), ((0,), (1,))]
)
@pytest.mark.parametrize(("rows", "columns"), [(5, 6), (40, 2)])
def test_batch_axes_broadcast(xp, random, left, right, rows, columns):
    first = samples.boxes(random, np.prod((*left, rows))).reshape(*left, rows, 4)
    second = samples.boxes(random, np.prod((*right, columns))).reshape(*right, columns, 4)
    expected = np.vectorize(reference.iou, "f", signature="(n,4),(m,4)->(n,m)")
    result = xp.call(boxops.box_iou, first, second)
    assert result.shape == (*np.broadcast_shapes(left, right), rows, columns)
    if result.size:
        assert_array_equal(result, expected(first, second))
    paired = xp.call(boxops.box_iou, first[..., None, :], second[..., None, :, :], aligned=True)
    assert_array_equal(paired, result)


@each_measure
def test_other_formats(xp, measure):
    first, second = np.array([[0.0, 1, 4, 7]]), np.array([[2.0, 2, 9, 5]])
    converted = (boxops.box_convert(boxes, "xyxy", "cxcywh") for boxes in (first, second))
    assert_allclose(xp.call(measure, *converted, fmt="cxcywh"), measure(first, second))


def test_shapes_that_do_not_pair_up_are_named():
    with pytest.raises(ValueError, match=r"boxes1 of shape \(3, 4\) and boxes2 of shape \(2, 4\)"):
        boxops.box_iou(np.ones((3, 4)), np.ones((2, 4)), aligned=True)
