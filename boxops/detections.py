"""The detections of one image."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

import numpy as np

from boxops._dispatch import Route, Signature, checks, host_copy, selection, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT, Format
from boxops._dispatch.convert import is_compiling
from boxops._dispatch.creation import take_rows
from boxops._dispatch.wrappers import register_pytrees
from boxops.boxes.formats import box_convert, box_hull
from boxops.boxes.masks import Masks, as_masks, joined, places_of
from boxops.plot import show_bboxes, show_masks

if TYPE_CHECKING:
    import supervision
    from matplotlib.axes import Axes

ByLabel: TypeAlias = Sequence[Any] | Mapping[int, Any] | np.ndarray[Any, Any]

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
_SPECS = {
    "boxes": specs.BOX_LIST,
    "scores": specs.SCORES,
    "labels": specs.CLASS_IDS,
    "indices": specs.CLASS_IDS,
    "keypoints": KEYPOINTS,
    "extras": EXTRAS,
}
_CORNERS = "xyxyxyxy"  # also supervision's key for rotated boxes


@dataclasses.dataclass(slots=True, init=False, eq=False, repr=False)
class Detections(Generic[ArrayT]):
    """What was found in one image, in the array library of the input. Heads give the best first.

    Index it with a slice, a mask, an array of positions or one position to get a subset. Lists
    become arrays, and a `(K, H, W)` array of masks becomes `Masks`.

    A head with `padded=True` gives one for a whole batch, whose items are the images. Drop the
    filling of an image with `found[found.labels >= 0]`; drawing, joining and exports do so too.

    Attributes:
        boxes: `(K, 4)` as xyxy. Rotated ones are `(K, 5)` as cxcywhr, or `(K, 8)` as corners.
        scores: `(K,)`.
        labels: `(K,)` int64 classes, counted from 0 without the background.
        indices: `(K,)` int64 rows of the head, or None.
        keypoints: `(K, P, 2)`, or `(K, P, 3)` with confidences, or None.
        extras: `(K, E)` further columns of the head, such as mask coefficients, or None.
        masks: `Masks`, or None.

    Example:
        >>> import boxops
        >>> found = boxops.Detections([[0, 0, 4, 4], [5, 5, 9, 9]], [0.9, 0.4], [3, 0])
        >>> found[found.scores > 0.5]
        Detections: 1
          label 3   score 0.900  box (0, 0, 4, 4)
    """

    boxes: ArrayT
    scores: ArrayT
    labels: ArrayT
    indices: ArrayT | Any  # or None, which checkers need not insist on: the head tells which
    keypoints: ArrayT | Any
    extras: ArrayT | Any
    masks: Masks | Any
    _holds_arrays = True

    def __init__(
        self,
        boxes: ArrayLike[ArrayT],
        scores: ArrayLike[ArrayT],
        labels: ArrayLike[ArrayT],
        indices: ArrayLike[ArrayT] | None = None,
        keypoints: ArrayLike[ArrayT] | None = None,
        extras: ArrayLike[ArrayT] | None = None,
        masks: Masks | ArrayLike[Any] | None = None,
    ) -> None:
        register_pytrees()
        given: Any = boxes, scores, labels, indices, keypoints, extras
        if not _SEQUENCES.isdisjoint(map(type, given)):
            given = _as_arrays(given)
        self.boxes, self.scores, self.labels, self.indices, self.keypoints, self.extras = given
        self.masks = None if masks is None else as_masks(masks)
        if masks is not None:
            checks.same_length(["boxes", "masks"], [range(len(self)), self.masks])

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        for name in self.__match_args__:  # a pickle lacks the fields that were added after it
            setattr(self, name, state[1].get(name))

    def __len__(self) -> int:
        return int(_shape(self.boxes)[0])

    @property
    def fmt(self) -> Format:
        """The format of `boxes`, for the `fmt` of other functions."""
        return _format_of(self.boxes)

    def __getitem__(self, key: Any) -> Detections[ArrayT]:
        if self._is_batch() and isinstance(key, int | np.integer):
            return self._indexed((range(len(self))[key], ...))
        if self._is_batch() and getattr(key, "ndim", 1) > 1:
            raise IndexError("these are the detections of a batch; take one image first")
        if is_compiling() and self.masks is None and getattr(key, "ndim", 0) == 1:
            return self._indexed(key)
        places = places_of(key, len(self))
        arrays: Any = [None if each is None else take_rows(each, places) for each in self._arrays()]
        arrays.append(None if self.masks is None else self.masks[places])
        return Detections(*arrays)

    def _indexed(self, key: Any) -> Detections[ArrayT]:
        arrays: Any = [None if each is None else each[key] for each in self._arrays()]
        return Detections(*arrays)

    def _is_batch(self) -> bool:
        return getattr(self.scores, "ndim", 1) == 2

    def __iter__(self) -> Iterator[Detections[ArrayT]]:
        return (self[place] for place in range(len(self)))

    def __repr__(self) -> str:
        if self._is_batch():
            return "Detections: {} images of {}".format(*_shape(self.scores))
        lines = [f"Detections: {len(self)}"]
        for label, score, box in self[:SHOWN_ROWS]._rows():
            corners = ", ".join(f"{value:.4g}" for value in box)
            lines.append(f"  label {label:<3} score {score:.3f}  box ({corners})")
        return "\n".join(lines + ["  ..."] * (len(self) > SHOWN_ROWS))

    @staticmethod
    @selection
    def concat(parts: Iterable[Detections[ArrayT]]) -> Detections[ArrayT]:
        """Join the detections of one image, such as those of several models.

        Args:
            parts: `Detections` with the same fields and kind of box, unless they are empty.

        Returns:
            All of them end to end, in the given order.

        Example:
            >>> import boxops
            >>> one = boxops.Detections([[0, 0, 4, 4]], [0.9], [3])
            >>> boxops.Detections.concat([one, one]).labels.tolist()
            [3, 3]
        """
        listed = [*map(without_filling, parts)]
        found = run_on_joined("parts", listed, lambda route, found: found, tuple(_SPECS))
        if masks := masks_of("parts", listed):
            if len(sizes := {each.image_size for each in masks.values()}) > 1:
                raise ValueError(f"parts has masks of several image sizes: {sorted(sizes)}")
            found.masks = joined([*masks.values()], sizes.pop())
        return found

    @staticmethod
    def from_supervision(detections: supervision.Detections) -> Detections[np.ndarray[Any, Any]]:
        """Convert from supervision, with masks and rotated boxes.

        Args:
            detections: Without confidences all scores are 1, and without classes all labels 0.

        Returns:
            `Detections` of NumPy arrays. Rotated boxes are four corners.

        Example:
            >>> import boxops, numpy as np, supervision
            >>> boxops.Detections.from_supervision(supervision.Detections(np.array([[0, 0, 4, 4]])))
            Detections: 1
              label 0   score 1.000  box (0, 0, 4, 4)
        """
        data: Any = detections.data
        count, masks = len(detections), detections.mask
        return Detections(
            np.reshape(data[_CORNERS], (count, 8)) if _CORNERS in data else detections.xyxy,
            np.ones(count) if detections.confidence is None else detections.confidence,
            np.zeros(count, np.int64)
            if detections.class_id is None
            else detections.class_id.astype(np.int64),
            data.get("indices"),
            data.get("keypoints"),
            data.get("extras"),
            None if masks is None else np.asarray(masks),
        )

    def to_supervision(self, class_names: ByLabel | str | None = None) -> supervision.Detections:
        """Convert to supervision, for its trackers, zones and annotators.

        Args:
            class_names: Each label's name, which becomes `data["class_name"]`.

        Returns:
            Its `Detections`. `indices`, `keypoints`, `extras` and the corners of rotated boxes are
            in its `data`.

        Example:
            >>> import boxops
            >>> boxops.Detections([[0, 0, 4, 4]], [0.9], [0]).to_supervision().area.tolist()
            [16.0]
        """
        import supervision

        self = without_filling(self)
        pairs = zip(_SPECS, self._arrays(), strict=True)
        data = {name: np.asarray(host_copy(name, each)) for name, each in pairs if each is not None}
        boxes, scores, labels = data.pop("boxes"), data.pop("scores"), data.pop("labels")
        if self.fmt != "xyxy":
            data[_CORNERS] = box_convert(boxes, self.fmt, "xyxyxyxy").reshape(-1, 4, 2)
        if class_names is not None:
            data["class_name"] = np.array(self._looked_up("class_names", class_names), str)
        masks = None if self.masks is None else np.asarray(self.masks)
        return supervision.Detections(
            box_hull(boxes, self.fmt), masks, scores, labels.astype(int), data=data
        )

    def to_coco(self, image_id: Any, category_ids: ByLabel | None = None) -> list[dict[str, Any]]:
        """COCO result records, ready for `json.dump` or pycocotools' `loadRes`.

        Args:
            image_id: The image's id in the data set.
            category_ids: Each label's id in the data set. Without it the label is the id, which
                does not suit COCO's own categories: those start at 1 and have gaps.

        Returns:
            A record for each detection. Masks give "segmentation" as RLE. A rotated box gives its
            hull as "bbox" and its corners as "segmentation".

        Raises:
            ValueError: If `category_ids` has no entry for a label.

        Example:
            >>> import boxops
            >>> boxops.Detections([[1, 1, 5, 4]], [0.5], [0]).to_coco(42, [18])
            [{'image_id': 42, 'category_id': 18, 'bbox': [1.0, 1.0, 4.0, 3.0], 'score': 0.5}]
        """
        self = without_filling(self)
        boxes, count = host_copy("boxes", self.boxes), len(self)
        columns = {
            "image_id": [_plain(image_id)] * count,
            "category_id": [*map(_plain, self._looked_up("category_ids", category_ids))],
            "bbox": box_convert(box_hull(boxes, self.fmt), "xyxy", "xywh").tolist(),
            "score": host_copy("scores", self.scores).tolist(),
        }
        if self.masks is not None:
            columns["segmentation"] = self.masks.to_rle()
        elif self.fmt != "xyxy":
            columns["segmentation"] = box_convert(boxes, self.fmt, "xyxyxyxy")[:, None].tolist()
        if self.keypoints is not None:
            columns["keypoints"] = [
                [value for point in points for value in (*point, 1.0)[:3]]
                for points in host_copy("keypoints", self.keypoints).tolist()
            ]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def draw(self, axes: Axes, class_names: ByLabel | str | None = None) -> None:
        """Draw the boxes with their labels and scores, and any masks and keypoints.

        Args:
            axes: The matplotlib axes that show the image.
            class_names: Each label's name, or one name for a model of one class.

        Example:
            >>> import boxops, matplotlib.figure
            >>> axes = matplotlib.figure.Figure().subplots()
            >>> boxops.Detections([[1, 1, 5, 4]], [0.5], [0]).draw(axes, "face")
            >>> axes.texts[0].get_text()
            'face 0.50'
        """
        self = without_filling(self)
        rows, names = self._rows(), self._looked_up("class_names", class_names)
        colors = [f"C{label % 10}" for label, _, _ in rows]
        texts = [f"{name} {score:.2f}" for name, (_, score, _) in zip(names, rows, strict=True)]
        if self.masks is not None:
            show_masks(axes, self.masks, colors)
        show_bboxes(axes, self.boxes, texts, colors or None, fmt=self.fmt)
        if self.keypoints is not None:
            for points, color in zip(host_copy("keypoints", self.keypoints), colors, strict=True):
                axes.plot(points[:, 0], points[:, 1], ".", color=color, scalex=False, scaley=False)

    def _arrays(self) -> list[Any]:
        return [getattr(self, name) for name in _SPECS]

    def _rows(self) -> list[tuple[int, float, list[float]]]:
        labels, scores, boxes = (
            host_copy(name, getattr(self, name)).tolist() for name in ("labels", "scores", "boxes")
        )
        whole = [
            int(label) if isinstance(label, float) and label.is_integer() else label
            for label in labels
        ]
        return list(zip(whole, scores, boxes, strict=True))

    def _looked_up(self, name: str, table: Any) -> list[Any]:
        labels, table = (
            [row[0] for row in self._rows()],
            [table] if isinstance(table, str) else table,
        )
        if table is None:
            return labels
        known = table if isinstance(table, Mapping) else range(len(table))
        for label in labels:
            if label not in known:
                raise ValueError(f"{name} has no entry for the label {label}")
        return [table[label] for label in labels]


Detections.__module__ = "boxops"  # which pickles name, so it must outlast any move of this file


_SEQUENCES = frozenset((list, tuple, range))


def without_filling(found: Any) -> Any:
    """One image's `Detections`, less the rows that a padded head filled in. Other values stay."""
    if not isinstance(found, Detections):
        return found
    if found._is_batch():
        raise ValueError("these are the detections of a batch; take one image first")
    if found.indices is None or not (is_out := host_copy("indices", found.indices) < 0).any():
        return found
    return found[~(is_out & (host_copy("labels", found.labels) < 0))]


def each_image(detections: Any) -> list[Any]:
    """One image, several or a padded batch, as a list of `Detections` without filling."""
    is_one = isinstance(detections, Detections) and not detections._is_batch()
    return [*map(without_filling, [detections] if is_one else detections)]


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _shape(boxes: Any) -> tuple[int, ...]:
    return tuple(boxes.shape if hasattr(boxes, "shape") else host_copy("boxes", boxes).shape)


def _format_of(boxes: Any) -> Format:
    if (shape := _shape(boxes))[1:] not in _FORMATS:
        raise shape_error("boxes", "(K, 4), or for rotated ones (K, 5) or (K, 8)", shape)
    return _FORMATS[shape[1:]]


def _specs_for(boxes: Any, lenient: bool = False) -> dict[str, specs.ArraySpec]:
    return _specs_of_width(checks.ROW_LENGTHS[_format_of(boxes)], lenient)


@functools.cache  # as plans of conversion are cached by the identity of their specs
def _specs_of_width(width: int, lenient: bool) -> dict[str, specs.ArraySpec]:
    """If `lenient`, the fields after the labels may be None."""
    named = _SPECS | {"boxes": specs.BOX_LIST.with_width(width)}
    return {
        name: dataclasses.replace(spec, optional=lenient and at > 2)
        for at, (name, spec) in enumerate(named.items())
    }


def _as_arrays(given: tuple[Any, ...]) -> list[Any]:
    """Lists take on the library of the other fields, which stay as they are."""
    named = _specs_for(given[0], lenient=True)
    arrays = Signature("merge_tiles", named, same_length=True).run(
        lambda route, *arrays: arrays, *given
    )
    return [new if type(old) in _SEQUENCES else old for old, new in zip(given, arrays, strict=True)]


def _counted(name: str, parts: Sequence[Any]) -> dict[int, Any]:
    """The parts by their places. An empty one need not have the fields of the others."""
    for place, each in enumerate(parts):
        if not isinstance(each, Detections):
            raise TypeError(f"{name}[{place}] must be Detections, got {type(each).__name__}")
    nothing = np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64)
    return {place: each for place, each in enumerate(parts) if len(each)} or {
        0: parts[0] if parts else Detections(*nothing)
    }


def masks_of(name: str, parts: Sequence[Any]) -> dict[int, Masks]:
    masks = {place: each.masks for place, each in _counted(name, parts).items()}
    lacking = [place for place, each in masks.items() if each is None]
    if 0 < len(lacking) < len(masks):
        raise ValueError(f"{name}[{lacking[0]}] has no masks, but others have")
    return {} if lacking else masks


def run_on_joined(
    name: str, parts: Sequence[Any], compute: Callable[..., Any], fields: tuple[str, ...]
) -> Any:
    """`Signature.run` of `compute(route, detections)`, with the parts joined on the host."""
    counted = _counted(name, parts)
    by_field = _specs_for(next(iter(counted.values())).boxes)
    has_field = {
        field: [getattr(part, field) is not None for part in counted.values()] for field in fields
    }
    # Rows of a head mean nothing beside detections that came from elsewhere.
    used = [field for field, has in has_field.items() if (all if field == "indices" else any)(has)]
    signature = Signature(
        "merge_tiles",
        {f"{name}[{place}].{field}": by_field[field] for field in used for place in counted},
    )

    def on_joined(route: Route, *arrays: Array) -> Any:
        columns = checks.joined_fields(signature.names, arrays, len(counted))
        return compute(route, Detections(**dict(zip(used, columns, strict=True))))

    return signature.run(
        on_joined, *[getattr(part, field) for field in used for part in counted.values()]
    )
