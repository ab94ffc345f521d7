"""A head given the output of a neighbouring model, or in other units, is right or refuses."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import boxops
from boxops import Resize, heads

FIT = Resize((720, 1280), 640, "center")
FINAL_ROW = [100, 200, 300, 400, 0.9, 1]


def final_rows(*rows, count=300):
    table = np.zeros((count, len(rows[0]) if rows else 6), np.float32)
    table[: len(rows)] = np.reshape(rows, (-1, table.shape[1]))
    return table


def dense(random, size=(640, 640), classes=80, keypoints=()):
    """Like a real YOLOv8's: each cell has a box around itself, and few have a score."""
    maps = [(size[0] // stride, size[1] // stride) for stride in (8, 16, 32)]
    points, strides = boxops.anchor_points(maps, [8, 16, 32])
    scores = 10 ** random.uniform(-7, -4, (len(points), classes))
    scores[len(points) // 3, -1] = 0.9
    sizes = strides[:, None] * random.uniform(2, 6, points.shape)
    marks = [
        points + random.normal(0, 4, points.shape) if n == 2 else random.random((len(points), 1))
        for n in keypoints
    ]
    return np.hstack([points, sizes, scores, *marks]).astype("f").T.copy()


def in_fractions(output):
    return np.vstack([output[:4] / 640, output[4:]])


def queries(random, count=300):
    return random.uniform([0.1, 0.1, 0.02, 0.02], [0.9, 0.9, 0.3, 0.3], (count, 4)).astype("f")


@pytest.mark.parametrize("objects", [0, 3, 200])
@pytest.mark.parametrize("classes", [2, 80])
def test_detr_refuses_sigmoid_logits(xp, random, objects, classes):
    logits = np.tile(np.linspace(-8, -9, classes, dtype="f"), (300, 1))
    logits[:objects, 0] = 2
    given = xp.asarray(logits), xp.asarray(queries(random))
    with pytest.raises(ValueError, match=r"heads\.rtdetr"):
        heads.detr(*given)
    assert len(heads.rtdetr(*given)) == objects
    assert len(heads.detr(*given, activation="sigmoid")) == objects
    assert len(heads.detr(*given, activation="softmax")) >= objects


def test_rtdetr_refuses_softmax_logits_and_both_refuse_probabilities(random):
    logits, boxes = random.normal(-10, 2, (100, 92)), queries(random, 100)
    logits[:, -1], logits[7, 3] = 6, 12
    shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    for each in logits, np.log(shares):
        assert heads.detr(each, boxes).labels.tolist() == [3]
    with pytest.raises(ValueError, match=r"heads\.detr"):
        heads.rtdetr(logits, boxes)
    for head in heads.detr, heads.rtdetr:
        with pytest.raises(ValueError, match="activation=None"):
            head(shares, boxes)


def test_boxes_of_queries_are_judged_when_none_passes(random):
    logits, boxes = np.full((300, 3), -9.0), queries(random)
    corners = boxops.box_convert(boxes, "cxcywh", "xyxy")
    with pytest.raises(ValueError, match="pixels"):
        heads.rtdetr(logits, boxes * 640)
    with pytest.raises(ValueError, match='fmt="xyxy"'):
        heads.rtdetr(logits, corners)
    logits[5, 0] = 1
    assert_allclose(heads.rtdetr(logits, corners, fmt="xyxy").boxes, corners[5:6])


@pytest.mark.parametrize("head", [heads.yolov5, heads.yolov8, heads.yolov8_obb])
@pytest.mark.parametrize(
    "options", [{}, {"num_classes": 1}, {"resize": FIT}, {"normalized": False}]
)
@pytest.mark.parametrize(
    "rows",
    [
        final_rows(FINAL_ROW),
        final_rows(FINAL_ROW, count=3000),
        final_rows(),
        final_rows([100, 200, 300, 400, 0.9, 0] + [0.5] * 32),
        final_rows([300, 200, 50, 20, 0.9, 0, 0.3]),
        final_rows([0.5, 0.5, 0.1, 0.1, 0.9, 17]),
        final_rows([1, 2, 3, 4, 0.1, 0], FINAL_ROW),
    ],
    ids=["one", "many rows", "blank", "masks", "obb", "rtdetr", "unranked"],
)
def test_dense_heads_refuse_final_rows(head, options, rows):
    for output in rows, rows[None]:
        with pytest.raises(ValueError, match=r"heads\.end_to_end"):
            head(output, **options)


def test_a_layout_lets_in_what_only_looks_final():
    with pytest.raises(ValueError, match=r"heads\.end_to_end"):
        heads.yolov5([FINAL_ROW])
    assert heads.yolov5([FINAL_ROW], layout="channels_last").boxes.tolist() == [[-50, 0, 250, 400]]


def test_end_to_end_refuses_dense_heads(random):
    output = dense(random)
    with_objectness = np.insert(output.T, 4, 0.5, axis=1)
    for each in output, in_fractions(output), output.T, with_objectness, with_objectness[:, :6]:
        with pytest.raises(ValueError, match=r"heads\.yolov8"):
            heads.end_to_end(each)


def test_the_format_of_final_rows(random):
    boxes = queries(random)
    corners, tail = boxops.box_convert(boxes, "cxcywh", "xyxy"), np.tile([0.9, 3], (300, 1))
    fit = Resize((100, 200), 640, "stretch")
    for given in boxes, corners, corners * 640:
        found = heads.end_to_end(np.c_[given, tail], resize=fit, clip=False)
        assert_allclose(found.boxes, corners * [200, 100, 200, 100], atol=1e-3)
    for unclear in np.c_[boxes * 640, tail], [[0.2, 0.2, 0.3, 0.3, 0.9, 0]]:
        with pytest.raises(ValueError, match="fmt="):
            heads.end_to_end(unclear)
        assert len(heads.end_to_end(unclear, fmt="cxcywh")) == len(unclear)


def test_rows_must_fit_the_input_of_resize(random):
    output, right = dense(random, (384, 640)), Resize((720, 1280), (384, 640), "center")
    thrice = np.insert(output.T, 4, 1, axis=1).repeat(3, axis=0)
    rotated = np.vstack([output, output[:1] * 0])
    for head, each in (heads.yolov8, output), (heads.yolov5, thrice), (heads.yolov8_obb, rotated):
        assert len(head(each, resize=right)) == 1
        with pytest.raises(
            ValueError, match=r"rows of output do not fit the input of \(640, 640\)"
        ):
            head(each, resize=FIT)
        with pytest.raises(ValueError, match=r"\(height, width\)"):
            head(each, resize=Resize((720, 1280), (640, 384), "center"))
        assert len(head(each, resize=FIT, strides=(), clip=False)) == 1
    assert len(heads.yolov8(np.zeros((84, 8500), "f"), resize=FIT)) == 0  # four levels


@pytest.mark.parametrize("size", [96, 128, 640])
@pytest.mark.parametrize("num_classes", [None, 80])
def test_a_transposed_output_in_fractions(random, size, num_classes):
    output = dense(random, (size, size))
    output[:4] /= size
    with pytest.raises(ValueError, match="transposed"):
        heads.yolov8(output.T, num_classes=num_classes)
    with pytest.raises(ValueError, match="transposed"):
        heads.yolov5(np.insert(output, 4, 0.5, axis=0), num_classes=num_classes)
    assert heads.yolov8(output.T, layout="channels_last").labels.tolist() == [79]


@pytest.mark.parametrize("threshold", [0.01, 0.25, 0.5, 0.85])
def test_other_columns_are_not_classes_at_any_threshold(xp, random, threshold):
    output = dense(random)
    output[5], output[6:] = random.uniform(0.3, 0.5, 8400), 0.01  # as beside an objectness
    output[5, 100] = 0.9
    with pytest.raises(ValueError, match=r"heads\.yolov5"):
        heads.yolov8(xp.asarray(output), score_threshold=threshold)
    assert len(heads.yolov8(xp.asarray(output), score_threshold=threshold, num_classes=80))


def test_a_faint_slope_in_a_class_is_no_keypoint(random):
    output = dense(random, classes=3)
    output[5], output[6, -1] = 1e-5 * (1 + output[0] / 640), 0.9
    assert len(heads.yolov8(output)) == 2


def test_yolov5_refuses_its_neighbours(random):
    with pytest.raises(ValueError, match=r"heads\.yolov8"):
        heads.yolov5(dense(random).T)
    with pytest.raises(ValueError, match=r"heads\.yolox"):
        heads.yolov5(np.c_[random.normal(0.5, 1, (8400, 4)), random.random((8400, 81))])


@pytest.mark.parametrize("normalized", [None, True])
@pytest.mark.parametrize("keypoint_unit", [1, 640])
def test_keypoints_have_units_of_their_own(xp, normalized, keypoint_unit):
    output = np.zeros((56, 8400), np.float32)
    output[:8, 7] = 0.5, 0.5, 0.1, 0.1, 0.9, 320 / keypoint_unit, 300 / keypoint_unit, 0.8
    final = final_rows([0.45, 0.45, 0.55, 0.55, 0.9, 0, *output[5:, 7]])
    for found in (
        heads.yolov8(xp.asarray(output), num_classes=1, resize=FIT, normalized=normalized),
        heads.end_to_end(xp.asarray(final), resize=FIT, normalized=normalized),
    ):
        assert_allclose(xp.checked(found.keypoints)[0, 0], [640, 320, 0.8], 1e-6)
        assert_allclose(xp.checked(found.boxes), [[576, 296, 704, 424]], 1e-6)


@pytest.mark.parametrize(
    ("parts", "shape"),
    [([2] * 6, (6, 2)), ([2, 1] * 4, (4, 3)), ([2] * 17, (17, 2)), ([2, 1] * 17, (17, 3))],
)
@pytest.mark.parametrize("threshold", [0.25, 0.95])
def test_the_length_of_a_keypoint_is_told_from_all_rows(random, parts, shape, threshold):
    output = dense(random, classes=1, keypoints=parts)
    found = heads.yolov8(output, num_classes=1, score_threshold=threshold)
    assert found.keypoints.shape == (threshold < 0.9, *shape)


def test_keypoints_in_fractions_are_no_classes_and_their_length_may_be_unclear(random):
    output = dense(random, classes=1, keypoints=[2] * 6)
    output[:4], output[5:] = output[:4] / 640, output[5:].clip(0, 640) / 640
    with pytest.raises(ValueError, match="num_classes"):
        heads.yolov8(output)
    with pytest.raises(ValueError, match="keypoint_size"):
        heads.yolov8(output, num_classes=1)
    assert heads.yolov8(output, num_classes=1, keypoint_size=2).keypoints.shape == (1, 6, 2)


def test_one_class_is_scored_by_objectness_unless_its_column_is_trained(random):
    output = np.zeros((25200, 6), np.float32)
    output[:, 5], output[5, :5], output[9, :5] = 0.5, (50, 50, 9, 9, 0.9), (90, 90, 9, 9, 0.45)
    assert_allclose(heads.yolov5(output).scores, [0.9, 0.45])
    assert_allclose(heads.yolov5(output, class_scores=True).scores, [0.45])
    yolov6 = np.insert(dense(random, (384, 640), 1).T, 4, 1, axis=1)
    assert_allclose(heads.yolov5(yolov6).scores, [0.9])
    yolox = np.c_[dense(random)[:4].T, np.zeros(8400), random.uniform(0.2, 0.9, 8400)]
    yolox[3, 4:] = 0.9, 0.5
    assert_allclose(heads.yolov5(yolox).scores, [0.45])


@pytest.mark.parametrize("row", [None, 0, -1])
def test_anchors_are_judged_whatever_passes(row):
    anchors = boxops.ssd_anchors([19, 10, 5, 3, 2, 1], np.linspace(0.2, 1, 7), [2, 3])
    scores, offsets = np.zeros((len(anchors), 2), "f"), np.zeros_like(anchors)
    scores[[] if row is None else row, 1] = 0.9
    with pytest.raises(ValueError, match="anchors must be xyxy"):
        heads.ssd(offsets, scores, boxops.box_corner_to_center(anchors))
    with pytest.raises(ValueError, match="anchors span"):
        heads.ssd(offsets, scores, anchors * 300, resize=FIT)
    assert len(heads.ssd(offsets, scores, anchors * 640, resize=FIT, clip=False)) == (
        row is not None
    )
    with pytest.raises(ValueError, match="pixels"):
        heads.blazeface(offsets, scores[:, 1] * 99 - 9, anchors[:, 2:] * 30, 128)


def test_a_scale_that_can_hold_no_probability(random):
    output = np.round(dense(random) / 2.59 - 128).astype(np.int8)
    for head, stored in (
        (heads.yolov8, output),
        (heads.yolov5, output.T),
        (heads.end_to_end, output.T[:300, :6]),
    ):
        with pytest.raises(ValueError, match=r"scale 2\.59, so it can hold no usable probability"):
            head(
                heads.Quantized(stored, 2.59, -128),
                **{"layout": "channels_last"} if head is heads.yolov5 else {},
            )


def test_a_box_in_the_padding_is_left_out_and_takes_no_place(xp):
    output = np.zeros((5, 8400), np.float32)
    output[:, :3] = np.transpose(
        [[320, 50, 40, 40, 0.9], [320, 320, 40, 40, 0.8], [320, 140, 40, 40, 0.7]]
    )
    for options, rows in (
        ({}, [1, 2]),
        ({"max_detections": 1}, [1]),
        ({"max_detections": 2}, [1, 2]),
        ({"clip": False}, [0, 1, 2]),
    ):
        found = heads.yolov8(xp.asarray(output), resize=FIT, **options)
        assert xp.checked(found.indices).tolist() == rows


def test_a_misspelt_keyword_names_the_head():
    with pytest.raises(
        TypeError, match=r"heads\.yolov8\(\) got an unexpected keyword argument 'conf'"
    ):
        heads.yolov8(np.zeros((84, 8400)), conf=0.5)


def test_a_threshold_for_each_class(xp):
    scores = np.float32([[0.3, 0.1], [0.2, 0.4], [0.1, 0.7]])
    output = xp.asarray(np.c_[np.arange(3)[:, None] * [20, 20, 0, 0] + 9, scores].T.astype("f"))
    found = heads.yolov8(output, score_threshold=[0.15, 0.5])
    assert xp.checked(found.indices).tolist() == [2, 0]
    found = heads.yolov8(output, score_threshold=np.array([0.15, 0.5]), multi_label=True)
    assert xp.checked(found.indices).tolist() == [2, 0, 1]
    assert (
        len(heads.end_to_end(xp.asarray(final_rows(FINAL_ROW)), score_threshold=[0.1, 0.95])) == 0
    )
    with pytest.raises(ValueError, match="one for each of 2 classes, got 3"):
        heads.yolov8(output, score_threshold=[0.1] * 3)


def test_no_object_need_not_win_in_a_crowd(random):
    logits = random.normal(-6, 2, (100, 92)).astype("f")
    logits[:, -1], logits[:75, 1] = random.uniform(5, 9, 100), 12
    with pytest.raises(ValueError, match=r"heads\.detr"):
        heads.rtdetr(logits, queries(random, 100))


def test_a_class_or_a_track_is_no_angle(random):
    with pytest.raises(ValueError, match=r"not an angle: use heads\.yolov8"):
        heads.yolov8_obb(dense(random))
    with pytest.raises(ValueError, match="no angle in radians"):
        heads.end_to_end([[*FINAL_ROW, 57]])
    assert heads.end_to_end([[*FINAL_ROW, 57]], fmt="xyxy").extras.tolist() == [[57]]


@pytest.mark.parametrize("size", [(640, 384), (544, 640), (640, 320)])
@pytest.mark.parametrize("units", [np.asarray, in_fractions])
def test_swapped_sides_show_in_any_unit(random, size, units):
    output = units(dense(random, size))
    assert len(heads.yolov8(output, resize=Resize(size, size, "stretch"))) == 1
    with pytest.raises(ValueError, match=r"Sizes are \(height, width\)"):
        heads.yolov8(output, resize=Resize(size, size[::-1], "stretch"))


def test_no_size_is_taken_for_its_swap(random):
    for size in itertools.product(range(96, 1000, 96), repeat=2):
        output = dense(random, size, classes=2)
        assert len(heads.yolov8(output, resize=Resize(size, size, "stretch"))) == 1


def test_a_datasets_name_is_not_the_models():
    text = "Ultralytics YOLOv8n model trained on /data/rtdetr_vs_yolo/data.yaml"
    metadata = {"task": "detect", "imgsz": "640", "names": "['cat']", "description": text}
    assert heads.from_metadata(metadata).resize_mode == "center"
