"""Records in columns, as a format gives them and before their values are read."""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_detector.errors import InputError
from stream_detector.events.batch import Reject
from stream_detector.events.limits import MAX_FIELDS

Column: TypeAlias = pa.Array | list[Any]  # a list holds JSON's values, whose types may be mixed
Faults = dict[int, str]  # what is wrong, by row


@dataclass(slots=True)
class Rows:
    columns: dict[str, Column]
    positions: NDArray[np.int64]
    end: int
    raw: Callable[[int], bytes | None] = lambda row: None
    names_feature: Callable[[int], bool] = lambda row: True  # if only with a missing value
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)  # reason and detail, by row
    rejects: list[Reject] = field(default_factory=list)  # records that have no row
    keys: pa.Array | None = None  # the messages' own
    times: NDArray[np.datetime64] | None = None
    partition: int = 0
    fields: dict[int, Collection[str]] = field(default_factory=dict)  # by row, where they vary

    def __len__(self) -> int:
        return len(self.positions)

    def column(self, name: str) -> Column:
        return self.columns[name] if name in self.columns else pa.nulls(len(self), pa.string())

    def has(self, name: str, row: int) -> bool:
        return name in self.fields.get(row, self.columns)

    def reject(self, row: int, reason: str, detail: str) -> Reject:
        return Reject(int(self.positions[row]), reason, detail, self.raw(row))

    def refuse(self) -> None:
        """Raise for a sample in which no record was good, unless it has none at all."""
        rejects = self.rejects + [self.reject(row, *fault) for row, fault in self.faults.items()]
        if rejects:
            first = min(rejects, key=lambda reject: reject.position)
            raise InputError(
                f"none of the first {len(rejects):,} records can be used; "
                f"at {first.position}: {first.detail}"
            )


def join_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    positions = np.concatenate([np.empty(0, np.int64), *(part.positions for part in parts)])
    rejects = [reject for part in parts for reject in part.rejects]
    rows = Rows({}, positions, end_of(positions), rejects=rejects)
    for name in list(dict.fromkeys(name for part in parts for name in part.columns))[:MAX_FIELDS]:
        pieces = [p.columns[name] if name in p.columns else [None] * len(p) for p in parts]
        if any(isinstance(piece, list) for piece in pieces):
            lists = (piece if isinstance(piece, list) else piece.tolist() for piece in pieces)
            rows.columns[name] = functools.reduce(operator.iadd, lists, [])
        else:
            rows.columns[name] = pa.concat_arrays(pieces)
    for part, start in zip(parts, accumulate(map(len, parts), initial=0), strict=False):
        rows.faults |= {start + row: fault for row, fault in part.faults.items()}
        rows.fields |= {start + row: names for row, names in part.fields.items()}
    return rows


def table_rows(table: pa.Table | pa.RecordBatch, positions: Sequence[int] | NDArray) -> Rows:
    """A table's rows, with the fields of its structs by dotted path and durations in seconds."""
    table = pa.table(table)
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = {
        name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    for name, column in columns.items():
        if pa.types.is_duration(column.type):
            columns[name] = pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    return Rows(columns, np.asarray(positions, np.int64), end_of(positions))


def end_of(positions: Sequence[int] | NDArray) -> int:
    return int(positions[-1]) + 1 if len(positions) else 0


def as_mask(flags: pa.Array) -> NDArray[np.bool_]:
    """Null is false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def read_each(
    text: pa.Array, rows: NDArray[np.intp], read: Callable[[str], Any], into: NDArray
) -> Faults:
    """The slow way: fill `rows` of `into`, calling `read` once for each distinct text."""
    if not len(rows):
        return {}
    coded = text.take(rows).dictionary_encode()
    values = np.zeros(len(coded.dictionary), into.dtype)
    errors = {}
    for code, spelt in enumerate(coded.dictionary.to_pylist()):
        try:
            values[code] = read(spelt)
        except ValueError as error:
            errors[code] = str(error)
    codes = coded.indices.to_numpy()
    failed = np.isin(codes, list(errors))
    into[rows[~failed]] = values[codes[~failed]]
    return dict(zip(rows[failed].tolist(), map(errors.get, codes[failed].tolist()), strict=True))  # type: ignore[arg-type]
