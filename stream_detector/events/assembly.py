"""Read the values of rows by their roles, and part the events from rejects and controls."""

import bisect
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_detector.events.batch import Batch, Control
from stream_detector.events.limits import MAX_KEY_BYTES
from stream_detector.events.numbers import read_numbers
from stream_detector.events.roles import CONTROL, Roles
from stream_detector.events.rows import Faults, Rows, as_mask
from stream_detector.events.text import read_key, read_text
from stream_detector.events.times import TimeReader


def assemble(rows: Rows, roles: Roles, time_reader: TimeReader, since: int) -> Iterator[Batch]:
    """One batch, or more where control events part them. A row's first fault is its reason."""
    faults = dict(rows.faults)

    def note(reason: str, name: str, found: Faults) -> None:
        for row, detail in found.items():
            faults.setdefault(row, (reason, f"{name}: {detail}" if name else detail))

    batch = Batch(roles, np.empty((len(rows), len(roles.features))), rows.positions, rows.end)
    batch.keys, batch.times, batch.partition = rows.keys, rows.times, rows.partition
    if roles.key:
        batch.keys = read_key([rows.column(name) for name in roles.key])
        if batch.keys.null_count:
            note("bad_key", ", ".join(roles.key), _where(batch.keys.is_null(), "missing"))
    if batch.keys is not None:
        note("bad_key", ", ".join(roles.key) or "key", _overlong(batch.keys))
    controls = _controls(rows, batch.keys, faults)

    if roles.time:
        batch.times, found = time_reader.read(rows, roles, batch.keys)
        note("bad_time", roles.time, found)
    by_feature = np.empty(batch.values.shape[::-1])
    for at, name in enumerate(roles.features):
        spelling = roles.decimals.get(name), roles.units.get(name, "")
        by_feature[at], found = read_numbers(rows.column(name), *spelling)
        note("bad_value", name, {} if name in roles.unproven else found)
    batch.values[:] = by_feature.T
    for name in roles.categories:
        batch.categories[name] = read_text(rows.column(name))
        note("bad_value", name, _overlong(batch.categories[name]))
    batch.kept = {name: read_text(rows.column(name)) for name in roles.keep}
    empty = np.flatnonzero(np.isnan(by_feature).all(axis=0)).tolist()
    foreign = [row for row in empty if row not in faults and not rows.names_feature(row)]
    note("no_features", "", dict.fromkeys(foreign, "the record has none of the features"))

    rejects = [rows.reject(row, *fault) for row, fault in faults.items() if row not in controls]
    rejects = sorted(rejects + rows.rejects, key=lambda reject: reject.position)
    good = rows.positions >= since
    if since:
        rejects = [reject for reject in rejects if reject.position >= since]
        controls = {row: control for row, control in controls.items() if good[row]}
    if rows.end <= since and not rejects:
        return
    if not faults and not controls and good.all():
        batch.rejects = rejects
        yield batch
        return
    good[[*faults, *controls]] = False
    start = told = 0
    for stop, control in (*controls.items(), (len(rows), None)):
        part = _take(batch, start + np.flatnonzero(good[start:stop]))
        part.control, part.end = control, control.position + 1 if control else rows.end
        until = bisect.bisect(rejects, part.end - 1, key=lambda reject: reject.position)
        until = until if control else len(rejects)
        part.rejects, start, told = rejects[told:until], stop + 1, until
        yield part


def _where(flags: pa.Array, detail: str) -> Faults:
    return dict.fromkeys(np.flatnonzero(as_mask(flags)).tolist(), detail)


def _overlong(text: pa.Array) -> Faults:
    lengths = pc.binary_length(text)
    if (pc.max(lengths).as_py() or 0) <= MAX_KEY_BYTES:
        return {}
    return _where(pc.greater(lengths, MAX_KEY_BYTES), f"over the limit of {MAX_KEY_BYTES:,} bytes")


def _controls(
    rows: Rows, keys: pa.Array | None, faults: dict[int, tuple[str, str]]
) -> dict[int, Control]:
    controls = {}
    actions = read_text(rows.columns[CONTROL]).to_pylist() if CONTROL in rows.columns else ()
    for row, action in enumerate(actions):
        if action in ("reset", "accept") and row not in faults:
            key = None if keys is None else keys[row].as_py()
            controls[row] = Control(action, key, int(rows.positions[row]))
        elif action is not None:
            faults.setdefault(row, ("bad_value", f"{CONTROL}: neither reset nor accept"))
    return controls


def _take(batch: Batch, rows: NDArray[np.intp]) -> Batch:
    return Batch(
        batch.roles,
        batch.values[rows],
        batch.positions[rows],
        batch.end,
        keys=None if batch.keys is None else batch.keys.take(rows),
        times=None if batch.times is None else batch.times[rows],
        categories={name: column.take(rows) for name, column in batch.categories.items()},
        kept={name: column.take(rows) for name, column in batch.kept.items()},
        partition=batch.partition,
    )
