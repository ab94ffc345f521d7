"""Ground truth and detections as hotcoco's data sets."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from boxops._dispatch import checks
from boxops._dispatch.annotations import Array

from .instances import Instances, joined


class Truth(NamedTuple):
    coco: Any
    image_ids: Array  # of the images that are scored, in the order of the detections
    classes: dict[int, int]  # by hotcoco's category id, rising: the class as the caller numbers it
    names: dict[int, str]  # by class
    categories: Array  # the category id of each detection


def as_table(name: str, table: Any) -> dict[int, Any]:
    """From a mapping by label, a sequence or an array, or the one name of one class."""
    if isinstance(table, Mapping):
        return {checks.count(f"the keys of {name}", key): value for key, value in table.items()}
    entries = [table] if isinstance(table, str) else checks.entries(name, table)
    return dict(enumerate(each.item() if hasattr(each, "item") else each for each in entries))


def _check_labels(name: str, some: Instances, known: Any, problem: str) -> None:
    labels: Array = some.labels
    if (bad := labels < 0 if known is None else ~np.isin(labels, list(known))).any():
        at = bad.argmax()
        raise ValueError(f"image {some.images[at]} of {name} has the label {labels[at]}, {problem}")


def from_instances(
    hotcoco: Any, objects: Instances, crowd: Instances, found: Instances, count: int, names: Any
) -> Truth:
    parts = {"ground_truth": objects, "crowd": crowd, "detections": found}
    present = {name: each for name, each in parts.items() if len(each.boxes)}
    if len({each.rotated for each in present.values()}) > 1:
        kinds = (f"{'rotated' if v.rotated else 'upright'} in {k}" for k, v in present.items())
        raise ValueError(
            f"the boxes are {' and '.join(kinds)}; pass the fmt of rotated ground truth, or make "
            "all boxes upright with box_hull"
        )
    if objects.labels is None:
        _check_labels("detections", found, [0], "but ground_truth has no classes, so all are 0")
        objects.labels = np.zeros(len(objects.boxes), np.int64)
    if crowd.labels is None:  # a region then stands for each class that was found in its image
        edges = np.searchsorted(found.images, [crowd.images, crowd.images + 1]).T
        labels: Array = found.labels
        lists = [np.unique(labels[start:stop]) for start, stop in edges]
        crowd = crowd[np.repeat(np.arange(len(lists)), [len(each) for each in lists])]
        crowd.labels = np.concatenate([labels[:0], *lists])
    for name, each in (parts | {"crowd": crowd}).items():
        problem = "which class_names has no entry for" if names else "but classes count from 0"
        _check_labels(name, each, names or None, problem)

    truth = joined(objects, crowd)
    every: Any = truth.labels, found.labels
    classes, places = _numbered(np.concatenate(every))
    own, count_of_truth = places[: len(truth.boxes)], len(truth.boxes)
    sizes = {}
    if truth.masks is not None:
        sizes = dict(zip(truth.images.tolist(), (x["size"] for x in truth.masks), strict=True))
    if found.masks is not None:
        sizes = (
            dict(zip(found.images.tolist(), (x["size"] for x in found.masks), strict=True)) | sizes
        )
    images = [
        {"id": at, "height": sizes[at][0], "width": sizes[at][1]} if at in sizes else {"id": at}
        for at in range(count)
    ]
    coco = hotcoco.COCO.from_arrays(
        images,
        [{"id": at, "name": str(at)} for at in range(len(classes))],
        truth.images,
        own,
        truth.boxes[:, :4],
        area=truth.areas.astype(np.float64),
        iscrowd=np.arange(count_of_truth) >= len(objects.boxes),
        segmentation=None if truth.masks is None else truth.masks.tolist(),
    )
    _add_shapes(coco, truth)
    numbers = dict(enumerate(classes.tolist()))
    return Truth(coco, np.arange(count), numbers, names, places[count_of_truth:])


def _numbered(labels: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, without a sort where labels are small."""
    if labels.max(initial=0) > 8 * len(labels):
        return np.unique(labels, return_inverse=True)
    used = np.bincount(labels) > 0
    return np.flatnonzero(used), (np.cumsum(used) - 1)[labels]


def from_file(
    hotcoco: Any, source: Any, keys: Sequence[Any] | int, found: Instances, category_ids: Any
) -> Truth:
    """`keys` are the images' ids, or their number if the detections came as a list."""
    coco = hotcoco.COCO(source if isinstance(source, dict) else os.fspath(source))
    known = list(coco.imgs)
    if isinstance(keys, int):
        if keys != len(known) or known != sorted(known):
            why = "them in another order than that of their ids" if keys == len(known) else ""
            raise ValueError(
                f"detections is a list of {keys} images, and ground_truth has {why or len(known)}; "
                "pass a dict from each image's id to its Detections"
            )
        keys = known
    ids = [checks.count("the keys of detections", key) for key in keys]
    if unknown := set(ids).difference(known):
        raise ValueError(f"detections has the image id {min(unknown)}, which ground_truth lacks")
    if len(set(ids)) < len(ids):
        raise ValueError("detections has an image id more than once")
    if found.rotated and len(found.boxes):
        raise ValueError(
            "detections has rotated boxes, and a COCO file upright ones; pass the ground truth as "
            "arrays with their fmt, or make the boxes upright with box_hull"
        )
    names = {id_: each["name"] for id_, each in sorted(coco.cats.items())}
    _check_labels("detections", found, None, "but classes count from 0")
    labels, places = _numbered(found.labels)
    if category_ids is None:
        table, scored = _only_reading(labels.tolist(), list(names)), set(names)
    else:
        given = as_table("category_ids", category_ids)
        table = {label: checks.count("category_ids", id_) for label, id_ in given.items()}
        scored = set(table.values())
        table = {label: id_ for label, id_ in table.items() if id_ in names}
        problem = "for which category_ids names no category of ground_truth"
        _check_labels("detections", found, table, problem)
    categories = np.array([table[label] for label in labels.tolist()], np.int64)[places]
    classes = {id_: id_ for id_ in names if id_ in scored}
    return Truth(coco, np.array(ids, np.int64), classes, names, categories)


def _only_reading(labels: list[int], ids: list[int]) -> dict[int, int]:
    """The category ids of the labels, if all the ways to number them that fit agree."""
    readings = dict(enumerate(ids)), {id_: id_ for id_ in ids}, {id_ - 1: id_ for id_ in ids}
    fitting = {
        tuple(reading[label] for label in labels)
        for reading in readings
        if reading.keys() >= set(labels)
    }
    if len(fitting) == 1:
        return dict(zip(labels, fitting.pop(), strict=True))
    raise ValueError(
        f"the labels of detections, from {labels[0]} to {labels[-1]}, fit the {len(ids)} "
        f"categories of ground_truth in {'more than one' if fitting else 'no'} way; pass "
        "category_ids, each label's id: the file's ids in order for a model that counts its "
        f"classes from 0, or range({max(ids, default=0) + 1}) for one that predicts ids"
    )


def results(truth: Truth, found: Instances, scores: Array) -> Any:
    """The detections with these scores."""
    table = np.empty((len(scores), 7))
    table[:, 0], table[:, 1:5] = truth.image_ids[found.images], found.boxes[:, :4]
    table[:, 5], table[:, 6] = scores, truth.categories
    if found.masks is None:
        coco = truth.coco.load_res(table)
    else:
        images = truth.coco.imgs
        for id_, code in zip(truth.image_ids[found.images].tolist(), found.masks, strict=True):
            if code["size"] != (size := [images[id_]["height"], images[id_]["width"]]):
                raise ValueError(
                    f"detections has masks of {tuple(code['size'])} for image {id_}, whose size "
                    f"in ground_truth is {tuple(size)}"
                )
        coco = truth.coco.load_res(table, segmentation=found.masks.tolist())
        coco.update_anns(ids=np.arange(len(scores)) + 1, area=found.areas.astype(np.float64))
    _add_shapes(coco, found)
    return coco


def _add_shapes(coco: Any, some: Instances) -> None:
    """Add what hotcoco takes only record by record."""
    columns: dict[str, Array] = {"id": np.arange(len(some.boxes)) + 1}
    if some.rotated:
        columns["obb"] = some.boxes * [1, 1, 1, 1, -np.pi / 180]  # its angles run clockwise
    if some.keypoints is not None and len(some.boxes):
        columns["keypoints"] = some.keypoints.reshape(len(some.boxes), -1)
        columns["num_keypoints"] = np.count_nonzero(some.keypoints[..., 2] > 0, axis=1)
    if len(columns) > 1:
        rows = zip(*(each.tolist() for each in columns.values()), strict=True)
        coco.update_anns([dict(zip(columns, row, strict=True)) for row in rows])
