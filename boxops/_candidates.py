"""The way in for the kinds of NMS that run on the host and compute with the scores."""

import dataclasses
import functools
from typing import Any

from . import _checks
from ._arrays import BOX_LIST, CLASS_IDS, NUMBERS, SCORES, ArrayLike, Door

WORKING_SCORES = dataclasses.replace(SCORES, dtype="working")
_KEYPOINTS = dataclasses.replace(NUMBERS, expected="(N, ...)", min_axes=1)
_ROLES = (
    ("boxes", BOX_LIST),
    ("scores", WORKING_SCORES),
    ("idxs", CLASS_IDS),
    ("keypoints", _KEYPOINTS),
)


@functools.cache
def _door(*places: int) -> Door:
    return Door(dict(_ROLES[place] for place in places), chooses=True, cuda=False)


def enter_on_host(*values: ArrayLike | None) -> tuple[Any, ...]:
    """The route, then boxes, scores, and perhaps idxs and keypoints, of which those may be None."""
    places = [place for place, value in enumerate(values) if place < 2 or value is not None]
    door, entered = _door(*places), list(values)
    route, arrays = door.enter(*[values[place] for place in places])
    for at, array in enumerate(arrays):
        if len(array) != len(arrays[0]):
            raise _checks.length_error(door.names[at], array, arrays[0])
        entered[places[at]] = array
    return route, *entered
