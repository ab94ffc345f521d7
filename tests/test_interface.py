"""What `help()`, type checkers and pickles see of the public names."""

import doctest
import inspect
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import boxops
from boxops import dropin, heads

from .libraries import need
from .test_examples import CODE, PAGES, ROOT

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (boxops, heads, dropin)
    for name in module.__all__
}
CLASSES = {name: each for name, each in PUBLIC.items() if inspect.isclass(each)}
FUNCTIONS = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each)} | {
    f"{name}.{member}": method
    for name, each in CLASSES.items()
    for member, method in inspect.getmembers(each, inspect.isroutine)
    if not member.startswith("_") and method.__doc__ and member in vars(each)
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring_has_every_argument_the_result_and_an_example(name):
    text, signature = inspect.getdoc(FUNCTIONS[name]), inspect.signature(FUNCTIONS[name])
    section = text.partition("Args:\n")[2].partition("\n\n")[0]
    described = re.findall(r"^    \**(\w+):", section, re.MULTILINE)
    assert described == [each for each in signature.parameters if each != "self"]
    assert ("\nReturns:\n" in text) == (str(signature.return_annotation) != "None")
    assert "\nExample:\n" in text
    assert str(signature.return_annotation).removeprefix("typing.") not in ("Any", "Array")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * ("warmup" in name))
        for name in FUNCTIONS | CLASSES
    ],
)
def test_the_examples_in_a_docstring_run(name):
    text = inspect.getdoc((FUNCTIONS | CLASSES)[name])
    for module in {"matplotlib", "supervision", "cv2", "hotcoco"} & {*re.findall(r"\w+", text)}:
        need(module)
    test = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    report = []
    assert not doctest.DocTestRunner().run(test, out=report.append).failed, "".join(report)


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_is_pickled_under_its_public_name(name):
    module, _, own_name = name.rpartition(".")
    assert pickle.dumps(CLASSES[name], 0).startswith(f"c{module}\n{own_name}\n".encode())


def test_detections_that_version_0_2_0_pickled():
    full, listed = pickle.loads((ROOT / "tests/data/detections-0.2.0.pickle").read_bytes())
    for found in full, pickle.loads(pickle.dumps(full)):
        assert found.boxes.tolist() == [[0, 0, 4, 2], [1, 1, 9, 9]]
        assert (found.scores.tolist(), found.labels.tolist()) == ([0.75, 0.5], [2, 0])
        assert (found[1].indices.tolist(), found[1].extras.tolist()) == ([3], [[2]])
        assert np.array_equal(found.keypoints, np.ones((2, 2, 3)))
    assert listed[0].to_coco(1) == [
        {"image_id": 1, "category_id": 2, "bbox": [0, 0, 4, 2], "score": 0.75}
    ]


@pytest.mark.parametrize(
    ("library", "private"),
    [
        ("numba", r"numba\.(core|misc)|\._(cache|reduce|rebuild|getvalue)\b|_nrt|magic_tuple"),
        ("torch", r"torch(\.\w+)*\._[a-zA-Z]"),
        ("cupy", r"(cupy|cupyx|jit)(\.\w+)*\._[a-zA-Z]"),
    ],
)
def test_private_api_is_used_in_one_file(library, private):
    sources = Path(boxops.__file__).parent.rglob("*.py")
    users = [file.name for file in sources if re.search(private, file.read_text("utf-8"))]
    assert users == [f"{library}_internals.py"]


USER_PROGRAM = """\
from typing import Any, assert_type

import jax
import numpy as np
import numpy.typing as npt
import torch

import boxops

def use(array: npt.NDArray[np.float32], tensor: torch.Tensor, other: jax.Array) -> None:
    assert_type(boxops.box_iou(array, [[0, 0, 1, 1]]), np.ndarray[Any, Any])
    assert_type(boxops.box_area([[0, 0, 1, 1]]), np.ndarray[Any, Any])
    assert_type(boxops.nms(tensor, tensor, 0.5), torch.Tensor)
    assert_type(boxops.box_iou([[0, 0, 1, 1]], other), jax.Array)
    assert_type(boxops.match_max_iou([tensor], tensor, 0.5, 0.4).objects, torch.Tensor)
    assert_type(boxops.grid_anchors([1], [8], [8], [1], like=tensor), torch.Tensor)
    print(array[boxops.nms(array, array[:, 0], 0.5)])
    found = boxops.heads.yolov8(array)
    print(found.boxes, [each.scores for each in boxops.heads.yolov8(tensor)])
    print(found.bxoes)  # error
    boxops.box_convert(array, "cxcy", "xyxy")  # error
    boxops.generalized_box_iou_loss(tensor, tensor, reduction="avg")  # error
    boxops.nms(array, array, 0.5, metric="giou")  # error
    boxops.soft_nms(array, array, fmt="cxcywhr")  # error
    boxops.heads.yolov8(array, score_treshold=0.5)  # error
    boxops.box_area(array).detach()  # error
"""


def mypy_errors(folder):
    options = "--config-file=", "--check-untyped-defs", "--follow-imports=silent", "--output=json"
    command = (
        "mypy",
        *options,
        "--disable-error-code=import-untyped",
        "--allow-redefinition",
        folder,
    )
    found = map(json.loads, _run_module(*command).strip().splitlines())
    return [(e["file"], e["line"], e["message"]) for e in found if e["severity"] == "error"]


def pyright_errors(folder):
    report = json.loads(
        _run_module("pyright", "--outputjson", "--pythonpath", sys.executable, folder)
    )
    found = (each for each in report["generalDiagnostics"] if each["severity"] == "error")
    return [(each["file"], each["range"]["start"]["line"] + 1, each["message"]) for each in found]


def _run_module(module, *arguments):
    need(module)
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


@pytest.mark.slow
@pytest.mark.parametrize("errors_of", [mypy_errors, pyright_errors])
def test_type_checkers_flag_mistakes_and_pass_the_manual(errors_of, tmp_path, torch, monkeypatch):
    need("jax")
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # no looking for a newer version
    (tmp_path / "user.py").write_text(USER_PROGRAM)
    for number, page in enumerate(PAGES):
        code = "\n".join(CODE.findall(page.read_text("utf-8")))
        (tmp_path / f"page{number}_{page.stem.replace('-', '_')}.py").write_text(code, "utf-8")
    errors = errors_of(tmp_path)
    lines = enumerate(USER_PROGRAM.splitlines(), 1)
    expected = {("user.py", number) for number, line in lines if line.endswith("# error")}
    assert {(Path(file).name, line) for file, line, _ in errors} == expected, "\n".join(
        map(str, errors)
    )
