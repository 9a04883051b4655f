"""Records stored field by field, so that one field of eight records loads as one vector.

`by_field(array)` reads the memory of n records as n of the first field, then n of the second, and
so on. `[j]` is then one record and `[at]` a span of them; both have the fields as attributes.
"""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    type_callable,
)

from stream_detector.model import lanes
from stream_detector.model.layout import Array


class Fields:
    """The uncompiled form. `["name"]` is that field of all records."""

    def __init__(self, records: Array) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return _Record(self, index)
        kind, offset, *_ = (self._records.dtype.fields or {})[index]
        return np.frombuffer(self._records.data.cast("B"), kind, len(self), offset * len(self))


class _Record:
    def __init__(self, fields: Fields, index: int) -> None:
        vars(self).update(_fields=fields, _index=index)

    def __getattr__(self, name: str) -> Any:
        value = self._fields[name][self._index]
        return np.float64(value) if value.dtype.kind == "f" else value

    def __setattr__(self, name: str, value: Any) -> None:
        self._fields[name][self._index] = value


def by_field(records: Array) -> Any:
    return Fields(records)


class _OfRecords(types.Type):
    def __init__(self, record: types.Record) -> None:
        self.record = record
        super().__init__(f"{type(self).__name__}({record.name})")


class _All(_OfRecords):
    pass


class _One(_OfRecords):
    pass


class _Several(_OfRecords):
    pass


BYTES = types.CPointer(types.uint8)
lanes.register_struct(_All, data=BYTES, count=types.intp)
lanes.register_struct(_One, data=BYTES, count=types.intp, index=types.intp)
lanes.register_struct(_Several, data=BYTES, count=types.intp, index=lanes.SPAN)


@type_callable(by_field)
def _type_by_field(_: Any) -> Any:
    return lambda records: _All(records.dtype)


@lower_builtin(by_field, types.Array)
def _by_field(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, given[0])
    data = builder.bitcast(array.data, cgutils.voidptr_t)
    return cgutils.make_anonymous_struct(builder, (data, builder.extract_value(array.shape, 0)))


@templates.infer_global(len)
@templates.infer_global(operator.getitem)
class _Sequence(templates.AbstractTemplate):
    def generic(self, given: tuple[Any, ...], _: Any) -> Any:
        if not isinstance(given[0], _All):
            return None
        if len(given) == 1:
            return types.intp(*given)
        if given[1] == lanes.SPAN:
            return _Several(given[0].record)(*given)
        return _One(given[0].record)(given[0], types.intp)


@lower_builtin(len, _All)
def _length(_: Any, builder: Any, __: Any, given: Any) -> Any:
    return builder.extract_value(given[0], 1)


@lower_builtin(operator.getitem, _All, types.Any)
def _item(_: Any, builder: Any, __: Any, given: Any) -> Any:
    members = (*cgutils.unpack_tuple(builder, given[0]), given[1])
    return cgutils.make_anonymous_struct(builder, members)


def _seen_as(kind: _OfRecords, name: str) -> Any:
    stored = kind.record.typeof(name)
    if isinstance(kind, _Several):
        return lanes.FLAGS if stored == types.boolean else lanes.REALS
    return types.float64 if isinstance(stored, types.Float) else stored


@infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = _OfRecords

    def generic_resolve(self, kind: _OfRecords, name: str) -> Any:
        return _seen_as(kind, name) if name in kind.record.fields else None


def _locate(context: Any, builder: Any, kind: _OfRecords, value: Any, name: str) -> Any:
    """The field's first element, its type, and the index or span."""
    data, count, index = cgutils.unpack_tuple(builder, value)
    stored = kind.record.typeof(name)
    row = builder.gep(data, [builder.mul(count, count.type(kind.record.offset(name)))])
    return builder.bitcast(row, context.get_data_type(stored).as_pointer()), stored, index


@lower_getattr_generic(_OfRecords)
def _get(context: Any, builder: Any, kind: _OfRecords, value: Any, name: str) -> Any:
    row, stored, index = _locate(context, builder, kind, value, name)
    if isinstance(kind, _Several):
        return lanes.load(context, builder, row, stored, index)
    element = context.unpack_value(builder, stored, builder.gep(row, [index]))
    return context.cast(builder, element, stored, _seen_as(kind, name))


@lower_setattr_generic(_OfRecords)
def _set(context: Any, builder: Any, signature: Any, given: Any, name: str) -> None:
    kind, assigned = signature.args
    row, stored, index = _locate(context, builder, kind, given[0], name)
    if isinstance(kind, _Several):
        lanes.store(context, builder, row, stored, index, given[1])
    else:
        element = context.cast(builder, given[1], assigned, stored)
        context.pack_value(builder, stored, element, builder.gep(row, [index]))
