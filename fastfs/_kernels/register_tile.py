"""A small block of a matrix product, held in registers. Its shape is a compile-time constant."""

from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from fastfs._kernels.simd import REGISTER_BYTES
from fastfs._kernels.vector_ir import (
    Vector,
    converted,
    in_every_lane,
    operation,
    rolled_range,
    vector_address,
)

_index = cgutils.intp_t


@operation
def write_tile(_: Any, A: Any, V: Any, plus: Any, out: Any, high: Any, wide: Any) -> Any:
    """``out = plus + A @ V``, for ``high`` rows and ``wide`` registers.

    Each operand is an array, a flat place in it and the step to its next row. A also has the step
    to its next column and its last row's place, and V its number of rows. A row of ``out`` may
    spill into the next, but not past the end. Returns the sum of the rows' first registers.
    """
    shape, dtype = (high.literal_value, wide.literal_value), V[0].dtype
    lanes = 8 * REGISTER_BYTES // dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, v, start, result = (
            _Operand(context, builder, kind[0], *cgutils.unpack_tuple(builder, value))
            for kind, value in zip((A, V, plus, out), args, strict=False)
        )
        sums = _products(builder, a, v, start, shape, lanes)
        kind = ir.VectorType(context.get_data_type(out[0].dtype), lanes)
        _write(
            builder, [converted(builder, s, dtype, out[0].dtype, kind) for s in sums], result, shape
        )
        return reduce(builder.fadd, sums[:: shape[1]])

    return Vector(dtype, lanes)(A, V, plus, out, high, wide), emit


class _Operand:
    def __init__(self, context: Any, builder: Any, kind: Any, array: Any, *numbers: Any) -> None:
        self.builder, (self.first, self.step, *self.more) = builder, numbers
        self.array, self.cell_bytes = (
            context.make_array(kind)(context, builder, array),
            kind.dtype.bitwidth // 8,
        )
        self.address = partial(vector_address, context, builder, kind, array)

    def place(self, row: Any, column: int = 0) -> Any:
        return self.builder.add(_onward(self.builder, self.first, row, self.step), _index(column))

    def read(self, at: Any, count: int) -> Any:
        return self.builder.load(self.address(at, count), align=1)


def _onward(builder: Any, first: Any, count: Any, step: Any) -> Any:
    count, step = (_index(v) if isinstance(v, int) else v for v in (count, step))
    return builder.add(first, builder.mul(count, step))


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _products(builder: Any, A: Any, V: Any, plus: Any, shape: Any, lanes: int) -> list[Any]:
    """The tile's registers, row by row."""
    (across, last), (depth,), columns = A.more, V.more, range(0, shape[1] * lanes, lanes)
    room = builder.sub(last, A.first)
    starts = [_least(builder, builder.mul(A.step, _index(r)), room) for r in range(1, shape[0])]
    slots = [
        [cgutils.alloca_once_value(builder, plus.read(plus.place(r, c), lanes)) for c in columns]
        for r in range(shape[0])
    ]
    with rolled_range(builder, depth) as j:
        factors = [V.read(V.place(j, c), lanes) for c in columns]
        top = _onward(builder, A.first, j, across)
        for start, row in zip([_index(0), *starts], slots, strict=True):
            cell = A.read(builder.add(top, start), 1)
            cells = in_every_lane(builder, builder.extract_element(cell, _index(0)), lanes)
            for slot, factor in zip(row, factors, strict=True):
                product = builder.fmul(cells, factor, flags=("contract",))
                builder.store(builder.fadd(builder.load(slot), product, flags=("contract",)), slot)
    return [builder.load(slot) for row in slots for slot in row]


def _write(builder: Any, results: list[Any], out: _Operand, shape: tuple[int, int]) -> None:
    lanes, size = results[0].type.count, out.array.nitems
    fits = builder.icmp_signed("<=", out.place(shape[0] - 1, shape[1] * lanes), size)
    with builder.if_else(fits, likely=True) as (whole, cut):
        with whole:
            for (r, c), result in zip(np.ndindex(shape), results, strict=True):
                builder.store(result, out.address(out.place(r, c * lanes), lanes), align=1)
        with cut:
            spare = cgutils.alloca_once(builder, results[0].type, len(results))
            for i, result in enumerate(results):
                builder.store(result, builder.gep(spare, [_index(i)]))
            with rolled_range(builder, _index(shape[0])) as row:
                at = _least(builder, out.place(row), size)
                count = _least(builder, builder.sub(size, at), _index(shape[1] * lanes))
                source = builder.gep(spare, [builder.mul(row, _index(shape[1]))])
                target = builder.gep(out.array.data, [at])
                cgutils.raw_memcpy(builder, target, source, count, out.cell_bytes)
