"""Pyramid anchors, distance coding, targets, sampling, losses and fitting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import reference, samples
from .libraries import need
from .test_examples import anchor_recipes


def test_grid_anchors_and_points(xp):
    like = xp.asarray(np.zeros(1))
    anchors = xp.checked(
        boxops.grid_anchors([(1, 2), 1], [8, (10, 20)], [[2, 4], 6], [[4], [1]], like=like)
    )
    assert boxops.box_corner_to_center(anchors).tolist() == [
        [4, 4, 4, 1],
        [4, 4, 8, 2],
        [12, 4, 4, 1],
        [12, 4, 8, 2],
        [10, 5, 6, 6],
    ]
    points, strides = map(
        xp.checked, boxops.anchor_points([(2, 2), 1], [8, 16], offset=0, like=like)
    )
    assert (points.tolist(), strides.tolist()) == (
        [[0, 0], [8, 0], [0, 8], [8, 8], [0, 0]],
        [8, 8, 8, 8, 16],
    )


@given(samples.exact_boxes(6), samples.exact_boxes(6))
def test_distances_come_back(xp, boxes, others):
    points, strides = others[:, :2].copy(), np.array([1.0, 2, 4, 8, 16, 32])
    distances = xp.call(boxops.encode_distances, points, boxes, strides)
    assert_array_equal(
        distances * strides[:, None], np.c_[points - boxes[:, :2], boxes[:, 2:] - points]
    )
    assert_array_equal(xp.call(boxops.decode_distances, points, distances[None], strides)[0], boxes)


def test_dfl(xp):
    targets = xp.call(boxops.dfl_targets, np.array([[0.25, 2, -1, 9]]), 4)
    assert targets.tolist() == [[[0.75, 0.25, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]]
    assert_allclose(
        xp.call(boxops.dfl_decode, np.log(targets + 1e-30).reshape(1, 16)),
        [[0.25, 2, 0, 3]],
        atol=1e-12,
    )


def test_targets_of_a_match(xp):
    labels, objects = np.float32([[4, 0, 0, 1, 1], [0, 2, 2, 3, 3]]), np.array([1, -1, -2, 0])
    classes, boxes = xp.call(boxops.match_targets, objects, labels)
    assert classes.tolist() == [1, 0, -1, 5]
    assert boxes.tolist() == [[2, 2, 3, 3], [0] * 4, [0] * 4, [0, 0, 1, 1]]
    batch = xp.call(
        boxops.match_targets, np.stack([objects, objects * 0 - 1]), [labels[:, 1:], labels[:0, 1:]]
    )
    assert batch[0].tolist() == [[1, 0, -1, 1], [0] * 4]
    with pytest.raises(ValueError, match="names object 1"):
        boxops.match_targets(objects, labels[:1])
    for row, cause in (
        ([1, 9, 9, 2, 2], "format"),
        ([np.nan, 1, 1, 2, 2], "class"),
        ([-1] * 5, "padding"),
    ):
        with pytest.raises(ValueError, match=cause):
            boxops.match_targets([0, -1], [row])


def test_dfl_targets_have_gradients_at_whole_distances(torch):
    distances = torch.tensor([0.5, 1, 2, 1.5], requires_grad=True)
    (boxops.dfl_targets(distances, 4) @ torch.arange(4.0)).sum().backward()
    assert distances.grad.tolist() == [1] * 4


def check_hard_negatives(xp, objects, losses):
    for row, keys, mask in zip(
        objects, losses, xp.call(boxops.hard_negatives, objects, losses), strict=True
    ):
        hardest = [place for place in np.argsort(-keys, kind="stable") if row[place] == -1]
        assert np.flatnonzero(mask).tolist() == sorted(hardest[: 3 * (row >= 0).sum()])


@given(samples.rows(st.tuples(st.sampled_from([-1, -1, -1, -1, 0, -2]), samples.any_scores), 1, 30))
def test_hard_negatives(xp, anchors):
    objects, losses = (np.array([column]) for column in zip(*anchors, strict=True))
    check_hard_negatives(xp, objects, losses)


@samples.seeded(repeats=40)
def test_hard_negatives_of_a_batch(xp, random):
    objects = random.choice([-2, -1, 0], (4, 30), p=random.dirichlet([1, 4, 1]))
    check_hard_negatives(xp, objects, random.choice([-np.inf, 0, 1, 2, np.inf], (4, 30)))


def test_balanced_samples(xp):
    objects = np.repeat([[0, -1, -1, -2], [-1, -1, -1, -1], [0, 0, 0, -2]], 25, axis=1)
    objects[1, :3] = 7
    positive, negative = xp.call(boxops.sample_balanced, objects, 20, 0.25, seed=1)
    assert (positive.sum(axis=1).tolist(), negative.sum(axis=1).tolist()) == (
        [5, 3, 5],
        [15, 17, 0],
    )
    assert (objects[positive] >= 0).all()
    assert (objects[negative] == -1).all()
    assert_array_equal(boxops.sample_balanced(objects, 20, 0.25, seed=1)[1], negative)
    assert (boxops.sample_balanced(objects, 20, 0.25, seed=2)[1] != negative).any()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["generalized_box_iou_loss", "distance_box_iou_loss", "complete_box_iou_loss"]
)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_losses_equal_torchvisions(xp, torch, random, name, reduction):
    pair, ops = (
        (samples.boxes(random, 9, float, 20), samples.boxes(random, 9, float, 20)),
        need("torchvision.ops"),
    )
    tensors = [torch.tensor(each, requires_grad=True) for each in pair]
    ours, theirs = (getattr(each, name)(*tensors, reduction) for each in (boxops, ops))
    assert_allclose(xp.call(getattr(boxops, name), *pair, reduction), theirs.detach(), atol=1e-6)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), tensors) for each in (ours, theirs)), atol=1e-6, rtol=0
    )
    assert xp.call(getattr(boxops, name), pair[0][:0], pair[0][:0], "mean") == 0
    with pytest.raises(ValueError, match="Invalid"):
        getattr(boxops, name)(*pair, "average")


def test_kmeans_finds_the_shapes(xp, random):
    shapes = np.array([[4.0, 9], [30, 10], [100, 120]])
    sizes = np.vstack([shapes.repeat(50, axis=0) * random.uniform(0.9, 1.1, (150, 2)), [0, 5]])
    assert_allclose(xp.call(boxops.kmeans_anchors, sizes, 3, seed=0), shapes, rtol=0.03)
    with pytest.raises(ValueError, match="only 3 different"):
        boxops.kmeans_anchors(shapes.repeat(2, axis=0), 4, seed=0)


def test_coverage(xp, random):
    anchors, objects = samples.boxes(random, 200), samples.boxes(random, 30)
    coverage = boxops.anchor_coverage(xp.convert([objects[:5], objects[5:]]), xp.asarray(anchors))
    best = reference.iou(objects, anchors).max(axis=1)
    assert_array_equal(xp.checked(coverage.best_iou), best)
    assert_array_equal(xp.checked(coverage.missed), np.flatnonzero(best < 0.5))
    assert coverage.recall == pytest.approx(np.mean(best >= 0.5))
    axes = need("matplotlib.figure").Figure().subplots()
    coverage.plot(axes)
    assert_allclose(
        axes.collections[0].get_offsets(), np.c_[reference.area(objects) ** 0.5, best], 1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [(800, 1344), (333, 517)])
def test_the_manuals_recipes_at_sizes_that_the_strides_do_not_divide(torch, size):
    detection, recipes = need("torchvision.models.detection"), anchor_recipes()
    model = detection.retinanet_resnet50_fpn(weights_backbone=None).to("meta")
    image = torch.zeros(1, 3, *size)
    maps = [torch.zeros(1, 1, *x.shape[2:]) for x in model.backbone(image.to("meta")).values()]
    (expected,) = model.anchor_generator(detection.image_list.ImageList(image, [size]), maps)
    assert_array_equal(recipes["retinanet_anchors"](*size), expected)

    # UltraFace puts the centres of its last level at (cell + 0.5) / cells of the image.
    last = boxops.box_corner_to_center(recipes["ultraface_anchors"](*size))[-1]
    cells = np.ceil(np.divide(size, 64))
    assert_allclose(last[1::-1], (cells - 0.5) / cells * size, rtol=1e-6)
