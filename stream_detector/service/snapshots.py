"""The state folder: one snapshot file, written atomically and guarded by a lock.

Format 1 is a header, a JSON manifest and the detector's own bytes. The header holds a magic word,
the format number, the two lengths, and a CRC-32 of all that follows it.
"""

import contextlib
import fcntl
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from stream_detector.connectors.outputs import Mark
from stream_detector.detector import Detector
from stream_detector.engine import snapshot as detector_file
from stream_detector.errors import StateError
from stream_detector.events.roles import Roles

FILE = "snapshot"
PREVIOUS = "snapshot.previous"
BEFORE_OPEN_LINE = "snapshot.before-open-line"
FORMAT = 1
_MAGIC = b"SDFOLDER"
_HEADER = struct.Struct("<8sIQQI")

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Origin(msgspec.Struct, frozen=True):
    """What tells an input from another: a simulator's URL, or a digest of a file's first bytes."""

    digest: str
    size: Count = 0


class Bookmark(msgspec.Struct, frozen=True):
    """How far an input has been read, and the options that said how, such as its encoding."""

    origin: Origin
    position: Count
    reading: dict[str, str]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    roles: Roles
    position: Count = 0  # where the input goes on
    origin: Origin | None = None  # none: a pipe, which can't be read again
    outputs: dict[str, Mark] = {}  # by real path
    reading: dict[str, str] = {}
    earlier: tuple[Bookmark, ...] = ()  # of the inputs before this one, latest first
    finished: bool = False  # the run ended here, so what its outputs hold beyond is someone else's
    open_line: bool = False  # the last line read had no line end, so it may have been unfinished

    @property
    def bookmarks(self) -> list[Bookmark]:
        latest = [Bookmark(self.origin, self.position, self.reading)] if self.origin else []
        return [*latest, *self.earlier]


@dataclass(frozen=True, slots=True)
class Snapshot:
    manifest: Manifest
    models: bytes

    @property
    def roles(self) -> Roles:
        return self.manifest.roles

    def detector(self) -> Detector:
        return Detector.from_bytes(self.models)


def read_snapshot(folder: str | Path, name: str = FILE) -> Snapshot:
    """Needs no lock: a snapshot is replaced whole."""
    path = Path(folder, name)
    if not path.is_file():
        raise StateError(f"{folder} holds no {name}; `run --state {folder}` writes one")
    try:
        return _decode(path)
    except (StateError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        previous = Path(folder, PREVIOUS)
        advice = f"rename {previous} to {FILE} to go on from there, or " * previous.exists()
        raise StateError(f"{path}: {error}; {advice}use a new state folder") from None


def _decode(path: Path) -> Snapshot:
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        if not _MAGIC.startswith(header[: len(_MAGIC)]):
            raise StateError("this is not a snapshot")
        if len(header) < _HEADER.size:
            raise StateError("the snapshot is truncated")
        _, version, *sizes, checksum = _HEADER.unpack(header)
        if version != FORMAT:
            raise StateError(f"the snapshot has format {version}, which needs a later release")
        if _HEADER.size + sum(sizes) != os.fstat(file.fileno()).st_size:
            raise StateError("the snapshot is truncated or damaged: its length is wrong")
        manifest, models = map(file.read, sizes)
    if zlib.crc32(models, zlib.crc32(manifest)) != checksum:
        raise StateError("the snapshot is damaged: its checksum is wrong")
    snapshot = Snapshot(msgspec.json.decode(manifest, type=Manifest), models)
    if not snapshot.roles.features:
        raise StateError("the snapshot names no feature")
    return snapshot


def write_snapshot(folder: str | Path, snapshot: Snapshot, name: str = FILE) -> None:
    """For the holder of the lock. The snapshot before stays too, in case the disk damages this."""
    manifest, models = msgspec.json.encode(snapshot.manifest), snapshot.models
    checksum = zlib.crc32(models, zlib.crc32(manifest))
    header = _HEADER.pack(_MAGIC, FORMAT, len(manifest), len(models), checksum)
    path, previous = Path(folder, name), Path(folder, PREVIOUS)
    if name == FILE and path.exists():
        with contextlib.suppress(OSError):  # some file systems have no links
            previous.unlink(missing_ok=True)
            os.link(path, previous)
    write_atomically(path, header, manifest, models)


def write_atomically(path: Path, *parts: bytes) -> None:
    """For the holder of the lock."""
    try:
        for unfinished in path.parent.glob(f".{path.name}.*"):  # from a run killed while it saved
            unfinished.unlink()
        detector_file.write_atomically(path, parts)
    except OSError as error:
        raise StateError(
            f"can't save {path}: {error.strerror}; the last good snapshot is unharmed"
        ) from None


@contextlib.contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Create the folder and hold it. The system lets go when the process ends, however it does."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        lock = Path(folder, "lock").open("a")  # noqa: SIM115
    except OSError as error:
        raise StateError(f"{folder} can't serve as a state folder: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(f"the state folder {folder} is in use by another process") from None
        yield
