"""From JSON messages or a table to batches."""

import logging
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_detector.errors import InputError
from stream_detector.events.ahead import RowsOf, look_ahead, sorted_by
from stream_detector.events.assembly import assemble
from stream_detector.events.batch import Batch
from stream_detector.events.inference import infer_roles
from stream_detector.events.limits import BATCH_CELLS, SAMPLE_ROWS
from stream_detector.events.names import match_names
from stream_detector.events.roles import CONTROL, FieldOptions, Roles, listed
from stream_detector.events.rows import Column, Rows, join_rows, table_rows
from stream_detector.events.sample import Field
from stream_detector.events.shape import Shape
from stream_detector.events.spelling import with_spelling
from stream_detector.events.stored import check_options, fit_stored
from stream_detector.events.times import TimeReader, read_stamps

log = logging.getLogger("stream_detector")
Positions = Sequence[int] | NDArray[np.int64]
Times = NDArray[np.datetime64]
NEW_FIELDS_TOLD = 100


class Decoder:
    """Settles the roles on the first records that it is given, then reads every record by them.

    The sample is the first call's first 1,000 records or, if `live`, the first good record. Until
    that has come, calls return no batch and hold their rejects back. `from_start` promises that
    the decoder sees the whole feed in order, also after a restart.
    """

    def __init__(
        self,
        options: FieldOptions | None = None,
        roles: Roles | None = None,
        live: bool = False,
        from_start: bool = False,
    ) -> None:
        self.options = options or FieldOptions()
        self.roles = roles
        self.live = live
        self.settled = False
        self._time_reader = TimeReader(self.options.timezone, from_start)
        self.shape = Shape(roles, self._tell_new)
        self._told: set[str] = set()
        self._waits = False
        self._held: list[Rows] = []
        self._spellings: tuple[tuple[str, ...], dict[str, str]] = (), {}
        if roles:
            check_options(roles, self.options)
            if live and not from_start:  # where a restart lands in the feed must change nothing
                self._adopt(fit_stored(roles, {}, self.options, False, live), {})

    def decode(
        self,
        messages: Sequence[bytes | memoryview | None],
        positions: Positions,
        keys: pa.Array | None = None,
        times: Times | None = None,
        partition: int = 0,
    ) -> list[Batch]:
        """JSON messages. Their own `keys` and `times` serve where the roles name no field."""
        numbered = np.asarray(positions, np.int64)

        def rows_of(shape: Shape, part: slice) -> Rows:
            rows = shape.rows(messages[part], numbered[part])
            rows.keys = None if keys is None else keys[part]
            rows.times = None if times is None else times[part].astype("datetime64[ns]")
            rows.partition = partition
            return rows

        batches: list[Batch] = []
        start = 0
        while start < len(messages):
            if not self.settled:
                sample = rows_of(Shape(None), slice(start, start + SAMPLE_ROWS))
                self.settle(sample, complete=False)
            rows = (
                rows_of(self.shape, slice(start, start + self.batch_rows)) if self.roles else sample
            )
            batches += self.batches(rows)
            start += len(rows)
        return batches

    def decode_table(
        self, table: pa.Table | pa.RecordBatch, positions: Positions, partition: int = 0
    ) -> list[Batch]:
        rows = table_rows(table, positions)
        rows.partition = partition
        if not self.settled:
            self.settle(rows, complete=True)
        return self.batches(rows)

    def finish(self) -> None:
        """At the end of the input, refuse it if it had records and none was good."""
        join_rows(self._held).refuse()

    def reads_from(self, start: int) -> int:
        """Where to begin reading in order to resume at `start`.

        Which pass of a repeated hour a local time is in shows only in the times before it.
        """
        return start if self.options.timezone == "UTC" else 0

    def settle(
        self,
        rows: Rows,
        complete: bool,
        delimiter: str = ",",
        ahead: RowsOf | None = None,
    ) -> None:
        """Settle the roles if `rows`, which has every field, holds a good record."""
        actions = rows.columns.get(CONTROL, [None] * len(rows))
        actions = actions if isinstance(actions, list) else actions.to_pylist()
        good = [row for row in range(len(rows)) if row not in rows.faults and not actions[row]]
        if not good:
            if self.roles and any(actions) and not complete:  # corrections need no sample
                self._adopt(self.roles, {})
            return
        good = good[:SAMPLE_ROWS]
        columns = {n: c for n, c in rows.columns.items() if any(rows.has(n, row) for row in good)}
        sample = _sample(self._renamed(columns), good)
        if ahead:
            look_ahead(sample, ahead, self.options, complete)
        if self.roles:
            roles = fit_stored(self.roles, sample, self.options, complete, self.live)
        elif not self.live:
            roles = infer_roles(sample, self.options, _own_key(rows, good[0]))
            if ahead and not roles.key:
                spelt = with_spelling(roles, sample, self.options, delimiter)
                if key := sorted_by(sample, ahead, self.options, spelt):
                    roles = infer_roles(sample, msgspec.structs.replace(self.options, key=(key,)))
        elif (first := self._first_good(rows, good, complete)) is not None:
            roles = first
        else:
            return
        roles = self._adopt(roles, sample, delimiter)
        if not self.live and _runs_backwards(sample, roles):
            log.warning("the newest events come first, so the models learn backwards in time")
        for name in sample:
            self._tell_new(name)
        if absent := [name for name in roles.fields if name not in sample]:
            log.warning("the first records lack %s", listed(absent))

    def _adopt(self, roles: Roles, sample: dict[str, Field], delimiter: str = ",") -> Roles:
        self.roles = with_spelling(roles, sample, self.options, delimiter)
        self.settled = True
        self.shape = Shape(self.roles, self._tell_new)
        self._spellings = (), {}
        log.info("%s", self.roles)
        return self.roles

    def batches(self, rows: Rows, start: int = 0) -> list[Batch]:
        """The batches of the records from position `start` on."""
        if self.roles is None:
            self._held.append(rows)
            if sum(len(held) + len(held.rejects) for held in self._held) >= SAMPLE_ROWS:
                self.finish()
            return []
        waiting, self._held = [*self._held, rows], []
        for part in waiting:
            part.columns = self._renamed(part.columns)
        return [b for part in waiting for b in assemble(part, self.roles, self._time_reader, start)]

    @property
    def batch_rows(self) -> int:
        return BATCH_CELLS // (len(self.roles.fields) if self.roles else SAMPLE_ROWS)

    def _first_good(self, rows: Rows, good: list[int], complete: bool) -> Roles | None:
        for row in good:
            try:
                sample = _sample({n: c for n, c in rows.columns.items() if rows.has(n, row)}, [row])
                return infer_roles(sample, self.options, _own_key(rows, row), True, not complete)
            except InputError as error:
                rows.faults[row] = "no_features", str(error)
                if not self._waits:
                    self._waits = True
                    log.warning(
                        "waiting for a usable record; at %d: %s", rows.positions[row], error
                    )
        return None

    def _renamed(self, columns: dict[str, Column]) -> dict[str, Column]:
        """The columns under the roles' spelling of their names."""
        if self.roles is None:
            return columns
        if self._spellings[0] != tuple(columns):
            found = match_names((*self.roles.fields, *self.roles.left_out), columns)
            self._spellings = tuple(columns), {spelt: name for name, spelt in found.items()}
        return {self._spellings[1].get(name, name): column for name, column in columns.items()}

    def _tell_new(self, name: str) -> None:
        known = (*self.roles.left_out, *self.roles.fields) if self.roles else ()
        expected = name in known or name in self.options.ignore or name in self._told
        if not expected and len(self._told) < NEW_FIELDS_TOLD:
            self._told.add(name)
            log.warning("new field %r is left out: the fields were settled before it came", name)


def _sample(columns: dict[str, Column], rows: list[int]) -> dict[str, Field]:
    return {
        name: Field(name, [c[row] for row in rows] if isinstance(c, list) else c.take(rows))
        for name, c in columns.items()
        if name != CONTROL
    }


def _runs_backwards(sample: dict[str, Field], roles: Roles) -> bool:
    if roles.time not in sample:
        return False
    steps = np.sign(np.diff(read_stamps(sample[roles.time].values, roles)[0]["time"]))
    return bool(np.sum(steps < 0) > 10 * (np.sum(steps > 0) + 1))


def _own_key(rows: Rows, row: int) -> str | None:
    return None if rows.keys is None else rows.keys[row].as_py()
