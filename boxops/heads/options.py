"""The keywords that all heads share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypedDict

from boxops._dispatch import checks
from boxops.boxes.resize import Resize


class Options(TypedDict, total=False):
    """The keywords that all heads share.

    Attributes:
        score_threshold: Only scores above this count. The default is 0.25; None keeps all.
        iou_threshold: Of NMS. The default is 0.45; None leaves NMS out.
        class_agnostic: Let boxes of different classes suppress each other.
        multi_label: Report every class of a row that passes, not only its best.
        classes: Report only these labels. A row whose best class is another is dropped.
        max_detections: Keep at most so many for each image. By default there is no cap.
        resize: How the image was fitted to the input, or one such for each image of a batch.
            With it the result is in image pixels, and without it in the head's own units.
        clip: Whether to clip upright boxes to the image that `resize` gives.
            The default is True.
    """

    score_threshold: float | None
    iou_threshold: float | None
    class_agnostic: bool
    multi_label: bool
    classes: Sequence[int] | int | None
    max_detections: int | None
    resize: Resize | Sequence[Resize] | None
    clip: bool


class Settings:
    """`Options`, checked and with their defaults."""

    def __init__(
        self,
        score_threshold: Any = 0.25,
        iou_threshold: Any = 0.45,
        class_agnostic: bool = False,
        multi_label: bool = False,
        classes: Any = None,
        max_detections: Any = None,
        resize: Any = None,
        clip: bool = True,
    ) -> None:
        self.floor = (
            -math.inf
            if score_threshold is None
            else checks.number("score_threshold", score_threshold, 0, 1)
        )
        # No IoU is above 1, so that only ranks.
        self.threshold = (
            1.0 if iou_threshold is None else checks.number("iou_threshold", iou_threshold, 0, 1)
        )
        self.cap = (
            math.inf if max_detections is None else checks.count("max_detections", max_detections)
        )
        if isinstance(classes, set | frozenset | range):
            classes = list(classes)
        self.classes = None if classes is None else checks.numbers("classes", classes)
        if self.classes and not all(
            label % 1 == 0 and abs(label) < 2**62 for label in self.classes
        ):
            raise ValueError(f"classes must be whole numbers, got {classes!r}")
        self.class_agnostic, self.multi_label = class_agnostic, multi_label
        self.resize, self.clip = resize, clip

    def resizes(self, images: int) -> Sequence[Resize | None]:
        if self.resize is None or isinstance(self.resize, Resize):
            return [self.resize] * images
        if not isinstance(self.resize, Sequence) or not all(
            isinstance(each, Resize) for each in self.resize
        ):
            raise TypeError(
                f"resize must be a boxops.Resize or a list of them, got {self.resize!r}"
            )
        if len(self.resize) != images:
            raise ValueError(
                f"resize must have one entry for each of {images} images, got {len(self.resize)}"
            )
        return self.resize

    def require_input_size(self, size: tuple[int, int]) -> None:
        if self.resize is None:
            return
        for resize in self.resize if isinstance(self.resize, Sequence) else [self.resize]:
            if isinstance(resize, Resize) and resize.input_size != size:
                raise ValueError(
                    f"resize is for an input of {resize.input_size}, but input_size is {size}"
                )
