"""Drawing boxes with matplotlib, which is the `plot` extra."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import cycle, islice, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from boxops._dispatch import checks, host_copy, shape_error
from boxops._dispatch.annotations import ArrayLike, Format
from boxops.boxes.formats import box_convert
from boxops.boxes.masks import Masks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.patches import Polygon, Rectangle

MASK_OPACITY = 0.45
DEFAULT_COLORS = ("b", "g", "r", "m", "c")  # the book's, whose text refers to them


def bbox_to_rect(bbox: ArrayLike[Any], color: Any, *, fmt: Format = "xyxy") -> Rectangle | Polygon:
    """A matplotlib patch that outlines one box.

    Args:
        bbox: `(4,)`, or a rotated one.
        color: A matplotlib colour.
        fmt: Any format of `box_convert`.

    Returns:
        An unfilled rectangle, or for a rotated box a polygon.

    Example:
        >>> import boxops
        >>> boxops.bbox_to_rect([10, 20, 40, 60], "red").get_xy()
        (10.0, 20.0)
    """
    box, length = (
        host_copy("bbox", bbox),
        checks.ROW_LENGTHS[checks.choice("fmt", fmt, checks.ROW_LENGTHS)],
    )
    if box.shape != (length,):
        raise shape_error("bbox", f"({length},)", box.shape)
    patches, style = _matplotlib("patches"), {"fill": False, "edgecolor": color, "linewidth": 2}
    if length > 4:
        return patches.Polygon(box_convert(box, fmt, "xyxyxyxy").reshape(4, 2), **style)
    x1, y1, x2, y2 = map(float, box if fmt == "xyxy" else box_convert(box, fmt, "xyxy"))
    return patches.Rectangle((x1, y1), x2 - x1, y2 - y1, **style)


def show_bboxes(
    axes: Axes,
    bboxes: ArrayLike[Any],
    labels: Any = None,
    colors: Any = None,
    *,
    fmt: Format = "xyxy",
) -> None:
    """Draw boxes on matplotlib axes, in data coordinates.

    Args:
        axes: The axes to draw on.
        bboxes: `(N, 4)`, or rotated ones.
        labels: One text or a sequence of them, for the first boxes. They are drawn as written.
        colors: One matplotlib colour, or a sequence that is repeated as needed.
        fmt: Any format of `box_convert`, upright or rotated.

    Example:
        >>> import boxops, matplotlib.figure
        >>> axes = matplotlib.figure.Figure().subplots()
        >>> boxops.show_bboxes(axes, [[10, 20, 40, 60]], ["dog"])
        >>> len(axes.patches), axes.texts[0].get_text()
        (1, 'dog')
    """
    palette = _matplotlib("colors").to_rgba_array(DEFAULT_COLORS if colors is None else colors)
    if len(palette) == 0:
        raise ValueError("colors must hold at least one colour")
    boxes, length = (
        host_copy("bboxes", bboxes),
        checks.ROW_LENGTHS[checks.choice("fmt", fmt, checks.ROW_LENGTHS)],
    )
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


def show_masks(axes: Axes, masks: Masks, colors: Sequence[Any]) -> None:
    """Tint each mask's pixels, and leave the limits of the axes as they are."""
    for crop, (x, y), color in zip(masks.crops, masks.origins.tolist(), colors, strict=True):
        if crop.size:
            extent = x - 0.5, x + crop.shape[1] - 0.5, y + crop.shape[0] - 0.5, y - 0.5
            image = _matplotlib("image").AxesImage(axes, origin="upper", extent=extent)
            tint = np.array(_matplotlib("colors").to_rgba(color, MASK_OPACITY)) * 255
            image.set_data(crop[..., None] * tint.astype(np.uint8))
            axes.add_image(image)


def _listed(labels: Any) -> Iterable[Any]:
    if labels is None:
        return []
    if hasattr(labels, "tolist"):
        labels = labels.tolist()
    return labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]


def _matplotlib(module: str) -> Any:
    return checks.require(f"matplotlib.{module}", "drawing", "plot", "matplotlib")
