"""How kernels are built and launched through `cupyx.jit`.

Its dialect of Python has traps. A variable keeps the C type of its first value, so indices start as
`int64(...)`. A float literal is a float32. It warns of any decorator whose name holds neither
"rawkernel" nor "vectorize".
"""

import functools
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Annotated, Any, TypeAlias

import cupy
import numpy as np
from cupyx import jit
from numpy import int32, int64

from boxops._formulas import inverses
from boxops._formulas.binding import Formula, bind

from .cupy_internals import raw_kernel, unfused_multiply

# A kernel's annotations are its signature: these three, and `int` for an int64.
Flat: TypeAlias = Annotated[Any, 1]  # a contiguous array, seen with one axis
Strided: TypeAlias = Annotated[Any, 3]  # three axes with any strides
V: TypeAlias = Any  # a number of the kernel's float type

BLOCK = 256  # threads; a power of two

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # "experimental"
    device_rawkernel = jit.rawkernel(device=True)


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


@functools.cache
def nothing() -> Any:
    """In the place of an int64 array that a kernel can do without. It suits every device."""
    return cupy.empty(0, int64)


def kernel(make: Callable[..., Callable[..., None]]) -> Callable[..., Callable[..., None]]:
    """Decorate `make(real, *choices)`, which returns a kernel's body for the float type `real`.

    The result is used as `name(dtype, *choices)(threads, *arguments)`. The last block is filled
    up with idle threads.
    """

    @functools.cache
    def launcher(dtype: Any, *choices: Any) -> Callable[..., None]:
        real = np.dtype(dtype).type
        body = make(real, *choices)
        kinds = [kind for name, kind in body.__annotations__.items() if name != "return"]
        axes = [{Flat: 1, Strided: 3, V: 0, int: 0}[kind] for kind in kinds]
        flats = [at for at, count in enumerate(axes) if count == 1]
        arrays = [at for at, count in enumerate(axes) if count]
        numbers = [(at, real if kinds[at] is V else int) for at, n in enumerate(axes) if not n]

        @functools.cache
        def compiled(*array_dtypes: Any) -> Any:
            dtypes = dict(zip(arrays, array_dtypes, strict=True)) | dict(numbers)
            return raw_kernel(body, [(np.dtype(dtypes[at]), n) for at, n in enumerate(axes)])

        def launch(threads: int, *arguments: Any) -> None:
            if not threads:
                return
            given = list(arguments)
            for at in flats:
                if given[at].ndim != 1:
                    given[at] = given[at].ravel()
            for at, convert in numbers:
                given[at] = convert(given[at])
            function = compiled(*[given[at].dtype for at in arrays])
            function((-(-threads // BLOCK),), (BLOCK,), given)

        return launch

    return launcher
