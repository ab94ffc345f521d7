"""Outputs that come level by level, in every order of axes."""

import tracemalloc

import numpy as np
import pytest

from boxops import heads

from .head_samples import SIZE, assert_same

MAPS = [(SIZE[0] // stride, SIZE[1] // stride) for stride in (8, 16, 32)]
ANCHORS = [[10, 13, 16, 30], [30, 61, 62, 45], [116, 90, 156, 198]]
FORMS = {
    "NCHW": lambda level: level,
    "NHWC": lambda level: level.transpose(0, 2, 3, 1).copy(),
    "flat": lambda level: level.reshape(*level.shape[:2], -1),
    "rows": lambda level: level.reshape(*level.shape[:2], -1).swapaxes(1, 2).copy(),
}


def levels(random, channels, mean=0.0):
    return [random.normal(mean, 2, (2, channels, *size)).astype("f") for size in MAPS]


def rows(each):
    return np.concatenate([FORMS["rows"](level) for level in each], axis=1)


def quantised(xp, level, zero):
    scale = abs(level).max() / 100
    stored = np.round(level / scale + zero).astype(np.int8)
    return heads.Quantized(xp.asarray(stored), scale, zero), (stored.astype("f") - zero) * scale


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options", [{}, {"multi_label": True, "classes": [1, 2], "score_threshold": 0.05}]
)
def test_yolov8_levels_equal_the_joined_head(xp, random, form, options):
    boxes, scores = levels(random, 64), levels(random, 5, -4)
    given = [[xp.asarray(FORMS[form](level)) for level in each] for each in (boxes[::-1], scores)]
    expected = heads.fcos(rows(boxes), rows(scores), SIZE, activation="sigmoid", **options)
    for found in (
        heads.yolov8_levels(*given, SIZE, **options),
        heads.fcos(*given, SIZE, activation="sigmoid", **options),
    ):
        for pair in zip(found, expected, strict=True):
            assert len(pair[1]) > 3
            assert_same(*pair, xp.checked)
    one = (
        heads.yolov8_levels(*([level[1, ...] for level in each] for each in given), SIZE, **options)
        if form != "flat"
        else found[1]
    )
    assert_same(one, expected[1], xp.checked)


@pytest.mark.parametrize("form", ["NCHW", "NHWC"])
def test_each_level_has_its_own_scale(xp, random, form):
    pairs = [
        [quantised(xp, FORMS[form](level), zero) for zero, level in enumerate(each)]
        for each in (levels(random, 64), levels(random, 5, -4))
    ]
    ours, expected = (
        heads.yolov8_levels(*([pair[at] for pair in each] for each in pairs), SIZE) for at in (0, 1)
    )
    for pair in zip(ours, expected, strict=True):
        assert_same(*pair, xp.checked)


def decoded_yolov5(each):
    parts = []
    for level, stride, anchors in zip(each, (8, 16, 32), ANCHORS, strict=True):
        images, _, height, width = level.shape
        shares = 1 / (
            1 + np.exp(-level.reshape(images, 2, -1, height, width).transpose(0, 1, 3, 4, 2))
        )
        shares[..., :2] = (
            2 * shares[..., :2] - 0.5 + np.dstack(np.meshgrid(range(width), range(height)))
        ) * stride
        shares[..., 2:4] = (2 * shares[..., 2:4]) ** 2 * np.reshape(anchors, (2, 1, 1, 2))
        parts.append(shares.reshape(images, -1, shares.shape[-1]))
    return np.concatenate(parts, axis=1)


@pytest.mark.parametrize("classes", [1, 4])
@pytest.mark.parametrize("form", ["NCHW", "NHWC", "anchors first"])
@pytest.mark.parametrize("options", [{}, {"multi_label": True}])
def test_yolov5_levels_equal_the_decoded_head(xp, random, classes, form, options):
    each = levels(random, 2 * (5 + classes), -1)
    convert = FORMS.get(
        form, lambda x: x.reshape(2, 2, -1, *x.shape[2:]).transpose(0, 1, 3, 4, 2).copy()
    )
    layout = "channels_last" if form == "NHWC" else None  # two images may as well be two anchors
    found = heads.yolov5_levels(
        [xp.asarray(convert(level)) for level in each], ANCHORS, SIZE, layout=layout, **options
    )
    for pair in zip(found, heads.yolov5(decoded_yolov5(each), **options), strict=True):
        assert len(pair[1]) > 3
        assert_same(*pair, xp.checked)


@pytest.mark.parametrize("form", ["NCHW", "NHWC"])
def test_levels_are_read_in_place_even_if_one_is_a_cube(form):
    boxes, scores = (
        [FORMS[form](np.full((1, channels, n, n), -50, np.int8)) for n in (80, 40, 20)]
        for channels in (64, 80)
    )
    scores[0][(0, 7, 2, 3) if form == "NCHW" else (0, 2, 3, 7)] = 20
    given = [[heads.Quantized(level, 0.1, 0) for level in each] for each in (boxes, scores)]
    heads.yolov8_levels(*given, 640)
    tracemalloc.start()
    (found,) = heads.yolov8_levels(*given, 640)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.labels.tolist(), found.indices.tolist()) == ([7], [163])
    assert peak < scores[0].nbytes / 2


def test_what_levels_refuse(random):
    boxes, scores, whole = levels(random, 64), levels(random, 5, -4), levels(random, 14)
    shares = [1 / (1 + np.exp(-level)) for level in scores]
    cube = [np.full((8, 8, 8), -9.0)]
    for call, message in (
        (lambda: heads.yolov8_levels(boxes, scores, (96, 64)), "no pyramid"),
        (lambda: heads.yolov8_levels(boxes, scores, (32, 48)), "no pyramid"),
        (lambda: heads.yolov8_levels(boxes[:2], scores, SIZE), "one array for each level"),
        (lambda: heads.yolov8_levels(scores, boxes, SIZE), "4 or 4 . bins"),
        (lambda: heads.yolov8_levels(boxes, shares, SIZE), "activation=None"),
        (lambda: heads.yolov8_levels(boxes, scores, SIZE, activation=None), "probabilities"),
        (lambda: heads.yolov8_levels(cube, cube, 64, strides=[8]), "layout="),
        (lambda: heads.yolov5_levels(whole, ANCHORS[::-1], SIZE), "finest level first"),
        (lambda: heads.yolov5_levels(whole, np.divide(ANCHORS, [[8], [16], [32]]), SIZE), "cells"),
        (lambda: heads.yolov8(boxes[0]), "yolov8_levels"),
        (lambda: heads.scrfd(boxes, SIZE), "SCRFD"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert len(heads.yolov8_levels(cube, cube, 64, strides=[8], layout="channels_last")) == 0
    for pair in zip(
        heads.yolov8_levels(boxes, shares, SIZE, activation=None),
        heads.yolov8_levels(boxes, scores, SIZE),
        strict=True,
    ):
        assert_same(*pair)
    assert (
        heads.yolov8_levels(*([level[:0] for level in each] for each in (boxes, scores)), SIZE)
        == []
    )


@pytest.mark.parametrize(("strides", "per_cell"), [((8, 16, 32), 2), ((8, 16, 32, 64, 128), 1)])
def test_scrfd(xp, strides, per_cell):
    counts = [per_cell * (128 // stride) * (256 // stride) for stride in strides]
    scores, distances, points = (
        [np.zeros((n, width), "f") for n in counts] for width in (1, 4, 10)
    )
    row = per_cell * (3 * 16 + 5) + per_cell - 1  # the cell at (80, 48) of the second level
    scores[1][row], distances[1][row], points[1][row, :2] = 0.9, (1, 2, 3, 4), (0.5, -1)
    found = heads.scrfd(
        [xp.asarray(each) for each in points + scores[::-1] + distances], (128, 256)
    )
    assert xp.checked(found.boxes).tolist() == [[64, 16, 128, 112]]
    assert xp.checked(found.keypoints)[0, :2].tolist() == [[88, 32], [80, 48]]
    assert xp.checked(found.indices).tolist() == [counts[0] + row]
