"""Rotated boxes, against Shapely, torchvision and brute force."""

import functools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import box_convert, box_ioa, box_iou

from . import reference, samples
from .libraries import need
from .samples import FLOATS, ROTATED_LAYOUTS, floats, rotated_boxes, seeded

FORMATS = "cxcywhr", "xywhr", "xyxyxyxy"
formats = st.sampled_from(FORMATS)


def sample(random, layout, count, fmt="cxcywhr", dtype=np.float64):
    boxes = ROTATED_LAYOUTS[layout](random, count)
    return box_convert(boxes, "cxcywhr", fmt).astype(dtype)


def clipped(first, second):
    """Shapely's shared areas and own areas, for corners (N, 4, 2)."""
    shapely, origin = need("shapely"), first[0, 0]
    scale = np.ptp(np.concatenate([first, second]) - origin) or 1
    a, b = (shapely.polygons((each - origin) / scale) for each in (first, second))
    areas = shapely.area(a)[:, None], shapely.area(b)
    a, b = (np.where(shapely.is_valid(each), each, shapely.Polygon()) for each in (a, b))
    # Without a grid, Shapely itself fails on some edges that nearly coincide.
    return shapely.area(shapely.intersection(a[:, None], b, grid_size=1e-14)), *areas


def check_against_shapely(first, second):
    origin = np.r_[first[0, :2], 0, 0, 0].astype(float)  # far from it, corners would be rounded
    shared, a, b = clipped(reference.corners(first - origin), reference.corners(second - origin))
    a, b = a * (first[:, 2:4] > 0).all(1)[:, None], b * (second[:, 2:4] > 0).all(1)
    shared = shared * (a * b > 0)
    iou = box_iou(first, second, "cxcywhr")
    assert iou.dtype == first.dtype
    assert_allclose(iou, reference.divide(shared, a + b - shared), atol=1e-6, rtol=0)
    ioa = reference.divide(shared, b + 0 * shared)
    assert_allclose(box_ioa(first, second, "cxcywhr"), ioa, atol=1e-6, rtol=0)
    assert_array_equal(box_iou(first[:, None], second, "cxcywhr", aligned=True), iou)


@given(samples.box_pairs(min_size=1, rotated=True))
def test_overlap_is_shapelys(pair):
    check_against_shapely(*pair)


@seeded(layout=ROTATED_LAYOUTS, dtype=FLOATS, repeats=3)
def test_overlap_is_shapelys_on_layouts(random, layout, dtype):
    boxes = sample(random, layout, 40, dtype=dtype)
    check_against_shapely(boxes[:17], boxes[10:])


@given(samples.box_pairs(min_size=1, rotated=True), formats)
def test_iou_is_symmetric_and_bounded(pair, fmt):
    first, second = (box_convert(boxes, "cxcywhr", fmt) for boxes in pair)
    iou = box_iou(first, second, fmt)
    assert_allclose(box_iou(second, first, fmt), iou.T, atol=1e-6, rtol=0)
    assert 0 <= iou.min() <= iou.max() <= 1


def simple_polygons(corners):
    shapely, corners = need("shapely"), np.array(corners, float).reshape(-1, 4, 2)
    return corners[shapely.is_valid(shapely.polygons(corners))]


def check_quadrilaterals(corners):
    shapely = need("shapely")
    shared, a, b = clipped(corners, corners)
    flat = corners.reshape(-1, 8)
    assert_allclose(box_iou(flat, flat, "xyxyxyxy"), shared / (a + b - shared), atol=1e-9)
    assert_allclose(boxops.box_area(flat, "xyxyxyxy"), shapely.area(shapely.polygons(corners)))


@given(samples.rows(st.tuples(*[st.integers(0, 8)] * 8), min_size=1))
def test_any_quadrilateral_in_either_direction(rows):
    corners = simple_polygons(rows)
    assume(len(corners))
    check_quadrilaterals(corners)


@seeded(repeats=40)
def test_many_quadrilaterals(random):
    check_quadrilaterals(simple_polygons(random.integers(0, 9, (60, 4, 2))))


@pytest.mark.parametrize("order", [(3, 2, 1, 0), (1, 2, 3, 0), (0, 1, 3, 2), (0, 2, 1, 3)])
def test_corners_may_come_in_any_order(random, order):
    boxes = samples.rotated(random, 20)
    corners = reference.corners(boxes)[:, order].reshape(-1, 8)
    expected = box_iou(boxes, boxes, "cxcywhr")
    assert_allclose(box_iou(corners, corners, "xyxyxyxy"), expected, atol=1e-12)
    for fmt in FORMATS[:2]:
        again = box_convert(box_convert(corners, "xyxyxyxy", fmt), fmt, "cxcywhr")
        assert_allclose(box_iou(again, boxes, "cxcywhr"), expected, atol=1e-12)


def check_overlap_with_itself(boxes, fmt):
    is_full = boxops.box_area(boxes.astype(float), fmt) > 0
    assert_array_equal(box_iou(boxes, boxes, fmt).diagonal(), is_full)


@given(rotated_boxes(), floats, formats)
def test_a_box_overlaps_itself_exactly(boxes, dtype, fmt):
    check_overlap_with_itself(box_convert(boxes, "cxcywhr", fmt).astype(dtype), fmt)


@seeded(layout=ROTATED_LAYOUTS, dtype=FLOATS, fmt=FORMATS)
def test_a_box_overlaps_itself_exactly_on_layouts(random, layout, dtype, fmt):
    check_overlap_with_itself(sample(random, layout, 50, fmt, dtype), fmt)


def check_half_turns_and_swapped_sides(boxes):
    boxes = np.c_[boxes[:, :4], np.round(boxes[:, 4] * 1024) / 1024]  # so that turning is exact
    for same in boxes + [0, 0, 0, 0, 180], boxes[:, [0, 1, 3, 2, 4]] - [0, 0, 0, 0, 90]:
        assert_array_equal(
            box_iou(boxes, same, "cxcywhr", aligned=True), (boxes[:, 2:4] > 0).all(1)
        )


@given(rotated_boxes())
def test_half_turns_and_swapped_sides_are_the_same_box(boxes):
    check_half_turns_and_swapped_sides(boxes)


@seeded(layout=ROTATED_LAYOUTS, repeats=5)
def test_half_turns_and_swapped_sides_on_layouts(random, layout):
    check_half_turns_and_swapped_sides(sample(random, layout, 50))


def check_neighbours_share_nothing(boxes):
    along = np.exp(-1j * np.radians(boxes[:, 4])) * boxes[:, 2]
    centred, beside = boxes * [0, 0, 1, 1, 1], np.c_[along.real, along.imag, boxes[:, 2:]]
    for gap in 1, 1.01, 1e20:
        assert not box_iou(centred, beside * [gap, gap, 1, 1, 1], "cxcywhr", aligned=True).any()


@given(rotated_boxes())
def test_boxes_that_touch_or_lie_apart_share_exactly_nothing(boxes):
    check_neighbours_share_nothing(boxes)


def test_thousands_of_neighbours_share_exactly_nothing(random):
    check_neighbours_share_nothing(samples.rotated(random, 8000))


@given(samples.exact_boxes(20), formats)
def test_at_angle_0_the_answers_are_the_upright_ones(boxes, fmt):
    turned = box_convert(boxes, "xyxy", fmt)
    assert_array_equal(box_iou(turned, turned, fmt), box_iou(boxes, boxes))
    assert_array_equal(boxops.box_area(turned, fmt), boxops.box_area(boxes))


def test_an_inverted_box_stays_empty_in_every_format():
    for fmt in FORMATS:
        assert boxops.box_area(box_convert([5, 5, -4, 2, 30], "cxcywhr", fmt), fmt) == 0


def test_recorded_faults_of_other_libraries(xp):
    far = np.array([[30000000.5, 20000000.25, 6, 2, 30], [30000000.5, 20000000.25, 6, 2, 75]])
    assert_allclose(xp.call(box_iou, far, far, "cxcywhr")[0, 1], 0.30839062865407557, rtol=1e-12)
    same = np.float32([[139, 811, 243, 318, 18.5], [139, 811, 318, 243, 108.5]])
    assert_array_equal(xp.call(box_iou, same, same, "cxcywhr"), np.ones((2, 2), "f"), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
def test_conversions_are_torchvisions(xp, torch, random, source, target):
    convert = need("torchvision.ops").box_convert
    boxes = convert(torch.tensor(samples.rotated(random, 21)), "cxcywhr", source)
    result = xp.call(box_convert, boxes.numpy().reshape(3, 7, -1), source, target)
    assert_allclose(result.reshape(21, -1), convert(boxes, source, target), atol=1e-9)


def test_the_angle_turns_counter_clockwise_in_the_image():
    assert box_convert([10, 20, 4, 2, 90], "xywhr", "xyxyxyxy").tolist() == [
        10,
        20,
        10,
        16,
        12,
        16,
        12,
        20,
    ]
    with pytest.raises(NotImplementedError, match="box_hull"):
        box_convert([10, 20, 4, 2, 90], "xywhr", "xyxy")


@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize("layout", ["plain", "turned grid", "on a map"])
def test_every_library_gives_the_same(xp, random, fmt, layout, dtype):
    boxes = sample(random, layout, 24, fmt, dtype)
    batch, scores = boxes.reshape(2, 12, -1), random.random(24)
    for function, *arguments in (
        (box_iou, batch, boxes, fmt),
        (box_ioa, boxes, batch, fmt),
        (functools.partial(box_iou, aligned=True), batch, batch[0], fmt),
        (boxops.box_area, batch, fmt),
        (boxops.box_hull, batch, fmt),
        (functools.partial(boxops.batched_nms, fmt=fmt), boxes, scores, scores > 0.5, 0.2),
        (functools.partial(boxops.assign_anchor_to_bbox, fmt=fmt), boxes[:5], boxes),
    ):
        result, expected = xp.call(function, *arguments), function(*arguments)
        assert result.dtype == expected.dtype
        assert_allclose(result, expected, rtol=1e-6, atol=1e-6)


def check_hulls_and_areas(boxes, fmt):
    corners, given = reference.corners(boxes), box_convert(boxes, "cxcywhr", fmt)
    hulls, scale = np.c_[corners.min(axis=1), corners.max(axis=1)], abs(corners).max()
    assert_allclose(boxops.box_hull(given, fmt), hulls, atol=1e-13 * scale, rtol=0)
    assert_allclose(boxops.box_area(given, fmt), boxes[:, 2] * boxes[:, 3], atol=1e-13 * scale**2)


@given(rotated_boxes(), formats)
def test_hulls_and_areas(boxes, fmt):
    check_hulls_and_areas(boxes, fmt)


@seeded(layout=ROTATED_LAYOUTS, fmt=FORMATS, repeats=2)
def test_hulls_and_areas_on_layouts(random, layout, fmt):
    check_hulls_and_areas(abs(sample(random, layout, 19)), fmt)


@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_geometry_passes_nan_on_and_choices_refuse_it(random, fmt, bad):
    boxes = sample(random, "plain", 9, fmt)
    for column in range(boxes.shape[1]):
        spoilt = boxes.copy()
        spoilt[3, column] = bad
        for measure in box_iou, box_ioa:
            assert_array_equal(np.isnan(measure(spoilt, boxes, fmt)).all(1), np.arange(9) == 3)
            assert_array_equal(np.isnan(measure(boxes, spoilt, fmt)).all(0), np.arange(9) == 3)
        with pytest.raises(ValueError, match=r"boxes\[3\].*finite"):
            boxops.nms(spoilt, np.ones(9), 0.5, fmt=fmt)
        with pytest.raises(ValueError, match=r"anchors\[3\].*finite"):
            boxops.assign_anchor_to_bbox(boxes, spoilt, fmt=fmt)
        with pytest.raises(ValueError, match=r"ground_truth\[3\].*finite"):
            boxops.assign_anchor_to_bbox(spoilt, boxes, fmt=fmt)


def check_nms(boxes, scores, classes, threshold, limits, fmt):
    measure = functools.partial(box_iou, fmt=fmt)
    expected = reference.nms(boxes, scores, threshold, classes, **limits, measure=measure)
    kept = boxops.batched_nms(boxes, scores, classes, threshold, **limits, fmt=fmt)
    assert kept.tolist() == expected


@given(samples.candidates(rotated=True), samples.nms_limits, formats, st.data())
def test_nms_is_the_greedy_one(candidates, limits, fmt, data):
    boxes = box_convert(candidates.boxes, "cxcywhr", fmt)
    threshold = data.draw(samples.thresholds_at(box_iou(boxes, boxes, fmt)), label="threshold")
    check_nms(boxes, candidates.scores, candidates.classes, threshold, limits, fmt)


@seeded(layout=ROTATED_LAYOUTS, count=[1, 9, 70, 600], fmt=FORMATS)
def test_nms_on_layouts(random, layout, count, fmt):
    boxes = sample(random, layout, count, fmt, samples.pick(random, FLOATS))
    scores = random.integers(0, 99, count) / 1
    classes = random.integers(0, samples.pick(random, [1, 3]), count) * -(2**40)
    limits = {"score_threshold": 9, "max_output": samples.pick(random, [None, 0, 5])}
    check_nms(boxes, scores, classes, samples.pick_threshold(random), limits, fmt)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [1, 2, 40])
def test_nms_of_thousands(random, classes):
    boxes, scores = samples.rotated(random, 5000, 500), random.random(5000)
    ids, measure = random.integers(0, classes, 5000), functools.partial(box_iou, fmt="cxcywhr")
    kept = boxops.batched_nms(boxes, scores, ids, 0.2, fmt="cxcywhr")
    assert kept.tolist() == reference.nms(boxes, scores, 0.2, ids, measure=measure)


def test_nms_by_the_smaller_box(random):
    def ios(a, b):
        return np.maximum(box_ioa(a, b, "cxcywhr"), box_ioa(b, a, "cxcywhr").T)

    boxes, scores = sample(random, "mixed sizes", 300), random.random(300)
    kept = boxops.nms(boxes, scores, 0.6, fmt="cxcywhr", metric="ios")
    assert kept.tolist() == reference.nms(boxes, scores, 0.6, measure=ios)


def check_assignment(objects, anchors, threshold, fmt):
    measure = functools.partial(box_iou, fmt=fmt)
    matches = boxops.assign_anchor_to_bbox(objects, anchors, iou_threshold=threshold, fmt=fmt)
    assert_array_equal(matches, reference.assign(objects, anchors, threshold, measure=measure))


@given(samples.box_pairs(rotated=True), formats, st.data())
def test_assignment_is_the_greedy_one(pair, fmt, data):
    objects, anchors = (box_convert(boxes, "cxcywhr", fmt) for boxes in pair)
    threshold = data.draw(samples.thresholds_at(box_iou(anchors, objects, fmt)), label="threshold")
    check_assignment(objects, anchors, threshold, fmt)


@seeded(layout=ROTATED_LAYOUTS, count=[0, 1, 9, 70, 600], fmt=FORMATS)
def test_assignment_on_layouts(random, layout, count, fmt):
    boxes = box_convert(abs(sample(random, layout, count + 12)), "cxcywhr", fmt)
    boxes = boxes.astype(samples.pick(random, FLOATS))
    check_assignment(boxes[:12], boxes[12:], samples.pick_threshold(random), fmt)


@pytest.mark.parametrize("fmt", FORMATS)
def test_gradients_are_right_also_at_right_angles(torch, random, fmt):
    boxes = samples.rotated(random, 8, 10)
    boxes[::2, 4] = 0, 90, 0, -180
    given = torch.tensor(box_convert(boxes, "cxcywhr", fmt), requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: box_iou(each[:4], each[4:], fmt), given)
    assert torch.autograd.gradcheck(lambda each: box_convert(each[1::2], fmt, "xywhr"), given)
    empty = torch.zeros_like(given, requires_grad=True)
    both = torch.cat([given, empty])
    for result in (
        box_iou(both, both, fmt),
        box_convert(both, fmt, "cxcywhr"),
        boxops.box_hull(both, fmt),
    ):
        gradients = torch.autograd.grad(result.sum(), (given, empty), retain_graph=True)
        assert all(each.isfinite().all() for each in gradients)


@pytest.mark.slow
def test_transformed_and_in_32_bits(torch, random):
    jax, boxes = need("jax"), samples.rotated(random, 12, 30).astype("f")
    expected, measure = box_iou(boxes, boxes, "cxcywhr"), functools.partial(box_iou, fmt="cxcywhr")
    with jax.enable_x64(False):
        assert_allclose(jax.jit(measure)(boxes, boxes), expected, atol=1e-5)
    tensor = torch.tensor(boxes)
    assert_allclose(torch.vmap(measure)(tensor[None], tensor[None])[0], expected, atol=1e-6)
    compiled = torch.compile(measure, backend="eager", fullgraph=True)
    assert_allclose(compiled(tensor, tensor), expected, atol=1e-6)


@pytest.mark.parametrize("fmt", FORMATS)
def test_no_boxes(xp, fmt):
    some = box_convert(np.ones((3, 5)), "cxcywhr", fmt)
    for none in [], some[:0]:
        assert xp.call(box_iou, none, some, fmt).shape == (0, 3)
        assert xp.call(boxops.assign_anchor_to_bbox, none, some, fmt=fmt).tolist() == [-1] * 3
        assert xp.call(boxops.nms, none, np.zeros(0), 0.5, fmt=fmt).shape == (0,)
    assert xp.call(boxops.box_hull, some[:0], fmt).shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: box_iou(b, b), r"boxes1.*\(\.\.\., N, 4\).*\(2, 5\)"),
        (lambda b: box_iou(b, b, "xyxyxyxy"), r"boxes1.*\(\.\.\., N, 8\)"),
        (lambda b: boxops.nms(b[:, :4].copy(), b[:, 0].copy(), 0.5, fmt="xywhr"), r"\(N, 5\)"),
        (lambda b: boxops.generalized_box_iou(b, b, fmt="xywhr"), "fmt must be one of"),
        (lambda b: boxops.nms(b, [1, 2], 0.5, fmt="xywhr", metric="diou"), "metric.*iou, ios"),
        (
            lambda b: boxops.assign_anchor_to_bbox(-b, b, fmt="xywhr"),
            r"ground_truth\[0\].*negative",
        ),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((2, 5)))


def test_drawing():
    axes = need("matplotlib.figure").Figure().subplots()
    boxops.show_bboxes(axes, [[10, 20, 4, 2, 90]], "$a$", fmt="xywhr")
    boxops.show_bboxes(axes, [[10, 20, 4, 2]], fmt="cxcywh")
    boxops.Detections(np.array([[5, 5, 2, 2, 0]]), np.ones(1), np.zeros(1, int)).draw(axes)
    assert axes.patches[0].get_xy()[:4].tolist() == [[10, 20], [10, 16], [12, 16], [12, 20]]
    assert axes.patches[1].get_xy() == (8, 19)
    assert [text.get_position() for text in axes.texts] == [(10, 20), (4, 4)]


def obb_head(random, count=200, classes=3):
    boxes = samples.rotated(random, count, 64, 20) * [1, 1, 1, 1, np.pi / 400]
    return np.c_[boxes[:, :4], random.random((count, classes)), boxes[:, 4]].T.astype("f")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["center", "stretch"])
def test_the_obb_head(xp, random, mode):
    head, fit = obb_head(random), boxops.Resize((90, 200), (48, 64), mode)
    corners = need("ultralytics.utils.ops").xywhr2xyxyxyxy(head[[0, 1, 2, 3, -1]].T.astype(float))
    scores, labels = head[4:-1].max(axis=0), head[4:-1].argmax(axis=0)
    measure = functools.partial(box_iou, fmt="xyxyxyxy")
    kept = reference.nms(corners.reshape(-1, 8), scores, 0.45, labels, 0.25, measure=measure)
    fractions = head / np.float32([64, 48, 64, 48, 1, 1, 1, 1])[:, None]
    for output in head, fractions:
        (found,) = boxops.heads.yolov8_obb(xp.asarray(output[None]), resize=fit)
        assert found.fmt == "cxcywhr"
        assert xp.checked(found.indices).tolist() == kept
        boxes, mapped = xp.checked(found.boxes), fit.to_image(corners[kept])
        sides = np.linalg.norm(mapped[:, [0, 2]] - mapped[:, 1:2], axis=-1)
        longest_first = np.where(
            (sides[:, 0] > sides[:, 1])[:, None, None], mapped, mapped[:, [2, 1, 0, 3]]
        )
        expected = box_convert(longest_first.reshape(-1, 8), "xyxyxyxy", "cxcywhr")
        assert_allclose(box_iou(boxes, expected, "cxcywhr", aligned=True), 1, atol=1e-4)
        assert_allclose(fit.to_input(boxes, "cxcywhr")[:, :2], head[:2, kept].T, atol=1e-3)


def test_the_obb_head_as_records_and_through_the_stand_in(random):
    head = obb_head(random)
    found = boxops.heads.yolov8_obb(head)
    (rows,) = boxops.dropin.non_max_suppression(head[None], nc=3, rotated=True)
    assert_array_equal(rows[:, [0, 1, 2, 3, 6]], head[[0, 1, 2, 3, -1]].T[found.indices])
    record = found.to_coco(1)[0]
    corners = reference.corners(found.boxes[:1])[0]
    assert_allclose(record["segmentation"], [corners.ravel()], atol=1e-4)
    assert_allclose(record["bbox"], [*corners.min(0), *np.ptp(corners, axis=0)], atol=1e-4)
    with pytest.raises(ValueError, match=r"\(4 \+ 5 \+ 1, N\)"):
        boxops.heads.yolov8_obb(head, num_classes=5)
    head[-1] = np.nan
    with pytest.raises(ValueError, match=r"row \d+ of the head"):
        boxops.heads.yolov8_obb(head)
