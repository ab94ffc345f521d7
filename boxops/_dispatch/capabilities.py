"""What each public function takes and where it runs. Routing, the manual and the tests read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from boxops._formulas.formats import FORMATS
from boxops._formulas.rotation import ROTATED_FORMATS

UPRIGHT, ANY_FORMAT = tuple(FORMATS), (*FORMATS, *ROTATED_FORMATS)
WITHOUT_ANGLES = (*UPRIGHT, "xyxyxyxy")


@dataclass(frozen=True, eq=False)
class Capability:
    needs_values: bool  # a selection function, which branches on values; the others are geometry
    cuda: bool = True  # has CUDA kernels, for upright boxes
    formats: tuple[str, ...] = ()  # of `fmt`
    batch: bool = False
    gradient: bool = False
    lazy: bool = False  # has a task graph for Dask arrays
    # What a selection function's result has a row for. With that known, it can stand in a graph.
    rows: Literal["anchors", "kept", None] = None
    traced: bool = False  # by JAX, as array operations; results by anchor may instead call back
    # For Dask: the arguments with an entry for each image of a batch, and their number of axes.
    image_axes: Mapping[str, int] = field(default_factory=dict)


def _by_image(base: Capability, **image_axes: int) -> Capability:
    return replace(base, batch=True, image_axes=image_axes)


def _head(**image_axes: int) -> Capability:
    return _by_image(_SELECTION, resize=1, **image_axes)


_GEOMETRY = Capability(needs_values=False, batch=True, gradient=True, lazy=True)
_GENERATOR = replace(_GEOMETRY, batch=False, gradient=False)
_SELECTION, _ON_HOST = Capability(needs_values=True), Capability(needs_values=True, cuda=False)
_UPRIGHT_SELECTION = replace(_SELECTION, formats=UPRIGHT)
_UPRIGHT_ON_HOST = replace(_ON_HOST, formats=UPRIGHT)

# fmt: off
_ROWS = {
    "box_area box_convert box_iou box_ioa Resize.to_input Resize.to_image transform_boxes":
        replace(_GEOMETRY, formats=ANY_FORMAT),
    "normalize_boxes denormalize_boxes": replace(_GEOMETRY, formats=WITHOUT_ANGLES),
    "box_hull": replace(_GEOMETRY, formats=ANY_FORMAT, cuda=False),
    "generalized_box_iou distance_box_iou complete_box_iou generalized_box_iou_loss "
    "distance_box_iou_loss complete_box_iou_loss clip_boxes_to_image encode_boxes decode_boxes "
    "encode_distances decode_distances": replace(_GEOMETRY, formats=UPRIGHT),
    "box_corner_to_center box_center_to_corner offset_boxes offset_inverse": _GEOMETRY,
    "dfl_targets dfl_decode": replace(_GEOMETRY, cuda=False),
    "masks_to_boxes": replace(_GENERATOR, cuda=False),
    "multibox_prior grid_anchors ssd_anchors anchor_points tile_grid": _GENERATOR,
    "nms batched_nms": replace(_SELECTION, formats=ANY_FORMAT, lazy=True),
    "assign_anchor_to_bbox": replace(_SELECTION, formats=ANY_FORMAT),
    "remove_small_boxes": _UPRIGHT_SELECTION,
    "multibox_target": _by_image(_UPRIGHT_SELECTION, labels=3),
    "multibox_detection": _by_image(_SELECTION, cls_probs=3, offset_preds=2),
    "match_max_iou": _by_image(_UPRIGHT_SELECTION, ground_truth=3, crowd=3),
    "match_atss match_fcos": _by_image(_UPRIGHT_ON_HOST, ground_truth=3, crowd=3),
    "match_simota match_task_aligned":
        _by_image(_UPRIGHT_SELECTION, labels=3, pred_boxes=3, pred_scores=3),
    "match_hungarian": _by_image(_UPRIGHT_ON_HOST, labels=3, pred_boxes=3, pred_scores=3),
    "match_targets": _by_image(_UPRIGHT_SELECTION, match=2, labels=3),
    "hard_negatives": _by_image(_SELECTION, match=2, losses=2),
    "sample_balanced heads.select dropin.non_max_suppression": replace(_SELECTION, batch=True),
    "soft_nms matrix_nms weighted_nms weighted_boxes_fusion": _UPRIGHT_ON_HOST,
    "anchor_coverage": replace(_UPRIGHT_ON_HOST, batch=True),
    "overlapping_pairs match_boxes": replace(_ON_HOST, formats=ANY_FORMAT),
    "kmeans_anchors merge_tiles dropin.NMSBoxes dropin.NMSBoxesBatched": _ON_HOST,
    "evaluate": replace(_ON_HOST, formats=ANY_FORMAT, batch=True),
    "dropin.onnx_nms": replace(_ON_HOST, batch=True),
    "dropin.TaskAlignedAssigner": replace(_SELECTION, batch=True),
    "heads.yolox heads.yolov8_obb": _head(output=3),
    "heads.yolov5 heads.yolov8 heads.end_to_end": _head(output=3, prototypes=4),
    "heads.yolov5_levels heads.yolov8_levels heads.scrfd heads.yunet":
        replace(_SELECTION, batch=True),
    "heads.retinanet": _head(offsets=3, logits=3),
    "heads.torchvision_fcos": _head(distances=3, logits=3, centerness=2),
    "heads.ssd": _head(offsets=3, scores=3, landmarks=3),
    "heads.blazeface": _head(output=3, logits=2),
    "heads.fcos": _head(distances=3, scores=3, centerness=2, keypoints=3),
    "heads.detr heads.rtdetr": _head(logits=3, boxes=3),
}
# fmt: on
CAPABILITIES = {name: row for names, row in _ROWS.items() for name in names.split()}
_HEADS = " ".join(name for name in CAPABILITIES if "heads." in name and name != "heads.select")
_IN_GRAPHS: dict[str, dict[str, Any]] = {
    f"nms batched_nms {_HEADS}": {"rows": "kept", "traced": True},
    "soft_nms matrix_nms weighted_nms weighted_boxes_fusion remove_small_boxes overlapping_pairs "
    "match_boxes": {"rows": "kept"},
    "assign_anchor_to_bbox multibox_target multibox_detection match_targets": {
        "rows": "anchors",
        "traced": True,
    },
    "match_max_iou match_atss match_simota match_task_aligned match_hungarian hard_negatives "
    "match_fcos sample_balanced": {"rows": "anchors"},
}
CAPABILITIES |= {
    name: replace(CAPABILITIES[name], **facts)
    for names, facts in _IN_GRAPHS.items()
    for name in names.split()
}
BY_FUNCTION = {name.rpartition(".")[2]: row for name, row in CAPABILITIES.items()}
