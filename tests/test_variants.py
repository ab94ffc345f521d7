"""Soft, matrix and weighted NMS, and fusion."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import boxops

from . import reference, samples
from .libraries import need

COUNTS = [0, 1, 8, 9, 64, 65, 300]
each_method = pytest.mark.parametrize("method", ["gaussian", "linear"])


def scenes(min_size=0):
    return samples.candidates(min_size, st.just(np.float64), samples.probabilities)


def assume_no_decay_within_rounding(boxes, method):
    """NumPy's exp(-5e-17) can be just below 1, which makes the reference break a tie."""
    overlaps = reference.iou(boxes, boxes)
    assume(method == "linear" or not ((overlaps > 0) & (overlaps < 1e-7)).any())


def scene(random, layout, count):
    boxes = samples.LAYOUTS[layout](random, count).astype(float)
    return boxes, random.random(count), random.integers(0, random.integers(1, 4), count)


def check_soft_nms(boxes, scores, classes, method):
    indices, decayed = boxops.soft_nms(boxes, scores, method=method, idxs=classes)
    expected = reference.soft_nms(boxes, scores, classes, method)
    assert indices.tolist() == expected[0]
    assert_allclose(decayed, expected[1], rtol=1e-10)
    capped = boxops.soft_nms(boxes, scores, method=method, idxs=classes, max_output=5)[0]
    assert capped.tolist() == expected[0][:5]


@each_method
@given(scenes())
def test_soft_nms(method, candidates):
    assume_no_decay_within_rounding(candidates.boxes, method)
    check_soft_nms(*candidates, method)


@each_method
@samples.seeded(layout=samples.LAYOUTS, count=COUNTS)
def test_soft_nms_on_layouts(random, method, layout, count):
    check_soft_nms(*scene(random, layout, count), method)


def test_soft_nms_breaks_ties_by_index_also_after_a_decay():
    boxes = [[9, 0, 10, 1], [0, 0, 1, 1], [0, 0, 2, 1], [7, 0, 8, 1]]
    indices, scores = boxops.soft_nms(boxes, [0.25, 0.5, 1, 0.25], method="linear")
    assert (indices.tolist(), scores.tolist()) == ([2, 0, 1, 3], [1, 0.25, 0.25, 0.25])


def check_matrix_nms(boxes, scores, classes, method):
    indices, decayed = boxops.matrix_nms(boxes, scores, method=method, idxs=classes)
    expected = reference.matrix_scores(boxes, scores, classes, method)
    assert (
        indices.tolist()
        == np.argsort(-expected, kind="stable")[: (expected > 0.001).sum()].tolist()
    )
    assert_allclose(decayed, expected[indices], rtol=1e-9)


@each_method
@given(scenes(min_size=1))
def test_matrix_nms(method, candidates):
    assume_no_decay_within_rounding(candidates.boxes, method)
    check_matrix_nms(*candidates, method)


@each_method
@samples.seeded(layout=samples.LAYOUTS, count=COUNTS[1:])
def test_matrix_nms_on_layouts(random, method, layout, count):
    check_matrix_nms(*scene(random, layout, count), method)


def check_weighted_nms(boxes, scores, classes, points, threshold, cap):
    kept, *means = boxops.weighted_nms(
        boxes, scores, threshold, keypoints=points, idxs=classes, max_output=cap
    )
    for mean, values in zip(means, (boxes, points), strict=True):
        expected = reference.weighted_nms(boxes, scores, classes, threshold, values)
        assert kept.tolist() == expected[0][:cap]
        assert_allclose(mean, expected[1][:cap], atol=1e-9)


@given(scenes(), st.sampled_from([None, 3]), st.data())
def test_weighted_nms(candidates, cap, data):
    boxes = candidates.boxes
    threshold = data.draw(samples.thresholds_at(reference.iou(boxes, boxes)), label="threshold")
    points = np.arange(6.0 * len(boxes)).reshape(-1, 3, 2)
    check_weighted_nms(*candidates, points, threshold, cap)


@samples.seeded(layout=samples.LAYOUTS, count=COUNTS)
def test_weighted_nms_on_layouts(random, layout, count):
    boxes, scores, classes = scene(random, layout, count)
    options = samples.pick_threshold(random), samples.pick(random, [None, 3])
    check_weighted_nms(boxes, scores.round(1), classes, random.random((count, 3, 2)), *options)


@pytest.mark.parametrize(
    "confidence", ["avg", "max", "box_and_model_avg", "absent_model_aware_avg"]
)
@pytest.mark.parametrize("weights", [None, [2, 1, 0.5]])
def test_fusion_equals_ensemble_boxes(random, confidence, weights):
    objects = (samples.boxes(random, 60, float) + 30) / 200
    boxes = [objects[:count] + random.normal(0, 0.001, (count, 4)) for count in (60, 0, 45)]
    given = (
        boxes,
        [random.random(len(each)) for each in boxes],
        [np.arange(len(each)) % 3 for each in boxes],
        weights,
        0.4,
        0.1,
    )
    theirs = need("ensemble_boxes").weighted_boxes_fusion(*given, confidence)
    ours = boxops.weighted_boxes_fusion(*given, confidence=confidence)
    (boxes, scores, labels), (their_boxes, their_scores, their_labels) = (
        [part[result[0].sum(axis=1).argsort()] for part in result] for result in (ours, theirs)
    )
    assert_allclose(boxes, their_boxes, atol=1e-5)
    assert_allclose(labels, their_labels)
    assert (np.diff(ours[1]) <= 0).all()
    is_capped = np.isin(scores, np.concatenate(given[1])) & (scores < their_scores)
    assert_allclose(scores[~is_capped], their_scores[~is_capped], atol=1e-5)


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [
        ("avg", 0.9),
        ("max", 0.9),
        ("box_and_model_avg", 0.6375),
        ("absent_model_aware_avg", 5.1 / 7),
    ],
)
@pytest.mark.parametrize("scale", [1, 1e300])
def test_a_fused_score_never_exceeds_its_best_input(confidence, expected, scale):
    given = [np.float32([[0, 0, 8, 8]] * 2), []], [np.float32([0.9, 0.8]), []], [[0, 0], []]
    _, scores, _ = boxops.weighted_boxes_fusion(*given, [3 * scale, scale], confidence=confidence)
    assert_allclose(scores, [expected], rtol=1e-6)


def test_fusion_of_nothing():
    assert [part.shape for part in boxops.weighted_boxes_fusion([[]], [[]], [[]])] == [
        (0, 4),
        (0,),
        (0,),
    ]


@pytest.mark.parametrize(("method", "number"), [("linear", 1), ("gaussian", 2)])
def test_soft_nms_equals_opencv(random, method, number):
    boxes, scores = samples.boxes(random, 200).round(), random.random(200, np.float32)
    sized = boxops.box_convert(boxes, "xyxy", "xywh").astype(np.int32)
    decayed, indices = need("cv2").dnn.softNMSBoxes(sized, scores, 0.01, 0.301, 0, 0.5, number)
    ours = boxops.soft_nms(boxes, scores, method=method, score_threshold=0.01, iou_threshold=0.301)
    assert ours[0].tolist() == list(indices)
    assert_allclose(ours[1], decayed, rtol=1e-4)


@pytest.mark.parametrize(
    "function",
    [boxops.soft_nms, boxops.matrix_nms, lambda *given: boxops.weighted_nms(*given, 0.5)],
)
def test_bad_rows_are_named(function):
    with pytest.raises(ValueError, match=r"scores\[1\]"):
        function(np.ones((2, 4)), [1, np.nan])
    with pytest.raises(ValueError, match=r"boxes\[0\]"):
        function([[0, 0, np.inf, 1]], [1])
    with pytest.raises(ValueError, match="scores must have one entry"):
        function(np.ones((2, 4)), [1])
