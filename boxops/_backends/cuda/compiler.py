"""How kernels are built and launched through `cupyx.jit`.

Its dialect of Python has traps. A variable keeps the C type of its first value, so indices start as
`int64(...)`. A float literal is a float32. It warns of any decorator whose name holds neither
"rawkernel" nor "vectorize".
"""

import functools
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import cupy
import numpy as np
from cupyx import jit
from numpy import int32, int64

from boxops._formulas import inverses
from boxops._formulas.binding import Formula, bind

from .cupy_internals import unfused_multiply

Flat: TypeAlias = Any  # in a kernel, every array has one axis
V: TypeAlias = Any

BLOCK = 256  # threads; a power of two

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # "experimental"
    device_rawkernel, _global_rawkernel = jit.rawkernel(device=True), jit.rawkernel()


@device_rawkernel
def thread_number() -> int:
    return int64(jit.blockIdx.x) * int64(jit.blockDim.x) + int64(jit.threadIdx.x)  # type: ignore[return-value]


@device_rawkernel
def box_at(values: Flat, at: int) -> tuple[V, V, V, V]:
    return values[at], values[at + 1], values[at + 2], values[at + 3]


@functools.cache
def _formulas(real: Any) -> tuple[Any, ...]:
    """The formulas as device functions of one float type."""
    limits = np.finfo(real)
    lowest, highest, is_single = int(limits.minexp), int(limits.maxexp), limits.bits == 32

    @device_rawkernel
    def where(condition: V, yes: V, no: V) -> V:
        return real(yes) if condition else real(no)

    @device_rawkernel
    def power_of_two(exponent: V) -> V:
        power = cupy.ldexp(real(1), int32(cupy.fmin(cupy.fmax(exponent, lowest), highest)))
        return where(exponent < lowest, 0.0, power)

    @device_rawkernel
    def stop_gradient(value: V) -> V:
        return value

    @device_rawkernel
    def by_precision(narrow: V, wide: V) -> V:
        if is_single:  # noqa: SIM108 (cupyx.jit has no conditional expression on a constant)
            value = real(narrow)
        else:
            value = real(wide)
        return value

    functions = SimpleNamespace(
        where=where,
        maximum=cupy.fmax,
        minimum=cupy.fmin,
        multiply=unfused_multiply,
        add_eps=cupy.add,
        isnan=cupy.isnan,
        floor=cupy.floor,
        power_of_two=power_of_two,
        by_precision=by_precision,
        stop_gradient=stop_gradient,
    )
    own = {inverses.log: cupy.log, inverses.atan2: cupy.arctan2}
    return bind(functions, device_rawkernel, own, real)


def on_device(real: Any, formula: Formula) -> Any:
    """A formula as a device function of the float type `real`."""
    return _formulas(real)[formula.index]


def kernel(make: Callable[..., Callable[..., None]]) -> Callable[..., Callable[..., None]]:
    """Decorate `make(real, *choices)`, which returns a kernel's body for the float type `real`.

    The result is used as `name(dtype, *choices)(threads, *arguments)`. The last block is filled
    up with idle threads. Python's ints become int64, its floats `real`, and arrays are flattened.
    """

    @functools.cache
    def launcher(dtype: Any, *choices: Any) -> Callable[..., None]:
        real = np.dtype(dtype).type
        body = _global_rawkernel(make(real, *choices))

        def convert(value: Any) -> Any:
            if isinstance(value, cupy.ndarray):
                return value if value.ndim == 1 else value.reshape(value.size)
            return real(value) if isinstance(value, float) else int64(value)

        def launch(threads: int, *arguments: Any) -> None:
            if threads:
                body((-(-threads // BLOCK),), (BLOCK,), tuple(map(convert, arguments)))

        return launch

    return launcher
