"""Cut chunks of text into blocks of whole records, one to a line."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_detector.errors import InputError
from stream_detector.events.limits import MAX_RECORD_BYTES, MAX_SKIPPED_BYTES, MIB

BLOCK_LINES = 32_768
DEPTH_STEP = np.zeros(256, np.int8)
DEPTH_STEP[list(b"{[")], DEPTH_STEP[list(b"}]")] = 1, -1


class Block(NamedTuple):
    data: bytes  # each line ends with a line feed
    first: int  # the number of its first line, from 1
    lines: int
    unfinished: bool = False  # the input ended without a line feed, so more may be written

    @property
    def end(self) -> int:
        return self.first + self.lines

    def cut(self, most: int) -> Iterator["Block"]:
        """In parts of at most so many lines."""
        if self.lines <= most:
            yield self
            return
        ends = [0, *self._ends()[most - 1 : -1 : most].tolist(), len(self.data)]
        for at in range(len(ends) - 1):
            first = self.first + at * most
            yield Block(self.data[ends[at] : ends[at + 1]], first, min(most, self.end - first))

    def since(self, line: int) -> "Block":
        dropped = min(line - self.first, self.lines)
        if dropped <= 0:
            return self
        rest = self.data[self._ends()[dropped - 1] :] if dropped < self.lines else b""
        return Block(rest, self.first + dropped, self.lines - dropped, self.unfinished)

    def _ends(self) -> np.ndarray:
        return np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n")) + 1


def line_blocks(chunks: Iterable[bytes]) -> Iterator[Block | None]:
    """Of a line that is too long, only enough is kept to show that."""
    rest, rest_size, first = b"", 0, 1
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if not end:
            rest_size += len(chunk)
            if rest_size > MAX_SKIPPED_BYTES:
                raise InputError(
                    f"line {first} runs past {MAX_SKIPPED_BYTES // MIB} MiB; "
                    f"a record is limited to {MAX_RECORD_BYTES // MIB} MiB"
                )
            rest += chunk if len(rest) <= MAX_RECORD_BYTES else b""
            yield None
            continue
        lines = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        yield from Block(b"".join((rest, memoryview(chunk)[:end])), first, lines).cut(BLOCK_LINES)
        rest, rest_size, first = chunk[end:], len(chunk) - end, first + lines
    if rest:
        yield Block(rest + b"\n", first, 1, unfinished=True)


def element_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The elements of JSON arrays, or objects that span lines, as JSON Lines.

    This only finds where each ends, by its brackets outside strings; the decoder judges it.
    """
    rest, count, base = b"", 0, None
    for chunk in chunks:
        rest += chunk
        if base is None and (rest := rest.lstrip()):
            base = int(rest.startswith(b"["))
            rest, inside = rest[base:], base
        if not chunk or base is None:
            yield b""
            continue
        codes = np.frombuffer(rest.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
        outside = ~np.logical_xor.accumulate(codes == ord('"'))
        marks = np.flatnonzero(((DEPTH_STEP[codes] != 0) | (codes == ord(","))) & outside)
        steps = DEPTH_STEP[codes[marks]]
        depths = inside + np.cumsum(steps)
        closes_object = (depths == base) & (codes[marks] == ord("}"))
        parts = (depths < base) | ((depths == base) & ((steps == 0) | ((steps == 1) & bool(base))))
        cuts = np.flatnonzero(closes_object | parts)
        stops = (marks[cuts] + closes_object[cuts]).tolist()
        starts = [0, *(marks[cuts] + 1).tolist()]
        flat = rest.replace(b"\n", b" ")
        elements = [e for a, b in zip(starts, stops, strict=False) if (e := flat[a:b].strip())]
        rest, count = rest[starts[-1] :].lstrip(), count + len(elements)
        inside = int(depths[cuts[-1]]) if len(cuts) else inside
        yield b"\n".join((*elements, b""))
        if len(rest) > MAX_RECORD_BYTES:
            raise InputError(
                f"JSON element {count + 1} is over the limit of {MAX_RECORD_BYTES // MIB} MiB, "
                "or its quotes or brackets don't match"
            )
    if rest or (base and inside):
        raise InputError(
            f"the JSON breaks off at element {count + 1}: it is cut short, or its quotes or "
            "brackets don't match"
        )
