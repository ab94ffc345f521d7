"""`torch.compile`, `torch.export`, tracing and ONNX."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import heads
from boxops._backends.array_api.selection import SelectionBackend
from boxops._dispatch.capabilities import CAPABILITIES

from . import calls, head_samples, samples
from .head_samples import FAMILIES
from .libraries import need
from .test_processes import run

pytestmark = pytest.mark.slow
PLAIN = [f for f in calls.ALL if not hasattr(f, "first") and f.__name__ in CAPABILITIES]
OPERATORS = [f for f in PLAIN if CAPABILITIES[f.__name__].rows]


@pytest.fixture(autouse=True)
def _fresh(torch):
    torch.compiler.reset()


def module(torch, function):
    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    return Model().eval()


def tensors(torch, values):
    return [torch.tensor(x).float() if isinstance(x, np.ndarray) else x for x in values]


def assert_close(ours, expected):
    for pair in zip(calls.flat(ours), calls.flat(expected), strict=True):
        assert pair[0].dtype == pair[1].dtype
        assert_allclose(*(each.detach() for each in pair), rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("function", OPERATORS, ids=lambda each: each.__name__)
def test_each_function_is_a_sound_operator(torch, function):
    from boxops.graphs._templates import Template
    from boxops.graphs.torch import _OPERATORS

    arguments = tensors(torch, calls.ALL[function])
    call = Template((arguments, {}))
    given = call.text, call.tensors, call.floats, call.integers
    torch.library.opcheck(_OPERATORS[function.__name__], given)
    arguments[0].requires_grad_()
    compiled = torch.compile(lambda *given: function(*given), fullgraph=True, backend="aot_eager")
    ours, expected = compiled(*arguments), function(*arguments)
    assert type(ours) is type(expected)
    assert_close(ours, expected)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"padded": True, "max_detections": 7}])
def test_heads_compile_whole(torch, random, family, options):
    head, arguments, keywords = head_samples.sample(family, random)
    keywords = dict(zip(keywords, tensors(torch, keywords.values()), strict=True)) | options
    keywords |= {"keypoint_size": 3} if family == "yolov8" else {}
    keywords["resize"] = boxops.Resize((50, 200), head_samples.SIZE, "center")

    def call(*given):
        return head(*given, **keywords)

    arguments = tensors(torch, arguments)
    ours = torch.compile(call, fullgraph=True, backend="aot_eager")(*arguments)
    assert type(ours) is type(call(*arguments))
    assert_close(ours, call(*arguments))


def test_without_fullgraph_any_call_still_works(torch, random):
    head, (output,), keywords = head_samples.sample("yolov8", random)

    def call(output):
        match = torch.arange(40) % 3 - 2
        first, second = (boxops.sample_balanced(match, 8, seed=None)[0] for _ in range(2))
        return head(output, **keywords), head(output.numpy(), **keywords)[0].labels, first, second

    found, labels, *_ = torch.compile(call, backend="aot_eager")(torch.tensor(output))
    assert_close(found, head(torch.tensor(output), **keywords))
    assert_array_equal(labels, found[0].labels)


def test_the_first_use_may_be_inside_a_graph():
    code = """
    import torch, boxops
    def call(rows):
        kept = boxops.nms(rows[:, :4], boxops.box_area(rows[:, :4]), 0.5)
        return kept, boxops.heads.end_to_end(rows, fmt="xyxy").labels
    rows = torch.tensor([[0, 0, 4, 4, 0.5, 3], [0, 0, 4, 5, 0.75, 2]])
    print(*(x.tolist() for x in torch.compile(call, fullgraph=True, backend="eager")(rows)))
    """
    assert run(code) == "[1] [2, 3]"


def test_a_generator_samples_anew_each_time(torch):
    match, generator = torch.arange(400) % 3 - 2, torch.Generator().manual_seed(3)
    first, second = (boxops.sample_balanced(match, 16, seed=generator)[0] for _ in range(2))
    assert (first != second).any()
    assert (first == boxops.sample_balanced(match, 16, seed=generator.manual_seed(3))[0]).all()


@pytest.mark.parametrize("strict", [False, True])
def test_export_takes_any_size_and_loads_in_a_new_process(torch, random, tmp_path, strict):
    def forward(boxes, scores, labels):
        confident = scores > 0.25
        batch = boxes.expand(labels.shape[0], -1, -1)
        match = boxops.match_max_iou(labels, boxes, 0.5, 0.25)
        return (
            boxops.nms(boxes[confident], scores[confident], 0.5),
            boxops.nms(batch, batch[..., 0], 0.5, max_output=5, padded=True),
            boxops.multibox_target(boxes, labels),
            match,
            boxops.match_targets(match, labels),
            heads.rtdetr(batch - 50, batch / 200, fmt="xyxy", padded=True, max_detections=4),
        )

    def inputs(images, count):
        labels = np.insert(samples.boxes(random, images * 3), 0, 1, axis=1).reshape(images, 3, 5)
        return tuple(tensors(torch, (samples.boxes(random, count), random.random(count), labels)))

    count, images = torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC
    if not strict:
        count, images = torch.export.Dim("count"), torch.export.Dim("images")
    sizes = (({0: count}, {0: count}, {0: images}),)
    program = torch.export.export(
        module(torch, forward), inputs(2, 30), dynamic_shapes=sizes, strict=strict
    )
    given = inputs(3, 500)
    assert_close(program.module()(*given), forward(*given))
    if not strict:
        torch.export.save(program, tmp_path / "model.pt2")
        torch.save(given, tmp_path / "given.pt")
        code = f"""
        import torch, boxops.graphs.torch
        model = torch.export.load({str(tmp_path / "model.pt2")!r}).module()
        print(model(*torch.load({str(tmp_path / "given.pt")!r}))[0].tolist())
        """
        assert run(code) == str(forward(*given)[0].tolist())


def in_onnx_runtime(torch, model, example, sizes):
    runtime = need("onnxruntime")
    runtime.disable_telemetry_events()
    need("onnxscript")
    proto = torch.onnx.export(model, example, dynamic_shapes=sizes, verbose=False).model_proto
    assert [node.op_type for node in proto.graph.node].count("NonMaxSuppression") == 1
    session = runtime.InferenceSession(proto.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    return lambda *given: session.run(
        None, {k: x.numpy() for k, x in zip(names, given, strict=True)}
    )


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"max_output": 30, "score_threshold": 0.25, "padded": True, "fmt": "yxyx"}]
)
def test_onnx_runtime_gives_the_same_indices(torch, random, by_class, options):
    def forward(boxes, scores, ids):
        if by_class:
            return boxops.batched_nms(boxes, scores, ids, 0.25, **options)
        return boxops.nms(boxes, scores, 0.25, **options)

    def inputs(scene, count):
        boxes, scores = samples.LAYOUTS[scene](random, count) - 40, random.random(count).round(1)
        ids = torch.tensor(random.integers(-2, 2, count) * 10**10)
        return (*tensors(torch, (boxes, scores - 0.125)), ids)

    sizes = (({0: torch.export.Dim("count")},) * 3,)
    onnx = in_onnx_runtime(torch, module(torch, forward), inputs("mixed sizes", 20), sizes)
    for scene in samples.LAYOUTS:
        for count in 0, 1, 300:
            given = inputs(scene, count)
            assert_array_equal(onnx(*given)[0], forward(*given), f"{scene} {count}")


def test_what_onnx_cannot_hold_is_named(torch):
    need("onnxscript")
    given = tuple(tensors(torch, (calls.BOXES, calls.SCORES)))
    with pytest.raises(Exception, match="has only float32"):
        torch.onnx.export(module(torch, lambda x, y: boxops.nms(x.double(), y, 0.5)), given)


def test_detections_are_filtered_inside_a_graph(torch):
    def call(rows):
        found = heads.end_to_end(rows, fmt="xyxy")
        return found[found.scores > 0.6].labels

    rows = torch.tensor([[0, 0, 4, 4, 0.5, 3], [0, 0, 4, 5, 0.75, 2]])
    assert torch.compile(call, fullgraph=True, backend="eager")(rows).tolist() == [2]
    assert torch.export.export(module(torch, call), (rows,)).module()(rows).tolist() == [2]


def all_anchors(image):
    sizes = [image.shape[-2:], (image.shape[-2] // 2, image.shape[-1] // 2)]
    return (
        boxops.multibox_prior(image, [0.75, 0.5], [1, 2]),
        boxops.grid_anchors(sizes, [8, 16], [32, 64], [0.5, 1], like=image),
        boxops.ssd_anchors(sizes, [0.2, 0.5, 0.9], [2], like=image),
        *boxops.anchor_points(sizes, [8, 16], like=image),
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("way", ["trace", "export", "compile"])
def test_anchors_follow_the_size_of_the_input(torch, way):
    example, model = torch.zeros(1, 3, 8, 10), module(torch, all_anchors)
    if way == "trace":
        graph = torch.jit.trace(model, example)
    elif way == "export":
        sizes = ((dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC),),)
        graph = torch.export.export(model, (example,), dynamic_shapes=sizes).module()
    else:
        graph = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for image in example, torch.zeros(1, 3, 4, 16):
        for pair in zip(graph(image), all_anchors(image), strict=True):
            assert_array_equal(*pair, strict=True)


def test_traced_sizes_need_an_array_to_follow(torch):
    with pytest.raises(TypeError, match="need like="):
        torch.jit.trace(lambda x: boxops.anchor_points([x.shape], [8]), torch.zeros(4, 6))


def tiny_ssd(torch):
    """The book's network in small, with its anchors made in `forward`."""
    nn, sizes, ratios = torch.nn, [[0.2, 0.272], [0.37, 0.447], [0.54, 0.619]], [1, 2, 0.5]

    class TinySSD(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(nn.Conv2d(inputs, 8, 3, 2, 1) for inputs in (3, 8, 8))
            self.classes = nn.ModuleList(nn.Conv2d(8, 4 * 2, 3, padding=1) for _ in sizes)
            self.offsets = nn.ModuleList(nn.Conv2d(8, 4 * 4, 3, padding=1) for _ in sizes)

        def forward(self, x):
            anchors, logits, offsets = [], [], []
            for level, block in enumerate(self.blocks):
                x = block(x).relu()
                anchors.append(boxops.multibox_prior(x, sizes[level], ratios))
                logits.append(self.classes[level](x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, 2))
                offsets.append(self.offsets[level](x).permute(0, 2, 3, 1).flatten(1))
            return torch.cat(anchors, 1), torch.cat(logits, 1), torch.cat(offsets, 1)

    torch.manual_seed(0)
    return TinySSD().eval()


def test_tiny_ssd_compiles_whole(torch):
    net = tiny_ssd(torch)

    def step(images, labels):
        anchors, logits, offsets = net(images)
        wanted, mask, classes = boxops.multibox_target(anchors, labels)
        loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), classes)
        rows = boxops.multibox_detection(logits.softmax(2).transpose(1, 2), offsets, anchors)
        return loss + ((offsets - wanted) * mask).abs().mean(), rows

    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in (2, 3, 48, 56), (4, 3, 64, 40):
        given = torch.rand(shape), torch.tensor([[[0, 0.1, 0.2, 0.5, 0.6]]] * shape[0])
        results = [each(*given) for each in (compiled, step)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(each[0], [*net.parameters()]) for each in results))


def test_tiny_ssd_exports_to_onnx(torch):
    def detect(net, image):
        anchors, logits, offsets = net(image)
        boxes = boxops.offset_inverse(anchors[0], offsets.reshape(-1, 4))
        return boxes, logits[0, :, 1], boxops.nms(boxes, logits[0, :, 1], 0.5)

    net = tiny_ssd(torch)
    model = module(torch, functools.partial(detect, net))
    model.net = net
    sizes = ((dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC),),)
    onnx = in_onnx_runtime(torch, model, (torch.rand(1, 3, 48, 56),), sizes)
    image = torch.rand(1, 3, 40, 96)
    boxes, scores, kept = onnx(image)
    assert_allclose(boxes, detect(net, image)[0].detach(), atol=1e-5)
    assert_array_equal(kept, boxops.nms(boxes, scores, 0.5))
    assert 10 < len(kept) < len(boxes)


@pytest.mark.slow
def test_an_export_may_be_the_first_to_compile(torch, tmp_path):
    code = """
    import boxops, torch
    class Suppress(torch.nn.Module):
        def forward(self, boxes, scores):
            return boxops.nms(boxes, scores, 0.5)
    given = torch.tensor([[0.0, 0, 2, 2]] * 2), torch.tensor([1.0, 2])
    print(torch.export.export(Suppress(), given).module()(*given).tolist())
    """
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "[1]"


@pytest.mark.slow
def test_so_may_a_call_on_numpy_inside_an_export(torch, tmp_path):
    code = """
    import boxops, math, torch
    class Anchors(torch.nn.Module):
        def forward(self, shift):
            return shift + torch.from_numpy(boxops.multibox_prior((1, 1), [0.5], [1]))[0, 0]
    print(torch.export.export(Anchors(), (torch.zeros(4),)).module()(torch.zeros(4)).tolist())
    import numba
    print(numba.njit(lambda x: min(x, 2.0) + max(x, 1.0) + math.pow(x, 2))(3.0))
    """
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "[0.25, 0.25, 0.75, 0.75]\n14.0"


def test_finding_the_shapes_of_a_head_suppresses_nothing(torch, monkeypatch):
    calls = []
    best = SelectionBackend._best
    monkeypatch.setattr(SelectionBackend, "_best", lambda *given: calls.append(1) or best(*given))

    @torch.compile(fullgraph=True, backend="eager")
    def detect(output):
        return heads.yolox(output, 64, padded=True, max_detections=50).boxes

    assert detect(torch.zeros(84, 7)).shape == (50, 4)
    assert 0 < len(calls) < 20
