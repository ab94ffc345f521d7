"""Agreement with torchvision and the book's own package, where those are right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import samples
from .libraries import need

pytestmark = pytest.mark.slow


@pytest.fixture
def ops():
    return need("torchvision.ops")


@pytest.fixture
def d2l():
    return need("d2l.torch")


@pytest.fixture
def boxes(torch, random):
    return lambda count, dtype=np.float32: torch.from_numpy(samples.boxes(random, count, dtype))


@pytest.mark.parametrize(
    "name", ["box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou"]
)
def test_overlaps_and_their_gradients(torch, ops, boxes, name):
    pair = boxes(30, float).requires_grad_(), boxes(20, float).requires_grad_()
    eps = (0.5,) if name.startswith(("distance", "complete")) else ()
    ours, theirs = (getattr(library, name)(*pair, *eps) for library in (boxops, ops))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), pair) for each in (ours, theirs)))
    with torch.no_grad():
        torch.testing.assert_close(getattr(boxops, name)(*pair, *eps), theirs)


def test_geometry(torch, ops, boxes, random):
    given, masks = boxes(100), torch.from_numpy(random.random((20, 7, 9)) < 0.03)
    for name, *arguments in [
        ("box_area", given),
        ("box_convert", given, "cxcywh", "xywh"),
        ("clip_boxes_to_image", given, (50, 80)),
        ("remove_small_boxes", given, 15),
        ("masks_to_boxes", masks),
    ]:
        torch.testing.assert_close(*(getattr(each, name)(*arguments) for each in (boxops, ops)))


@pytest.mark.parametrize("count", [100, 3000, 30_000])
@pytest.mark.parametrize("threshold", [0.25, 0.5])
def test_nms(torch, ops, boxes, random, count, threshold):
    given, scores = boxes(count), torch.from_numpy(random.permutation(count)).float()
    assert_array_equal(*(each.nms(given, scores, threshold) for each in (boxops, ops)))
    arguments = given.double() + 25, scores.double(), scores.long() % 7, threshold
    assert_array_equal(*(each.batched_nms(*arguments) for each in (boxops, ops)))


def test_the_books_pipeline(torch, d2l, boxes, random):
    arguments = torch.zeros(1, 3, 12, 17), [0.3, 0.5], [1, 2, 0.5]
    anchors = boxops.multibox_prior(*arguments)
    torch.testing.assert_close(anchors, d2l.multibox_prior(*arguments))

    objects = (boxes(24) + 25) / 165
    assert_array_equal(
        *(each.assign_anchor_to_bbox(objects, anchors[0], "cpu") for each in (boxops, d2l))
    )
    labels = torch.cat([torch.arange(24.0)[:, None], objects], dim=1).reshape(4, 6, 5)
    torch.testing.assert_close(
        *(each.multibox_target(anchors, labels) for each in (boxops, d2l)), atol=1e-3, rtol=0
    )

    probabilities = torch.from_numpy(random.random((2, 3, anchors.shape[1]), np.float32))
    offsets = torch.from_numpy(random.standard_normal((2, anchors.numel()), np.float32))
    head = probabilities, offsets, anchors, 0.4, 0.6
    assert_allclose(boxops.multibox_detection(*head), d2l.multibox_detection(*head), atol=1e-5)
