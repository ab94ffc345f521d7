"""The classes of boxops as pytrees, and the functions that call back to the host."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from boxops._dispatch.jax import lacks_values, with_values, without_key
from boxops._dispatch.wrappers import Match, Quantized
from boxops.detections import Detections

from ._host import blank_result, host_view

__all__: list[str] = []


def _fields(found: Detections[Any]) -> tuple[list[Any], None]:
    names = found.__match_args__
    return [(jax.tree_util.GetAttrKey(name), getattr(found, name)) for name in names], None


def _from_fields(_: None, values: Any) -> Detections[Any]:
    found = Detections.__new__(Detections)  # JAX puts anything in the place of arrays
    found.__setstate__((None, dict(zip(found.__match_args__, values, strict=True))))
    return found


jax.tree_util.register_pytree_with_keys(Detections, _fields, _from_fields)
jax.tree_util.register_dataclass(Quantized, ["values"], ["scale", "zero_point"])
jax.export.register_pytree_node_serialization(
    Detections,
    serialized_name="boxops.Detections",
    serialize_auxdata=lambda _: b"",
    deserialize_auxdata=lambda _: None,
)
jax.export.register_namedtuple_serialization(Match, serialized_name="boxops.Match")


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array)


def call_back(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """The function's result through a callback, or None if its arrays have values anyway."""
    if not any(map(lacks_values, jax.tree.leaves((arguments, keywords)))):
        return None
    given = dict(inspect.signature(function).bind(*arguments, **keywords).arguments)
    given = jax.tree.map(lambda x: with_values(without_key(x)) if _is_array(x) else x, given)
    leaves, tree = jax.tree.flatten(given)
    is_double = bool(jax.config.read("jax_enable_x64"))
    # The callback outlives this trace, so it must hold none of its arrays.
    settings = [None if _is_array(each) else each for each in leaves]

    def map_arrays(make: Any, value: Any) -> Any:
        return jax.tree.map(lambda x: make(x.shape, x.dtype) if _is_array(x) else x, value)

    def described(array: Any) -> Any:
        return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))

    form = jax.tree.map(described, blank_result(function, given, map_arrays, is_double))

    def on_host(*arrays: Any) -> Any:
        views = (host_view(each, is_double) for each in arrays)
        result = function(**tree.unflatten([next(views) if x is None else x for x in settings]))
        return jax.tree.map(lambda array, like: np.asarray(array, like.dtype), result, form)

    return jax.pure_callback(on_host, form, *filter(_is_array, leaves), vmap_method="sequential")
