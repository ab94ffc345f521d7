"""The keywords that all heads share."""

import math
from collections.abc import Collection, Sequence
from typing import Any, TypedDict

from boxops._dispatch import checks
from boxops._dispatch.annotations import ArrayLike
from boxops.boxes.resize import Resize


class Options(TypedDict, total=False):
    """The keywords that all heads share. A head's docstring names the defaults that it changes.

    Attributes:
        score_threshold: Only scores above this count: one number, or one for each class. The
            default is 0.25; None keeps all.
        iou_threshold: Of NMS. The default is 0.45; None leaves NMS out.
        class_agnostic: Let boxes of different classes suppress each other.
        multi_label: Report every class of a row that passes, not only its best.
        classes: Report only these labels. A row whose best class is another is dropped.
        max_detections: Keep at most so many for each image. By default there is no limit.
        resize: How the image was fitted to the input, or one such for each image of a batch.
            With it the result is in image pixels, and without it in the head's own units.
        clip: Whether to clip upright boxes to the image that `resize` gives, and leave out those
            of which nothing remains. The default is True.
        padded: Give one `Detections` with exactly `max_detections` rows, as `jax.jit` needs. For a
            batch its arrays are `(B, K, ...)`. The filling has the label and the index -1.
    """

    score_threshold: float | ArrayLike[Any] | None
    iou_threshold: float | None
    class_agnostic: bool
    multi_label: bool
    classes: int | Collection[int] | ArrayLike[Any] | None
    max_detections: int | None
    resize: Resize | Sequence[Resize] | None
    clip: bool
    padded: bool


class Settings:
    """The `Options` of one call, checked and with their defaults."""

    class_thresholds: list[float] | None = None

    def __init__(
        self,
        head: str,
        /,
        score_threshold: Any = 0.25,
        iou_threshold: Any = 0.45,
        class_agnostic: Any = False,
        multi_label: Any = False,
        classes: Any = None,
        max_detections: Any = None,
        resize: Any = None,
        clip: Any = True,
        padded: Any = False,
        **unknown: Any,
    ) -> None:
        for name in unknown:
            raise TypeError(f"heads.{head}() got an unexpected keyword argument {name!r}")
        if (
            type(score_threshold) is float
            or score_threshold is None
            or not _is_listed(score_threshold)
        ):
            least = (
                -math.inf if score_threshold is None else _share("score_threshold", score_threshold)
            )
        else:
            listed = checks.numbers("score_threshold", score_threshold)
            self.class_thresholds = [_share("score_threshold", each) for each in listed]
            least = min(listed, default=0.0)
        self.score_threshold = least
        # No IoU is above 1, so that only ranks.
        self.iou_threshold = (
            1.0 if iou_threshold is None else _share("iou_threshold", iou_threshold)
        )
        self.max_detections = (
            2**62 if max_detections is None else checks.count("max_detections", max_detections)
        )
        self.classes = None if classes is None else _labels(classes)
        self.class_agnostic, self.multi_label, self.clip = class_agnostic, multi_label, clip
        if padded and max_detections is None:
            raise TypeError("padded=True needs max_detections, the number of rows to give")
        self.resize, self.padded = resize, padded
        self.resizes: Sequence[Resize] = () if resize is None else _resizes(resize)

    def resize_of_each(self, images: int) -> Sequence[Resize | None]:
        if self.resize is None or isinstance(self.resize, Resize):
            return [self.resize] * images
        if len(self.resizes) != images:
            raise ValueError(
                f"resize must have one entry for each of {images} images, got {len(self.resizes)}"
            )
        return self.resizes

    def input_size(self, given: Any) -> tuple[int, int]:
        """A head's `input_size`, which must be that of `resize`."""
        size = checks.pixel_size("input_size", given)
        for resize in self.resizes:
            if resize.input_size != size:
                raise ValueError(
                    f"resize is for an input of {resize.input_size}, but input_size is {size}"
                )
        return size


def _is_listed(value: Any) -> bool:
    return isinstance(value, list | tuple) or math.prod(getattr(value, "shape", ())) != 1


def _share(name: str, value: Any) -> float:
    return value if type(value) is float and 0 <= value <= 1 else checks.number(name, value, 0, 1)


def _labels(classes: Any) -> list[float]:
    listed = checks.numbers(
        "classes", list(classes) if isinstance(classes, set | frozenset | range) else classes
    )
    if not all(label % 1 == 0 and abs(label) < 2**62 for label in listed):
        raise ValueError(f"classes must be whole numbers, got {classes!r}")
    return listed


def _resizes(resize: Any) -> Sequence[Resize]:
    if isinstance(resize, Resize):
        return (resize,)
    if not isinstance(resize, Sequence) or not all(isinstance(each, Resize) for each in resize):
        raise TypeError(f"resize must be a boxops.Resize or a list of them, got {resize!r}")
    return resize
