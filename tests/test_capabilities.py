"""Each function does what its row of the capability table says."""

import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import boxops
from boxops._dispatch.capabilities import BY_FUNCTION, UPRIGHT

from . import calls
from .calls import BOXES, LABELS, OTHERS, parts

DOCS = Path(__file__).parents[1] / "docs"
WITH_FMT = [
    f
    for f in calls.ALL
    if "fmt" in calls.names(f)
    and BY_FUNCTION[f.__name__].formats
    and f.__name__ not in ("box_hull", "to_input")
]
GIVE_BOXES = {  # and which part of the result they are
    "clip_boxes_to_image": 0,
    "to_image": 0,
    "transform_boxes": 0,
    "normalize_boxes": 0,
    "denormalize_boxes": 0,
    "decode_boxes": 0,
    "decode_distances": 0,
    "match_targets": 1,
    "weighted_nms": 1,
    "weighted_boxes_fusion": 0,
}


def test_the_table_has_every_function_and_no_other():
    assert set(BY_FUNCTION) == {function.__name__ for function in calls.computing_functions()}


def test_the_manuals_page_is_up_to_date():
    page = runpy.run_path(str(DOCS / "capabilities.py"))["page"]()
    assert (DOCS / "capabilities.md").read_text("utf-8") == page, "run docs/capabilities.py"


@pytest.mark.parametrize("function", calls.ALL)
def test_formats_are_listed_where_a_function_takes_one(function):
    takes_one = bool({"fmt", "in_fmt"} & set(inspect.signature(function).parameters))
    if ".heads." not in function.__module__:  # where `fmt` says how the model writes its boxes
        assert bool(BY_FUNCTION[function.__name__].formats) == takes_one


@pytest.mark.parametrize("function", calls.ALL)
def test_gradients_flow_where_the_table_says(torch, function):
    given = calls.arguments(function, lambda array: torch.tensor(array, requires_grad=True))
    has_gradient = any(part.requires_grad for part in parts(function(*given)))
    assert has_gradient == BY_FUNCTION[function.__name__].gradient


def in_format(array, fmt):
    """The sample's boxes in a format, and anything else as it is."""
    if not any(np.shares_memory(array, each) for each in (BOXES, OTHERS, LABELS)):
        return array
    return np.concatenate([array[..., :-4], boxops.box_convert(array[..., -4:], "xyxy", fmt)], -1)


@pytest.mark.parametrize("function", WITH_FMT)
@pytest.mark.parametrize("fmt", UPRIGHT[1:])
def test_another_format_gives_the_same_answer(xp, function, fmt):
    given = calls.arguments(function, lambda array: in_format(array, fmt))
    result = parts(xp.call(lambda *a: calls.flat(function(*a, fmt=fmt)), *given))
    for place, (ours, expected) in enumerate(
        zip(result, parts(function(*calls.ALL[function])), strict=True)
    ):
        if GIVE_BOXES.get(function.__name__) == place:
            expected = boxops.box_convert(expected, "xyxy", fmt)
        assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.parametrize("function", WITH_FMT)
def test_a_format_that_a_function_lacks_is_refused(function):
    fmt = "xywhr" if BY_FUNCTION[function.__name__].formats == UPRIGHT else "ltrb"
    with pytest.raises(ValueError, match=f"fmt must be one of xyxy.*'{fmt}'"):
        function(*calls.ALL[function], fmt=fmt)


@pytest.mark.parametrize("fmt", UPRIGHT)
@pytest.mark.parametrize("filling", [0, -1])
def test_padding_of_bare_boxes_in_any_format(fmt, filling):
    box = boxops.box_convert([5.0, 5, 10, 10], "xyxy", fmt)  # as xywh, that is (5, 5, 5, 5)
    batch = np.array([[[filling] * 4, box]])
    assert boxops.match_max_iou(batch, [box], 0, 0, fmt=fmt).objects.tolist() == [[1]]
    assert boxops.anchor_coverage(batch, [box], fmt=fmt).best_iou.tolist() == [1]


def test_sizes_far_from_the_origin_decide_what_is_small():
    boxes = np.float32([[1e7, 1e7, 0.3, 0.3], [1e7, 1e7, 0.2, 0.3]])
    assert boxops.remove_small_boxes(boxes, 0.25, fmt="xywh").tolist() == [0]


def test_matrix_nms_stops_at_max_output():
    everything, some = (boxops.matrix_nms(BOXES, calls.SCORES, max_output=n) for n in (None, 3))
    assert [part.tolist() for part in some] == [part[:3].tolist() for part in everything]
