"""The detections of one image."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

import numpy as np

from boxops._dispatch import host_copy, shape_error, specs
from boxops._dispatch.annotations import ArrayT, Format
from boxops._dispatch.creation import take_rows
from boxops.boxes.formats import box_convert, box_hull
from boxops.plot import show_bboxes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ByLabel: TypeAlias = Sequence[Any] | Mapping[int, Any]

KEYPOINTS = dataclasses.replace(
    specs.NUMBERS, expected="(K, P, 2) or (K, P, 3)", min_axes=3, max_axes=3
)
EXTRAS = dataclasses.replace(specs.STORED, expected="(K, ...)", min_axes=1)

SHOWN_ROWS = 10
_FORMATS: dict[tuple[int, ...], Format] = {
    (): "xyxy",
    (4,): "xyxy",
    (5,): "cxcywhr",
    (8,): "xyxyxyxy",
}


def _shape(boxes: Any) -> tuple[int, ...]:
    return tuple(boxes.shape if hasattr(boxes, "shape") else host_copy("boxes", boxes).shape)


def format_of(boxes: Any) -> Format:
    """The format of detected boxes, which the length of their rows tells."""
    shape = _shape(boxes)
    if shape[1:] not in _FORMATS:
        raise shape_error("boxes", "(K, 4), or for rotated ones (K, 5) or (K, 8)", shape)
    return _FORMATS[shape[1:]]


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Detections(Generic[ArrayT]):
    """What a head found in one image, best first, in the array library of its input.

    Index it with a slice, a mask, an array of positions or one position to get a subset.

    Attributes:
        boxes: `(K, 4)` as xyxy. Rotated ones are `(K, 5)` as cxcywhr, or `(K, 8)` as corners.
        scores: `(K,)`.
        labels: `(K,)` int64 classes, counted from 0 without the background.
        indices: `(K,)` int64 rows of the head.
        keypoints: `(K, P, 2)`, or `(K, P, 3)` with confidences, or None.
        extras: `(K, E)` further columns of the head, such as mask coefficients, or None.
    """

    boxes: ArrayT
    scores: ArrayT
    labels: ArrayT
    indices: ArrayT | None = None
    keypoints: ArrayT | None = None
    extras: ArrayT | None = None
    _holds_arrays = True

    def __len__(self) -> int:
        return (
            len(self.boxes) if isinstance(self.boxes, list | tuple) else int(_shape(self.boxes)[0])
        )

    @property
    def fmt(self) -> Format:
        """The format of `boxes`, for the `fmt` of other functions."""
        return format_of(self.boxes)

    def __getitem__(self, key: Any) -> Detections:
        if isinstance(key, int | np.integer):
            place = range(len(self))[key]
            key = slice(place, place + 1)
        if isinstance(key, slice):
            key = np.arange(len(self))[key]  # torch has no negative steps
        mask_or_places = host_copy("the index", key)
        places = np.arange(len(self))[mask_or_places if mask_or_places.size else slice(0)].reshape(
            -1
        )
        fields = (getattr(self, field.name) for field in dataclasses.fields(self))
        return Detections(*(None if each is None else take_rows(each, places) for each in fields))

    def __repr__(self) -> str:
        lines = [f"Detections: {len(self)}"]
        for label, score, box in self[:SHOWN_ROWS]._rows():
            corners = ", ".join(f"{value:.4g}" for value in box)
            lines.append(f"  label {label:<3} score {score:.3f}  box ({corners})")
        return "\n".join(lines + ["  ..."] * (len(self) > SHOWN_ROWS))

    def to_coco(self, image_id: Any, category_ids: ByLabel | None = None) -> list[dict[str, Any]]:
        """COCO result records, ready for `json.dump` or pycocotools' `loadRes`.

        `category_ids` gives each label's id in the data set. Without it the label is the id, which
        does not suit COCO's own categories: those start at 1 and have gaps. A rotated box
        gives its hull as "bbox" and its corners as "segmentation".
        """
        image_id = _plain(image_id)
        boxes = host_copy("boxes", self.boxes)
        sized = box_convert(box_hull(boxes, self.fmt), "xyxy", "xywh").tolist()
        records = [
            {
                "image_id": image_id,
                "category_id": label if category_ids is None else _plain(category_ids[label]),
                "bbox": box,
                "score": score,
            }
            for (label, score, _), box in zip(self._rows(), sized, strict=True)
        ]
        if self.fmt != "xyxy":
            corners = box_convert(boxes, self.fmt, "xyxyxyxy").tolist()
            for record, polygon in zip(records, corners, strict=True):
                record["segmentation"] = [polygon]
        if self.keypoints is not None:
            for record, points in zip(
                records, host_copy("keypoints", self.keypoints).tolist(), strict=True
            ):
                record["keypoints"] = [value for point in points for value in (*point, 1.0)[:3]]
        return records

    def draw(self, axes: Axes, class_names: ByLabel | None = None) -> None:
        """Draw the boxes, their labels and scores, and any keypoints, with a colour to a class."""
        rows = self._rows()
        colors = [f"C{label % 10}" for label, _, _ in rows]
        texts = [
            f"{label if class_names is None else class_names[label]} {score:.2f}"
            for label, score, _ in rows
        ]
        show_bboxes(axes, self.boxes, texts, colors or None, fmt=self.fmt)
        if self.keypoints is not None:
            for points, color in zip(host_copy("keypoints", self.keypoints), colors, strict=True):
                axes.plot(points[:, 0], points[:, 1], ".", color=color, scalex=False, scaley=False)

    def _rows(self) -> list[tuple[int, float, list[float]]]:
        names = "labels", "scores", "boxes"
        return list(
            zip(*(host_copy(name, getattr(self, name)).tolist() for name in names), strict=True)
        )


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value
