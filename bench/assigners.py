"""The assigners of torchvision, ultralytics and transformers. The tests use them too."""

from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from torchvision.models.detection.fcos import FCOS
from transformers.loss.loss_deformable_detr import DeformableDetrHungarianMatcher
from transformers.loss.loss_for_object_detection import HungarianMatcher
from ultralytics.utils import loss as yolo_loss
from ultralytics.utils.tal import TaskAlignedAssigner

import boxops

from .inputs import pyramid
from .timing import on_numpy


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
