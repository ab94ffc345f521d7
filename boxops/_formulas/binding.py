"""How one formula comes to run on every backend."""

from collections.abc import Callable, Mapping
from types import CellType, FunctionType
from typing import Any, TypeAlias

V: TypeAlias = Any  # a value: a scalar, a SIMD register or an array
Box: TypeAlias = tuple[V, V, V, V]

xp: Any = object()  # stands for the backend's elementwise functions, such as `where`
_ALL: list["Formula"] = []


class Formula:
    """A function that is run only as a backend's copy, which `bind` makes."""

    __call__: Callable[..., Any]  # formulas call each other

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.index = function, len(_ALL)
        _ALL.append(self)

    def __repr__(self) -> str:
        return f"{self.function.__name__}{self.index}"

    def __reduce__(self) -> Any:
        return _formula_at, (self.index,)


vectorized = Formula  # `cupyx.jit` warns of a decorator by any other name


def _formula_at(index: int) -> Formula:
    return _ALL[index]


def bind(
    functions: Any,
    compile_one: Callable[[Any], Any],
    replacements: Mapping[Formula, Any],
    real: Callable[[float], Any] = float,
) -> tuple[Any, ...]:
    """A backend's copy of each formula, at the formula's `index`.

    In a copy, `xp` is `functions`, other formulas are their copies, and named float constants have
    the type `real`. `replacements` holds the backend's own functions for some formulas.
    """
    copies = dict(replacements)

    def bound(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(bound, value))
        if type(value) is float:
            return real(value)
        if not isinstance(value, Formula):
            return functions if value is xp else value
        if value not in copies:
            code, scope = value.function.__code__, value.function.__globals__
            names = {n: bound(scope[n]) for n in (*code.co_names, "__builtins__") if n in scope}
            cells = (CellType(bound(c.cell_contents)) for c in value.function.__closure__ or ())
            copy = FunctionType(code, names, closure=tuple(cells))
            copy.__module__ = scope["__name__"]
            copies[value] = compile_one(copy)
        return copies[value]

    return tuple(map(bound, _ALL))
