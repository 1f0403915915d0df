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

from fastfs._kernels.vector_ir import (
    Vector,
    call_intrinsic,
    compare,
    converted,
    first_lanes,
    in_every_lane,
    is_float,
    length_of,
    operation,
    rolled_range,
    start_fetching,
    vector_address,
)


def _has_avx512() -> bool:
    forced: Any = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    features = binding.get_host_cpu_features().flatten() if forced is None else forced
    return "+avx512bw" in features


# 32-bit lanes in two hardware registers: enough to hide latency, few enough not to spill.
LANES = 32 if _has_avx512() else 16
WIDTH = LANES // 4  # float64 values in a register
REGISTER_BYTES = 2 * LANES
SQUARE = 8  # the side of the block that ``transpose`` turns


@operation
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """``array.flat[index:index + count]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = vector_address(context, builder, array, args[0], args[1], length_of(count))
        return builder.load(address, align=1)

    return Vector(array.dtype, length_of(count))(array, types.intp, count), emit


@operation
def load_row(_: Any, X: Any, i: Any, j: Any, count: Any, spare: Any) -> Any:
    """``X[i, j:j + count]`` as float64, for X of any strides.

    Lanes past the row's end get ``spare``. It may be None where there are no such lanes.
    """
    length = length_of(count)
    kind = ir.VectorType(ir.DoubleType(), length)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(X)(context, builder, args[0])
        width = builder.extract_value(array.shape, 1)
        index = builder.add(builder.mul(args[1], width), args[2])

        def at_once() -> Any:
            cells = builder.load(
                vector_address(context, builder, X, args[0], index, length), align=1
            )
            return converted(builder, cells, X.dtype, types.float64, kind)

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
        inside = first_lanes(builder, builder.sub(width, args[2]), length)
        return builder.select(inside, cells, in_every_lane(builder, args[4], length))

    return Vector(types.float64, length)(X, types.intp, types.intp, count, spare), emit


@operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = vector_address(context, builder, array, args[0], args[1], vector.count)
        builder.store(args[2], address, align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.count)), emit


@operation
def store_before(_: Any, array: Any, index: Any, vector: Any, end: Any) -> Any:
    """Like ``store``, but nothing is written from ``array.flat[end]`` on.

    Short rows can so be written in order: each spills into the next, which then overwrites that.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        room = builder.sub(args[3], args[1])
        fits = builder.icmp_signed(">=", room, room.type(vector.count))
        with builder.if_else(fits, likely=True) as (whole, cut):
            with whole:
                address = vector_address(context, builder, array, args[0], args[1], vector.count)
                builder.store(args[2], address, align=1)
            with cut, cgutils.for_range(builder, room) as lane:
                at = builder.add(args[1], lane.index)
                cell = builder.extract_element(args[2], lane.index)
                address = vector_address(context, builder, array, args[0], at, 1)
                builder.store(cell, builder.bitcast(address, cell.type.as_pointer()), align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.count), types.intp), emit


@operation
def transpose(_: Any, source: Any, at: Any, stride: Any, out: Any, to: Any, out_stride: Any) -> Any:
    """Copy a SQUARE x SQUARE block, turned over. Each side has a start and a row's step."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(kind: Any, side: Any, r: int) -> Any:
            array, first, step = side
            index = builder.add(first, builder.mul(step, step.type(r)))
            return vector_address(context, builder, kind, array, index, SQUARE)

        half, order = SQUARE // 2, ir.VectorType(ir.IntType(32), SQUARE)
        zips = [order([top + e // 2 + e % 2 * SQUARE for e in range(SQUARE)]) for top in (0, half)]
        rows = [builder.load(row(source, args[:3], r), align=1) for r in range(SQUARE)]
        for _ in range(half.bit_length()):  # each perfect shuffle moves one bit of the index
            rows = [builder.shuffle_vector(*rows[r::half], z) for r in range(half) for z in zips]
        for r, vector in enumerate(rows):
            builder.store(vector, row(out, args[3:], r), align=1)

    return types.void(source, types.intp, types.intp, out, types.intp, types.intp), emit


@operation
def item(_: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]``, with no test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = vector_address(context, builder, array, args[0], args[1], 1)
        return builder.load(
            builder.bitcast(address, context.get_data_type(array.dtype).as_pointer())
        )

    return array.dtype(array, types.intp), emit


@operation
def splat(_: Any, value: Any, count: Any) -> Any:
    """A vector with ``value`` in every lane."""
    vector = Vector(types.unliteral(value), length_of(count))
    return vector(vector.dtype, count), lambda c, builder, s, a: in_every_lane(
        builder, a[0], vector.count
    )


@operation
def lane_numbers(_: Any, count: Any) -> Any:
    """0, 1, 2, ... as int32."""
    vector, lanes = Vector(types.int32, length_of(count)), list(range(length_of(count)))
    return vector(count), lambda context, *_: ir.Constant(context.get_value_type(vector), lanes)


@operation
def register_of(_: Any, array: Any) -> Any:
    """Zeros of the array's dtype that fill one hardware register."""
    vector = Vector(array.dtype, 8 * REGISTER_BYTES // array.dtype.bitwidth)
    return vector(array), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@operation
def lanes_of(_: Any, array: Any) -> Any:
    """The cells in a register, as a constant. An array's ``itemsize`` is not one."""
    lanes = 8 * REGISTER_BYTES // array.dtype.bitwidth
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)


@operation
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, read as another dtype."""
    element = dtype.instance_type
    result = Vector(element, vector.count * vector.dtype.bitwidth // element.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@operation
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in another dtype. To make integers, it cuts off fractions or high bits."""
    result = Vector(dtype.dtype, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(result)
        return converted(builder, args[0], vector.dtype, result.dtype, kind)

    return result(vector, dtype), emit


def _lanewise(name: str, emit_for: Callable[..., Any]) -> Any:
    """Define an operation on two vectors of one type."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: emit_for(builder, a, *args)

    typer.__name__ = name
    return operation(typer)


def _arithmetic(name: str) -> Any:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        if is_float(vector):
            return getattr(builder, "f" + name)(a, b, flags=("contract",))
        return getattr(builder, name)(a, b)

    return _lanewise(name, emit)


add, sub, mul, div = map(_arithmetic, ("add", "sub", "mul", "div"))
both, either, differ, shift_right = map(_arithmetic, ("and_", "or_", "xor", "lshr"))
# As in the hardware, a NaN in either argument gives the second argument.
minimum = _lanewise("minimum", lambda ir, v, a, b: ir.select(compare(ir, v, "<", a, b), a, b))
maximum = _lanewise("maximum", lambda ir, v, a, b: ir.select(compare(ir, v, ">", a, b), a, b))


@operation
def absolute(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if is_float(vector):
            return call_intrinsic(builder, "fabs", args[0].type, [args[0]])
        return call_intrinsic(builder, "abs", args[0].type, [args[0], ir.IntType(1)(0)])

    return vector(vector), emit


def _unary(name: str) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        return vector(vector), lambda c, builder, s, args: call_intrinsic(
            builder, name, args[0].type, args
        )

    typer.__name__ = name
    return operation(typer)


popcount, sqrt = _unary("ctpop"), _unary("sqrt")


@operation
def total(_: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        result = call_intrinsic(builder, "vector.reduce.fadd", element, [element(-0.0), args[0]])
        result.fastmath.add("reassoc")
        return result

    return vector.dtype(vector), emit


@operation
def greatest(_: Any, vector: Any) -> Any:
    """The largest of a float vector's lanes, of which none is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = call_intrinsic(builder, "vector.reduce.fmax", args[0].type.element, args)
        result.fastmath.add("nnan")
        return result

    return vector.dtype(vector), emit


def _relation(name: str, relation: str) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return compare(builder, a, relation, *args)

        return Vector(types.boolean, a.count)(a, a), emit

    typer.__name__ = name
    return operation(typer)


less, equal, unequal = _relation("less", "<"), _relation("equal", "=="), _relation("unequal", "!=")


@operation
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return a(mask, a, a), lambda context, builder, signature, args: builder.select(*args)


@operation
def bits(_: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an integer, lane 0 lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), emit


@operation
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctpop(args[0])


@operation
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero word."""
    return types.int64(types.int64), lambda c, builder, s, a: builder.cttz(a[0], ir.IntType(1)(1))


@operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the byte at this offset from the array's start. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start_fetching(context, builder, array, *args)

    return types.void(array, types.intp), emit


@operation
def prefetch_grid(_: Any, array: Any, offset: Any, counts: Any, step: Any) -> Any:
    """The same for runs that are ``step`` bytes apart. ``counts`` are the runs and their lines."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        n_runs, n_lines = cgutils.unpack_tuple(builder, args[2])
        with rolled_range(builder, n_lines) as line, rolled_range(builder, n_runs) as run:
            onward = builder.add(builder.mul(run, args[3]), builder.mul(line, line.type(64)))
            start_fetching(context, builder, array, args[0], builder.add(args[1], onward))

    return types.void(array, types.intp, types.UniTuple(types.intp, 2), types.intp), emit
