import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import reference, samples
from . import reference_assigners as brute
from .libraries import need
from .test_matching import ANCHOR_COUNTS, OBJECT_COUNTS, scene

SIDES = [8, 40, 96, 200]
TOP_K_AND_ALPHA = [(13, 1), (10, 0.5), (1, 1)]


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


def check_max_iou(objects, anchors, high, low, low_quality):
    match = boxops.match_max_iou(objects, anchors, high, low, low_quality=low_quality)
    assert_match(match, brute.max_iou(objects, anchors, high, low, low_quality))


@given(samples.objects_and_anchors(), st.booleans(), st.data())
def test_max_iou(pair, low_quality, data):
    thresholds = samples.thresholds_at(reference.iou(*pair))
    low, high = sorted(data.draw(st.tuples(thresholds, thresholds), label="thresholds"))
    check_max_iou(*pair, high, low, low_quality)


@samples.seeded(layout=samples.LAYOUTS, anchor_count=ANCHOR_COUNTS, object_count=OBJECT_COUNTS)
def test_max_iou_at_every_edge_of_the_kernels(random, layout, anchor_count, object_count):
    pair = scene(random, layout, anchor_count, object_count, samples.pick(random, samples.FLOATS))
    high, share = samples.pick_threshold(random), samples.pick(random, [0, 0.5, 1])
    check_max_iou(*pair, high, high * share, samples.pick(random, [False, True]))


@given(
    samples.rows(samples.pixel_boxes, 1, 4),
    st.lists(samples.rows(samples.pixel_boxes, 1, 12), min_size=1, max_size=3),
    st.sampled_from([9, 1, 2, 4]),
)
def test_atss(objects, levels, top_k):
    given = np.array(objects, float), np.vstack(levels, dtype=float), list(map(len, levels))
    # Whether an IoU equals the mean plus the deviation depends on the order of the sum.
    assume(np.array_equal(*(brute.atss(*given, top_k, shift)[0] for shift in (-1e-12, 1e-12))))
    assert_match(boxops.match_atss(*given, top_k=top_k), brute.atss(*given, top_k))


@samples.seeded(side=SIDES, count=OBJECT_COUNTS, top_k=[1, 9, 70])
def test_atss_on_a_pyramid(random, side, count, top_k):
    ratios = samples.pick(random, [[1], [0.5, 1, 2]])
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


@given(samples.dense_scenes())
def test_simota(scene):
    assert_match(boxops.match_simota(*scene), brute.simota(*scene))


@samples.seeded(side=SIDES, count=OBJECT_COUNTS, repeats=2)
def test_simota_on_a_pyramid(random, side, count):
    labels, boxes, scores, *grid = dense_scene(random, side, count)
    given = labels, boxes, scores * random.uniform(0.9, 1, scores.shape), *grid
    assert_match(boxops.match_simota(*given), brute.simota(*given))


def check_task_aligned(scene, top_k, alpha):
    match = boxops.match_task_aligned(*scene[:4], top_k=top_k, alpha=alpha, min_size=16)
    assert_match(match, brute.task_aligned(*scene[:4], top_k, alpha))


@given(samples.dense_scenes(), st.sampled_from([*TOP_K_AND_ALPHA, (2, 1)]))
def test_task_aligned(scene, settings):
    check_task_aligned(scene, *settings)


@samples.seeded(side=SIDES, count=OBJECT_COUNTS, settings=TOP_K_AND_ALPHA)
def test_task_aligned_on_a_pyramid(random, side, count, settings):
    check_task_aligned(dense_scene(random, side, count), *settings)


def check_hungarian(labels, boxes, scores):
    objects = range(len(labels))
    truths, centred = map(boxops.box_corner_to_center, (labels[:, 1:], boxes))
    costs = 5 * abs(truths[:, None] - centred).sum(axis=-1)
    costs -= 2 * reference.giou(labels[:, 1:], boxes) + scores[:, labels[:, 0].astype(int)].T
    totals = {
        queries: costs[objects, queries].sum()
        for queries in itertools.permutations(range(len(boxes)), len(labels))
    }
    match = boxops.match_hungarian(labels, boxes, scores)
    assert sorted(match.objects[match.objects >= 0]) == list(objects)
    chosen = [match.objects.tolist().index(each) for each in objects]
    assert totals[tuple(chosen)] <= min(totals.values()) + 1e-12  # any of several that tie
    assert_allclose(match.quality[chosen], reference.iou(labels[:, 1:], boxes)[objects, chosen])


@given(samples.dense_scenes(max_objects=4, min_points=4, max_points=5))
def test_hungarian_has_the_least_cost(scene):
    check_hungarian(scene.labels / [1, 128, 128, 128, 128], scene.boxes / 128, scene.scores)


@samples.seeded(count=[1, 2, 3, 4], repeats=10)
def test_hungarian_on_scattered_boxes(random, count):
    truths, boxes = (samples.boxes(random, each, float) / 100 for each in (count, 5))
    labels = np.insert(truths, 0, random.integers(0, 2, count), axis=1)
    check_hungarian(labels, boxes, random.random((5, 2)))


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


@pytest.mark.parametrize("name", ["match_hungarian", "match_simota", "match_task_aligned"])
def test_rows_of_zeros_are_padding(name):
    need("scipy")
    points, _ = boxops.anchor_points([4], [8])
    head = boxops.decode_distances(points, np.full((16, 4), 6.0)), np.full((16, 2), 0.5)
    more = {"match_simota": (points, 8), "match_task_aligned": (points,)}.get(name, ())
    labels = np.array([[1, 16, 16, 30, 30], [0] * 5, [0] * 5], float)
    padded, plain = (getattr(boxops, name)(each, *head, *more) for each in (labels, labels[:1]))
    assert padded.objects.tolist() == plain.objects.tolist()
    assert not labels[1:].any()
    assert len(boxops.anchor_coverage(labels[None], head[0]).best_iou) == 1
