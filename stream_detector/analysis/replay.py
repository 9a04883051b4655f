"""A history sent through the production loop, with every verdict kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_detector.analysis.history import History
from stream_detector.errors import InputError
from stream_detector.events.batch import Batch
from stream_detector.result import Incident, Result
from stream_detector.service import loop
from stream_detector.service.keepers import MemoryKeeper
from stream_detector.service.summary import MOST_WARMING
from stream_detector.settings import Settings

COLUMNS = ("score", "anomaly", "warming", "log_density")


@dataclass(slots=True)
class Span:
    """An incident, from the event that opened it up to the one that closed it."""

    opening: Incident
    start: int
    stop: int
    latest: Incident  # its closing record, or how it stood at the end


@dataclass(frozen=True, slots=True)
class Replay:
    settings: Settings
    score: NDArray[np.float64]
    anomaly: NDArray[np.bool_]
    warming: NDArray[np.bool_]
    log_density: NDArray[np.float64]
    incidents: list[Span]


def replay(
    history: History,
    settings: Settings,
    until: int | None = None,
    observers: Sequence[loop.Observer] = (),
) -> Replay:
    """What `run` makes of the events, or at least of the first `until`."""
    tape, keeper = _Tape(history, until), MemoryKeeper(settings)
    loop.run(tape, keeper, tape, observers)
    for incident in keeper.detectors[0].open_incidents():
        tape.spans[incident.id].latest = incident
    columns = {name: np.concatenate(parts) for name, parts in tape.columns.items()}
    if (warming := int(columns["warming"].sum())) >= MOST_WARMING * tape.done:
        raise InputError(
            f"{warming:,} of {tape.done:,} events could not be scored: a key is judged after "
            f"{settings.warmup} events; check --key, or lower --warmup"
        )
    return Replay(settings, **columns, incidents=list(tape.spans.values()))


class _Tape:
    """Both the source and the sink of a replay."""

    def __init__(self, history: History, until: int | None) -> None:
        self.history, self.until = history, until
        self.total, self.done = len(history), 0
        self.columns: dict[str, list[np.ndarray]] = {name: [] for name in COLUMNS}
        self.spans: dict[str, Span] = {}

    def batches(self) -> Iterator[Batch]:
        for batch in self.history.batches:
            yield batch
            if self.until is not None and self.done >= self.until:
                return

    def write(self, batch: Batch, result: Result) -> None:
        for name, parts in self.columns.items():
            parts.append(getattr(result, name))
        for incident in result.incidents:
            event = self.done + (incident.row if incident.row >= 0 else len(batch))
            if incident.status == "opened":
                start = min(event, self.total - 1)
                self.spans[incident.id] = Span(incident, start, self.total, incident)
            else:
                span = self.spans[incident.id]
                span.stop, span.latest = max(event, span.start + 1), incident
        self.done += len(batch)

    def progress(self) -> float:
        return self.done / self.total

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass
