"""Choosing anchor shapes for a data set, and seeing which objects they miss."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from boxops._backends import validation
from boxops._dispatch import Route, Signature, checks, host_copy, selection, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, UprightFormat
from boxops._formulas import basics
from boxops.assign._ground_truth import GroundTruth, run_with_ground_truth
from boxops.boxes.iou import box_iou

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KMEANS = Signature("kmeans_anchors", {"box_sizes": specs.POINT_LIST})
STARTS = 4


@selection
def kmeans_anchors(
    box_sizes: ArrayLike[ArrayT], k: int, *, seed: int | np.random.Generator | None
) -> ArrayT:
    """Anchor shapes that fit a data set's objects.

    This is k-means under the distance 1 - IoU, from several k-means++ starts; the shapes with the
    best mean IoU win. Flat boxes take no part.

    Args:
        box_sizes: `(N, 2)`, each object's (width, height).
        k: How many shapes to find.
        seed: An integer or a NumPy generator.

    Returns:
        `(k, 2)` as (width, height), smallest first.

    Raises:
        ValueError: If there are fewer than `k` different sizes.

    Example:
        >>> import boxops
        >>> boxops.kmeans_anchors([[50, 90], [9, 9], [9, 9]], 2, seed=0).tolist()
        [[9.0, 9.0], [50.0, 90.0]]
    """
    k, random = checks.count("k", k, 1), checks.generator(seed)

    def fit(route: Route, sizes: Array) -> Array:
        bad = ~((sizes >= 0) & (sizes < 1e18)).all(axis=1)
        validation.refuse("box_sizes", bad, sizes, "sizes must be within [0, 1e18)")
        boxes = np.hstack([np.zeros_like(sizes), sizes])[sizes.all(axis=1)]
        starts = (_spread_out(boxes, k, random) for _ in range(STARTS))
        _, best = max(
            (route.backend.refine_shapes(boxes, each) for each in starts), key=lambda each: each[0]
        )
        return best[np.argsort(best[:, 2] * best[:, 3], kind="stable"), 2:]

    return _KMEANS.run(fit, box_sizes)


def _spread_out(boxes: Array, k: int, random: np.random.Generator) -> Array:
    chosen: list[int] = []
    distances = np.ones(len(boxes))
    for _ in range(k):
        if not distances.any():
            raise ValueError(f"k is {k}, but box_sizes has only {len(chosen)} different shapes")
        chosen.append(random.choice(len(boxes), p=distances**2 / (distances**2).sum()))
        distances = np.minimum(distances, 1 - box_iou(boxes[chosen[-1:]], boxes)[0])
    return boxes[chosen]


@dataclasses.dataclass(frozen=True, eq=False)
class Coverage(Generic[ArrayT]):
    """How well anchors fit objects. A batch's objects are in one list, without its padding.

    Attributes:
        best_iou: Each object's IoU with its best anchor.
        sizes: The square root of each object's area.
        missed: The indices of the objects whose best IoU is under `iou_threshold`.
    """

    best_iou: ArrayT
    sizes: ArrayT
    missed: ArrayT
    iou_threshold: float
    _holds_arrays = True

    @property
    def recall(self) -> float:
        """The share of the objects that some anchor fits."""
        arrays: Any = self.missed, self.best_iou
        return float(1 - arrays[0].shape[0] / max(arrays[1].shape[0], 1))

    def plot(self, axes: Axes) -> None:
        """Draw each object's best IoU against its size, with the missed ones in red.

        Args:
            axes: The matplotlib axes to draw on.

        Example:
            >>> import boxops, matplotlib.figure
            >>> axes = matplotlib.figure.Figure().subplots()
            >>> boxops.anchor_coverage([[0, 0, 8, 8]], [[0, 0, 8, 9]]).plot(axes)
            >>> axes.get_title()
            '100.0% of 1 objects have an anchor that fits'
        """
        sizes, fits = host_copy("sizes", self.sizes), host_copy("best_iou", self.best_iou)
        axes.scatter(sizes, fits, s=6, c=np.where(fits < self.iou_threshold, "tab:red", "tab:blue"))
        axes.axhline(self.iou_threshold, color="gray", linewidth=1)
        axes.set(
            xscale="log", xlabel="object size (root of area)", ylim=(-0.02, 1.02), ylabel="best IoU"
        )
        axes.set_title(f"{self.recall:.1%} of {len(fits):,} objects have an anchor that fits")


Coverage.__module__ = "boxops"  # which pickles name, so it must outlast any move of this file


@selection
def anchor_coverage(
    ground_truth: ArrayLike[ArrayT],
    anchors: ArrayLike[ArrayT],
    iou_threshold: float = 0.5,
    *,
    fmt: UprightFormat = "xyxy",
) -> Coverage[ArrayT]:
    """Find the objects that no anchor fits.

    Args:
        ground_truth: `(G, 4)`, or `(G, 5)` with a class first. A batch is a list of such images;
            `(B, G, 5)`, padded with rows of negative class; or `(B, G, 4)`, padded with 0 or -1.
        anchors: `(A, 4)` or `(1, A, 4)`.
        iou_threshold: An object is missed if its best IoU is below this.
        fmt: The format of the ground truth and of the anchors.

    Returns:
        A `Coverage`, with an entry for each object.

    Example:
        >>> import boxops
        >>> coverage = boxops.anchor_coverage([[0, 0, 8, 8], [0, 0, 1, 1]], [[0, 0, 8, 9]])
        >>> coverage.missed.tolist(), coverage.recall
        ([1], 0.5)
    """
    threshold = checks.number("iou_threshold", iou_threshold, 0, 1)

    def cover(route: Route, truth: GroundTruth, anchors: Array) -> Coverage[Any] | None:
        rows, anchors = truth.without_zero_rows(), checks.anchor_list(anchors)
        # An object's best anchor does not depend on its image, so all go in as one.
        result = route.backend.max_iou(anchors, rows.reshape(1, -1, rows.shape[2]), 1.0, 1.0, False)
        if result is None:
            return None
        boxes = np.ascontiguousarray(rows[..., -4:]).reshape(-1, 4)
        areas = route.backend.map_boxes(basics.area, (boxes,), (), (len(boxes),))
        present = rows[..., 0].ravel() >= 0 if rows.shape[2] == 5 else np.ones(len(areas), bool)
        return covered(result[2][0, present], np.sqrt(areas[present]))

    def covered(fits: Array, sizes: Array) -> Coverage[Any]:
        return Coverage(fits, sizes, np.flatnonzero(fits < threshold), threshold)

    def join(parts: list[Coverage[Any]]) -> Coverage[Any]:
        fits = np.concatenate([part.best_iou for part in parts])
        return covered(fits, np.concatenate([part.sizes for part in parts]))

    truths, others = {"ground_truth": ground_truth}, {"anchors": (specs.ANCHORS, anchors)}
    return run_with_ground_truth("anchor_coverage", cover, truths, others, fmt, join_objects=join)
