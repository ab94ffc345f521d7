"""Cases for the assigners and the losses."""

from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
import torchvision
from torchvision.models.detection._utils import Matcher
from torchvision.models.detection.fcos import FCOS
from transformers.loss.loss_deformable_detr import DeformableDetrHungarianMatcher
from transformers.loss.loss_for_object_detection import HungarianMatcher
from ultralytics.utils import loss as yolo_loss
from ultralytics.utils.tal import TaskAlignedAssigner

import boxops

from . import inputs, mmdetection
from .inputs import predictions, pyramid
from .peers import on_numpy, on_torch
from .timing import Case, close

_matcher = Matcher(0.5, 0.4, allow_low_quality_matches=True)


def _nearly_all(ours, theirs):
    """Peers break ties in their own way; the tests account for each difference."""
    return np.mean(np.asarray(ours.objects) != np.asarray(theirs)) < 0.002


def _mmdetection_simota(labels, boxes, scores, points, strides):
    return on_torch(mmdetection.simota)(labels, boxes, scores, np.c_[points, strides, strides])


def task_aligned(labels, boxes, scores, points):
    rows, boxes, scores = (torch.from_numpy(each[None]) for each in (labels, boxes, scores))
    given = (
        scores,
        boxes,
        torch.from_numpy(points),
        rows[..., :1],
        rows[..., 1:],
        rows[..., :1] >= 0,
    )
    return partial(TaskAlignedAssigner(), *given)


def hungarian(labels, boxes, scores, focal=False):
    centred = (
        torch.from_numpy(boxops.box_corner_to_center(each)) for each in (boxes, labels[:, 1:])
    )
    logits = (torch.logit if focal else torch.log)(torch.from_numpy(scores[None]))
    outputs = {"logits": logits, "pred_boxes": next(centred)[None]}
    targets = [{"class_labels": torch.from_numpy(labels[:, 0]).long(), "boxes": next(centred)}]
    matcher = DeformableDetrHungarianMatcher(2, 5, 2) if focal else HungarianMatcher(1, 5, 2)
    return partial(matcher, outputs, targets)


def fcos(boxes, points, strides):
    """torchvision's matching, cut off where it hands the matches to the loss."""
    head = SimpleNamespace(compute_loss=lambda *given: given[-1][0])
    model = SimpleNamespace(center_sampling_radius=1.5, head=head)
    anchors = torch.from_numpy(boxops.box_center_to_corner(np.c_[points, strides, strides]))
    targets, counts = [{"boxes": torch.from_numpy(boxes)}], np.unique_counts(strides).counts
    return partial(FCOS.compute_loss, model, targets, None, [anchors], counts.tolist())


def v8_scene(images, side, objects, sides):
    """What an untrained YOLOv8 predicts, and a batch of objects with sides in this range."""
    random, maps = np.random.default_rng(0), pyramid(side)[0]
    biases = np.repeat([np.log(5 / 80 / each**2) for each in maps], np.square(maps))
    outputs = {
        "boxes": random.normal(2, 0.1, (images, 64, len(biases))),
        "scores": random.normal(biases, 0.1, (images, 80, len(biases))),
    }
    count = images * objects
    batch = {
        "batch_idx": np.arange(count) // objects,
        "cls": random.integers(0, 80, count),
        "bboxes": np.c_[
            random.uniform(0.2, 0.8, (count, 2)), random.uniform(*sides, (count, 2)) / side
        ],
    }
    outputs, batch = ({k: torch.tensor(v).float() for k, v in x.items()} for x in (outputs, batch))
    return outputs | {"feats": [torch.empty(images, 0, each, each) for each in maps]}, batch


def v8_loss(assigner, *top_k):
    """An entry for ultralytics' three losses, and their gradient by the scores."""
    model = SimpleNamespace(
        parameters=lambda: iter([torch.empty(0)]),
        args=SimpleNamespace(box=7.5, cls=0.5, dfl=1.5),
        model=[SimpleNamespace(stride=torch.tensor([8.0, 16, 32]), nc=80, reg_max=16)],
    )
    with mock.patch.object(yolo_loss, "TaskAlignedAssigner", assigner):
        criterion = yolo_loss.v8DetectionLoss(model, *top_k)

    def step(outputs, batch):
        leaves = {name: outputs[name].detach().requires_grad_() for name in ("scores", "boxes")}
        parts = criterion(outputs | leaves, batch)[0]
        return parts.detach(), torch.autograd.grad(parts.sum(), [*leaves.values()])[0]

    return on_numpy(step)


def recipes(source):
    strides = [8, 16, 32, 64, 128]
    for side, objects in (640, 7), (1024, 100):
        cells = boxops.anchor_points([side // each for each in strides], strides, offset=0)
        given = [(labels[:, 1:] * side, *cells) for labels in source.labels(objects, 3)]
        for library, entry in ("", on_numpy), (", torch", on_torch):
            name = f"match_fcos, {len(cells[0]):,} points, {objects} objects{library}"
            peers = {"torchvision": fcos}
            yield Case(name, 20, given, entry(boxops.match_fcos), peers, "torchvision", _nearly_all)

    def each_image(truths, proposals, *_):
        matcher = Matcher(0.5, 0.5)
        pairs = zip(truths, proposals, strict=True)
        return torch.stack([matcher(torchvision.ops.box_iou(*pair)) for pair in pairs])

    truths = source.labels(7, 8)[..., 1:] * 640
    given = [(truths, np.stack([inputs.scattered(2000, at)[0] for at in range(8)]), 0.5, 0.5)]
    name, ours = "match_max_iou, 8 images of 2,000 proposals", on_torch(boxops.match_max_iou)
    yield Case(
        name, None, given, ours, {"torchvision": on_torch(each_image)}, "torchvision", _nearly_all
    )

    random = np.random.default_rng(0)
    boxes = boxops.box_center_to_corner(random.random((300, 4), "f"))
    given = [(labels, boxes, random.random((300, 92), "f")) for labels in source.labels(40)]
    yield Case(
        "match_hungarian, focal, 300 queries, 40 objects",
        None,
        given,
        on_numpy(partial(boxops.match_hungarian, class_cost="focal", class_weight=2)),
        {"transformers": partial(hungarian, focal=True)},
        "transformers",
        lambda a, b: np.array_equal(a.objects[b[0][0]], b[0][1]),
    )

    ours, peer = v8_loss(boxops.dropin.TaskAlignedAssigner), v8_loss(TaskAlignedAssigner)
    for images, objects in (2, 7), (8, 40):
        name = f"YOLOv8's loss and its gradient, {images} images of {objects} objects"
        given = [v8_scene(images, 640, objects, (8, 200))]
        yield Case(name, 1, given, ours, {"ultralytics": peer}, "ultralytics", close)


def assigners(source):
    for side, objects in (640, 7), (640, 40), (1024, 100):
        images = source.labels(objects, 3) * np.float32([1, side, side, side, side])
        images[..., 0] %= 80
        maps, strides = pyramid(side)
        points, steps = boxops.anchor_points(maps, strides)
        squares = boxops.grid_anchors(maps, strides, np.multiply(strides, 8), [1])
        dense = boxops.grid_anchors(maps, strides, np.outer(strides, [4, 5, 6.3]), [0.5, 1, 2])

        def case(
            function,
            anchors,
            target,
            given,
            peer,
            entry,
            agree=_nearly_all,
            objects=objects,
            **options,
        ):
            name = f"{function.__name__}, {len(anchors):,} anchors, {objects} objects"
            return Case(
                name,
                target,
                given,
                on_numpy(partial(function, **options)),
                {peer: entry},
                peer,
                agree,
            )

        for anchors in (squares, dense) if side == 640 else (dense,):
            given = [(labels[:, 1:].copy(), anchors, 0.5, 0.4) for labels in images]
            entry = on_torch(
                lambda truth, anchors, *_: _matcher(torchvision.ops.box_iou(truth, anchors))
            )
            yield case(
                boxops.match_max_iou,
                anchors,
                30 if objects >= 40 else 10,
                given,
                "torchvision",
                entry,
                low_quality=True,
            )
        given = [(labels, squares, [size**2 for size in maps]) for labels in images]
        yield case(boxops.match_atss, squares, 10, given, "mmdetection", on_torch(mmdetection.atss))
        given = [(labels, *predictions(labels, points, steps), points, steps) for labels in images]
        yield case(
            boxops.match_simota,
            points,
            10,
            given[: 3 if side == 640 else 1],
            "mmdetection",
            _mmdetection_simota,
        )
        yield case(
            boxops.match_task_aligned,
            points,
            10,
            [each[:4] for each in given],
            "ultralytics",
            task_aligned,
            lambda ours, theirs: _nearly_all(
                ours, torch.where(theirs[2].sum(-1) > 0, theirs[4], -1)[0]
            ),
        )

    random = np.random.default_rng(0)
    for queries, objects in (100, 7), (300, 40):
        given = [
            (
                labels,
                boxops.box_center_to_corner(random.random((queries, 4), "f")),
                random.dirichlet([0.3] * 92, queries).astype("f"),
            )
            for labels in source.labels(objects)
        ]
        name, peer = (
            f"match_hungarian, {queries} queries, {objects} objects",
            {"transformers": hungarian},
        )
        yield Case(
            name,
            2,
            given,
            on_numpy(boxops.match_hungarian),
            peer,
            "transformers",
            lambda a, b: np.array_equal(a.objects[b[0][0]], b[0][1]),
        )


def with_gradient(total):
    """An entry for the gradient of a scalar function by its first array."""

    def step(*tensors):
        return torch.autograd.grad(total(*tensors), tensors[0])[0]

    return lambda first, *rest: partial(
        step, torch.tensor(first, requires_grad=True), *map(torch.tensor, rest)
    )


def losses(source):
    for count in 200, 20_000:
        targets = np.resize(source.labels(100, 1)[0, :, 1:] * 640, (count, 4))
        given = [
            (
                boxops.offset_inverse(
                    targets, np.random.default_rng(0).standard_normal((count, 4), "f")
                ),
                targets,
            )
        ]
        for name in "generalized_box_iou_loss", "distance_box_iou_loss", "complete_box_iou_loss":
            ours, peer = (
                with_gradient(partial(getattr(each, name), reduction="sum"))
                for each in (boxops, torchvision.ops)
            )
            yield Case(
                f"{name} and its gradient, {count:,} pairs",
                1,
                given,
                ours,
                {"torchvision": peer},
                "torchvision",
                close,
            )


def gradients(source):
    def of(function, *settings):
        return with_gradient(lambda *tensors: function(*tensors, *settings).sum())

    def case(name, sizes, given, *settings):
        ours, peer = (of(getattr(each, name), *settings) for each in (boxops, torchvision.ops))
        title = f"{name} and its gradient, {sizes}"
        return Case(title, 1, [given], ours, {"torchvision": peer}, "torchvision", close)

    boxes = [inputs.scattered(2000, seed)[0] for seed in (0, 1)]
    for count in 30, 500:
        for name in "box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou":
            yield case(name, f"{count}x{count}", [each[:count] for each in boxes])
    yield case("box_area", "2,000 boxes", boxes[:1])
    yield case("box_convert", "2,000 boxes", boxes[:1], "xyxy", "cxcywh")
    yield case("clip_boxes_to_image", "2,000 boxes", boxes[:1], (480, 640))
