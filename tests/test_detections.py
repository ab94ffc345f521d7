"""`Detections` and `Resize`."""

import json
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from boxops import Detections, Resize, box_convert, box_hull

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
@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("count", [0, 3])
def test_to_supervision_and_back(xp, random, rotated, count):
    need("supervision")
    boxes = np.c_[FIELDS[0], np.float32([90, 0, 30])] if rotated else FIELDS[0]
    masks = random.random((3, 9, 12)) < 0.2
    found = Detections(*map(xp.asarray, (boxes, *FIELDS[1:])), masks=masks)[:count]
    theirs = found.to_supervision(["cat", "ant", "dog"])
    assert theirs.data["class_name"].tolist() == ["dog", "cat", "dog"][:count]
    assert_allclose(theirs.xyxy, box_hull(boxes, found.fmt)[:count])
    back = Detections.from_supervision(theirs)
    assert_allclose(back.boxes, box_convert(boxes, found.fmt, back.fmt)[:count], atol=1e-6)
    for name, expected in zip(
        ("scores", "labels", "indices", "keypoints"), FIELDS[1:], strict=True
    ):
        assert_array_equal(getattr(back, name), expected[:count], strict=True)
    assert_array_equal(np.asarray(back.masks), masks[:count])


def test_lists_become_arrays_of_the_other_fields_library(xp):
    found = Detections(xp.asarray(FIELDS[0]), [0.75, 0.5, 0.25], [2.0, 0, 2])
    assert xp.checked(found.labels).dtype == np.int64
    assert xp.checked(found[found.scores > 0.3].labels).tolist() == [2, 0]
    assert Detections([], [], []).boxes.shape == (0, 4)
    with pytest.raises(ValueError, match="scores must have one entry for each of 3"):
        Detections(xp.asarray(FIELDS[0]), [0.5], [0, 0, 0])


def test_concat(xp, random):
    masks = random.random((3, 5, 4)) < 0.5
    found = Detections(*map(xp.asarray, FIELDS), masks=masks)
    both = Detections.concat([found[2], Detections([], [], []), found[:2]])
    assert xp.checked(both.indices).tolist() == [5, 7, 3]
    assert_array_equal(xp.checked(both.boxes), FIELDS[0][[2, 0, 1]], strict=True)
    assert_array_equal(np.asarray(both.masks), masks[[2, 0, 1]])
    assert len(Detections.concat([])) == 0
    with pytest.raises(TypeError, match=r"parts\[1\].keypoints"):
        Detections.concat([found, Detections(*map(xp.asarray, FIELDS[:3]), masks=masks)])
    with pytest.raises(ValueError, match=r"parts\[1\] has no masks"):
        Detections.concat([found, Detections(*map(xp.asarray, FIELDS))])


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_without_an_entry_is_refused(label):
    found, axes = Detections([[0, 0, 1, 1]], [1], [label]), types.SimpleNamespace()
    with pytest.raises(ValueError, match=f"category_ids has no entry for the label {label}"):
        found.to_coco(1, [1, 5, 9])
    with pytest.raises(ValueError, match="class_names has no entry"):
        found.draw(axes, ["a", "b", "c"])
    assert found.to_coco(1, {label: 7})[0]["category_id"] == 7


def test_one_name_and_float_labels_are_drawn():
    axes, found = (
        need("matplotlib.figure").Figure().subplots(),
        Detections(*FIELDS[:2], np.zeros(3)),
    )
    found[0].draw(axes, "person")
    found[1].draw(axes)
    assert [text.get_text() for text in axes.texts] == ["person 0.75", "0 0.50"]
    assert type(found.to_coco(1)[0]["category_id"]) is int


@pytest.mark.slow
@pytest.mark.parametrize("size", [(720, 1280), (333, 500), (1001, 17), (64, 96), (31, 47)])
@pytest.mark.parametrize("mode", ["center", "top_left", "stretch"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_apply_gives_ultralytics_pixels(random, size, mode, channels):
    image = random.integers(0, 256, (*size, channels), np.uint8)
    letterbox = need("ultralytics.data.augment").LetterBox(
        (64, 96), center=mode == "center", scale_fill=mode == "stretch"
    )
    ours = Resize(size, (64, 96), mode).apply(image[::-1].copy()[::-1])
    assert_array_equal(ours, letterbox(image=image), strict=True)


def test_apply_refuses_another_image():
    need("cv2")
    with pytest.raises(ValueError, match=r"image must have shape \(9, 12\).*\(3, 9, 12\)"):
        Resize((9, 12), 8, "center").apply(np.zeros((3, 9, 12), np.uint8))


def test_a_pipelines_own_rounding():
    resize = Resize((427, 640), 416, "top_left", resized_size=(277, 416))
    assert Resize((427, 640), 416, "top_left").resized_size == (278, 416)
    assert resize.padding == (0, 0, 0, 139)
    assert_allclose(resize.to_image([416, 277]), [640, 427])
    with pytest.raises(ValueError, match="resized_size"):
        Resize((427, 640), 416, "top_left", resized_size=(427, 640))


@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
def test_five_columns_need_their_format(xp, fmt):
    resize = Resize((720, 1280), 640, "center")
    for direction in resize.to_input, resize.to_image:
        with pytest.raises(ValueError, match='fmt="cxcywhr"'):
            xp.call(direction, np.array([[3.0, 10, 20, 110, 220]]))
    given, expected = (
        box_convert(box, "cxcywhr", fmt) for box in ([100, 60, 40, 20, 30], [50, 170, 20, 10, 30])
    )
    assert_allclose(xp.call(resize.to_input, given, fmt), expected)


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
