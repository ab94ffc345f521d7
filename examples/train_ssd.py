"""Train a tiny SSD on generated pictures of discs, blocks and crosses, and draw what it finds.

Needs `pip install torch tqdm ".[plot,eval]"`. It takes about a minute on two cores.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn
from tqdm import trange

import boxops

SIDE, BATCH = 64, 32
CLASSES = "disc", "block", "cross"
ANCHORS = boxops.grid_anchors([8, 4], [8, 16], [13, 24], [0.6, 1, 1.6], like=torch.empty(0))
PER_CELL = 3


def draw_picture(random):
    """An image (3, SIDE, SIDE), and its rows of class and box."""
    image, labels = random.random((3, SIDE, SIDE), np.float32) * 0.3, np.empty((0, 5), np.float32)
    for _ in range(random.integers(1, 5)):
        width, height = (random.uniform(12, 26) * random.uniform(0.85, 1.15, 2)).astype(int)
        left, top = random.integers(0, [SIDE - width, SIDE - height])
        box, kind = [left, top, left + width, top + height], random.integers(len(CLASSES))
        if boxops.box_iou([box], labels[:, 1:]).any():
            continue
        y, x = abs(np.linspace(-1, 1, height))[:, None], abs(np.linspace(-1, 1, width))
        shape = (x**2 + y**2 <= 1.05, x + y >= 0, np.minimum(x, y) < 0.3)[kind]
        image[:, top : box[3], left : box[2]][:, shape] = random.uniform(0.45, 1, (3, 1))
        labels = np.vstack([labels, np.float32([kind, *box])])
    return torch.from_numpy(image), torch.from_numpy(labels)


def draw_batch(random, count):
    images, labels = zip(*(draw_picture(random) for _ in range(count)), strict=True)
    return torch.stack(images), list(labels)


def block(inputs, outputs, stride):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class TinySSD(nn.Module):
    def __init__(self):
        super().__init__()
        fine = nn.Sequential(block(3, 16, 2), block(16, 32, 2), block(32, 48, 2), block(48, 48, 1))
        self.stages = nn.ModuleList([fine, block(48, 48, 2)])
        outputs = PER_CELL * (4 + 1 + len(CLASSES))
        self.heads = nn.ModuleList(nn.Conv2d(48, outputs, 3, padding=1) for _ in self.stages)

    def forward(self, features):
        """Offsets (B, A, 4) and logits (B, A, 1 + C), in the order of the anchors."""
        levels = []
        for stage, head in zip(self.stages, self.heads, strict=True):
            features = stage(features)
            levels.append(head(features).permute(0, 2, 3, 1).flatten(1))
        rows = torch.cat(levels, dim=1).unflatten(1, (len(ANCHORS), -1))
        return rows[..., :4], rows[..., 4:]


def ssd_loss(offsets, logits, labels):
    match = boxops.match_max_iou(labels, ANCHORS, 0.5, 0.4, low_quality=True)
    classes, boxes = boxops.match_targets(match, labels)
    positive = classes > 0
    class_losses = nn.functional.cross_entropy(
        logits.mT, classes, reduction="none", ignore_index=-1
    )
    counted = positive | boxops.hard_negatives(match, class_losses)
    predicted = boxops.decode_boxes(ANCHORS, offsets)
    box_loss = boxops.generalized_box_iou_loss(predicted[positive], boxes[positive], "sum")
    return (class_losses[counted].sum() + 2 * box_loss) / positive.sum()


def main():
    parser = argparse.ArgumentParser(description="Train a tiny SSD on generated pictures.")
    parser.add_argument("picture", nargs="?", default="trained.png", help="the file to write")
    parser.add_argument("--steps", type=int, default=600)
    given = parser.parse_args()

    torch.manual_seed(0)
    random, model = np.random.default_rng(0), TinySSD()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=given.steps)
    for _ in (progress := trange(given.steps, desc="training")):
        images, labels = draw_batch(random, BATCH)
        loss = ssd_loss(*model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)

    images, labels = draw_batch(np.random.default_rng(1), 200)
    with torch.no_grad():
        outputs = model.eval()(images)
    detections = boxops.heads.ssd(
        *outputs, ANCHORS, activation="softmax", score_threshold=0.05, max_detections=100
    )
    print(boxops.evaluate(detections, labels, class_names=CLASSES))

    figure, panels = plt.subplots(1, 4, figsize=(10, 2.6), layout="constrained")
    for axes, image, found in zip(panels, images, detections, strict=False):
        axes.imshow(image.permute(1, 2, 0).numpy(), extent=(0, SIDE, SIDE, 0))
        axes.set_axis_off()
        found[found.scores > 0.5][:10].draw(axes, CLASSES)
    figure.savefig(given.picture)
    print(f"Wrote {given.picture}")


if __name__ == "__main__":
    main()
