"""Draw the headline cases of a page of tables that `python -m bench` printed."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

SHOWN = {
    "nms, 1 to 30 boxes, IoU 0.5": "NMS, up to 30 boxes",
    "nms, 200 to 500 boxes, IoU 0.5": "NMS, 200 to 500 boxes",
    "nms, 1,501 to 4,000 boxes, IoU 0.5": "NMS, 1,501 to 4,000 boxes",
    "nms, 1,000,000 scattered": "NMS, a million boxes",
    "rotated nms, 10,000 boxes": "rotated NMS, 10,000 boxes",
    "box_iou, 1000x1000": "IoU, 1,000 x 1,000",
    "rotated box_iou, 1000x1000": "rotated IoU, 1,000 x 1,000",
    "overlapping_pairs": "sparse overlap, a million each",
    "yolox at 640, score 0.25": "YOLOX head, score 0.25",
    "yolox at 640, score 0.001": "YOLOX head, score 0.001",
    "assign_anchor_to_bbox, 17,640 anchors, 44": "assigning 44 objects",
    "match_task_aligned, 8,400 anchors, 40": "task-aligned, 40 objects",
}


def draw(tables: str, path: Path) -> None:
    rows = [line.strip("| ").split(" | ") for line in tables.splitlines() if line.startswith("|")]
    chosen = [next(row for row in rows if row[0].startswith(start)) for start in SHOWN]
    ratios = [float(row[4].removesuffix("x").replace(",", "")) for row in chosen]
    figure = Figure((8, 4.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    colors = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    axes.barh(list(SHOWN.values()), [ratio - 1 for ratio in ratios], 0.7, 1, color=colors)
    for place, (row, ratio) in enumerate(zip(chosen, ratios, strict=True)):
        axes.text(max(ratio, 1) * 1.06, place, f"{ratio:g}x {row[2]}", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.5, 20 * max(ratios)), ylim=(len(chosen) - 0.4, -0.6))
    axes.set_xticks([1, 10, 100], ["1x", "10x", "100x"])
    axes.set_xlabel("times as fast as the fastest peer, one thread each")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("tables", type=Path, help="such as docs/benchmarks.md")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    draw(options.tables.read_text("utf-8"), options.picture)
