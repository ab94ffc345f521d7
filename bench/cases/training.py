"""Assigners, targets and losses."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import torch
from d2l import torch as d2l
from torchvision import ops
from torchvision.models.detection._utils import Matcher

import boxops

from .. import assigners, inputs, mmdetection
from ..peers import broadcast_iou, on_torch, on_xla
from ..timing import Case, close, on_numpy, same


def _nearly_all(ours, theirs):
    """Peers break ties in their own way; the tests account for each difference."""
    theirs = np.asarray(theirs)
    return np.sum(ours.objects != theirs) <= np.sum(theirs >= 0) / 50


def _max_iou(objects, anchors):
    """Unrolled, as XLA's own argmax over 40 rows is many times slower."""
    ious = broadcast_iou(objects, anchors)
    best, match, rescued = 0, 0, False
    for at, (row, top) in enumerate(zip(ious, ious.max(axis=1), strict=True)):
        best, match = jnp.maximum(best, row), jnp.where(row > best, at, match)
        rescued |= row == top
    return jnp.where((best >= 0.5) | rescued, match, jnp.where(best < 0.4, -1, -2))


def _assigners(source, objects):
    def case(function, given, peers, agree=_nearly_all, **options):
        name = f"`{function.__name__}`, {len(given[0][1]):,} anchors, {objects} objects"
        return Case(name, given, on_numpy(partial(function, **options)), peers, agree)

    images = source.labels(objects, 3) * np.float32([1, 640, 640, 640, 640])
    images[..., 0] %= 80
    maps, strides = inputs.pyramid(640)
    points, steps = boxops.anchor_points(maps, strides)
    squares = boxops.grid_anchors(maps, strides, np.multiply(strides, 8), [1])
    dense = boxops.grid_anchors(maps, strides, np.outer(strides, [4, 5, 6.3]), [0.5, 1, 2])

    matcher, given = Matcher(0.5, 0.4, True), [(x[:, 1:].copy(), dense) for x in images]
    peers = {
        "torchvision": on_torch(lambda *both: matcher(ops.box_iou(*both))),
        "XLA": on_xla(_max_iou),
    }
    name = f"`match_max_iou`, {len(dense):,} anchors, {objects} objects"
    ours = on_numpy(lambda *both: boxops.match_max_iou(*both, 0.5, 0.4, low_quality=True))
    yield Case(name, given, ours, peers, _nearly_all)

    given = [(labels, squares, [size**2 for size in maps]) for labels in images]
    yield case(boxops.match_atss, given, {"mmdetection": on_torch(mmdetection.atss)})

    given = [(x, *inputs.predictions(x, points, steps), points, steps) for x in images]
    simota = on_torch(mmdetection.simota)
    yield case(
        boxops.match_simota,
        given,
        {"mmdetection": lambda *x: simota(*x[:3], np.c_[points, steps, steps])},
    )
    yield case(
        boxops.match_task_aligned,
        [each[:4] for each in given],
        {"ultralytics": assigners.task_aligned},
        lambda a, b: _nearly_all(a, torch.where(b[2].sum(-1) > 0, b[4], -1)[0]),
    )

    strides = [8, 16, 32, 64, 128]
    cells = boxops.anchor_points([640 // each for each in strides], strides, offset=0)
    yield case(
        boxops.match_fcos, [(x[:, 1:], *cells) for x in images], {"torchvision": assigners.fcos}
    )

    random = np.random.default_rng(0)
    queries = boxops.box_center_to_corner(random.random((300, 4), "f"))
    given = [
        (x, queries, random.dirichlet([0.3] * 92, 300).astype("f")) for x in source.labels(objects)
    ]
    name, peers = (
        f"`match_hungarian`, 300 queries, {objects} objects",
        {"transformers": assigners.hungarian},
    )
    yield Case(
        name,
        given,
        on_numpy(boxops.match_hungarian),
        peers,
        lambda a, b: same(a.objects[b[0][0]], b[0][1]),
    )


def _with_gradient(function):
    def step(first, second):
        return torch.autograd.grad(function(first, second).sum(), first)[0]

    return lambda a, b: partial(step, torch.tensor(a, requires_grad=True), torch.tensor(b))


def _gradients(source):
    plan = [
        (f"{kind}_box_iou_loss", n, f"{n:,} pairs")
        for kind in ("generalized", "complete")
        for n in (200, 20_000)
    ]
    for function, count, size in [*plan, ("box_iou", 30, "30 x 30")]:
        targets = np.resize(source.labels(100, 1)[0, :, 1:] * 640, (count, 4))
        noise = np.random.default_rng(0).standard_normal((3, count, 4), "f")
        given = [(boxops.offset_inverse(targets, each), targets) for each in noise]
        ours, peer = (_with_gradient(getattr(each, function)) for each in (boxops, ops))
        yield Case(
            f"`{function}` and its torch gradient, {size}",
            given,
            ours,
            {"torchvision": peer},
            close,
        )

    ours, peer = (
        assigners.v8_loss(each.TaskAlignedAssigner) for each in (boxops.dropin, assigners)
    )
    name = "YOLOv8's loss and gradient with our assigner, 8 images"
    yield Case(name, [assigners.v8_scene(8, 640, 40, (8, 200))], ours, {"ultralytics": peer}, close)


def cases(source):
    def agree(ours, theirs):  # d2l adds 1e-6 to the ratio, which shows on tiny objects
        return same(ours[2], theirs[2]) and np.allclose(ours[0], np.asarray(theirs[0]), atol=0.01)

    given = [(inputs.tiny_ssd_anchors(), batch) for batch in np.split(source.labels(8, 96), 3)]
    name, peers = (
        "`multibox_target`, 32 images of 5,444 anchors",
        {"d2l": on_torch(d2l.multibox_target)},
    )
    yield Case(name, given, on_numpy(boxops.multibox_target), peers, agree)
    for objects in 7, 40:
        yield from _assigners(source, objects)
    yield from _gradients(source)
