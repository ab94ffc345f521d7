"""The heads against the post-processing of the libraries that the models come from."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import Resize, heads

from .libraries import need

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def assert_equal_detections(found, boxes, scores, labels, atol=1e-2):
    """In any order, as scores may tie."""
    assert len(found) == len(scores) > 0
    ours, theirs = (
        np.c_[each]
        for each in ((found.boxes, 100 * found.scores, found.labels), (boxes, 100 * scores, labels))
    )
    gaps = abs(ours[:, None] - theirs).max(axis=2)
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < atol
    return gaps.argmin(axis=1)


@pytest.mark.parametrize("family", ["RTDetr", "DeformableDetr"])
@pytest.mark.parametrize("threshold", [0.0, 0.5])
def test_rtdetr_equals_transformers(torch, random, family, threshold):
    logits = torch.tensor(random.normal(-4, 2, (2, 100, 7)).astype("f"))
    boxes = torch.tensor(random.uniform(0.1, 0.9, (2, 100, 4)).astype("f"))
    sizes, processor = (
        [(480, 640), (333, 500)],
        getattr(need("transformers"), f"{family}ImageProcessor")(),
    )
    expected = processor.post_process_object_detection(
        types.SimpleNamespace(logits=logits, pred_boxes=boxes), threshold, sizes
    )
    resizes = [Resize(size, (800, 1202), "stretch") for size in sizes]
    results = heads.rtdetr(logits, boxes, score_threshold=threshold, resize=resizes, clip=False)
    for found, theirs in zip(results, expected, strict=True):
        assert_equal_detections(found, theirs["boxes"], theirs["scores"], theirs["labels"])


@pytest.mark.parametrize("size", [(128, 192), (160, 224), (800, 1344)])
@pytest.mark.parametrize("name", ["retinanet", "fcos"])
def test_presets_equal_torchvision(torch, random, size, name):
    detection = need("torchvision.models.detection")
    model = getattr(detection, f"{name}_resnet50_fpn")(
        weights_backbone=None,
        num_classes=3,
        score_thresh=0.25,
        detections_per_img=10**6,
        topk_candidates=10**6,
    )
    image = size[0] - 9, size[1]
    maps = [torch.zeros(1, 1, -(-size[0] // s), -(-size[1] // s)) for s in (8, 16, 32, 64, 128)]
    (anchors,) = model.anchor_generator(
        detection.image_list.ImageList(torch.zeros(1, 3, *size), [image]), maps
    )
    counts = [each.numel() * (9 if name == "retinanet" else 1) for each in maps]
    offsets, logits, centerness = (
        torch.tensor(random.normal(0, 1, (1, len(anchors), k)).astype("f")) for k in (4, 3, 1)
    )
    logits[:, random.random(len(anchors)) > np.repeat(np.divide(60, counts), counts)] = -9
    offsets = offsets / 4 if name == "retinanet" else offsets.abs() + 0.5
    outputs = {"bbox_regression": offsets, "cls_logits": logits, "bbox_ctrness": centerness}
    (theirs,) = model.postprocess_detections(
        {k: v.split(counts, 1) for k, v in outputs.items()}, [anchors.split(counts)], [image]
    )
    fit = Resize(image, size, "top_left")
    head, given = (
        (heads.retinanet, (offsets, logits))
        if name == "retinanet"
        else (heads.torchvision_fcos, (offsets, logits, centerness))
    )
    seen = boxops.box_area(theirs["boxes"]) > 0
    for arrays in given, [each.split(counts, 1) for each in given]:
        (found,) = head(*arrays, size, resize=fit)
        assert_equal_detections(
            found, *(theirs[key][seen] for key in ("boxes", "scores", "labels"))
        )


def test_yunet_equals_opencv(random, tmp_path):
    onnx, cv2 = need("onnx"), need("cv2")
    outputs = {
        f"{name}_{stride}": random.random((1, 96 * 128 // stride**2, width), np.float32)
        for name, width in (("cls", 1), ("obj", 1), ("bbox", 4), ("kps", 10))
        for stride in (8, 16, 32)
    }
    # Each output is a constant, plus the mean of a black image.
    helper = onnx.helper
    nodes = [helper.make_node("ReduceMean", ["input"], ["mean"], axes=[1, 2, 3], keepdims=0)]
    nodes += [helper.make_node("Add", [f"{name}_value", "mean"], [name]) for name in outputs]
    shapes = {"input": (1, 3, 96, 128)} | {name: each.shape for name, each in outputs.items()}
    first, *rest = (helper.make_tensor_value_info(name, 1, shape) for name, shape in shapes.items())
    values = [onnx.numpy_helper.from_array(each, f"{name}_value") for name, each in outputs.items()]
    graph = helper.make_graph(nodes, "yunet", [first], rest, values)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "m.onnx"
    )
    detector = cv2.FaceDetectorYN.create(str(tmp_path / "m.onnx"), "", (128, 96), 0.7, 1.0)
    _, faces = detector.detect(np.zeros((96, 128, 3), np.uint8))
    (found,) = heads.yunet(
        list(outputs.values()), (96, 128), score_threshold=0.7, iou_threshold=None
    )
    boxes = boxops.box_convert(faces[:, :4], "xywh", "xyxy")
    order = assert_equal_detections(found, boxes, faces[:, 14], np.zeros(len(faces)))
    assert_allclose(found.keypoints.reshape(-1, 10), faces[order, 4:14], atol=1e-3)


def lively(torch, name, pixels):
    """An ultralytics model whose random weights give varied boxes and scores for this input."""
    torch.manual_seed(0)
    ultralytics = need("ultralytics")
    model = (ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO)(f"{name}.yaml")
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        if "rtdetr" in name:
            model.model.eval()
            for module in model.model.modules():
                module.train(isinstance(module, torch.nn.BatchNorm2d))
        else:
            model.model.train()
        model.model(torch.cat([pixels, pixels.flip(3)]))
    model.model.eval()
    return model


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("yolo11n", {}),
        ("yolo11n", {"nms": True}),
        ("yolo11n-seg", {}),
        ("yolo11n-pose", {}),
        ("yolo11n-obb", {}),
        ("yolov10n", {"nms": False}),
        ("yolo26n-seg", {"nms": False}),
        ("yolo26n-pose", {"nms": False}),
        ("yolo26n-obb", {"nms": False}),
        ("rtdetr-l", {}),
    ],
)
def test_exports_equal_ultralytics_own_prediction(
    torch, random, tmp_path, monkeypatch, name, settings
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    image = random.integers(0, 256, (150, 201, 3), np.uint8)
    sample = Resize(image.shape[:2], 160, "center").apply(image).transpose(2, 0, 1)[None] / 255
    runtime, model = need("onnxruntime"), lively(torch, name, torch.tensor(sample).float())
    runtime.disable_telemetry_events()
    path = model.export(format="onnx", imgsz=160, simplify=False, conf=1e-9, iou=0.7, **settings)
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    head = heads.from_metadata(metadata)
    fit = Resize(image.shape[:2], head.input_size, head.resize_mode)
    outputs = session.run(
        None, {"images": (fit.apply(image).astype("f") / 255).transpose(2, 0, 1)[None]}
    )

    best = head(outputs, score_threshold=0, iou_threshold=None)[0].scores
    threshold = float(best[29:31].mean())
    # ultralytics suppresses rotated boxes by another overlap, so those are compared without NMS.
    overlap = 1.0 if head.task == "obb" else 0.7
    own = {} if outputs[0].shape[1] == 300 else {"iou_threshold": overlap}
    (found,) = head(
        outputs, score_threshold=threshold, resize=fit, clip="rtdetr" not in name, **own
    )
    exported = type(model)(path) if "rtdetr" in name else type(model)(path, task=head.task)
    (result,) = exported.predict(
        image[..., ::-1].copy(),
        imgsz=160,
        conf=threshold,
        iou=overlap,
        retina_masks=True,
        verbose=False,
    )
    assert head.class_names == list(result.names.values())
    if head.task == "obb":
        found.boxes = boxops.box_hull(found.boxes)
        assert_equal_detections(found, result.obb.xyxy, result.obb.conf, result.obb.cls, atol=1)
        return
    if head.task == "segment":
        found = found[found.masks.areas > 0]  # as ultralytics does
    result = result[boxops.box_area(result.boxes.xyxy) > 0]
    order = assert_equal_detections(found, result.boxes.xyxy, result.boxes.conf, result.boxes.cls)
    if head.task == "pose":
        assert_allclose(
            found.keypoints.clip(0, [201, 150, 1]), result.keypoints.data[order], atol=1e-2
        )
    if head.task == "segment":
        theirs = result.masks.data.numpy()[order] > 0
        assert (np.asarray(found.masks) != theirs).sum() <= 1e-3 * theirs.sum()

    # The same without the entries that old versions lack, and with no metadata at all.
    old = {key: value for key, value in metadata.items() if key not in ("head", "end2end", "args")}
    plain = heads.end_to_end if not own else heads.yolov8
    told = (
        {"prototypes": outputs[1]}
        if head.task == "segment"
        else {"num_classes": len(head.class_names)}
        if own
        else {}
    )
    options = {"score_threshold": threshold, "resize": fit, **own}
    (expected,) = head(outputs, **options)
    assert_array_equal(plain(outputs[0], **told, **options)[0].boxes, expected.boxes)
    if "rtdetr" not in name:
        assert_array_equal(
            heads.from_metadata(old)(outputs[::-1], **options)[0].boxes, expected.boxes
        )


def test_yolov8_levels_equal_ultralytics_decoding(torch):
    model = lively(torch, "yolo11n", torch.rand(2, 3, 160, 160)).model
    with torch.no_grad():
        decoded, raw = model(torch.rand(2, 3, 96, 160))
        detect = model.model[-1]
        boxes, scores = (
            [layer(x) for layer, x in zip(branch, raw["feats"], strict=True)]
            for branch in (detect.cv2, detect.cv3)
        )
    threshold = float(decoded[:, 4:].amax(dim=1).quantile(0.9))
    theirs = need("ultralytics.utils.nms").non_max_suppression(decoded, threshold, 0.45)
    for found, rows in zip(
        heads.yolov8_levels(boxes, scores, (96, 160), score_threshold=threshold),
        theirs,
        strict=True,
    ):
        assert_equal_detections(found, rows[:, :4], rows[:, 4], rows[:, 5])
