"""The head of an ultralytics export, from what its metadata says."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from boxops._dispatch import checks
from boxops._dispatch.annotations import ArrayT
from boxops._dispatch.wrappers import unwrap

from .detr import rtdetr
from .end_to_end import end_to_end
from .levels import listed
from .options import Options, Settings
from .outputs import RawOutput, Result, shape_of
from .yolo import yolov8, yolov8_obb

_TASKS = "detect", "segment", "pose", "obb"


@dataclass(frozen=True)
class ExportedHead:
    """What `from_metadata` gives. Call it as `head(outputs, **options)`.

    Attributes:
        input_size: (height, width) of the network's input.
        resize_mode: The `mode` of `Resize` that the model expects.
        class_names: The name of each label.
        task: "detect", "segment", "pose" or "obb".
        keypoint_shape: A pose model's number of keypoints, and the length of each.
        end_to_end: Whether the model gives final rows; None if an old export does not say.
        dynamic: Whether the model also takes inputs of other sizes.
    """

    input_size: tuple[int, int]
    resize_mode: Literal["center", "stretch"]
    class_names: list[str]
    task: str
    keypoint_shape: tuple[int, ...] = ()
    end_to_end: bool | None = None
    dynamic: bool = False

    def __call__(
        self, outputs: Sequence[RawOutput[ArrayT]] | RawOutput[ArrayT], **options: Unpack[Options]
    ) -> Result[ArrayT]:
        """`Detections` from the runtime's list of outputs, or a list of them for a batch."""
        settings = Settings("from_metadata(...)", **options)
        if not self.dynamic:
            settings.input_size(self.input_size)
        given = [outputs] if hasattr(unwrap(outputs), "shape") else listed("outputs", outputs)
        given.sort(key=lambda each: len(shape_of(each)))  # runtimes differ in their order
        if len(given) != 1 + (self.task == "segment") or len(shape_of(given[0])) < 2:
            raise self._mismatch(given)
        output: Any = given[0]
        rows, width, classes = *shape_of(output)[-2:], len(self.class_names)
        if self.resize_mode == "stretch":
            return self._rtdetr(output, width, options)
        if self.task == "segment":
            further, own = [*shape_of(given[1])[-3::2]], {"prototypes": given[1]}
        else:
            further = [1 if self.task == "obb" else math.prod(self.keypoint_shape or (0,))]
            own = (
                {}
                if self.task == "obb"
                else {"keypoint_size": self.keypoint_shape[-1] if self.keypoint_shape else 0}
            )
        keywords: dict[str, Any] = {**own, **options}
        if not self.end_to_end and rows - 4 - classes in further:
            dense = yolov8_obb if self.task == "obb" else yolov8
            return dense(output, num_classes=classes, layout="channels_first", **keywords)
        if self.end_to_end is not False and width - 6 in further:
            return end_to_end(output, fmt="cxcywhr" if self.task == "obb" else "xyxy", **keywords)
        raise self._mismatch(given)

    def _rtdetr(self, output: Any, width: int, options: Options) -> Any:
        """Older exports give a score for each class, and newer ones final rows."""
        if width == 6 and (self.end_to_end or len(self.class_names) != 2):
            return end_to_end(output, fmt="cxcywh", normalized=True, **options)
        if width != 4 + len(self.class_names):
            raise self._mismatch([output])
        keywords: dict[str, Any] = {"multi_label": False, **options}
        return rtdetr(output[..., 4:], output[..., :4], activation=None, fmt="cxcywh", **keywords)

    def _mismatch(self, given: list[Any]) -> ValueError:
        return ValueError(
            f"outputs of shapes {[*map(shape_of, given)]} are not those of the {self.task} "
            f"model with {len(self.class_names)} classes that the metadata describes"
        )


def from_metadata(metadata: Mapping[str, Any]) -> ExportedHead:
    """The head of a model that ultralytics exported, whatever its family and task.

    Args:
        metadata: ONNX Runtime's `session.get_modelmeta().custom_metadata_map`, or the contents of
            `metadata.yaml`. Texts are parsed as literals, and never run.

    Returns:
        A callable `head(outputs, **options)` for the runtime's list of outputs, which also has
        `input_size`, `resize_mode` and `class_names`.

    Raises:
        ValueError: If an entry is missing or malformed, or the model finds no boxes.

    Example:
        >>> import numpy as np
        >>> from boxops import heads
        >>> metadata = {"task": "detect", "imgsz": "[640, 640]", "names": "{0: 'cat', 1: 'dog'}"}
        >>> head = heads.from_metadata(metadata)
        >>> head.input_size, head.resize_mode, head.class_names
        ((640, 640), 'center', ['cat', 'dog'])
        >>> head([np.zeros((1, 6, 8400), np.float32)])
        [Detections: 0]
    """
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a mapping, got {type(metadata).__name__}")
    if missing := [key for key in ("task", "imgsz", "names") if key not in metadata]:
        raise ValueError(f"metadata lacks {', '.join(missing)}; is it from an ultralytics export?")
    task = checks.choice("the task in metadata", metadata["task"], _TASKS)
    arguments = _literal(metadata, "args", dict) or {}
    is_final = _literal(metadata, "end2end", bool)
    keypoints = _literal(metadata, "kpt_shape", list | tuple) if task == "pose" else ()
    if task == "pose" and (not keypoints or len(keypoints) != 2):
        raise ValueError(f"the kpt_shape in metadata must be two numbers, got {keypoints!r}")
    # Old exports name their family only in their description.
    family = f"{metadata.get('head') or metadata.get('description', '')}".lower()
    family = family.partition(" trained on ")[0]  # what follows is the path of a dataset
    is_rtdetr = "rtdetr" in family.replace("-", "")
    if is_rtdetr:
        is_final = "head" in metadata
    elif arguments.get("nms"):
        is_final = True
    return ExportedHead(
        checks.pixel_size("the imgsz in metadata", _literal(metadata, "imgsz", int | list | tuple)),
        "stretch" if is_rtdetr else "center",
        _class_names(_literal(metadata, "names", dict | list)),
        task,
        tuple(checks.count("the kpt_shape in metadata", each, 1) for each in keypoints),
        is_final,
        bool(arguments.get("dynamic", True)),
    )


def _literal(metadata: Mapping[str, Any], key: str, kind: Any) -> Any:
    value = metadata.get(key)
    try:
        parsed = ast.literal_eval(value) if isinstance(value, str) else value
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        parsed = value
    if key in metadata and not isinstance(parsed, kind):
        raise ValueError(f"the {key} in metadata is no literal of the right type: {value!r:.80}")
    return parsed


def _class_names(names: Any) -> list[str]:
    by_label = {
        str(key): name
        for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }
    labels = [str(label) for label in range(len(by_label))]
    if not labels or set(labels) != set(by_label):
        raise ValueError(
            f"the names in metadata must be for the labels from 0 up, got {names!r:.80}"
        )
    return [str(by_label[label]) for label in labels]
