import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

import boxops

from . import samples

ONE_BOX = {
    "xyxy": [1.0, 2, 4, 10],
    "xywh": [1.0, 2, 3, 8],
    "cxcywh": [2.5, 6, 3, 8],
    "yxyx": [2.0, 1, 10, 4],
}


@pytest.mark.parametrize("source", ONE_BOX)
@pytest.mark.parametrize("target", ONE_BOX)
@given(samples.exact_boxes(11))
def test_conversions_and_their_round_trips(xp, source, target, boxes):
    boxes[0] = ONE_BOX[source]
    converted = xp.call(boxops.box_convert, boxes, source, target)
    assert_array_equal(converted[0], ONE_BOX[target])
    assert_array_equal(xp.call(boxops.box_convert, converted, target, source), boxes)


def test_the_books_conversions_take_a_single_box(xp):
    corners, centred = np.array(ONE_BOX["xyxy"]), np.array(ONE_BOX["cxcywh"])
    assert_array_equal(xp.call(boxops.box_corner_to_center, corners), centred)
    assert_array_equal(xp.call(boxops.box_center_to_corner, centred), corners)


def test_sizes_far_from_the_origin_are_not_rounded():
    boxes = np.array([[1e7, 1e7, 0.3, 0.5]], np.float32)
    assert_array_equal(boxops.box_convert(boxes, "xywh", "cxcywh")[:, 2:], boxes[:, 2:])
    assert_array_equal(boxops.box_area(boxes, "xywh"), np.float32(0.15))


def test_the_same_format_gives_a_copy():
    boxes = np.ones((2, 4))
    assert not np.shares_memory(boxops.box_convert(boxes, "xywh", "xywh"), boxes)


@pytest.mark.parametrize("fmt", ONE_BOX)
def test_area(xp, fmt):
    boxes = np.array([ONE_BOX["xyxy"], [5, 5, 1, 1], [5, 1, 1, 5], [np.nan, 0, 1, 1]])
    converted = boxops.box_convert(boxes, "xyxy", fmt)
    assert_array_equal(xp.call(boxops.box_area, converted, fmt), [24, 0, 0, np.nan])


def test_clipping_takes_height_then_width(xp):
    boxes = np.array([[[-3.0, -1, 50, 50], [2, 3, np.nan, 5]]])
    result = xp.call(boxops.clip_boxes_to_image, boxes, (10, 20))
    assert_array_equal(result, [[[0, 0, 20, 10], [2, 3, np.nan, 5]]])


def test_small_boxes_are_removed_and_the_limit_stays(xp):
    boxes = np.array([[0.0, 0, 2, 2], [0, 0, 1.9, 9], [0, 0, 9, 1], [5, 5, 9, 9], [9, 9, 0, 0]])
    result = xp.call(boxops.remove_small_boxes, boxes, 2)
    assert result.dtype == np.int64
    assert result.tolist() == [0, 3]


@pytest.mark.parametrize("kind", [bool, np.uint8, np.float32])
def test_masks_to_boxes(xp, kind):
    masks = np.zeros((3, 6, 9), kind)
    masks[0, 1, 7] = masks[0, 4, 2] = masks[2, 5, 8] = 1
    result = xp.call(boxops.masks_to_boxes, masks)
    assert result.dtype == np.float32
    assert result.tolist() == [[2, 1, 7, 4], [0, 0, 0, 0], [8, 5, 8, 5]]


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 3), (2, 3, 0)])
def test_masks_without_pixels(xp, shape):
    result = xp.call(boxops.masks_to_boxes, np.zeros(shape, bool))
    assert_array_equal(result, np.zeros((shape[0], 4), np.float32), strict=True)
