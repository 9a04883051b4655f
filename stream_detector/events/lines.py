"""The lines of a block of text, and which of them a fast parser can be trusted with."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_detector.events.limits import MAX_RECORD_BYTES
from stream_detector.events.rows import as_mask

QUOTE, LINE_FEED = b'"\n'


class Lines:
    """`block` is UTF-8 in which every line ends with a line feed."""

    def __init__(self, block: bytes, delimiter: str = ",") -> None:
        self.block = block
        self._delimiter = delimiter
        self._codes = np.frombuffer(block, np.uint8)
        self._offsets = np.append(0, np.flatnonzero(self._codes == LINE_FEED) + 1).astype(np.int32)
        self._lengths = np.diff(self._offsets) - 1
        buffers = pa.py_buffer(self._offsets), pa.py_buffer(block)
        self.texts = pa.StringArray.from_buffers(len(self), *buffers)
        self.oversize = self._lengths > MAX_RECORD_BYTES

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, at: int) -> bytes:
        return self.block[self._offsets[at] : self._offsets[at + 1] - 1]

    def span(self, start: int, stop: int) -> memoryview:
        return memoryview(self.block)[self._offsets[start] : self._offsets[stop]]

    def braced(self) -> NDArray[np.bool_]:
        """Lines from { to }. No JSON value runs on from one such line into the next."""
        first, last = (
            self._codes[self._offsets[:-1]],
            self._codes[np.maximum(self._offsets[1:] - 2, 0)],
        )
        return (first == ord("{")) & (last == ord("}"))

    def blank(self, width: int) -> NDArray[np.bool_]:
        """Lines with nothing in their cells, as spreadsheets write empty rows."""
        blank = self._lengths <= 4 * width + 16
        if blank.any():
            pattern = f'^[\\s"{re.escape(self._delimiter.strip())}]*$'
            blank[blank] = as_mask(pc.match_substring_regex(self.texts.filter(blank), pattern))
        return blank

    @cached_property
    def misquoted(self) -> NDArray[np.bool_]:
        """Lines with a quote that is left open, or that stands inside a cell."""
        if QUOTE not in self.block:
            return np.zeros(len(self), np.bool_)
        quotes = np.flatnonzero(self._codes == QUOTE)
        before = np.searchsorted(quotes, self._offsets)
        counts = np.diff(before)
        closes = (np.arange(len(quotes)) - np.repeat(before[:-1], counts)) & 1
        outer = self._codes[quotes - 1 + 2 * closes]
        stray = (outer != ord(self._delimiter)) & (outer != LINE_FEED) & (outer != QUOTE)
        misquoted = counts & 1 == 1
        misquoted[np.searchsorted(self._offsets, quotes[stray], "right") - 1] = True
        return misquoted

    def widths(self) -> NDArray[np.intp]:
        """The number of cells in each line that is not misquoted."""
        marks = np.flatnonzero(self._codes == ord(self._delimiter))
        before = np.searchsorted(marks, self._offsets)
        counts = np.diff(before)
        if QUOTE in self.block:
            odd = np.logical_xor.accumulate(self._codes == QUOTE)
            odd_before = np.append(False, odd[self._offsets[1:-1] - 1])
            quoted = odd[marks] != np.repeat(odd_before, counts)
            counts -= np.diff(np.append(0, np.cumsum(quoted))[before])
        return counts + 1
