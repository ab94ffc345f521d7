"""Run an ultralytics export, or a YOLOv5 or YOLOX model, on an image, with no torch.

Needs `pip install onnxruntime ".[plot,image]"`.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
from PIL import Image, ImageOps

import boxops
from boxops import heads


def head_of(session, given):
    """The head for the runtime's outputs, the input size, the resize mode and the class names."""
    if given.family is None:
        head = heads.from_metadata(session.get_modelmeta().custom_metadata_map)
        return head, head.input_size, head.resize_mode, head.class_names
    size = [n if isinstance(n, int) else given.size for n in session.get_inputs()[0].shape[2:]]
    if given.family == "yolox":
        head, mode = functools.partial(heads.yolox, input_size=size), "top_left"
    else:
        head = functools.partial(getattr(heads, given.family), num_classes=given.num_classes)
        mode = "center"
    return lambda outputs, **options: head(outputs[0], **options), size, mode, None


def main():
    parser = argparse.ArgumentParser(description="Run a detector in ONNX format on an image.")
    parser.add_argument("model")
    parser.add_argument("image")
    parser.add_argument(
        "--family",
        choices=["yolov8", "yolov5", "yolox"],
        help="for a model without ultralytics' metadata",
    )
    parser.add_argument("--size", type=int, default=640, help="for such a model of no fixed size")
    parser.add_argument("--num-classes", type=int, help="for such a pose or mask model")
    parser.add_argument("--score-threshold", type=float, default=0.25)
    parser.add_argument("--picture", default="detections.png", help="the file to write")
    given = parser.parse_args()

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(given.model, providers=["CPUExecutionProvider"])
    if given.family is None and "task" not in session.get_modelmeta().custom_metadata_map:
        parser.error("the model has no ultralytics metadata, so name its --family")
    head, input_size, mode, class_names = head_of(session, given)

    image = np.asarray(ImageOps.exif_transpose(Image.open(given.image)).convert("RGB"))
    resize, entry = boxops.Resize(image.shape[:2], input_size, mode), session.get_inputs()[0]
    pixels = resize.apply(image)
    pixels = pixels[..., ::-1] if given.family == "yolox" else pixels / 255  # YOLOX: BGR, 0 to 255
    dtype = np.float16 if entry.type == "tensor(float16)" else np.float32
    outputs = session.run(None, {entry.name: pixels.transpose(2, 0, 1)[None].astype(dtype, "C")})
    (found,) = head(outputs, score_threshold=given.score_threshold, resize=resize)
    print(found)

    figure, axes = plt.subplots(layout="constrained")
    axes.imshow(image)
    axes.set_axis_off()
    found.draw(axes, class_names)
    figure.savefig(given.picture)
    print(f"Wrote {given.picture}")


if __name__ == "__main__":
    main()
