import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import reference, samples


@given(samples.sound_boxes(11), samples.sound_boxes(11))
def test_offsets_equal_the_reference_and_come_back(xp, anchors, boxes):
    offsets = xp.call(boxops.offset_boxes, anchors, boxes)
    assert_allclose(offsets, reference.encode(anchors, boxes), atol=1e-12)
    assert_allclose(xp.call(boxops.offset_inverse, anchors, offsets), boxes, atol=1e-12)


def test_growth_is_within_two_ulp_of_exp_over_the_whole_range(dtype):
    reach = np.log(np.finfo(dtype).max) - 2
    offsets = np.zeros((200_001, 4), dtype)
    offsets[:, 2] = np.r_[np.linspace(-reach, reach, 100_000), np.linspace(-2, 2, 100_001)]
    options = {"weights": (1, 1, 1, 1), "max_ratio": np.inf}
    unit = np.array([-1, -1, 1, 1], dtype)
    exact = np.exp(offsets[:, 2].astype(np.longdouble)).astype(dtype)
    np.testing.assert_array_max_ulp(boxops.decode_boxes(unit, offsets, **options)[:, 2], exact, 2)
    offsets[:5, 2] = 0, -np.inf, -1e4, 1e4, np.inf
    assert boxops.decode_boxes(unit, offsets[:5], **options)[:, 2].tolist() == [
        1,
        0,
        0,
        np.inf,
        np.inf,
    ]


def test_no_epsilon_biases_a_tiny_object(xp):
    anchors, boxes = np.array([[0.0, 0, 1, 1]]), np.array([[0, 0, 2.0**-16, 2.0**-15]])
    offsets = xp.call(boxops.offset_boxes, anchors, boxes)
    assert_allclose(offsets[0, 2:], np.array([-80, -75]) * np.log(2), rtol=1e-14)


def test_results_stay_finite(xp, dtype):
    anchors = np.array([[0, 0, 1, 1], [2, 0, 2, 1], [0, 0, 1, 1]], dtype)
    boxes = np.array([[0.5, 0.5, 0.5, 0.5], [0, 0, 5, 1], [-1e9, 0, 1e9, 1]], dtype)
    limit = 5 * np.log(1e6)
    expected = [[0, 0, -limit, -limit], [0, 0, 0, 0], [-5, 0, limit, 0]]
    assert_allclose(
        xp.call(boxops.offset_boxes, anchors, boxes)[:, 1:], np.array(expected)[:, 1:], 1e-6
    )
    huge = np.array([[0, 0, 1e4, -1e4]], dtype)
    decoded = xp.call(boxops.offset_inverse, anchors[:1], huge)
    assert_allclose(decoded, [[-5e5, 0.5, 5e5, 0.5]], rtol=1e-5)


def test_weights_and_the_limit_on_growth(xp):
    anchors, boxes = np.array([[0.0, 0, 2, 4]]), np.array([[0.0, 0, 16, 8]])
    offsets = xp.call(boxops.encode_boxes, anchors, boxes, weights=(1, 2, 3, 4))
    assert_allclose(offsets, [[3.5, 1, 3 * np.log(8), 4 * np.log(2)]])
    decoded = xp.call(boxops.decode_boxes, anchors, offsets, weights=[1, 2, 3, 4], max_ratio=4)
    assert_allclose(decoded, [[4, 0, 12, 8]], atol=1e-12)


@pytest.mark.parametrize("function", [boxops.encode_boxes, boxops.decode_boxes])
def test_nan_passes_on(xp, function):
    spoilt = np.where(np.eye(4), np.nan, [0.0, 0, 1, 1])
    sound = np.array([[0.0, 0, 2, 2]])
    assert np.isnan(xp.call(function, spoilt, sound)).any(axis=1).all()
    assert np.isnan(xp.call(function, sound, spoilt)).any(axis=1).all()


def test_anchors_repeat_along_a_batch(xp, random):
    anchors, offsets = samples.boxes(random, 13, float), random.normal(size=(3, 13, 4))
    result = xp.call(boxops.decode_boxes, anchors[None], offsets)
    assert_allclose(result, reference.decode(anchors, offsets), atol=1e-12)
    assert_array_equal(result[1], xp.call(boxops.decode_boxes, anchors, offsets[1]))
