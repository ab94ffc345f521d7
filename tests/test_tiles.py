"""Tiles: scenes are cut up as a perfect or a shaky detector would see them, and merged back."""

import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxops
from boxops import Detections, merge_tiles, tile_grid

from . import samples
from .libraries import need

sides = st.integers(1, 60)
spacings = samples.rows(st.integers(14, 59), 2, 12)
OVERLAPS = [0, 1, 10, 40, 70]


@given(sides, sides, sides, sides, st.floats(0, 0.99))
def test_tiles_cover_the_image_and_overlap_enough(height, width, tall, wide, fraction):
    tiles, covered = tile_grid((height, width), (tall, wide), fraction), np.zeros((height, width))
    for x1, y1, x2, y2 in tiles:
        assert (
            covered[y1:y2, x1:x2].shape
            == (y2 - y1, x2 - x1)
            == (min(tall, height), min(wide, width))
        )
        covered[y1:y2, x1:x2] = 1
    assert covered.all()
    assert tiles[:, ::-1].tolist() == sorted(tiles[:, ::-1].tolist())
    assert len(np.unique(tiles, axis=0)) == len(tiles)
    assert (np.diff(np.unique(tiles[:, 0])) <= max(wide * (1 - fraction) + 1e-6, 1)).all()


def test_overlap_in_pixels_or_as_a_fraction(xp):
    expected = [[0, 0, 100, 50], [80, 0, 180, 50], [90, 0, 190, 50]]
    assert tile_grid((50, 190), 100, 20).tolist() == expected
    like = xp.asarray(np.zeros(1))
    assert xp.checked(tile_grid((50, 190), 100, (0, 0.2), like=like)).tolist() == expected
    for overlap in -1, 100, 2.5, (1, 2, 3), np.nan:
        with pytest.raises(ValueError, match="overlap"):
            tile_grid(500, 100, overlap)
    with pytest.raises(ValueError, match="limit"):
        tile_grid(10**6, 2, 0)


def cut_up(boxes, labels, tiles, random, noise=0.0):
    detections = []
    for tile in tiles:
        size = tile[2:] - tile[:2]
        own = boxops.clip_boxes_to_image(boxes - np.tile(tile[:2], 2), size[::-1])
        seen = random.permutation(np.flatnonzero(boxops.box_area(own) > 0))
        shaken = own[seen] + random.uniform(-noise, noise, (len(seen), 4))
        detections.append(
            Detections(shaken, random.random(len(seen)), labels[seen], None, None, seen)
        )
    return detections


def assert_whole(merged, boxes, tolerance=1e-9):
    assert sorted(merged.extras.tolist()) == list(range(len(boxes)))
    assert_allclose(merged.boxes, boxes[merged.extras], atol=tolerance, rtol=0)
    assert (np.diff(merged.scores) <= 0).all()


def check_grid_of_objects(random, x_steps, y_steps, overlap, noise):
    """Neighbours a few pixels apart, inside objects of the same label that span many tiles."""
    xs, ys = np.cumsum(x_steps), np.cumsum(y_steps)
    cells = [[a, b, c - 5, d - 5] for a, c in pairwise(xs) for b, d in pairwise(ys)]
    boxes = np.array([*cells, [3, 3, xs[-1], ys[-1]]], float)
    tiles = tile_grid((ys[-1] + 9, xs[-1] + 9), 100, overlap)
    detections = cut_up(boxes, np.arange(len(boxes)) == len(cells), tiles, random, noise)
    assert_whole(merge_tiles(detections, tiles), boxes, noise + 1e-9)


@given(spacings, spacings, st.sampled_from(OVERLAPS))
def test_objects_of_any_size_come_back_whole(x_steps, y_steps, overlap):
    # Not the fixture, whose state would carry over from one example to the next.
    check_grid_of_objects(np.random.default_rng(0), x_steps, y_steps, overlap, noise=0)


@samples.seeded(overlap=OVERLAPS, noise=[0, 0.4], repeats=4)
def test_objects_come_back_whole_from_a_shaky_detector(random, overlap, noise):
    check_grid_of_objects(random, *random.integers(14, 60, (2, 12)), overlap, noise)


TWO = np.array([[0, 0, 100, 100], [60, 0, 160, 100]])


def found(*rows, label=0):
    rows = np.array(rows, float).reshape(-1, 5)
    return Detections(rows[:, :4], rows[:, 4], np.full(len(rows), label))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (found([70, 10, 90, 30, 1]), found([11, 10, 31, 30, 2]), [[71, 10, 91, 30]]),
        (found([80, 10, 100, 30, 2]), found([20, 10, 50, 31, 1]), [[80, 10, 110, 31]]),
        (found([20, 10, 97, 30, 2]), found([3, 11, 80, 31, 1]), [[20, 10, 140, 31]]),
        (
            found([70, 10, 80, 20, 2]),
            found([0, 0, 90, 90, 1]),
            [[70, 10, 80, 20], [60, 0, 150, 90]],
        ),
        (
            found([62, 10, 80, 30, 2]),
            found([20, 10, 38, 30, 1]),
            [[62, 10, 80, 30], [80, 10, 98, 30]],
        ),
        (found([70, 10, 90, 30, 2]), found([10, 10, 30, 30, 1], label=1), [[70, 10, 90, 30]] * 2),
        (found([5, 5, 20, 20, 2], [5, 5, 20, 21, 1]), found(), [[5, 5, 20, 20], [5, 5, 20, 21]]),
    ],
    ids=["twice", "cut once", "cut twice", "inside", "neighbours", "labels", "one tile"],
)
def test_what_is_joined(xp, left, right, expected):
    given = [
        Detections(*map(xp.asarray, (each.boxes, each.scores, each.labels)))
        for each in (left, right)
    ]
    merged = merge_tiles(given, TWO)
    assert xp.checked(merged.boxes).tolist() == expected
    assert xp.checked(merged.scores)[0] == 2
    assert_array_equal(xp.to_numpy(given[1].boxes), right.boxes)


def test_a_pass_over_the_whole_image_is_a_tile_too(random):
    boxes = np.array([[10, 10, 150, 90], [70, 20, 80, 30], [90, 40, 120, 60]], float)
    tiles = np.r_[TWO, [[0, 0, 160, 100]]]
    assert_whole(merge_tiles(cut_up(boxes, np.zeros(3), tiles, random), tiles), boxes)


def test_a_small_object_stays_apart_from_a_large_one_that_a_tile_missed():
    tiles = np.array([[0, 0, 500, 500], [400, 0, 900, 500], [0, 0, 900, 500]])
    small = found([470, 60, 500, 140, 3]), found([70, 60, 130, 140, 2])
    merged = merge_tiles([*small, found([465, 50, 900, 150, 1])], tiles)
    assert merged.boxes.tolist() == [[470, 60, 530, 140], [465, 50, 900, 150]]
    assert (
        len(merge_tiles([found([100, 50, 500, 150, 1]), found([5, 60, 75, 140, 2])], tiles[:2]))
        == 2
    )


def test_float64_tiles_keep_a_far_scene_precise():
    one = Detections(np.float32([[10.25, 10.25, 13.75, 13.75]]), np.ones(1), [0])
    assert merge_tiles([one], TWO[:1]).boxes.dtype == np.float32
    assert merge_tiles([one], TWO[:1] + 5e6).boxes[0, 0] == 5_000_010.25


@pytest.mark.parametrize("overlap", [0, 32, 100])
def test_long_objects_from_the_smallest_rectangles_around_their_pieces(random, overlap):
    shapely, tiles, fits = need("shapely"), tile_grid(2000, 500, overlap), []
    for box in random.uniform([600, 600, 300, 20, 0], [1400, 1400, 900, 120, 180], (40, 5)):
        polygon = shapely.Polygon(boxops.box_convert(box, "cxcywhr", "xyxyxyxy").reshape(4, 2))
        pieces = shapely.oriented_envelope(shapely.intersection(polygon, shapely.box(*tiles.T)))
        corners = [
            (shapely.get_coordinates(x)[:4] - tile[:2]).reshape(-1, 8)
            for x, tile in zip(pieces, tiles, strict=True)
        ]
        merged = merge_tiles([Detections(x, np.ones(len(x)), [0] * len(x)) for x in corners], tiles)
        fits.append(
            boxops.box_iou(
                merged.boxes, [shapely.get_coordinates(polygon)[:4].ravel()], merged.fmt
            ).max()
        )
    assert np.mean(fits) > 0.95
    assert min(fits) > 0.7


def test_the_other_fields_follow_the_whole_part():
    left, right = found([80, 10, 100, 30, 2]), found([20, 10, 50, 30, 1], label=4)
    left.keypoints, right.keypoints = np.zeros((1, 1, 3)), np.array([[[25, 15, 0.5]]])
    merged = merge_tiles([left, right], TWO, class_agnostic=True)
    assert (merged.labels.tolist(), merged.indices.tolist()) == ([4], [1])
    assert merged.keypoints.tolist() == [[[85, 15, 0.5]]]


def test_nothing_and_bad_input():
    assert merge_tiles([], []).boxes.shape == merge_tiles([found()] * 2, TWO).boxes.shape == (0, 4)
    assert (
        len(merge_tiles([Detections([[1, 1, 2, 2]], [1], [0]), Detections([], [], [])], TWO)) == 1
    )
    one = found([1, 1, 2, 2, 1])
    for detections, error, message in (
        ([one], ValueError, r"tiles.*\(1, 4\)"),
        ([one, one.boxes], TypeError, r"detections\[1\] must be Detections"),
        ([one, found([1, 1, 2, 2, np.nan])], ValueError, r"detections\[1\].scores\[0\]"),
        (
            [one, Detections(one.boxes, np.ones(2), one.labels)],
            ValueError,
            r"detections\[1\].scores",
        ),
        ([one, Detections(np.ones((1, 5)), [1], [0])], ValueError, r"detections\[1\].boxes"),
    ):
        with pytest.raises(error, match=message):
            merge_tiles(detections, TWO)


def cut_up_rotated(boxes, labels, tiles, random):
    """Each tile sees the rectangle, at the object's own angle, around the part that it holds."""
    shapely = need("shapely")
    polygons = shapely.polygons(boxops.box_convert(boxes, "cxcywhr", "xyxyxyxy").reshape(-1, 4, 2))
    detections = []
    for tile in tiles:
        pieces, rows = shapely.intersection(polygons, shapely.box(*tile)), []
        seen = np.flatnonzero(shapely.area(pieces) > 0)
        for piece, angle in zip(pieces[seen], boxes[seen, 4], strict=True):
            turn = np.exp(1j * np.radians(angle))
            points = (shapely.get_coordinates(piece) - tile[:2]) @ [1, 1j] * turn
            low, high = (complex(each(points.real), each(points.imag)) for each in (min, max))
            centre, size = (low + high) / 2 / turn, high - low
            rows.append([centre.real, centre.imag, size.real, size.imag, angle])
        rows = np.reshape(rows, (-1, 5))
        detections.append(
            Detections(rows, random.random(len(seen)), labels[seen], None, None, seen)
        )
    return detections


@pytest.mark.parametrize("overlap", [0, 20, 50])
@pytest.mark.parametrize("fmt", ["cxcywhr", "xyxyxyxy"])
def test_ships_side_by_side_come_back_whole(random, overlap, fmt):
    steps = np.arange(14)[:, None] * [13.0, 13, 0, 0, 0] + [70, 70, 0, 12, 41]
    boxes = steps + np.outer(random.uniform(30, 150, 14), [0, 0, 1, 0, 0])
    tiles = tile_grid(320, 100, overlap)
    detections = cut_up_rotated(boxes, np.zeros(14), tiles, random)
    for each in detections:
        each.boxes = boxops.box_convert(each.boxes, "cxcywhr", fmt)
    assert_whole(merge_tiles(detections, tiles), boxops.box_convert(boxes, "cxcywhr", fmt))


@pytest.mark.slow
@pytest.mark.skipif("BOXOPS_DATA" not in os.environ, reason="BOXOPS_DATA is not set")
@pytest.mark.parametrize(("size", "overlap"), [(1024, 200), (512, 128), (256, 32), (300, 0)])
def test_dota_comes_back_whole(random, size, overlap):
    files = sorted(Path(os.environ["BOXOPS_DATA"], "annotations/dota").glob("P*.txt"))
    assert files
    for file in files:
        rows = np.array([line.split() for line in file.read_text().splitlines()[2:]])
        corners, labels = (
            rows[:, :8].astype(float) + 50,
            np.unique(rows[:, 8], return_inverse=True)[1],
        )
        tiles = tile_grid(int(corners.max()) + 50, size, overlap)
        hulls = boxops.box_hull(corners, "xyxyxyxy")
        assert_whole(merge_tiles(cut_up(hulls, labels, tiles, random), tiles), hulls)
        turned = boxops.box_convert(corners, "xyxyxyxy", "cxcywhr")
        assert_whole(
            merge_tiles(cut_up_rotated(turned, labels, tiles, random), tiles), turned, 1e-6
        )


@pytest.mark.parametrize("form", [list, np.array])
def test_tiles_at_map_coordinates_keep_their_fractions_of_a_pixel(form):
    found = Detections(
        np.float32([[10.25, 20.25, 30.25, 40.25]]),
        [0.9],
        [0],
        keypoints=np.float32([[[1.125, 2.125]]]),
    )
    scene = merge_tiles([found], form([[500_000, 6_000_000, 500_512, 6_000_512]]))
    assert scene.boxes.tolist() == [[500_010.25, 6_000_020.25, 500_030.25, 6_000_040.25]]
    assert scene.keypoints.tolist() == [[[500_001.125, 6_000_002.125]]]
