"""Two operations on raw memory that numba lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from stream_detector.model.layout import Array


def clear(array: Array) -> None:
    """Set every byte of a contiguous array to zero."""
    array[...] = 0


def prefetch(array: Array) -> None:
    """Ask the processor to start loading a contiguous array. It changes no result."""


@intrinsic
def _memset(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        fields = context.make_array(signature.args[0])(context, builder, arguments[0])
        cgutils.memset(builder, fields.data, builder.mul(fields.nitems, fields.itemsize), 0)

    return types.none(array), generate


@overload(clear, inline="always")
def _clear(array: Array) -> Any:
    def implementation(array: Array) -> None:
        _memset(array)

    return implementation


@intrinsic
def _prefetch(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        fields = context.make_array(signature.args[0])(context, builder, arguments[0])
        start = builder.bitcast(fields.data, cgutils.voidptr_t)
        size = builder.mul(fields.nitems, fields.itemsize)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading_data = [cgutils.int32_t(number) for number in (0, 3, 1)]
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(64)) as (offset, _):
            builder.call(hint, [builder.gep(start, [offset]), *for_reading_data])

    return types.none(array), generate


@overload(prefetch, inline="always")
def _compiled_prefetch(array: Array) -> Any:
    def implementation(array: Array) -> None:
        _prefetch(array)

    return implementation
