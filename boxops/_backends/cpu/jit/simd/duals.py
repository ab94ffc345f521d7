"""Derivatives of the formulas, by dual numbers.

While a kernel is compiled, the formula runs as plain Python on `_Dual` values. Their operators
write the instructions for each value and for its partial derivatives.
"""

import functools
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types

from boxops._formulas import basics
from boxops._formulas.binding import Formula, bind

from ..numba_internals import cgutils
from .lanes import Emitter, primitive


class _Dual:
    """Lanes, and their derivatives by the numbers of the inputs that they depend on."""

    def __init__(self, builder: Any, value: ir.Value, partials: dict[int, "_Dual"]) -> None:
        self.builder, self.value, self.partials = builder, value, partials

    @property
    def fixed(self) -> "_Dual":
        return _Dual(self.builder, self.value, {})

    def lift(self, other: Any) -> "_Dual":
        if isinstance(other, _Dual):
            return other
        return _Dual(self.builder, self.value.type(float(other)), {})

    def joined(self, other: "_Dual", value: ir.Value, rule: Callable[..., "_Dual"]) -> "_Dual":
        """A result whose derivatives follow by `rule` from those of its two operands."""
        zero, inputs = self.lift(0.0), sorted({*self.partials, *other.partials})
        partials = {
            at: rule(self.partials.get(at, zero), other.partials.get(at, zero)) for at in inputs
        }
        return _Dual(self.builder, value, partials)

    def __add__(self, other: Any) -> "_Dual":
        other = self.lift(other)
        return self.joined(other, self.builder.fadd(self.value, other.value), operator.add)

    def __sub__(self, other: Any) -> "_Dual":
        other = self.lift(other)
        return self.joined(other, self.builder.fsub(self.value, other.value), operator.sub)

    def __mul__(self, other: Any) -> "_Dual":
        other = self.lift(other)
        product = self.builder.fmul(self.value, other.value)
        return self.joined(other, product, lambda a, b: a * other.fixed + self.fixed * b)

    def __truediv__(self, other: Any) -> "_Dual":
        other = self.lift(other)
        ratio = _Dual(self.builder, self.builder.fdiv(self.value, other.value), {})
        return self.joined(other, ratio.value, lambda a, b: (a - ratio * b) / other.fixed)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "_Dual":
        return self.lift(other) - self

    def __abs__(self) -> "_Dual":
        return _where(self < 0.0, 0.0 - self, self)

    def _compare(self, symbol: str, other: Any) -> Any:
        return self.builder.fcmp_ordered(symbol, self.value, self.lift(other).value)

    __lt__ = functools.partialmethod(_compare, "<")
    __gt__ = functools.partialmethod(_compare, ">")
    __eq__: Any = functools.partialmethod(_compare, "==")
    __hash__: Any = None


def _where(condition: ir.Value, yes: Any, no: Any) -> _Dual:
    like = yes if isinstance(yes, _Dual) else no
    yes, no = like.lift(yes), like.lift(no)
    value = like.builder.select(condition, yes.value, no.value)
    return yes.joined(no, value, functools.partial(_where, condition))


def _extreme(beats: Callable[[Any, Any], Any], first: Any, second: _Dual) -> _Dual:
    """Two values that tie share the derivative. A tie with a constant has none, as in torch."""
    share, first = 0.5 * isinstance(first, _Dual), second.lift(first)
    wins, ties = beats(first, second), first == second
    value = first.builder.select(wins, first.value, second.value)
    return first.joined(
        second, value, lambda a, b: _where(ties, (a + b) * share, _where(wins, a, b))
    )


_FUNCTIONS = SimpleNamespace(
    where=_where,
    maximum=functools.partial(_extreme, operator.gt),
    minimum=functools.partial(_extreme, operator.lt),
    multiply=operator.mul,
    add_eps=operator.add,
    stop_gradient=lambda value: value.fixed,
    by_precision=lambda single, double: (
        double if double.value.type.element == ir.DoubleType() else single
    ),
)
_CLAMPS = {
    basics.at_least: lambda value, low: _extreme(operator.gt, low, value),
    basics.at_most: lambda value, high: _extreme(operator.lt, high, value),
}


def differentiated(formula: Formula) -> Any:
    """An operation for kernels, from a tuple of lanes and a tuple of constants.

    It gives the formula's value, followed by its derivative by each of the lanes.
    """
    compute = bind(_FUNCTIONS, lambda copy: copy, _CLAMPS)[formula.index]

    @primitive(lambda inputs, constants: types.UniTuple(inputs.dtype, len(inputs) + 1))
    def value_and_partials(emit: Emitter) -> ir.Value:
        builder = emit.builder
        inputs, constants = (cgutils.unpack_tuple(builder, each) for each in emit.values)
        one = _Dual(builder, inputs[0].type(1.0), {})
        result = compute(
            *(_Dual(builder, each, {at: one}) for at, each in enumerate(inputs)),
            *(
                _Dual(builder, emit.convert(each, types.float64, emit.result.dtype), {})
                for each in constants
            ),
        )
        partials = [result.partials[at].value for at in range(len(inputs))]
        return emit.context.make_tuple(builder, emit.result, [result.value, *partials])

    return value_and_partials
