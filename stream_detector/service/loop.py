"""The one run loop, for files, the simulator and Kafka alike."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Protocol

from stream_detector.connectors.ports import Sink, Source
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.result import Result


class Keeper(Protocol):
    """Holds each partition's detector, and makes results, state and position safe together."""

    @property
    def detectors(self) -> Mapping[int, Detector]:
        """By partition; every partition that the source yields is there."""

    def advance(self, batch: Batch | None) -> None:
        """Note a finished batch, or an idle moment; commit and snapshot when due."""

    def finish(self) -> None:
        """Commit and snapshot at a clean end."""


class Observer(Protocol):
    """Watches a run. Both calls come on the loop's thread, the only one to touch a detector."""

    wants_bands: bool

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        """A batch has been scored and written, which took `seconds`."""

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        """Called on every pass of the loop, idle ones too."""


def score_batch(detector: Detector, batch: Batch, bands: bool = False) -> Result:
    result = detector.process(
        batch.values,
        batch.keys,
        batch.times,
        features=batch.roles.features,
        categories=batch.categories,
        bands=bands,
    )
    if batch.control:
        correct = detector.reset if batch.control.action == "reset" else detector.accept
        result.incidents += correct(batch.control.key)
    return result


def run(
    source: Source,
    keeper: Keeper,
    sink: Sink,
    observers: Sequence[Observer] = (),
    stop: threading.Event | None = None,
) -> None:
    """Score `source` until it ends or `stop` is set. After an error nothing more is committed."""
    for batch in source.batches():
        if batch is not None:
            started = time.perf_counter()
            bands = any(observer.wants_bands for observer in observers)
            result = score_batch(keeper.detectors[batch.partition], batch, bands)
            if not batch.replayed:
                sink.write(batch, result)
                for observer in observers:
                    observer.observe(batch, result, time.perf_counter() - started)
        keeper.advance(batch)
        for observer in observers:
            observer.tick(keeper.detectors)
        if stop is not None and stop.is_set():
            break
    keeper.finish()
