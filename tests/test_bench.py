"""The benchmark notices a wrong answer, and the manual shows what its JSON says."""

import json
from pathlib import Path

import numpy as np
import pytest

from bench import inputs, timing

from .libraries import need

ROOT = Path(__file__).parents[1]


@pytest.fixture
def results():
    return json.loads((ROOT / "docs/benchmarks.json").read_text())


@pytest.mark.parametrize(("last", "agrees"), [(3, True), (-3, False)])
def test_every_input_is_checked_against_the_first_peer(last, agrees):
    peers = {"oracle": timing.on_numpy(abs), "other": timing.on_numpy(np.negative)}
    case = timing.Case("case", [(1,), (2,), (last,)], timing.on_numpy(int), peers, timing.same)
    result = timing.run(case, 1e-4)
    assert result["agrees"] is agrees
    assert set(result["seconds"]) == {"boxops", "oracle", "other"}


def test_the_bundled_inputs_are_small_and_differ():
    assert (ROOT / "bench/data/nms_inputs.npz").stat().st_size <= 10**6
    counts = [len(boxes) for boxes, _, _ in inputs.Bundled().candidates(1000, 4000)]
    assert len(counts) == inputs.ROTATION
    assert 1000 <= min(counts) < max(counts) <= 4000


@pytest.mark.parametrize("page", ["README.md", "docs/benchmarks.md"])
def test_the_tables_are_those_of_the_json(page, results):
    report, text = need("bench.report"), (ROOT / page).read_text("utf-8")
    assert "<!-- bench: " in text
    assert report.fill(text, report.sections(results)) == text, "run python -m bench.report"


def test_a_lost_case_moves_to_the_losses_and_shows_in_the_chart(results, saved_figures, tmp_path):
    report = need("bench.report")
    name = report.names(stars=1)[0]
    report.cases_by_name(results)[name]["seconds"] = {"boxops": 2e-3, "slow": 1.0, "fast": 1e-3}
    parts = report.sections(results)
    assert f"| {name} | 2.0 ms | fast | 1.0 ms | 0.50x |" in parts["lost"]
    assert name not in parts["suppression"]

    report.draw(results, tmp_path / "speed.png")
    (axes,) = saved_figures[tmp_path / "speed.png"].axes
    assert axes.get_yticklabels()[0].get_text() == name.replace("`", "")
    assert (axes.patches[0].get_x(), axes.patches[0].get_width()) == (1, -0.5)
    assert axes.texts[0].get_text() == "0.50x fast"


def test_a_wrong_answer_is_not_published(results):
    results["startup"]["cases"][0]["agrees"] = False
    with pytest.raises(ValueError, match="differ from their oracles"):
        need("bench.report").sections(results)
