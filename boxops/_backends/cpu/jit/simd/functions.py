"""Functions of lanes and scalars. This module is the `xp` of the formulas on the CPU."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..numba_internals import cgutils
from .lanes import (
    LANES,
    Emitter,
    Lanes,
    common,
    count_of,
    element,
    indices,
    primitive,
    shaped_like,
    suffix,
)


def _pick(emit: Emitter, symbol: str, first: ir.Value, second: ir.Value) -> ir.Value:
    # The second wins where either is NaN, which is one instruction on x86.
    return emit.builder.select(emit.compare(symbol, first, second, emit.result), first, second)


def _operands(emit: Emitter) -> list[ir.Value]:
    return [emit.operand(position, emit.result) for position in range(len(emit.values))]


@primitive(lambda first, second: common(first, second))
def maximum(emit: Emitter) -> ir.Value:
    return _pick(emit, ">", *_operands(emit))


@primitive(lambda first, second: common(first, second))
def minimum(emit: Emitter) -> ir.Value:
    return _pick(emit, "<", *_operands(emit))


@primitive(lambda first, second: common(first, second))
def multiply(emit: Emitter) -> ir.Value:
    return emit.builder.fmul(*_operands(emit))


@primitive(lambda value, eps: value)
def add_eps(emit: Emitter) -> ir.Value:
    return emit.builder.fadd(*_operands(emit))


@primitive(lambda condition, yes, no: common(yes, no))
def where(emit: Emitter) -> ir.Value:
    yes, no = emit.operand(1, emit.result), emit.operand(2, emit.result)
    return emit.builder.select(emit.values[0], yes, no)


@primitive(lambda value: shaped_like(value, types.boolean))
def isnan(emit: Emitter) -> ir.Value:
    return emit.builder.fcmp_unordered("!=", emit.values[0], emit.values[0])


@primitive(lambda value: value)
def stop_gradient(emit: Emitter) -> ir.Value:
    return emit.values[0]


def _elementary(name: str) -> Any:
    @primitive(lambda value: value)
    def function(emit: Emitter) -> ir.Value:
        value = emit.values[0]
        return emit.call(f"llvm.{name}.{suffix(value.type)}", value.type, value)

    return function


floor, sqrt = map(_elementary, ("floor", "sqrt"))


@primitive(lambda exponent: exponent)
def power_of_two(emit: Emitter) -> ir.Value:
    """For whole exponents up to one past the normal numbers, where it is 0 and infinity."""
    builder, (exponent,), limits = emit.builder, emit.values, np.finfo(emit.result.dtype.name)
    whole = ir.VectorType(ir.IntType(limits.bits), emit.result.count)
    # The sum has the biased exponent in its lowest bits.
    biased = builder.fadd(exponent, exponent.type(float(2**limits.nmant + limits.maxexp - 1)))
    shifted = builder.shl(builder.bitcast(biased, whole), whole(int(limits.nmant)))
    return builder.bitcast(shifted, exponent.type)


@primitive(lambda value: value)
def exponent_of(emit: Emitter) -> ir.Value:
    """The whole part of the binary logarithm of a positive number, by reading the bits."""
    builder, (value,), limits = emit.builder, emit.values, np.finfo(emit.result.dtype.name)
    whole, short = (
        ir.VectorType(ir.IntType(size), emit.result.count) for size in (limits.bits, 32)
    )
    biased = builder.lshr(builder.bitcast(value, whole), whole(int(limits.nmant)))
    exponent = builder.sub(builder.trunc(biased, short), short(int(limits.maxexp) - 1))
    return builder.sitofp(exponent, value.type)


@primitive(lambda value: value)
def rough_log2(emit: Emitter) -> ir.Value:
    """Within 0.1, from the high bits. It never falls as a number rises from 0 to infinity."""
    builder, (value,), limits = emit.builder, emit.values, np.finfo(emit.result.dtype.name)
    whole, short = (ir.VectorType(ir.IntType(n), value.type.count) for n in (limits.bits, 32))
    high = builder.trunc(
        builder.lshr(builder.bitcast(value, whole), whole(limits.bits - 32)), short
    )
    biased = builder.fmul(builder.sitofp(high, value.type), value.type(2.0 ** (limits.nexp - 31)))
    return builder.fsub(biased, value.type(limits.maxexp - 1.0))


@primitive(lambda single, double: double)
def by_precision(emit: Emitter) -> ir.Value:
    """The first in float32, and the second in float64. The other is never computed."""
    return emit.operand(int(element(emit.result) == types.float64), emit.result)


def broadcaster(lanes: int) -> Any:
    @primitive(lambda like, value: Lanes(getattr(like, "dtype", like), lanes))
    def broadcast(emit: Emitter) -> ir.Value:
        """A scalar in every lane, or other lanes converted, with the dtype of `like`."""
        return emit.operand(1, emit.result)

    return broadcast


def numberer(lanes: int) -> Any:
    @primitive(lambda: Lanes(types.int32, lanes))
    def lane_numbers(emit: Emitter) -> ir.Value:
        return indices(range(lanes))

    return lane_numbers


broadcast, lane_numbers = broadcaster(LANES), numberer(LANES)


@primitive(lambda like, value: like)
def cast(emit: Emitter) -> ir.Value:
    """A scalar in the type of the scalar `like`."""
    return emit.operand(1, emit.result)


@primitive(lambda columns: types.UniTuple(Lanes(types.float64, count_of(columns)), len(columns)))
def as_doubles(emit: Emitter) -> ir.Value:
    columns = cgutils.unpack_tuple(emit.builder, emit.values[0])
    doubles = [emit.convert(each, emit.kinds[0].dtype, emit.result.dtype) for each in columns]
    return emit.context.make_tuple(emit.builder, emit.result, doubles)


@primitive(lambda doubles, single: doubles)
def rounded(emit: Emitter) -> ir.Value:
    """Float64 lanes, with the precision of float32 if `single`."""
    singles = shaped_like(emit.result, types.float32)
    widened = emit.convert(emit.operand(0, singles), singles, emit.result)
    return emit.builder.select(emit.values[1], widened, emit.values[0])


def _reduction(symbol: str) -> Any:
    @primitive(lambda lanes: element(lanes))
    def reduce(emit: Emitter) -> ir.Value:
        value, count = emit.values[0], emit.kinds[0].count
        while count := count // 2:
            low = emit.shuffle(value, value, range(count))
            high = emit.shuffle(value, value, range(count, 2 * count))
            value = (
                emit.builder.fadd(low, high) if symbol == "+" else _pick(emit, symbol, low, high)
            )
        return emit.builder.extract_element(value, ir.IntType(32)(0))

    return reduce


largest, smallest, total = map(_reduction, "><+")


@primitive(lambda mask: types.int64)
def bits(emit: Emitter) -> ir.Value:
    """A mask as an integer, with lane 0 in the lowest bit."""
    packed = emit.builder.bitcast(emit.values[0], ir.IntType(emit.kinds[0].count))
    return emit.builder.zext(packed, ir.IntType(64))


@primitive(lambda word: types.int64)
def lowest_bit(emit: Emitter) -> ir.Value:
    """The position of the lowest set bit of a word that is not 0."""
    return emit.builder.cttz(emit.operand(0, types.int64), ir.IntType(1)(1))


@primitive(lambda word: types.int64)
def highest_bit(emit: Emitter) -> ir.Value:
    leading = emit.builder.ctlz(emit.operand(0, types.int64), ir.IntType(1)(1))
    return emit.builder.sub(leading.type(63), leading)


@primitive(lambda word: types.int64)
def count_bits(emit: Emitter) -> ir.Value:
    return emit.builder.ctpop(emit.operand(0, types.int64))


@primitive(lambda value: shaped_like(value, types.int64))
def float_bits(emit: Emitter) -> ir.Value:
    """The bit pattern of a number as a float64."""
    doubles = emit.operand(0, shaped_like(emit.result, types.float64))
    return emit.builder.bitcast(doubles, emit.context.get_value_type(emit.result))
