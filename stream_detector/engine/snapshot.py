"""The stored form of a detector: a JSON header, the arrays' bytes, and a checksum. No pickle.

magic (8 bytes) | format (u32) | header length (u64) | header | arrays | CRC-32C (u32)
"""

import os
import struct
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import crc32c
import msgspec
import numpy as np

from stream_detector.engine.columns import check_names
from stream_detector.errors import StateError
from stream_detector.model import layout
from stream_detector.model.layout import Array
from stream_detector.model.state import State, make_tables
from stream_detector.settings import Settings, parse

MAGIC = b"STRMDET\n"
FORMAT = 1
PREFIX = struct.Struct("<8sIQ")
CHECKSUM = struct.Struct("<I")


class Header(msgspec.Struct, forbid_unknown_fields=True):
    settings: dict[str, Any]
    features: tuple[str, ...] | None  # none before the first event
    categories: tuple[str, ...]
    keys: list[str]  # by slot


def _arrays(state: State, slots: int) -> list[Array]:
    context = state.context
    stored = [context.shared, context.popular, context.fleet, *(t[:slots] for t in state.tables)]
    return [array.reshape(-1).view(np.uint8) for array in stored]


def encode(header: Header, state: State | None) -> Iterator[Any]:
    """The pieces of a snapshot. They are views of the state: use them before the next event."""
    text = msgspec.json.encode(header)
    checksum = 0
    for piece in (
        PREFIX.pack(MAGIC, FORMAT, len(text)),
        text,
        *(_arrays(state, len(header.keys)) if state else ()),
    ):
        checksum = crc32c.crc32c(piece, checksum)
        yield piece
    yield CHECKSUM.pack(checksum)


def decode(data: bytes | bytearray | memoryview) -> tuple[Header, Settings, State | None]:
    view = memoryview(data)
    if len(view) < PREFIX.size + CHECKSUM.size or view[: len(MAGIC)] != MAGIC:
        raise StateError("this is not a detector's state, or it is cut short")
    _, version, length = PREFIX.unpack_from(view)
    if version != FORMAT:
        raise StateError(f"the state has format {version}; this release reads {FORMAT}: upgrade")
    body = view[: -CHECKSUM.size]
    if CHECKSUM.unpack(view[-CHECKSUM.size :]) != (crc32c.crc32c(body),):
        raise StateError("the state is damaged or cut short: its checksum is wrong")
    try:
        header = msgspec.json.decode(body[PREFIX.size : PREFIX.size + length], type=Header)
        settings = parse(Settings, header.settings)
        arrays = body[PREFIX.size + length :]
        state = _state(header, settings, arrays) if header.features or len(arrays) else None
    except (ValueError, RecursionError) as error:
        raise StateError(f"the state is damaged: {error}") from None
    return header, settings, state


def _state(header: Header, settings: Settings, body: memoryview) -> State:
    features, fields, slots = header.features or (), len(header.categories), len(header.keys)
    check_names(features, header.categories)
    slot_size = sum(table.nbytes for table in make_tables(settings, len(features), fields, 1))
    if not 0 < slots * slot_size <= len(body):  # before anything large is allocated
        raise ValueError("it holds fewer keys than it names")
    state = State(settings, features, fields, slots)
    arrays = _arrays(state, slots)
    if sum(map(len, arrays)) != len(body):
        raise ValueError("its arrays have the wrong size")
    for array in arrays:
        array[:], body = np.frombuffer(body, np.uint8, len(array)), body[len(array) :]
    _check(state, slots, len(features) + fields)
    state.reindex()
    return state


def _check(state: State, slots: int, names: int) -> None:
    """The loop checks no bounds, so whatever becomes an index there is checked here."""
    keys, features = state.tables.keys, state.features(slice(None))
    gathering = ~keys["seeded"]
    sound = {
        "count of keys": state.shared.slots == slots,
        "key": np.diff(np.sort(keys["hash"][1:])).all(),
        "status": _within(keys["status"], layout.WARMING, layout.DORMANT),
        "incident": _within(keys["kind"], layout.NO_KIND, layout.SILENT)
        and _within(keys["feature"], layout.GAP_FEATURE, names - 1),
        "age": _within(keys["born"], 0, state.shared.events),
        "warm-up": _within(keys["learnt"][gathering], 0, state.context.plan[0].first_events - 1)
        and not features["judged"][gathering].any(),
        "variance": not (features["variance"] < 0).any(),
    }
    for what in (what for what, holds in sound.items() if not holds):
        raise ValueError(f"a stored {what} is out of range")


def _within(values: Array, least: int, most: int) -> bool:
    return bool(((values >= least) & (values <= most)).all())


def write_atomically(path: Path, pieces: Iterable[Any]) -> None:
    """Whatever happens, `path` holds either all of the old content or all of the new."""
    with tempfile.NamedTemporaryFile(
        dir=path.parent, prefix=f".{path.name}.", delete=False
    ) as file:
        try:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, path)
        except BaseException:
            os.unlink(file.name)
            raise
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
