"""Tables as JSON Lines, CSV, Parquet or terminal text. No byte depends on how they were cut."""

import functools
import io
from pathlib import PurePath
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from stream_detector.connectors.escaping import inert, printable
from stream_detector.connectors.outputs import Output
from stream_detector.connectors.records import ENCODER, iso_times, to_list
from stream_detector.errors import SettingsError

ROW_GROUP = 65_536


def format_of(path: str) -> str:
    """
    >>> format_of("out.CSV.gz"), format_of("out.parquet"), format_of("-")
    ('csv', 'parquet', 'jsonl')
    """
    suffix = PurePath(path.lower().removesuffix(".gz")).suffix
    return {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"}.get(suffix, "jsonl")


def open_writer(target: str | Output) -> "Writer":
    """The writer that suits a file's name, or standard output (`-`)."""
    output = Output(target) if isinstance(target, str) else target
    if output.is_terminal:
        return TerminalWriter(output)
    kinds = {"csv": CsvWriter, "tsv": CsvWriter, "parquet": ParquetWriter, "jsonl": JsonWriter}
    return kinds[format_of(output.path)](output)


class Writer:
    def __init__(self, output: Output) -> None:
        self.output = output

    def write(self, table: pa.Table) -> None:
        """Every table has the same columns."""
        raise NotImplementedError

    def close(self) -> None:
        self.output.close()


class JsonWriter(Writer):
    def write(self, table: pa.Table) -> None:
        self.output.write(json_lines(table))


def json_lines(table: pa.Table) -> bytes:
    columns = [to_list(_plain(column)) for column in table.columns]
    return ENCODER.encode_lines(map(_row_class(*table.column_names), *columns))


@functools.lru_cache(maxsize=8)
def _row_class(*names: str) -> type:
    renamed = {f"field{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Row", list(renamed), rename=renamed, gc=False)


class CsvWriter(Writer):
    _has_header = False

    def write(self, table: pa.Table) -> None:
        names = inert(pa.array(table.column_names)).to_pylist()
        columns = [_plain(column) for column in table.columns]
        table = pa.table([inert(c) if c.type == pa.string() else c for c in columns], names=names)
        if not self._has_header:
            self._write_header(self._encode(table.slice(0, 0), header=True).to_pybytes())
        self.output.write(self._encode(table, header=False))

    def _write_header(self, header: bytes) -> None:
        present = self.output.first_line()
        if not present:
            self.output.write(header)
        elif not header.startswith(present):
            raise SettingsError(
                f"{self.output.path} has other columns than this run would add to it; "
                "give another output"
            )
        self._has_header = True

    def _encode(self, table: pa.Table, header: bool) -> pa.Buffer:
        from pyarrow import csv

        delimiter = "\t" if format_of(self.output.path) == "tsv" else ","
        buffer = pa.BufferOutputStream()
        csv.write_csv(table, buffer, csv.WriteOptions(include_header=header, delimiter=delimiter))
        return buffer.getvalue()


class ParquetWriter(Writer):
    """Row groups of a fixed size. The file can be read once it is closed."""

    def __init__(self, output: Output) -> None:
        if output.compressed:
            output.close()
            raise SettingsError("Parquet is compressed already; leave .gz out of the output's name")
        super().__init__(output)
        self._waiting: list[pa.Table] = []
        self._rows = 0
        self._file: Any = None

    def write(self, table: pa.Table) -> None:
        if len(table) or not self._waiting:
            self._waiting.append(table)
        self._rows += len(table)
        while self._rows >= ROW_GROUP:
            self._write_group()
        if len(self._waiting) > 1000:  # each little table of a live feed costs kilobytes
            self._waiting = [pa.concat_tables(self._waiting).combine_chunks()]

    def close(self) -> None:
        try:
            if self._rows or (self._waiting and self._file is None):
                self._write_group()
            if self._file is not None:
                self._file.close()
        finally:
            self._waiting, self._rows, self._file = [], 0, None
            super().close()

    def _write_group(self) -> None:
        from pyarrow import parquet

        table = pa.concat_tables(self._waiting)
        self._waiting, self._rows = [table.slice(ROW_GROUP)], max(0, self._rows - ROW_GROUP)
        if self._file is None:
            self._file = parquet.ParquetWriter(_Stream(self.output), table.schema)
        self._file.write_table(table.slice(0, ROW_GROUP).combine_chunks())


class _Stream(io.RawIOBase):
    """An output as the file object that pyarrow asks for."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(data)
        return len(data)


class TerminalWriter(Writer):
    """Aligned columns, row by row as they come. A column widens when a value needs it."""

    _widths: list[int] | None = None

    def write(self, table: pa.Table) -> None:
        if not len(table):
            return
        rows = list(zip(*(_shown(column) for column in table.columns), strict=True))
        if self._widths is None:
            self._widths = [max(len(cell), 9) for cell in rows[0]]
            rows.insert(0, tuple(printable(name).upper() for name in table.column_names))
        lines = []
        for row in rows:
            self._widths = list(map(max, self._widths, map(len, row)))
            lines.append("  ".join(map(str.ljust, row, self._widths)).rstrip())
        if self.output.path == "-":
            print("\n".join(lines), flush=True)  # by way of sys.stdout, above a progress bar
        else:
            self.output.write("\n".join([*lines, ""]).encode())


def _plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, with times and dictionaries as text."""
    array = column.combine_chunks()
    if pa.types.is_timestamp(array.type):
        return iso_times(array)
    return pc.dictionary_decode(array) if pa.types.is_dictionary(array.type) else array


def _shown(column: pa.ChunkedArray) -> list[str]:
    def cell(value: Any) -> str:
        if value is None or isinstance(value, bool):
            return "yes" if value else "-"
        return f"{value:.5g}" if isinstance(value, float) else printable(value)

    return [cell(value) for value in to_list(_plain(column))]
