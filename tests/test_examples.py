"""The examples, and the Python code in the manual."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from .libraries import need
from .test_processes import run

ROOT = Path(__file__).parent.parent
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if CODE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize(
    ("name", "line"),
    [("detect", "match the model's own detections"), ("anchors", "Wrote"), ("angles", "Wrote")],
)
def test_an_example_draws_its_picture(name, line, tmp_path, monkeypatch, capsys):
    image = need("matplotlib.image")
    picture = tmp_path / "picture.png"
    monkeypatch.setattr(sys, "argv", [name, str(picture)])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert line in capsys.readouterr().out
    assert image.imread(picture).std() > 0.1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_code_prints_what_it_says(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(CODE.findall(page.read_text("utf-8")))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_training_runs_for_a_few_steps(tmp_path, monkeypatch, capsys):
    for module in "torch", "pycocotools", "tqdm":
        need(module)
    monkeypatch.setattr(sys, "argv", ["train_ssd", str(tmp_path / "out.png"), "--steps", "30"])
    runpy.run_path(str(ROOT / "examples/train_ssd.py"), run_name="__main__")
    assert float(re.search(r"pictures: (\S+)", capsys.readouterr().out)[1]) > 0.05


def anchor_recipes():
    names = {}
    exec("\n".join(CODE.findall((ROOT / "docs/training.md").read_text("utf-8"))), names)
    return names


def test_the_recipes_give_torchvisions_anchors(torch):
    detection, recipes = need("torchvision.models.detection"), anchor_recipes()
    ssd = detection.ssd300_vgg16(weights_backbone=None).anchor_generator
    for name, generator, size, maps in (
        (
            "retinanet",
            detection.retinanet._default_anchorgen(),
            (768, 1024),
            [(96 >> i, 128 >> i) for i in range(5)],
        ),
        ("ssd300", ssd, (300, 300), [(side, side) for side in (38, 19, 10, 5, 3, 1)]),
    ):
        images = detection.image_list.ImageList(torch.zeros(1, 3, *size), [size])
        (expected,) = generator(images, [torch.zeros(1, 1, *each) for each in maps])
        torch.testing.assert_close(torch.from_numpy(recipes[name]), expected, atol=1e-3, rtol=0)


def tiny_yolov8(path):
    """A model with one fixed box, whose score is the mean brightness of the input inside it."""
    onnx = need("onnx")
    need("onnxruntime")
    model = need("onnx.parser").parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        tiny (float[1, 3, 64, 64] images) => (float[1, 5, 1] output)
        <float[1, 4, 1] box = {24, 32, 16, 16}, int64[2] starts = {24, 16},
         int64[2] ends = {40, 32}, int64[2] axes = {2, 3}, int64[3] shape = {1, 1, 1}> {
            inside = Slice(images, starts, ends, axes)
            mean = ReduceMean(inside)
            score = Reshape(mean, shape)
            output = Concat<axis = 1>(box, score)
        }""")
    onnx.save(model, path)


def test_an_onnx_model_runs_where_torch_cannot_be_imported(tmp_path):
    tiny_yolov8(tmp_path / "model.onnx")
    image = need("PIL.Image").new("RGB", (256, 128))
    image.paste("white", (60, 28, 132, 100))
    image.save(tmp_path / "image.png")
    arguments = [str(tmp_path / name) for name in ("model.onnx", "image.png", "out.png")]
    printed = run(f"""
        import runpy, sys
        sys.modules["torch"] = None
        sys.argv[1:] = {[*arguments[:2], "--picture", arguments[2]]!r}
        runpy.run_path({str(ROOT / "examples/run_onnx.py")!r}, run_name="__main__")
    """)
    assert "label 0   score 1.000  box (64, 32, 128, 96)" in printed
    assert (tmp_path / "out.png").exists()
