"""The sink for standard output and files."""

import pyarrow as pa
import pyarrow.compute as pc

from stream_detector.connectors.outputs import Output
from stream_detector.connectors.records import ENCODER, Emit, Records
from stream_detector.connectors.writers import (
    JsonWriter,
    ParquetWriter,
    TerminalWriter,
    open_writer,
)
from stream_detector.events.batch import Batch
from stream_detector.result import Reason, Result

_ON_A_TERMINAL = {
    "incidents": ["status", "severity", "peak"],
    "anomalies": ["score", "alert"],
    "all": ["score", "anomaly", "alert", "warming"],
}


class FileSink:
    def __init__(self, output: Output, records: Records) -> None:
        self._writer = open_writer(output)
        self._records = records
        self._kept: list[str] | None = None  # known from the first batch on
        self._begun = False

    def write(self, batch: Batch, result: Result) -> None:
        self._kept = list(batch.roles.keep)
        if self._records.skips(batch, result):
            # An earlier output stays as it is until this run shows that it can score.
            if not self._begun and not result.warming.all():
                self._begin()
            return
        self._begun = True
        if isinstance(self._writer, JsonWriter):
            self._writer.output.write(ENCODER.encode_lines(self._records.structs(batch, result)))
            return
        explain = _as_json if isinstance(self._writer, ParquetWriter) else str
        table = self._records.table(batch, result, explain)
        if isinstance(self._writer, TerminalWriter):
            table = _narrowed(table, batch, self._records.emit)
        self._writer.write(table)

    def flush(self) -> None:
        if not self._begun and self._kept is not None:
            self._begin()
        self._writer.output.flush()

    def close(self) -> None:
        self._writer.close()

    def _begin(self) -> None:
        self._begun = True
        self._writer.write(self._records.schema(self._kept or ()).empty_table())


def _narrowed(table: pa.Table, batch: Batch, emit: Emit) -> pa.Table:
    """What a person wants to see, which leaves most of the line for the reason."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns["time"] = pc.floor_temporal(columns["time"], unit="second")
    if emit == "incidents":
        columns["status"] = pc.coalesce(columns["outcome"], columns["status"])
        columns["reason"] = pc.coalesce(columns["reason"], columns["kind"])
    names = ["position" if batch.times is None else "time", *["key"] * (batch.keys is not None)]
    names += [*_ON_A_TERMINAL[emit], *(f"kept.{name}" for name in batch.kept), "reason"]
    return pa.table({name: columns[name] for name in names})


def _as_json(reason: Reason) -> str:
    return ENCODER.encode(reason).decode()
