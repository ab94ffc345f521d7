import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxops
from boxops._backends.cpu.nms import NO_CLASSES, indexed, prefilter, scan, tree
from boxops._backends.cpu.spatial import sorted_packs
from boxops._backends.cpu.spatial.shapes import shapes_of

from . import reference, samples
from .libraries import needs_numba

# Each side of every size at which a kernel, a table or the depth of the tree changes.
EDGES = [8, 16, 64, scan.MAX_BOXES, 512, 1024]
SIZES = [1, 2, *(edge + step for edge in EDGES for step in (-1, 0, 1))]


def scores_for(random, count, dtype=np.float32):
    levels = random.choice([1, 4, 10**6])  # few levels give ties
    return (random.integers(0, levels, count) / levels - 0.5).astype(dtype)


def measure_of(metric):
    # The library's own DIoU, because the reference rounds differently.
    return {"iou": reference.iou, "ios": reference.ios, "diou": boxops.distance_box_iou}[metric]


def check_every_algorithm(boxes, scores, threshold, metric):
    expected = reference.nms(boxes, scores, threshold, measure=measure_of(metric))
    assert boxops.nms(boxes, scores, threshold, metric=metric).tolist() == expected

    order = np.argsort(-scores, kind="stable")
    by_tree = tree.survivors(shapes_of(boxes, "xyxy"), order, NO_CLASSES, metric, threshold)
    assert by_tree.tolist() == expected
    by_index = indexed.survivors(boxes, order, NO_CLASSES, metric, threshold, len(boxes))
    assert by_index is None or by_index.tolist() == expected


@pytest.mark.parametrize("metric", ["iou", "diou", "ios"])
@given(samples.candidates(min_size=1), st.data())
def test_nms_equals_brute_force(metric, candidates, data):
    boxes, scores, _ = candidates
    threshold = data.draw(
        samples.thresholds_at(measure_of(metric)(boxes, boxes)), label="threshold"
    )
    check_every_algorithm(boxes, scores, threshold, metric)


@samples.seeded(layout=samples.LAYOUTS, count=SIZES, dtype=samples.FLOATS)
def test_nms_at_every_edge_of_the_kernels(random, layout, count, dtype):
    boxes = samples.LAYOUTS[layout](random, count).astype(dtype)
    scores = scores_for(random, count, samples.pick(random, samples.FLOATS))
    check_every_algorithm(boxes, scores, samples.pick_threshold(random), "iou")


def check_classes_and_limits(xp, boxes, scores, classes, threshold, limits):
    xp.needs_normal_areas(boxes)
    kept = xp.call(boxops.batched_nms, boxes, scores, classes, threshold, **limits)
    assert kept.dtype == np.int64
    assert kept.tolist() == reference.nms(boxes, scores, threshold, classes, **limits)
    kept = xp.call(boxops.nms, boxes, scores, threshold, **limits)
    assert kept.tolist() == reference.nms(boxes, scores, threshold, **limits)


@given(samples.candidates(), samples.nms_limits, st.data())
def test_classes_and_limits_equal_brute_force(xp, candidates, limits, data):
    overlaps = reference.iou(candidates.boxes, candidates.boxes)
    threshold = data.draw(samples.thresholds_at(overlaps), label="threshold")
    check_classes_and_limits(xp, *candidates, threshold, limits)


@samples.seeded(count=SIZES, repeats=3)
def test_classes_and_limits_at_every_edge_of_the_kernels(xp, random, count):
    layout = samples.pick(random, list(samples.LAYOUTS.values()))
    boxes, scores = layout(random, count).astype("f"), scores_for(random, count)
    ids = samples.pick(random, [[3], [0, 1, 2], [-(2**63), 0, 64, 2**63 - 1], range(200)])
    limits = {
        "score_threshold": samples.pick(random, [None, -0.25, 0.0, 9.0]),
        "max_output": samples.pick(random, [None, 0, 1, 5, 40, 10**30]),
    }
    classes, threshold = random.choice(ids, count), samples.pick_threshold(random)
    check_classes_and_limits(xp, boxes, scores, classes, threshold, limits)


@pytest.mark.slow
@pytest.mark.parametrize(
    "count", [2048, 2049, 16_385, 20_001, sorted_packs.MAX_BOXES, sorted_packs.MAX_BOXES + 1]
)
@pytest.mark.parametrize("ids", [[0], [7] * 30 + [-5, 2**40], range(4)])
def test_large_inputs_equal_brute_force(random, count, ids):
    boxes, classes = samples.boxes(random, count, extent=60), random.choice(ids, count)
    scores = random.integers(0, 500, count).astype(np.float32)
    expected = reference.nms(boxes, scores, 0.3, classes)
    assert boxops.batched_nms(boxes, scores, classes, 0.3).tolist() == expected
    assert (
        boxops.batched_nms(boxes, scores, classes, 0.3, max_output=150).tolist() == expected[:150]
    )


@pytest.mark.parametrize("count", [prefilter.MIN_BOXES - 1, prefilter.MIN_BOXES])
@pytest.mark.parametrize("ids", [[0], [0, 0, 1]])
def test_a_pile_under_the_best_box(random, count, ids):
    boxes, scores, classes = (
        samples.boxes(random, count),
        random.random(count),
        random.choice(ids, count),
    )
    boxes[(scores > 0.9) | (scores < 0.7)] = [10, 10, 40, 40]
    expected = reference.nms(boxes, scores, 0.5, classes)
    assert boxops.batched_nms(boxes, scores, classes, 0.5).tolist() == expected


@pytest.mark.parametrize(("count", "cap"), [(2000, 300), (8400, 300), (21_000, 1400)])
def test_a_cap_cuts_by_rank_when_classes_are_worked_in_batches(random, count, cap):
    boxes = samples.LAYOUTS["with an outlier"](random, count)
    given = boxes, random.random(count), random.integers(0, 80, count), 0.5
    assert (
        boxops.batched_nms(*given, max_output=cap).tolist()
        == boxops.batched_nms(*given).tolist()[:cap]
    )


@samples.seeded(metric=["diou", "ios"], layout=samples.LAYOUTS, count=SIZES)
def test_other_metrics_at_every_edge_of_the_kernels(random, metric, layout, count):
    boxes = samples.LAYOUTS[layout](random, count).astype(samples.pick(random, samples.FLOATS))
    check_every_algorithm(boxes, scores_for(random, count), samples.pick_threshold(random), metric)


def test_float64_distance_iou_is_never_rounded_to_float32(random):
    boxes, scores = samples.boxes(random, 600, float), random.random(600)
    expected = boxops.nms(boxes, scores, 0.1, metric="diou").tolist()
    assert boxops.nms(boxes * 2.0**-90, scores, 0.1, metric="diou").tolist() == expected


@needs_numba
def test_a_chain_of_suppression_through_a_million_boxes():
    count = 1_000_000
    boxes = samples.LAYOUTS["chain"](None, count)
    kept = boxops.nms(boxes, np.arange(count), 0.5)
    assert np.array_equal(kept, np.arange(count - 1, -1, -2))


@pytest.mark.parametrize("count", [10, 1000])
def test_scores_keep_their_full_order(xp, count):
    boxes = samples.LAYOUTS["chain"](None, count).astype(np.float32)
    close = 1 + np.arange(count) * 2.0**-52
    assert xp.call(boxops.nms, boxes, close, 0.9).tolist() == list(range(count))[::-1]
    whole = 2**30 + np.arange(count, dtype=np.int32)
    assert xp.call(boxops.nms, boxes, whole, 0.9).tolist() == list(range(count))[::-1]
    special = np.resize(np.float32([-np.inf, -0.0, 0.0, np.inf, -0.0]), count)
    assert xp.call(boxops.nms, boxes, special, 0.9).tolist() == reference.nms(boxes, special, 0.9)


def test_thresholds_are_strict_and_in_the_working_dtype(xp, dtype):
    boxes, scores = np.array([[0, 0, 10, 1], [0, 0, 1, 1]], dtype), np.array([0.3, 0.1], dtype)
    assert xp.call(boxops.nms, boxes, scores, 0.1).tolist() == [0, 1]
    assert xp.call(boxops.nms, boxes, scores, 0.0999).tolist() == [0]
    assert xp.call(boxops.nms, boxes, scores, 0.5, score_threshold=0.1).tolist() == [0]


def test_other_formats_and_float_class_ids(xp, random):
    boxes, scores = samples.boxes(random, 50).round(), random.random(50)
    classes = random.integers(0, 2, 50)
    sized = boxops.box_convert(boxes, "xyxy", "xywh")
    kept = xp.call(boxops.batched_nms, sized, scores, classes.astype("f"), 0.1, fmt="xywh")
    assert kept.tolist() == reference.nms(boxes, scores, 0.1, classes)


@pytest.mark.parametrize("count", [9, 300])
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_bad_rows_are_named(xp, random, count, fault):
    boxes, scores = samples.boxes(random, count), random.random(count)
    spoilt = boxes.copy()
    spoilt[[count - 2, count - 1], 3] = fault
    with pytest.raises(ValueError, match=rf"boxes\[{count - 2}\].*finite"):
        xp.call(boxops.nms, spoilt, scores, 0.5, score_threshold=2.0)
    scores[-1] = np.nan
    with pytest.raises(ValueError, match=rf"scores\[{count - 1}\]"):
        xp.call(boxops.nms, boxes, scores, 0.5)
    with pytest.raises(ValueError, match=r"idxs\[0\]"):
        xp.call(boxops.batched_nms, boxes, np.ones(count), np.full(count, fault), 0.5)


@pytest.mark.parametrize("count", [100, 1000])
def test_a_threshold_of_minus_zero(random, count):
    boxes, scores = samples.boxes(random, count), random.random(count)
    assert boxops.nms(boxes, scores, -0.0).tolist() == reference.nms(boxes, scores, 0.0)
