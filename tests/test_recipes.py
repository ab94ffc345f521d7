"""The training recipes of FCOS, YOLOv8, Deformable DETR and two-stage detectors."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from bench import inputs
from boxops import dropin

from . import samples
from .calls import BOXES, HEAD, LABELS, POINTS
from .libraries import need
from .test_assigner_peers import images  # noqa: F401 (a fixture)


def plain_fcos(boxes, points, strides, radius, low, high):
    objects, quality = np.full(len(points), -1), np.zeros(len(points))
    areas = boxops.box_area(boxes)
    for at, (point, stride) in enumerate(zip(points, strides, strict=True)):
        for index in np.argsort(areas, kind="stable")[::-1]:
            sides = np.array([point - boxes[index, :2], boxes[index, 2:] - point])
            gap = abs(point - (boxes[index, :2] + boxes[index, 2:]) / 2).max()
            if (
                sides.min() > 0
                and gap < radius * stride
                and (sides.max() > low * stride or stride == strides.min())
                and (sides.max() < high * stride or stride == strides.max())
            ):
                objects[at], quality[at] = index, np.prod(sides.min(0) / sides.max(0)) ** 0.5
    return objects, quality


@given(samples.dense_scenes(), st.sampled_from([0.5, 1.5, math.inf]), st.sampled_from([0, 1, 2]))
def test_fcos(scene, radius, low):
    options = {"center_radius": radius, "size_range": (low, low + 1)}
    match = boxops.match_fcos(scene.labels, scene.points, scene.strides, **options)
    expected = plain_fcos(scene.labels[:, 1:], scene.points, scene.strides, radius, low, low + 1)
    assert_array_equal(match.objects, expected[0])
    assert_allclose(match.quality, expected[1])


def test_fcos_with_batches_crowds_and_bad_input():
    points, strides = boxops.anchor_points([4, 2], [8, 16])
    truth, crowd = [[[0, 0, 8, 8]], []], [[[0, 0, 16, 8]], [[24, 24, 32, 32]]]
    objects = boxops.match_fcos(truth, points, strides, crowd=crowd).objects
    assert [np.flatnonzero(row == -2).tolist() for row in objects] == [[1], [15]]
    assert np.argwhere(objects >= 0).tolist() == [[0, 0]]
    assert boxops.match_fcos(truth, [], 8).objects.shape == (2, 0)
    for changed, message in (
        ({"strides": 0}, "strides must be positive"),
        ({"strides": [8, 16]}, r"strides must have shape \(\) or \(20,\)"),
        ({"points": points * np.nan}, r"points\[0\]"),
        ({"size_range": (8, 4)}, "size_range"),
    ):
        with pytest.raises(ValueError, match=message):
            boxops.match_fcos(truth, **{"points": points, "strides": strides} | changed)


@pytest.mark.slow
def test_torchvisions_fcos(torch, images):  # noqa: F811
    peer, strides = need("bench.training").fcos, [8, 16, 32, 64, 128]
    points, steps = boxops.anchor_points([640 // x for x in strides], strides, offset=0)
    for labels in images:
        boxes = labels[:, 1:].astype("f")
        ours, theirs = boxops.match_fcos(boxes, points, steps), peer(boxes, points, steps)().numpy()
        differ, areas = ours.objects != theirs, boxops.box_area(boxes)
        assert_array_equal(ours.objects >= 0, theirs >= 0)
        # The peer subtracts areas from 1e8 in float32, which ties those within 8.
        assert (abs(areas[ours.objects[differ]] - areas[theirs[differ]]) <= 8).all()
        sides = boxops.encode_distances(points[theirs >= 0], boxes[ours.objects[theirs >= 0]])
        sides = sides.reshape(-1, 2, 2)
        expected = np.sqrt(np.prod(sides.min(axis=1) / sides.max(axis=1), axis=1))
        assert_allclose(ours.quality[theirs >= 0], expected, rtol=1e-5)


@pytest.mark.parametrize("fmt", ["xyxy", "cxcywh"])
def test_each_image_has_its_own_proposals(xp, random, fmt):
    def boxes(*counts):
        return [boxops.box_convert(samples.boxes(random, n), "xyxy", fmt) for n in counts]

    truth, crowd, options = boxes(5, 0, 3), boxes(1, 2, 0), {"low_quality": True, "fmt": fmt}
    for proposals in boxes(70, 9, 0), np.stack(boxes(20, 20, 20)):
        match = xp.call(
            lambda a, b, c: boxops.match_max_iou(a, b, 0.3, 0.1, crowd=c, **options),
            *(truth, proposals, crowd),
        )
        for image, own in enumerate(proposals):
            alone = boxops.match_max_iou(truth[image], own, 0.3, 0.1, crowd=crowd[image], **options)
            assert_array_equal(match[0][image, : len(own)], alone.objects)
            assert_allclose(match[1][image, : len(own)], alone.quality, rtol=1e-6)
            assert (match[0][image, len(own) :] == boxops.IGNORE).all()


def test_proposals_follow_their_images_through_a_list_that_is_cut(random):
    truth = [samples.boxes(random, 40_000 if image == 1 else 2) for image in range(4)]
    match = boxops.match_max_iou(truth, [each[::-1][:3] for each in truth], 1, 1)
    assert match.objects.tolist() == [[1, 0, -2], [39_999, 39_998, 39_997], *[[1, 0, -2]] * 2]


def test_bad_proposals_are_named():
    with pytest.raises(ValueError, match="anchors is for 3 images, but there are 2"):
        boxops.match_max_iou(LABELS, [BOXES] * 3, 0.5, 0.5)
    with pytest.raises(ValueError, match=r"anchors\[1\]\[0\].*finite"):
        boxops.match_max_iou(LABELS, [BOXES, BOXES * np.nan], 0.5, 0.5)


@pytest.mark.slow
def test_deformable_detrs_matcher(torch, random):
    peer = need("bench.training").hungarian
    for labels in inputs.Generated().labels(20, 10):
        boxes = boxops.box_center_to_corner(random.random((300, 4), "f"))
        scores = (
            torch.tensor(random.normal(-2, 6, (300, 92)), dtype=torch.float32).sigmoid().numpy()
        )
        ((queries, objects),) = peer(labels, boxes, scores, focal=True)()
        ours = boxops.match_hungarian(labels, boxes, scores, class_cost="focal", class_weight=2)
        assert_array_equal(ours.objects[queries], objects)


def test_the_focal_cost_weighs_scores_otherwise():
    labels, boxes, scores = [[0, 0, 0, 1, 1]], [[0, 0, 1, 1], [0, 0, 1, 0.8]], [[0.9], [1.0]]
    assert boxops.match_hungarian(labels, boxes, scores).objects.tolist() == [0, -1]
    assert boxops.match_hungarian(labels, boxes, scores, class_cost="focal").objects[1] == 0
    with pytest.raises(ValueError, match='pass class_cost="focal"'):
        boxops.match_hungarian(labels, boxes, scores, gamma=1)


def test_eps_lowers_the_targets_of_weak_predictions():
    given = [[0, 0, 0, 8, 8]], [[0, 0, 8, 8]], [[1e-9]], [[4, 4]]
    assert_allclose([boxops.match_task_aligned(*given, eps=x)[1][0] for x in (0, 1e-9)], [1, 0.5])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"topk": 7, "topk2": 1}, {"topk2": 3, "stride": [32]}])
def test_ultralytics_assigner(torch, random, options):
    points, strides = boxops.anchor_points(*inputs.pyramid(320))
    labels = inputs.Generated().labels(6, 3) * np.float32([1, 320, 320, 320, 320])
    labels[..., 0] %= 80
    boxes, scores = zip(*(inputs.predictions(x, points, strides) for x in labels), strict=True)
    labels[1, 2:] = labels[2] = 0
    for rows in labels, labels[:, :0]:
        arrays = scores, boxes, points, rows[..., :1], rows[..., 1:], rows[..., 4:] > 0
        given = [torch.tensor(np.array(each)) for each in arrays]
        ours = dropin.TaskAlignedAssigner(**options)(*given)
        theirs = need("ultralytics.utils.tal").TaskAlignedAssigner(**options)(*given)
        assert_allclose(ours[2], theirs[2], atol=1e-5)
        # The peer fills its top k with points of alignment 0, whose targets are 0.
        counts = ~theirs[3] | (theirs[2].sum(dim=2) > 0)
        for at in 0, 1, 3, 4:
            assert_array_equal(ours[at][counts], theirs[at][counts])


@pytest.mark.slow
@pytest.mark.parametrize("sides", [(8, 32), (8, 200)])
@pytest.mark.parametrize("top_k", [(10, None), (7, 1)])
def test_the_v8_loss_keeps_its_values(torch, sides, top_k):
    training = need("bench.training")
    scene = training.v8_scene(2, 320, 12, sides)
    assigners = dropin.TaskAlignedAssigner, training.TaskAlignedAssigner
    ours, theirs = (training.v8_loss(each, *top_k)(*scene)() for each in assigners)
    assert theirs[0].min() > 0
    assert_allclose(ours[0], theirs[0], rtol=1e-4)
    assert_allclose(ours[1], theirs[1], rtol=1e-3, atol=1e-6)


def test_the_assigner_checks_its_input_and_can_be_pickled():
    assigner = pickle.loads(pickle.dumps(dropin.TaskAlignedAssigner(num_classes=3)))
    given = SimpleNamespace(pd_scores=HEAD[2][None], pd_bboxes=BOXES[None], anc_points=POINTS)
    given.gt_labels, given.gt_bboxes = LABELS[:1, :, :1], LABELS[:1, :, 1:]
    assert not assigner(**vars(given), mask_gt=np.zeros((1, 6, 1)))[3].any()
    with pytest.raises(ValueError, match=r"mask_gt must have shape \(1, 6, 1\)"):
        assigner(**vars(given), mask_gt=np.ones((1, 6)))
    assigner.num_classes = 2
    with pytest.raises(ValueError, match=r"gt_labels\[0, 0, 0\].*num_classes is 2"):
        assigner(**vars(given), mask_gt=np.ones((1, 6, 1)))
