"""Replay at a multiple of event time: each event is handed on when it is due."""

import bisect
import dataclasses
import logging
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stream_detector.connectors.ports import Source
from stream_detector.errors import SettingsError
from stream_detector.events.batch import Batch
from stream_detector.service.relay import Batches, Relay

log = logging.getLogger("stream_detector")

SHORTEST_WAIT = 0.005  # seconds; events due closer together than this share a batch
LONGEST_WAIT = 0.25  # then the loop gets a pass, to answer signals and health checks
NOTABLE_WAIT = 30


class Paced(Relay):
    """A late event, or one without a time, follows the one before it at once."""

    def __init__(
        self,
        source: Source,
        speed: float,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        super().__init__(source, self._pace)
        self._speed, self._clock, self._sleep = speed, clock, sleep
        self._latest = -np.inf  # event time, in seconds
        self._start: tuple[float, float] | None = None  # event time and clock at the first event

    def _pace(self, batches: Batches) -> Batches:
        for batch in batches:
            if batch is None or not len(batch):
                yield batch
                continue
            due, done = self._due(batch), 0
            while done < len(batch):
                yield from self._wait(due[done])
                upto = int(np.searchsorted(due, self._clock(), side="right"))
                yield part_of(batch, done, upto)
                done = upto

    def _due(self, batch: Batch) -> NDArray[np.float64]:
        if batch.times is None:
            raise SettingsError("--speed needs event times; name their field with --time")
        seconds = np.where(np.isnat(batch.times), -np.inf, batch.times.view(np.int64) / 1e9)
        seconds = np.maximum(np.maximum.accumulate(seconds), self._latest)
        self._latest = seconds[-1]
        if self._start is None:
            if not np.isfinite(self._latest):
                return seconds
            self._start = seconds[np.isfinite(seconds)][0], self._clock()
        return (seconds - self._start[0]) / self._speed + self._start[1]

    def _wait(self, due: float) -> Batches:
        if due - self._clock() > NOTABLE_WAIT:
            log.info("at this speed the next event is due in %.0f s", due - self._clock())
        while (left := due - self._clock()) > 0:
            self._sleep(min(max(left, SHORTEST_WAIT), LONGEST_WAIT))
            if left > LONGEST_WAIT:
                yield None


def part_of(batch: Batch, start: int, stop: int) -> Batch:
    """Events start to stop, with the bad records that lie before the next event."""
    rows, last = slice(start, stop), stop == len(batch)

    def rejects_before(row: int) -> int:
        return bisect.bisect(batch.rejects, batch.positions[row], key=lambda each: each.position)

    return dataclasses.replace(
        batch,
        values=batch.values[rows],
        positions=batch.positions[rows],
        end=batch.end if last else int(batch.positions[stop]),
        keys=None if batch.keys is None else batch.keys[rows],
        times=None if batch.times is None else batch.times[rows],
        categories={name: column[rows] for name, column in batch.categories.items()},
        kept={name: column[rows] for name, column in batch.kept.items()},
        rejects=batch.rejects[
            start and rejects_before(start) : None if last else rejects_before(stop)
        ],
        control=batch.control if last else None,
    )
