"""The examples, and the Python code in the manual."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from . import reference
from .libraries import need
from .test_processes import run

ROOT = Path(__file__).parent.parent
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if CODE.search(page.read_text("utf-8"))
]


@pytest.fixture
def run_example(saved_figures, tmp_path, monkeypatch):
    """Run an example as a script, and return the panels of the picture that it wrote."""

    def run_script(name, *options):
        picture = tmp_path / "picture.png"
        monkeypatch.setattr(sys, "argv", [name, str(picture), *options])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        assert picture.read_bytes().startswith(b"\x89PNG")
        return saved_figures[picture].axes

    return run_script


def drawn_boxes(axes):
    return np.array([patch.get_bbox().extents for patch in axes.patches]).reshape(-1, 4)


def drawn_texts(axes):
    return [text.get_text() for text in axes.texts]


def test_detect_draws_the_models_own_detections(run_example, capsys):
    (axes,) = run_example("detect")
    assert "match the model's own detections" in capsys.readouterr().out
    assert axes.images[0].get_size() == (600, 512)
    with np.load(ROOT / "examples/portrait_ssd.npz") as model:
        boxes, scores = model["ref_boxes"][:2], model["ref_scores"]
    assert_allclose(drawn_boxes(axes), boxes.clip(0, 1) * [512, 600, 512, 600], atol=0.01)
    assert drawn_texts(axes) == [f"person {scores[0]:.2f}", f"tie {scores[1]:.2f}"]


def test_anchors_draws_each_step_of_the_recipe(run_example):
    left, middle, right = run_example("anchors")
    centres = [[51.2 * (x + 0.5), 50 * (y + 0.5)] for y in range(12) for x in range(10)]
    # The example scales anchors of a 12 x 10 map to 600 x 512 pixels, so x stretches a little.
    shapes = [(0.28, 1), (0.18, 1), (0.28, 2), (0.28, 0.5)]
    halves = np.array(
        [[307.2 * size * ratio**0.5, 300 * size / ratio**0.5] for size, ratio in shapes]
    )
    anchors = np.vstack([np.c_[centre - halves, centre + halves] for centre in centres])
    assert_allclose(left.lines[0].get_xydata(), np.repeat(centres, 4, axis=0), atol=1e-3)
    assert_allclose(drawn_boxes(left), anchors.reshape(12, 10, 4, 4)[4, 5], atol=1e-3)

    objects = np.array([[168.96, 150, 358.4, 336], [220.16, 426, 291.84, 540]])
    assigned = anchors[np.array(reference.assign(objects, anchors)) >= 0]
    assert_allclose(drawn_boxes(middle), np.r_[assigned, objects], atol=1e-3)
    assert drawn_texts(middle) == ["face", "tie"]
    assert middle.get_title() == f"{len(assigned)} of 480 anchors are assigned"

    predictions, kept = np.split(drawn_boxes(right), [len(assigned)])
    scores = reference.iou(predictions, objects).max(axis=1)
    best = reference.nms(predictions, scores, 0.5)
    assert_allclose(kept, predictions[best])
    assert drawn_texts(right) == [f"{score:.2f}" for score in scores[best]]
    assert right.get_title() == f"NMS keeps 2 of {len(assigned)} predictions"


def test_angles_draws_one_box_in_three_formats(run_example):
    panels = run_example("angles")
    (corners,) = reference.corners(np.array([[50, 42, 60, 26, 30]]))
    for axes, marked in zip(panels, ([[50, 42]], corners[:1], corners), strict=True):
        hull, outline = axes.patches[:2]
        assert_allclose(hull.get_bbox().get_points(), [corners.min(0), corners.max(0)], atol=1e-4)
        assert_allclose(outline.get_xy()[:4], corners, atol=1e-4)
        assert_allclose(axes.lines[0].get_xydata(), marked, atol=1e-4)
    assert [axes.get_title() for axes in panels] == [
        "cxcywhr\n[50, 42, 60, 26, 30]",
        "xywhr\n[18, 46, 60, 26, 30]",
        "xyxyxyxy\n[18, 46, 69, 16, 82, 38, 31, 68]",
    ]
    assert list(map(drawn_texts, panels)) == [list("rwh"), list("rwh"), list("1234")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_code_prints_what_it_says(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(CODE.findall(page.read_text("utf-8")))
    for module in re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE):
        need(module)
    if "ultralytics.utils.loss" in code:  # so that the page's swap is undone
        loss = need("ultralytics.utils.loss")
        monkeypatch.setattr(loss, "TaskAlignedAssigner", loss.TaskAlignedAssigner)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@pytest.mark.slow
def test_training_runs_for_a_few_steps(run_example, capsys):
    for module in "torch", "hotcoco", "tqdm":
        need(module)
    panels = run_example("train_ssd", "--steps", "30")
    assert [axes.images[0].get_size() for axes in panels] == [(64, 64)] * 4
    assert float(re.search(r"\nall +\S+ +(\S+)", capsys.readouterr().out)[1]) > 0.05


def anchor_recipes():
    names = {}
    blocks = CODE.findall((ROOT / "docs/training.md").read_text("utf-8"))
    exec("\n".join(block for block in blocks if "ultralytics" not in block), names)
    return names


@pytest.mark.slow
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
    entries = {"task": "detect", "imgsz": "[64, 64]", "names": "{0: 'light'}"}
    onnx.helper.set_model_props(model, entries)
    need("cv2")
    onnx.save(model, path)


@pytest.mark.slow
@pytest.mark.parametrize("family", [[], ["--family", "yolov8"]])
def test_an_onnx_model_runs_where_torch_cannot_be_imported(tmp_path, family):
    tiny_yolov8(tmp_path / "model.onnx")
    image = need("PIL.Image").new("RGB", (256, 128))
    image.paste("white", (60, 28, 132, 100))
    image.save(tmp_path / "image.png")
    arguments = [str(tmp_path / name) for name in ("model.onnx", "image.png", "out.png")]
    printed = run(f"""
        import runpy, sys
        sys.modules["torch"] = None
        sys.argv[1:] = {[*arguments[:2], *family, "--picture", arguments[2]]!r}
        runpy.run_path({str(ROOT / "examples/run_onnx.py")!r}, run_name="__main__")
        import matplotlib.pyplot
        (axes,) = matplotlib.pyplot.gcf().axes
        boxes = [patch.get_bbox().extents.tolist() for patch in axes.patches]
        print("drawn", boxes, [text.get_text() for text in axes.texts])
    """)
    assert "label 0   score 1.000  box (64, 32, 128, 96)" in printed
    name = "0" if family else "light"
    assert printed.endswith(f"drawn [[64.0, 32.0, 128.0, 96.0]] ['{name} 1.00']")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
