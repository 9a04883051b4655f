"""Text formats: each turns blocks of lines into rows for a decoder."""

import codecs
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

from stream_detector.connectors.files.framing import Block
from stream_detector.events.decoding import Decoder
from stream_detector.events.delimited import CsvReader
from stream_detector.events.layout import Layout
from stream_detector.events.limits import BATCH_CELLS
from stream_detector.events.lines import Lines
from stream_detector.events.names import match_names
from stream_detector.events.roles import CONTROL, DecimalMark, Roles
from stream_detector.events.rows import Rows
from stream_detector.events.shape import Shape

log = logging.getLogger("stream_detector")
ALIGNMENT = re.compile(rb"(?m)^ +| (?= |$)")  # the spaces that don't part two cells


def _windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Spreadsheets on Windows write it, often with no sign of that in the first megabytes.
codecs.register_error("windows-1252", _windows_1252)


def text_format(head: bytes, name: str) -> Literal["csv", "jsonl", "json"]:
    """
    >>> [text_format(head, "-") for head in (b'{"a": 1}\\n', b'[{"a": 1}]', b'{\\n "a"', b"[mm],a")]
    ['jsonl', 'json', 'json', 'csv']
    """
    first, _, rest = head.lstrip().partition(b"\n")
    first, second = first.strip(), rest.lstrip(b"\n")[:1]
    if re.match(rb"\[\s*([{\[\]]|$)", first) and not (first.endswith(b"]") and second == b"{"):
        return "json"
    spans_lines = first == b"{" or (first.startswith(b"{") and first.endswith(b","))
    if (spans_lines and second in b' \t"') or re.match(rb"\{[^{}]*\},$", first):
        return "json"
    is_named = re.search(r"\.(jsonl?|ndjson)(\.gz)?$", name.lower())
    has_object = first.startswith(b"{") or re.search(rb'(?m)^\s?\{\s?"', head[:65_536])
    return "jsonl" if is_named or has_object else "csv"


class JsonLines:
    complete = False
    delimiter = ","

    def __init__(self, shape: Shape, most_rows: int) -> None:
        self._shape = shape
        self._most_rows = most_rows

    def for_fields(self, names: list[str]) -> "JsonLines":
        return JsonLines(Shape(Roles(features=(), keep=tuple(names))), BATCH_CELLS // len(names))

    def for_roles(self, decoder: Decoder) -> "JsonLines":
        return JsonLines(decoder.shape, decoder.batch_rows)

    def rows(self, blocks: Iterable[Block | None]) -> Iterator[Rows | None]:
        for whole in blocks:
            if whole is None:
                yield None
                continue
            for block in whole.cut(self._most_rows):
                rows = self._shape.line_rows(Lines(block.data), block.first)
                # A writer may be half way through the last line: read it again on resuming.
                rows.end = block.end - bool(block.unfinished and rows.faults)
                yield rows


class Csv:
    complete = True

    def __init__(
        self,
        layout: Layout,
        text: Collection[str],
        numeric: Collection[str] = (),
        mark: DecimalMark = ".",
    ) -> None:
        self.delimiter = layout.delimiter
        self.layout = layout
        self.tell_encoding = False
        self._reader = CsvReader(layout, text, numeric, mark)

    def for_fields(self, names: list[str]) -> "Csv":
        return Csv(self.layout, match_names(names, self.layout.names).values())

    def for_roles(self, decoder: Decoder) -> "Csv":
        roles = decoder.roles
        assert roles is not None
        spelt = match_names((*roles.fields, CONTROL), self.layout.names)
        marks = {name: roles.decimals.get(name, ".") for name in roles.features}
        mark = Counter(marks.values()).most_common(1)[0][0]
        dressed = {*roles.units, *roles.text_fields}
        plain = [spelt[name] for name in marks if marks[name] == mark and name not in dressed]
        fitted = Csv(self.layout, set(spelt.values()) - set(plain), plain, mark)
        fitted.tell_encoding = True  # not while sampling, which reads the same lines
        return fitted

    def rows(self, blocks: Iterable[Block | None]) -> Iterator[Rows | None]:
        end = 0
        for whole in blocks:
            if whole is None:
                yield None
                continue
            for block in whole.since(self.layout.skipped + 1).cut(self._most_rows):
                if block.lines:
                    data = self._utf8(block)
                    if self.delimiter == " ":
                        data = ALIGNMENT.sub(b"", data)
                    rows = self._reader.read(data, block.first)
                    rows.end -= bool(block.unfinished and rows.rejects)
                    end = block.end
                    yield rows
        if self._reader.waiting:
            yield self._reader.read(b"", end, last=True)

    def _utf8(self, block: Block) -> bytes:
        data = as_utf8(block.data)
        if self.tell_encoding and len(data) != len(block.data):
            self.tell_encoding = False
            log.warning("text that is not UTF-8 is read as Windows-1252; if wrong, set --encoding")
        return data

    @property
    def _most_rows(self) -> int:
        return max(1, BATCH_CELLS // len(self.layout.names))


def as_utf8(data: bytes) -> bytes:
    return data if data.isascii() else data.decode(errors="windows-1252").encode()
