"""`evaluate` against pycocotools, and with ground truth in every form."""

import contextlib
import copy
import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import boxops
from boxops import Detections

from . import samples
from .libraries import need
from .test_processes import run

SIDE, IDS = 160, [1, 2, 5, 9]
ONE = Detections([[0, 0, 10, 10]], [0.5], [0])


@pytest.fixture(autouse=True)
def _hotcoco():
    need("hotcoco")


def instances(random, boxes, scores, labels):
    """With an ellipse as each mask, and 17 keypoints that lie alike in every box."""
    centres, sizes = np.split(boxops.box_convert(boxes, "xyxy", "cxcywh")[:, None], 2, axis=2)
    x, y = np.moveaxis(((np.arange(SIDE)[:, None] - centres) / sizes * 2) ** 2, 2, 0)
    points = centres + sizes * np.random.default_rng(0).uniform(-0.5, 0.5, (17, 2))
    visible = random.integers(0, 3, (len(boxes), 17, 1)) * (random.random((len(boxes), 1, 1)) < 0.9)
    masks = y[:, :, None] + x[:, None] < 1
    return Detections(boxes, scores, labels, keypoints=np.dstack([points, visible]), masks=masks)


def scene(random, images=12):
    """Detections, objects and crowds, with tied scores and with empty images."""
    found, objects, crowds = [], [], []
    for _ in range(images):
        boxes = abs(samples.boxes(random, count := random.integers(0, 7), float, 50, 110) + 12.5)
        labels, regions = random.integers(0, 4, count), random.random(count) < 0.15
        truth = instances(random, boxes, np.ones(count), labels)
        near = random.integers(0, count or 1, random.integers(0, 12) * (count > 0))
        guesses = boxes[near] + random.normal(0, 3, (len(near), 4)) * [0, 0, 1, 1]
        guesses[:, 2:] = np.maximum(guesses[:, 2:], guesses[:, :2] + 1)
        own = np.where(random.random(len(near)) < 0.8, labels[near], 1)
        found.append(instances(random, guesses, random.random(len(near)).round(2), own))
        objects.append(truth[~regions])
        crowds.append(truth[regions])
    return found, objects, crowds


def as_file(objects, crowds, kind):
    notes = []
    for is_crowd, images in enumerate([objects, crowds]):
        for image, truth in enumerate(images):
            areas = boxops.box_area(truth.boxes) if kind == "boxes" else truth.masks.areas
            for note, area in zip(truth.to_coco(10 + image, IDS), areas.tolist(), strict=True):
                seen = int(np.count_nonzero(note["keypoints"][2::3]))
                del note["score"]
                note |= {"id": len(notes) + 1, "area": area, "iscrowd": is_crowd}
                notes.append(note | {"num_keypoints": seen})
    return {
        "info": {},
        "images": [{"id": 10 + at, "height": SIDE, "width": SIDE} for at in range(len(objects))],
        "categories": [{"id": id_, "name": f"${id_}"} for id_ in IDS],
        "annotations": notes,
    }


def pycocotools(dataset, found, category_ids, kind="boxes"):
    records = [each for id_, part in found.items() for each in part.to_coco(id_, category_ids)]
    for record in records if kind == "masks" else ():
        del record["bbox"]  # or sizes would go by the box
    with contextlib.redirect_stdout(io.StringIO()):
        truth = need("pycocotools.coco").COCO()
        truth.dataset = copy.deepcopy(dataset)
        truth.createIndex()
        iou_type = {"boxes": "bbox", "masks": "segm"}.get(kind, kind)
        peer = need("pycocotools.cocoeval").COCOeval(truth, truth.loadRes(records), iou_type)
        peer.params.imgIds = list(found)
        peer.evaluate()
        peer.accumulate()
        peer.summarize()
    return peer


def numbers(result):
    sizes = [*result.ap_by_size.values(), result.recall, *result.recall_by_size.values()]
    return np.nan_to_num([result.ap, result.ap50, result.ap75, *sizes], nan=-1)


def assert_as(result, peer):
    stats = peer.stats
    assert_allclose(numbers(result), np.delete(stats, [6, 7]), rtol=0, atol=1e-9)
    by_class = peer.eval["precision"][..., 0, -1].mean(axis=(0, 1))
    assert_allclose(list(result.ap_by_class.values()), by_class[by_class >= 0], rtol=0, atol=1e-9)

    cells = [each for each in peer.evalImgs if each and each["aRng"] == peer.params.areaRng[0]]
    objects = sum((each["gtIgnore"] == 0).sum() for each in cells)
    rows = [np.c_[x["dtScores"], x["dtMatches"][0] > 0][x["dtIgnore"][0] == 0] for x in cells]
    scores, hits = np.concatenate(rows).T

    def f1(kept):
        return 2 * hits[kept].sum() / (kept.sum() + objects)

    assert_allclose(result.f1, f1(scores > result.score_threshold))
    assert_allclose(result.f1, max(f1(scores >= score) for score in set(scores)))


@samples.seeded(repeats=3, kind=["boxes", "masks", "keypoints"])
def test_files_and_detections_score_as_in_pycocotools(random, kind, tmp_path, capfd):
    found, objects, crowds = scene(random)
    dataset, path = as_file(objects, crowds, kind), tmp_path / "truth.json"
    path.write_text(json.dumps(dataset))
    by_id = dict(enumerate(found, 10))
    peer = pycocotools(dataset, by_id, IDS, kind)
    assert peer.stats[0] > 0.02
    for result in (
        boxops.evaluate(found, objects, crowd=crowds, kind=kind),
        boxops.evaluate(found, path, kind=kind),
        boxops.evaluate(dict(reversed(by_id.items())), dataset, kind=kind, category_ids=IDS),
    ):
        assert_as(result, peer)
    some = {id_: by_id[id_] for id_ in range(12, 20)}
    result = boxops.evaluate(some, str(path), kind=kind, category_ids=np.array(IDS))
    assert_as(result, pycocotools(dataset, some, IDS, kind))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["masks", "keypoints"])
def test_a_quick_case_of_each_kind(random, kind):
    found, objects, crowds = scene(random)
    peer = pycocotools(as_file(objects, crowds, kind), dict(enumerate(found, 10)), IDS, kind)
    assert_as(boxops.evaluate(found, objects, crowd=crowds, kind=kind), peer)


@pytest.mark.skipif(not os.environ.get("BOXOPS_DATA"), reason="needs the recorded data")
def test_cocos_own_annotations(random):
    path = Path(os.environ["BOXOPS_DATA"], "annotations/instances_val2014_100.json")
    dataset, found, objects, crowds = json.loads(path.read_text()), {}, {}, {}
    ids = [each["id"] for each in dataset["categories"]]
    for image in sorted(each["id"] for each in dataset["images"]):
        notes = [each for each in dataset["annotations"] if each["image_id"] == image]
        rows = np.reshape([[ids.index(x["category_id"]), *x["bbox"]] for x in notes], (-1, 5))
        is_crowd = np.array([each["iscrowd"] for each in notes], bool)
        objects[image], crowds[image] = rows[~is_crowd], rows[is_crowd]
        near = rows.repeat(4, axis=0)
        sized = near[:, 1:] + random.normal(0, 0.08, (len(near), 4)) * near[:, [3, 4, 3, 4]]
        boxes = boxops.box_convert(sized, "xywh", "xyxy")
        found[image] = Detections(boxes, random.random(len(near)), near[:, 0].astype(int))
    assert_as(boxops.evaluate(found, path), pycocotools(dataset, found, ids))
    for note in dataset["annotations"]:  # which arrays have no place for
        note["area"] = note["bbox"][2] * note["bbox"][3]
    result = boxops.evaluate(found, objects, crowd=crowds, fmt="xywh")
    assert_as(result, pycocotools(dataset, found, ids))


def as_rows(images):
    return [np.c_[each.labels, each.boxes] for each in images]


def test_ground_truth_in_the_assigners_forms(xp, random):
    found, objects, crowds = scene(random)
    expected = numbers(boxops.evaluate(found, objects, crowd=crowds))
    own = [Detections(*map(xp.asarray, (x.boxes, x.scores, x.labels))) for x in found]

    def padded(images, filling):
        return np.stack([np.r_[rows, np.full((6 - len(rows), 5), filling)] for rows in images])

    for form in (
        lambda images: list(map(xp.asarray, images)),
        lambda images: [rows.tolist() for rows in images],
        lambda images: xp.asarray(padded(images, -1)),
        lambda images: padded(images, 0),
    ):
        result = boxops.evaluate(iter(own), form(as_rows(objects)), crowd=form(as_rows(crowds)))
        assert_allclose(numbers(result), expected, atol=1e-12)


def test_only_the_order_of_scores_and_the_equality_of_labels_matter(random):
    found, objects, _ = scene(random)
    expected = boxops.evaluate(found, objects)
    found, objects = (
        [Detections(x.boxes, 50 * x.scores - 30, x.labels * 2**60) for x in images]
        for images in (found, objects)
    )
    result = boxops.evaluate(found, objects)
    assert (result.ap, result.f1) == (expected.ap, expected.f1)
    assert_allclose(result.score_threshold, 50 * expected.score_threshold - 30)
    assert list(result.ap_by_class) == [label * 2**60 for label in expected.ap_by_class]


def test_the_threshold_among_many_scores(random):
    boxes = boxops.tile_grid(1000, 10, 0)
    scores = random.random(len(boxes), "f")
    is_object = random.random(len(boxes)) < scores
    found = [
        Detections(*each, [0] * 50)
        for each in zip(*(np.split(x, 200) for x in (boxes, scores)), strict=True)
    ]
    truth = [x.boxes[own] for x, own in zip(found, np.split(is_object, 200), strict=True)]
    result, hits = boxops.evaluate(found, truth), is_object[np.argsort(-scores)].cumsum()
    f1 = 2 * hits / (np.arange(len(hits)) + 1 + is_object.sum())
    assert_allclose(result.f1, f1[(scores > result.score_threshold).sum() - 1])
    assert_allclose(result.f1, f1.max(), atol=1e-3)


def test_the_threshold_keeps_float32_scores_beside_an_empty_image():
    found = Detections(ONE.boxes, np.float32([0.7]), [0])
    result = boxops.evaluate([found, Detections([], [], [])], [ONE.boxes, []])
    assert found.scores[0] > result.score_threshold


def test_a_crowd_without_a_class_holds_for_all():
    found = Detections([[0, 0, 9, 9], [50, 50, 60, 60], [70, 70, 80, 80]], [1, 2, 3], [0, 0, 1])
    truth, region = [[0, 0, 0, 9, 9]], [40, 40, 90, 90]
    results = (boxops.evaluate(found, truth, crowd=x) for x in (None, [[1, *region]], [region]))
    assert_allclose([(x.ap, x.f1) for x in results], [(0.5, 0.5), (0.5, 2 / 3), (1, 1)])


@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
def test_rotated_boxes_go_by_their_exact_iou(random, fmt):
    truth = samples.rotated(random, 200) + [0, 0, 20, 0, 0]
    guesses = truth + random.normal(0, 2, truth.shape) * [1, 1, 1, 0, 3]
    ious = boxops.box_iou(truth, guesses, "cxcywhr", aligned=True)
    found = [Detections(box[None], [1], [0]) for box in guesses]
    result = boxops.evaluate(found, boxops.box_convert(truth, "cxcywhr", fmt)[:, None], fmt=fmt)
    assert_allclose(result.recall, np.mean(ious[:, None] >= np.linspace(0.5, 0.95, 10)))
    assert result.kind == "rotated boxes"


@pytest.mark.parametrize("kind", ["boxes", "masks", "keypoints"])
def test_nothing_found_or_nothing_to_find(random, kind, capfd):
    found, objects, _ = scene(random)
    nothing = [Detections([], [], [])] * len(found)
    for truth in objects, as_file(objects, [], kind):
        result = boxops.evaluate(nothing, truth, kind=kind)
        assert (result.ap, result.recall, result.f1) == (0, 0, 0)
    for given in (found, [[]] * len(found)), (found, nothing), (nothing, nothing), ([], []):
        result = boxops.evaluate(*given, kind=kind)
        assert np.isnan([result.ap, result.recall, result.f1, result.score_threshold]).all()
        assert "all" in repr(result)
    assert np.isnan(boxops.evaluate({}, as_file(objects, [], kind), kind=kind).ap)
    assert capfd.readouterr() == ("", "")


def test_other_keypoints_need_their_sigmas():
    truth, found = (Detections(ONE.boxes, [1], [0], keypoints=[[[2, 2], [x, 8]]]) for x in (8, 9))
    with pytest.raises(ValueError, match=r"has 2 keypoints, but there are 17 sigmas; pass sigmas"):
        boxops.evaluate(found, truth, kind="keypoints")
    results = (boxops.evaluate(found, truth, kind="keypoints", sigmas=[x, x]) for x in (1, 0.01))
    assert_allclose([result.ap for result in results], [1, 0.1])


def test_the_limit_of_coco_is_not_hidden():
    boxes = boxops.tile_grid((100, 200), 10, 0)
    found = Detections(boxes, np.ones(200), np.zeros(200, int))
    with pytest.raises(ValueError, match=r"200 objects of class 0.*max_detections=100"):
        boxops.evaluate(found, boxes)
    assert [boxops.evaluate(found, boxes, max_detections=x).recall for x in (100, 999)] == [0.5, 1]
    assert boxops.evaluate(found, boxes[:100]).recall == 1


def test_labels_are_read_as_a_files_categories_only_beyond_doubt():
    def classes_found(labels, **options):
        truth = [Detections([[0, 0, 9, 9]] * 4, [1] * 4, range(4), keypoints=np.ones((4, 1, 3)))]
        found = Detections([[0, 0, 9, 9]] * len(labels), [1] * len(labels), labels)
        result = boxops.evaluate(found, as_file(truth, [], "boxes"), **options)
        return {result.class_names[id_]: round(ap) for id_, ap in result.ap_by_class.items()}

    assert classes_found([3]) == classes_found([9]) == {"$1": 0, "$2": 0, "$5": 0, "$9": 1}
    assert classes_found([8]) == classes_found([9], category_ids=range(10))
    assert classes_found([0], category_ids={0: 5}) == {"$5": 1}
    with pytest.raises(ValueError, match=r"more than one way; pass category_ids.*range\(10\)"):
        classes_found([1, 2])
    with pytest.raises(ValueError, match="in no way; pass category_ids"):
        classes_found([7])
    with pytest.raises(ValueError, match="label 3, for which category_ids names no category"):
        classes_found([3], category_ids=range(10))


def test_the_table_and_the_plot():
    found = Detections([[0, 0, 10, 7], [0, 0, 50, 50]], np.float32([0.75, 0.25]), [0, 1])
    truth = [[0, 0, 0, 10, 10], [1, 0, 0, 50, 50]]
    result = pickle.loads(pickle.dumps(boxops.evaluate(found, truth, class_names=["$a$", "b"])))
    assert repr(result).splitlines()[1:] == [
        "                    AP    AP50    AP75  recall",
        "all              0.750   1.000   0.500   0.750",
        "small objects    0.500       -       -   0.500",
        "medium objects   1.000       -       -   1.000",
        "large objects        -       -       -       -",
        "$a$              0.500   1.000       -   0.500",
        "b                1.000   1.000       -   1.000",
        "Best F1: 1.000, for scores from 0.25 up",
    ]
    assert (found.scores > result.score_threshold).all()
    result.plot(axes := need("matplotlib.figure").Figure().subplots())
    assert_allclose([line.get_ydata().mean() for line in axes.lines], [1, 0.5, 0.75])


def file_of(*ids):
    images = [{"id": id_, "height": 9, "width": 9} for id_ in ids]
    note = {"id": 1, "image_id": ids[0], "category_id": 0, "bbox": [0, 0, 9, 9], "area": 81}
    return {"images": images, "categories": [{"id": 0, "name": "a"}], "annotations": [note]}


def masked(side):
    return Detections(ONE.boxes, [1], [0], masks=np.ones((1, side, side)))


@pytest.mark.parametrize(
    ("found", "truth", "options", "message"),
    [
        ([ONE, ONE], [ONE.boxes], {}, "ground_truth is for 1 images, but detections is for 2"),
        ([ONE], [ONE], {"crowd": [[], []]}, "crowd is for 2 images"),
        ([ONE], file_of(1, 2), {}, "list of 1 images, and ground_truth has 2; pass a dict"),
        ([ONE, ONE], file_of(2, 1), {}, "another order.*pass a dict"),
        ({3: ONE}, file_of(1), {}, "image id 3, which ground_truth lacks"),
        ({3: ONE}, {4: ONE}, {}, "same keys"),
        (ONE, file_of(1), {"crowd": []}, "own crowd"),
        (ONE, ONE, {"category_ids": [1]}, "for a COCO file"),
        (
            Detections(ONE.boxes, [1], [2]),
            ONE.boxes,
            {},
            "label 2, but ground_truth has no classes",
        ),
        (Detections(ONE.boxes, [1], [-1]), ONE, {}, "image 0 of detections has the label -1"),
        (ONE, [[1, 0, 0, 5, 5]], {"class_names": "a"}, "ground_truth has the label 1.*class_names"),
        (ONE, [[0.5, 0, 0, 5, 5]], {}, r"ground_truth\[0\]\[0\].*whole class"),
        ([ONE] * 2, [[], [[0, 0, 1, 1], [5, 5, 2, 2]]], {}, r"truth\[1\]\[1\].*inverted.*pass fmt"),
        (
            [ONE] * 2,
            [[[0, 0, 1, 1]], [[0, 0, 0, 1, 1]]],
            {},
            r"truth\[1\] must have shape \(G, 4\)",
        ),
        (ONE, Detections([[5, 5, 2, 2]], [1], [0]), {}, "inverted"),
        (ONE, [[0, 0, np.nan, 1]], {}, "finite"),
        (
            [ONE, Detections(ONE.boxes, [np.nan], [0])],
            [ONE] * 2,
            {},
            r"detections\[1\].scores\[0\]",
        ),
        (Detections([[5, 5, 4, 4, 0]], [1], [0]), ONE.boxes, {}, "upright in ground_truth and rot"),
        (Detections([[5, 5, 4, 4, 0]], [1], [0]), file_of(1), {}, "rotated.*box_hull"),
        (ONE, masked(9), {"kind": "masks"}, "detections has no masks"),
        (masked(9), ONE.boxes, {"kind": "masks"}, "ground_truth has only boxes"),
        (masked(9), file_of(1), {"kind": "masks"}, "ground_truth has no masks"),
        (masked(8), masked(9), {"kind": "masks"}, r"masks of \(8, 8\).*\(9, 9\)"),
        (ONE, ONE, {"kind": "segm"}, "kind must be one of boxes, masks, keypoints"),
    ],
)
def test_errors(found, truth, options, message):
    with pytest.raises(ValueError, match=message):
        boxops.evaluate(found, truth, **options)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_is_told_instead_of_left_waiting():
    printed = run("""
        import os, boxops
        found = boxops.Detections([[0, 0, 9, 9]], [1], [0])
        boxops.evaluate(found, found)
        if not os.fork():
            try:
                boxops.evaluate(found, found)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert '"spawn"' in printed
