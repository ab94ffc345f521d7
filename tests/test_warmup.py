"""After `warmup`, a function reaches no kernel that it has not loaded."""

import subprocess
import sys

import numpy as np
import pytest

import boxops
from boxops import heads
from boxops._dispatch.capabilities import CAPABILITIES, UPRIGHT

from . import calls, head_samples, samples
from .libraries import needs_numba
from .test_processes import NO_COMPILING, ROOT, run

pytestmark = [pytest.mark.slow, needs_numba]
NAMES = {name.rpartition(".")[2]: name for name in CAPABILITIES}


@pytest.fixture
def reached(monkeypatch):
    """A function that tells which kernels a call uses."""
    from boxops._backends.cpu.jit.compiler import Kernel

    used = set()

    def look_up(kernel, key):
        used.add((kernel._function.__module__, kernel._function.__qualname__, str(key)))
        return dict.__getitem__(kernel, key)

    def reached(call, *arguments, **keywords):
        used.clear()
        heads.grids.cells.cache_clear()
        call(*arguments, **keywords)
        return set(used)

    monkeypatch.setattr(Kernel, "__getitem__", look_up, raising=False)
    return reached


def warmed(reached, name, known={}):  # noqa: B006
    if name not in known:
        known[name] = reached(boxops.warmup, "float32", name)
    return known[name]


@pytest.mark.parametrize("function", calls.ALL, ids=lambda each: each.__name__)
def test_each_function_alone(reached, function, dtype):
    name = NAMES[function.__name__]
    warm = reached(boxops.warmup, dtype, [name] + ["nms"] * (name == "evaluate"))  # see `calls`
    arguments = calls.arguments(function, lambda array: np.asfortranarray(array, dtype))
    assert reached(function, *arguments) - warm == set()
    if "fmt" in calls.names(function) and not name.startswith(("heads", "Resize")):
        for fmt in set(CAPABILITIES[name].formats) & {*UPRIGHT} - {"cxcywh"}:
            if name != "box_hull":
                assert reached(function, *arguments, fmt=fmt) - warm == set()


@pytest.mark.parametrize("family", head_samples.FAMILIES)
def test_a_head_with_any_option_and_layout(reached, random, family):
    head, arguments, keywords = head_samples.sample(family, random)
    warm = warmed(reached, f"heads.{head.__name__}")
    fit = boxops.Resize((50, 200), head_samples.SIZE, "center")
    forms = np.asarray, np.float16, lambda array: array.swapaxes(1, -1).copy().swapaxes(1, -1)
    for form in forms:
        given = [form(x) if getattr(x, "ndim", 0) == 3 else x for x in arguments]
        for options in {"resize": fit}, {"resize": fit, "clip": False, "multi_label": True}:
            assert reached(head, *given, **keywords, **options) - warm == set()


@pytest.mark.parametrize("side", [32, 128, 640, 2304])
def test_a_head_at_any_size(reached, random, side):
    warm = warmed(reached, "heads.yolox")
    output = random.random(((side // 32) ** 2 * 21, 7), "f")
    for options in {}, {"class_agnostic": True}, {"max_detections": 100}:
        assert reached(heads.yolox, output, side, **options) - warm == set()


@pytest.mark.parametrize("layout", samples.LAYOUTS)
def test_other_sizes_and_scenes(reached, random, layout):
    rotated = {"fmt": "cxcywhr"}
    for count in 20, 2500:
        boxes = np.float32(samples.LAYOUTS[layout](random, count))
        scores, turned = random.random(count, "f"), boxops.box_convert(boxes, "xyxy", "cxcywhr")
        for function, arguments, keywords in (
            (boxops.nms, (boxes, scores, 0.5), {"metric": "diou"}),
            (boxops.nms, (turned, scores, 0.125), rotated),
            (boxops.soft_nms, (boxes, scores), {}),
            (boxops.matrix_nms, (boxes, scores), {}),
            (boxops.weighted_nms, (boxes, scores, 0.5), {}),
            (boxops.overlapping_pairs, (boxes[:500], boxes, 0.5), {}),
            (boxops.overlapping_pairs, (turned[:200], turned, 0.5), rotated),
            (boxops.match_boxes, (boxes[:400], boxes + 1, 0.25), {}),
            (boxops.dropin.onnx_nms, (boxes[None], scores[None, None], 9, 0.5), {}),
        ):
            warm = warmed(reached, NAMES[function.__name__])
            assert reached(function, *arguments, **keywords) - warm == set()


def test_a_wrong_name_is_refused():
    with pytest.raises(ValueError, match=r"the nearest is 'heads\.yolox'"):
        boxops.warmup(only="yolox")


def test_the_command_fills_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    command = ["-m", "boxops", "warmup", "--dtypes", "float32", "--only", "dfl_targets"]
    done = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, check=True)
    assert b"100%" in done.stderr
    code = "import boxops, numpy; print(boxops.dfl_targets(numpy.ones((1, 4), 'f'), 2).sum())"
    assert run(NO_COMPILING + code) == "4.0"
