"""How much boxes overlap.

Every measure takes `(..., N, 4)` and `(..., M, 4)` and gives `(..., N, M)`, where the leading axes
broadcast. With `aligned=True` it pairs the boxes row by row: `(..., 4)` twice gives `(...)`.
`fmt` is any format of `box_convert`; only `box_iou` and `box_ioa` take the rotated ones.
"""

from . import _checks
from ._arrays import BOX_SETS, BOXES, Array, ArrayLike, Door
from ._formulas.formats import FORMATS
from ._formulas.outlines import ROTATED_MEASURES
from .formats import for_backend

_NAMES = "boxes1", "boxes2"
_ALL_PAIRS = Door(dict.fromkeys(_NAMES, BOX_SETS)).by_format()
_ALIGNED = Door(dict.fromkeys(_NAMES, BOXES)).by_format()
_SPARSE_ADVICE = "overlapping_pairs lists only the pairs that overlap"


def box_iou(
    boxes1: ArrayLike, boxes2: ArrayLike, fmt: str = "xyxy", *, aligned: bool = False
) -> Array:
    """Intersection over union, in [0, 1]. A flat or inverted box has IoU 0 with everything.

    `(..., N, 4)` and `(..., M, 4)` give `(..., N, M)`. With `aligned`, boxes pair up row by row.
    `fmt` is any format of `box_convert`. Rotated boxes are clipped exactly, as polygons.
    """
    return _measure("iou", boxes1, boxes2, fmt, aligned, 0.0)


def box_ioa(
    boxes1: ArrayLike, boxes2: ArrayLike, fmt: str = "xyxy", *, aligned: bool = False
) -> Array:
    """Intersection over the area of the second box, or 0 if that is empty. Shapes as `box_iou`."""
    return _measure("ioa", boxes1, boxes2, fmt, aligned, 0.0)


def generalized_box_iou(
    boxes1: ArrayLike, boxes2: ArrayLike, *, fmt: str = "xyxy", aligned: bool = False
) -> Array:
    """IoU less the share of the pair's hull that neither box covers. Shapes as `box_iou`."""
    return _measure("giou", boxes1, boxes2, fmt, aligned, 0.0)


def distance_box_iou(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    eps: float = 0.0,
    *,
    fmt: str = "xyxy",
    aligned: bool = False,
) -> Array:
    """IoU less (distance of the centres)² / ((diagonal of the hull)² + eps). Shapes as `box_iou`.

    No `eps` is needed for safety, and one above 0 makes the result depend on scale.
    """
    return _measure("diou", boxes1, boxes2, fmt, aligned, _checks.number("eps", eps, 0))


def complete_box_iou(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    eps: float = 0.0,
    *,
    fmt: str = "xyxy",
    aligned: bool = False,
) -> Array:
    """Distance IoU less a penalty for unlike aspect ratios. Shapes as `box_iou`.

    The penalty is a·v, with v = (4 / π²)(difference of atan(w / h))² and
    a = v / (1 - IoU + v + eps). As in torchvision, gradients treat the weight a as a constant.
    """
    return _measure("ciou", boxes1, boxes2, fmt, aligned, _checks.number("eps", eps, 0))


def _measure(
    name: str, boxes1: ArrayLike, boxes2: ArrayLike, fmt: str, aligned: bool, eps: float
) -> Array:
    if fmt != "xyxy":
        _checks.choice("fmt", fmt, _checks.ROW_LENGTHS if name in ROTATED_MEASURES else FORMATS)
    route, (first, second) = (_ALIGNED if aligned else _ALL_PAIRS)[fmt].enter(boxes1, boxes2)
    if aligned:
        shape = _checks.leading_shape(_NAMES, first, second, 1)
    elif first.ndim == second.ndim == 2:
        shape = first.shape[0], second.shape[0]
    else:
        shape = *_checks.leading_shape(_NAMES, first, second, 2), first.shape[-2], second.shape[-2]
    if not route.is_lazy:
        _checks.result_shape(shape, _SPARSE_ADVICE)
    if fmt != "xyxy":
        (first, _), (second, fmt) = for_backend(route, first, fmt), for_backend(route, second, fmt)
    if fmt != "xyxy":
        with route.scope():
            result = route.backend.rotated_overlap(name, fmt, first, second, aligned, shape)
    elif aligned:
        result = route.backend.map_boxes(f"aligned_{name}", (first, second), (eps,), shape)
    else:
        result = route.backend.pairwise(name, first, second, eps, shape)
    return route.restore(result)
