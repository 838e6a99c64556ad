"""A panel's row as one LLVM vector, so that Numba keeps a running sum in registers.

Numba's own loops store the sum after every neighbour. A panel's width is part of a kernel's type: it is the length of
the tuple `lanes`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import models, register_model

CACHE_LINE = 64  # bytes
Width = tuple[bool, ...]
Arguments = Sequence[ir.Value]
# An intrinsic is given Numba types, and returns its signature and a function that generates its code.
Definition = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Arguments], ir.Value | None]]
intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its type hints do not say


class Lanes(types.Type):
    """The Numba type of a row in registers: `width` float32 values, or float64 if it is `wide`."""

    def __init__(self, width: int, wide: bool) -> None:
        self.width = width
        self.wide = wide
        super().__init__(f"Lanes({width}, {wide})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType() if kind.wide else ir.FloatType(), kind.width))


def _row_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments, width: int
) -> ir.Value:
    """The address of row `arguments[1]` of the contiguous float32 panel `arguments[0]`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.int64)
    start = builder.gep(data, [builder.mul(row, row.type(width))])
    return builder.bitcast(start, ir.VectorType(ir.FloatType(), width).as_pointer())


@intrinsic
def load(typing: Context, panel: types.Array, row: types.Integer, lanes: types.UniTuple) -> Definition:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        return builder.load(_row_pointer(context, builder, signature, arguments, len(lanes)), align=4)

    return Lanes(len(lanes), False)(panel, row, lanes), generate


@intrinsic
def store(typing: Context, panel: types.Array, row: types.Integer, value: Lanes) -> Definition:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments, value.width), align=4)

    return types.void(panel, row, value), generate


@intrinsic
def prefetch(typing: Context, panel: types.Array, row: types.Integer, lanes: types.UniTuple) -> Definition:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> None:
        start = builder.bitcast(_row_pointer(context, builder, signature, arguments, len(lanes)), cgutils.voidptr_t)
        whole = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, whole, whole, whole])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, 4 * len(lanes), CACHE_LINE):
            # The flags say: for reading, into the second level of cache, as data.
            builder.call(function, [builder.gep(start, [whole(offset)]), whole(0), whole(2), whole(1)])

    return types.void(panel, row, lanes), generate


@intrinsic
def zero(typing: Context, lanes: types.UniTuple) -> Definition:
    kind = Lanes(len(lanes), False)
    return kind(lanes), lambda context, builder, signature, arguments: context.get_value_type(kind)(None)


@intrinsic
def add(typing: Context, first: Lanes, second: Lanes) -> Definition:
    return first(first, first), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@intrinsic
def scale(typing: Context, value: Lanes, factor: types.Float) -> Definition:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        empty = arguments[0].type(None)
        single = builder.insert_element(empty, arguments[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(single, empty, ir.VectorType(ir.IntType(32), value.width)(None))
        return builder.fmul(arguments[0], spread)

    return value(value, types.float32), generate


@intrinsic
def convert(typing: Context, value: Lanes) -> Definition:
    """float32 to float64, or back."""
    kind = Lanes(value.width, not value.wide)

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        return (builder.fpext if kind.wide else builder.fptrunc)(arguments[0], context.get_value_type(kind))

    return kind(value), generate


@intrinsic
def dot(typing: Context, first: Lanes, second: Lanes) -> Definition:
    """The dot product of two float64 rows, summed by halves."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        terms = builder.fmul(*arguments)
        width = first.width
        while width > 1:
            width //= 2
            mask = ir.VectorType(ir.IntType(32), width)
            halves = [builder.shuffle_vector(terms, terms, mask(list(range(at, at + width)))) for at in (0, width)]
            terms = builder.fadd(*halves)
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float64(first, second), generate
