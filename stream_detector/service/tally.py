"""What a run has done so far, in plain numbers that another thread can copy."""

import bisect
import copy
import time
from collections import Counter
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import NDArray

from stream_detector.events.batch import Batch
from stream_detector.result import Incident, Result

SCORE_BOUNDS = (1, 2, 3, 4, 5, 7, 10, 20, 50)  # whole numbers, so that one bincount finds them
SECONDS_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_SCORE_BINS = SCORE_BOUNDS[-1] + 2


@dataclass(slots=True)
class Tally:
    """Totals count this process's own work, never a restored detector's, so they can't fall."""

    events: int = 0
    anomalies: int = 0
    warming: int = 0
    missing_values: int = 0
    evictions: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    opened: Counter[tuple[str, str]] = field(default_factory=Counter)  # by kind and severity
    closed: Counter[str | None] = field(default_factory=Counter)  # by outcome
    scores: NDArray[np.int64] = field(  # judged events, by their score rounded up
        default_factory=lambda: np.zeros(_SCORE_BINS, np.int64)
    )
    score_sum: float = 0.0
    batches: list[int] = field(default_factory=lambda: [0] * (len(SECONDS_BOUNDS) + 1))
    batch_seconds: float = 0.0
    last_event: float = 0.0  # Unix time at which it was scored
    last_event_time: float = 0.0  # its own time

    # The present state of the detectors.
    keys: Counter[str] = field(default_factory=Counter)
    open_incidents: int = 0
    worst: list[Incident] = field(default_factory=list)

    def copy(self) -> "Tally":
        return Tally(*(copy.copy(getattr(self, each.name)) for each in fields(self)))

    def add(self, batch: Batch, result: Result, seconds: float) -> None:
        for reject in batch.rejects:
            self.rejects[reject.reason] += 1
        for incident in result.incidents:
            if incident.status == "opened":
                self.opened[incident.kind, incident.severity] += 1
            else:
                self.closed[incident.outcome] += 1
        if len(result):
            self._add_events(batch, result)
            self.batches[bisect.bisect_left(SECONDS_BOUNDS, seconds)] += 1
            self.batch_seconds += seconds

    def _add_events(self, batch: Batch, result: Result) -> None:
        warming = int(np.count_nonzero(result.warming))
        self.events += len(result)
        self.warming += warming
        self.anomalies += int(np.count_nonzero(result.anomaly))
        self.missing_values += result.missing_values
        self.evictions += result.evictions

        bins = np.ceil(np.minimum(result.score, _SCORE_BINS - 1)).astype(np.intp)
        self.scores += np.bincount(bins, minlength=_SCORE_BINS)
        self.scores[0] -= warming  # their score of 0 is no verdict
        self.score_sum += float(result.score.sum())

        self.last_event = time.time()
        if batch.times is not None and (nanoseconds := batch.times[-1].item()) is not None:
            self.last_event_time = nanoseconds / 1e9
