"""The way in for the kinds of NMS that run on the host and compute with the scores."""

import dataclasses
import functools
from typing import Any

from . import _checks
from ._arrays import BOX_LIST, CLASS_IDS, NUMBERS, SCORES, ArrayLike, Door

WORKING_SCORES = dataclasses.replace(SCORES, dtype="working")
_KEYPOINTS = dataclasses.replace(NUMBERS, expected="(N, ...)", min_axes=1)
_ROLES = {"boxes": BOX_LIST, "scores": WORKING_SCORES, "idxs": CLASS_IDS, "keypoints": _KEYPOINTS}


@functools.cache
def _door(*names: str) -> Door:
    return Door({name: _ROLES[name] for name in names}, chooses=True, cuda=False)


def enter_on_host(*values: ArrayLike | None) -> tuple[Any, ...]:
    """The route, then boxes, scores, and perhaps idxs and keypoints, of which those may be None."""
    named = dict(zip(_ROLES, values, strict=False))
    given = [name for place, name in enumerate(named) if place < 2 or named[name] is not None]
    route, arrays = _door(*given).enter(*(named[name] for name in given))
    for name, array in zip(given, arrays, strict=True):
        if len(array) != len(arrays[0]):
            raise _checks.length_error(name, array, arrays[0])
        named[name] = array
    return route, *named.values()
