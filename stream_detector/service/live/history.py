"""Recent events with their expected bands, in a fixed amount of memory.

Nothing is kept per key. Events stay in the order they came, and a key's are picked out only when
the page asks, on the request's thread. Of events that have grown old, only those of followed keys
stay longer.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_detector.events.batch import Batch
from stream_detector.result import Result

BUDGET = 48 * 2**20  # bytes of recent events, and as many again of followed keys' older ones
PIECES = 64  # a shelf gathers events into about so many pieces, and drops one at a time
LOOSE = 256  # pieces that may wait to be gathered: each has an overhead, however few its events


class Events(NamedTuple):
    """n events with d features. Never changed once made, so any thread may read them."""

    keys: pa.Array
    serials: NDArray[np.int64]  # places in the run
    times: NDArray[np.datetime64]
    anomaly: NDArray[np.bool_]
    values: NDArray[np.float64]  # (n, d)
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def of(cls, batch: Batch, result: Result, first_serial: int) -> "Events":
        count = len(batch)
        unknown = np.broadcast_to(np.nan, batch.values.shape)
        return cls(
            pa.nulls(count, pa.string()) if batch.keys is None else batch.keys.cast(pa.string()),
            np.arange(first_serial, first_serial + count),
            np.full(count, "NaT", "datetime64[ns]") if batch.times is None else batch.times,
            result.anomaly,
            batch.values,
            unknown if result.low is None else result.low,
            unknown if result.high is None else result.high,
        )

    @classmethod
    def joined(cls, pieces: Sequence["Events"]) -> "Events":
        keys, *arrays = zip(*pieces, strict=True)
        return cls._make([pa.concat_arrays(keys), *map(np.concatenate, arrays)])

    @property
    def nbytes(self) -> int:
        columns: Iterable[Any] = self
        return sum(column.nbytes for column in columns)

    def take(self, rows: NDArray[np.int64]) -> "Events":
        arrays: Iterable[Any] = self[1:]
        return Events(self.keys.take(rows), *(array.take(rows, axis=0) for array in arrays))

    def rows_of(self, keys: pa.Array) -> NDArray[np.int64]:
        return np.flatnonzero(pc.is_in(self.keys, keys).to_numpy(zero_copy_only=False))


class Shelf:
    """The newest events that fit in a budget of bytes."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._gathered: deque[Events] = deque()
        self._loose: list[Events] = []
        self._loose_bytes = 0
        self.nbytes = 0

    def pieces(self) -> list[Events]:
        return [*self._gathered, *self._loose]

    def add(self, events: Events) -> list[Events]:
        """Returns the pieces that made room."""
        self._loose.append(events)
        self._loose_bytes += events.nbytes
        if self._loose_bytes < self._budget / PIECES and len(self._loose) < LOOSE:
            return []
        # Joining copies, which also lets go of any larger buffer that a batch was a view of.
        self._gathered.append(Events.joined(self._loose))
        self.nbytes += self._gathered[-1].nbytes
        self._loose, self._loose_bytes = [], 0
        dropped = []
        while self.nbytes > self._budget and len(self._gathered) > 1:
            dropped.append(self._gathered.popleft())
            self.nbytes -= dropped[-1].nbytes
        return dropped


class History:
    """Used on the loop's thread; what `pieces` returns may go to any other."""

    def __init__(self, followed: Callable[[], Iterable[str | None]], budget: int = BUDGET) -> None:
        self._followed = followed
        self._recent, self._older = Shelf(budget), Shelf(budget)

    def add(self, events: Events) -> None:
        if dropped := self._recent.add(events):
            followed = pa.array(list(self._followed()), pa.string())
            for piece in dropped:
                if len(rows := piece.rows_of(followed)):
                    self._older.add(piece if len(rows) == len(piece.keys) else piece.take(rows))

    def pieces(self) -> list[Events]:
        """Oldest first."""
        return self._older.pieces() + self._recent.pieces()


def pick(
    pieces: Sequence[Events], key: str | None, count: int, around: int | None = None
) -> Events | None:
    """At most `count` events of one key: its latest, or those around a serial."""
    wanted, found, before = pa.array([key], pa.string()), [], 0
    for piece in reversed(pieces):
        if len(rows := piece.rows_of(wanted)):
            found.append((piece, rows))
            before += len(rows) if around is None else int((piece.serials[rows] <= around).sum())
            if before >= count:
                break
    if not found:
        return None
    # Only the wanted rows are copied: a lone key may own every event there is.
    total = sum(len(rows) for _, rows in found)
    end = min(total, max(count, before + count // 3))
    chosen, passed = [], 0
    for piece, rows in reversed(found):
        chosen.append(piece.take(rows[max(0, end - count - passed) : max(0, end - passed)]))
        passed += len(rows)
    return Events.joined(chosen)
