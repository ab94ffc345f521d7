"""Telling an output's layout and units from its shape and from a sample of all its rows.

The verdict must not change from frame to frame, so rows that pass only add to the sample. Rows of
zeros say nothing: they are padding, or an array that was filled in by hand.
"""

import math
from itertools import islice, takewhile
from typing import Any

import numpy as np

from boxops._backends.protocol import PROBABILITY_SLACK
from boxops._dispatch import Route, checks
from boxops._dispatch.annotations import Array

from . import grids
from .options import Settings
from .outputs import LAYOUTS, Output
from .pipeline import Passing

LARGEST_FRACTION = 4  # coordinates that all stay below this are not in pixels
MOST_FINAL_ROWS = 1000
_FINAL_SHAPES = {(rows, width) for rows in (100, 300) for width in (6, 7, 38, 57)}


def sample_with(found: Passing, output: Output, passing: Array) -> Any:
    """The telling rows of an output's sample and of its rows that pass."""
    rows = np.concatenate([output.sample(found.route), found.on_host(output.name, passing)])
    return telling(rows)


def telling(rows: Any) -> Any:
    largest = np.abs(rows.T, order="C").max(axis=0, initial=0)  # NumPy is slow along short rows
    return rows.compress((largest > 0) & (largest < math.inf), axis=0)


def share(flags: Any) -> float:
    """The fraction of the flags that are true."""
    return int(np.count_nonzero(flags)) / (flags.size or 1)


def are_inverted(boxes: Array) -> Array:
    return (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])


def has_pixels(coordinates: Any) -> bool:
    return bool((coordinates >= LARGEST_FRACTION).any())


def are_probabilities(values: Any) -> bool:
    return bool((abs(values - 0.5) <= 0.5 + PROBABILITY_SLACK).all())


def in_fractions(found: Passing, boxes: Output, passing: Array, told: bool | None) -> Any:
    """Whether boxes are fractions of the input rather than its pixels; in a graph, as its flag."""
    if told is not None or passing.shape[0] == 0 or boxes.number(-1, 0) >= LARGEST_FRACTION:
        return bool(told)
    return lack_pixels(found, boxes, passing)


def lack_pixels(found: Passing, output: Output, passing: Array, point_size: int = 2) -> Any:
    """Of rows of points, which with a size of 3 end in a confidence."""
    rows = sample_with(found, output, passing) if found.sees_values else passing
    coordinates = as_points(output.name, rows, point_size)[..., :2]
    verdict = ~((coordinates >= LARGEST_FRACTION) & (coordinates < math.inf)).any()
    return bool(verdict) if found.sees_values else verdict


def need_values(route: Route, question: str) -> None:
    if route.kind == "graph":
        raise TypeError(f"in a graph there are no values to tell {question}")


def activation_of_logits(route: Route, logits: Any, told: str | None, usual: str) -> str | None:
    """The activation that the caller named, or for "auto" the usual one if these are logits."""
    if told != "auto":
        return checks.choice("activation", told, ("auto", "sigmoid", "softmax", None))
    sample = logits.sample(route)
    # Softmax makes nothing of all zeros, but sigmoid would let every row pass.
    if sample.size > 8 and are_probabilities(sample) and (usual == "sigmoid" or (sample % 1).any()):
        raise ValueError(
            f"{logits.name} lies within [0, 1], so it looks like probabilities and not logits. "
            f'Pass activation=None if the export has applied it, or else activation="{usual}"'
        )
    return usual


def are_final_rows(route: Route, table: Output) -> bool:
    """Whether rows are (box, score, class, ...) as an end-to-end model gives them."""
    images, count, width = table.values.shape
    if 0 in (images, count) or width < 6 or table.number(0, 5) % 1:
        return False
    if count > MOST_FINAL_ROWS and not table.number(0, 4):
        return False
    rows = table.viewed(table.values[:, :MOST_FINAL_ROWS, :6]).on_host()
    scores, classes = rows[..., 4], rows[..., 5]
    if not scores.any():
        return not rows.any() and (count, width) in _FINAL_SHAPES
    if (classes % 1).any() or (classes < 0).any() or not are_probabilities(scores):
        return False
    boxes = rows[scores > 0, :4]
    are_corners = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.9
    is_ranked = (np.diff(scores) <= 0).all()
    is_known_form = are_corners or width == 7 or (width == 6 and not has_pixels(boxes))
    return bool(
        (is_ranked and is_known_form) or (width == 6 and are_corners and count <= MOST_FINAL_ROWS)
    )


def dense_rows(
    route: Route, stored: Output, usual: str, layout: str | None, channels: int | None
) -> Output:
    """A YOLO output with a row for each anchor. `channels` counts those up to the last class."""
    if layout is not None:
        checks.choice("layout", layout, LAYOUTS)
    is_first = (layout or usual) == "channels_first"
    head = stored.viewed(stored.values.swapaxes(1, 2)) if is_first else stored
    _, rows, width = head.values.shape
    if layout is None and type(rows) is int and (width > rows or not is_first):  # not a symbol
        way_in = f'If its layout really is {usual.replace("_", " ")}, pass layout="{usual}"'
        if are_final_rows(route, stored):
            raise ValueError(
                f"{stored.name} holds final rows of box, score and class: use heads.end_to_end. "
                f'If it really is a dense head, pass layout="{usual}"'
            )
        if width > rows > 4 and _is_transposed(head, channels):
            other = "channels_last" if is_first else "channels_first"
            expected = "(4 + C, N)" if is_first else "(N, 5 + C)"
            hint = f'; is it transposed? Then pass layout="{other}"'
            hint += ", or with an objectness use heads.yolov5" * is_first
            raise stored.error(expected, f"{hint}. {way_in}")
    return head


def _is_transposed(head: Output, channels: int | None) -> bool:
    """For a head with more channels than rows."""
    _, rows, width = head.values.shape
    spare = width - (channels or 0)
    # Three levels have 21 cells for each of the coarsest, which few sets of classes have.
    if spare > 2000 or (spare > 300 and width % 21 == 0):
        return True
    if head.image_count == 0 or spare == 0:
        return False
    # Sizes are positive and on average far above class scores, which are mostly near 0.
    table = head.viewed(head.values[:1, :, : channels or width]).on_host()[0]
    sizes_if_transposed, sizes = table[2:4, 4:], table[4:, 2:4]
    if not sizes_if_transposed.size or not (sizes_if_transposed > 0).all():
        return False
    return bool(np.median(sizes_if_transposed) > 4 * np.median(abs(sizes)) > 0 and rows > 5)


def check_input_size(
    head: Output, settings: Settings, strides: Any, per_cell: tuple[int, ...]
) -> None:
    """Refuse rows that are the grid of another input than that of `resize`."""
    if strides is not None and not len(checks.numbers("strides", strides)):
        return
    known = grids.KNOWN_STRIDES if strides is None else [grids.whole_strides(strides)]
    images, rows, _ = head.values.shape
    if type(rows) is not int:
        return
    is_a_grid = strides is not None or (rows >= 84 and (rows % 21 == 0 or rows % 85 == 0))
    for resize in settings.resizes if is_a_grid else ():
        height, width = size = resize.input_size
        if rows != per_cell[0] * grids.cell_count(size, known[0]):
            counts = [
                anchors * grids.cell_count(size, each) for each in known for anchors in per_cell
            ]
            if rows not in counts:
                raise ValueError(
                    f"the {rows} rows of {head.name} do not fit the input of {size} that resize is "
                    f"for, which has {counts[0]}. Give Resize the export's own input size; or pass "
                    "the model's strides, or strides=() if the rows are no grid"
                )
        if height != width and images != 0 and _is_turned(head, size, known[0]):
            raise ValueError(
                f"{head.name} has the grid of an input of {size[::-1]}, but resize is for {size}. "
                "Sizes are (height, width); if this one is right, pass strides=()"
            )


def _is_turned(head: Output, size: tuple[int, int], strides: tuple[int, ...]) -> bool:
    height, width = size
    # The last cell lies at the far corner, whichever side is the longer.
    if abs(height - width) >= 128 and head.number(-1, int(width > height)) > (height + width) / 2:
        return True
    # In any unit, x falls back to the left after each line of cells.
    turned, own = grids.map_sizes(size, strides)[0]
    if head.row_count % grids.cell_count(size, strides):
        return False
    ends = (at for at in range(turned, turned * min(own, 24), turned) if at % own)
    falls = takewhile(lambda at: head.number(at - 1, 0) > 4 * abs(head.number(at, 0)), ends)
    return len([*islice(falls, 8)]) == 8


def keypoint_size_of(found: Passing, columns: Output, passing: Array) -> int:
    """How many numbers a keypoint has in these further columns, or 0 if they hold none."""
    width = passing.shape[1]
    if width % 2:
        return 0 if width % 3 else 3
    need_values(found.route, "which channels are keypoints; pass keypoint_size as 3, 2 or 0")
    rows = sample_with(found, columns, passing)
    if not len(rows):
        return 0 if width % 3 else 3
    if width % 3 == 0 and are_probabilities(rows[:, 2::3]):
        if has_pixels(rows):
            return 3
    elif np.median(rows[rows != 0]) >= LARGEST_FRACTION and (
        width % 3 or np.median(rows[:, 2::3]) >= LARGEST_FRACTION or not (rows[:, 2::3] < 0).any()
    ):
        return 2
    elif width % 3:
        return 0
    raise ValueError(
        f"the last {width} channels of {columns.name} may be {width // 3} keypoints with "
        f"confidences, {width // 2} without, or none; pass keypoint_size as 3, 2 or 0"
    )


def as_points(name: str, flat: Array, size: int) -> Array:
    if size not in (2, 3) or flat.shape[1] % size:
        raise ValueError(
            f"{name} has {flat.shape[1]} numbers for keypoints, which are not groups of {size}"
        )
    return flat.reshape(flat.shape[0], flat.shape[1] // size, size)
