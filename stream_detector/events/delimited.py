"""CSV lines into columns. Arrow parses; lines that it could misread are first put right."""

import contextlib
import csv
import io
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_detector.errors import InputError
from stream_detector.events.batch import Reject
from stream_detector.events.layout import Layout, split_record
from stream_detector.events.limits import MAX_RECORD_BYTES, MAX_RECORD_LINES
from stream_detector.events.records import TOO_LARGE
from stream_detector.events.roles import DecimalMark
from stream_detector.events.rows import Rows, as_mask, table_rows


class CsvReader:
    """Reads blocks of whole lines in order. A record whose quotes are still open waits for more."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._waiting = b""
        self._mark = (
            re.escape(layout.delimiter) if layout.delimiter in "|^\\]" else layout.delimiter
        )
        cell = f'("([^"]|"")*"|[^"{self._mark}\n]*)'
        self._well_quoted = f"^{cell}([{self._mark}]{cell})*\n$"
        self._blank = f'^[\\s"{self._mark}]*$'
        self.select(layout.names)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def select(
        self, text: Collection[str], numeric: Collection[str] = (), decimal: DecimalMark = "."
    ) -> None:
        """The columns to read. Arrow reads the numeric ones itself in blocks where it can."""
        self._numeric = numeric
        as_text = dict.fromkeys((*text, *numeric), pa.string())
        typed = as_text | {name: pa.float64() for name in numeric if name not in text}
        self._attempts = [
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=["", "NA", "N/A", "null", "NULL"],
                decimal_point=decimal if decimal != self.layout.delimiter else ".",
                check_utf8=False,
            )
            for types in (
                (typed, as_text)
                if typed != as_text and decimal != self.layout.delimiter
                else (as_text,)
            )
        ]

    def read(self, block: bytes, first: int, last: bool = False) -> Rows:
        """`block` is UTF-8 with line feeds; `first` is the number of its first line."""
        first -= self._waiting.count(b"\n")
        block, self._waiting = self._waiting + block, b""
        lines = split_lines(block)
        positions = first + np.arange(len(lines))
        unsure = np.diff(np.frombuffer(lines.buffers()[1], np.int32)) > MAX_RECORD_BYTES + 1
        if b'"' in block:
            unsure |= ~as_mask(pc.match_substring_regex(lines, self._well_quoted))
        table = None
        if not unsure.any() and not self._may_have_blank_rows(lines):
            table = self._parse(block, len(lines))
        if table is not None:
            rows = table_rows(table, positions)
        else:
            rows = self._read_carefully(block, lines, unsure, first, last)
        self._check_for_other_header(rows)
        rows.raw = lambda row: lines[rows.positions[row] - first].as_buffer().to_pybytes()[:-1]
        return rows

    def _check_for_other_header(self, rows: Rows) -> None:
        """Files joined end to end repeat their header, which is only rejected if it is the same."""
        for name in self._numeric:
            if (column := rows.columns[name]).type == pa.string():
                moved = pc.is_in(column, pa.array(set(self.layout.names) - {name}, pa.string()))
                for row in np.flatnonzero(as_mask(moved))[:10]:
                    if not all(c[row].as_py() in self.layout.names for c in rows.columns.values()):
                        continue
                    line = rows.positions[row]
                    raise InputError(f"line {line} is a header with the columns in another order")

    def _may_have_blank_rows(self, lines: pa.Array) -> bool:
        shortest = pc.min(pc.binary_length(lines)).as_py() or 0
        return shortest <= 3 * len(self.layout.names) + 8 and bool(self._blanks(lines).any())

    def _blanks(self, lines: pa.Array) -> np.ndarray:
        return as_mask(pc.match_substring_regex(lines, self._blank))

    def _parse(self, block: bytes, count: int) -> pa.Table | None:
        if not count:
            types = self._attempts[-1].column_types
            return pa.schema(types).empty_table()
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block) + 1, column_names=self.layout.names
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self.layout.delimiter, newlines_in_values=True)
        for converting in self._attempts:
            with contextlib.suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
                return table if len(table) == count else None
        return None

    def _read_carefully(
        self, block: bytes, lines: pa.Array, unsure: np.ndarray, first: int, last: bool
    ) -> Rows:
        layout, width = self.layout, len(self.layout.names)
        texts = block.decode().split("\n")[:-1]
        keep = ~self._blanks(lines)
        unsure = unsure | (pc.count_substring(lines, layout.delimiter).to_numpy() != width - 1)
        if b'"' in block:
            unsure |= as_mask(pc.match_substring(lines, '"'))
        rejects, end, done = [], len(texts), 0
        for at in np.flatnonzero(
            unsure & (keep | as_mask(pc.match_substring(lines, '"')))
        ).tolist():
            if at < done:
                continue
            text, keep[at] = texts[at], False
            if len(text) > MAX_RECORD_BYTES:
                rejects.append(Reject(first + at, *TOO_LARGE))
                continue
            cells, taken = self._record(texts, at)
            if cells is None and not last and self._may_close(texts[at:]):
                self._waiting = "\n".join((*texts[at:], "")).encode()
                keep[at:], end = False, at
                break
            done = at + taken
            keep[at:done] = False
            if cells is not None and self._fits(cells):
                keep[at] = any(cell.strip() for cell in cells)
                texts[at] = self._join((cells + [""] * width)[:width])
            elif not text.startswith("#"):
                fault = f"{len(cells)} cells instead of {width}" if cells else "unbalanced quotes"
                rejects.append(Reject(first + at, "syntax", fault, text.encode()))
        kept = np.flatnonzero(keep)
        mended = "".join([texts[at] + "\n" for at in kept.tolist()]).encode()
        table = self._parse(mended, len(kept))
        if table is None:
            raise InputError(f"can't read lines {first} to {first + end - 1} as CSV")
        rows = table_rows(table, first + kept)
        rows.rejects, rows.end = rejects, first + end
        return rows

    def _record(self, texts: list[str], at: int) -> tuple[list[str] | None, int]:
        """Lines join only into a record of the right width, so a stray quote takes none along."""
        if '"' not in texts[at]:
            return texts[at].split(self.layout.delimiter), 1
        cells, taken = split_record(texts[at : at + MAX_RECORD_LINES], self.layout.delimiter)
        return (None, 1) if cells and taken > 1 and not self._fits(cells) else (cells, taken)

    def _may_close(self, texts: list[str]) -> bool:
        if len(texts) >= MAX_RECORD_LINES or sum(map(len, texts)) > MAX_RECORD_BYTES:
            return False
        return split_record([*texts, '"'], self.layout.delimiter)[1] > len(texts)

    def _fits(self, cells: list[str]) -> bool:
        surplus = cells[len(self.layout.names) :]
        return len(cells) >= self.layout.needed and not any(cell.strip() for cell in surplus)

    def _join(self, cells: list[str]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self.layout.delimiter, lineterminator="\n").writerow(cells)
        return line.getvalue()[:-1]


def split_lines(block: bytes) -> pa.Array:
    """The lines with their line feeds, without a copy."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate(([0], ends)).astype(np.int32)
    return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(block))
