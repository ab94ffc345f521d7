"""The CPU kernels that read odd layouts or replace a function of NumPy, against NumPy."""

import functools
import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops._backends import cpu
from boxops._backends.cpu.geometry import pairwise
from boxops._backends.cpu.nms import indexed
from boxops._backends.cpu.screening import screen
from boxops._backends.protocol import Screen
from boxops._formulas.overlap import IOU

from . import reference, samples
from .test_processes import run

VIEWS = [
    lambda table: table,
    lambda table: table[:, :4],
    lambda table: table[::-2, 1:],
    lambda table: table[:, ::2],
    lambda table: table[:, -1],
    lambda table: table.T,
    lambda table: table[1:, None, :3],
    lambda table: np.broadcast_to(table[0], table.shape),
]


def check_every_half():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for dtype in map(np.dtype, "fd"):
        for view in halves, halves[::-1], halves.reshape(-1, 16)[:, :5]:
            found, expected = cpu.converted(view, dtype)[0], view.astype(dtype)
            assert_array_equal(found, expected, strict=True)
            assert_array_equal(np.signbit(found), np.signbit(expected))


def test_every_half_float_widens_exactly():
    check_every_half()


@pytest.mark.slow
def test_also_on_a_processor_without_half_floats():
    code = "from tests.test_kernels import check_every_half as check; check(); print('same')"
    assert run(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == "same"


@samples.seeded(source=["float16", "float32", "float64", "int32", "int64"], repeats=40)
def test_conversion_of_any_view(dtype, source, random):
    table = random.integers(-999, 999, (random.integers(2, 200), random.integers(4, 20)))
    for view in VIEWS:
        array = view(table.astype(source))
        found, bound = cpu.converted(array, np.dtype(dtype))
        assert_array_equal(found, array.astype(dtype), strict=True)
        assert found.flags.c_contiguous
        assert bound == abs(array).max()


@samples.seeded(repeats=40)
def test_rows_with_gaps_are_read_in_place(dtype, random):
    table = random.uniform(1, 9, (3, random.integers(1, 40), 7)).astype(dtype)
    for view in table[..., 2:6], table[0, ::-1, :4], table[:, ::2, 3:], table[1, 0, :4]:
        assert_array_equal(boxops.box_area(view), boxops.box_area(view.copy()))
        plain = view.copy()
        for pair in (
            (view, plain),
            (plain, view),
            (view, view[..., :1, :] if view.ndim > 1 else view),
        ):
            expected = boxops.decode_boxes(*(each.copy() for each in pair))
            assert_array_equal(boxops.decode_boxes(*pair), expected)


def test_logarithms_are_accurate(dtype, random):
    widths = np.exp(random.uniform(-60, 60, 5000) * random.random(5000) ** 8).astype(dtype)
    boxes = np.outer(widths, np.array([0, 0, 1, 1], dtype))
    unit = np.array([0, 0, 1, 1], dtype)
    found = boxops.encode_boxes(unit, boxes, weights=[1] * 4, max_ratio=1e30)[:, 2]
    assert_allclose(found, np.log(widths.astype(np.longdouble)), rtol=3 * np.finfo(dtype).eps)


def test_angles_are_accurate(random):
    boxes = np.tile([0.0, 0, 2, 1, 0], (5000, 1))
    boxes[:, 4] = random.uniform(-180, 180, 5000)
    corners = boxops.box_convert(boxes, "cxcywhr", "xyxyxyxy")
    assert_allclose(boxops.box_convert(corners, "xyxyxyxy", "cxcywhr"), boxes, atol=1e-13)


@pytest.mark.parametrize("bins", [2, 3, 4, 7, 16, 17, 33])
def test_means_of_distributions(dtype, random, bins):
    logits = (random.standard_normal((37, 4, bins)) * 9 + 500).astype(dtype)
    logits[0, 0, 0], logits[0, 1, -1], logits[0, 2, 1] = -np.inf, np.nan, np.inf
    with np.errstate(invalid="ignore"):
        powers = np.exp(logits.astype(float) - logits.max(axis=-1, keepdims=True))
    expected = powers @ np.arange(bins) / powers.sum(axis=-1)
    expected[0, 2] = 1
    found = boxops.dfl_decode(logits.reshape(37, -1))
    assert_allclose(found, expected, rtol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("columns", [3, 20, 1030])
def test_a_share_of_the_matrix_spills_into_no_other(random, columns):
    first, second = samples.boxes(random, 60), samples.boxes(random, columns)
    out = np.full((60, columns), -1, "f")
    pairwise._pairwise_kernel(IOU)[out.dtype](first[None], second[None], 0.0, out.ravel(), 7, 42)
    assert_array_equal(out[7:42], reference.iou(first[7:42], second))
    assert (np.delete(out, np.s_[7:42], axis=0) == -1).all()


@pytest.mark.parametrize("classes", [1, 2, 3, 4, 5, 9, 15, 16, 17, 33])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [5, 15, 16, 513, 1100])
def test_screening_reads_only_its_own_columns(random, classes, order, rows):
    table = np.full((rows, classes + 5), 99, "f", order)
    table[:, ::2], scores = np.nan, table[:, 2:-3]
    scores[:] = random.random(scores.shape) ** 8
    counts, *found = screen(scores[None], None, Screen(0.3, 0.0, 1.0))
    passing = np.flatnonzero(scores.max(axis=1) > np.float32(0.3))
    assert counts == [len(passing)]
    assert_array_equal(found, [passing, scores[passing].argmax(1), scores[passing].max(1)])
    for bad in -0.5, np.nan, 1.5:
        spoiled = table.copy(order)[:, 2:-3]
        spoiled[random.integers(rows), random.integers(classes)] = bad
        assert screen(spoiled[None], None, Screen(0.3, 0.0, 1.0)) is None


@pytest.mark.parametrize("by_column", [False, True])
def test_a_batch_in_which_more_rows_pass_than_have_room(random, by_column):
    scores = random.random((7, 5, 3000), "f").swapaxes(1, 2)
    scores = scores if by_column else scores.copy()
    counts, rows, labels, _ = screen(scores, None, Screen(0.75, 0.0, 1.0))
    passes = scores.max(axis=2) > 0.75
    assert counts == passes.sum(axis=1).tolist()
    assert_array_equal([rows, labels], [passes.nonzero()[1], scores[passes].argmax(axis=1)])


def check_bounds(masks):
    for mask, box in zip(masks, boxops.masks_to_boxes(masks), strict=True):
        rows, columns = np.nonzero(mask) if mask.any() else ([0], [0])
        assert box.tolist() == [min(columns), min(rows), max(columns), max(rows)]


@given(st.integers(1, 8), st.integers(1, 200), st.data())
def test_bounds_of_a_mask(height, width, data):
    mask, pixel = (
        np.zeros((height, width), bool),
        st.tuples(st.integers(0, height - 1), st.integers(0, width - 1)),
    )
    for row, column in data.draw(st.lists(pixel), label="pixels"):
        mask[row, column] = True
    check_bounds(mask[None])


@samples.seeded(repeats=40)
def test_bounds_of_sparse_masks(random):
    check_bounds(random.random((4, random.integers(1, 9), random.integers(1, 200))) < 0.004)


@samples.seeded(repeats=40)
def test_hard_negatives_among_many(dtype, random):
    share = random.choice([0.002, 0.03, 0.2])
    objects = random.choice([-2, -1, 0], random.integers(1, 3000), p=[0.2, 0.8 - share, share])
    losses = random.integers(-5, random.choice([2, 10**6]), len(objects)).astype(dtype)
    hardest = [row for row in np.argsort(-losses, kind="stable") if objects[row] == -1]
    found = np.flatnonzero(boxops.hard_negatives(objects, losses))
    assert found.tolist() == sorted(hardest[: 3 * (objects >= 0).sum()])


@pytest.mark.parametrize("extent", [300, 30_000, "mixed sizes"])
def test_the_index_and_the_tree_agree_on_many_boxes(monkeypatch, random, extent):
    make = samples.LAYOUTS.get(extent, functools.partial(samples.boxes, extent=extent))
    boxes, scores = make(random, 40_000).astype("f"), random.random(40_000)
    kept = boxops.nms(boxes, scores, 0.3)
    monkeypatch.setattr(indexed, "survivors", lambda *_: None)
    assert_array_equal(kept, boxops.nms(boxes, scores, 0.3))


@pytest.mark.parametrize("stored", ["float16", "float32", "float64", "int16"])
@pytest.mark.parametrize("order", "CF")
def test_onnx_classes_of_every_size(random, stored, order):
    boxes = samples.boxes(random, 300, extent=3000)
    passing = random.random((40, 300)) < random.choice([0, 0.02, 0.7, 0.7, 0.8, 1], (40, 1))
    scores = np.array(passing * random.integers(1, 99, passing.shape), stored, order=order)
    expected = [
        [0, label, box]
        for label, row in enumerate(scores)
        for box in reference.nms(boxes, row, 0.4, None, 0.5, 250)
    ]
    assert len(expected) > 4096  # more than one call of the kernel has room for
    assert boxops.dropin.onnx_nms(boxes[None], scores[None], 250, 0.4, 0.5).tolist() == expected


def check_wide_kernels():
    random = np.random.default_rng(0)
    boxes, scores = samples.boxes(random, 1500, extent=300), random.random(1500, "f").round(2)
    classes = random.integers(0, 3, 1500)
    for count in 100, 1500:
        given = boxes[:count], scores[:count]
        kept = boxops.batched_nms(*given, classes[:count], 0.4)
        assert kept.tolist() == reference.nms(*given, 0.4, classes[:count])
    for pair in (boxes[:70], boxes), (boxes, boxes[:3]), (boxes, boxes[:21]):
        assert_array_equal(boxops.box_iou(*pair), reference.iou(*pair))
    test_means_of_distributions(np.float32, random, 17)
    for width, order in (3, "C"), (5, "C"), (17, "C"), (17, "F"):
        test_screening_reads_only_its_own_columns(random, width, order, 600)
    picked, lowered = boxops.soft_nms(boxes, scores, idxs=classes)
    return hashlib.sha256(picked.tobytes() + lowered.tobytes()).hexdigest()


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_lanes():
    code = "from tests.test_kernels import check_wide_kernels as check; print(check())"
    assert run(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == check_wide_kernels()


def digest_of_decoding():
    offsets = np.random.default_rng(0).standard_normal((5000, 4), "f")
    return hashlib.sha256(boxops.decode_boxes(np.float32([0, 0, 3, 5]), offsets)).hexdigest()


@pytest.mark.slow
def test_the_fused_exponential_stays_in_its_own_kernel(tmp_path):
    code = """
    import boxops, numpy as np
    from tests.test_kernels import digest_of_decoding
    boxops.dfl_decode(np.ones((1, 8), "f"))
    print(digest_of_decoding())
    """
    alone = code.replace("boxops.dfl_decode", "len")
    assert run(code, NUMBA_CACHE_DIR=tmp_path / "a") == run(alone, NUMBA_CACHE_DIR=tmp_path / "b")
