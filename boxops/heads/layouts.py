"""Telling how a head is laid out and in which units, and refusing one that cannot be right."""

from __future__ import annotations

from boxops._dispatch import checks
from boxops._dispatch.annotations import Array

from .outputs import Output
from .pipeline import Selection

LARGEST_FRACTION = 4  # a head whose coordinates all stay below this is not in pixels


def refuse_transposed(
    head: Output, expected: str, num_classes: int | None, stored: Output | None = None
) -> None:
    _, rows, columns = head.values.shape
    # Three levels have 21 cells for each of the coarsest, which few sets of classes have.
    looks_like_rows = columns > 2000 or (columns > 300 and columns % 21 == 0)
    if columns < 5 or (looks_like_rows and columns > rows > 0 and num_classes is None):
        hint = "; is it transposed? If it really has so many classes, pass num_classes"
        raise (stored or head).error(expected, hint)


def classes_end(head: Output, start: int, num_classes: int) -> int:
    end, room = start + checks.count("num_classes", num_classes, 1), head.values.shape[2] - start
    if num_classes > room:
        raise ValueError(f"num_classes is {num_classes}, but {head.name} has room for {room}")
    return end


def shared_anchors(anchors: Output, scores: Output) -> Output:
    """Anchors serve a whole batch, and are the first suspect when the rows differ."""
    (_, count, _), (_, rows, columns) = anchors.values.shape, scores.values.shape
    if count != rows:
        cause = (
            "is it transposed?" if columns == count else "are the anchors for another input size?"
        )
        raise scores.error(f"({count}, K) to go with the anchors", f"; {cause}")
    anchors.batched = len(anchors.values) != 1
    return anchors


def own_to_each_image(boxes: Output, scores: Output) -> Output:
    """Unlike anchors, predicted boxes do not serve a whole batch."""
    if len(boxes.values) != len(scores.values):
        raise boxes.error(f"({len(scores.values)}, N, K), to go with {scores.name}")
    return boxes


def in_fractions(found: Selection, output: Output, own: Array, told: bool | None) -> bool:
    """Whether coordinates are fractions of the input: in the candidates' rows, and in a sample."""
    if told is not None or found.settings.resize is None or not len(own):
        return bool(told)
    sample = output.meaning(
        found.route.xp, output.values[:, :: 1 + output.values.shape[1] // 97, :4]
    )
    return not (has_pixels(own) or has_pixels(sample))


def has_pixels(coordinates: Array) -> bool:
    return bool((coordinates >= LARGEST_FRACTION).any())


def as_points(name: str, flat: Array, size: int) -> Array:
    if size not in (2, 3) or flat.shape[1] % size:
        raise ValueError(
            f"{name} has {flat.shape[1]} numbers for keypoints, which are not groups of {size}"
        )
    return flat.reshape(len(flat), flat.shape[1] // size, size)
