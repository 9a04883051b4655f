"""The records that every sink writes: incidents, anomalies or all events."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_detector.events.batch import Batch
from stream_detector.result import Incident, Reason, Result

Emit = Literal["incidents", "anomalies", "all"]
TIME = pa.timestamp("us", "UTC")
ENCODER = msgspec.json.Encoder(enc_hook=str)


class EventRecord(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    key: str | None
    time: str | None
    score: float
    anomaly: bool
    alert: bool
    warming: bool
    cluster: int
    distance: float
    position: int
    log_density: float | None = None
    reason: Reason | None = None
    kept: dict[str, Any] | None = None


class IncidentRecord(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    key: str | None
    time: datetime | None
    status: str
    kind: str
    severity: str
    opened: datetime | None
    peak: float
    anomalies: int
    feature: str | None
    outcome: str | None
    position: int | None
    reason: Reason | None = None
    kept: dict[str, Any] | None = None


_TEXT, _FLOAT, _INT, _BOOL = pa.string(), pa.float64(), pa.int64(), pa.bool_()
# The types of each record's fields as table columns, up to `reason`.
_EVENT_TYPES = (_TEXT, _TEXT, TIME, _FLOAT, _BOOL, _BOOL, _BOOL, _INT, _FLOAT, _INT, _FLOAT)
_INCIDENT_TYPES = (_TEXT, _TEXT, TIME, _TEXT, _TEXT, _TEXT, TIME, _FLOAT, _INT, _TEXT, _TEXT, _INT)


class Records:
    """Turns each batch and its result into records. Give it every batch once, in order.

    An event's id is its partition and Kafka offset. With `counted`, the number of events that
    came before, it is the event's number instead, which stays unique from one file to the next.
    """

    def __init__(self, emit: Emit, counted: int | None = None) -> None:
        self.emit = emit
        self.counted = counted

    def structs(self, batch: Batch, result: Result) -> Sequence[EventRecord | IncidentRecord]:
        """Records for `ENCODER.encode` and `ENCODER.encode_lines`."""
        if self.skips(batch, result):
            return []
        if self.emit == "incidents":
            return _incidents(batch, result)
        rows, columns = self._events(batch, result)
        columns[2] = iso_times(columns[2])
        kept = _kept(batch, rows) if batch.kept else repeat(None)
        lists = [to_list(column) for column in columns]
        return list(map(EventRecord, *lists, _reasons(result, rows), kept))

    def table(self, batch: Batch, result: Result, explain: Callable[[Reason], str]) -> pa.Table:
        """The same records, flat: the reason as text, and a text column for each kept field."""
        if self.emit == "incidents":
            records = _incidents(batch, result)
            columns = [
                pa.array([getattr(record, name) for record in records], kind)
                for name, kind in zip(self.schema().names, _INCIDENT_TYPES, strict=False)
            ]
            reasons = [record.reason for record in records]
            rows = pa.array([_own_row(each) for each in result.incidents], _INT)
        else:
            rows, columns = self._events(batch, result)
            reasons = _reasons(result, rows)
        columns.append(pa.array([reason and explain(reason) for reason in reasons], _TEXT))
        columns += [column.take(rows).cast(_TEXT) for column in batch.kept.values()]
        return pa.table(columns, schema=self.schema(batch.kept))

    def skips(self, batch: Batch, result: Result) -> bool:
        """Pass over a batch that gives no record, as most do; false if it gives any."""
        if self.emit == "incidents":
            return not result.incidents
        if len(batch) if self.emit == "all" else result.anomaly.any():
            return False
        if self.counted is not None:
            self.counted += len(batch)
        return True

    def schema(self, kept: Iterable[str] = ()) -> pa.Schema:
        if self.emit == "incidents":
            fields = zip(IncidentRecord.__struct_fields__, _INCIDENT_TYPES, strict=False)
        else:
            fields = zip(EventRecord.__struct_fields__, _EVENT_TYPES, strict=False)
        return pa.schema([*fields, ("reason", _TEXT), *((f"kept.{name}", _TEXT) for name in kept)])

    def _events(self, batch: Batch, result: Result) -> tuple[np.ndarray, list[pa.Array]]:
        rows = np.arange(len(batch)) if self.emit == "all" else np.flatnonzero(result.anomaly)
        positions = batch.positions[rows]
        numbers = positions
        if self.counted is not None:
            numbers = rows + self.counted
            self.counted += len(batch)
        ids = pc.binary_replace_slice(pa.array(numbers).cast(_TEXT), 0, 0, f"{batch.partition}-")
        keys = pa.nulls(len(rows), _TEXT) if batch.keys is None else batch.keys.take(rows)
        times = pa.nulls(len(rows), TIME)
        if batch.times is not None:
            times = pa.array(batch.times[rows].astype("datetime64[us]"), TIME)
        verdicts = (result.score, result.anomaly, result.alert, result.warming, result.cluster)
        columns = [ids, keys.cast(_TEXT), times, *(pa.array(each[rows]) for each in verdicts)]
        distance, density = (_finite(each[rows]) for each in (result.distance, result.log_density))
        return rows, [*columns, distance, pa.array(positions), density]


def iso_times(times: pa.Array) -> pa.Array:
    """Times as msgspec writes them, without making a datetime of each.

    >>> iso_times(pa.array([0, 1_500_000], TIME)).to_pylist()
    ['1970-01-01T00:00:00Z', '1970-01-01T00:00:01.500000Z']
    """
    text = times.cast(pa.timestamp("us"), safe=False).cast(_TEXT)
    text = pc.replace_substring(pc.binary_replace_slice(text, 10, 11, "T"), ".000000", "")
    return pc.binary_join_element_wise(text, "Z", "")


def to_list(column: pa.Array) -> list[Any]:
    """`column.to_pylist()`, by way of numpy where that is faster and gives the same."""
    if column.null_count == len(column):
        return [None] * len(column)
    if column.type == _TEXT or (column.type in (_FLOAT, _INT, _BOOL) and not column.null_count):
        return column.to_numpy(zero_copy_only=False).tolist()
    return column.to_pylist()


def _finite(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=~np.isfinite(values))


def _reasons(result: Result, rows: np.ndarray) -> list[Reason | None]:
    return list(map(dict(result.reasons.items()).get, rows.tolist()))


def _kept(batch: Batch, rows: Any) -> list[dict[str, Any]]:
    columns = [to_list(column.take(rows)) for column in batch.kept.values()]
    return [dict(zip(batch.kept, row, strict=True)) for row in zip(*columns, strict=True)]


def _own_row(incident: Incident) -> int | None:
    """The row of the alert. A silent key's incident comes about at an event of another key."""
    opened_here = incident.status == "opened" and incident.kind != "silent" and incident.row >= 0
    return incident.row if opened_here else None


def _incidents(batch: Batch, result: Result) -> list[IncidentRecord]:
    records = []
    control_position = batch.control.position if batch.control else None
    for each in result.incidents:
        position = int(batch.positions[each.row]) if each.row >= 0 else control_position
        records.append(
            IncidentRecord(
                *(each.id, each.key, each.time, each.status, each.kind, each.severity),
                *(each.opened, each.peak, each.anomalies, each.feature, each.outcome),
                position,
                each.reason,
            )
        )
    if batch.kept and records:
        rows = [_own_row(each) for each in result.incidents]
        fields = _kept(batch, pa.array(rows, _INT))
        for record, row, kept in zip(records, rows, fields, strict=True):
            record.kept = None if row is None else kept
    return records
