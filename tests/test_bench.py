"""The benchmark leaves nothing out, and its chart can be drawn."""

from pathlib import Path

import pytest

from . import calls
from .libraries import need


@pytest.mark.slow
def test_every_function_that_computes_has_a_case():
    assert {job.function for job in need("bench.sweep.jobs").JOBS} == calls.computing_functions()


def draw_chart(tables, path, saved_figures):
    """For each bar from the top: its label, where it ends, and the text beside it."""
    need("bench.chart").draw(tables, path)
    (axes,) = saved_figures[path].axes
    assert axes.yaxis_inverted()
    assert {bar.get_x() for bar in axes.patches} == {1}
    return [
        (label.get_text(), bar.get_x() + bar.get_width(), text.get_text())
        for label, bar, text in zip(axes.get_yticklabels(), axes.patches, axes.texts, strict=True)
    ]


def test_each_bar_shows_the_ratio_and_peer_of_its_case(saved_figures, tmp_path):
    shown = need("bench.chart").SHOWN
    ratios = [0.5, 1250.0, *range(2, len(shown))]
    rows = [
        f"| {case} | 1 us | peer{ratio} | 9 us | {ratio:,.1f}x | 3x |"
        for case, ratio in zip(shown, ratios, strict=True)
    ]
    assert draw_chart("\n".join(rows[::-1]), tmp_path / "speed.png", saved_figures) == [
        (label, ratio, f"{ratio:g}x peer{ratio}")
        for label, ratio in zip(shown.values(), ratios, strict=True)
    ]


def test_the_chart_is_drawn_from_the_manuals_figures(saved_figures, tmp_path):
    tables = (Path(__file__).parents[1] / "docs/benchmarks.md").read_text("utf-8")
    bars = draw_chart(tables, tmp_path / "speed.png", saved_figures)
    for case, (_, end, text) in zip(need("bench.chart").SHOWN, bars, strict=True):
        row = next(line for line in tables.splitlines() if line.startswith(f"| {case}"))
        assert f"| {end:,.1f}x |" in row
        assert f"| {text.split(' ', 1)[1]} |" in row
