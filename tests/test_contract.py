"""The rules that every function keeps."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import calls
from .calls import BOXES, SCORES, arguments, parts
from .libraries import need

each_function = pytest.mark.parametrize("function", calls.ALL)

NOT_INDICES = {
    "hard_negatives": bool,
    "sample_balanced": bool,
    "NMSBoxes": np.int32,
    "NMSBoxesBatched": np.int32,
}


def test_every_public_name_is_in_the_table_or_known_to_be_apart():
    assert set(map(inspect.unwrap, calls.ALL)) == set(
        map(inspect.unwrap, calls.computing_functions())
    )
    apart = {"bbox_to_rect", "show_bboxes", "get_num_threads", "set_num_threads", "warmup"}
    apart |= {
        "BACKGROUND",
        "IGNORE",
        "Coverage",
        "Detections",
        "Evaluation",
        "Masks",
        "Match",
        "Resize",
        "dropin",
        "heads",
    }
    assert set(boxops.__all__) - {function.__name__ for function in calls.ALL} == apart


@each_function
@pytest.mark.parametrize("given", ["float64", "float32", "float16", "int64", "int16", "uint8"])
def test_dtypes(xp, function, given):
    working = calls.float_type(function, given, xp.default_float)
    exact = NOT_INDICES.get(function.__name__, np.int64)
    if xp.name == "strict" and given == "float16":
        given = "float32"  # the standard has no half floats
    result = xp.call(function, *arguments(function, lambda array: array.astype(given)))
    for part, clean in zip(parts(result), parts(function(*calls.ALL[function])), strict=True):
        assert part.dtype == (working if clean.dtype.kind == "f" else exact)
        assert_allclose(part, clean, rtol=1e-5, atol=1e-5)


def _unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def _read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "column slice": lambda array: np.concatenate([array, array], -1)[..., : array.shape[-1]],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": _read_only,
    "unaligned": _unaligned,
    "big-endian": lambda array: array.astype(">f8"),
    "big-endian slice": lambda array: FORMS["column slice"](array).astype(">f8")[::-1].copy()[::-1],
    "long double": lambda array: array.astype(np.longdouble),
    "objects": lambda array: array.astype(object),
    "list": np.ndarray.tolist,
    "tuple of rows": tuple,
    "subclass": lambda array: array.view(np.recarray),
}


@each_function
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_answer_and_is_left_alone(function, form):
    given = arguments(function, lambda array: FORMS[form](array.copy()))
    for part, clean in zip(
        parts(function(*given)), parts(function(*calls.ALL[function])), strict=True
    ):
        assert isinstance(part, np.ndarray)
        assert_array_equal(part, clean, strict=True)
    for after, before in zip(given, calls.ALL[function], strict=True):
        assert_array_equal(after, before)


@pytest.mark.parametrize("kind", ["float64", "Float64", "Int32"])
def test_data_frames(kind):
    frame = need("pandas").DataFrame(np.c_[BOXES, SCORES], index=range(50, 62)).astype(kind)
    assert_array_equal(
        boxops.nms(frame[[0, 1, 2, 3]], frame[4], 0.1), boxops.nms(BOXES, SCORES, 0.1)
    )


def test_lists_follow_the_other_arguments(xp):
    result = xp.call(boxops.box_iou, BOXES.astype(xp.default_float), BOXES.tolist())
    assert result.dtype == xp.default_float
    assert_array_equal(result.diagonal(), 1)
    assert_array_equal(xp.call(boxops.box_area, list(BOXES)), boxops.box_area(BOXES))


def test_lists_with_arrays_deep_inside(xp):
    row = xp.asarray(np.array([1.0, 2, 4, 7]))
    assert xp.checked(boxops.box_area([[row[0], row[1], row[2], 6.0], row])).tolist() == [12, 15]


def test_lists_hide_no_second_library_or_mask(torch):
    with pytest.raises(TypeError, match=r"boxes\[0\] is a numpy array and boxes\[1\] is a torch"):
        boxops.box_area([BOXES[0], torch.ones(4)])
    with pytest.raises(TypeError, match=r"boxes\[1\] is a masked"):
        boxops.box_area([[0, 0, 1, 1], np.ma.masked_array(BOXES[0])])


def test_small_cases_of_odd_input():
    assert boxops.masks_to_boxes([]).shape == (0, 4)
    assert boxops.multibox_prior(np.zeros((2, 2), ">f8"), [1], [1]).dtype == np.float64
    assert boxops.remove_small_boxes(np.float32([[-3e38, 0, 3e38, 1]]), 1).tolist() == [0]


def test_mixed_floats_give_float64(xp):
    assert xp.call(boxops.box_iou, BOXES.astype(np.float32), BOXES).dtype == np.float64


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_integers_past_float32_are_not_rounded(xp, kind):
    boxes = (np.array([[0, 0, 4, 4], [1, 0, 5, 4]]) + 2**30).astype(kind)
    result = xp.call(boxops.box_iou, boxes, boxes)
    assert result.dtype == xp.default_float
    assert_allclose(result[0], [1, 0.6])
    assert xp.call(boxops.nms, boxes, np.ones(2), 0.5).tolist() == [0]


def test_bfloat16(torch):
    boxes = torch.tensor(BOXES, dtype=torch.bfloat16)
    assert_array_equal(boxops.box_area(boxes), boxops.box_area(BOXES).astype("f"), strict=True)
    jnp = need("jax.numpy")
    kept = boxops.nms(jnp.asarray(BOXES, jnp.bfloat16), jnp.asarray(SCORES, jnp.bfloat16), 0.1)
    assert_array_equal(kept, boxops.nms(BOXES, SCORES, 0.1))


def test_jax_without_64_bit_types():
    jax = need("jax")
    with jax.enable_x64(False):
        assert (
            boxops.box_iou(jax.numpy.ones((1, 4)).at[0, :2].set(0), [[0, 0, 2**32 + 1, 1]]) < 1e-9
        )
        for function in calls.ALL:
            result = function(*arguments(function, lambda a: jax.numpy.asarray(a.astype("i"))))
            for part, clean in zip(
                parts(result), parts(function(*calls.ALL[function])), strict=True
            ):
                assert_allclose(part, clean, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("nothing", [[], np.zeros(0, "f"), np.zeros((0, 4), "f")])
def test_no_boxes(xp, nothing):
    some, none = BOXES.astype("f"), np.zeros(0, "f")
    result = xp.call(boxops.box_iou, nothing, some)
    assert (result.shape, result.dtype) == ((0, 12), np.float32)
    assert xp.call(boxops.complete_box_iou, some, nothing).shape == (12, 0)
    assert xp.call(boxops.offset_inverse, nothing, some[:0]).shape == (0, 4)
    assert_array_equal(xp.call(boxops.nms, nothing, none, 0.5), np.zeros(0, np.int64), strict=True)
    assert xp.call(boxops.batched_nms, nothing, none, [], 0.5).shape == (0,)
    assert xp.call(boxops.assign_anchor_to_bbox, nothing, some).tolist() == [-1] * 12
    assert xp.call(boxops.assign_anchor_to_bbox, some, nothing).shape == (0,)


@pytest.mark.parametrize(("images", "objects", "count"), [(0, 2, 3), (2, 0, 3), (2, 2, 0)])
def test_no_images_objects_or_anchors(xp, images, objects, count):
    anchors, labels = BOXES[:count], np.ones((images, objects, 5))
    for form in labels, list(labels):
        offsets, mask, classes = xp.call(boxops.multibox_target, anchors, form)
        assert_array_equal(classes, np.zeros((images, count), np.int64), strict=True)
        assert offsets.shape == mask.shape == (images, 4 * count)
    head = np.ones((images, 2, count)), np.zeros((images, 4 * count)), anchors
    assert xp.call(boxops.multibox_detection, *head).shape == (images, count, 6)


@pytest.mark.parametrize("function", [x for x in calls.ALL if calls.first_name(x) != "like"])
@pytest.mark.parametrize(
    ("spoil", "word"),
    [
        (np.ma.masked_array, "masked"),
        (lambda a: a + 0j, "complex"),
        (lambda a: a.astype(str), "text"),
        (lambda a: None, "None"),
    ],
)
def test_what_is_no_array_of_real_numbers(function, spoil, word):
    first = calls.first_name(function)
    with pytest.raises(TypeError, match=f"{first}.*{word}"):
        function(spoil(calls.ALL[function][0]), *calls.ALL[function][1:])


def test_two_libraries_or_devices_are_named(torch):
    boxes = torch.tensor(BOXES)
    with pytest.raises(TypeError, match="boxes1 is a numpy array and boxes2 is a torch array"):
        boxops.box_iou(BOXES, boxes)
    with pytest.raises(TypeError, match="boxes is on cpu and scores is on meta"):
        boxops.nms(boxes, torch.tensor(SCORES, device="meta"), 0.5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: boxops.box_area(np.ones((3, 5))), ValueError, r"boxes .*\(\.\.\., 4\).*\(3, 5\)"),
        (lambda: boxops.box_area([[1, 2, 3, 4], [1, 2]]), ValueError, "boxes.*differ in length"),
        (lambda: boxops.box_area(BOXES > 0), TypeError, "boxes.*bool"),
        (lambda: boxops.box_iou(BOXES[0], BOXES), ValueError, r"boxes1.*\(4,\)"),
        (lambda: boxops.box_convert(BOXES, "xyxy", "ltrb"), ValueError, "out_fmt.*'ltrb'"),
        (lambda: boxops.nms(BOXES, SCORES[:5], 0.5), ValueError, "scores.*12 boxes, got 5"),
        (lambda: boxops.nms(BOXES, SCORES[:, None], 0.5), ValueError, r"scores.*\(12, 1\)"),
        (lambda: boxops.nms(BOXES[:, :3].copy(), SCORES, 0.5), ValueError, r"boxes.*\(12, 3\)"),
        (lambda: boxops.nms(BOXES, SCORES, 50), ValueError, r"iou_threshold.*\[0, 1\].*50"),
        (lambda: boxops.nms(BOXES, SCORES, np.nan), ValueError, "iou_threshold"),
        (lambda: boxops.nms(BOXES, SCORES, "0.5"), TypeError, "iou_threshold"),
        (lambda: boxops.nms(BOXES, SCORES, 0.5, max_output=-1), ValueError, "max_output"),
        (lambda: boxops.nms(BOXES, SCORES, 0.5, max_output=1.5), TypeError, "max_output"),
        (lambda: boxops.nms(BOXES, SCORES, 0.5, score_threshold=np.nan), ValueError, "score_thr"),
        (lambda: boxops.batched_nms(BOXES, SCORES, [1], 0.5), ValueError, "idxs.*got 1"),
        (lambda: boxops.batched_nms(BOXES, SCORES, SCORES / 5, 0.5), ValueError, "idxs.*whole"),
        (lambda: boxops.encode_boxes(BOXES, BOXES, weights=(1, 2)), ValueError, "weights"),
        (lambda: boxops.clip_boxes_to_image(BOXES, (9, 9, 3)), ValueError, "size.*height, width"),
        (lambda: boxops.multibox_prior((9, 9, 3), [1], [1]), ValueError, "data.*height, width"),
        (lambda: boxops.multibox_prior((9, 9), [], [1]), ValueError, "sizes"),
        (lambda: boxops.multibox_prior((9, 9), [1], [0]), ValueError, "ratios"),
        (lambda: boxops.multibox_target(BOXES, np.ones((2, 5))), ValueError, r"\[labels\]"),
        (lambda: boxops.multibox_target(np.ones((2, 3, 4)), []), ValueError, "anchors"),
        (lambda: boxops.offset_boxes(BOXES, BOXES, eps=0), ValueError, "eps"),
        (lambda: boxops.tile_grid(2**63 - 1, 2**62, 0), ValueError, "image_size"),
        (lambda: boxops.warmup("int8"), ValueError, "dtypes"),
        (lambda: boxops.set_num_threads(0), ValueError, "count"),
    ],
)
def test_errors_name_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_limits_are_refused_before_any_work():
    def many(count):
        return np.broadcast_to(np.ones(4, np.int8), (count, 4))

    with pytest.raises(ValueError, match="2,147,483,648"):
        boxops.nms(many(2**31), many(2**31)[:, 0], 0.5)
    with pytest.raises(ValueError, match="4,900,000,000"):
        boxops.box_iou(many(70_000), many(70_000))
    with pytest.raises(ValueError, match="40,000,000,000"):
        boxops.multibox_prior((10**5, 10**5), [1], [1])


def test_cpu_tensors_reach_the_kernels_without_a_copy(torch):
    from boxops.suppression.greedy import _NMS

    tensors = torch.tensor(BOXES), torch.tensor(SCORES)
    addresses = _NMS.run(lambda _, *arrays: [array.ctypes.data for array in arrays], *tensors)
    assert addresses == [tensor.data_ptr() for tensor in tensors]


COLUMNS = {
    "pandas": lambda rows: need("pandas").Series(rows),
    "pandas values": lambda rows: need("pandas").Series(rows).to_numpy(),
    "polars": lambda rows: need("polars").Series(rows),
    "arrow": lambda rows: need("pyarrow").array(rows),
    "arrow chunks": lambda rows: need("pyarrow").chunked_array([rows[:1], rows[1:]]),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_of_lists_holds_boxes(kind):
    column, rows = COLUMNS[kind], BOXES.tolist()
    assert_array_equal(boxops.box_iou(column(rows), BOXES), boxops.box_iou(BOXES, BOXES))
    images = [rows[:2], [], rows[2:]]
    ours, expected = (boxops.match_max_iou(x, BOXES, 0.5, 0.4) for x in (column(images), images))
    assert_array_equal(ours, expected)
    assert_array_equal(boxops.anchor_coverage(column(rows), BOXES).best_iou, np.ones(12))
    with pytest.raises(ValueError, match="boxes must be rectangular"):
        boxops.box_area(column([rows[0], rows[1][:3]]))
    with pytest.raises(TypeError, match="boxes must hold real numbers, got NoneType"):
        boxops.box_area(column([rows[0], None]))


class EagerTensor:
    """What boxops sees of a tensor of TensorFlow."""

    __module__ = "tensorflow.python.framework.ops"
    dtype = None

    def __init__(self, array):
        self._array, self.shape, self.ndim = array, array.shape, array.ndim

    def __array__(self, dtype=None, copy=None):
        return self._array


def test_tensors_that_cannot_be_given_back_are_refused():
    for call in (
        lambda: boxops.generalized_box_iou_loss(BOXES, EagerTensor(BOXES)),
        lambda: boxops.box_area([EagerTensor(row) for row in BOXES]),
        lambda: boxops.match_max_iou([EagerTensor(BOXES)], BOXES, 0.5, 0.4),
        lambda: boxops.multibox_prior(EagerTensor(BOXES), [1], [1]),
    ):
        with pytest.raises(TypeError, match=r"is a tensorflow tensor.*numpy\.asarray"):
            call()
    assert boxops.clip_boxes_to_image(BOXES, EagerTensor(np.array([5, 5]))).max() == 5
