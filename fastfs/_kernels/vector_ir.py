"""LLVM's vectors as a Numba type, and the pieces of code that operations on them are made of."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def operation(typer: Callable[..., Any]) -> Any:
    made = intrinsic(prefer_literal=True)(typer)
    made.__module__ = typer.__module__  # lets the cache's fingerprint find the source
    return made


def vector_address(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int
) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(view.data, [index]), vector.as_pointer())


def call_intrinsic(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """Call an LLVM intrinsic that is overloaded on its last vector argument."""
    kind = [a.type for a in arguments if isinstance(a.type, ir.VectorType)][-1]
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), arguments
    )


def length_of(count: Any) -> int:
    """A length is given as a constant, or as a vector to match."""
    return count.count if isinstance(count, Vector) else count.literal_value


def is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def compare(builder: Any, vector: Vector, relation: str, a: Any, b: Any) -> Any:
    if is_float(vector):
        return builder.fcmp_ordered(relation, a, b)
    return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(relation, a, b)


def in_every_lane(builder: Any, value: Any, length: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, length), ir.Undefined)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), length), None)
    return builder.shuffle_vector(first, blank, lane_zero)


def first_lanes(builder: Any, count: Any, length: int) -> Any:
    lanes = ir.Constant(ir.VectorType(count.type, length), list(range(length)))
    return builder.icmp_signed("<", lanes, in_every_lane(builder, count, length))


def converted(builder: Any, vector: Any, source: Any, target: Any, kind: Any) -> Any:
    if source == target:
        return vector
    if not isinstance(target, types.Float):
        return (builder.fptosi if isinstance(source, types.Float) else builder.trunc)(vector, kind)
    if not isinstance(source, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(vector, kind)
    return (builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc)(vector, kind)


@contextmanager
def rolled_range(builder: Any, count: Any) -> Iterator[Any]:
    """A loop so short that, unrolled, it would spend its time in the remainder."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        end, module = builder.block, builder.module
    hints = ir.MDValue(module, [], str(len(module.metadata)))
    hints.operands = hints, module.add_metadata(["llvm.loop.unroll.disable"])
    end.terminator.set_metadata("llvm.loop", hints)


def start_fetching(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> None:
    data = context.make_array(kind)(context, builder, array).data
    place = builder.add(builder.ptrtoint(data, offset.type), offset)
    options = [ir.IntType(32)(value) for value in (0, 2, 1)]  # to read, into level 2, as data
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(o.type for o in options)])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch")
    builder.call(function, [builder.inttoptr(place, cgutils.voidptr_t), *options])
