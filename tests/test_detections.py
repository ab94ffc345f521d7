"""`Detections` and `Resize`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from boxops import Detections, Resize

from .libraries import need

FIELDS = (
    np.float32([[0, 0, 4, 2], [1, 1, 9, 9], [5, 5, 6, 7]]),
    np.float32([0.75, 0.5, 0.25]),
    np.array([2, 0, 2]),
    np.array([7, 3, 5]),
    np.ones((3, 2, 2), np.float32),
)


def test_indexing(xp):
    found = Detections(*map(xp.asarray, FIELDS))
    keys = found.scores > 0.3, slice(None, None, -2), [2, 2], -1, [], xp.asarray(np.array([1]))
    assert [xp.checked(found[key].indices).tolist() for key in keys] == [
        [7, 3],
        [5, 7],
        [5, 5],
        [5],
        [],
        [3],
    ]
    assert len(found[xp.asarray(np.array(1))]) == 1
    assert [len(one) for one in found] == [1, 1, 1]
    assert (found[:2].keypoints.shape, found[:2].extras) == ((2, 2, 2), None)
    assert repr(found[:1]) == "Detections: 1\n  label 2   score 0.750  box (0, 0, 4, 2)"


def test_coco_records_load_in_pycocotools(xp):
    records = Detections(*map(xp.asarray, FIELDS)).to_coco(np.int64(42), np.array([1, 5, 9]))
    assert records[1] == {
        "image_id": 42,
        "category_id": 1,
        "bbox": [1, 1, 8, 8],
        "score": 0.5,
        "keypoints": [1] * 6,
    }
    truth = need("pycocotools.coco").COCO()
    truth.dataset = {"info": {}, "images": [{"id": 42}], "categories": [{"id": 1}, {"id": 9}]}
    truth.createIndex()
    loaded = truth.loadRes(json.loads(json.dumps(records)))
    assert [note["area"] for note in loaded.anns.values()] == [8, 64, 2]


def test_drawing():
    axes = need("matplotlib.figure").Figure().subplots()
    Detections(*FIELDS).draw(axes, {0: "$5 $", 2: "dog"})
    Detections(*FIELDS)[:0].draw(axes)
    assert [text.get_text() for text in axes.texts] == ["dog 0.75", "$5 $ 0.50", "dog 0.25"]
    assert len(axes.patches) == len(axes.lines) == 3


@pytest.mark.filterwarnings("ignore")
def test_the_line_for_supervision():
    sv, found = need("supervision"), Detections(*FIELDS)
    assert sv.Detections(
        found.boxes, confidence=found.scores, class_id=found.labels
    ).area.tolist() == [8, 64, 2]


@pytest.mark.parametrize(
    ("mode", "resized", "padding"),
    [
        ("stretch", (64, 64), (0, 0, 0, 0)),
        ("top_left", (21, 64), (0, 0, 0, 43)),
        ("center", (21, 64), (0, 21, 0, 22)),
    ],
)
def test_the_fit(xp, mode, resized, padding):
    resize = Resize((100, 300), 64, mode)
    assert (resize.resized_size, resize.padding) == (resized, padding)
    points = xp.call(resize.to_input, np.array([[300.0, 100, 0.9]]))
    assert_allclose(points, [[64, 64 - padding[3], 0.9]])


sizes = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


@given(sizes, sizes, st.sampled_from(["stretch", "top_left", "center"]))
def test_the_images_edges_meet_the_padding_and_come_back(image, network, mode):
    resize, whole = Resize(image, network, mode), [0, 0, image[1], image[0]]
    left, top, right, bottom = resize.padding
    assert min(resize.padding) >= 0
    assert_allclose(resize.to_input(whole), [left, top, network[1] - right, network[0] - bottom])
    assert_allclose(resize.to_image(resize.to_input(whole)), whole, atol=1e-6)


def test_a_resize_needs_its_mode_and_two_sides():
    with pytest.raises(TypeError, match="mode"):
        Resize((9, 9), 9)
    with pytest.raises(ValueError, match=r"image_size.*\(9, 9, 3\)"):
        Resize((9, 9, 3), 9, "center")
