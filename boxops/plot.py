"""Drawing boxes with matplotlib, which is the `plot` extra."""

from collections.abc import Iterable
from itertools import cycle, islice, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks
from ._arrays import ArrayLike, host_copy, shape_error
from .formats import box_convert

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.patches import Polygon, Rectangle

DEFAULT_COLORS = ("b", "g", "r", "m", "c")  # the book's, whose text refers to them


def bbox_to_rect(bbox: ArrayLike, color: Any, *, fmt: str = "xyxy") -> "Rectangle | Polygon":
    """An unfilled matplotlib rectangle for one box, or a polygon if `fmt` is a rotated format."""
    box, length = host_copy("bbox", bbox), _checks.ROW_LENGTHS[_checks.box_format("fmt", fmt)]
    if box.shape != (length,):
        raise shape_error("bbox", f"({length},)", box.shape)
    patches, style = _matplotlib().patches, {"fill": False, "edgecolor": color, "linewidth": 2}
    if length > 4:
        return patches.Polygon(box_convert(box, fmt, "xyxyxyxy").reshape(4, 2), **style)
    x1, y1, x2, y2 = map(float, box if fmt == "xyxy" else box_convert(box, fmt, "xyxy"))
    return patches.Rectangle((x1, y1), x2 - x1, y2 - y1, **style)


def show_bboxes(
    axes: "Axes", bboxes: ArrayLike, labels: Any = None, colors: Any = None, *, fmt: str = "xyxy"
) -> None:
    """Draw boxes `(N, 4)` on matplotlib axes, in data coordinates.

    Args:
        labels: One text or a sequence of them, for the first boxes. They are drawn as written.
        colors: One matplotlib colour, or a sequence that is repeated as needed.
        fmt: Any format of `box_convert`, upright or rotated.
    """
    palette = _matplotlib().colors.to_rgba_array(DEFAULT_COLORS if colors is None else colors)
    if len(palette) == 0:
        raise ValueError("colors must hold at least one colour")
    boxes, length = host_copy("bboxes", bboxes), _checks.ROW_LENGTHS[_checks.box_format("fmt", fmt)]
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (length,)):
        raise shape_error("bboxes", f"(N, {length})", boxes.shape)
    boxes = boxes.reshape(-1, length)
    texts = islice(_listed(labels), len(boxes))
    for (box, label), color in zip(zip_longest(boxes, texts), cycle(palette)):
        patch = bbox_to_rect(box, color, fmt=fmt)
        axes.add_patch(patch)
        if label is not None:
            x, y = np.ravel(patch.get_xy())[:2]
            axes.text(
                x,
                y,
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
