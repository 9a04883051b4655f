"""A source of CSV or JSON, from a file or a pipe."""

import logging
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain

from stream_detector.connectors.files.formats import Csv, JsonLines, as_utf8, text_format
from stream_detector.connectors.files.framing import Block, element_lines, line_blocks
from stream_detector.connectors.files.stream import Stream
from stream_detector.errors import InputError
from stream_detector.events.batch import Batch
from stream_detector.events.decoding import Decoder
from stream_detector.events.layout import HEAD_LINES, find_layout
from stream_detector.events.limits import MAX_SKIPPED_BYTES, MIB, SAMPLE_ROWS
from stream_detector.events.roles import FieldOptions, Roles
from stream_detector.events.rows import Rows, join_rows
from stream_detector.events.shape import Shape

log = logging.getLogger("stream_detector")
Blocks = Iterator[Block | None]
Format = Csv | JsonLines
SAMPLE_LINES = 4 * SAMPLE_ROWS + HEAD_LINES  # room for blank lines between the records
SAMPLE_BYTES = MAX_SKIPPED_BYTES // 2


class TextSource:
    """Positions are line numbers, or in a JSON array the elements' numbers, from 1."""

    def __init__(self, stream: Stream, options: FieldOptions, roles: Roles | None, start: int):
        self._stream = stream
        self._options = options
        self._start = start
        self._decoder = Decoder(options, roles, live=stream.is_pipe, from_start=True)
        self._kind = options.format

    @property
    def position_name(self) -> str:
        return "element" if self._kind == "json" else "line"

    def progress(self) -> float | None:
        return self._stream.progress()

    def close(self) -> None:
        self._stream.file.close()

    def batches(self) -> Iterator[Batch | None]:
        try:
            yield from self._batches()
        except InputError as error:
            raise InputError(f"{self._stream.name}: {error}") from None

    def _batches(self) -> Iterator[Batch | None]:
        blocks = self._blocks(self._stream)
        head, form = yield from self._settle(blocks)
        if form is None:
            return
        form = form.for_roles(self._decoder)
        for rows in form.rows(_since(chain(head, blocks), self._decoder.reads_from(self._start))):
            batches = [] if rows is None else self._decoder.batches(rows, self._start)
            yield from batches if batches else (None,)

    def _blocks(self, stream: Stream) -> Blocks:
        chunks = stream.chunks(self._options.encoding)
        head = b""
        while not self._kind:
            chunk = next(chunks, None)
            head += chunk or b""
            begun = head.lstrip()
            lines = begun.count(b"\n")
            whole = lines > 1 or (lines == 1 and begun.startswith(b"{") and b"}" in begun)
            if chunk is None or len(head) > MIB or (stream.is_pipe and whole):
                self._kind = text_format(head, stream.name)
            else:
                yield None
        chunks = chain([head], chunks)
        yield from line_blocks(element_lines(chunks) if self._kind == "json" else chunks)

    def _settle(self, blocks: Blocks) -> Generator[None, None, tuple[list[Block], Format | None]]:
        """Read until the roles are settled; return what was read, to be read again by them."""
        head: list[Block] = []
        lines = size = 0
        for block in blocks:
            if block is not None:
                head.append(block)
                lines, size = lines + block.lines, size + len(block.data)
            if lines >= SAMPLE_LINES or size > SAMPLE_BYTES:
                break
            if self._stream.is_pipe and block is not None and (form := self._try(head, last=False)):
                return head, form
            yield None
        if form := self._try(head, last=True):
            return head, form
        if not self._decoder.roles:
            raise InputError("there are no records")
        return head, None

    def _try(self, head: list[Block], last: bool) -> Format | None:
        form = self._format(head, last)
        if form is None:
            return None
        parts, count = [], 0
        for rows in form.rows(part for block in head for part in block.cut(SAMPLE_ROWS // 4)):
            assert rows is not None
            parts.append(rows)
            if (count := count + len(rows) - len(rows.faults)) >= SAMPLE_ROWS:
                break
        sample = join_rows(parts)
        ahead = None if self._stream.is_pipe else partial(self._rows_again, form)
        self._decoder.settle(sample, form.complete, form.delimiter, ahead)
        if not self._decoder.settled:
            if last:
                sample.refuse()
            return None
        if isinstance(form, Csv) and form.layout.header != 0:
            header = form.layout.header
            log.info("no header" if header is None else f"the header is on line {header + 1}")
        return form

    def _format(self, head: list[Block], last: bool) -> Format | None:
        data = b"".join(block.data for block in head)
        # A program may print a banner before its JSON.
        if self._kind != "csv" or (not self._options.format and text_format(data, "") == "jsonl"):
            return JsonLines(Shape(None), SAMPLE_ROWS)
        text = as_utf8(data).decode()
        lines = text.split("\n", HEAD_LINES)[:-1]
        layout = find_layout(lines, self._options.delimiter)
        if "\0" in ("".join(layout.names) if layout and layout.header is not None else text[:400]):
            raise InputError("this is not text; if it is, set --encoding")
        if layout is None and last and sum(bool(line.strip()) for line in lines) > 1:
            raise InputError(
                f"found no table with numbers in the first {len(lines)} lines; "
                "check --format, --delimiter and --encoding"
            )
        return Csv(layout, layout.names) if layout else None

    def _rows_again(self, form: Format, names: list[str]) -> Iterable[Rows]:
        return filter(None, form.for_fields(names).rows(self._blocks(self._stream.again())))


def _since(blocks: Iterable[Block | None], start: int) -> Blocks:
    end = 1
    for block in blocks:
        end = block.end if block else end
        yield block.since(start) if block and block.end > start else None
    if end < start:
        raise InputError(f"it ends at {end - 1:,}, before {start - 1:,} where the state left off")
