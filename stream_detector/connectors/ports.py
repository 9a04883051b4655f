"""What the run loop asks of a source and a sink."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from stream_detector.events.batch import Batch
from stream_detector.result import Result


class Source(Protocol):
    def batches(self) -> Iterator[Batch | None]:
        """Batches in order. A source that waits yields None at least every half second."""

    def progress(self) -> float | None:
        """The share of the input that has been read, if it has a known end."""

    def close(self) -> None: ...


class Sink(Protocol):
    def write(self, batch: Batch, result: Result) -> None: ...

    def flush(self) -> None:
        """Return only once everything written is safe."""

    def close(self) -> None: ...


@dataclass(slots=True)
class Telemetry:
    """Facts that sources and keepers note for the metrics and the health checks."""

    ready: bool = False  # compiled, and every assigned partition restored
    last_snapshot: float = 0.0  # Unix time
    unsaved_since: float = 0.0  # Unix time of the oldest change that no snapshot holds, or 0
    commits: int = 0
    aborts: int = 0
    rebalances: int = 0
    skipped_offsets: int = 0  # left the topic's retention before they were read
    split_keys: int = 0  # seen on more than one partition
    lag: dict[int, int] = field(default_factory=dict)  # events, by assigned partition
    restoring: dict[int, float] = field(default_factory=dict)  # share done, by partition
