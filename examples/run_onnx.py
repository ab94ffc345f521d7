"""Run a YOLO model in ONNX format on an image, with no torch.

Needs `pip install onnxruntime ".[plot]"`.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
from PIL import Image, ImageOps

import boxops

PADDING_GREY = 114


def preprocess(image, resize, family):
    height, width = resize.resized_size
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR), np.float32)
    left, top, right, bottom = resize.padding
    pixels = np.pad(pixels, [(top, bottom), (left, right), (0, 0)], constant_values=PADDING_GREY)
    pixels = pixels[..., ::-1] if family == "yolox" else pixels / 255  # YOLOX takes BGR in 0..255
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def main():
    parser = argparse.ArgumentParser(description="Run a YOLO model in ONNX format on an image.")
    parser.add_argument("model")
    parser.add_argument("image")
    parser.add_argument("--family", choices=["yolov8", "yolov5", "yolox"], default="yolov8")
    parser.add_argument("--size", type=int, default=640, help="for a model of no fixed input size")
    parser.add_argument("--num-classes", type=int, help="for pose and segmentation models")
    parser.add_argument("--score-threshold", type=float, default=0.25)
    parser.add_argument("--picture", default="detections.png", help="the file to write")
    given = parser.parse_args()

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(given.model, providers=["CPUExecutionProvider"])
    entry = session.get_inputs()[0]
    input_size = [side if isinstance(side, int) else given.size for side in entry.shape[2:]]
    image = ImageOps.exif_transpose(Image.open(given.image)).convert("RGB")
    mode = "top_left" if given.family == "yolox" else "center"
    resize = boxops.Resize((image.height, image.width), input_size, mode)

    pixels = preprocess(image, resize, given.family)
    pixels = pixels.astype(np.float16) if entry.type == "tensor(float16)" else pixels
    output = session.run(None, {entry.name: pixels})[0]
    own = (
        {"input_size": input_size}
        if given.family == "yolox"
        else {"num_classes": given.num_classes}
    )
    head = getattr(boxops.heads, given.family)
    (found,) = head(output, **own, score_threshold=given.score_threshold, resize=resize)
    print(found)

    figure, axes = plt.subplots(layout="constrained")
    axes.imshow(image)
    axes.set_axis_off()
    found.draw(axes)
    figure.savefig(given.picture)
    print(f"Wrote {given.picture}")


if __name__ == "__main__":
    main()
