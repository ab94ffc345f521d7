"""Remake the tables of the manual and the README, and the chart, from the benchmark's JSON."""

import argparse
import json
import re
from pathlib import Path

from matplotlib.figure import Figure

from .groups import DEFAULT
from .timing import duration, fastest_peer

ROOT = Path(__file__).parents[1]

# The cases of each table. A star puts a case in the chart too, and two in the README's table.
TABLES = {
    "suppression": """
        * `nms`, 400 to 900 boxes
        ** `nms`, 1,000 to 4,000 boxes
        * `nms`, 8,000 to 20,000 boxes
        `nms`, 100,000 scattered boxes
        * `batched_nms`, 1,000 to 4,000 boxes
        * `soft_nms`, 2,000 to 4,000 boxes
        `nms` without JIT, 1,000 to 4,000 boxes""",
    "deploying": """
        ** `heads.yolov8` at 640, score 0.25
        * `heads.yolov8` at 640, score 0.001
        `heads.yolox` at 640, score 0.25
        * 30 masks at 1080p, as one array
        * `match_boxes`, 200 boxes""",
    "overlap": """
        `box_iou`, 100 x 100
        ** `box_iou`, 1,000 x 1,000
        `box_iou`, 8,400 x 20
        `generalized_box_iou`, 1,000 x 1,000
        rotated `box_iou`, 1,000 x 1,000
        * rotated `nms`, 10,000 boxes
        `overlapping_pairs`, 100,000 x 100,000
        `merge_tiles`, about 30,000 boxes""",
    "training": """
        `multibox_target`, 32 images of 5,444 anchors
        * `match_max_iou`, 75,600 anchors, 40 objects
        `match_simota`, 8,400 anchors, 40 objects
        ** `match_task_aligned`, 8,400 anchors, 40 objects
        `match_hungarian`, 300 queries, 40 objects
        `complete_box_iou_loss` and its torch gradient, 20,000 pairs""",
}


def names(tables=TABLES, stars=0):
    lines = (line.strip() for table in tables for line in TABLES[table].strip().splitlines())
    return [line.lstrip("* ") for line in lines if line.startswith("*" * stars)]


def _ratio(case):
    ratio = fastest_peer(case)[1]
    return f"{ratio:,.{0 if ratio >= 10 else 1 if ratio >= 1 else 2}f}x"


def _table(header, rule, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule.split(), *rows))


def _against_peers(cases):
    def row(case):
        peer, times = fastest_peer(case)[0], case["seconds"]
        return case["name"], duration(times["boxops"]), peer, duration(times[peer]), _ratio(case)

    header = "case", "boxops", "fastest peer", "its time", "ratio"
    return _table(header, "--- --: --- --: --:", map(row, cases))


def _startup(warm, cold):
    def cost(case, name):
        peak = case.get("bytes", {}).get(name)
        return duration(case["seconds"][name]) + (f", {peak / 1e6:.0f} MB" if peak else "")

    rows = [(x["name"], cost(x, "boxops"), x["oracle"], cost(x, x["oracle"])) for x in warm]
    rows += [(case["name"], cost(case, "boxops"), "", "") for case in cold]
    return _table(("a new process", "boxops", "peer", "its cost"), "--- --: --- --:", rows)


def cases_by_name(results):
    """Those against peers. A wrong answer anywhere stops the report."""
    if wrong := [
        x["name"] for group in results.values() for x in group["cases"] if not x["agrees"]
    ]:
        raise ValueError(f"these cases differ from their oracles: {wrong}")
    groups = (results[group] for group in DEFAULT if group != "startup")
    return {case["name"]: case for group in groups for case in group["cases"]}


def sections(results):
    """The Markdown that goes between each pair of markers."""
    cases = cases_by_name(results)
    lost = [name for name, case in cases.items() if fastest_peer(case)[1] < 1]
    listed = {table: [x for x in names([table]) if x not in lost] for table in TABLES}
    listed |= {"lost": lost, "headline": names(stars=2)}
    parts = {table: _against_peers(map(cases.get, each)) for table, each in listed.items()}
    cold = results["cold"]["cases"] if "cold" in results else []
    parts["startup"] = _startup(results["startup"]["cases"], cold)
    run = results[DEFAULT[0]]
    versions = ", ".join(" ".join(pair) for pair in run["versions"].items())
    parts["machine"] = (
        f"Measured on {run['processor']}, on the {run['inputs']} inputs, with {versions}."
    )
    return parts


def fill(page, parts):
    marked = re.compile(r"<!-- bench: (\w+) -->.*?<!-- end -->", re.DOTALL)
    return marked.sub(lambda x: f"<!-- bench: {x[1]} -->\n\n{parts[x[1]]}\n\n<!-- end -->", page)


def draw(results, path):
    cases = list(map(cases_by_name(results).get, names(stars=1)))
    peers, ratios = zip(*map(fastest_peer, cases), strict=True)
    figure = Figure((9, 4.4), dpi=100, layout="constrained")
    axes = figure.subplots()
    labels = [case["name"].replace("`", "") for case in cases]
    colors = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    axes.barh(labels, [ratio - 1 for ratio in ratios], 0.7, 1, color=colors)
    for place, (case, peer, ratio) in enumerate(zip(cases, peers, ratios, strict=True)):
        axes.text(max(ratio, 1) * 1.06, place, f"{_ratio(case)} {peer}", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", ylim=(len(cases) - 0.4, -0.6))
    axes.set_xticks([1, 10, 100], ["1x", "10x", "100x"])
    axes.set_xlim(0.9 * min(1, *ratios), 6 * max(ratios))
    axes.set_xlabel("times as fast as the fastest peer, one core each")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=ROOT / "docs/benchmarks.json")
    results = json.loads(parser.parse_args().results.read_text())
    parts = sections(results)
    for page in ROOT / "README.md", ROOT / "docs/benchmarks.md":
        page.write_text(fill(page.read_text("utf-8"), parts), "utf-8")
    draw(results, ROOT / "docs/speed.png")


if __name__ == "__main__":
    main()
