import sys

import numpy as np
import pytest

import boxops

from .libraries import need

BOXES = np.array([[1.0, 2, 4, 8], [0, 0, 1, 1], [2, 2, 3, 3]])


@pytest.fixture
def axes():
    return need("matplotlib.figure").Figure().subplots()


def test_boxes_of_any_library_are_drawn(xp, axes):
    boxops.show_bboxes(axes, xp.asarray(BOXES), ["a", 7], ["red", "blue"])
    assert axes.patches[0].get_bbox().extents.tolist() == [1, 2, 4, 8]
    assert [patch.get_edgecolor()[0] for patch in axes.patches] == [1, 0, 1]
    assert [text.get_text() for text in axes.texts] == ["a", "7"]


def test_the_books_forms_of_arguments(xp, axes):
    boxops.show_bboxes(axes, [xp.asarray(BOXES[0])], "dog", "w")
    boxops.show_bboxes(axes, BOXES[:2], colors=(0.0, 1.0, 0.0))
    boxops.show_bboxes(axes, [])
    assert [text.get_color() for text in axes.texts] == ["black"]
    assert [patch.get_edgecolor()[:3] for patch in axes.patches[1:]] == [(0, 1, 0)] * 2
    assert boxops.bbox_to_rect([60, 45, 378, 516], "blue").get_width() == 318


def test_dollar_signs_are_drawn_as_written(axes):
    boxops.show_bboxes(axes, BOXES, [r"$\nonsense{ $"])
    axes.figure.draw_without_rendering()  # as mathematics this would not parse
    assert axes.texts[0].get_text() == r"$\nonsense{ $"


def test_a_missing_matplotlib_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.patches", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        boxops.bbox_to_rect([0, 0, 1, 1], "red")
