"""A formula of pairs of boxes, together with its gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from boxops._backends.threadpool import workers
from boxops._formulas.binding import Formula

from ..jit.compiler import OutReals, Rows, kernel_family, parameters
from ..jit.simd import LANES, load_boxes, store_rows
from ..jit.simd.duals import differentiated


@kernel_family
def _kernel(formula: Formula, constant_count: int) -> Callable[..., None]:
    compute = differentiated(formula)
    Constants: Any = parameters(constant_count)

    def differentiate(
        first: Rows,
        second: Rows,
        constants: Constants,
        out: OutReals,
        by_first: OutReals,
        by_second: OutReals,
        start: int,
        stop: int,
    ) -> None:
        for row in range(start, stop, LANES):
            left = stop - row
            result = compute(
                load_boxes(first, row, left) + load_boxes(second, row, left), constants
            )
            store_rows(out, row, left, result[0])
            store_rows(by_first, row, left, result[1:5])
            store_rows(by_second, row, left, result[5:])

    return differentiate


def map_with_gradients(
    formula: Formula, first: Any, second: Any, constants: tuple[float, ...]
) -> tuple[Any, Any, Any]:
    """A number for each pair of two (..., 4) arrays of one shape, and its gradient by each box."""
    results = np.empty(first.shape[:-1], first.dtype), np.empty_like(first), np.empty_like(first)
    kernel, count = _kernel(formula, len(constants))[first.dtype], first.size // 4
    given = first.reshape(count, 4), second.reshape(count, 4), constants
    workers.split(kernel, count, 8 * count, *given, *(each.ravel() for each in results))
    return results
