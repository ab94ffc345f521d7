"""Moving lanes to and from C-contiguous arrays, which are addressed as if flat.

Like Numba's own indexing, these check their bounds only under NUMBA_BOUNDSCHECK=1. A strided
array may be addressed too, by offsets worked out from its strides, but is never checked.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ..numba_internals import RequireLiteralValue, cgutils, value_of
from .lanes import LANES, Emitter, Lanes, count_of, primitive, suffix

_INDEX = ir.IntType(64)
_ALIGNMENT = ir.IntType(32)(1)


def _address(emit: Emitter, start: ir.Value, extent: ir.Value, argument: int = 0) -> ir.Value:
    """The address of `extent` elements of an argument."""
    builder = emit.builder
    array = emit.context.make_array(emit.kinds[argument])(
        emit.context, builder, emit.values[argument]
    )
    if emit.context.enable_boundscheck and emit.kinds[argument].layout == "C":
        with builder.if_then(builder.icmp_signed(">", extent, _INDEX(0))):
            last = builder.sub(builder.add(start, extent), _INDEX(1))
            for index in (start, last):
                cgutils.do_boundscheck(emit.context, builder, index, array.nitems)
    return builder.gep(array.data, [start], inbounds=True)


def _vector_address(
    emit: Emitter, start: ir.Value, extent: ir.Value, size: int, argument: int = 0
) -> ir.Value:
    scalar = emit.context.get_data_type(emit.kinds[0].dtype)
    pointer = ir.VectorType(scalar, size).as_pointer()
    return emit.builder.bitcast(_address(emit, start, extent, argument), pointer)


def _first(emit: Emitter, count: ir.Value, size: int) -> ir.Value:
    """A mask of the first `count` of `size` elements."""
    limit = emit.repeat(emit.builder.trunc(count, ir.IntType(32)), size)
    return emit.builder.icmp_signed("<", ir.Constant(limit.type, list(range(size))), limit)


def _by_count(emit: Emitter, count: ir.Value, lanes: int) -> Any:
    """Branches for whole and for partial lanes: masked moves are slow on many processors."""
    return emit.builder.if_else(emit.builder.icmp_signed(">=", count, _INDEX(lanes)), likely=True)


def _load_rows(emit: Emitter, width: int) -> ir.Value:
    builder, lanes = emit.builder, count_of(emit.result)
    size = lanes * width
    start = builder.mul(emit.operand(1, types.int64), _INDEX(width))
    count = emit.operand(2, types.int64)
    vector = ir.VectorType(emit.context.get_data_type(emit.kinds[0].dtype), size)
    slot = cgutils.alloca_once(builder, vector)
    with _by_count(emit, count, lanes) as (whole, partial):
        with whole:
            address = _vector_address(emit, start, _INDEX(size), size)
            builder.store(builder.load(address, align=1), slot)
        with partial:
            extent = builder.mul(count, _INDEX(width))
            address = _vector_address(emit, start, extent, size)
            arguments = address, _ALIGNMENT, _first(emit, extent, size), ir.Constant(vector, None)
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            builder.store(emit.call(name, vector, *arguments), slot)
    return builder.load(slot)


@primitive(lambda array, index: array.dtype)
def item(emit: Emitter) -> ir.Value:
    """One element, without the cost of allowing for a negative index."""
    return emit.builder.load(_address(emit, emit.operand(1, types.int64), _INDEX(1)))


@primitive(lambda array, index, value: types.none)
def set_item(emit: Emitter) -> None:
    address = _address(emit, emit.operand(1, types.int64), _INDEX(1))
    emit.builder.store(emit.operand(2, emit.kinds[0].dtype), address)


@primitive(lambda array, index: types.none)
def prefetch(emit: Emitter) -> None:
    """Start fetching an element that will be needed soon. It may lie outside the array."""
    address = emit.builder.gep(_address(emit, _INDEX(0), _INDEX(0)), [emit.operand(1, types.int64)])
    address = emit.builder.bitcast(address, ir.IntType(8).as_pointer())
    for_reading, keep_close, as_data = map(ir.IntType(32), (0, 3, 1))
    emit.call("llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_close, as_data)


@primitive(lambda target, row, source, source_row: types.none)
def copy_box(emit: Emitter) -> None:
    """One row of four, in one move."""
    builder, four = emit.builder, _INDEX(4)
    target, source = (
        _vector_address(emit, builder.mul(emit.operand(at + 1, types.int64), four), four, 4, at)
        for at in (0, 2)
    )
    builder.store(builder.load(source, align=1), target, align=1)


@primitive(lambda array, index: types.int64)
def nonzero_bits(emit: Emitter) -> ir.Value:
    """A bit for each of 64 integers, with the first in the lowest."""
    address = _vector_address(emit, emit.operand(1, types.int64), _INDEX(64), 64)
    values = emit.builder.load(address, align=1)
    return emit.builder.bitcast(emit.builder.icmp_unsigned("!=", values, values.type(None)), _INDEX)


def _literal(number: Any) -> int:
    if not isinstance(number, types.IntegerLiteral):
        raise RequireLiteralValue("a width or a size on the stack must be a constant")
    return int(number.literal_value)


def _columns_at(emit: Emitter, starts: list[ir.Value]) -> ir.Value:
    builder, width = emit.builder, len(emit.result)
    rows = [builder.load(_vector_address(emit, at, _INDEX(width), width), align=1) for at in starts]
    if width != 4:
        return _columns(emit, _joined(emit, rows))
    # Spelled out as transposes of 4 x 4, for which LLVM itself finds twice as many steps.
    a, b, c, d = (_joined(emit, rows[at::4]) for at in range(4))
    columns = []
    for picks in (0, 4, 1, 5), (2, 6, 3, 7):
        upper, lower = _shuffle_fours(emit, a, b, picks), _shuffle_fours(emit, c, d, picks)
        columns += [_shuffle_fours(emit, upper, lower, own) for own in ((0, 1, 4, 5), (2, 3, 6, 7))]
    return emit.context.make_tuple(builder, emit.result, columns)


def _shuffle_fours(emit: Emitter, first: ir.Value, second: ir.Value, picks: Any) -> ir.Value:
    """The same shuffle of each four lanes, where picks from 4 on are the second vector's."""
    size = first.type.count
    places = (at + pick % 4 + pick // 4 * size for at in range(0, size, 4) for pick in picks)
    return emit.shuffle(first, second, places)


def _columns(emit: Emitter, rows: ir.Value) -> ir.Value:
    width, size = len(emit.result), len(emit.result) * count_of(emit.result)
    columns = [emit.shuffle(rows, rows, range(at, size, width)) for at in range(width)]
    return emit.context.make_tuple(emit.builder, emit.result, columns)


class Loads:
    """The operations that fill a given number of lanes. All others follow their operands."""

    def __init__(self, lanes: int) -> None:
        def columns(array: Any, width: int) -> types.Type:
            return types.UniTuple(Lanes(array.dtype, lanes), width)

        @primitive(lambda array, index: Lanes(array.dtype, lanes))
        def load(emit: Emitter) -> ir.Value:
            address = _vector_address(emit, emit.operand(1, types.int64), _INDEX(lanes), lanes)
            return emit.builder.load(address, align=1)

        @primitive(lambda array, index, count: Lanes(array.dtype, lanes))
        def load_part(emit: Emitter) -> ir.Value:
            """Up to `count` elements, and 0 in the lanes past them."""
            return _load_rows(emit, 1)

        def load_columns(emit: Emitter) -> ir.Value:
            """The columns of up to `count` rows, and 0 in the lanes past them."""
            return _columns(emit, _load_rows(emit, len(emit.result)))

        @primitive(lambda array, rows, width: columns(array, _literal(width)))
        def gather(emit: Emitter) -> ir.Value:
            """The columns of any rows, given as integer lanes."""
            builder, numbers = emit.builder, emit.operand(1, Lanes(types.int64, lanes))
            rows = (builder.extract_element(numbers, ir.IntType(32)(at)) for at in range(lanes))
            return _columns_at(emit, [builder.mul(row, _INDEX(len(emit.result))) for row in rows])

        @primitive(lambda array, index, step, count, width: columns(array, _literal(width)))
        def load_spaced(emit: Emitter) -> ir.Value:
            """The columns of up to `count` rows, `step` elements apart. The last one repeats."""
            builder = emit.builder
            start, step, count = (emit.operand(position, types.int64) for position in (1, 2, 3))
            starts = [start]
            for lane in map(_INDEX, range(1, lanes)):
                stride = builder.select(builder.icmp_signed("<", lane, count), step, _INDEX(0))
                starts.append(builder.add(starts[-1], stride))
            return _columns_at(emit, starts)

        self.load, self.part, self.gather, self.spaced = load, load_part, gather, load_spaced
        self.boxes = primitive(lambda array, row, count: columns(array, 4))(load_columns)
        self.points = primitive(lambda array, row, count: columns(array, 2))(load_columns)


_LOADS = Loads(LANES)
load, load_part, load_spaced, gather = _LOADS.load, _LOADS.part, _LOADS.spaced, _LOADS.gather
load_boxes, load_points = _LOADS.boxes, _LOADS.points


def _joined(emit: Emitter, vectors: list[ir.Value]) -> ir.Value:
    """Vectors of one type end to end, followed by filling unless their number is a power of 2."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [emit.shuffle(low, high, range(2 * low.type.count)) for low, high in pairs]
    return vectors[0]


@primitive(lambda array, index, value: types.none)
def store(emit: Emitter) -> None:
    """Store lanes, or a scalar `LANES` times. Floats are truncated for an integer array."""
    lanes = count_of(emit.kinds[2])
    address = _vector_address(emit, emit.operand(1, types.int64), _INDEX(lanes), lanes)
    emit.builder.store(emit.operand(2, Lanes(emit.kinds[0].dtype, lanes)), address, align=1)


@primitive(lambda array, row, count, columns: types.none)
def store_rows(emit: Emitter) -> None:
    """Store up to `count` rows, given as a tuple of columns or as one column."""
    builder, lanes = emit.builder, count_of(emit.kinds[3])
    kind = Lanes(emit.kinds[0].dtype, lanes)
    if isinstance(emit.kinds[3], types.BaseTuple):
        columns = cgutils.unpack_tuple(builder, emit.values[3])
        table = _joined(emit, [emit.convert(each, emit.kinds[3].dtype, kind) for each in columns])
        picks = (column * lanes + row for row in range(lanes) for column in range(len(columns)))
        rows = emit.shuffle(table, table, picks)
    else:
        rows = emit.operand(3, kind)
    size = rows.type.count
    width = _INDEX(size // lanes)
    start, count = builder.mul(emit.operand(1, types.int64), width), emit.operand(2, types.int64)
    with _by_count(emit, count, lanes) as (whole, partial):
        with whole:
            builder.store(rows, _vector_address(emit, start, _INDEX(size), size), align=1)
        with partial:
            extent = builder.mul(count, width)
            address = _vector_address(emit, start, extent, size)
            name = f"llvm.masked.store.{suffix(rows.type)}.p0"
            emit.call(name, ir.VoidType(), rows, address, _ALIGNMENT, _first(emit, extent, size))


@primitive(lambda array, index, step, count, lanes: types.none)
def store_spaced(emit: Emitter) -> None:
    """Store up to `count` lanes, `step` elements apart."""
    builder, lanes = emit.builder, count_of(emit.kinds[4])
    start, step, count = (emit.operand(position, types.int64) for position in (1, 2, 3))

    def store_lane(lane: ir.Value) -> None:
        address = _address(emit, builder.add(start, builder.mul(step, lane)), _INDEX(1))
        builder.store(builder.extract_element(emit.values[4], lane), address)

    with _by_count(emit, count, lanes) as (whole, partial):
        with whole:
            for lane in range(lanes):
                store_lane(_INDEX(lane))
        with partial, cgutils.for_range(builder, count) as loop:
            store_lane(loop.index)


def _stack_array_type(like: Any, size: Any) -> types.Array:
    _literal(size)
    return types.Array(getattr(like, "dtype", like), 1, "C")


@primitive(_stack_array_type)
def stack_array(emit: Emitter) -> ir.Value:
    """Uninitialised room that lasts until the calling function returns."""
    context, size = emit.context, emit.kinds[1].literal_value
    scalar = context.get_data_type(emit.result.dtype)
    with emit.builder.goto_entry_block():
        data = emit.builder.alloca(scalar, size)
    data.align = 64
    array = context.make_array(emit.result)(context, emit.builder)
    itemsize = _INDEX(context.get_abi_sizeof(scalar))
    context.populate_array(
        array, data=data, shape=[_INDEX(size)], strides=[itemsize], itemsize=itemsize, meminfo=None
    )
    return value_of(array)
