"""One type for packed rows of every layout, so that each reducer compiles only once.

A side keeps the bytes of its rows' tuple, and the addresses of two functions that can read them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastfs._core.jit import inline, kernel
from fastfs._kernels import pair_metrics
from fastfs._kernels.vector_ir import operation

_WORDS = 128  # room for the largest tuple
_PLACES = (types.intp,) * 4  # where each side's tuple lies, and a row of each
_FILL = types.none(*_PLACES, types.float32[::1], types.float64[::1])
_MEASURE = types.float64(*_PLACES)


class _Fields(NamedTuple):
    ids: np.ndarray
    slack: np.ndarray
    relative: float
    memory: np.ndarray
    fill: int
    measure: int


class Side(_Fields):
    """Made only by ``sides``. Its ``ids``, ``slack`` and ``relative`` are those of its rows."""

    rows: Any  # keeps alive the arrays that ``memory`` points to


def sides(left: Any, right: Any) -> tuple[Side, Side]:
    """Two sets of packed rows, to be compared with each other, and in this order."""
    memory = np.empty((2, _WORDS), np.int64)
    addresses = _bind(left, right, memory)
    made = [
        Side(rows.ids, rows.slack, rows.relative, own, *addresses)
        for rows, own in zip((left, right), memory, strict=True)
    ]
    made[0].rows, made[1].rows = left, right
    return made[0], made[1]


@inline
def fill_tile(left: Side, right: Side, i0: int, j0: int, tile: Any, scratch: Any) -> None:
    """Set a flat tile to the distances from left's rows from i0 on to right's from j0 on."""
    _call_fill(left.fill, (_start(left.memory), _start(right.memory), i0, j0, tile, scratch))


@inline
def exact_distance(left: Side, right: Side, i: int, j: int) -> float:
    """The float64 distance from row i of left to row j of right."""
    return _call_measure(left.measure, (_start(left.memory), _start(right.memory), i, j))


@kernel
def _bind(left: Any, right: Any, memory: np.ndarray) -> tuple[int, int]:
    _keep(left, _start(memory[0]))
    _keep(right, _start(memory[1]))
    return _fill_address(left, right), _measure_address(left, right)


@operation
def _start(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.ptrtoint(data, cgutils.intp_t)

    return types.intp(array), emit


@operation
def _keep(_: Any, rows: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        assert context.get_abi_sizeof(args[0].type) <= 8 * _WORDS
        builder.store(args[0], builder.inttoptr(args[1], args[0].type.as_pointer()))

    return types.void(rows, types.intp), emit


def _by_address(function: Any, erased: Any) -> tuple[Any, Any]:
    """Two operations: one gives the address of ``function`` for two layouts, and one calls it."""

    def entry_type(context: Any) -> Any:
        return context.call_conv.get_function_type(erased.return_type, erased.args)

    def address(typing: Any, left: Any, right: Any) -> Any:
        overloaded = typing.resolve_value_type(function)
        typed = overloaded.get_call_type(typing, (left, right, *erased.args[2:]), {})

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            entry = ir.Function(builder.module, entry_type(context), function.__name__)
            entry.linkage, inner = "internal", ir.IRBuilder(entry.append_basic_block())
            given = list(context.call_conv.decode_arguments(inner, erased.args, entry))
            for side in range(2):
                given[side] = inner.load(inner.inttoptr(given[side], args[side].type.as_pointer()))
            result = context.get_function(overloaded, typed)(inner, given)
            context.call_conv.return_value(inner, result)
            return builder.ptrtoint(entry, cgutils.intp_t)

        return types.intp(left, right), emit

    def call(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            entry = builder.inttoptr(args[0], entry_type(context).as_pointer())
            given = cgutils.unpack_tuple(builder, args[1])
            status, result = context.call_conv.call_function(
                builder, entry, erased.return_type, erased.args, given
            )
            with cgutils.if_unlikely(builder, status.is_error):  # a failed bounds check
                context.call_conv.return_status_propagate(builder, status)
            return result

        return erased.return_type(types.intp, types.Tuple(erased.args)), emit

    return operation(address), operation(call)


_fill_address, _call_fill = _by_address(pair_metrics.tile_of, _FILL)
_measure_address, _call_measure = _by_address(pair_metrics.distance_of, _MEASURE)
