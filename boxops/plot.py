"""Drawing boxes with matplotlib, which is the `plot` extra."""

from collections.abc import Iterable
from itertools import cycle, islice, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import ArrayLike, host_copy, shape_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.patches import Rectangle

DEFAULT_COLORS = ("b", "g", "r", "m", "c")  # the book's, whose text refers to them


def bbox_to_rect(bbox: ArrayLike, color: Any) -> "Rectangle":
    """An unfilled matplotlib rectangle for one xyxy box."""
    corners = host_copy("bbox", bbox)
    if corners.shape != (4,):
        raise shape_error("bbox", "(4,)", corners.shape)
    x1, y1, x2, y2 = map(float, corners)
    rectangle: Rectangle = _matplotlib().patches.Rectangle(
        (x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=color, linewidth=2
    )
    return rectangle


def show_bboxes(axes: "Axes", bboxes: ArrayLike, labels: Any = None, colors: Any = None) -> None:
    """Draw xyxy boxes `(N, 4)` on matplotlib axes, in data coordinates.

    Args:
        labels: One text or a sequence of them, for the first boxes. They are drawn as written.
        colors: One matplotlib colour, or a sequence that is repeated as needed.
    """
    palette = _matplotlib().colors.to_rgba_array(DEFAULT_COLORS if colors is None else colors)
    if len(palette) == 0:
        raise ValueError("colors must hold at least one colour")
    boxes = host_copy("bboxes", bboxes)
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
        raise shape_error("bboxes", "(N, 4)", boxes.shape)
    boxes = boxes.reshape(-1, 4)
    texts = islice(_listed(labels), len(boxes))
    for (box, label), color in zip(zip_longest(boxes, texts), cycle(palette)):
        rectangle = bbox_to_rect(box, color)
        axes.add_patch(rectangle)
        if label is not None:
            axes.text(
                *rectangle.get_xy(),
                str(label),
                color="black" if np.dot(color[:3], (0.3, 0.59, 0.11)) > 0.55 else "white",
                bbox={"facecolor": color, "linewidth": 0, "pad": 2},
                fontsize=9,
                verticalalignment="top",
                parse_math=False,
                usetex=False,
            )


def _listed(labels: Any) -> Iterable[Any]:
    if labels is None:
        return []
    if hasattr(labels, "tolist"):
        labels = labels.tolist()
    return labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]


def _matplotlib() -> Any:
    try:
        import matplotlib.colors
        import matplotlib.patches
    except ImportError as error:
        message = 'drawing needs matplotlib, the "plot" extra of boxops: pip install matplotlib'
        raise ImportError(message) from error
    return matplotlib
