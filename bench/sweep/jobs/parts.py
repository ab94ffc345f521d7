"""What jobs are made of."""

from typing import NamedTuple

import numpy as np

from ..forms import DTYPES, Peer

ROWS = 20, 2000, 20_000
MATRIX = 10, 500, 1581
CANDIDATES = 20, 3000, 30_000
ANCHORS = 84, 8400, 84_000


class Job(NamedTuple):
    function: object  # the public one
    make: object  # from a generator and a size to one image's arguments
    sizes: tuple  # small, usual and ten times the work
    peers: dict
    batch: tuple = ()  # the places of the arguments that get a batch axis
    call: object = None  # if the function does not take the arguments as they are
    variant: str = ""

    @property
    def name(self):
        module = self.function.__module__.split(".")[1]
        prefix = f"{module}." if module in ("heads", "dropin") else ""
        return f"{prefix}{self.function.__qualname__}{self.variant and ', '}{self.variant}"


def by_torch(function, name="torchvision", dtypes=DTYPES, batches=True):
    return {name: Peer(function, "torch", dtypes, batches)}


def by_floats(function, name="torchvision", batches=False):
    return by_torch(function, name, ("float32", "float64"), batches)


def by_numpy(function, name="NumPy", dtypes=("float32", "float64"), batches=False):
    return {name: Peer(function, "numpy", dtypes, batches)}


def by_native(function, name, *dtypes):
    return {name: Peer(function, "numpy", dtypes or ("float32", "float64"), contiguous=True)}


def plus(make, *settings):
    return lambda random, count: (*make(random, count), *settings)


def as_xywh(boxes):
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
