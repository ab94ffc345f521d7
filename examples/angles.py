"""One rotated box in each of its three formats."""

import argparse

import matplotlib.pyplot as plt
from matplotlib.patches import Arc

import boxops

BOX = [50, 42, 60, 26, 30]  # cxcywhr


def draw_angle(axes, x, y):
    axes.plot([x, x + 30], [y, y], ":", color="gray")
    axes.add_patch(Arc((x, y), 44, 44, theta1=-BOX[4], theta2=0, color="tab:red"))
    axes.text(x + 24, y - 4, "r", color="tab:red")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="angles.png", help="the file to write")
    picture = parser.parse_args().picture

    corners = boxops.box_convert(BOX, "cxcywhr", "xyxyxyxy").reshape(4, 2)
    figure, panels = plt.subplots(1, 3, figsize=(9.6, 3.2), layout="constrained", sharey=True)
    for axes, fmt in zip(panels, ("cxcywhr", "xywhr", "xyxyxyxy"), strict=True):
        box = boxops.box_convert(BOX, "cxcywhr", fmt)
        axes.set(xlim=(0, 100), ylim=(84, 0), aspect="equal")
        axes.set_title(f"{fmt}\n{box.round().astype(int).tolist()}", fontsize=10)
        boxops.show_bboxes(axes, boxops.box_hull(box, fmt), colors="lightgray")
        boxops.show_bboxes(axes, box, colors="tab:blue", fmt=fmt)
        points = box.reshape(4, 2) if fmt == "xyxyxyxy" else box[None, :2]
        axes.plot(*points.T, "o", color="black")
        if fmt == "xyxyxyxy":
            for number, point in enumerate(points, 1):
                axes.text(*BOX[:2] + (point - BOX[:2]) * 1.17, number, ha="center", va="center")
        else:
            draw_angle(axes, *box[:2])
            axes.text(*corners[[2, 3]].mean(axis=0) + 5, "w")
            axes.text(*corners[[0, 3]].mean(axis=0) + [-6, 4], "h")
    panels[0].axline(BOX[:2], corners[[1, 2]].mean(axis=0), linestyle=":", color="gray")

    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
