"""The stand-ins, and the DETR head, against the calls that they replace."""

import types
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import dropin

from . import reference, samples
from .libraries import need


@pytest.mark.parametrize("count", [0, 30, 700])
@pytest.mark.parametrize(
    "settings", [(0.3, 0.4), (0.1, 0.9, 0.97), (0.1, 0.3, 1.0, 20), (0.0, 0.8, 0.5, 25), (2.0, 0.5)]
)
def test_opencv(random, count, settings):
    cv2 = need("cv2")
    sized = boxops.box_convert(samples.boxes(random, count, float, 40) + 10, "xyxy", "xywh")
    scores, classes = random.random(count).round(2), random.integers(0, 3, count)
    for name, *given in ("NMSBoxes", sized, scores), ("NMSBoxesBatched", sized, scores, classes):
        given = [each.tolist() for each in given]
        ours, theirs = (getattr(each, name)(*given, *settings) for each in (dropin, cv2.dnn))
        assert type(ours) is type(theirs)
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.slow
def test_every_case_of_the_onnx_package():
    with warnings.catch_warnings(action="ignore"):
        cases = need("onnx.backend.test.case.node").collect_testcases("NonMaxSuppression")
    assert len(cases) >= 9
    for case in cases:
        ((given, (expected,)),) = case.data_sets
        attributes = {each.name: each.i for each in case.model.graph.node[0].attribute}
        assert_array_equal(dropin.onnx_nms(*given, **attributes), expected, case.name, strict=True)


@pytest.mark.parametrize(("cap", "floor"), [(0, None), (3, None), (2**62, 0.5), (40, 0.99)])
def test_onnx_with_images_and_classes(xp, random, cap, floor):
    boxes, scores = samples.boxes(random, 1202).reshape(2, -1, 4), random.random((2, 3, 601), "f")
    expected = [
        [image, label, box]
        for image, label in np.ndindex(2, 3)
        for box in reference.nms(boxes[image], scores[image, label], 0.4, None, floor, cap)
    ]
    assert (
        xp.call(dropin.onnx_nms, boxes[..., [2, 1, 0, 3]], scores, cap, 0.4, floor).tolist()
        == expected
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nc": 3, "conf_thres": 0.01, "multi_label": True, "max_det": 50},
        {"agnostic": True, "classes": [1, 4], "iou_thres": 0.2},
        {"max_nms": 20},
        {"end2end": True, "max_det": 2},
        {"conf_thres": 1.0},
    ],
)
def test_ultralytics(torch, random, options):
    theirs = need("ultralytics.utils.nms").non_max_suppression
    prediction = torch.from_numpy(random.random((2, 9, 400), np.float32))
    prediction[:, :4] = (prediction[:, :4] * 100 + 8).round()  # which its class shifts keep exact
    options = {"iou_thres": 0.451, **options, "return_idxs": True}
    results = (
        dropin.non_max_suppression((prediction, None), **options),
        theirs(prediction.clone(), **options),
    )
    for ours, expected in zip(results[0][0], results[1][0], strict=True):
        torch.testing.assert_close(ours, expected)
    assert [each.tolist() for each in results[0][1]] == [
        each.view(-1).tolist() for each in results[1][1]
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_detr_equals_transformers(torch, random):
    logits, boxes = (
        torch.from_numpy(random.normal(0, 3, (2, 100, 12)).astype("f")),
        torch.rand(2, 100, 4, generator=torch.manual_seed(0)),
    )
    sizes, outputs = (
        [(480, 640), (333, 500)],
        types.SimpleNamespace(logits=logits, pred_boxes=boxes),
    )
    theirs = (
        need("transformers").DetrImageProcessor().post_process_object_detection(outputs, 0.5, sizes)
    )
    resizes = [boxops.Resize(size, 800, "stretch") for size in sizes]
    results = boxops.heads.detr(logits, boxes, score_threshold=0.5, resize=resizes, clip=False)
    for found, expected in zip(results, theirs, strict=True):
        by_row = found[found.indices.argsort()]
        for name in "boxes", "scores", "labels":
            assert_allclose(getattr(by_row, name), expected[name], atol=1e-3)
