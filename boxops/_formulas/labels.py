"""Which rows of ground truth are valid."""

from typing import Any

from .basics import Compiler, Formula, V

MAX_CLASS = 2.0**62  # so that a class raised by 1 still fits int64


def define(xp: Any, vectorized: Compiler, known: dict[str, Formula]) -> dict[str, Formula]:
    is_finite = known["is_finite"]

    @vectorized
    def is_object(label: V, x1: V, y1: V, x2: V, y2: V) -> V:
        finite = is_finite(x1, y1, x2, y2)
        return finite & (x1 <= x2) & (y1 <= y2) & (label == xp.floor(label)) & (label < MAX_CLASS)

    return {"is_object": is_object}
