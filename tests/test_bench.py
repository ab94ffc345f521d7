"""The benchmark leaves nothing out, and its chart can be drawn."""

import inspect
from pathlib import Path

import boxops

from .libraries import need

NOT_COMPUTING = {"bbox_to_rect", "show_bboxes", "warmup", "get_num_threads", "set_num_threads"}


def test_every_function_that_computes_has_a_case():
    public = {
        function
        for module in (boxops, boxops.heads, boxops.dropin)
        for name in set(module.__all__) - NOT_COMPUTING
        if inspect.isfunction(function := getattr(module, name))
    }
    public |= {boxops.Resize.to_image, boxops.Resize.to_input}
    assert {job.function for job in need("bench.sweep.jobs").JOBS} == public


def test_the_chart_is_drawn_from_the_manuals_figures(tmp_path):
    tables = (Path(__file__).parents[1] / "docs/benchmarks.md").read_text("utf-8")
    need("bench.chart").draw(tables, tmp_path / "speed.png")
    assert need("matplotlib.image").imread(tmp_path / "speed.png").std() > 0.1
