"""Operations on raw memory that numba lacks for arrays of records."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from stream_detector.model.layout import Array


def clear(array: Array) -> None:
    """Set every byte of a contiguous array to zero."""
    array[...] = 0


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
