"""What is particular to JAX: its tracers, its keys and its narrow dtypes."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from boxops._backends.array_api.jax import JaxBackend

from .capabilities import Capability
from .libraries import Library
from .route import Route


def _is_traced(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)


def _is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _is_in_host_memory(array: Any) -> bool:
    if _is_traced(array) or not isinstance(array.sharding, jax.sharding.SingleDeviceSharding):
        return False
    return array.device.platform == "cpu" and not _is_key(array)


def with_values(array: Any) -> Any:
    """The array as it is if it has no values, as under `jit`. Under `grad` alone it has them."""
    return jax.lax.stop_gradient(array) if _is_traced(array) else array


def lacks_values(array: Any) -> bool:
    return _is_traced(with_values(array))


def without_key(array: Any) -> Any:
    return jax.random.key_data(array) if _is_key(array) else array


class Jax(Library):
    def __init__(self) -> None:
        super().__init__("jax", jnp)
        self.graph_route = Route("graph", jnp, JaxBackend(self.widened))

    def device(self, array: Any) -> Any:
        devices = () if _is_traced(array) else array.devices()
        return next(iter(devices)) if len(devices) == 1 else None

    def available(self, dtype: Any) -> Any:
        return jax.dtypes.canonicalize_dtype(dtype)

    def stop_gradient(self, array: Any) -> Any:
        return jax.lax.stop_gradient(array)

    def widened(self, array: Any) -> Any:
        return array.astype(self.default_float())

    def to_host(self, name: str, array: Any) -> Any:
        array = with_values(without_key(array))
        if _is_traced(array):
            raise self._traced_error(name, "jax.jit or jax.vmap")
        host = np.asarray(array)
        return host.astype(np.float32) if host.dtype.kind == "V" else host  # bfloat16 and the like

    def from_host(self, array: Any, device: Any) -> Any:
        return jax.device_put(array, device)  # `asarray` would compile for each new shape

    def route(self, arrays: Sequence[Any], device: Any, capability: Capability) -> Route:
        if capability.traced and any(map(lacks_values, arrays)):
            return self.graph_route
        if all(_is_traced(each) or not each.committed for each in arrays):
            device = None  # a result that is committed to a device could not meet sharded arrays
        # Outside a transform, XLA would compile each operation anew for each shape.
        if arrays and all(map(_is_in_host_memory, arrays)):
            return self.host_route(device)
        return super().route(arrays, device, capability)


JAX = Jax()
