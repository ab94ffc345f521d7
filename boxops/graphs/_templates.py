"""A call's arguments in the types that a torch operator takes: text, tensors and numbers.

The text is a Python literal of nested (kind, parts), with a gap for each tensor and number.
`torch.compile` traces the writing of it, so that keeps to plain Python.
"""

import ast
import functools
from typing import Any

import torch

from boxops._dispatch.wrappers import Match, Quantized
from boxops.boxes.resize import Resize

_BUILDERS: dict[str, Any] = {
    "list": lambda *parts: list(parts),
    "tuple": lambda *parts: parts,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "Match": Match,
    "Quantized": Quantized,
    "Resize": lambda *sizes: Resize(sizes[0], sizes[1], sizes[2], resized_size=sizes[3]),
}


class Template:
    """`is_whole` is False if there was an argument of another type."""

    def __init__(self, value: Any) -> None:
        self.tensors: list[Any] = []
        self.floats: list[Any] = []
        self.integers: list[Any] = []
        self.is_whole = True
        self.text = self._written(value)

    def _written(self, value: Any) -> str:
        if value is None or isinstance(value, bool | str):
            return repr(value)
        for gap, types, values in (
            ("0", torch.Tensor, self.tensors),
            ("1", float, self.floats),
            ("2", (int, torch.SymInt), self.integers),
        ):
            if isinstance(value, types):
                values.append(value)
                return gap
        parts: Any = value
        if isinstance(value, Match):
            kind = "Match"
        elif isinstance(value, tuple):
            kind = "tuple"
        elif isinstance(value, (list, range, set, frozenset)):
            kind = "list"
        elif isinstance(value, dict):
            kind, parts = "dict", (list(value.keys()), list(value.values()))
        elif isinstance(value, Quantized):
            kind, parts = "Quantized", (value.values, value.scale, value.zero_point)
        elif isinstance(value, Resize):
            kind = "Resize"
            parts = value.image_size, value.input_size, value.mode, value.resized_size
        else:
            kind, parts, self.is_whole = "", (), False
        return f"['{kind}'," + ",".join([self._written(part) for part in parts]) + "]"


_parsed = functools.lru_cache(256)(ast.literal_eval)


def filled(text: str, *gaps: Any) -> Any:
    """The value of a template, from its text, tensors, floats and integers."""
    sources = [iter(each) for each in gaps]

    def built(node: Any) -> Any:
        if type(node) is list:
            return _BUILDERS[node[0]](*map(built, node[1:]))
        return next(sources[node]) if type(node) is int else node

    return built(_parsed(text))
