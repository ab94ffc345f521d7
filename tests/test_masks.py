"""Masks from prototypes, and what can be done with them."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import boxops
from boxops import Detections, Resize, heads

from .libraries import need


def mask_model(random, size=(96, 128), count=12):
    """A YOLOv8 output with two classes and some objects, and prototypes of pure noise."""
    rows = sum((size[0] // stride) * (size[1] // stride) for stride in (8, 16, 32))
    output = np.zeros((38, rows), np.float32)
    output[:2], output[2:4] = (
        random.random((2, rows)) * [[size[1]], [size[0]]],
        random.uniform(2, 70, (2, rows)),
    )
    output[4, :count], output[6:] = random.uniform(0.5, 1, count), random.normal(0, 1, (32, rows))
    return output, random.standard_normal((32, size[0] // 4, size[1] // 4), np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    "image", [(96, 128), (720, 1280), (333, 500), (500, 375), (427, 640), (40, 31), (1001, 97)]
)
def test_masks_equal_ultralytics(torch, random, image):
    output, maps = mask_model(random, count=40)
    found = heads.yolov8(output, prototypes=maps, resize=Resize(image, (96, 128), "center"))
    native = need("ultralytics.utils.ops").process_mask_native
    theirs = native(*map(torch.tensor, (maps, found.extras, found.boxes)), image).numpy() > 0
    assert theirs.sum() > 100
    assert (np.asarray(found.masks) != theirs).sum() <= 1e-4 * theirs.sum()


def test_a_mask_is_the_positive_part_of_its_box():
    maps = np.stack([np.tile(np.arange(4.0) - 1.5, (4, 1)), np.ones((4, 4))])
    rows = [[2, 3.5, 12.5, 6, 0.9, 0, 1, 0], [0, 0, 16, 16, 0.8, 0, 0, -1]]
    masks = heads.end_to_end(rows, prototypes=maps).masks
    expected = np.zeros((2, 16, 16), bool)
    expected[0, 4:6, 8:13] = True
    assert_array_equal(np.asarray(masks), expected, strict=True)
    assert (masks.areas.tolist(), masks.shape) == ([10, 0], (2, 16, 16))
    assert [crop.shape for crop in masks.crops] == [(2, 11), (16, 16)]


@pytest.mark.parametrize("mode", ["center", "top_left", "stretch"])
def test_every_head_library_and_layout_gives_the_same_masks(xp, random, mode):
    (output, maps), fit = mask_model(random), Resize((150, 333), (96, 128), mode)
    stored = np.round(maps * 20).astype(np.int8)
    expected = heads.yolov8(output, prototypes=stored.astype("f"), resize=fit)
    unmapped = heads.yolov8(output, num_classes=2)
    final = np.c_[unmapped.boxes, unmapped.scores, unmapped.labels, unmapped.extras].astype("f")
    fractions = output / np.float32([128, 96, 128, 96] + [1] * 34)[:, None]
    for head, rows, prototypes in (
        (heads.yolov8, fractions, xp.asarray(stored.transpose(1, 2, 0).astype("f"))),
        (
            heads.yolov5,
            np.insert(output, 4, 1, axis=0).T,
            heads.Quantized(xp.asarray(stored + 3), 0.05, 3),
        ),
        (heads.end_to_end, final, xp.asarray(stored[None].astype("f"))),
    ):
        found = head(xp.asarray(rows), prototypes=prototypes, resize=fit)
        assert found.keypoints is None
        assert (np.asarray(found.masks) != np.asarray(expected.masks)).sum() <= 2
    batch = heads.yolov8(
        xp.asarray(np.stack([output * 0, output])),
        prototypes=xp.asarray(np.stack([-stored, stored]).astype("f")),
        resize=fit,
    )
    assert np.asarray(batch[0].masks).shape == (0, 150, 333)
    assert_array_equal(np.asarray(batch[1].masks), np.asarray(expected.masks))


def test_prototypes_that_do_not_fit_or_are_a_cube(random):
    output, maps = mask_model(random, (128, 128))
    fit = Resize((64, 64), 128, "center")
    for wrong in maps[:31], maps[:, :30], np.stack([maps, maps]):
        with pytest.raises(ValueError, match="prototypes must have shape"):
            heads.yolov8(output, num_classes=2, prototypes=wrong, resize=fit)
    with pytest.raises(ValueError, match="prototype_layout"):
        heads.yolov8(output, prototypes=maps)
    smooth = maps.cumsum(axis=1).cumsum(axis=2)
    expected = heads.yolov8(output, prototypes=smooth, prototype_layout="channels_first").masks
    for each in smooth, smooth.transpose(1, 2, 0):
        assert_array_equal(
            np.asarray(heads.yolov8(output, prototypes=each).masks), np.asarray(expected)
        )


def with_masks(dense):
    return Detections(
        boxops.masks_to_boxes(dense) + [0, 0, 1, 1],
        np.ones(len(dense)),
        [0] * len(dense),
        masks=dense,
    )


def test_masks_follow_indexing_and_pickling(random):
    dense = random.random((4, 6, 7)) < 0.2
    found = pickle.loads(pickle.dumps(with_masks(dense)))
    for key in slice(None, None, -2), [3, 3], np.array([True, False, False, True]), slice(0):
        assert_array_equal(np.asarray(found[key].masks), dense[key], strict=True)
    assert_array_equal(found.masks[-1], dense[-1])
    assert_array_equal(list(found.masks), dense)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999, 1])
@pytest.mark.parametrize("size", [(1, 1), (5, 3), (300, 200)])
def test_rle_equals_pycocotools(random, share, size):
    dense = random.random((3, *size)) < share
    records = json.loads(json.dumps(with_masks(dense).to_coco(1)))
    for record, mask in zip(records, dense, strict=True):
        expected = need("pycocotools.mask").encode(np.asfortranarray(mask, np.uint8))
        assert record["segmentation"] == {"size": [*size], "counts": expected["counts"].decode()}


def test_masks_are_drawn_on_their_pixels():
    figure, dense = need("matplotlib.figure").Figure((1, 1), 100), np.zeros((1, 10, 10), bool)
    axes, dense[0, 2:9, 1:5], dense[0, 6:9, 5:9] = figure.add_axes((0, 0, 1, 1)), True, True
    axes.imshow(np.zeros((10, 10, 3)))
    with_masks(dense).draw(axes)
    for artist in *axes.patches, *axes.texts:
        artist.set_visible(False)
    canvas = need("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    canvas.draw()
    assert_array_equal(np.asarray(canvas.buffer_rgba())[5::10, 5::10, 2] > 0, dense[0])


def test_masks_of_tiles_are_moved_and_joined():
    scene, tiles = np.zeros((3, 50, 90), bool), boxops.tile_grid((50, 90), 50, 10)
    scene[0, 5:15, 20:70], scene[1, 30:40, 42:48], scene[2, 20:28, 80:88] = True, True, True
    scene[0, 5:7, 25:30] = False
    parts = [scene[:, y1:y2, x1:x2] for x1, y1, x2, y2 in tiles]
    merged = boxops.merge_tiles([with_masks(part[part.any(axis=(1, 2))]) for part in parts], tiles)
    assert_array_equal(np.asarray(merged.masks), scene)
    with pytest.raises(ValueError, match="whole pixels"):
        boxops.merge_tiles([with_masks(parts[0])], [[0.5, 0, 50.5, 50]])
    with pytest.raises(ValueError, match="its tile is"):
        boxops.merge_tiles([with_masks(parts[0])], [[0, 0, 60, 60]])
