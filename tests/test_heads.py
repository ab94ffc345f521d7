import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import Resize, heads

from . import reference
from .head_samples import ANCHORS, FAMILIES, ROWS, SIZE, assert_same, decoded, sample
from .test_contract import FORMS

each_family = pytest.mark.parametrize("family", FAMILIES)


def expected_detections(family, boxes, table, points, options):
    defaults = {"blazeface": (0.5, 0.3), "detr": (0.25, 1)}.get(family, (0.25, 0.45))
    floor, threshold = (
        options.get("score_threshold", defaults[0]),
        options.get("iou_threshold", defaults[1]),
    )
    allowed = table > (-1 if floor is None else floor)
    if not options.get("multi_label"):
        allowed &= np.arange(table.shape[1]) == table.argmax(axis=1)[:, None]
    allowed &= np.isin(np.arange(table.shape[1]), options.get("classes", range(99)))
    rows, labels = np.nonzero(allowed)
    boxes, scores, points = (
        boxes[rows],
        table[rows, labels],
        None if points is None else points[rows],
    )
    classes = labels * (not options.get("class_agnostic"))
    kept = reference.nms(boxes, scores, threshold, classes)
    found = boxops.Detections(boxes, scores, labels, rows, points)[kept]
    if family == "blazeface":
        found.boxes, found.keypoints = (
            reference.weighted_nms(boxes, scores, classes, threshold, each)[1]
            for each in (boxes, points)
        )
    return found[: options.get("max_detections")]


@each_family
@pytest.mark.parametrize("classes", [1, 3, 11])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"score_threshold": None, "class_agnostic": True, "iou_threshold": 0.2},
        {"score_threshold": 0.01, "multi_label": True},
        {"score_threshold": 0, "classes": [0, 2], "max_detections": 4},
        {"score_threshold": 1},
    ],
)
def test_equals_decoding_every_row(random, family, classes, options):
    function, arguments, keywords = sample(family, random, classes=classes)
    results = function(*arguments, **keywords, **options)
    assert len(results) == 2
    for image, result in enumerate(results):
        result.extras = None
        assert_same(
            result,
            expected_detections(family, *decoded(family, arguments, keywords, image), options),
        )


@each_family
def test_one_image_of_any_library_equals_its_place_in_a_batch(xp, random, family):
    function, arguments, keywords = sample(family, random)
    resizes = [Resize((50, 70), SIZE, "center"), Resize((300, 90), SIZE, "top_left")]
    expected = function(*arguments, **keywords, resize=resizes)[1]

    def second(value):
        return xp.convert(value[1] if getattr(value, "shape", [0])[0] == 2 else value)

    result = function(
        *map(second, arguments), **{k: second(v) for k, v in keywords.items()}, resize=resizes[1]
    )
    assert len(result) > 0
    assert_same(result, expected, xp.checked)
    assert xp.checked(result.boxes).dtype == np.float32
    assert xp.checked(result.labels).dtype == xp.checked(result.indices).dtype == np.int64


@each_family
@pytest.mark.parametrize("form", [*FORMS, "half"])
def test_every_form_of_array(random, family, form):
    function, arguments, keywords = sample(family, random)

    def each(convert):
        return [
            convert(a.astype("f2").astype(float)) if hasattr(a, "shape") else a for a in arguments
        ]

    given = each(FORMS.get(form, lambda array: array.astype("f2")))
    for pair in zip(
        function(*given, **keywords), function(*each(np.asarray), **keywords), strict=True
    ):
        assert_same(*pair)


@each_family
def test_no_images(random, family):
    function, arguments, keywords = sample(family, random, images=0)
    assert function(*arguments, **keywords) == []


@each_family
@pytest.mark.parametrize("clip", [True, False])
def test_results_are_mapped_into_the_image(random, family, clip):
    function, arguments, keywords = sample(family, random, images=1)
    resize = Resize((100, 400), SIZE, "center")
    (own,), (mapped,) = (
        function(*arguments, **keywords, **more) for more in ({}, {"resize": resize, "clip": clip})
    )
    expected = resize.to_image(own.boxes * ([96, 64, 96, 64] if family in ("ssd", "detr") else 1))
    if clip:
        expected = expected.clip(0, [400, 100, 400, 100])
        seen = boxops.box_area(expected) > 0
        own, expected = own[seen], expected[seen]
    assert_allclose(mapped.boxes, expected, atol=1e-3)
    if own.keypoints is not None:
        assert_allclose(mapped.keypoints, resize.to_image(own.keypoints), atol=1e-3)


@pytest.mark.parametrize(("kind", "zero"), [(np.uint8, 3), (np.int8, -128), (np.int16, 0)])
@pytest.mark.parametrize("rows", [5, 1030])
def test_quantised_and_normalised_yolo_exports(xp, random, kind, zero, rows):
    stored = (random.integers(0, 128, (rows, 15)) + zero).astype(kind)
    floats, resize = (stored.astype("f") - zero) / 128, Resize((50, 70), SIZE, "center")
    for function, layout in (heads.yolov5, np.asarray), (heads.yolov8, lambda a: a.T.copy()):
        result = function(heads.Quantized(xp.asarray(layout(stored)), 1 / 128, zero), resize=resize)
        in_pixels = floats * np.float32([96, 64, 96, 64] + [1] * 11)
        assert_same(result, function(layout(in_pixels), resize=resize), xp.checked)
        with pytest.raises(TypeError, match=r"output holds integers.*Quantized"):
            function(xp.asarray(layout(stored)))


def test_mask_coefficients_are_extras_and_no_keypoints(random):
    output = np.vstack([random.random((6, 50)), random.normal(0, 3, (32, 50))])
    found = heads.yolov8(output, num_classes=2)
    assert found.keypoints is None
    assert_array_equal(found.extras, output[6:, found.indices].T)
    assert heads.yolov8(output, num_classes=2, keypoint_size=2).keypoints.shape == (
        len(found),
        16,
        2,
    )
    with pytest.raises(ValueError, match="num_classes"):
        heads.yolov8(output)


def test_units_are_told_from_the_candidates_too():
    output, resize = np.zeros((300, 7), "f"), Resize((720, 1280), 640, "center")
    output[1] = 320, 320, 100, 50, 0.9, 0.9, 0
    for scale in 1, 1 / 640:
        scaled = output * np.float32([scale] * 4 + [1] * 3)
        scaled[0, 0] = np.nan
        assert_allclose(heads.yolov5(scaled, resize=resize).boxes, [[540, 310, 740, 410]], 1e-6)


def test_very_many_classes_and_saturated_logits():
    assert len(heads.yolov8(np.zeros((4589, 1029), "f"), num_classes=4585)) == 0
    assert heads.detr([[np.inf, 0, -np.inf]], [[0.5, 0.5, 1, 1]]).scores.tolist() == [1]
    assert len(heads.detr(np.full((9, 80), 0.01), np.ones((9, 4)), activation=None)) == 0


def test_two_anchors_to_a_cell():
    scores = np.zeros((2 * ROWS, 1))
    scores[3] = 1
    found = heads.fcos(np.ones((2 * ROWS, 4)), scores, SIZE, offset=0, anchors_per_cell=2)
    assert found.boxes.tolist() == [[0, -8, 16, 8]]
    with pytest.raises(ValueError, match="2 anchors to a cell"):
        heads.fcos(np.ones((2 * ROWS, 4)), scores, SIZE)


def test_a_family_from_public_parts(xp, random):
    _, (offsets, logits, anchors), keywords = sample("ssd", random)
    found = heads.select(xp.asarray(logits), activation="softmax", background=0)
    boxes = boxops.decode_boxes(found.take(xp.asarray(anchors)), found.take(xp.asarray(offsets)))
    for pair in zip(
        found.finish(boxes), heads.ssd(offsets, logits, anchors, **keywords), strict=True
    ):
        assert_same(*pair, xp.checked)
    with pytest.raises(ValueError, match="boxes must have one entry for each"):
        found.finish(boxes[:1, ...])


def _spoilt(shape, place, value):
    array = np.full(shape, 0.5, np.float32)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: heads.yolox(np.zeros((8400, 85)), 416), r"\(3549, K\).*input size"),
        (lambda: heads.yolox(np.zeros((85, 8400)), 640), "transposed"),
        (lambda: heads.yolox(_spoilt((ROWS, 7), np.s_[:, :2], 80), SIZE), "decoded already"),
        (lambda: heads.yolox(_spoilt((ROWS, 7), (9, 4), -3), SIZE), "-3 in row 9.*sigmoid"),
        (
            lambda: heads.yolox(np.zeros((ROWS, 7)), SIZE, resize=Resize((9, 9), 640, "center")),
            "resize",
        ),
        (lambda: heads.yolov5(np.zeros((85, 25200))), "transposed"),
        (lambda: heads.yolov5(_spoilt((2, 9, 20), (1, 3, 19), np.nan)), "row 3 of image 1.*NaN"),
        (lambda: heads.yolov5(_spoilt((9, 6), (3, 2), np.inf), score_threshold=0), "row 3.*finite"),
        (lambda: heads.yolov8(np.zeros((1344, 84))), "transposed"),
        (lambda: heads.yolov8(np.zeros((7, 9)), classes=[0.5]), "classes"),
        (lambda: heads.ssd([[0.0] * 4], [[0, 1.0]], [[0.5, 0.5, 0.1, 0.1]]), "xyxy"),
        (lambda: heads.ssd(ANCHORS, np.zeros((2, ROWS, 2)), ANCHORS), "offsets"),
        (lambda: heads.detr([[9.0, 0]], [[50.0, 50, 9, 9]]), "pixels"),
        (lambda: heads.select(np.ones((1, 1), "f"), objectness=np.array([7.0])), "probabilities"),
        (lambda: heads.yolov8(np.zeros((8400, 84))), "transposed"),
        (lambda: heads.yolov8(_spoilt((7, 20), (5, 19), np.nan)), "row 19.*NaN"),
        (lambda: heads.yolov8(np.zeros((2, 7, 20)), resize=[]), "each of 2 images"),
        (lambda: heads.yolov8(np.zeros((7, 20)), score_threshold=25), "score_threshold"),
        (lambda: heads.ssd(ANCHORS, np.full((ROWS, 3), -2.0), ANCHORS), "logits.*activation"),
        (lambda: heads.ssd(ANCHORS, np.zeros((3, ROWS)), ANCHORS), "transposed"),
        (lambda: heads.ssd(ANCHORS, np.zeros((ROWS, 3)), ANCHORS[1:]), "another input size"),
        (lambda: heads.ssd(ANCHORS.T, np.zeros((ROWS, 3)), ANCHORS), "offsets.*transposed"),
        (lambda: heads.ssd(ANCHORS, np.zeros((ROWS, 1)), ANCHORS), "background"),
        (lambda: heads.ssd(ANCHORS, ANCHORS, ANCHORS, activation="relu"), "activation"),
    ],
)
def test_errors_name_the_likely_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kinds", ["ef", "fe", "ee"])
@pytest.mark.parametrize("bad", [np.nan, -3])
def test_a_bad_centerness_is_named_beside_half_floats(kinds, bad):
    scores, centerness = np.zeros((21, 1), kinds[0]), np.ones(21, kinds[1])
    scores[0], centerness[5] = 0.9, bad
    with pytest.raises(ValueError, match=r"centerness .* row 5"):
        heads.fcos(np.ones((21, 4), "f"), scores, 32, centerness=centerness)


METADATA = {"task": "detect", "imgsz": "[64, 96]", "names": "{0: 'a', 1: '$b'}"}


def test_metadata_as_texts_or_values(random):
    head = heads.from_metadata(METADATA)
    assert head == heads.from_metadata({"task": "detect", "imgsz": SIZE, "names": ["a", "$b"]})
    assert (head.input_size, head.class_names) == (SIZE, ["a", "$b"])
    output = np.float32([[0.5, 0.5, 0.25, 0.5, 0.1, 0.9]] * 2)
    old_rtdetr = heads.from_metadata(METADATA | {"description": "Ultralytics rtdetr-l model"})
    assert old_rtdetr.resize_mode == "stretch"
    assert old_rtdetr([output]).boxes.tolist() == [[0.375, 0.25, 0.625, 0.75]] * 2
    with pytest.raises(ValueError, match="detect model with 2 classes"):
        head([np.zeros((1, 84, ROWS))])
    with pytest.raises(ValueError, match="do not fit the input"):
        head([np.zeros((1, 6, ROWS))], resize=Resize((9, 9), 640, "center"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": "dict(a=print('ran'))"}, "names in metadata is no literal"),
        ({"names": "[" * 10_000}, "names in metadata is no literal"),
        ({"names": "{1: 'a'}"}, "labels from 0"),
        ({"imgsz": "640 640"}, "imgsz"),
        ({"task": "classify"}, "task"),
        ({"task": "pose"}, "kpt_shape"),
    ],
)
def test_bad_metadata_is_refused_and_never_run(change, message, capsys):
    with pytest.raises(ValueError, match=message):
        heads.from_metadata(METADATA | change)
    assert not capsys.readouterr().out
