"""Results of fixed shape, and NMS of batches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import boxops
from boxops import heads

from . import head_samples, reference, samples
from .head_samples import FAMILIES, assert_same
from .libraries import need


def padded(indices, length):
    return [*indices[:length], *[-1] * (length - len(indices))]


@pytest.mark.parametrize(("count", "length"), [(0, 3), (40, 0), (40, 60), (700, 25)])
def test_a_batch_gives_each_image_its_own_indices(xp, random, count, length):
    boxes = samples.boxes(random, 3 * count).reshape(3, count, 4)
    scores, ids = random.random((3, count), "f").round(2), random.integers(0, 3, (3, count))
    options = {"max_output": length, "score_threshold": 0.125, "padded": True}
    plain = xp.call(boxops.nms, boxes, scores, 0.25, **options)
    by_class = xp.call(boxops.batched_nms, boxes, scores, ids, 0.25, **options)
    assert plain.shape == by_class.shape == (3, length)
    assert plain.dtype == np.int64
    for image, given in enumerate(zip(boxes, scores, strict=True)):
        for ours, classes in (plain, None), (by_class, ids[image]):
            assert_array_equal(
                ours[image], padded(reference.nms(*given, 0.25, classes, 0.125), length)
            )
        assert_array_equal(xp.call(boxops.nms, *given, 0.25, **options), plain[image])


def test_a_padded_call_names_its_faults():
    boxes, scores = np.ones((2, 3, 4)), np.ones((2, 3))
    with pytest.raises(TypeError, match="padded=True needs max_output"):
        boxops.nms(boxes, scores, 0.5, padded=True)
    with pytest.raises(ValueError, match=r"idxs must have shape \(2, 3\)"):
        boxops.batched_nms(boxes, scores, [0, 0, 0], 0.5, max_output=2, padded=True)
    with pytest.raises(ValueError, match="the limit is"):
        boxops.nms(boxes, scores, 0.5, max_output=2**40, padded=True)
    scores[1, 2] = np.nan
    with pytest.raises(ValueError, match=r"scores\[1, 2\] is nan"):
        boxops.nms(boxes, scores, 0.5, max_output=2, padded=True)
    output = np.zeros((38, 84), "f")
    with pytest.raises(TypeError, match="padded=True needs max_detections"):
        heads.yolov8(output, padded=True)
    with pytest.raises(TypeError, match="masks have no fixed shape"):
        heads.yolov8(output, prototypes=np.zeros((32, 16, 16), "f"), padded=True, max_detections=2)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("length", [4, 200])
def test_a_padded_head_holds_the_same_detections(xp, random, family, length):
    head, arguments, keywords = head_samples.sample(family, random)
    expected = head(*arguments, **keywords, max_detections=length)
    keywords = {name: xp.convert(each) for name, each in keywords.items()}
    batch = head(*map(xp.convert, arguments), **keywords, max_detections=length, padded=True)
    assert tuple(batch.boxes.shape) == (2, length, 4)
    assert repr(batch) == f"Detections: 2 images of {length}"
    for found, own in zip(batch, expected, strict=True):
        assert_same(found[found.labels >= 0], own, xp.checked)
        filling = found[len(own) :]
        assert (xp.checked(filling.indices) == -1).all()
        assert not xp.checked(filling.boxes).any()
        assert not xp.checked(filling.scores).any()


def test_a_padded_batch_may_be_empty():
    found = heads.yolov8(np.zeros((0, 6, 84), "f"), padded=True, max_detections=5)
    assert found.boxes.shape == (0, 5, 4)


def test_the_filling_is_no_detection():
    output = np.float32([[[5, 0], [5, 0], [4, 0], [4, 0], [0.9, 0]]] * 2)
    batch = heads.yolov8(output, padded=True, max_detections=3, layout="channels_first")
    assert [each["category_id"] for each in batch[0].to_coco(1)] == [0]
    assert boxops.Detections.concat(batch).labels.tolist() == [0, 0]
    with pytest.raises(IndexError, match="take one image first"):
        batch[batch.labels >= 0]
    with pytest.raises(ValueError, match="take one image first"):
        batch.to_coco(1)
    assert len(boxops.merge_tiles(batch, [[0, 0, 50, 50], [40, 0, 90, 50]])) == 2
    need("supervision")
    assert len(batch[0].to_supervision()) == 1
    need("hotcoco")
    assert boxops.evaluate(batch, [[[0, 3, 3, 7, 7]]] * 2).ap == pytest.approx(1)
