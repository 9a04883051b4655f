"""A source whose batches pass through a step on their way to the loop."""

from collections.abc import Callable, Iterator

from stream_detector.connectors.ports import Source
from stream_detector.events.batch import Batch

Batches = Iterator[Batch | None]


class Relay:
    def __init__(self, source: Source, step: Callable[[Batches], Batches]) -> None:
        self._source, self._step = source, step

    def batches(self) -> Batches:
        return self._step(self._source.batches())

    def progress(self) -> float | None:
        return self._source.progress()

    def close(self) -> None:
        self._source.close()
