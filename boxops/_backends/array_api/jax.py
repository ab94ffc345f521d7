"""Selection under JAX's transforms."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from .selection import SelectionBackend


def _unfused_product(one: Any, other: Any) -> Any:
    # XLA would fuse a plain product with the sum that follows, and so round an IoU differently.
    product = one * other
    return jnp.where(product == 0, 0, product)


class JaxBackend(SelectionBackend):
    def __init__(self, widened: Callable[[Any], Any]) -> None:
        super().__init__(jnp, jnp, jax.lax.stop_gradient, widened, _unfused_product)

    def while_loop(self, goes_on: Callable[..., Any], step: Callable[..., Any], *state: Any) -> Any:
        return jax.lax.while_loop(lambda now: goes_on(*now), lambda now: step(*now), state)

    def map_images(self, function: Callable[..., Any], *batches: Any) -> Any:
        if batches[0].shape[0] == 1:  # a batched loop copies its whole state in each step
            return function(*(each[0] for each in batches))[None]
        return jax.vmap(function)(*batches)

    def with_row(self, array: Any, index: Any, row: Any) -> Any:
        return jax.lax.dynamic_update_index_in_dim(array, row, index, 0)

    def sums_by(self, groups: Any, values: Any, count: int) -> Any:
        return jax.ops.segment_sum(values, groups, count)
