"""Selection under `jax.jit`, `vmap`, `grad` and `export`, against the kernels."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import heads
from boxops._dispatch.capabilities import CAPABILITIES

from . import calls, head_samples, samples
from .head_samples import FAMILIES, SIZE, assert_same
from .libraries import need
from .test_processes import run

pytestmark = pytest.mark.slow
SCENES = [name for name in samples.LAYOUTS if name != "underflowing"]  # XLA has no subnormals
FIT = boxops.Resize((50, 200), SIZE, "center")


@pytest.fixture
def jax():
    """With the default 32-bit types, which the other tests turn off."""
    jax = need("jax")
    with jax.enable_x64(False):
        yield jax


def array_operations(jax, function, *arguments):
    """The jitted result, of a graph that has no callback and no more than two loops."""
    text = jax.jit(function).lower(*arguments).as_text()
    assert "callback" not in text
    assert text.count("stablehlo.while") <= 2
    return jax.jit(function)(*arguments)


def jitted(jax, function, arguments, keywords):
    """Call with all arrays traced, and the rest as constants."""
    leaves, tree = jax.tree.flatten((arguments, keywords))

    def call(*arrays):
        rest = iter(arrays)
        given = tree.unflatten([next(rest) if hasattr(x, "shape") else x for x in leaves])
        return function(*given[0], **given[1])

    return array_operations(jax, call, *[each for each in leaves if hasattr(each, "shape")])


@pytest.mark.parametrize("metric", ["iou", "diou", "ios"])
def test_nms_decides_as_the_kernels_do_at_the_threshold(jax, random, metric):
    boxes = samples.boxes(random, 4000, extent=10).reshape(2000, 2, 4)
    boxes[:, 1] = boxes[:, 0] + random.random((2000, 1), "f") * np.float32(1e-5)
    # Each pair has an IoU within rounding of 0.5, where a fused product would tip it.
    boxes[:, 1, 2] = boxes[:, 0, 0] + (boxes[:, 0, 2] - boxes[:, 0, 0]) / 2
    boxes[:, 1, [0, 1, 3]] = boxes[:, 0, [0, 1, 3]]
    nms = functools.partial(boxops.nms, iou_threshold=0.5, max_output=2, padded=True, metric=metric)
    scores = np.ones((2000, 2), "f")
    expected = nms(boxes, scores)
    assert metric != "iou" or 200 < (expected[:, 1] < 0).sum() < 1800
    assert_array_equal(array_operations(jax, nms, boxes, scores), expected)


@pytest.mark.parametrize("scene", SCENES)
def test_nms_under_jit_and_vmap(jax, random, scene):
    boxes = np.float32([samples.LAYOUTS[scene](random, 300) for _ in range(2)])
    scores, ids = random.random((2, 300), "f").round(1), random.integers(-1, 2, (2, 300))
    scores[:, :3] = -np.inf, np.inf, -0.0
    options = {"iou_threshold": 0.25, "max_output": 320, "padded": True}
    nms = functools.partial(boxops.batched_nms, **options)
    expected = nms(boxes, scores, ids)
    assert_array_equal(array_operations(jax, nms, boxes, scores, ids), expected)
    assert_array_equal(jax.vmap(nms)(boxes, scores, ids), expected)


def test_rotated_nms_and_assignment(jax, random):
    boxes, scores = samples.rotated(random, 200).astype("f"), random.random(200, "f")
    options = {"fmt": "cxcywhr", "max_output": 150, "padded": True}
    for function, arguments, keywords in (
        (boxops.nms, (boxes, scores, 0.25), options),
        (boxops.assign_anchor_to_bbox, (boxes[:9] + 1, boxes), {"fmt": "cxcywhr"}),
    ):
        expected = function(*arguments, **keywords)
        assert_array_equal(jitted(jax, function, arguments, keywords), expected)


def test_bad_values_take_no_part(jax):
    boxes = np.float32([[0, 0, 4, 4], [0, 0, np.inf, 4], [0, 0, 4, 4], [np.nan, 0, 4, 4]])
    options = {"max_output": 3, "padded": True}
    kept = jitted(jax, boxops.nms, (boxes, np.float32([np.nan, 3, 1, 2]), 0.5), options)
    assert kept.tolist() == [2, -1, -1]
    truth = np.float32([[4, 4, 0, 0], [0, 0, np.nan, 4], [0, 0, 4, 4]])
    assert jitted(jax, boxops.assign_anchor_to_bbox, (truth, boxes), {}).tolist() == [2, -1, 2, -1]
    classes, _ = jitted(jax, boxops.match_targets, (np.int32([0, 2, 7, -1]), truth), {})
    assert classes.tolist() == [-1, 1, -1, 0]


def test_a_result_of_varying_length_is_refused(jax):
    with pytest.raises(TypeError, match="pass padded=True and max_output"):
        jitted(jax, boxops.nms, calls.ALL[boxops.nms], {})
    with pytest.raises(TypeError, match="pass padded=True and max_detections"):
        jitted(jax, heads.yolox, (calls.CELL_ROWS, 32), {})
    with pytest.raises(TypeError, match=r"no values under jax\.jit"):
        jitted(jax, boxops.soft_nms, calls.ALL[boxops.soft_nms], {})
    options = {"padded": True, "max_detections": 3}
    with pytest.raises(TypeError, match="pass keypoint_size"):
        jitted(jax, heads.yolov8, (np.ones((11, 84), "f"),), {"num_classes": 1, **options})
    with pytest.raises(TypeError, match="pass class_scores"):
        jitted(jax, heads.yolov5, (np.ones((84, 6), "f"),), options)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("threshold", [0.0, 0.5])
def test_targets_under_jit(jax, random, scene, threshold):
    anchors = np.float32(samples.LAYOUTS[scene](random, 90))
    labels = np.float32([samples.without_inversion(samples.LAYOUTS[scene](random, 12))] * 2)
    labels = np.insert(labels, 0, random.integers(-1, 3, (2, 12)), axis=2)
    options = {"iou_threshold": threshold}
    ours = jitted(jax, boxops.multibox_target, (anchors, labels), options)
    expected = boxops.multibox_target(anchors, labels, **options)
    assert_array_equal(ours[2], expected[2])
    assert_array_equal(ours[1], expected[1])
    assert_allclose(ours[0], expected[0], rtol=1e-4, atol=1e-4)


BY_ANCHOR = [name for name, row in CAPABILITIES.items() if row.rows == "anchors"]


def single(value):
    return value.astype("f") if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("name", sorted({*BY_ANCHOR} - {"sample_balanced"}))
def test_functions_of_anchors_under_jit_vmap_and_grad(jax, name):
    function = getattr(boxops, name)
    arguments = calls.arguments(function, single)
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]

    def call(*arrays):
        return function(*arrays, *arguments[len(arrays) :])

    def loss(*arrays):
        return arrays[0].sum() + sum(each.sum() for each in jax.tree.leaves(call(*arrays)))

    expected, twice = call(*arrays), [np.stack([each, each]) for each in arrays]
    if CAPABILITIES[name].traced:
        array_operations(jax, call, *arrays)
    second = jax.tree.map(lambda each: each[1], jax.jit(jax.vmap(call))(*twice))
    for ours in jax.jit(call)(*arrays), second:
        jax.tree.map(functools.partial(assert_allclose, rtol=1e-5, atol=1e-5), ours, expected)
    assert_array_equal(jax.jit(jax.grad(loss))(*arrays), np.ones_like(arrays[0]))


def test_a_key_samples_alike_inside_and_outside_a_graph(jax):
    match = jax.numpy.arange(400) % 3 - 2
    sample = jax.jit(lambda key: boxops.sample_balanced(match, 16, seed=key))
    for make in jax.random.key, jax.random.PRNGKey:
        assert_array_equal(sample(make(1)), boxops.sample_balanced(match, 16, seed=make(1)))
        assert (sample(make(1))[0] != sample(make(2))[0]).any()
        assert sample(make(2))[1].sum() == 8


OPTIONS = [
    {},
    {"resize": FIT, "multi_label": True, "score_threshold": 0.125, "classes": [0, 2, 5]},
    {"resize": [FIT, boxops.Resize((90, 40), SIZE, "top_left")], "class_agnostic": True},
    {"resize": FIT, "clip": False, "max_detections": 150},
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", OPTIONS)
def test_heads_under_jit(jax, random, family, options):
    head, arguments, keywords = head_samples.sample(family, random)
    keywords |= {"padded": True, "max_detections": 9, **options}
    keywords |= {"keypoint_size": 3} if family == "yolov8" else {}
    assert_same(jitted(jax, head, arguments, keywords), head(*arguments, **keywords))


def other_heads(random):
    def levels(channels, strides=(8, 16, 32), mean=0.0):
        sizes = [(2, channels, -(-SIZE[0] // each), -(-SIZE[1] // each)) for each in strides]
        return [random.normal(mean, 2, size).astype("f") for size in sizes]

    five, fractions = (8, 16, 32, 64, 128), random.random((2, 126, 8), "f")
    turned = np.dstack([fractions[..., :4] * 50 + 4, fractions[..., 4:]]).swapaxes(1, 2)
    final = np.dstack(
        [fractions[..., :5] * np.float32([1, 1, 0.3, 0.3, 1]), fractions[..., 5] // 0.4]
    )
    corners = np.dstack([boxops.box_convert(final[..., :4] * 60, "cxcywh", "xyxy"), final[..., 4:]])
    anchors = [[10, 13, 16, 30], [30, 61, 62, 45], [116, 90, 156, 198]]
    faces = [x.reshape(2, -1, n) for n in (1, 4, 10) for x in levels(2 * n)]
    return [
        (heads.yolov8_levels, (levels(64), levels(5, mean=-4), SIZE)),
        (heads.yolov5_levels, (levels(18), anchors, SIZE)),
        (heads.retinanet, (levels(36, five), levels(27, five, -4), SIZE)),
        (heads.torchvision_fcos, (levels(4, five, 5), levels(3, five), levels(1, five), SIZE)),
        (heads.scrfd, ([abs(each) % 1 for each in faces], SIZE)),
        (heads.rtdetr, (fractions[..., 4:] * 8 - 7, fractions[..., :4])),
        (heads.yolov8_obb, (turned,)),
        (heads.yolov8, (fractions.swapaxes(1, 2) * np.float32([1] * 4 + [0.26] * 4)[:, None],)),
        (heads.end_to_end, (final,)),
        (heads.end_to_end, (corners,)),
    ]


@pytest.mark.parametrize("case", range(10))
def test_levels_and_units_under_jit(jax, random, case):
    head, arguments = other_heads(random)[case]
    options = {"padded": True, "max_detections": 12, "resize": FIT}
    expected = head(*arguments, **options)
    assert (expected.labels >= 0).sum() > 4
    assert_same(jitted(jax, head, arguments, options), expected)


def test_a_symbolic_batch_exports(jax, random):
    anchors = jax.numpy.asarray(head_samples.ANCHORS)

    def step(offsets, logits, labels, image):
        options = {"activation": "softmax", "padded": True, "max_detections": 5, "resize": FIT}
        found = heads.ssd(offsets, logits, anchors, **options)
        return (
            found,
            boxops.nms(found.boxes, found.scores, 0.125, max_output=4, padded=True),
            boxops.box_iou(labels[..., 1:], found.boxes),
            boxops.generalized_box_iou_loss(offsets, anchors, "mean"),
            boxops.multibox_target(anchors, labels),
            boxops.multibox_detection(jax.nn.softmax(logits).swapaxes(1, 2), offsets, anchors),
            boxops.multibox_prior(image, [0.5], [1, 2]),
            heads.yolov8(abs(logits).swapaxes(1, 2) % 1, padded=True, max_detections=3),
        )

    shapes = "b, 126, 4", "b, 126, 12", "b, g, 5", "b, 3, h, w"
    labels = np.float32([[[1, 0.1, 0.1, 0.5, 0.6], [0, 0.4, 0.3, 0.9, 0.6]]] * 3)
    offsets, logits, _ = head_samples.sample("ssd", random, images=3)[1]
    given = [*map(jax.numpy.asarray, (offsets, logits, labels, np.zeros((3, 3, 4, 6), "f")))]
    exported = jax.export.export(jax.jit(step))(*jax.export.symbolic_args_specs(given, [*shapes]))
    ours = jax.export.deserialize(exported.serialize()).call(*given)
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-4, atol=1e-4), ours, step(*given))


def test_results_are_pytrees(jax):
    found = boxops.Detections([[0, 0, 1, 2]], [0.5], [3])
    assert jax.tree.map(np.shape, found).boxes == (1, 4)
    assert jax.jit(lambda each: each)(found).labels.tolist() == [3]


def test_a_quantised_output_of_any_length_is_an_argument(jax):
    head = jax.jit(lambda output: heads.yolov8(output, padded=True, max_detections=2, resize=FIT))
    values = np.uint8([[200] * 126, [128] * 126, [40] * 126, [40] * 126, range(126)])
    expected = head.__wrapped__(heads.Quantized(values, 1 / 255, 0))
    assert_same(head(heads.Quantized(values, 1 / 255, 0)), expected)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("5, n"), "f")
    assert_same(jax.export.export(head)(spec).call(values / np.float32(255)), expected)


def test_an_eager_head_compiles_nothing(jax, random, caplog):
    head, (output,), keywords = head_samples.sample("yolov8", random)
    output = jax.numpy.asarray(output)
    with jax.log_compiles():
        counts = {len(head(output, **keywords, max_detections=most)[0]) for most in (3, 4, 5)}
    assert counts == {3, 4, 5}
    assert not caplog.records


def test_eager_geometry_compiles_nothing_and_has_the_bits_of_numpy(jax, random, caplog):
    boxes = samples.boxes(random, 31)
    given = jax.numpy.asarray(boxes)
    with jax.log_compiles():
        ious = boxops.complete_box_iou(given, given)
    assert isinstance(ious, jax.Array)
    assert not caplog.records
    assert_array_equal(ious, boxops.complete_box_iou(boxes, boxes))
    assert_array_equal(jax.jit(lambda: boxops.box_area(given))(), boxops.box_area(boxes))


@pytest.mark.slow
def test_eager_results_keep_their_sharding_or_stay_free(jax):
    code = """
    import jax, boxops
    from jax.sharding import Mesh, NamedSharding, PartitionSpec
    free = jax.numpy.array([[0.0, 0, 5, 5]] * 4)
    sharded = jax.device_put(free, NamedSharding(Mesh(jax.devices(), "x"), PartitionSpec("x")))
    bound = jax.device_put(free, jax.devices()[1])
    assert len((boxops.box_convert(free, "xywh", "xyxy") + sharded).devices()) == 2
    assert len(sharded[boxops.nms(free, free[:, 0], 1.0)].devices()) == 2
    assert len(boxops.box_iou(sharded, free).devices()) == 2
    print(boxops.box_area(bound).device.id)
    """
    assert run(code, XLA_FLAGS="--xla_force_host_platform_device_count=2") == "1"


def test_symbolic_sizes_go_with_a_concrete_like(jax):
    like = jax.numpy.zeros(4)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("h, w"), like.dtype)
    anchors = jax.jit(lambda image: boxops.multibox_prior(image.shape, [0.5], [1], like=like))
    found = jax.export.export(anchors)(shape).call(jax.numpy.zeros((2, 3)))
    assert_allclose(found, boxops.multibox_prior((2, 3), [0.5], [1]), atol=1e-6)
