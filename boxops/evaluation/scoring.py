"""Average precision and recall."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from boxops._dispatch import checks, selection
from boxops._dispatch.annotations import Array, ArrayLike, Format
from boxops.detections import ByLabel, Detections, each_image

from . import datasets, instances
from .datasets import Truth
from .instances import Instances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

IOU_TYPES = {"boxes": "bbox", "masks": "segm", "keypoints": "keypoints"}
COCO_LIMITS = {"boxes": 100, "masks": 100, "keypoints": 20}
THRESHOLDS_TRIED = 4096
SHOWN_CLASSES = 100

_threads_started: dict[str, int] = {}  # by which process


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """COCO's measures of a detector. Printing it shows a table. What has no objects is NaN.

    Attributes:
        ap: Average precision, as the mean over classes and over IoUs from 0.5 to 0.95.
        ap50: At an IoU of 0.5.
        ap75: At an IoU of 0.75.
        recall: The share of objects that are found, as the same mean as `ap`.
        ap_by_size: For "small", "medium" and "large", which part at areas of 32² and 96².
        recall_by_size: Likewise.
        ap_by_class: For each class that has objects, by its number in the ground truth.
        ap50_by_class: Likewise.
        recall_by_class: Likewise.
        class_names: By the same numbers, where they are known.
        f1: The F1 score of all classes together at `score_threshold`, for an IoU of 0.5.
        score_threshold: Keeping the scores above this gives the best F1; NaN if nothing is found.
            Of more than 4,096 different scores, 4,096 evenly spaced in rank are tried.
        precision: `(10, 101)`, the mean over classes for each IoU and each recall from 0 to 1.
        kind: What was compared.
        images: How many images were scored.
        max_detections: How many detections of each class counted in each image.
    """

    ap: float
    ap50: float
    ap75: float
    recall: float
    ap_by_size: dict[str, float]
    recall_by_size: dict[str, float]
    ap_by_class: dict[int, float]
    ap50_by_class: dict[int, float]
    recall_by_class: dict[int, float]
    class_names: dict[int, str]
    f1: float
    score_threshold: float
    precision: np.ndarray[Any, Any]
    kind: str
    images: int
    max_detections: int

    def __repr__(self) -> str:
        rows = [("all", self.ap, self.ap50, self.ap75, self.recall)]
        for size, ap in self.ap_by_size.items():
            rows.append((f"{size} objects", ap, math.nan, math.nan, self.recall_by_size[size]))
        for label, ap in list(self.ap_by_class.items())[:SHOWN_CLASSES]:
            name = self.class_names.get(label, f"class {label}")
            rows.append(
                (name, ap, self.ap50_by_class[label], math.nan, self.recall_by_class[label])
            )
        width = max(len(row[0]) for row in rows)
        lines = [
            f"Evaluation of {self.kind}: {self.images:,} images, "
            f"up to {self.max_detections:,} detections of a class in each",
            " " * width + "      AP    AP50    AP75  recall",
        ]
        for name, *values in rows:
            cells = ("-" if math.isnan(value) else f"{value:.3f}" for value in values)
            lines.append(f"{name:<{width}}" + "".join(f"{cell:>8}" for cell in cells))
        if (more := len(self.ap_by_class) - SHOWN_CLASSES) > 0:
            lines.append(f"... and {more:,} more classes")
        if self.f1 > 0:
            lines.append(f"Best F1: {self.f1:.3f}, for scores from {self.score_threshold:.4g} up")
        return "\n".join(lines)

    def plot(self, axes: Axes) -> None:
        """Draw precision against recall: at IoUs of 0.5 and 0.75, and the mean that `ap` is of.

        Args:
            axes: The matplotlib axes to draw on.

        Example:
            >>> import boxops, hotcoco, matplotlib.figure
            >>> axes = matplotlib.figure.Figure().subplots()
            >>> found = boxops.Detections([[0, 0, 10, 7]], [0.9], [0])
            >>> boxops.evaluate(found, [[0, 0, 10, 10]]).plot(axes)
            >>> axes.lines[0].get_label()
            'AP50 1.000'
        """
        recall = np.linspace(0, 1, self.precision.shape[1])
        axes.plot(recall, self.precision[0], label=f"AP50 {self.ap50:.3f}")
        axes.plot(recall, self.precision[5], label=f"AP75 {self.ap75:.3f}")
        axes.plot(recall, self.precision.mean(axis=0), label=f"AP {self.ap:.3f}")
        axes.set(xlabel="recall", xlim=(0, 1), ylabel="precision", ylim=(0, 1.02))
        axes.legend(loc="lower left")


Evaluation.__module__ = "boxops"  # which pickles name, so it must outlast any move of this file


@selection
def evaluate(
    detections: Detections[Any] | Iterable[Detections[Any]] | Mapping[Any, Detections[Any]],
    ground_truth: ArrayLike[Any] | Detections[Any] | str | os.PathLike[str] | dict[Any, Any],
    *,
    kind: Literal["boxes", "masks", "keypoints"] = "boxes",
    crowd: ArrayLike[Any] | Detections[Any] | None = None,
    class_names: ByLabel | str | None = None,
    category_ids: ByLabel | None = None,
    max_detections: int | None = None,
    sigmas: ArrayLike[Any] | None = None,
    fmt: Format = "xyxy",
) -> Evaluation:
    """Score detections by COCO's rules. It needs hotcoco, the `eval` extra.

    Args:
        detections: One `Detections` for each image. For a COCO file, a dict of them by image id;
            only those images are scored. A list will do if the file lists its images by rising id.
        ground_truth: For each image `(G, 4)`, or `(G, 5)` with a class first, in a list or as a
            batch padded with rows of negative class or of zeros. Or `Detections`, which can hold
            masks and keypoints, and whose scores are not used. Or a COCO annotation file, as its
            path or its parsed content.
        kind: What to compare. Boxes may be rotated; four corners count as the rectangle that
            `box_convert` makes of them. True keypoints count where their third value is above 0.
        crowd: Regions, in the forms of `ground_truth`, in which a detection that finds no object
            is not held against the detector. One without a class holds for every class.
        class_names: Each label's name. Any other label is then an error. A file has its own.
        category_ids: For a file, each label's category id; only those categories are scored.
            Without it, the labels must fit the file's categories in just one way.
        max_detections: How many detections of each class count in an image. COCO's measures take
            100, or 20 for keypoints. So does the default, but it refuses to drop detections where
            an image has more objects of their class than that.
        sigmas: `(P,)`, the tolerance of each keypoint. The default is for COCO's 17.
        fmt: The format of the arrays in `ground_truth` and `crowd`: any of `box_convert`.

    Returns:
        An `Evaluation`, of plain numbers whatever the library of the input.

    Example:
        >>> import boxops, hotcoco
        >>> found = boxops.Detections([[0, 0, 10, 7], [20, 0, 30, 9]], [0.9, 0.4], [3, 3])
        >>> result = boxops.evaluate([found], [[[3, 0, 0, 10, 10]]])
        >>> round(result.ap, 3), round(result.ap50, 3), round(result.score_threshold, 3)
        (0.5, 1.0, 0.9)
    """
    checks.choice("kind", kind, IOU_TYPES)
    checks.choice("fmt", fmt, checks.ROW_LENGTHS)
    limit = COCO_LIMITS[kind]
    if max_detections is not None:
        limit = checks.count("max_detections", max_detections, 1)
    hotcoco = _hotcoco()
    keys = list(detections) if isinstance(detections, Mapping) else None
    parts = each_image(detections.values() if isinstance(detections, Mapping) else detections)
    found, count = instances.from_detections("detections", parts, kind), len(parts)

    source = getattr(ground_truth, "dataset", ground_truth)  # of pycocotools or hotcoco
    if isinstance(source, str | os.PathLike) or (isinstance(source, dict) and "images" in source):
        if crowd is not None or class_names is not None or fmt != "xyxy":
            raise ValueError("a COCO file has its own crowd, class_names and fmt; leave them out")
        truth = datasets.from_file(
            hotcoco, source, count if keys is None else keys, found, category_ids
        )
    else:
        if category_ids is not None:
            raise ValueError("category_ids is for a COCO file; arrays have the detections' labels")
        given = {"ground_truth": ground_truth, "crowd": [] if crowd is None else crowd}
        objects, regions = (
            instances.from_truth(name, _in_order(name, value, keys), count, kind, fmt)
            for name, value in given.items()
        )
        table = {} if class_names is None else datasets.as_table("class_names", class_names)
        names = {label: str(name) for label, name in table.items()}
        truth = datasets.from_instances(hotcoco, objects, regions, found, count, names)
    if max_detections is None:
        _check_limit(truth, found, limit)
    # hotcoco reads detections by image and class, and a sixth faster if they lie so in memory.
    # Narrow keys get NumPy's radix sort.
    columns = truth.categories, found.images
    order = np.lexsort([each.astype(np.min_scalar_type(each.max(initial=0))) for each in columns])
    truth, found = truth._replace(categories=truth.categories[order]), found[order]
    return _scored(hotcoco, truth, found, kind, limit, sigmas)


def _hotcoco() -> Any:
    module = checks.require("hotcoco", "evaluate", "eval", "hotcoco")
    if _threads_started.setdefault("pid", os.getpid()) != os.getpid():
        raise RuntimeError(
            "evaluate has run in the process that this one was forked from, and hotcoco would wait "
            'for its threads for ever; start this process with multiprocessing\'s "spawn" method'
        )
    return module


def _in_order(name: str, value: Any, keys: list[Any] | None) -> Any:
    """A dict of images as a list, in the order of the detections' dict."""
    if not isinstance(value, Mapping):
        if keys is not None and (not isinstance(value, list) or value):
            raise TypeError(f"detections is a dict, so {name} must be one too, or a COCO file")
        return value
    if keys is None or value.keys() != set(keys):
        raise ValueError(f"{name} is a dict of images, so detections must be one of the same keys")
    return [value[key] for key in keys]


def _check_limit(truth: Truth, found: Instances, limit: int) -> None:
    """Refuse a limit under which not even a perfect detector would find every object."""
    counts = np.bincount(found.images)
    ends = np.cumsum(counts)
    for image in np.flatnonzero(counts > limit):
        own, id_ = (
            truth.categories[ends[image] - counts[image] : ends[image]],
            truth.image_ids[image],
        )
        categories, sizes = np.unique(own, return_counts=True)
        for category in categories[sizes > limit].tolist():
            objects = len(truth.coco.get_ann_ids([int(id_)], [category], iscrowd=False))
            if objects > limit:
                raise ValueError(
                    f"image {id_} has {objects} objects of class {truth.classes[category]}, and "
                    f"COCO's measures count only {limit} detections; pass a higher max_detections, "
                    f"or max_detections={limit} to keep to that"
                )


def _scored(
    hotcoco: Any, truth: Truth, found: Instances, kind: str, limit: int, sigmas: Any
) -> Evaluation:
    image_ids, category_ids = sorted(truth.image_ids.tolist()), list(truth.classes)
    objects = []
    if image_ids and category_ids:  # to hotcoco, no ids mean all
        objects = truth.coco.get_ann_ids(image_ids, category_ids, iscrowd=False)
    # Ranks keep the order and the ties of any scores, and fill bins of equal width evenly.
    levels, ranks = np.unique(found.scores, return_inverse=True)
    results = datasets.results(truth, found, (ranks + 0.5) / max(len(levels), 1))
    is_rotated = kind == "boxes" and found.rotated and len(ranks) > 0
    run = hotcoco.COCOeval(truth.coco, results, "obb" if is_rotated else IOU_TYPES[kind])
    params = run.params
    params.img_ids, params.cat_ids, params.max_dets = image_ids, category_ids, [min(limit, 2**31)]
    if kind != "boxes":
        objects = _with_shapes(truth.coco.load_anns(objects), kind, found, params, sigmas)
    sizes = list(params.area_rng_lbl)
    precision, recall = np.empty((10, 101, 0, len(sizes))), np.empty((10, 0, len(sizes)))
    if objects:
        run.evaluate()
        run.accumulate()
        precision, recall = run.eval["precision"][..., 0], run.eval["recall"][..., 0]
    has_objects = recall[0] >= 0  # by class and size
    ap, classes = precision.mean(axis=1), list(truth.classes.values())

    def mean(values: Array, size: int = 0) -> float:
        own = values[..., has_objects[:, size], size]
        return float(own.mean()) if own.size else math.nan

    def by_size(values: Array) -> dict[str, float]:
        return {name: mean(values, at) for at, name in enumerate(sizes) if at}

    def by_class(values: Array) -> dict[int, float]:
        places = np.flatnonzero(has_objects[:, 0])
        return {classes[at]: float(values[..., at, 0].mean()) for at in places}

    curves = precision[:, :, has_objects[:, 0], 0]
    return Evaluation(
        *(mean(ap), mean(ap[0]), mean(ap[5]), mean(recall), by_size(ap), by_size(recall)),
        *(by_class(ap), by_class(ap[0]), by_class(recall), truth.names),
        *_best_f1(run, levels, len(objects)),
        curves.mean(axis=2) if curves.size else np.full(curves.shape[:2], math.nan),
        "rotated boxes" if is_rotated else kind,
        len(image_ids),
        limit,
    )


def _with_shapes(
    records: list[Any], kind: str, found: Instances, params: Any, sigmas: Any
) -> list[Any]:
    """Check the objects' masks or keypoints, and return the objects that count."""
    key = "segmentation" if kind == "masks" else kind
    if records and not any(record.get(key) for record in records):
        raise ValueError(f'ground_truth has no {kind}, which kind="{kind}" needs')
    if kind == "masks":
        return records
    if sigmas is not None:
        params.kpt_oks_sigmas = checks.positive_numbers("sigmas", sigmas)
    counts = {("ground_truth", len(each[key]) // 3) for each in records if each.get(key)}
    if len(found.boxes):
        counts.add(("detections", found.keypoints.shape[1]))
    for name, count in sorted(counts):
        if count != (known := len(params.kpt_oks_sigmas)):
            raise ValueError(
                f"{name} has {count} keypoints, but there are {known} sigmas; pass sigmas, one "
                "for each keypoint"
            )
    return [each for each in records if each.get("num_keypoints", any(each.get(key, [])[2::3]))]


def _best_f1(run: Any, levels: Array, objects: int) -> tuple[float, float]:
    """The best F1 and its threshold, from hotcoco's counts of hits in bins of the ranks."""
    if not objects or not len(levels):
        return 0.0 if objects else math.nan, math.nan
    count = min(len(levels), THRESHOLDS_TRIED)
    bins = run.calibration(count, 0.5)["bins"][::-1]
    sizes, shares = np.array([(each["count"], each["avg_accuracy"]) for each in bins]).T
    f1 = 2 * np.cumsum(np.rint(sizes * shares)) / (np.cumsum(sizes) + objects)
    if not f1.any():
        return 0.0, math.nan
    bin_of_level = ((np.arange(len(levels)) + 0.5) / len(levels) * count).astype(np.int64)
    lowest = levels[np.searchsorted(bin_of_level, count - 1 - f1.argmax())]
    return float(f1.max()), float(np.nextafter(lowest, -np.inf, dtype=levels.dtype))
