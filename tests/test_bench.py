"""The benchmark leaves nothing out, and its chart can be drawn."""

from pathlib import Path

from . import calls
from .libraries import need


def test_every_function_that_computes_has_a_case():
    assert {job.function for job in need("bench.sweep.jobs").JOBS} == calls.computing_functions()


def test_the_chart_is_drawn_from_the_manuals_figures(tmp_path):
    tables = (Path(__file__).parents[1] / "docs/benchmarks.md").read_text("utf-8")
    need("bench.chart").draw(tables, tmp_path / "speed.png")
    assert need("matplotlib.image").imread(tmp_path / "speed.png").std() > 0.1
