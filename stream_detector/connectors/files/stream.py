"""A file or pipe as chunks of UTF-8 with line feeds. An empty chunk means "nothing yet"."""

import codecs
import copy
import io
import json
import os
import select
import stat
import zlib
from collections.abc import Generator, Iterable, Iterator
from itertools import chain

from stream_detector.errors import InputError, SettingsError
from stream_detector.events.limits import FREE_UNPACKED_BYTES, MAX_EXPANSION, MIB

CHUNK_BYTES = MIB
IDLE_SECONDS = 0.2
GZIP = b"\x1f\x8b"
FOREIGN = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd; pipe it through zstdcat",
    b"\xfd7zX": "packed with xz; pipe it through xzcat",
    b"BZh9": "packed with bzip2; pipe it through bzcat",
    b"Obj\x01": "an Avro file; Avro is read only from Kafka",
    b"PAR1": "Parquet, which must be a plain file, not packed or piped",
}


class Stream:
    """`path` is "-" for standard input."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        try:
            self.file = io.FileIO(0 if path == "-" else path, closefd=path != "-")
        except OSError as error:
            raise InputError(f"can't read {self.name}: {error.strerror}") from None
        status = os.fstat(self.file.fileno())
        self.is_pipe = not stat.S_ISREG(status.st_mode)
        self.packed = False
        self.size = status.st_size
        self._origin = 0 if self.is_pipe else self.file.tell()
        self._read = 0
        self.is_parquet = not self.is_pipe and os.pread(self.file.fileno(), 4, 0) == b"PAR1"

    def progress(self) -> float | None:
        return None if self.is_pipe else min(1.0, self._read / max(self.size - self._origin, 1))

    def again(self) -> "Stream":
        """A second reader of a regular file, from its start."""
        other = copy.copy(self)
        other._read = 0
        return other

    def chunks(self, encoding: str | None) -> Iterator[bytes]:
        head, chunks = yield from peek(self._raw(), len(GZIP))
        self.packed = head.startswith(GZIP)
        head, chunks = yield from peek(self._unpacked(chunks) if self.packed else chunks, 4)
        if what := FOREIGN.get(head[:4]):
            raise InputError(f"the input is {what}")
        if not encoding or encoding.lower() in ("utf8", "utf-8"):  # which may have a BOM
            encoding = json.detect_encoding(head[:4])
        yield from _with_line_feeds(chunks if encoding == "utf-8" else _as_utf8(chunks, encoding))

    def _raw(self) -> Iterator[bytes]:
        while chunk := (yield from self._drain()) if self.is_pipe else self._next():
            self._read += len(chunk)
            yield chunk

    def _next(self) -> bytes:
        return os.pread(self.file.fileno(), CHUNK_BYTES, self._origin + self._read)

    def _drain(self) -> Generator[bytes, None, bytes]:
        """Whatever has arrived: a pipe hands over little at a time, and small batches are slow."""
        while not select.select([self.file], [], [], IDLE_SECONDS)[0]:
            yield b""
        chunk = bytearray()
        while part := self.file.read(CHUNK_BYTES - len(chunk)):
            chunk += part
            if not select.select([self.file], [], [], 0.001 * (len(part) >= 4096))[0]:
                break
        return bytes(chunk)

    def _unpacked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Unlike gzip.open, this never waits on a pipe for more than it needs."""
        member, total = zlib.decompressobj(wbits=31), 0
        for chunk in chunks:
            data = b""
            while True:
                if member.eof:
                    if not (chunk := chunk.lstrip(b"\0")):
                        break
                    member = zlib.decompressobj(wbits=31)
                try:
                    data = member.decompress(chunk, CHUNK_BYTES)
                except zlib.error as error:
                    raise InputError(f"the gzip data is damaged ({error})") from None
                chunk = member.unused_data if member.eof else member.unconsumed_tail
                total += len(data)
                check_expansion(total, self._read - len(chunk))
                yield data
                if not chunk and len(data) < CHUNK_BYTES:
                    break
        if not member.eof:
            raise InputError("the gzip data is cut short")


def check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > FREE_UNPACKED_BYTES and unpacked > MAX_EXPANSION * packed:
        raise InputError(
            f"the input unpacks to over {MAX_EXPANSION} times its size, which is the limit "
            f"beyond {FREE_UNPACKED_BYTES // MIB} MiB; if that is right, unpack it first"
        )


def peek(
    chunks: Iterator[bytes], size: int
) -> Generator[bytes, None, tuple[bytes, Iterator[bytes]]]:
    """At least `size` bytes, if there are so many, and the chunks from the start again."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= size:
            break
        yield b""
    return head, chain([head], chunks)


def _as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    # Bad UTF-8 stays as it is, to be rejected with its record.
    errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
    try:
        "".encode(encoding), b"\0\0\0\0".decode(encoding)
    except (LookupError, ValueError):
        raise SettingsError(f"--encoding {encoding!r} is unknown") from None
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors=errors)
        yield decoder.decode(b"", final=True).encode(errors=errors)
    except UnicodeError:
        raise InputError(f"the input is not {encoding} throughout; set --encoding") from None


def _with_line_feeds(chunks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for chunk in chunks:
        if chunk:
            ended, after_return = after_return, chunk.endswith(b"\r")
            chunk = chunk.removeprefix(b"\n") if ended else chunk
        yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
