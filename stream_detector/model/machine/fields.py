"""Records stored in groups, so that one field of a whole group loads as one vector.

`Records(groups, count)` presents an array of `layout.grouped` records. `[j]` is then one record and
`[at]` a group, and both have the fields as attributes. `across(records, n)` yields the `at` that
cover the first n: spans, or plain indices where a group holds one record.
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

from stream_detector.model.layout import Array
from stream_detector.model.machine import lanes


class Records:
    """The uncompiled form. `["name"]` reads that field of all records, also of a whole table."""

    def __init__(self, groups: Array, count: int) -> None:
        self._groups, self._count = groups, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            lanes_in_a_row = self._groups[index].reshape(*self._groups.shape[:-1], -1)
            return _widened(lanes_in_a_row[..., : self._count])
        return _Record(self._groups, range(self._count)[index])


def _widened(stored: Any) -> Any:
    return stored.astype({"u": np.bool_, "i": np.int64, "f": np.float64}[stored.dtype.kind])


class _Record:
    def __init__(self, groups: Array, index: int) -> None:
        vars(self).update(_groups=groups, _at=divmod(index, groups.dtype[0].shape[0]))

    def __getattr__(self, name: str) -> Any:
        return _widened(self._groups[name][self._at])

    def __setattr__(self, name: str, value: Any) -> None:
        self._groups[name][self._at] = value


def across(records: Records, count: int | None = None) -> Any:
    return range(len(records) if count is None else count)


class _OfGroups(types.Type):
    def __init__(self, group: types.Record) -> None:
        self.group = group
        self.width = group.members[0][1].shape[0]
        super().__init__(f"{type(self).__name__}({group.name})")


class _All(_OfGroups):
    pass


class _One(_OfGroups):
    pass


class _Group(_OfGroups):
    pass


for _kind in (_All, _One, _Group):
    lanes.register_struct(_kind, data=types.CPointer(types.uint8), number=types.intp)


@type_callable(Records)
def _type_records(_: Any) -> Any:
    return lambda groups, count: _All(groups.dtype)


@lower_builtin(Records, types.Array, types.Integer)
def _records(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, given[0]).data
    start = builder.bitcast(data, cgutils.voidptr_t)
    return cgutils.make_anonymous_struct(builder, (start, given[1]))


@type_callable(across)
def _type_across(_: Any) -> Any:
    return lambda records, count=None: (
        lanes.SPANS if records.width > 1 else types.range_state64_type
    )


@lower_builtin(across, _All)
@lower_builtin(across, _All, types.Integer)
def _across(_: Any, builder: Any, signature: Any, given: Any) -> Any:
    count = given[1] if given[1:] else builder.extract_value(given[0], 1)
    if signature.return_type == lanes.SPANS:
        return lanes.make_spans(builder, count)
    return cgutils.make_anonymous_struct(builder, (count.type(0), count, count.type(1)))


@templates.infer_global(len)
@templates.infer_global(operator.getitem)
class _Sequence(templates.AbstractTemplate):
    def generic(self, given: tuple[Any, ...], _: Any) -> Any:
        if not isinstance(given[0], _All):
            return None
        if len(given) == 1:
            return types.intp(*given)
        if given[1] == lanes.SPAN:
            return _Group(given[0].group)(*given)
        return _One(given[0].group)(given[0], types.intp)


@lower_builtin(len, _All)
def _length(_: Any, builder: Any, __: Any, given: Any) -> Any:
    return builder.extract_value(given[0], 1)


@lower_builtin(operator.getitem, _All, types.Any)
def _item(_: Any, builder: Any, signature: Any, given: Any) -> Any:
    """The start of its group, and its lane there."""
    kind, is_span = signature.return_type, signature.args[1] == lanes.SPAN
    index = builder.extract_value(given[1], 0) if is_span else given[1]
    width = index.type(kind.width)
    offset = builder.mul(builder.udiv(index, width), index.type(kind.group.size))
    data = builder.gep(builder.extract_value(given[0], 0), [offset])
    lane = index.type(0) if is_span else builder.urem(index, width)
    return cgutils.make_anonymous_struct(builder, (data, lane))


def _seen_as(kind: _OfGroups, name: str) -> Any:
    stored = kind.group.typeof(name).dtype
    if isinstance(kind, _Group):
        return lanes.FLAGS if stored == lanes.FLAG else lanes.REALS
    return {lanes.FLAG: types.boolean, types.float32: types.float64}.get(stored, stored)


@infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = _OfGroups

    def generic_resolve(self, kind: _OfGroups, name: str) -> Any:
        return _seen_as(kind, name) if name in kind.group.fields else None


def _locate(context: Any, builder: Any, kind: _OfGroups, value: Any, name: str) -> Any:
    """The field's address and its stored type."""
    data, lane = cgutils.unpack_tuple(builder, value)
    stored = kind.group.typeof(name).dtype
    start = builder.gep(data, [lane.type(kind.group.offset(name))])
    elements = builder.bitcast(start, context.get_data_type(stored).as_pointer())
    return builder.gep(elements, [lane]), stored


@lower_getattr_generic(_OfGroups)
def _get(context: Any, builder: Any, kind: _OfGroups, value: Any, name: str) -> Any:
    place, stored = _locate(context, builder, kind, value, name)
    if isinstance(kind, _Group):
        return lanes.load(context, builder, place, stored)
    element = context.unpack_value(builder, stored, place)
    return context.cast(builder, element, stored, _seen_as(kind, name))


@lower_setattr_generic(_OfGroups)
def _set(context: Any, builder: Any, signature: Any, given: Any, name: str) -> None:
    kind, assigned = signature.args
    place, stored = _locate(context, builder, kind, given[0], name)
    if isinstance(kind, _Group):
        lanes.store(context, builder, place, stored, given[1])
    else:
        element = context.cast(builder, given[1], assigned, stored)
        context.pack_value(builder, stored, element, place)
