"""A panel's row as one LLVM vector, so that Numba keeps a running sum in registers.

Numba's own loops store the sum after every neighbour. A panel's width is part of a kernel's type: it is the length of
the tuple `lanes`.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

CACHE_LINE = 64
intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its type hints do not say


class Lanes(types.Type):
    def __init__(self, width: int, wide: bool) -> None:
        self.width, self.wide = width, wide
        super().__init__(f"Lanes({width}, {wide})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType() if kind.wide else ir.FloatType(), kind.width))


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    """The address of row `arguments[1]` of the contiguous float32 panel `arguments[0]`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.int64)
    start = builder.gep(data, [builder.mul(row, row.type(width))])
    return builder.bitcast(start, ir.VectorType(ir.FloatType(), width).as_pointer())


@intrinsic
def load(typing: Any, panel: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments, len(lanes)), align=4)

    return Lanes(len(lanes), False)(panel, row, lanes), generate


@intrinsic
def store(typing: Any, panel: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments, value.width), align=4)

    return types.void(panel, row, value), generate


@intrinsic
def prefetch(typing: Any, panel: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(_row_pointer(context, builder, signature, arguments, len(lanes)), cgutils.voidptr_t)
        whole = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, whole, whole, whole])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, 4 * len(lanes), CACHE_LINE):
            builder.call(function, [builder.gep(start, [whole(offset)]), whole(0), whole(3), whole(1)])

    return types.void(panel, row, lanes), generate


@intrinsic
def zero(typing: Any, lanes: Any) -> Any:
    kind = Lanes(len(lanes), False)
    return kind(lanes), lambda context, builder, signature, arguments: context.get_value_type(kind)(None)


@intrinsic
def add(typing: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@intrinsic
def scale(typing: Any, value: Any, factor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = arguments[0].type(None)
        single = builder.insert_element(empty, arguments[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(single, empty, ir.VectorType(ir.IntType(32), value.width)(None))
        return builder.fmul(arguments[0], spread)

    return value(value, types.float32), generate


@intrinsic
def convert(typing: Any, value: Any) -> Any:
    """float32 to float64, or back."""
    kind = Lanes(value.width, not value.wide)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return (builder.fpext if kind.wide else builder.fptrunc)(arguments[0], context.get_value_type(kind))

    return kind(value), generate


@intrinsic
def dot(typing: Any, first: Any, second: Any) -> Any:
    """The dot product of two float64 rows, summed by halves."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, width = builder.fmul(*arguments), first.width
        while width := width // 2:
            mask = ir.VectorType(ir.IntType(32), width)
            halves = [builder.shuffle_vector(terms, terms, mask(list(range(at, at + width)))) for at in (0, width)]
            terms = builder.fadd(*halves)
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float64(first, second), generate
