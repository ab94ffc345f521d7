"""The heads under CUDA give the CPU's detections, in a few launches for the whole batch."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import boxops
from boxops import heads

from .. import head_samples, samples

FITS = [boxops.Resize(size, 64, "center") for size in [(20, 90), (64, 64), (300, 70), (9, 9)]]


@pytest.mark.parametrize("family", head_samples.FAMILIES)
@pytest.mark.parametrize(
    "options", [{}, {"multi_label": True, "classes": [0, 2], "max_detections": 3}]
)
def test_each_family(cuda, random, family, options):
    function, arguments, keywords = head_samples.sample(family, random)
    keywords |= options | {"resize": boxops.Resize((50, 70), head_samples.SIZE, "center")}
    results = function(
        *cuda.convert(list(arguments)), **{k: cuda.convert(v) for k, v in keywords.items()}
    )
    for result, expected in zip(results, function(*arguments, **keywords), strict=True):
        head_samples.assert_same(result, expected, cuda.checked)


def dense_output(random, passing, rows, further=0):
    """Of YOLOv8 with three classes, with so many passing rows in each image."""
    output = random.random((len(passing), 7 + further, rows)) * 0.2
    output[:, :2], output[:, 2:4] = output[:, :2] * 400 - 8, output[:, 2:4] * 80
    for image, count in zip(output, passing, strict=True):
        places = random.integers(4, 7, count), random.permutation(rows)[:count]
        image[places] = random.uniform(0.3, 1, count).round(1)
    return output


def check(library, output, **options):
    def fields(output):
        found = heads.yolov8(output, num_classes=3, layout="channels_first", strides=(), **options)
        arrays = [getattr(each, name) for each in found for name in head_samples.FIELDS]
        return tuple(each for each in arrays if each is not None)

    for part, expected in zip(library.call(fields, output), fields(output), strict=True):
        assert_array_equal(part, expected, strict=True)


@samples.seeded(passing=[(70, 0, 5, 33), (0, 0, 0, 0), (9, 9, 9, 9), (0, 1, 64, 65)], repeats=5)
def test_images_of_any_lengths(racing, random, passing):
    size = samples.pick(random, [0, 2, 3])
    options = {
        "resize": samples.pick(random, [None, FITS, FITS, FITS[0]]),
        "clip": samples.pick(random, [True, True, False]),
        "max_detections": samples.pick(random, [None, None, 0, 6]),
        "class_agnostic": samples.pick(random, [False, True]),
        "keypoint_size": size,
    }
    output = dense_output(random, passing, 71, 2 * size)
    check(racing, output.astype(samples.pick(random, samples.FLOATS)), **options)


@pytest.mark.parametrize("passing", [(2500, 0, 257, 1025), ()])
@pytest.mark.parametrize("most", [None, 300])
def test_images_that_cross_real_blocks(cuda, random, passing, most):
    output = dense_output(random, passing, 2600).astype(np.float32)
    check(cuda, output, resize=FITS[0], max_detections=most, iou_threshold=0.8)


def test_bad_values_are_named(cuda, random):
    with pytest.raises(ValueError, match="probabilities"):
        heads.yolov5(cuda.asarray(np.full((9, 7), 5, np.float32)))
    output = dense_output(random, (3, 20), 20)
    output[1, 0, 7] = np.inf
    with pytest.raises(ValueError, match="row 7 of the head"):
        heads.yolov8(cuda.asarray(output))
