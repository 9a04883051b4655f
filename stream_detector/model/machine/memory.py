"""Two operations on raw memory that numba lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from stream_detector.model.layout import Array
from stream_detector.model.machine.lanes import call

CACHE_LINE = 64  # bytes


def clear(array: Array) -> None:
    """Set every byte of a contiguous array to zero."""
    array[...] = 0


def prefetch(array: Array) -> None:
    """Ask the processor to start loading a contiguous array. It changes no result."""


@type_callable(clear)
@type_callable(prefetch)
def _type_either(_: Any) -> Any:
    return lambda array: types.none


def _bytes_of(context: Any, builder: Any, signature: Any, given: Any) -> tuple[Any, Any]:
    """Where the array starts, and its size."""
    array = context.make_array(signature.args[0])(context, builder, given[0])
    return builder.bitcast(array.data, cgutils.voidptr_t), builder.mul(array.nitems, array.itemsize)


@lower_builtin(clear, types.Array)
def _clear(context: Any, builder: Any, signature: Any, given: Any) -> None:
    cgutils.memset(builder, *_bytes_of(context, builder, signature, given), 0)


@lower_builtin(prefetch, types.Array)
def _prefetch(context: Any, builder: Any, signature: Any, given: Any) -> None:
    start, size = _bytes_of(context, builder, signature, given)
    for_reading_data = [cgutils.int32_t(number) for number in (0, 3, 1)]
    with cgutils.for_range_slice(builder, size.type(0), size, size.type(CACHE_LINE)) as (offset, _):
        place = builder.gep(start, [offset])
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, *for_reading_data)
