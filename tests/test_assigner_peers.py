"""The assigners against their peers, with a reason for every difference."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from bench import inputs

from . import reference
from . import reference_assigners as brute
from .libraries import need

pytestmark = pytest.mark.slow

MAPS, STRIDES = inputs.pyramid(640)


@pytest.fixture(scope="module")
def images():
    """Labels in pixels: COCO's where BOXOPS_DATA names the recorded data, and else generated."""
    folder = os.environ.get("BOXOPS_DATA")
    found = inputs.Recorded(Path(folder)).images if folder else inputs.Bundled().labels(8)
    return [np.c_[labels[:, :1] % 80, labels[:, 1:] * 640] for labels in found]


def test_torchvisions_matcher(torch, images):
    matcher = need("torchvision.models.detection._utils").Matcher(0.5, 0.4, True)
    anchors = boxops.grid_anchors(MAPS, STRIDES, [32, 64, 128], [0.5, 1, 2], like=torch.empty(0))
    for labels in images:
        truths = torch.from_numpy(labels[:, 1:])
        expected = matcher(need("torchvision.ops").box_iou(truths, anchors))
        assert_array_equal(
            boxops.match_max_iou(truths, anchors, 0.5, 0.4, low_quality=True).objects, expected
        )


def test_mmdetections_atss(torch, images):
    peer, sizes = need("bench.mmdetection").atss, [size**2 for size in MAPS]
    anchors = boxops.grid_anchors(MAPS, STRIDES, [64, 128, 256], [1])
    centres = boxops.box_corner_to_center(anchors)[:, :2]
    for labels in images:
        ours = boxops.match_atss(labels, anchors, sizes).objects
        theirs = peer(torch.from_numpy(labels), torch.from_numpy(anchors), sizes).numpy()
        for anchor in np.flatnonzero(ours != theirs):
            reasons = []
            for box in labels[[each for each in (ours[anchor], theirs[anchor]) if each >= 0], 1:]:
                gaps = np.split(
                    np.hypot(*(centres - (box[:2] + box[2:]) / 2).T), np.cumsum(sizes)[:-1]
                )
                reasons.append(any(np.isclose(*np.sort(level)[8:10]) for level in gaps))  # a tie
                # The peer wants a centre 0.01 inside the box, whatever the unit.
                reasons.append(abs(np.r_[centres[anchor], centres[anchor]] - box).min() <= 0.01)
            assert any(reasons)


def test_mmdetections_simota(torch, images):
    peer, (points, strides) = need("bench.mmdetection").simota, boxops.anchor_points(MAPS, STRIDES)
    for labels in images[::4]:
        given = labels, *inputs.predictions(labels, points, strides)
        ours = boxops.match_simota(*given, points, strides).objects
        theirs = peer(*map(torch.from_numpy, (*given, np.c_[points, strides, strides]))).numpy()
        if (differ := np.flatnonzero(ours != theirs)).size:
            # The peer adds 100,000 to a cost in float32, which ties costs within 1/128.
            costs = brute.simota_costs(*given, points, strides)[0]
            for anchor in differ:
                cost = costs[max(ours[anchor], theirs[anchor]), anchor]
                assert cost > 1e5
                assert (abs(costs - cost) < 1 / 64).sum() > 1


def test_ultralytics_task_aligned(torch, images):
    peer = need("ultralytics.utils.tal").TaskAlignedAssigner(
        eps=1e-30
    )  # its own biases the targets
    points, strides = boxops.anchor_points(MAPS, STRIDES)
    for labels in images:
        boxes, scores = inputs.predictions(labels, points, strides)
        ours = boxops.match_task_aligned(labels, boxes, scores, points)
        rows, *given = (torch.from_numpy(each[None]) for each in (labels, scores, boxes))
        result = peer(
            *given, torch.from_numpy(points), rows[..., :1], rows[..., 1:], rows[..., :1] >= 0
        )
        theirs, targets = (
            torch.where(result[3], result[4], -1)[0].numpy(),
            result[2][0].sum(dim=-1).numpy(),
        )
        for anchor in np.flatnonzero(ours.objects != theirs):
            # The peer fills its top k with any of the points that tie at an alignment of 0.
            assert (reference.ciou(labels[:, 1:], boxes[[anchor]]) <= 0).any()
            assert ours.objects[anchor] == -1 or (
                labels[:, 1:].shape[0] > 1 and theirs[anchor] >= 0
            )
        if np.array_equal(ours.objects, theirs):
            assert_allclose(ours.quality, targets, atol=1e-4)
