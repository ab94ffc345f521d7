"""Dask arrays: laziness, the single-machine answers, and a cluster of processes."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import heads

from . import calls, head_samples, samples
from .libraries import need
from .test_processes import run


def lazy(array, chunks=5):
    return need("dask.array").from_array(array, chunks)


@contextlib.contextmanager
def nothing_computed():
    with need("dask").config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
        yield


@pytest.fixture(autouse=True)
def _one_thread():
    with need("dask").config.set(scheduler="sync"):
        yield


def assert_same(result, expected):
    assert type(result) is type(expected) or not isinstance(expected, tuple)
    for part, clean in zip(calls.parts(result), calls.parts(expected), strict=True):
        assert isinstance(part, need("dask.array").Array)
        assert part.dtype == clean.dtype
        assert part.shape == clean.shape or np.isnan(part.size)
        assert_allclose(part.compute(), clean, rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("function", calls.ALL)
@pytest.mark.parametrize("chunks", [3, 100])
def test_every_function_takes_them(function, chunks):
    with nothing_computed() if function in calls.DIFFERENTIABLE else contextlib.nullcontext():
        result = function(*calls.arguments(function, lambda array: lazy(array, chunks)))
    assert_same(result, function(*calls.ALL[function]))


def test_geometry_broadcasts_and_takes_numpy_arrays_too(random):
    turned = samples.rotated(random, 24, 30).astype("f")
    batch, upright = turned.reshape(2, 1, 12, 5), boxops.box_hull(turned)
    for function, first, *rest in (
        (boxops.box_iou, batch, turned.reshape(3, 8, 5), "cxcywhr"),
        (lambda *given: boxops.box_ioa(*given, "xywhr", aligned=True), batch, turned[:12]),
        (boxops.box_convert, batch, "cxcywhr", "xyxyxyxy"),
        (boxops.box_convert, upright, "xyxy", "xywhr"),
        (boxops.encode_boxes, upright[:1], upright.reshape(2, 12, 4)),
        (boxops.box_area, upright[0]),
        (boxops.box_iou, upright[:0], upright),
    ):
        with nothing_computed():
            result = function(lazy(first, 3), *rest)
        assert_same(result, function(first, *rest))
    assert_same(boxops.box_iou(upright, lazy(upright)), boxops.box_iou(upright, upright))


def test_filtered_arrays_of_unknown_size(random):
    boxes, scores = samples.boxes(random, 40), random.random(40)
    some, values = (lazy(each)[lazy(scores) > 0.3] for each in (boxes, scores))
    boxes, scores = boxes[scores > 0.3], scores[scores > 0.3]
    with nothing_computed():
        results = boxops.box_iou(some, boxes), boxops.box_iou(some, some, aligned=True)
    assert_same(results, (boxops.box_iou(boxes, boxes), np.ones(len(boxes), "f")))
    assert_same(boxops.nms(some, values, 0.2), boxops.nms(boxes, scores, 0.2))


@pytest.mark.filterwarnings("ignore:Increasing number of chunks")
def test_the_limits_hold_for_a_chunk():
    boxes = need("dask.array").ones((10**6, 4), chunks=(10**3 * 20, 4))
    assert boxops.box_iou(boxes, boxes).shape == (10**6, 10**6)


def test_batches_map_over_chunks_of_images(random):
    anchors, scores = samples.boxes(random, 50), random.random((7, 50, 3), "f")
    labels = np.insert(samples.boxes(random, 28), 0, np.arange(28) % 4 - 1, axis=1).reshape(7, 4, 5)
    boxes, points = samples.boxes(random, 350).reshape(7, 50, 4), anchors[:, :2]
    match = boxops.match_max_iou(labels, anchors, 0.3, 0.1)
    for function, *arguments in (
        (boxops.multibox_target, anchors[None], labels),
        (boxops.multibox_detection, scores.mT, boxes.reshape(7, 200) / 99, anchors),
        (boxops.match_max_iou, labels, anchors, 0.3, 0.1),
        (boxops.match_atss, labels, anchors, [30, 20]),
        (boxops.match_simota, labels, boxes, scores, points, 8),
        (boxops.match_task_aligned, list(labels), boxes, scores, points),
        (boxops.match_hungarian, labels, boxes, scores),
        (boxops.match_targets, boxops.Match(lazy(match.objects, 3), None), labels),
        (boxops.hard_negatives, match.objects, match.quality),
    ):
        with nothing_computed():
            result = function(*(lazy(x, 3) if isinstance(x, np.ndarray) else x for x in arguments))
        assert calls.parts(result)[0].chunks[0] == (3, 3, 1)
        assert_same(result, function(*(match if type(x) is boxops.Match else x for x in arguments)))
    with nothing_computed(), pytest.raises(ValueError, match="iou_threshold"):
        boxops.multibox_target(anchors, lazy(labels), iou_threshold=2)


@pytest.mark.parametrize("family", head_samples.FAMILIES)
def test_heads_give_a_bag(random, family):
    head, arguments, keywords = head_samples.sample(family, random, images=3)
    with nothing_computed():
        bag = head(
            *(lazy(x, {0: 2}) if isinstance(x, np.ndarray) else x for x in arguments), **keywords
        )
    assert bag.npartitions == 2
    for result, expected in zip(bag.compute(), head(*arguments, **keywords), strict=True):
        assert_array_equal(result.boxes, expected.boxes)


def test_a_quantised_head_with_a_resize_for_each_image(random):
    stored = random.integers(0, 200, (3, 6, 21), np.uint8)
    fits = [boxops.Resize((side, 50), 64, "center") for side in (20, 30, 40)]
    bag = heads.yolov8(heads.Quantized(lazy(stored, {0: 2}), 0.005, 0), resize=fits)
    expected = heads.yolov8(heads.Quantized(stored, 0.005, 0), resize=fits)
    for result, clean in zip(bag.compute(), expected, strict=True):
        assert_array_equal(result.boxes, clean.boxes)


METRICS = {"xyxy": ["iou", "diou", "ios"], "cxcywhr": ["iou", "ios"]}
LAYOUTS = {"xyxy": samples.LAYOUTS, "cxcywhr": samples.ROTATED_LAYOUTS}


def check_nms(candidates, threshold, **options):
    count = len(candidates[0])
    with nothing_computed():
        chunked = (lazy(each, 1 + count // (5 - place)) for place, each in enumerate(candidates))
        kept = boxops.batched_nms(*chunked, threshold, **options)
    assert_same(kept, boxops.batched_nms(*candidates, threshold, **options))


@pytest.mark.slow
@pytest.mark.parametrize("fmt", METRICS)
@given(samples.nms_limits, st.data())
def test_nms_is_the_single_machine_one(fmt, limits, data):
    candidates = data.draw(samples.candidates(rotated=fmt == "cxcywhr"), label="candidates")
    overlaps = boxops.box_iou(candidates.boxes, candidates.boxes, fmt)
    threshold = data.draw(samples.thresholds_at(overlaps), label="threshold")
    metric = data.draw(st.sampled_from(METRICS[fmt]), label="metric")
    check_nms(candidates, threshold, **limits, fmt=fmt, metric=metric)


@samples.seeded(fmt=METRICS, count=[30, 700, 0, 1], repeats=5)
def test_nms_on_layouts(random, fmt, count):
    layout = samples.pick(random, list(LAYOUTS[fmt].values()))
    dtype = samples.pick(random, samples.FLOATS)
    scores = np.where(random.random(count) < 0.1, -np.inf, random.integers(0, 10, count) / 10)
    check_nms(
        (layout(random, count).astype(dtype), scores.astype(dtype), random.integers(0, 2, count)),
        samples.pick_threshold(random),
        fmt=fmt,
        metric=samples.pick(random, METRICS[fmt]),
        score_threshold=samples.pick(random, [None, 0.1, 2]),
        max_output=samples.pick(random, [None, 7]),
    )


def test_a_bad_row_is_named_by_its_place_in_the_whole():
    scores = np.where(np.arange(12) == 7, np.nan, 1)
    with pytest.raises(ValueError, match=r"scores\[7\] is nan"):
        boxops.nms(lazy(calls.BOXES), lazy(scores), 0.5).compute()


def test_a_filtered_batch_and_a_bad_image_in_it():
    labels, wanted = np.tile(calls.LABELS, (3, 1, 1)), lazy(np.arange(6) > 0, 2)
    expected = boxops.multibox_target(calls.BOXES, labels[1:])
    assert_same(boxops.multibox_target(calls.BOXES, lazy(labels, {0: 2})[wanted]), expected)
    labels[3, 1, 2] = np.nan
    with pytest.raises(ValueError, match=r"counting from image 2: labels\[1, 1\]"):
        boxops.multibox_target(calls.BOXES, lazy(labels, {0: 2}))[0].compute()


def scenes(random, count):
    """Among them one chain of suppressions that runs through every partition."""
    chain, order = samples.LAYOUTS["chain"](random, count).astype("f"), random.permutation(count)
    yield chain[order], -np.arange(count, dtype="f")[order]
    yield samples.boxes(random, count, "f", 1500), random.random(count)
    yield np.tile(np.float32([0, 0, 1, 1]), (count, 1)), np.ones(count)


@pytest.mark.slow
def test_no_task_holds_all_boxes(random):
    def rows(value):
        if isinstance(value, list):
            return sum(map(rows, value))
        return len(value.boxes) if hasattr(value, "boxes") else 0

    def measure(key, graph, state):
        held.append(sum(rows(state["cache"][each]) for each in state["dependencies"][key]))

    for boxes, scores in scenes(random, 8000):
        held = []
        with need("dask.callbacks").Callback(pretask=measure):
            boxops.nms(lazy(boxes, 1000), lazy(scores, 1000), 0.5).compute()
        assert 1000 <= max(held) < 3000


@pytest.mark.slow
def test_on_a_cluster_of_processes(random):
    distributed, dask = need("distributed"), need("dask")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
        dask.config.set(scheduler=client),
    ):
        for boxes, scores in scenes(random, 20_000):
            kept = boxops.nms(lazy(boxes, 4000), lazy(scores, 4000), 0.5)
            assert_same(kept, boxops.nms(boxes, scores, 0.5))
        assert_same(
            boxops.box_iou(lazy(calls.BOXES), calls.OTHERS),
            boxops.box_iou(calls.BOXES, calls.OTHERS),
        )
        targets = boxops.multibox_target(calls.BOXES, lazy(calls.LABELS, {0: 1}))
        assert_same(targets, boxops.multibox_target(calls.BOXES, calls.LABELS))


@pytest.mark.slow
def test_query_planning():
    need("dask")
    code = """
        import dask.array, numpy, boxops
        from tests import calls
        for function in calls.ALL:
            if function.__name__ == "evaluate":
                continue  # its sample multiplies chunks of unknown size, which this mode cannot
            given = calls.arguments(function, lambda array: dask.array.from_array(array, 5) * 1)
            results = calls.parts(function(*given))
            for result, expected in zip(results, calls.parts(function(*calls.ALL[function]))):
                assert isinstance(result, dask.array.Array)
                numpy.testing.assert_allclose(result.compute(), expected, atol=1e-12)
    """
    run(code, DASK_ARRAY__QUERY_PLANNING=True)


def test_each_image_may_have_its_own_anchors():
    truth = np.float32([[[0, 0, 4, 4]], [[5, 5, 9, 9]]])
    anchors = np.float32([[[0, 0, 4, 4], [1, 1, 2, 2]], [[0, 0, 4, 4], [5, 5, 9, 9]]])
    lazy = need("dask.array").from_array(truth, chunks=(1, 1, 4))
    for own in anchors, list(anchors), anchors.tolist():
        match = boxops.match_max_iou(lazy, own, 0.5, 0.4)
        assert match.objects.compute().tolist() == [[0, -1], [-1, 0]]
