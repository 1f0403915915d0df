"""A small vocabulary of vector operations for Numba kernels.

The vectors are LLVM's own, of any length, so the same kernel compiles for every CPU. Arrays are
addressed flat, by element, and must be C-contiguous.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


def _has_avx512() -> bool:
    forced: Any = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    features = binding.get_host_cpu_features().flatten() if forced is None else forced
    return "+avx512bw" in features


# 32-bit lanes in two hardware registers: enough to hide latency, few enough not to spill.
LANES = 32 if _has_avx512() else 16
WIDTH = LANES // 4  # float64 values in a register
SQUARE = 8  # the side of the block that ``transpose`` turns


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _operation(typer: Callable[..., Any]) -> Any:
    made = intrinsic(prefer_literal=True)(typer)
    made.__module__ = __name__  # lets the cache's fingerprint find this file
    return made


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(view.data, [index]), vector.as_pointer())


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """Call an LLVM intrinsic that is overloaded on its last vector argument."""
    kind = [a.type for a in arguments if isinstance(a.type, ir.VectorType)][-1]
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), arguments
    )


def _length(count: Any) -> int:
    """A length is given as a constant, or as a vector to match."""
    return count.count if isinstance(count, Vector) else count.literal_value


def _is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def _compare(builder: Any, vector: Vector, relation: str, a: Any, b: Any) -> Any:
    if _is_float(vector):
        return builder.fcmp_ordered(relation, a, b)
    return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(relation, a, b)


def _spread(builder: Any, value: Any, length: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, length), ir.Undefined)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), length), None)
    return builder.shuffle_vector(first, blank, lane_zero)


def _first_lanes(builder: Any, count: Any, length: int) -> Any:
    lanes = ir.Constant(ir.VectorType(count.type, length), list(range(length)))
    return builder.icmp_signed("<", lanes, _spread(builder, count, length))


def _converted(builder: Any, vector: Any, source: Any, target: Any, kind: Any) -> Any:
    if source == target:
        return vector
    if not isinstance(target, types.Float):
        return (builder.fptosi if isinstance(source, types.Float) else builder.trunc)(vector, kind)
    if not isinstance(source, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(vector, kind)
    return (builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc)(vector, kind)


@_operation
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """``array.flat[index:index + count]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], _length(count))
        return builder.load(address, align=1)

    return Vector(array.dtype, _length(count))(array, types.intp, count), emit


@_operation
def load_row(_: Any, X: Any, i: Any, j: Any, count: Any, spare: Any) -> Any:
    """``X[i, j:j + count]`` as float64, for X of any strides.

    Lanes past the row's end get ``spare``. It may be None where there are no such lanes.
    """
    length = _length(count)
    kind = ir.VectorType(ir.DoubleType(), length)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(X)(context, builder, args[0])
        width = builder.extract_value(array.shape, 1)
        index = builder.add(builder.mul(args[1], width), args[2])

        def at_once() -> Any:
            cells = builder.load(_address(context, builder, X, args[0], index, length), align=1)
            return _converted(builder, cells, X.dtype, types.float64, kind)

        def one_by_one() -> Any:
            vector, last = ir.Constant(kind, None), builder.sub(width, width.type(1))
            for lane in range(length):
                column = builder.add(args[2], last.type(lane))
                if spare is not types.none:
                    column = builder.select(builder.icmp_signed("<", column, last), column, last)
                address = cgutils.get_item_pointer(
                    context, builder, X, array, [args[1], column], False, context.enable_boundscheck
                )
                cell = context.cast(builder, builder.load(address, align=1), X.dtype, types.float64)
                vector = builder.insert_element(vector, cell, ir.IntType(32)(lane))
            return vector

        if spare is types.none:
            return at_once() if X.layout == "C" else one_by_one()
        if X.layout == "C":  # only the array's own end needs care
            slot, end = cgutils.alloca_once(builder, kind), builder.add(index, index.type(length))
            with builder.if_else(builder.icmp_signed("<=", end, array.nitems), True) as branches:
                for branch, read in zip(branches, (at_once, one_by_one), strict=True):
                    with branch:
                        builder.store(read(), slot)
        cells = builder.load(slot) if X.layout == "C" else one_by_one()
        inside = _first_lanes(builder, builder.sub(width, args[2]), length)
        return builder.select(inside, cells, _spread(builder, args[4], length))

    return Vector(types.float64, length)(X, types.intp, types.intp, count, spare), emit


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], vector.count)
        builder.store(args[2], address, align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.count)), emit


@_operation
def store_before(_: Any, array: Any, index: Any, vector: Any, end: Any) -> Any:
    """Like ``store``, but nothing is written from ``array.flat[end]`` on.

    Short rows can so be written in order: each spills into the next, which then overwrites that.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        room = builder.sub(args[3], args[1])
        fits = builder.icmp_signed(">=", room, room.type(vector.count))
        with builder.if_else(fits, likely=True) as (whole, cut):
            with whole:
                address = _address(context, builder, array, args[0], args[1], vector.count)
                builder.store(args[2], address, align=1)
            with cut, cgutils.for_range(builder, room) as lane:
                at = builder.add(args[1], lane.index)
                cell = builder.extract_element(args[2], lane.index)
                address = _address(context, builder, array, args[0], at, 1)
                builder.store(cell, builder.bitcast(address, cell.type.as_pointer()), align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.count), types.intp), emit


@_operation
def transpose(_: Any, source: Any, at: Any, stride: Any, out: Any, to: Any, out_stride: Any) -> Any:
    """Copy a SQUARE x SQUARE block, turned over. Each side has a start and a row's step."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(kind: Any, side: Any, r: int) -> Any:
            array, first, step = side
            index = builder.add(first, builder.mul(step, step.type(r)))
            return _address(context, builder, kind, array, index, SQUARE)

        half, order = SQUARE // 2, ir.VectorType(ir.IntType(32), SQUARE)
        zips = [order([top + e // 2 + e % 2 * SQUARE for e in range(SQUARE)]) for top in (0, half)]
        rows = [builder.load(row(source, args[:3], r), align=1) for r in range(SQUARE)]
        for _ in range(half.bit_length()):  # each perfect shuffle moves one bit of the index
            rows = [builder.shuffle_vector(*rows[r::half], z) for r in range(half) for z in zips]
        for r, vector in enumerate(rows):
            builder.store(vector, row(out, args[3:], r), align=1)

    return types.void(source, types.intp, types.intp, out, types.intp, types.intp), emit


@_operation
def item(_: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]``, with no test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], 1)
        return builder.load(
            builder.bitcast(address, context.get_data_type(array.dtype).as_pointer())
        )

    return array.dtype(array, types.intp), emit


@_operation
def splat(_: Any, value: Any, count: Any) -> Any:
    """A vector with ``value`` in every lane."""
    vector = Vector(types.unliteral(value), _length(count))
    return vector(vector.dtype, count), lambda c, builder, s, a: _spread(
        builder, a[0], vector.count
    )


@_operation
def lane_numbers(_: Any, count: Any) -> Any:
    """0, 1, 2, ... as int32."""
    vector, lanes = Vector(types.int32, _length(count)), list(range(_length(count)))
    return vector(count), lambda context, *_: ir.Constant(context.get_value_type(vector), lanes)


@_operation
def register_of(_: Any, array: Any) -> Any:
    """Zeros of the array's dtype that fill one hardware register."""
    vector = Vector(array.dtype, 16 * LANES // array.dtype.bitwidth)
    return vector(array), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@_operation
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, read as another dtype."""
    element = dtype.instance_type
    result = Vector(element, vector.count * vector.dtype.bitwidth // element.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@_operation
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in another dtype. To make integers, it cuts off fractions or high bits."""
    result = Vector(dtype.dtype, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(result)
        return _converted(builder, args[0], vector.dtype, result.dtype, kind)

    return result(vector, dtype), emit


def _lanewise(name: str, emit_for: Callable[..., Any]) -> Any:
    """Define an operation on two vectors of one type."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: emit_for(builder, a, *args)

    typer.__name__ = name
    return _operation(typer)


def _arithmetic(name: str) -> Any:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        if _is_float(vector):
            return getattr(builder, "f" + name)(a, b, flags=("contract",))
        return getattr(builder, name)(a, b)

    return _lanewise(name, emit)


add, sub, mul, div = map(_arithmetic, ("add", "sub", "mul", "div"))
both, either, differ, shift_right = map(_arithmetic, ("and_", "or_", "xor", "lshr"))
# As in the hardware, a NaN in either argument gives the second argument.
minimum = _lanewise("minimum", lambda ir, v, a, b: ir.select(_compare(ir, v, "<", a, b), a, b))
maximum = _lanewise("maximum", lambda ir, v, a, b: ir.select(_compare(ir, v, ">", a, b), a, b))


@_operation
def absolute(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _is_float(vector):
            return _call(builder, "fabs", args[0].type, [args[0]])
        return _call(builder, "abs", args[0].type, [args[0], ir.IntType(1)(0)])

    return vector(vector), emit


def _unary(name: str) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        return vector(vector), lambda c, builder, s, args: _call(builder, name, args[0].type, args)

    typer.__name__ = name
    return _operation(typer)


popcount, sqrt = _unary("ctpop"), _unary("sqrt")


@_operation
def total(_: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        result = _call(builder, "vector.reduce.fadd", element, [element(-0.0), args[0]])
        result.fastmath.add("reassoc")
        return result

    return vector.dtype(vector), emit


@_operation
def greatest(_: Any, vector: Any) -> Any:
    """The largest of a float vector's lanes, of which none is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = _call(builder, "vector.reduce.fmax", args[0].type.element, args)
        result.fastmath.add("nnan")
        return result

    return vector.dtype(vector), emit


def _relation(name: str, relation: str) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _compare(builder, a, relation, *args)

        return Vector(types.boolean, a.count)(a, a), emit

    typer.__name__ = name
    return _operation(typer)


less, equal, unequal = _relation("less", "<"), _relation("equal", "=="), _relation("unequal", "!=")


@_operation
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return a(mask, a, a), lambda context, builder, signature, args: builder.select(*args)


@_operation
def bits(_: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an integer, lane 0 lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), emit


@_operation
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctpop(args[0])


@_operation
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero word."""
    return types.int64(types.int64), lambda c, builder, s, a: builder.cttz(a[0], ir.IntType(1)(1))


@_operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the byte at this offset from the array's start. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        place = builder.add(builder.ptrtoint(data, args[1].type), args[1])
        options = [ir.IntType(32)(value) for value in (0, 2, 1)]  # to read, into level 2, as data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(o.type for o in options)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch")
        builder.call(function, [builder.inttoptr(place, cgutils.voidptr_t), *options])

    return types.void(array, types.intp), emit
