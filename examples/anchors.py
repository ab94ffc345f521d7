"""The anchor-box recipe in three pictures: anchors, their assignment, and NMS."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data

import boxops

OBJECTS = {"face": [0.33, 0.25, 0.70, 0.56], "tie": [0.43, 0.71, 0.57, 0.90]}
COLORS = "lime", "gold"
GRID = 12, 10
SIZES, RATIOS = [0.28, 0.18], [1, 2, 0.5]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="anchors.png", help="the file to write")
    picture = parser.parse_args().picture

    photograph = plt.imread(get_sample_data("grace_hopper.jpg"))
    height, width = photograph.shape[:2]
    to_pixels = np.array([width, height, width, height])
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(9.6, 4.1), layout="constrained")
    for axes in left, middle, right:
        axes.imshow(photograph)
        axes.set_axis_off()

    anchors = boxops.multibox_prior(GRID, SIZES, RATIOS)[0] * to_pixels
    left.set_title("Cell centres, and one cell's anchors")
    left.plot(*boxops.box_corner_to_center(anchors)[:, :2].T, ".", color="white", markersize=3)
    one_cell = anchors.reshape(*GRID, -1, 4)[4, 5]
    boxops.show_bboxes(left, one_cell, colors=["lime", "gold", "cyan", "magenta"])

    objects = np.array(list(OBJECTS.values())) * to_pixels
    matches = boxops.assign_anchor_to_bbox(objects, anchors)
    positive = np.flatnonzero(matches >= 0)
    middle.set_title(f"{len(positive)} of {len(anchors)} anchors are assigned")
    boxops.show_bboxes(middle, anchors[positive], colors=[COLORS[i] for i in matches[positive]])
    boxops.show_bboxes(middle, objects, list(OBJECTS), "white")

    # In place of a network: the true offsets with some noise, and the fit as the score.
    truths = objects[matches[positive]]
    offsets = boxops.offset_boxes(anchors[positive], truths)
    noise = np.random.default_rng(0).normal(0, 0.5, offsets.shape)
    predictions = boxops.offset_inverse(anchors[positive], offsets + noise)
    scores = boxops.box_iou(predictions, truths, aligned=True)
    kept = boxops.nms(predictions, scores, 0.5)
    right.set_title(f"NMS keeps {len(kept)} of {len(predictions)} predictions")
    boxops.show_bboxes(right, predictions, colors="gray")
    colors = [COLORS[i] for i in matches[positive][kept]]
    boxops.show_bboxes(right, predictions[kept], [f"{s:.2f}" for s in scores[kept]], colors)

    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
