"""From a real SSD's raw output to detections drawn on the photograph.

`portrait_ssd.npz` holds what SSD MobileNet v1 (TensorFlow, Apache-2.0, trained on COCO) gives for
the public-domain portrait of Grace Hopper that ships with matplotlib, and the detections that the
model's own post-processing makes of it.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data

import boxops

CLASS_NAMES = {0: "person", 31: "tie"}
MODEL_NMS_THRESHOLD = 0.6
MIN_CONFIDENCE = 0.5


def main():
    parser = argparse.ArgumentParser(description="Draw the detections of a real SSD.")
    parser.add_argument("picture", nargs="?", default="detections.png", help="the file to write")
    picture = parser.parse_args().picture

    model = np.load(Path(__file__).with_name("portrait_ssd.npz"))
    (rows,) = boxops.multibox_detection(
        model["class_probs"][None], model["offsets"][None], model["anchors"], MODEL_NMS_THRESHOLD
    )
    own = np.column_stack([model["ref_classes"], model["ref_scores"], model["ref_boxes"]])
    np.testing.assert_allclose(rows[: len(own)], own, atol=1e-5)

    photograph = plt.imread(get_sample_data("grace_hopper.jpg"))
    height, width = photograph.shape[:2]
    found = rows[(rows[:, 0] >= 0) & (rows[:, 1] > MIN_CONFIDENCE)]
    boxes = boxops.clip_boxes_to_image(
        found[:, 2:] * [width, height, width, height], (height, width)
    )
    labels = [f"{CLASS_NAMES[int(kind)]} {score:.2f}" for kind, score in found[:, :2]]
    for label, box in zip(labels, boxes, strict=True):
        print(f"{label:12} at {box.round().astype(int).tolist()}")
    print(f"The best {len(own)} of {len(rows):,} rows match the model's own detections.")

    figure, axes = plt.subplots(figsize=(3.4, 4), layout="constrained")
    axes.imshow(photograph)
    axes.set_axis_off()
    boxops.show_bboxes(axes, boxes, labels, ["lime", "gold"])
    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
