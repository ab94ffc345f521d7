import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import reference, samples

BOOK_OBJECTS = np.float32([[0, 0.1, 0.08, 0.52, 0.92], [1, 0.55, 0.2, 0.9, 0.88]])
BOOK_ANCHORS = np.float32(
    [
        [0, 0.1, 0.2, 0.3],
        [0.15, 0.2, 0.4, 0.4],
        [0.63, 0.05, 0.88, 0.98],
        [0.66, 0.45, 0.8, 0.8],
        [0.57, 0.3, 0.92, 0.9],
    ]
)


def test_the_books_anchors(xp):
    image = np.zeros((1, 3, 561, 728), np.float32)
    anchors = xp.call(boxops.multibox_prior, image, [0.75, 0.5, 0.25], [1, 2, 0.5])
    assert anchors.shape == (1, 2_042_040, 4)
    first = anchors.reshape(561, 728, 5, 4)[250, 250, 0]
    assert_allclose(first, [0.055117, 0.071524, 0.633070, 0.821524], atol=1e-6)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 5), (4, 3)])
def test_anchor_order_and_shapes_in_pixels(xp, height, width):
    anchors = xp.call(boxops.multibox_prior, np.zeros((height, width)), [0.5, 0.2], [4, 1])
    pixels = boxops.box_corner_to_center(anchors[0] * [width, height, width, height])
    expected = [
        [x + 0.5, y + 0.5, height * size * ratio**0.5, height * size / ratio**0.5]
        for y in range(height)
        for x in range(width)
        for size, ratio in [(0.5, 4), (0.2, 4), (0.5, 1)]
    ]
    assert_allclose(pixels, expected, atol=1e-12)


def test_a_pair_gives_float32_or_follows_like(xp, dtype):
    plain = boxops.multibox_prior((3, 5), [0.5], [1, 2])
    assert (type(plain), plain.dtype) == (np.ndarray, np.float32)
    like = xp.asarray(np.zeros(2, dtype))
    followed = xp.checked(boxops.multibox_prior([3, 5], 0.5, np.array([1, 2]), like=like))
    assert followed.dtype == dtype
    assert_allclose(followed, plain, atol=1e-7)


@pytest.mark.parametrize("kind", [bool, np.uint8])
def test_images_of_other_dtypes_give_the_default_float(xp, kind):
    assert (
        xp.call(boxops.multibox_prior, np.zeros((2, 3), kind), [1], [1]).dtype == xp.default_float
    )


@pytest.mark.parametrize(
    "shape",
    [
        *[(480, 640, 3), (2, 224, 224, 4), (28, 28, 1), (8, 24, 24, 3), (1, 640, 64, 3)],
        *[(8, 24, 24, 256), (19, 25, 512), (1, 10, 10, 64), (1, 13, 13, 255), (4, 12, 12, 3)],
        (8, 80, 80, 256),
    ],
)
def test_channels_last_images_and_maps_are_refused(shape):
    with pytest.raises(ValueError, match="channels-last"):
        boxops.multibox_prior(np.zeros(shape, np.uint8), [0.5], [1])


@pytest.mark.parametrize(
    "shape",
    [
        (2, 128, 1, 1),
        (256, 3, 3),
        (2, 256, 64, 4),
        (8, 64, 5, 4),
        (1, 256, 13, 3),
        (1, 256, 8, 1),
        (2, 64, 48, 160),
        (2, 64, 8, 256),
        (1, 64, 32, 256),
        (1, 32, 64, 1024),
        (1, 3, 32, 512),
        (40, 3),
        (3, 0, 9),
    ],
)
def test_small_and_wide_feature_maps_are_not(shape):
    assert boxops.multibox_prior(np.zeros(shape), [0.5], [1]).shape == (1, shape[-2] * shape[-1], 4)


def test_the_books_targets(xp):
    offsets, mask, classes = xp.call(boxops.multibox_target, BOOK_ANCHORS[None], BOOK_OBJECTS[None])
    assert_array_equal(classes, np.array([[0, 1, 2, 0, 2]]), strict=True)
    assert_array_equal(mask, np.float32([[0, 1, 1, 0, 1]]).repeat(4, axis=1), strict=True)
    assert_allclose(offsets[0, 4:8], [1.40, 10.0, 2.59, 7.18], atol=0.01)


def check_targets(xp, anchors, labels, threshold):
    labels[labels[..., 0] == -1, 1:] = [np.nan, 5, 0, 0]
    expected = [reference.target(anchors, image, threshold) for image in labels]
    for form in labels, [image[image[:, 0] >= 0] for image in labels]:
        result = xp.call(boxops.multibox_target, anchors, form, iou_threshold=threshold)
        for part, parts in zip(result, zip(*expected, strict=True), strict=True):
            assert_allclose(part, np.array(parts), atol=1e-12)


@given(
    samples.rows(samples.pixel_boxes, 1, 18),
    st.lists(
        samples.rows(st.tuples(st.integers(-2, 3), samples.pixel_boxes), 0, 4),
        min_size=1,
        max_size=3,
    ),
    samples.thresholds,
)
def test_padded_and_ragged_targets_equal_the_reference(xp, anchors, images, threshold):
    labels = np.full((len(images), 4, 5), -1.0)
    for padded, objects in zip(labels, images, strict=True):
        for place, (label, box) in enumerate(objects):
            padded[place] = label, *box
    check_targets(xp, np.array(anchors, float), labels, threshold)


# Not 0, at which the flat anchor matches and the reference cannot encode for it.
@samples.seeded(count=[5, 64, 601], threshold=[1e-9, 0.3, 0.5], repeats=4)
def test_targets_of_many_anchors(xp, random, count, threshold):
    anchors = samples.boxes(random, count, float)
    anchors[0, 2] = anchors[0, 0]
    labels = np.dstack([random.integers(-2, 4, (3, 6)), samples.boxes(random, 18).reshape(3, 6, 4)])
    labels[0, :, 0] = -1
    check_targets(xp, anchors, labels, threshold)


def test_at_threshold_zero_all_anchors_match_but_never_padding(xp):
    labels = np.float32([[[-1, 0, 0, 1, 1], [4, 7, 7, 8, 8]], [[-1, 0, 0, 1, 1]] * 2])
    classes = xp.call(boxops.multibox_target, BOOK_ANCHORS, labels, iou_threshold=0)[2]
    assert classes.tolist() == [[5] * 5, [0] * 5]


def test_targets_are_exactly_offset_boxes(random):
    anchors, objects = samples.boxes(random, 300), samples.boxes(random, 20)
    offsets = boxops.multibox_target(anchors, [np.insert(objects, 0, 1, axis=1)])[0].reshape(-1, 4)
    matches = boxops.assign_anchor_to_bbox(objects, anchors)
    expected = boxops.offset_boxes(anchors, objects[matches])
    assert_array_equal(offsets[matches >= 0], expected[matches >= 0])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([0, 5, 5, 1, 1], "format"),
        ([0.1, 0.2, 0.5, 0.6, 3], "class"),
        ([1, 0, 0, np.nan, 1], "finite"),
        ([np.nan, 0, 0, 1, 1], "class"),
    ],
)
def test_bad_labels_are_named(xp, row, cause):
    labels = np.stack([BOOK_OBJECTS, [BOOK_OBJECTS[0], row]])
    with pytest.raises(ValueError, match=rf"labels\[1, 1\].*{cause}"):
        xp.call(boxops.multibox_target, BOOK_ANCHORS, labels)


def test_the_books_detections(xp):
    anchors = np.float32(
        [
            [0.1, 0.08, 0.52, 0.92],
            [0.08, 0.2, 0.56, 0.95],
            [0.15, 0.3, 0.62, 0.91],
            [0.55, 0.2, 0.9, 0.88],
        ]
    )
    probabilities = np.float32([[[0] * 4, [0.9, 0.8, 0.7, 0.1], [0.1, 0.2, 0.3, 0.9]]])
    offsets = np.zeros((1, 16), np.int64)  # the book passes integers
    rows = xp.call(boxops.multibox_detection, probabilities, offsets, anchors[None])[0]
    assert_allclose(rows[:, :2], [[0, 0.9], [1, 0.9], [-1, 0.8], [-1, 0.7]], atol=1e-6)
    assert_allclose(rows[:, 2:], anchors[[0, 3, 1, 2]], atol=1e-6)


def check_detections(xp, probabilities, offsets, anchors):
    flat = offsets.reshape(len(offsets), -1)
    rows = xp.call(boxops.multibox_detection, probabilities, flat, anchors, 0.2, 0.5)
    assert rows.dtype == anchors.dtype
    for image, boxes in enumerate(boxops.offset_inverse(anchors, offsets)):
        assert_array_equal(rows[image], reference.detection(probabilities[image], boxes, 0.2, 0.5))


@given(
    samples.rows(
        st.tuples(
            samples.pixel_boxes,
            st.tuples(*[st.integers(-3, 3)] * 4),
            st.tuples(*[samples.probabilities] * 3),
        ),
        min_size=1,
        max_size=18,
    ),
    samples.floats,
)
def test_detections_equal_the_reference(xp, rows, dtype):
    anchors, offsets, probabilities = (np.array(each, dtype) for each in zip(*rows, strict=True))
    check_detections(xp, probabilities.T[None], offsets[None], anchors)


@samples.seeded(count=[1, 9, 300, 2100], classes=[1, 4], dtype=samples.FLOATS, repeats=2)
def test_detections_of_many_anchors(xp, random, count, classes, dtype):
    anchors = samples.boxes(random, count, dtype)
    probabilities = (random.integers(0, 8, (2, 1 + classes, count)) / 8).astype(dtype)
    check_detections(xp, probabilities, random.normal(size=(2, count, 4)).astype(dtype), anchors)


def test_bad_heads_are_named(xp):
    probabilities, offsets = np.ones((2, 3, 5), np.float32), np.zeros((2, 20), np.float32)
    with pytest.raises(ValueError, match=r"cls_probs.*swapped"):
        xp.call(boxops.multibox_detection, probabilities.swapaxes(1, 2), offsets, BOOK_ANCHORS)
    with pytest.raises(ValueError, match=r"offset_preds must have shape \(2, 20\)"):
        xp.call(boxops.multibox_detection, probabilities, offsets[:, :16], BOOK_ANCHORS)
    offsets[1, 9] = np.nan
    with pytest.raises(ValueError, match=r"offset_preds\[1, 2\]"):
        xp.call(boxops.multibox_detection, probabilities, offsets, BOOK_ANCHORS)
    probabilities[1, 2, 4] = np.nan
    with pytest.raises(ValueError, match=r"cls_probs\[1, 2, 4\]"):
        xp.call(boxops.multibox_detection, probabilities, np.zeros_like(offsets), BOOK_ANCHORS)
