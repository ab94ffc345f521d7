"""Moving boxes by matrices, and between pixels and fractions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import reference, samples
from .calls import BOXES
from .libraries import need

TURN = np.array([[0.8, 0.6, 3.0], [-0.6, 0.8, 40.0]])
TILT = np.array([[1.1, 0.2, 3.0], [-0.1, 0.9, 4.0], [1e-3, 2e-3, 1.0]])


def moved_points(points, matrix):
    moved = np.concatenate([points, np.ones_like(points[..., :1])], -1) @ matrix.T
    return moved[..., :2] / moved[..., 2:] if len(matrix) == 3 else moved


def moved_boxes(boxes, matrix):
    corners = moved_points(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], matrix)
    return np.c_[corners.min(axis=1), corners.max(axis=1)]


@given(samples.sound_boxes(11), arrays(float, (2, 3), elements=st.integers(-8, 8)), st.booleans())
def test_the_box_around_the_moved_corners(boxes, matrix, tilted):
    matrix = np.r_[matrix / 4, [[1e-3, -2e-3, 1]]] if tilted else matrix / 4
    assert_allclose(boxops.transform_boxes(boxes, matrix), moved_boxes(boxes, matrix), atol=1e-9)


@pytest.mark.parametrize("matrix", [TURN, np.r_[TURN, [[0, 0, 1]]], TILT, -3 * TILT])
def test_a_matrix_of_any_kind_leaves_the_dtype(xp, matrix):
    boxes, expected = xp.asarray(BOXES.astype("f")), moved_boxes(BOXES, matrix)
    for form in matrix, matrix.tolist(), xp.asarray(matrix):
        result = xp.checked(boxops.transform_boxes(boxes, form))
        assert result.dtype == np.float32
        assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize("matrix", [TURN, TILT])
def test_boxes_follow_opencvs_pixels(matrix):
    cv2, image = need("cv2"), np.zeros((400, 400), np.uint8)
    image[100:160, 50:200] = 255
    warp = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
    seen = boxops.masks_to_boxes(warp(image, matrix, (400, 400))[None] > 127) + [0, 0, 1, 1]
    moved = boxops.transform_boxes(np.array([[50, 100, 200, 160]]) - 0.5, matrix) + 0.5
    assert_allclose(moved, seen, atol=1.2)


@pytest.mark.parametrize("own", [False, True])
def test_each_image_has_its_own_matrix_or_size(xp, own):
    batch, convert = BOXES.reshape(2, 6, 4), xp.asarray if own else np.asarray
    for matrices in np.stack([TURN, -TURN]), np.stack([TILT, np.eye(3)]):
        result = xp.checked(boxops.transform_boxes(xp.asarray(batch), convert(matrices)))
        assert_allclose(result, list(map(moved_boxes, batch, matrices)))
        points = batch.reshape(2, 3, 4, 2)
        result = xp.checked(boxops.transform_boxes(xp.asarray(points), convert(matrices)))
        assert_allclose(result, list(map(moved_points, points, matrices)))
    result = boxops.denormalize_boxes(xp.asarray(batch), convert(np.array([[2, 3], [4, 5]])))
    assert_array_equal(xp.checked(result), batch * [[[3, 2, 3, 2]], [[5, 4, 5, 4]]])
    assert boxops.transform_boxes(batch[:0], np.zeros((0, 2, 3))).shape == (0, 6, 4)


@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
@pytest.mark.parametrize("matrix", [2 * TURN, np.array([[-1.0, 0, 640], [0, 1, 0]])])
def test_rotated_boxes_keep_their_outline(xp, random, fmt, matrix):
    turned = samples.rotated(random, 9)
    given = xp.asarray(boxops.box_convert(turned, "cxcywhr", fmt))
    result = xp.checked(boxops.transform_boxes(given, matrix, fmt=fmt))
    expected = moved_points(reference.corners(turned), matrix).reshape(-1, 8)
    corners = boxops.box_convert(result, fmt, "xyxyxyxy")
    assert_allclose(boxops.box_iou(corners, expected, "xyxyxyxy", aligned=True), 1)


@pytest.mark.parametrize("matrix", [TURN, TILT])
def test_empty_boxes_and_nan(xp, matrix):
    boxes = np.array([[9, 0, 1, 5], [0, 9, 5, 1], [9, 9, 1, 1], [3, 3, 3, 3.0]])
    assert not boxops.box_area(xp.call(boxops.transform_boxes, boxes, matrix)).any()
    spoiled = np.where(np.eye(4), np.nan, BOXES[:4])
    assert np.isnan(xp.call(boxops.transform_boxes, spoiled, matrix)).any(axis=1).all()
    assert boxops.transform_boxes([], matrix).shape == (0, 4)


def test_a_box_across_the_horizon_is_nan(xp):
    matrix, boxes = np.array([[1, 0, 0], [0, 1, 0], [-0.1, 0, 1]]), np.array([[0, 0, 5, 5.0]] * 2)
    boxes[1, 2] = 20
    assert_allclose(xp.call(boxops.transform_boxes, boxes, matrix), [[0, 0, 10, 10], [np.nan] * 4])


@pytest.mark.parametrize("matrix", [TURN, TILT])
def test_the_matrix_gets_its_gradient(torch, matrix):
    tensors = [torch.tensor(each, requires_grad=True) for each in (BOXES, matrix)]
    assert torch.autograd.gradcheck(boxops.transform_boxes, tensors)
    shift = torch.tensor(2.0, requires_grad=True)
    boxops.transform_boxes(torch.tensor(BOXES), [[1, 0, shift], [0, 1, 0]]).sum().backward()
    assert shift.grad == 2 * len(BOXES)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_no_matrix_or_size_is_baked_in(torch):
    jax = need("jax")
    for function, first, second in (
        (boxops.transform_boxes, np.eye(3), TILT),
        (boxops.normalize_boxes, np.array([1.0, 1]), np.array([48.0, 64])),
    ):
        torch.compiler.reset()
        for convert, compiled in (
            (jax.numpy.asarray, jax.jit(function)),
            (torch.tensor, torch.compile(function, fullgraph=True, backend="eager")),
        ):
            for setting in first, second:
                result = compiled(convert(BOXES), convert(setting))
                assert_allclose(result, function(BOXES, setting), rtol=1e-5)


@pytest.mark.parametrize("size", [(49, 107), [49.0, 107.0], np.array([49, 107])])
def test_fractions_are_exact_quotients(xp, dtype, size):
    boxes, scale = np.r_[BOXES, [[0, 0, 107, 49]]].astype(dtype), dtype([107, 49, 107, 49])
    fractions = boxops.normalize_boxes(xp.asarray(boxes), size)
    assert_allclose(xp.checked(fractions), boxes / scale, rtol=2e-7 * (xp.name == "jax"))
    assert_allclose(xp.checked(boxops.denormalize_boxes(fractions, size)), boxes, rtol=1e-6)


def test_fractions_of_points_and_corners():
    assert boxops.normalize_boxes([[10, 10, 0.7]], (20, 40)).tolist() == [[0.25, 0.5, 0.7]]
    assert boxops.denormalize_boxes([1] * 8, (2, 4), fmt="xyxyxyxy").tolist() == [4, 2] * 4
    assert boxops.normalize_boxes([1, 2, 3, 4], 4).tolist() == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: boxops.transform_boxes(BOXES, np.eye(2)), ValueError, r"matrix.*\(2, 2\)"),
        (lambda: boxops.transform_boxes(BOXES, 2), ValueError, r"matrix.*\(2, 3\)"),
        (lambda: boxops.transform_boxes(BOXES, None), TypeError, "matrix.*None"),
        (lambda: boxops.transform_boxes(BOXES, [[1, 0, 0], [0, 1]]), ValueError, "matrix.*differ"),
        (lambda: boxops.transform_boxes(BOXES, [TURN] * 12), ValueError, r"boxes.*\(12, N"),
        (lambda: boxops.transform_boxes(np.ones((2, 5)), TURN), ValueError, "boxes.*label rows"),
        (lambda: boxops.normalize_boxes(BOXES, (9, 9, 3)), ValueError, "image_size.*height, width"),
        (lambda: boxops.normalize_boxes(BOXES, (0, 9)), ValueError, "image_size.*positive"),
        (lambda: boxops.normalize_boxes(BOXES, 9, fmt="cxcywhr"), ValueError, "xyxyxyxy"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
