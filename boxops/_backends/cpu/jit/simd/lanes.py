"""The `Lanes` type and its operators."""

import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ..numba_internals import cgutils, has_feature

LANES = 8
# On AMD's cores, minima and maxima keep the adders busy while the multipliers stand idle.
_MULTIPLIERS_SUBTRACT = has_feature("sse4a") and has_feature("fma")


class Lanes(types.Type):
    """`count` numbers of one dtype, held in registers."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


class _Half(types.Number):
    """The elements of a float16 array, which Numba lacks. They can only be loaded and widened."""

    bitwidth = 16


HALF = _Half("half")


@register_model(_Half)
class _HalfModel(models.PrimitiveModel):
    def __init__(self, manager: Any, half: _Half) -> None:
        super().__init__(manager, half, ir.IntType(16))


def element(kind: types.Type) -> types.Type:
    return kind.dtype if isinstance(kind, Lanes) else types.unliteral(kind)


def shaped_like(kind: types.Type, dtype: types.Type) -> types.Type:
    return Lanes(dtype, kind.count) if isinstance(kind, Lanes) else dtype


def count_of(kind: types.Type) -> int:
    """The number of lanes in a value or in a tuple of them. A scalar fills `LANES`."""
    kind = kind[0] if isinstance(kind, types.BaseTuple) else kind
    return kind.count if isinstance(kind, Lanes) else LANES


def common(*kinds: types.Type) -> types.Type:
    """The type in which operands meet: scalars follow lanes, and literals follow float32."""
    for kind in kinds:
        if isinstance(kind, Lanes):
            return kind
    return types.float32 if types.float32 in kinds else types.unliteral(kinds[0])


def indices(values: Iterable[int]) -> ir.Constant:
    listed = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(listed)), listed)


class Emitter:
    """Writes the LLVM instructions of one operation."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values, self.result = signature.args, values, signature.return_type

    def operand(self, position: int, target: types.Type) -> ir.Value:
        """An argument as a value of the target type."""
        return self.convert(self.values[position], self.kinds[position], target)

    def convert(self, value: ir.Value, kind: types.Type, target: types.Type) -> ir.Value:
        if kind == target:
            return value
        if kind == HALF:
            single = self._widened(self.repeat(value, LANES))
            value, kind = self.builder.extract_element(single, ir.IntType(32)(0)), types.float32
            return self.convert(value, kind, target)
        if element(kind) == HALF:
            return self.convert(self._widened(value), shaped_like(kind, types.float32), target)
        if isinstance(kind, Lanes):
            if kind.dtype in types.real_domain and target.dtype in types.real_domain:
                convert = (
                    self.builder.fpext if target.dtype == types.float64 else self.builder.fptrunc
                )
            elif kind.dtype in types.real_domain:
                convert = self.builder.fptosi
            elif target.dtype in types.signed_domain:
                convert = self.builder.sext
            else:
                convert = self.builder.sitofp if kind.dtype.signed else self.builder.uitofp
            return convert(value, self.context.get_value_type(target))
        value = self.context.cast(self.builder, value, kind, element(target))
        return self.repeat(value, target.count) if isinstance(target, Lanes) else value

    def _widened(self, halves: ir.Value) -> ir.Value:
        builder, count = self.builder, halves.type.count
        singles = ir.VectorType(ir.FloatType(), count)
        if has_feature("f16c"):
            return builder.fpext(
                builder.bitcast(halves, ir.VectorType(ir.HalfType(), count)), singles
            )
        # Elsewhere LLVM may call a runtime library that Numba does not load, so move the bits.
        word = ir.VectorType(ir.IntType(32), count)
        signed = builder.sext(halves, word)
        size = builder.and_(signed, word(0x7FFF))
        is_finite = builder.icmp_signed("<", size, word(0x7C00))
        bias = builder.select(is_finite, word(112 << 23), word(224 << 23))
        subnormal = builder.fmul(builder.sitofp(size, singles), singles(2.0**-24))
        magnitude = builder.select(
            builder.icmp_signed("<", size, word(0x400)),
            builder.bitcast(subnormal, word),
            builder.add(builder.shl(size, word(13)), bias),
        )
        return builder.bitcast(
            builder.or_(magnitude, builder.and_(signed, word(-(2**31)))), singles
        )

    def repeat(self, value: ir.Value, count: int) -> ir.Value:
        blank = ir.Constant(ir.VectorType(value.type, count), None)
        first = self.builder.insert_element(blank, value, ir.IntType(32)(0))
        return self.shuffle(first, blank, [0] * count)

    def shuffle(self, first: ir.Value, second: ir.Value, picks: Iterable[int]) -> ir.Value:
        return self.builder.shuffle_vector(first, second, indices(picks))

    def compare(self, symbol: str, first: ir.Value, second: ir.Value, kind: Any) -> ir.Value:
        if element(kind) not in types.real_domain:
            return self.builder.icmp_signed(symbol, first, second)
        if symbol == "!=":
            return self.builder.fcmp_unordered(symbol, first, second)
        return self.builder.fcmp_ordered(symbol, first, second)

    def call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def suffix(kind: ir.Type) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{suffix(kind.element)}"
    return str(kind.intrinsic_name)


def primitive(result: Callable[..., types.Type]) -> Callable[[Callable[[Emitter], Any]], Any]:
    """Make an operation for kernels. `result` maps its argument types to its result type."""

    def define(emit: Callable[[Emitter], Any]) -> Any:
        def typer(_context: Any, *kinds: types.Type) -> Any:
            return result(*kinds)(*kinds), lambda *parts: emit(Emitter(*parts))

        # Numba reads the parameters from the signature, and would pack *kinds into a tuple.
        context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = [context, *inspect.signature(result).parameters.values()]
        typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return define


def _fused_difference(emit: Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    """`right * -1 + left`, which has the bits of the difference."""
    kind, name = left.type, suffix(left.type)
    minus_one = emit.call(f"llvm.arithmetic.fence.{name}", kind, kind(-1.0))  # or LLVM undoes this
    return emit.call(f"llvm.fma.{name}", kind, right, minus_one, left)


def _define_operator(function: Any, on_floats: str, on_integers: str) -> None:
    compares = not on_floats.isalpha() and on_floats != ""

    @type_callable(function)
    def _typing(_context: Any) -> Any:
        def typer(left: Any, right: Any) -> Lanes | None:
            kind = common(left, right)
            if not isinstance(kind, Lanes):
                return None
            return Lanes(types.boolean, kind.count) if compares else kind

        return typer

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    @lower_builtin(function, types.Number, Lanes)
    @lower_builtin(function, types.Boolean, Lanes)
    def _lowering(*parts: Any) -> ir.Value:
        emit = Emitter(*parts)
        kind = common(*emit.kinds)
        left, right = emit.operand(0, kind), emit.operand(1, kind)
        if compares:
            return emit.compare(on_floats, left, right, kind)
        name = on_floats if kind.dtype in types.real_domain else on_integers
        if name == "fsub" and _MULTIPLIERS_SUBTRACT:
            return _fused_difference(emit, left, right)
        return getattr(emit.builder, name)(left, right)


@type_callable(abs)
def _typing_of_abs(_context: Any) -> Any:
    return lambda value: value if isinstance(value, Lanes) else None


@lower_builtin(abs, Lanes)
def _lowering_of_abs(*parts: Any) -> ir.Value:
    emit = Emitter(*parts)
    return emit.call(f"llvm.fabs.{suffix(emit.values[0].type)}", emit.values[0].type, *emit.values)


for _operator in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", ""),
    (operator.and_, "", "and_"),
    (operator.or_, "", "or_"),
    (operator.lshift, "", "shl"),
    (operator.rshift, "", "ashr"),
    (operator.xor, "", "xor"),
    (operator.lt, "<", "<"),
    (operator.le, "<=", "<="),
    (operator.gt, ">", ">"),
    (operator.ge, ">=", ">="),
    (operator.eq, "==", "=="),
    (operator.ne, "!=", "!="),
):
    _define_operator(*_operator)
