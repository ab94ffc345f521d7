"""The CUDA kernels against brute force and the CPU: under CuPy, and with shuffled threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from .. import calls, reference, samples
from ..test_matching import scene
from ..test_suppression import scores_for

# CUDA flushes subnormal float32 areas to 0.
LAYOUTS = [name for name in samples.LAYOUTS if name != "underflowing"]
SMALL_EDGES = [1, 3, 4, 5, 12, 13, 31, 32, 33, 36, 37, 63, 64, 65, 128, 129]


@pytest.mark.slow
@pytest.mark.parametrize("function", calls.ALL)
@pytest.mark.parametrize("given", ["float32", "float64", "float16", "int32"])
def test_every_function_gives_the_cpus_answer(cuda, function, given):
    result = cuda.call(function, *calls.arguments(function, lambda array: array.astype(given)))
    working = calls.float_type(function, given, cuda.default_float)
    expected = function(*calls.arguments(function, lambda array: array.astype(working)))
    uses_libm = function.__name__ in (
        "complete_box_iou_loss",
        "distance_box_iou_loss",
        "generalized_box_iou_loss",
        "dfl_decode",
        "complete_box_iou",
        "encode_boxes",
        "offset_boxes",
        "multibox_target",
    )
    for part, clean in zip(calls.parts(result), calls.parts(expected), strict=True):
        tolerance = 10 * np.finfo(working).eps * uses_libm
        assert_allclose(part, clean, tolerance, tolerance, strict=True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((17,), (5,)),
        ((16,), (1,)),
        ((0,), (3,)),
        ((3,), (0,)),
        ((2, 1, 3), (3, 4)),
        ((5,), (2, 33)),
    ],
)
def test_overlap_shapes_and_nan(cuda, random, first, second):
    pair = [samples.boxes(random, np.prod(shape)).reshape(*shape, 4) for shape in (first, second)]
    pair[0].reshape(-1)[5:6] = np.nan
    for measure in boxops.box_iou, boxops.box_ioa, boxops.generalized_box_iou:
        assert_array_equal(cuda.call(measure, *pair), measure(*pair), strict=True)
    pair = pair[0][..., None, :], pair[1][..., None, :, :]
    assert_array_equal(
        cuda.call(boxops.box_iou, *pair, aligned=True), boxops.box_iou(*pair, aligned=True)
    )


def test_anchors_and_decoding_have_the_cpus_bits(cuda, random, dtype):
    arguments = np.zeros((3, 5), dtype), [0.3, 0.1], [1, 3]
    anchors = boxops.multibox_prior(*arguments)
    assert_array_equal(cuda.call(boxops.multibox_prior, *arguments), anchors, strict=True)
    offsets = random.normal(0, 20, (2, 45, 4)).astype(dtype)
    offsets[0, 0, 2:] = -np.inf, np.nan
    assert_array_equal(
        cuda.call(boxops.offset_inverse, anchors, offsets), boxops.offset_inverse(anchors, offsets)
    )


def check_nms(cuda, boxes, scores, classes, threshold, limits):
    if classes is None:
        kept = cuda.call(boxops.nms, boxes, scores, threshold, **limits)
    else:
        kept = cuda.call(boxops.batched_nms, boxes, scores, classes, threshold, **limits)
    assert kept.tolist() == reference.nms(boxes, scores, threshold, classes, **limits)


@pytest.mark.slow
@given(samples.candidates(underflow=False), st.booleans(), samples.nms_limits, st.data())
def test_nms(racing, candidates, by_class, limits, data):
    boxes, scores, classes = candidates
    threshold = data.draw(samples.thresholds_at(reference.iou(boxes, boxes)), label="threshold")
    check_nms(racing, boxes, scores, classes if by_class else None, threshold, limits)


@samples.seeded(count=SMALL_EDGES, repeats=5)
def test_nms_at_every_edge_of_the_kernels(racing, random, count):
    dtype, score_dtype = (samples.pick(random, samples.FLOATS) for _ in range(2))
    boxes = samples.LAYOUTS[samples.pick(random, LAYOUTS)](random, count).astype(dtype)
    scores = scores_for(random, count, score_dtype)
    classes = samples.pick(random, [None, random.choice([-(2**63), 0, 2**40], count)])
    limits = {
        "score_threshold": samples.pick(random, [None, None, -0.25, 0.0, 9.0]),
        "max_output": samples.pick(random, [None, None, 0, 1, 40]),
    }
    check_nms(racing, boxes, scores, classes, samples.pick_threshold(random), limits)


@pytest.mark.parametrize("metric", ["diou", "ios"])
def test_nms_by_other_metrics(cuda, random, metric):
    given = samples.boxes(random, 70), random.random(70), 0.2
    assert_array_equal(
        cuda.call(boxops.nms, *given, metric=metric), boxops.nms(*given, metric=metric)
    )


def test_special_scores_keep_their_order(racing, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    scores = np.array([-np.inf, -0.0, 0.0, tiny, np.inf, -tiny, 2 * tiny, -0.0], dtype)
    boxes = samples.LAYOUTS["chain"](None, 8).astype(dtype)
    assert racing.call(boxops.nms, boxes, scores, 1).tolist() == [4, 6, 3, 1, 2, 7, 5, 0]
    assert racing.call(boxops.nms, boxes, scores, 1, score_threshold=0).tolist() == [4, 6, 3]


def test_a_chain_across_chunks(racing):
    boxes = samples.LAYOUTS["chain"](None, 131)
    assert racing.call(boxops.nms, boxes, np.ones(131), 0.5).tolist() == list(range(0, 131, 2))


def check_assignment(cuda, objects, anchors, threshold, min_iou):
    result = cuda.call(
        boxops.assign_anchor_to_bbox, objects, anchors, None, threshold, min_iou=min_iou
    )
    assert result.tolist() == reference.assign(objects, anchors, threshold, min_iou)


@pytest.mark.slow
@given(samples.objects_and_anchors(underflow=False), st.sampled_from([0, 0.25]), st.data())
def test_assignment(racing, pair, min_iou, data):
    threshold = data.draw(samples.thresholds_at(reference.iou(*pair)), label="threshold")
    check_assignment(racing, *pair, threshold, min_iou)


@samples.seeded(anchor_count=SMALL_EDGES, object_count=[1, 3, 4, 5, 9])
def test_assignment_at_every_edge_of_the_kernels(racing, random, anchor_count, object_count):
    layout, dtype = samples.pick(random, LAYOUTS), samples.pick(random, samples.FLOATS)
    pair = scene(random, layout, anchor_count, object_count, dtype)
    check_assignment(racing, *pair, samples.pick_threshold(random), samples.pick(random, [0, 0.25]))


def check_max_iou(cuda, objects, anchors, high, low_quality):
    given = [objects, objects[:0], objects[:2]], anchors, high, high / 2
    options = {"low_quality": low_quality, "crowd": [[[0, 0, 30, 30]]] * 3}
    for ours, expected in zip(
        cuda.call(boxops.match_max_iou, *given, **options),
        boxops.match_max_iou(*given, **options),
        strict=True,
    ):
        assert_array_equal(ours, expected)


@pytest.mark.slow
@given(
    samples.objects_and_anchors(dtypes=st.just(np.float64), underflow=False),
    st.booleans(),
    st.data(),
)
def test_max_iou(cuda, pair, low_quality, data):
    high = data.draw(samples.thresholds_at(reference.iou(*pair)), label="high")
    check_max_iou(cuda, *pair, high, low_quality)


@samples.seeded(count=SMALL_EDGES, high=[0, 0.25, 0.5])
def test_max_iou_at_every_edge_of_the_kernels(racing, random, count, high):
    pair = scene(random, samples.pick(random, LAYOUTS), count, 5, np.float64)
    check_max_iou(racing, *pair, high, samples.pick(random, [False, True]))


def test_sampling(cuda, random):
    given = random.integers(-9, 2, (3, 40)).clip(-1), random.random((3, 40)).round(1)
    assert_array_equal(cuda.call(boxops.hard_negatives, *given), boxops.hard_negatives(*given))
    assert_array_equal(
        cuda.call(boxops.sample_balanced, given[0], 9, seed=0),
        boxops.sample_balanced(given[0], 9, seed=0),
    )


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 5, 65])
@pytest.mark.parametrize("images", [0, 3])
def test_batches(racing, random, count, images):
    anchors = samples.boxes(random, count, extent=30)
    labels = np.insert(
        samples.boxes(random, images * 5, extent=30), 0, random.integers(-1, 3, images * 5), axis=1
    )
    labels = labels.reshape(images, 5, 5)
    for form in labels, [image[:place] for place, image in enumerate(labels)]:
        for part, clean in zip(
            racing.call(boxops.multibox_target, anchors, form),
            boxops.multibox_target(anchors, form),
            strict=True,
        ):
            assert_allclose(part, clean, 1e-6, 1e-6, strict=True)
    probabilities = random.integers(0, 8, (images, 4, count)).astype(np.float32) / 8
    head = probabilities, random.standard_normal((images, 4 * count), np.float32), anchors, 0.3, 0.5
    assert_array_equal(
        racing.call(boxops.multibox_detection, *head), boxops.multibox_detection(*head)
    )


@pytest.mark.parametrize("function", calls.SELECTION)
def test_each_bad_array_is_named(cuda, function):
    for place, name in enumerate(calls.names(function)):
        arguments = calls.arguments(function, np.copy)
        if place < len(arguments) and isinstance(arguments[place], np.ndarray):
            arguments[place].reshape(-1)[-1] = np.nan
            with pytest.raises(ValueError, match=rf"{name}\["):
                cuda.call(function, *arguments)


@pytest.mark.parametrize(("count", "most"), [(0, 2), (70, 0), (70, 9), (70, 80)])
def test_padded_nms(racing, random, count, most):
    boxes = samples.boxes(random, 3 * count).reshape(3, count, 4)
    given = boxes, random.random((3, count)), random.integers(0, 2, (3, count)), 0.2
    options = {"max_output": most, "padded": True}
    expected = boxops.batched_nms(*given, **options)
    assert_array_equal(racing.call(boxops.batched_nms, *given, **options), expected, strict=True)


@pytest.mark.parametrize("count", [255, 256, 257, 1024, 1025, 2047, 2048, 2049, 4200])
def test_nms_at_the_edges_of_real_blocks(cuda, random, count):
    given = (
        samples.boxes(random, count, extent=10 * count**0.5),
        random.integers(0, 999, count),
        0.3,
    )
    assert_array_equal(cuda.call(boxops.nms, *given), boxops.nms(*given))


@pytest.mark.parametrize("function", [boxops.match_simota, boxops.match_task_aligned])
@pytest.mark.parametrize("classes", [1, 40, 1500])  # the last product of scores would underflow
def test_assigners_that_go_by_predictions(cuda, random, dtype, function, classes):
    points = boxops.anchor_points([(6, 6)], [8])[0].astype(dtype)
    boxes = np.tile(points, (3, 1, 2)) + random.uniform(2, 20, (3, 36, 4)) * [-1, -1, 1, 1]
    scores = random.random((3, 36, classes)).round(1)
    labels = [
        np.c_[random.integers(0, classes, count), samples.boxes(random, count, extent=40)]
        for count in (6, 0, 2)
    ]
    given = [each.astype(dtype) for each in labels], boxes.astype(dtype), scores.astype(dtype)
    given += (points, 8) if function is boxops.match_simota else (points,)
    expected = function(*given)
    assert (expected.objects >= 0).any()
    for part, clean in zip(cuda.call(function, *given), expected, strict=True):
        assert_array_equal(part, clean, strict=True)
    for label in 0.5, classes:
        given[0][2][1, 0] = label
        with pytest.raises(ValueError, match=r"labels\[2, 1\]"):
            cuda.call(function, *given)


def test_each_images_own_matrix_and_proposals(cuda, random):
    boxes = samples.boxes(random, 40).reshape(2, 20, 4)
    tilted = np.float32([[[1, 0.2, 3], [0, 1, 4], [tilt, 0, 1]] for tilt in (1e-3, -0.02)])
    for arrays in (boxes, tilted), (boxes[..., :3].copy(), tilted[0]):
        assert_array_equal(
            cuda.call(boxops.transform_boxes, *arrays), boxops.transform_boxes(*arrays)
        )
    for proposals in boxes, [boxes[0], boxes[1, :7]]:
        arrays = boxes[:, :3] + 1, proposals, 0.5, 0.3
        assert_array_equal(cuda.call(boxops.match_max_iou, *arrays), boxops.match_max_iou(*arrays))
