"""How kernels are compiled: the options, the signatures and the formulas that they call.

A kernel's annotations are its Numba signature. `kernel[dtype]` compiles it on first use, once for
each float type, whether its inputs are read-only or not.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeAlias

import numba
from numba import types
from numba.extending import register_jitable

from boxops._backends.choice import original_builtins
from boxops._formulas.binding import Formula, bind

from .cache import KernelFiles
from .numba_internals import NO_RUNTIME, compile_cached, global_compiler_lock
from .simd import functions
from .simd.lanes import HALF

# No fastmath, which flips decisions at thresholds. No prange, which does not survive a fork.
# No runtime: callers allocate, which spares helpers all reference counting.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, **NO_RUNTIME}

_REAL, _SCORE = 0, -1  # the place of each float type in a kernel's key


def _array(
    dtype: Any, axes: int, writable: bool = False, layout: str = "C"
) -> Callable[[list[Any]], Any]:
    return lambda floats: types.Array(
        floats[dtype] if isinstance(dtype, int) else dtype, axes, layout, readonly=not writable
    )


def parameters(count: int) -> Any:
    """The annotation of a formula's extra arguments."""
    return Annotated[Any, lambda floats: types.Tuple([types.float64] * count)]


Real: TypeAlias = Annotated[Any, lambda floats: floats[_REAL]]
Reals: TypeAlias = Annotated[Any, _array(_REAL, 1)]
Doubles: TypeAlias = Annotated[Any, _array(types.float64, 1)]
Rows: TypeAlias = Annotated[Any, _array(_REAL, 2)]
SpacedRows: TypeAlias = Annotated[Any, _array(_REAL, 2, layout="A")]  # each row is contiguous
Batch: TypeAlias = Annotated[Any, _array(_REAL, 3)]
Score: TypeAlias = Annotated[Any, lambda floats: floats[_SCORE]]
Scores: TypeAlias = Annotated[Any, _array(_SCORE, 1)]
StridedScores: TypeAlias = Annotated[Any, _array(_SCORE, 3, layout="A")]
StridedScoreRows: TypeAlias = Annotated[Any, _array(_SCORE, 2, layout="A")]
Ints: TypeAlias = Annotated[Any, _array(types.int64, 1)]
Int32s: TypeAlias = Annotated[Any, _array(types.int32, 1)]
DoubleRows: TypeAlias = Annotated[Any, _array(types.float64, 2)]
OutDoubleRows: TypeAlias = Annotated[Any, _array(types.float64, 2, writable=True)]
OutReals: TypeAlias = Annotated[Any, _array(_REAL, 1, writable=True)]
OutRows: TypeAlias = Annotated[Any, _array(_REAL, 2, writable=True)]
OutInts: TypeAlias = Annotated[Any, _array(types.int64, 1, writable=True)]
OutIntRows: TypeAlias = Annotated[Any, _array(types.int64, 2, writable=True)]
OutInt32s: TypeAlias = Annotated[Any, _array(types.int32, 1, writable=True)]
OutDoubles: TypeAlias = Annotated[Any, _array(types.float64, 1, writable=True)]
Flags: TypeAlias = Annotated[Any, _array(types.uint8, 3)]
OutBytes: TypeAlias = Annotated[Any, _array(types.uint8, 1, writable=True)]
Nothing: TypeAlias = Annotated[Any, lambda floats: types.none]
# Those of two sets of rotated boxes, and whether their overlaps are rounded to float32.
Outlines: TypeAlias = Annotated[
    Any, lambda floats: types.Tuple([types.float64[:, ::1]] * 2 + [types.boolean])
]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


class Kernel(dict[Any, Callable[..., Any]]):
    """A function's compiled forms, by its dtype or by the dtypes of its boxes and its scores."""

    checks_types = True
    options: Mapping[str, Any] = {"nogil": True, **_OPTIONS}

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._dispatchers: list[Any] = []  # the machine code lives only as long as these

    @global_compiler_lock
    @original_builtins()
    def __missing__(self, key: Any) -> Callable[..., Any]:
        if numba.config.DISABLE_JIT:
            raise RuntimeError("boxops kernels cannot run as plain Python; unset NUMBA_DISABLE_JIT")
        if key not in self:  # another thread may have got here first
            floats = [
                HALF if each == "float16" else numba.from_dtype(each)
                for each in (key if type(key) is tuple else [key])
            ]
            signature = tuple(
                _SCALARS.get(parameter.annotation) or parameter.annotation.__metadata__[0](floats)
                for parameter in inspect.signature(self._function).parameters.values()
            )
            files = KernelFiles(self._function)
            dispatcher = compile_cached(self._function, signature, files, **self.options)
            self._dispatchers.append(dispatcher)
            is_checked = self.checks_types or numba.config.BOUNDSCHECK
            # Numba's check would not take a float16 array for one of `HALF`.
            self[key] = (
                dispatcher
                if is_checked and HALF not in floats
                else dispatcher.get_overload(signature)
            )
        return self[key]


class UncheckedKernel(Kernel):
    """Trusts the types of its arguments, which saves 200 ns where a whole call takes 1,500."""

    checks_types = False


class FusingKernel(UncheckedKernel):
    """Rounds a product and a sum once where it can, for results that backends need not share."""

    options: Mapping[str, Any] = {**Kernel.options, "fastmath": {"contract"}}


def kernel_family(make: Callable[..., Any], kind: type[Kernel] = Kernel) -> Callable[..., Kernel]:
    """Decorate a function that builds a kernel around its arguments, such as a formula."""

    @functools.cache
    def member(*choices: Any) -> Kernel:
        function = make(*choices)
        function.__qualname__ = "_".join(map(str, (function.__name__, *choices)))
        return kind(function)

    return member


unchecked_family = functools.partial(kernel_family, kind=UncheckedKernel)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper for kernels."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


_FORMULAS = bind(functions, inlined, {})


def jitted(formula: Formula) -> Callable[..., Any]:
    """A formula as a helper for kernels."""
    return _FORMULAS[formula.index]
