import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import reference, samples
from . import reference_assigners as brute
from .test_matching import ANCHOR_COUNTS, OBJECT_COUNTS, scene

SIDES = st.sampled_from([8, 40, 96, 200])


def assert_match(match, expected):
    assert_array_equal(match[0], expected[0])
    assert_allclose(match[1], expected[1], atol=1e-9)


def dense_scene(random, side, count):
    """Labels, then boxes, scores, points and strides of a head that has half learnt them."""
    maps = [-(-side // stride) for stride in (8, 16, 32)]
    points, strides = boxops.anchor_points(maps, [8, 16, 32], like=np.zeros(0))
    truths = samples.boxes(random, count, float, side, random.choice([6, 40, 150]))
    boxes = boxops.decode_distances(points, random.uniform(0.2, 3, (len(points), 4)), strides)
    learnt = random.random(len(points)) < random.random()
    boxes[learnt] = (
        truths[random.integers(0, count, len(points))] + random.normal(0, 2, boxes.shape)
    )[learnt]
    labels = np.insert(truths, 0, random.integers(0, 3, count), axis=1)
    return (
        labels,
        boxes,
        random.random((len(points), 3)).round(random.choice([1, 9])),
        points,
        strides,
    )


@pytest.mark.parametrize("layout", samples.LAYOUTS)
@given(
    samples.seeds,
    ANCHOR_COUNTS,
    OBJECT_COUNTS,
    samples.floats,
    samples.thresholds,
    st.sampled_from([0, 0.5, 1]),
    st.booleans(),
)
def test_max_iou(layout, random, anchor_count, object_count, dtype, high, share, low_quality):
    given = *scene(random, layout, anchor_count, object_count, dtype), high, high * share
    assert_match(
        boxops.match_max_iou(*given, low_quality=low_quality), brute.max_iou(*given, low_quality)
    )


@given(
    samples.seeds,
    SIDES,
    OBJECT_COUNTS,
    st.sampled_from([1, 9, 70]),
    st.sampled_from([[1], [0.5, 1, 2]]),
)
def test_atss(random, side, count, top_k, ratios):
    maps = [-(-side // stride) for stride in (8, 16, 32)]
    anchors = boxops.grid_anchors(maps, [8, 16, 32], [20, 40, 80], ratios, like=np.zeros(0))
    anchors += random.normal(0, 0.01, anchors.shape).round(
        2
    )  # equal IoUs would sit on the threshold
    given = (
        samples.boxes(random, count, float, side, 90),
        anchors,
        [len(ratios) * size**2 for size in maps],
    )
    assert_match(boxops.match_atss(*given, top_k=top_k), brute.atss(*given, top_k))


@given(samples.seeds, SIDES, OBJECT_COUNTS)
def test_simota(random, side, count):
    labels, boxes, scores, *grid = dense_scene(random, side, count)
    given = labels, boxes, scores * random.uniform(0.9, 1, scores.shape), *grid
    assert_match(boxops.match_simota(*given), brute.simota(*given))


@given(samples.seeds, SIDES, OBJECT_COUNTS, st.sampled_from([(13, 1), (10, 0.5), (1, 1)]))
def test_task_aligned(random, side, count, settings):
    given, (top_k, alpha) = dense_scene(random, side, count)[:4], settings
    assert_match(
        boxops.match_task_aligned(*given, top_k=top_k, alpha=alpha, min_size=16),
        brute.task_aligned(*given, top_k, alpha),
    )


@given(samples.seeds, st.integers(1, 4))
def test_hungarian_has_the_least_cost(random, count):
    labels = np.insert(
        samples.boxes(random, count, float) / 100, 0, random.integers(0, 2, count), axis=1
    )
    boxes, scores = samples.boxes(random, 5, float) / 100, random.random((5, 2))
    truths, centred = map(boxops.box_corner_to_center, (labels[:, 1:], boxes))
    costs = 5 * abs(truths[:, None] - centred).sum(axis=-1) - 2 * reference.giou(
        labels[:, 1:], boxes
    )
    costs -= scores[:, labels[:, 0].astype(int)].T
    best = min(
        itertools.permutations(range(5), count),
        key=lambda queries: costs[range(count), queries].sum(),
    )
    match = boxops.match_hungarian(labels, boxes, scores)
    assert match.objects[list(best)].tolist() == list(range(count))
    assert (match.objects >= 0).sum() == count
    assert_allclose(
        match.quality[list(best)], reference.iou(labels[:, 1:], boxes)[range(count), best]
    )


def test_task_aligned_does_not_depend_on_the_unit(random):
    labels, boxes, scores, points, _ = dense_scene(random, 96, 9)
    scaled = labels / [1, 128, 128, 128, 128], boxes / 128, scores, points / 128
    assert_match(
        boxops.match_task_aligned(*scaled), brute.task_aligned(labels, boxes, scores, points)
    )


def test_atss_keeps_candidates_that_all_tie():
    anchors = boxops.grid_anchors([8], [8], [64], [1])
    assert (boxops.match_atss([[24, 24, 52.7, 52.7]], anchors, [64]).objects == 0).sum() == 9


def test_zeros_that_pad_bare_boxes_are_no_objects(xp):
    truth, anchors = (
        np.float32([[[0] * 4] * 2, [[0] * 4, [0, 0, 1, 1]]]),
        np.float32([[5, 5, 6, 6]]),
    )
    assert xp.call(boxops.match_max_iou, truth, anchors, 0, 0, crowd=[])[0].tolist() == [[-1], [1]]


ASSIGNERS = {
    "max_iou": lambda labels, *head: boxops.match_max_iou(
        labels, head[4], 0.3, 0.1, low_quality=True
    ),
    "atss": lambda labels, *head: boxops.match_atss(labels, head[4], [25, 9, 4]),
    "simota": lambda labels, *head: boxops.match_simota(labels, *head[:4]),
    "task_aligned": lambda labels, *head: boxops.match_task_aligned(labels, *head[:3]),
    "hungarian": lambda labels, *head: boxops.match_hungarian(labels, *head[:2]),
}


@pytest.mark.parametrize("name", ASSIGNERS)
def test_padded_and_ragged_batches_equal_single_images(xp, random, name):
    labels, boxes, scores, *grid = dense_scene(random, 40, 5)
    assign, shared = ASSIGNERS[name], (*grid, boxes)
    images = [labels, labels[:0], labels[3:]]
    singles = [xp.call(assign, rows, boxes, scores, *shared) for rows in images]
    assert (singles[0][0] >= 0).any()
    assert (singles[1][0] == -1).all()
    batch = np.stack([boxes] * 3), np.stack([scores] * 3), *shared
    ragged = xp.call(assign, images, *batch)
    assert_match(ragged, np.stack(singles, axis=1))

    padded = np.stack([labels] * 3)
    padded[1], padded[2, :3] = [-1, np.nan, 0, 0, 0], -1
    objects, quality = xp.call(assign, padded, *batch)
    objects = objects - np.where(objects >= 0, [[0], [0], [3]], 0)
    assert_match((objects, quality), ragged)
    assert xp.call(assign, padded[:0], *(each[:0] for each in batch[:2]), *shared)[0].shape == (
        0,
        38,
    )


@pytest.mark.parametrize("name", ASSIGNERS)
def test_bad_rows_are_named(random, name):
    labels, boxes, scores, *grid = dense_scene(random, 40, 5)
    spoilt = boxes.copy()
    spoilt[7, 1] = np.inf
    with pytest.raises(ValueError, match=r"(anchors|pred_boxes)\[7\]"):
        ASSIGNERS[name](labels, spoilt, scores, *grid, spoilt)
    with pytest.raises(ValueError, match=r"\[0\].*format"):
        ASSIGNERS[name](labels[:, [0, 3, 4, 1, 2]], boxes, scores, *grid, boxes)
    if name not in ("max_iou", "atss"):
        with pytest.raises(ValueError, match=r"pred_scores\[.*logits"):
            ASSIGNERS[name](labels, boxes, scores - 2, *grid, boxes)
        with pytest.raises(ValueError, match=r"labels\[0\].*only 3 classes"):
            ASSIGNERS[name](labels + np.array([3, 0, 0, 0, 0]), boxes, scores, *grid, boxes)


@pytest.mark.parametrize(
    "assign",
    [
        lambda *a, **k: boxops.match_max_iou(*a, 0.5, 0.5, **k),
        lambda *a, **k: boxops.match_atss(*a, [4], **k),
    ],
)
def test_crowds_turn_background_into_ignore(xp, assign):
    anchors = xp.asarray(np.float32([[0, 0, 4, 4], [5, 0, 9, 4], [8, 0, 12, 4], [20, 0, 24, 4]]))
    crowds = [[[90, 90, 99, 99]] * 9 + [[0, 0, 10, 10]], []]
    match = assign([[[0, 0, 4, 4]]] * 2, anchors, crowd=crowds)
    assert xp.checked(match.objects).tolist() == [[0, -2, -1, -1], [0, -1, -1, -1]]


@pytest.mark.parametrize("name", ["max_iou", "atss", "simota", "task_aligned"])
def test_memory_stays_small(random, name):
    points, strides = boxops.anchor_points([(400, 500)], [4])
    boxes, scores = (
        boxops.decode_distances(points, [9] * 4).astype("f"),
        np.full((len(points), 2), 0.1, "f"),
    )
    labels = np.insert(samples.boxes(random, 300, extent=1500, largest=200), 0, 1, axis=1)
    assign = (
        (lambda labels, *head: boxops.match_atss(labels, head[4], [len(head[4])]))
        if name == "atss"
        else ASSIGNERS[name]
    )
    assign(labels, *(each[:9] for each in (boxes, scores, points, strides, boxes)))
    tracemalloc.start()
    assert (assign(labels, boxes, scores, points, strides, boxes).objects >= 0).any()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
