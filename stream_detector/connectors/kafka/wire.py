"""Kafka's record format (version 2), read into columns and written from them by compiled loops.

A record is a varint length, then: an attribute byte, varints for the time and the offset relative
to its batch, the key and the value (each a varint length, -1 for null, and the bytes), and headers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_detector.model.machine.compiling import entry, kernel

SMALLEST_RECORD = 7
LARGEST_FRAMING = 32  # bytes of a written record that are neither key nor value
Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]


class Head(NamedTuple):
    """What a batch's header says about its records."""

    size: int  # in bytes, decompressed
    records: int
    offset: int
    time: int  # milliseconds, or -1
    same_time: bool  # the broker stamped the whole batch


@dataclass(slots=True)
class Messages:
    offsets: Integers
    times: Integers  # milliseconds, or -1
    keys: pa.Array  # binary
    values: pa.Array  # binary

    def __len__(self) -> int:
        return len(self.offsets)

    def between(self, start: int, end: int) -> "Messages":
        """Those with start <= offset < end."""
        rows = slice(*np.searchsorted(self.offsets, [start, end]).tolist())
        return Messages(self.offsets[rows], self.times[rows], self.keys[rows], self.values[rows])


def unpack(bodies: Sequence[bytes | memoryview], heads: Sequence[tuple]) -> Messages:
    """The records of consecutive batches, each with its `Head`. ValueError if one is damaged."""
    data = np.frombuffer(bytearray().join(bodies), np.uint8)
    table = np.array(heads, np.int64).reshape(len(heads), len(Head._fields))
    sizes, counts = table[:, 0], table[:, 1]
    if (counts < 0).any() or (counts * SMALLEST_RECORD > sizes).any():
        raise ValueError("a batch claims more records than it has room for")
    count = int(counts.sum())
    places = np.empty((2, count), np.int64)
    fields = np.empty((2, len(data)), np.uint8)
    ends = np.zeros((2, count + 1), np.int32)
    present = np.empty((2, count), np.bool_)
    if not _walk(data, table, places, fields, ends, present):
        raise ValueError("a record's lengths don't add up")
    keys, values = (
        pa.Array.from_buffers(
            pa.binary(),
            count,
            [pa.py_buffer(part) for part in (np.packbits(valid, bitorder="little"), end, field)],
        )
        for valid, end, field in zip(present, ends, fields, strict=True)
    )
    return Messages(places[0], places[1], keys, values)


@kernel
def _read_varint(data: Bytes, at: int, end: int) -> tuple[Any, int]:
    """The number and the place after it. That place is beyond `end` if the number doesn't fit."""
    bits = np.int64(0)
    for shift in range(0, 70, 7):
        if at >= end:
            break
        byte = np.int64(data[at])
        at += 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            return ((bits >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(bits & 1), at
    return 0, end + 1


@kernel
def _copy(source: Bytes, start: int, target: Bytes, at: int, size: int) -> None:
    for index in range(size):  # unsigned indices need no wrap-around test, so this vectorises
        target[np.uint64(at + index)] = source[np.uint64(start + index)]


@entry
def _walk(
    data: Bytes,
    heads: Integers,
    places: Integers,
    fields: Bytes,
    ends: NDArray[np.int32],
    present: NDArray[np.bool_],
) -> bool:
    """Fill `places` (offsets, times) and the last three (keys, values). False on any damage."""
    at = row = 0
    for batch in range(len(heads)):
        batch_end = at + heads[batch, 0]
        for _ in range(heads[batch, 1]):
            size, at = _read_varint(data, at, batch_end)
            if not 0 < size <= batch_end - at:
                return False
            end = at + size
            time, at = _read_varint(data, at + 1, end)
            offset, at = _read_varint(data, at, end)
            places[0, row] = heads[batch, 2] + offset
            places[1, row] = heads[batch, 3] + (0 if heads[batch, 4] else time)
            for field in range(2):
                size, at = _read_varint(data, at, end)
                present[field, row] = size >= 0
                size = max(size, 0)
                if size > end - at:
                    return False
                _copy(data, at, fields[field], ends[field, row], size)
                ends[field, row + 1] = ends[field, row] + size
                at += size
            at = end
            row += 1
        if at != batch_end:
            return False
    return True


def pack(
    keys: pa.Array, values: pa.Array, rows: Integers, size: int
) -> Iterator[tuple[bytes, int]]:
    """Bodies of batches of about `size` bytes that hold the given rows, with their counts.

    Keys and values are large_binary arrays; only keys may be null.
    """
    (key_ends, key_data), (value_ends, value_data) = _buffers(keys), _buffers(values)
    keyed = keys.is_valid().to_numpy(zero_copy_only=False)
    sizes = key_ends[rows + 1] - key_ends[rows] + value_ends[rows + 1] - value_ends[rows]
    totals = np.cumsum(sizes + LARGEST_FRAMING)
    first = before = 0
    while first < len(rows):
        last = max(first + 1, int(np.searchsorted(totals, before + size, "right")))
        body = np.empty(totals[last - 1] - before, np.uint8)
        used = _write(rows[first:last], keyed, key_ends, key_data, value_ends, value_data, body)
        yield body[:used].tobytes(), last - first
        first, before = last, totals[last - 1]


def _buffers(column: pa.Array) -> tuple[Integers, Bytes]:
    _, ends, data = column.buffers()
    views = np.frombuffer(ends, np.int64)[column.offset :], np.frombuffer(data or b"", np.uint8)
    for view in views:
        view.flags.writeable = False  # one type for numba, whoever made the buffer
    return views


@kernel
def _write_varint(body: Bytes, at: int, number: int) -> int:
    bits = (number << 1) ^ (number >> 63)
    while bits >= 0x80:
        body[at] = bits & 0x7F | 0x80
        bits >>= 7
        at += 1
    body[at] = bits
    return at + 1


@entry
def _write(
    rows: Integers,
    keyed: NDArray[np.bool_],
    key_ends: Integers,
    key_data: Bytes,
    value_ends: Integers,
    value_data: Bytes,
    body: Bytes,
) -> int:
    at = 0
    for offset, row in enumerate(rows):
        key_size = key_ends[row + 1] - key_ends[row] if keyed[row] else 0
        value_size = value_ends[row + 1] - value_ends[row]
        size = 3 + key_size + value_size  # with the attributes, the time and the header count
        for number in (offset, key_size, value_size):
            size += _write_varint(body, at, number) - at  # written only to be measured
        at = _write_varint(body, at, size)
        body[at] = body[at + 1] = 0
        at = _write_varint(body, at + 2, offset)
        at = _write_varint(body, at, key_size if keyed[row] else -1)
        _copy(key_data, key_ends[row], body, at, key_size)
        at = _write_varint(body, at + key_size, value_size)
        _copy(value_data, value_ends[row], body, at, value_size)
        body[at + value_size] = 0
        at += value_size + 1
    return at


def compile_kernels() -> None:
    column = pa.array([b"x"], pa.large_binary())
    [(body, count)] = pack(column, column, np.arange(1), 100)
    unpack([body], [Head(len(body), count, 0, 0, False)])
