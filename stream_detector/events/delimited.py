"""CSV lines into columns. Arrow parses; lines that it could misread are first put right."""

import contextlib
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from stream_detector.errors import InputError
from stream_detector.events.batch import Reject
from stream_detector.events.layout import Layout, split_record
from stream_detector.events.limits import MAX_RECORD_BYTES, MAX_RECORD_LINES
from stream_detector.events.lines import Lines
from stream_detector.events.records import TOO_LARGE
from stream_detector.events.roles import DecimalMark
from stream_detector.events.rows import Rows, as_mask, table_rows


class CsvReader:
    """Reads blocks of whole lines in order. A record whose quotes are still open waits for more.

    Arrow converts the `numeric` columns itself, in blocks where all their cells are plain.
    """

    def __init__(
        self,
        layout: Layout,
        text: Collection[str],
        numeric: Collection[str] = (),
        decimal: DecimalMark = ".",
    ) -> None:
        self.waiting = b""
        self._layout = layout
        self._width = len(layout.names)
        self._names = pa.array(layout.names, pa.string())
        self._numeric = numeric
        as_text = dict.fromkeys((*text, *numeric), pa.string())
        typed = as_text | dict.fromkeys(numeric, pa.float64())
        self._attempts = [
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=["", "NA", "N/A", "null", "NULL"],
                decimal_point=decimal,
                check_utf8=False,
            )
            for types in ((typed, as_text) if numeric else (as_text,))
        ]

    def read(self, block: bytes, first: int, last: bool = False) -> Rows:
        """`block` is UTF-8 with line feeds; `first` is the number of its first line."""
        first -= self.waiting.count(b"\n")
        lines, self.waiting = Lines(self.waiting + block, self._layout.delimiter), b""
        blank, unsure = lines.blank(self._width), lines.oversize | lines.misquoted
        table = None if (blank | unsure).any() else self._parse(lines.block, len(lines))
        if table is None:
            unsure |= (lines.widths() != self._width) & ~blank
            rows = self._read_carefully(lines, ~blank, unsure, first, last)
        else:
            rows = table_rows(table, first + np.arange(len(lines)))
        self._check_for_other_header(rows)
        positions = rows.positions
        rows.raw = lambda row: lines[positions[row] - first]
        return rows

    def _parse(self, block: bytes | pa.Buffer, count: int) -> pa.Table | None:
        if not count:
            return pa.schema(self._attempts[-1].column_types).empty_table()
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block) + 1, column_names=self._layout.names
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._layout.delimiter, newlines_in_values=True
        )
        for converting in self._attempts:
            with contextlib.suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
                return table if len(table) == count else None
        return None

    def _read_carefully(
        self,
        lines: Lines,
        keep: NDArray[np.bool_],
        unsure: NDArray[np.bool_],
        first: int,
        last: bool,
    ) -> Rows:
        rejects, mended, end, done = [], {}, len(lines), 0
        for at in np.flatnonzero(unsure).tolist():
            if at < done:
                continue
            line, keep[at] = lines[at], False
            if lines.oversize[at]:
                rejects.append(Reject(first + at, *TOO_LARGE, line))
                continue
            cells, taken = self._record(lines, at)
            if taken > len(lines) - at and not last:
                self.waiting, keep[at:], end = bytes(lines.span(at, len(lines))), False, at
                break
            if cells is not None and at + taken <= len(lines) and self._fits(cells):
                done = at + taken
                keep[at:done] = False
                if any(cell.strip() for cell in cells):
                    keep[at], mended[at] = True, self._quoted(cells)
            elif not line.startswith(b"#"):
                fault = "a quote is not closed, or is followed by more text"
                if cells is not None and taken == 1:
                    fault = f"{len(cells)} cells instead of {self._width}"
                rejects.append(Reject(first + at, "syntax", fault, line))

        texts, is_mended = lines.texts, np.zeros(len(lines), np.bool_)
        if mended:
            is_mended[list(mended)] = True
            texts = pc.replace_with_mask(texts, is_mended, pa.array(mended.values(), pa.string()))
        texts = texts.filter(keep)
        size = pc.sum(pc.binary_length(texts)).as_py() or 0
        table = self._parse(texts.buffers()[2][:size] if size else b"", len(texts))
        if table is None:
            raise InputError(f"can't read lines {first} to {first + end - 1} as CSV")
        rows = table_rows(table, first + np.flatnonzero(keep))
        rows.rejects, rows.end = rejects, first + end
        return rows

    def _record(self, lines: Lines, at: int) -> tuple[list[str] | None, int]:
        """The cells and lines of the record at a line; one line too many if it is not over yet."""
        if b'"' not in (line := lines[at]):
            return line.decode().split(self._layout.delimiter), 1

        def following() -> Iterator[str]:
            size = 0
            for index in range(at, min(at + MAX_RECORD_LINES, len(lines) + 1)):
                text = lines[index] if index < len(lines) else b'"'
                if (size := size + len(text)) > MAX_RECORD_BYTES:
                    return
                yield text.decode()

        return split_record(following(), self._layout.delimiter)

    def _fits(self, cells: list[str]) -> bool:
        """Lines join only into a record of the right width, so a stray quote takes none along."""
        return len(cells) >= self._layout.needed and not "".join(cells[self._width :]).strip()

    def _quoted(self, cells: list[str]) -> str:
        padded = (cells + [""] * self._width)[: self._width]
        between = f'"{self._layout.delimiter}"'
        return '"' + between.join([cell.replace('"', '""') for cell in padded]) + '"\n'

    def _check_for_other_header(self, rows: Rows) -> None:
        """Files joined end to end repeat their header, which is only rejected if it is the same."""
        columns: dict[str, pa.Array] = rows.columns
        for name in self._numeric:
            if columns[name].type == pa.string():
                for row in np.flatnonzero(as_mask(pc.is_in(columns[name], self._names)))[:10]:
                    cells = {each: column[row].as_py() for each, column in columns.items()}
                    if cells[name] != name and set(cells.values()) <= set(self._layout.names):
                        line = rows.positions[row]
                        raise InputError(f"line {line} is a header with columns in another order")
