"""The paths for many classes, padding and ragged lists give the answers of the plain ones.

`python -m bench scaling` shows their speed.
"""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import dropin
from boxops._backends import cpu, validation
from boxops.assign import _ground_truth
from boxops.boxes import sparse

from . import calls, reference, reference_assigners, samples
from .libraries import need


def frames(random, spread=1):
    """Shuffled boxes in classes of many sizes, with scores that tie."""
    sizes = [*random.integers(1, 40, 80), 64, 65, 300, 700]
    classes = random.permutation(np.repeat((np.arange(len(sizes)) - 40) * spread, sizes))
    return samples.boxes(random, len(classes), float), random.random(len(classes)).round(2), classes


@pytest.mark.parametrize("spread", [1, 2**57])
@pytest.mark.parametrize("most", [None, 50])
@pytest.mark.parametrize(
    "function",
    [boxops.soft_nms, boxops.matrix_nms, lambda *x, **more: boxops.weighted_nms(*x, 0.2, **more)],
)
def test_classes_together_equal_each_alone(random, function, most, spread):
    boxes, scores, classes = frames(random, spread)
    members = [np.flatnonzero(classes == each) for each in np.unique(classes)]
    alone = [function(boxes[each], scores[each]) for each in members]
    kept = np.concatenate([each[part[0]] for each, part in zip(members, alone, strict=True)])
    values = np.concatenate([part[1] for part in alone])
    order = np.lexsort((kept, -(values if values.ndim == 1 else scores[kept])))[:most]
    together = function(boxes, scores, idxs=classes, max_output=most)
    assert_array_equal(together[0], kept[order])
    assert_array_equal(together[1], values[order])


@pytest.mark.parametrize("counts", [(900, 900), (40, 2000), (2000, 40)])
def test_a_search_for_pairs_keeps_to_one_class(random, counts):
    boxes, _, classes = frames(random)
    parts = slice(counts[0]), slice(-counts[1], None)
    shapes = [cpu.shapes_of(boxes[x], "xyxy")._replace(classes=classes[x]) for x in parts]
    batches = cpu.search_pairs("iou", *shapes, 0.1, lambda pairs: cpu.as_runs(pairs, boxes.dtype))
    close = reference.iou(boxes[parts[0]], boxes[parts[1]]) > 0.1
    expected = np.nonzero(close & (classes[parts[0], None] == classes[parts[1]]))
    assert_array_equal(cpu.in_row_order(batches, counts[0], boxes.dtype)[:2], expected)


@pytest.mark.parametrize("eta", [0.1, 0.9, 0.9999])
def test_a_shrinking_threshold_on_many_boxes(random, eta):
    boxes, scores = samples.boxes(random, 2000, float, 150), random.random(2000, "f")
    sized = boxops.box_convert(boxes, "xyxy", "xywh")
    expected = need("cv2").dnn.NMSBoxes(sized, scores, 0.01, 0.7, eta)
    assert_array_equal(dropin.NMSBoxes(sized, scores, 0.01, 0.7, eta), expected)


@pytest.mark.parametrize("top_k", [1, 70, 10**9])
def test_atss_with_any_top_k(random, top_k):
    objects, anchors = (samples.boxes(random, count, float) for count in (9, 700))
    expected = reference_assigners.atss(objects, anchors, [501, 0, 199], top_k)
    assert_array_equal(
        boxops.match_atss(objects, anchors, [501, 0, 199], top_k=top_k)[0], expected[0]
    )


@pytest.mark.parametrize(
    ("fmt", "row"),
    [("cxcywhr", [-1] * 5), ("xywhr", [5, 5, 9, 0, 45]), ("xyxyxyxy", [1, 1, 3, 3, 3, 3, 1, 1])],
)
def test_empty_rotated_boxes_stay_out_of_the_index(fmt, row):
    boxes = np.tile(np.float32(row), (300, 1))
    assert not boxops.box_area(cpu.shapes_of(boxes, fmt).hulls).any()
    assert len(boxops.nms(boxes, np.ones(300), 0, fmt=fmt)) == 300
    assert not len(boxops.overlapping_pairs(boxes, boxes, fmt=fmt)[0])


def test_empty_boxes_fuse_with_nothing():
    boxes = [[0, 0, 8, 8], [0, 0, 0, 0], [0, 0, 10, 8], [0, 0, 0, 0]]
    fused, *_ = boxops.weighted_boxes_fusion([boxes], [[0.5, 0.5, 0.5, 0.25]], [[0] * 4])
    assert fused.tolist() == [[0, 0, 9, 8], [0] * 4, [0] * 4]


def test_a_sample_refuses_too_many_pairs_early(monkeypatch):
    alike, searches = np.tile([0.0, 0, 1, 1], (3000, 1)), []
    monkeypatch.setattr(sparse, "SAMPLED_AFTER", 1000)
    monkeypatch.setattr(validation, "MAX_ENTRIES", 1_500_000)
    half = np.r_[alike[:500], alike[:500] + 5]
    assert len(boxops.overlapping_pairs(alike, half)[0]) == 1_500_000  # just at the limit
    monkeypatch.setattr(cpu, "as_runs", lambda *given: searches.append(1))
    with pytest.raises(ValueError, match="more than 1,500,000 pairs"):
        boxops.overlapping_pairs(alike, alike)
    assert not searches


def ragged_calls(random):
    labels = [np.insert(samples.boxes(random, n), 0, 1, axis=1) for n in (2, 0, 60, 3, 1, 45, 2)]
    anchors, scores = samples.boxes(random, 20), random.random((7, 20, 2), "f")
    head, match = (np.tile(anchors, (7, 1, 1)), scores), boxops.match_max_iou(labels, anchors, 0, 0)
    return labels, [
        lambda: boxops.multibox_target(anchors, labels),
        lambda: boxops.match_max_iou(labels, anchors, 0.5, 0.4, crowd=labels[::-1]),
        lambda: boxops.match_atss(labels, anchors, [20], crowd=anchors[:7, None]),
        lambda: boxops.match_simota(labels, *head, anchors[:, :2], 8),
        lambda: boxops.match_task_aligned(labels, *head, anchors[:, :2]),
        lambda: boxops.match_targets(match, labels),
        lambda: boxops.anchor_coverage(labels, anchors),
    ]


@pytest.mark.parametrize("place", range(7))
def test_a_ragged_list_in_parts_equals_the_padded_batch(random, monkeypatch, place):
    labels, functions = ragged_calls(random)
    expected = functions[place]()
    monkeypatch.setattr(_ground_truth, "_PADDED_ROWS", 30)
    result = functions[place]()
    assert type(result) is type(expected)
    for part, whole in zip(calls.flat(result), calls.flat(expected), strict=True):
        assert_array_equal(part, whole, strict=True)
    labels[5][7, 2] = np.nan
    with pytest.raises(ValueError, match=r"counting from image [15]: \w+\[0, 7\]"):
        functions[place]()


def test_each_image_has_all_its_crowds(random):
    crowds = [samples.boxes(random, count, float, 100, 20) for count in (30, 0, 9, 3)]
    anchors = samples.boxes(random, 500, float, 100, 20)
    match = boxops.match_max_iou([[]] * 4, anchors, 0.5, 0.4, crowd=crowds)
    expected = [(reference.ioa(each, anchors) > 0.5).any(axis=0) for each in crowds]
    assert_array_equal(match.objects == boxops.IGNORE, expected)


@pytest.mark.parametrize(
    "function", [boxops.anchor_coverage, lambda *given: boxops.match_max_iou(*given, 0.5, 0.4)]
)
def test_one_long_image_pads_no_others(random, function):
    boxes = samples.boxes(random, 2000)
    images = [boxes[:3]] * 2000 + [boxes]
    function(images[:1], boxes[:9])
    tracemalloc.start()
    try:
        result = function(images, boxes[:9])
        assert tracemalloc.get_traced_memory()[1] < 5e6  # padded, the rows alone take 80 MB
    finally:
        tracemalloc.stop()
    if function is boxops.anchor_coverage:
        assert_allclose(result.best_iou[-2000:], boxops.box_iou(boxes, boxes[:9]).max(axis=1))
