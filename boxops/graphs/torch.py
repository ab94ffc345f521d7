"""The selection functions as torch operators, such as `boxops::nms`, which run the same kernels.

All have one schema: the parts of a `Template` in, and a list of tensors out.
"""

import functools
import importlib
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from boxops._dispatch import torch_internals
from boxops._dispatch.capabilities import BY_FUNCTION, CAPABILITIES
from boxops._dispatch.route import map_arrays
from boxops._dispatch.wrappers import Match, rewrap, unwrap
from boxops.detections import Detections

from . import _onnx
from ._host import blank_result
from ._templates import Template, filled

__all__: list[str] = []

_SCHEMA = "(str text, Tensor[] tensors, float[] floats, SymInt[] integers) -> Tensor[]"
_KINDS: Any = tuple, Match, Detections, list  # of results other than one array
_FIELDS = 6  # of `Detections`, without masks


def in_graph(name: str, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """Call a selection function while torch compiles or exports."""
    # Masks live on the host, and an operator must give the same result each time.
    if (
        name in _OPERATORS
        and keywords.get("prototypes") is None
        and keywords.get("seed", 0) is not None
    ):
        call = Template((arguments, keywords))
        if call.is_whole and call.tensors:
            if _exports_onnx():
                return _onnx.translated(name, function, arguments, keywords)
            tensors = [each.detach() for each in call.tensors]
            return _rebuilt(_OPERATORS[name](call.text, tensors, call.floats, call.integers))
    return torch.compiler.disable(function)(*arguments, **keywords)


@torch.compiler.assume_constant_result  # if traced, the question always gets a no
def _exports_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


def _flattened(result: Any, nothing: Callable[[tuple[int, ...]], Any]) -> list[Any]:
    """An empty tensor whose shape tells the kind of result, then its arrays. None has no axes."""
    if type(result) not in _KINDS:
        return [nothing((0, len(_KINDS))), result]
    arrays = result
    if not isinstance(result, tuple):
        images = result if type(result) is list else [result]
        arrays = [getattr(each, name) for each in images for name in each.__match_args__[:_FIELDS]]
    kind = nothing((0, _KINDS.index(type(result))))
    return [kind, *(nothing(()) if each is None else each for each in arrays)]


def _rebuilt(tensors: list[Any]) -> Any:
    place, arrays = tensors[0].shape[1], [each if each.ndim else None for each in tensors[1:]]
    if place == len(_KINDS):
        return arrays[0]
    if (kind := _KINDS[place]) is tuple:
        return tuple(arrays)
    if kind is list:
        return [Detections(*arrays[at : at + _FIELDS]) for at in range(0, len(arrays), _FIELDS)]
    return kind(*arrays)


@torch.compiler.disable  # past a graph break, it would be traced as any Python is
def _run(function: Callable[..., Any], text: str, tensors: list[Any], *numbers: Any) -> list[Any]:
    arguments, keywords = filled(text, tensors, *numbers)
    results = _flattened(function(*arguments, **keywords), tensors[0].new_zeros)
    # An operator's results may share no memory, and compiled code counts on their layout.
    return [each.clone(memory_format=torch.contiguous_format) for each in results]


def _fake(function: Callable[..., Any], text: str, tensors: list[Any], *numbers: Any) -> list[Any]:
    """Results of the right shapes, from a call on blanks and the symbols of the input."""
    capability, is_head = BY_FUNCTION[function.__name__], ".heads." in function.__module__
    given = _named_arguments(function, text, tensors, *numbers)
    varies = capability.rows == "kept" and not given.get("padded")
    if varies:  # asked for first, as this is where `torch.compile` breaks the graph if it may
        rows = torch.library.get_ctx().new_dynamic_size()
        given |= {"padded": True, "max_detections": 1} if is_head else {}
    elif given.get("padded"):
        rows = filled(text, tensors, *numbers)[1].get("max_detections" if is_head else "max_output")
    else:
        rows = _anchor_count(given)
    is_double = torch.get_default_dtype() is torch.float64
    result = blank_result(function, given, _map_tensors, is_double, is_blind=is_head)
    images = _batch_shape(result, given, capability.image_axes)

    def shaped(leading: Any, rows: Any) -> Any:
        def fake(blank: Any) -> Any:
            length, *rest = blank.shape[len(images) :]
            factor = 1
            if capability.rows == "anchors":  # offsets have four numbers for each
                factor = length // max(torch_internals.example_size(rows), 1)
            dtype = getattr(torch, blank.dtype.name)
            return tensors[0].new_empty((*leading, rows * factor, *rest), dtype=dtype)

        return map_arrays(fake, result)

    if varies and len(images):
        further = [torch.library.get_ctx().new_dynamic_size() for _ in range(images[0] - 1)]
        return _flattened([shaped((), each) for each in (rows, *further)], tensors[0].new_empty)
    return _flattened(shaped(images, rows), tensors[0].new_empty)


def _named_arguments(
    function: Callable[..., Any], text: str, tensors: list[Any], floats: Any, integers: Any
) -> dict[str, Any]:
    """The arguments and options of a call, with an example in the place of each symbol."""
    examples = [*map(torch_internals.example_size, integers)]
    arguments, keywords = filled(text, tensors, floats, examples)
    given = dict(inspect.signature(function).bind(*arguments, **keywords).arguments)
    options = given.pop("options", {})
    return given | options


def _batch_shape(result: Any, given: dict[str, Any], image_axes: Any) -> tuple[Any, ...]:
    """() for one image; for a batch its size, as the input's symbol if that has one."""
    blanks = [each for each in _flattened(result, np.zeros)[1:] if each.ndim]
    if min(each.ndim for each in blanks) == 1:
        return ()
    sources = [unwrap(given[name]) for name in image_axes if name in given]
    sources += torch_internals.tree_leaves([*map(unwrap, given.values())])
    first: Any = next(each for each in sources if isinstance(each, torch.Tensor | list | tuple))
    return tuple((first if getattr(first, "ndim", 0) > 1 else blanks[0]).shape[:1])


def _anchor_count(given: dict[str, Any]) -> Any:
    name = next(each for each in ("anchors", "pred_boxes", "points", "match") if each in given)
    value, axes = unwrap(given[name]), 1 if name == "match" else 2
    if isinstance(value, torch.Tensor):
        return value.shape[-axes]
    if value and getattr(value[0], "ndim", 0) == axes:  # each image has its own
        return functools.reduce(torch.sym_max, [each.shape[0] for each in value])
    return np.shape(_map_tensors(np.zeros, value))[-axes]


def _map_tensors(make: Callable[[Any, Any], Any], value: Any) -> Any:
    array = unwrap(value)
    if isinstance(array, torch.Tensor):
        dtype = "float32" if array.dtype is torch.bfloat16 else str(array.dtype).partition(".")[2]
        return rewrap(value, make([*map(torch_internals.example_size, array.shape)], dtype))
    if isinstance(value, dict):
        return {key: _map_tensors(make, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_map_tensors(make, each) for each in value]
    return value


def _define(path: str) -> Any:
    function = operator.attrgetter(path)(importlib.import_module("boxops"))
    name = path.replace(".", "_")
    torch.library.define(f"boxops::{name}", _SCHEMA)
    torch.library.impl(f"boxops::{name}", "default", functools.partial(_run, function))
    torch.library.register_fake(f"boxops::{name}", functools.partial(_fake, function))
    return getattr(torch.ops.boxops, name).default


_OPERATORS = {
    path.rpartition(".")[2]: _define(path) for path, row in CAPABILITIES.items() if row.rows
}
torch.export.register_dataclass(Detections, serialized_type_name="boxops.Detections")
torch_internals.register_namedtuple(Match, serialized_type_name="boxops.Match")
