"""Choosing anchor shapes for a data set, and seeing which objects they miss."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks
from ._arrays import ANCHORS, POINTS, Array, ArrayLike, Door, host_copy, outside_graphs
from ._ground_truth import enter_scene, refuse_bad_truth
from .overlap import box_iou

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZES = Door(
    {"box_sizes": dataclasses.replace(POINTS, expected="(N, 2)", min_axes=2, max_axes=2)},
    chooses=True,
    cuda=False,
)

STARTS = 4


@outside_graphs
def kmeans_anchors(box_sizes: ArrayLike, k: int, *, seed: Any) -> Array:
    """`k` shapes `(k, 2)` that fit the objects' (width, height) by IoU, smallest first.

    This is k-means under the distance 1 - IoU, from several k-means++ starts; the shapes with the
    best mean IoU win. `seed` is an integer or a NumPy generator. Flat boxes take no part.
    """
    k, random = _checks.count("k", k, 1), _checks.generator(seed)
    route, (sizes,) = _SIZES.enter(box_sizes)
    _checks.refuse(
        "box_sizes",
        ~((sizes >= 0) & (sizes < 1e18)).all(axis=1),
        sizes,
        "sizes must be within [0, 1e18)",
    )
    boxes = np.hstack([np.zeros_like(sizes), sizes])[sizes.all(axis=1)]
    tries = (
        route.backend.refine_shapes(boxes, _spread_out(boxes, k, random)) for _ in range(STARTS)
    )
    _, best = max(tries, key=lambda each: each[0])
    return route.restore(best[np.argsort(best[:, 2] * best[:, 3], kind="stable"), 2:])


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
class Coverage:
    """How well anchors fit objects. A batch's objects are in one list, without its padding.

    Attributes:
        best_iou: Each object's IoU with its best anchor.
        sizes: The square root of each object's area.
        missed: The indices of the objects whose best IoU is under `iou_threshold`.
    """

    best_iou: Array
    sizes: Array
    missed: Array
    iou_threshold: float

    @property
    def recall(self) -> float:
        """The share of the objects that some anchor fits."""
        return float(1 - self.missed.shape[0] / max(self.best_iou.shape[0], 1))

    def plot(self, axes: "Axes") -> None:
        """Draw each object's best IoU against its size, with the missed ones in red."""
        sizes, fits = host_copy("sizes", self.sizes), host_copy("best_iou", self.best_iou)
        axes.scatter(sizes, fits, s=6, c=np.where(fits < self.iou_threshold, "tab:red", "tab:blue"))
        axes.axhline(self.iou_threshold, color="gray", linewidth=1)
        axes.set(
            xscale="log", xlabel="object size (root of area)", ylim=(-0.02, 1.02), ylabel="best IoU"
        )
        axes.set_title(f"{self.recall:.1%} of {len(fits):,} objects have an anchor that fits")


@outside_graphs
def anchor_coverage(
    ground_truth: ArrayLike, anchors: ArrayLike, iou_threshold: float = 0.5
) -> Coverage:
    """Which objects no anchor fits. Ground truth is one image or a batch, as for the assigners."""
    threshold = _checks.number("iou_threshold", iou_threshold, 0, 1)
    scene = enter_scene(
        {"ground_truth": ground_truth}, {"anchors": (ANCHORS, anchors)}, on_host=True
    )
    backend, (rows,), anchors = (
        scene.route.backend,
        scene.truths,
        _checks.anchor_list(scene.arrays[0]),
    )
    # An object's best anchor does not depend on its image, so all go in as one.
    result = backend.max_iou(anchors, rows.reshape(1, -1, rows.shape[2]), 1.0, 1.0, False)
    if result is None:
        refuse_bad_truth("ground_truth", scene, rows)
        _checks.finite_boxes("anchors", anchors)
    boxes = np.ascontiguousarray(rows[..., -4:]).reshape(-1, 4)
    areas = backend.map_boxes("area", (boxes,), (), (len(boxes),))
    present = rows[..., 0].ravel() >= 0 if rows.shape[2] == 5 else np.ones(len(areas), bool)
    fits, restore = result[2][0, present], scene.route.restore
    return Coverage(
        restore(fits),
        restore(np.sqrt(areas[present])),
        restore(np.flatnonzero(fits < threshold)),
        threshold,
    )
