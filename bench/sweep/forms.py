"""The forms in which users hold the same input."""

from itertools import product
from typing import NamedTuple

import numpy as np
import torch

import boxops

LEVELS = 255


class Pixels(np.ndarray):
    """Coordinates, which may also come as integers."""


class Output(np.ndarray):
    """A network's probabilities and fractions, which as integers are quantised."""


def pixels(array):
    return np.ascontiguousarray(array, np.float32).view(Pixels)


def output(array):
    return np.ascontiguousarray(array, np.float32).view(Output)


class Form(NamedTuple):
    library: str
    dtype: str
    layout: str

    def __call__(self, value):
        if isinstance(value, list | tuple):
            return type(value)(map(self, value))
        if isinstance(value, boxops.Detections):
            return boxops.Detections(*self((pixels(value.boxes), value.scores, value.labels)))
        if not isinstance(value, np.ndarray):
            return value
        if self.dtype == "integer" and isinstance(value, Output):
            scale = float(value.max()) / LEVELS
            stored = self._laid_out((np.asarray(value) / scale).round().astype(np.uint8))
            return boxops.heads.Quantized(stored, scale, 0)
        if self.dtype == "integer" and isinstance(value, Pixels):
            return self._laid_out(np.asarray(value).round().astype(np.int32))
        if value.dtype.kind == "f" and self.dtype != "integer":
            return self._laid_out(np.asarray(value, self.dtype))
        return self._laid_out(np.asarray(value))

    def _laid_out(self, array):
        if self.layout == "contiguous":
            return torch.from_numpy(array) if self.library == "torch" else array
        columns = array[:, None] if array.ndim == 1 else array
        table = np.concatenate([columns, columns[..., :1], columns[..., :1]], axis=-1)
        table = torch.from_numpy(table) if self.library == "torch" else table
        return table[:, 0] if array.ndim == 1 else table[..., :-2]


DTYPES = "float32", "float64", "float16", "integer"
FORMS = [Form(*each) for each in product(("numpy", "torch"), DTYPES, ("contiguous", "sliced"))]


def arrays_in(value):
    """As NumPy views."""
    if isinstance(value, list | tuple):
        return [array for each in value for array in arrays_in(each)]
    if isinstance(value, boxops.Detections):
        return arrays_in([value.boxes, value.scores, value.labels])
    if isinstance(value, boxops.heads.Quantized):
        return arrays_in(value.values)
    return [np.asarray(value)] if isinstance(value, np.ndarray | torch.Tensor) else []


def _converter(value, library, dtype):
    """What a user has to do to one argument before a peer takes it."""
    if isinstance(value, boxops.heads.Quantized):
        inner = _converter(value.values, library, None) or (lambda stored: stored)
        scale = np.float32(value.scale)
        return lambda each: inner(each.values) * scale
    if not isinstance(value, np.ndarray | torch.Tensor):
        return None
    is_tensor, own = isinstance(value, torch.Tensor), np.asarray(value)
    needs_cast = dtype and own.dtype != np.int64 and own.dtype != bool and own.dtype != dtype
    if library == "torch":
        kind = needs_cast and getattr(torch, dtype)
        if is_tensor:
            return (lambda each: each.to(kind)) if needs_cast else None
        return (lambda each: torch.from_numpy(each).to(kind)) if needs_cast else torch.from_numpy
    if needs_cast or (dtype and not own.flags.c_contiguous):
        kind = dtype if needs_cast else None
        return lambda each: np.ascontiguousarray(each.numpy() if is_tensor else each, kind)
    return torch.Tensor.numpy if is_tensor else None


class Peer(NamedTuple):
    """A peer starts from the same input as boxops, and converts it only as far as it must."""

    function: object
    library: str
    dtypes: tuple = ("float32", "float64")  # those that it takes; others become the first
    batches: bool = False  # or else it is called for each image
    contiguous: bool = False  # whether it needs that

    def bind(self, arguments, form, batch_places):
        fits = form.dtype in self.dtypes
        dtype = None if fits and not self.contiguous else form.dtype if fits else self.dtypes[0]
        steps = [
            (place, step)
            for place, each in enumerate(arguments)
            if (step := _converter(each, self.library, dtype))
        ]
        function, loops = self.function, batch_places and not self.batches
        if not steps and not loops:
            return lambda: function(*arguments)

        def call():
            given = list(arguments)
            for place, step in steps:
                given[place] = step(given[place])
            if not loops:
                return function(*given)
            return [
                function(*(x[image] if at in batch_places else x for at, x in enumerate(given)))
                for image in range(len(given[batch_places[0]]))
            ]

        return call
