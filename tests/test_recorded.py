"""Real detectors' own detections, from the folder of recorded outputs that BOXOPS_DATA names."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import Resize, heads

from .test_examples import anchor_recipes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("BOXOPS_DATA" not in os.environ, reason="BOXOPS_DATA is not set"),
]


def recorded(model):
    """For each image, the model's arrays with the image's name taken off their keys."""
    arrays = dict(np.load(Path(os.environ["BOXOPS_DATA"], "detectors", f"{model}.npz")))
    images = [key.removesuffix("image_hw") for key in arrays if key.endswith("_image_hw")]
    assert images
    return [{key.removeprefix(image): array for key, array in arrays.items()} for image in images]


def test_the_manuals_anchor_recipes():
    recipes, (ssd, faces, blaze) = (
        anchor_recipes(),
        (recorded(name)[0]["anchors"] for name in ("ssd", "ultraface", "blazeface")),
    )
    centred = boxops.box_corner_to_center
    assert_allclose(
        centred(recipes["mobilenet"]), ssd[:, [1, 0, 3, 2]], atol=0.0034
    )  # stored in 8 bits
    assert_allclose(centred(recipes["ultraface"]) / [640, 480, 640, 480], faces, atol=1e-6)
    assert_allclose(recipes["blazeface"], blaze, atol=1e-6)


def test_yolox():
    for data in recorded("yolox"):
        found = heads.yolox(
            data["raw"], data["input_size"], score_threshold=0.01, iou_threshold=0.65
        )
        assert_array_equal(found.indices, data["tv_keep"])


def decoded_yolox(data, height=None):
    """As `heads.yolov5` takes it, cut to the rows of an input of this height."""
    size, raw = data["input_size"], data["raw"].reshape(-1, 85)
    maps = [np.broadcast_to(size, 2) // stride for stride in (8, 16, 32)]
    points, strides = boxops.anchor_points(maps, [8, 16, 32], offset=0)
    steps = strides[:, None]
    rows = np.hstack([points + raw[:, :2] * steps, np.exp(raw[:, 2:4]) * steps, raw[:, 4:]])
    return rows[points[:, 1] < (height or np.inf)]


@pytest.mark.parametrize("height", [384, 480, 512, 640])
def test_one_class_of_yolox_is_trained_at_any_size(height):
    data = max(recorded("yolox"), key=lambda each: each["raw"].size)
    rows, fit = decoded_yolox(data, height)[:, :6], Resize((height, 640), (height, 640), "top_left")
    for options in {}, {"resize": fit}:
        expected = heads.yolov5(rows, class_scores=True, **options)
        assert_array_equal(heads.yolov5(rows, **options).scores, expected.scores)
    if height < 512:
        with pytest.raises(ValueError, match="class_scores"):
            heads.yolov5(rows / np.float32([640] * 4 + [1, 1]))


def test_decoded_yolox_is_refused_by_its_neighbours():
    for data in recorded("yolox"):
        rows, size = decoded_yolox(data), data["input_size"]
        for output, layout in (rows.T, None), (rows, None), (rows, "channels_last"):
            with pytest.raises(ValueError, match=r"heads\.yolov5"):
                heads.yolov8(output, layout=layout)
        for classes, threshold in itertools.product((1, 2, 5, 20, 80), (0.05, 0.25, 0.5)):
            merged = rows[:, 5:].reshape(len(rows), classes, -1).sum(axis=2).clip(0, 1)
            with pytest.raises(ValueError, match=r"heads\.yolov5"):
                heads.yolov8(np.hstack([rows[:, :5], merged]).T, score_threshold=threshold)
        as_yolov8 = np.hstack([rows[:, :4], rows[:, 5:] * rows[:, 4:5]]).T
        assert len(heads.yolov8(as_yolov8, score_threshold=0.001)) > 1
        rows[:, :4] /= np.max(size)
        with pytest.raises(ValueError, match="decoded already"):
            heads.yolox(rows, size)


def test_quantised_ssd():
    for data in recorded("ssd"):
        found = heads.ssd(
            heads.Quantized(data["box_q"], *data["box_quant"]),
            heads.Quantized(data["score_q"], *data["score_quant"]),
            boxops.box_convert(data["anchors"][:, [1, 0, 3, 2]], "cxcywh", "xyxy"),
            offset_order="yx",
            score_threshold=1e-8,
            iou_threshold=0.6,
            class_agnostic=True,
            max_detections=10,
            resize=Resize(data["image_hw"], 300, "stretch"),
            clip=False,
        )
        assert_allclose(
            found.boxes,
            (data["ref_boxes"] * np.tile(data["image_hw"], 2))[:, [1, 0, 3, 2]],
            atol=0.01,
        )
        assert_allclose(found.scores, data["ref_scores"], atol=1e-6)
        assert_array_equal(found.labels, data["ref_classes"])


def test_ultraface_without_a_cap():
    for data in recorded("ultraface"):
        found = heads.ssd(
            data["loc"],
            data["logits"],
            boxops.box_center_to_corner(data["anchors"]),
            activation="softmax",
            score_threshold=0.7,
            iou_threshold=0.3,
            resize=Resize(data["image_hw"], (480, 640), "stretch"),
            clip=False,
        )
        assert_allclose(found.boxes, data["uncapped_boxes"], atol=0.01)
        assert_allclose(found.scores, data["uncapped_scores"], atol=1e-6)


def test_blazeface():
    for data in recorded("blazeface"):
        found = heads.blazeface(data["raw"], data["logits"], data["anchors"], 192)
        # The reference was padded by fractions of a pixel, which a Resize does not describe.
        start, end = data["padding"][:2], data["padding"][2:]
        for ours, name in (found.boxes, "ref_boxes"), (found.keypoints, "ref_keypoints"):
            points = (
                (ours.reshape(-1, 2) / 192 - start) / (1 - start - end) * data["image_hw"][::-1]
            )
            assert_allclose(points, data[name].reshape(-1, 2), atol=0.01)
        assert_allclose(found.scores, data["ref_scores"], atol=1e-6)
