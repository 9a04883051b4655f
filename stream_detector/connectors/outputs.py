"""Where bytes go: standard output, or a file that is replaced late and can be continued."""

import contextlib
import gzip
import logging
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from stream_detector.errors import DetectorError, SettingsError

log = logging.getLogger("stream_detector")

_TAIL = 65_536
_GZIP_MEMBER = 1 << 20


class Mark(msgspec.Struct, frozen=True):
    """A safe end of a file. The checksum of its last bytes tells it from another file."""

    length: Annotated[int, msgspec.Meta(ge=0)]
    checksum: int


def check_distinct(output: str | os.PathLike[str], *inputs: str | os.PathLike[str]) -> None:
    """Refuse an output that is one of `inputs`, by any name. `-` is standard output or input."""
    written = _identity(output, standard=1)
    for name in inputs:
        if written is not None and written == _identity(name, standard=0):
            shown = "standard output" if output == "-" else output
            other = "standard input" if name == "-" else name
            raise SettingsError(f"writing to {shown} would overwrite {other}; give another output")


def _identity(path: str | os.PathLike[str], standard: int) -> object:
    try:
        found = os.stat(standard if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


class Output:
    """Opened at once, to fail early, but changed only from the first `write` or `flush` on.

    A file is replaced, unless `append` is set. With `cut_to`, whatever a crashed run wrote past
    that mark goes first. A name that ends in .gz is compressed.
    """

    def __init__(self, path: str, append: bool = False, cut_to: Mark | None = None) -> None:
        self.path = path
        self.compressed = path.lower().endswith(".gz")
        self._append, self._cut_to = append, cut_to
        self._begun = self._unsynced = False
        self._uncompressed = bytearray()
        self._created = path != "-" and not os.path.lexists(path)
        with self._naming_errors():
            self._file = sys.stdout.buffer if path == "-" else open(path, "ab", buffering=0)  # noqa: SIM115
        self.is_terminal = self._file.isatty()
        self.is_file = os.path.isfile(path) and not _is_inherited(path)

    def write(self, data: Any) -> None:
        with self._naming_errors():
            self._begin()
            if not self.compressed:
                self._send(data)
                return
            self._uncompressed += data
            while end := self._uncompressed.find(b"\n", _GZIP_MEMBER) + 1:
                self._send_member(end)

    def flush(self) -> None:
        """Make everything written safe."""
        with self._naming_errors():
            self._begin()
            self._send_member(len(self._uncompressed))
            if self.is_file and self._unsynced:
                os.fsync(self._file.fileno())
                self._unsynced = False

    def mark(self) -> Mark:
        """The end of the file, after a `flush`."""
        return self._mark_at(os.fstat(self._file.fileno()).st_size)

    def first_line(self) -> bytes:
        """Of the file that is being continued; empty if there is none."""
        with self._naming_errors():
            self._begin()
            if not self.is_file:
                return b""
            with (gzip.open if self.compressed else open)(self.path, "rb") as file:
                return file.readline(1 << 20)

    def close(self) -> None:
        with self._naming_errors():
            self._send_member(len(self._uncompressed))
            if self.path != "-" and not self._file.closed:
                self._file.close()
                if self._created and not self._begun:
                    os.unlink(self.path)

    def _begin(self) -> None:
        if self._begun:
            return
        self._begun = True
        if not self.is_file:
            return
        if not self._append:
            self._file.truncate(0)
        elif self._cut_to and self._cut_to == self._mark_at(self._cut_to.length):
            self._file.truncate(self._cut_to.length)
        elif not self.compressed:
            self._drop_torn_line()

    def _drop_torn_line(self) -> None:
        """A kill in mid-write can leave half a record, which would spoil the next one."""
        length = self.mark().length
        tail = self._tail(length)
        if torn := len(tail) - 1 - tail.rfind(b"\n"):
            if torn == _TAIL:
                self._send(b"\n")
            else:
                log.warning("dropped the unfinished last line of %s", self.path)
                self._file.truncate(length - torn)

    def _send_member(self, size: int) -> None:
        """Whole members of whole lines, so that a killed run leaves a file that can be read."""
        if size:
            lines = self._uncompressed[:size]
            del self._uncompressed[:size]
            self._send(gzip.compress(lines, compresslevel=1, mtime=0))

    def _send(self, data: Any) -> None:
        rest = memoryview(data)
        while rest:  # an unbuffered write can be partial
            rest = rest[self._file.write(rest) :]
            self._unsynced = True
        self._file.flush()

    def _mark_at(self, length: int) -> Mark:
        return Mark(length, zlib.crc32(self._tail(length)))

    def _tail(self, length: int) -> bytes:
        with open(self.path, "rb") as file:
            if length > os.fstat(file.fileno()).st_size:
                return b""
            file.seek(max(0, length - _TAIL))
            return file.read(min(length, _TAIL))

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, BrokenPipeError) and _is_inherited(self.path):
                raise  # the reader has had enough, which is no fault
            name = "standard output" if self.path == "-" else self.path
            raise DetectorError(f"can't write to {name}: {error.strerror or error}") from None


def _is_inherited(path: str) -> bool:
    """Opened by the shell, which has already chosen between replacing and appending."""
    return path == "-" or path.startswith(("/dev/std", "/dev/fd/"))
