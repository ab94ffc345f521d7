"""The examples, and the Python code in the manual."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from .libraries import need

ROOT = Path(__file__).parent.parent
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if CODE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize(
    ("name", "line"), [("detect", "match the model's own detections"), ("anchors", "Wrote")]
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
