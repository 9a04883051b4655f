"""Keepers for a source with one partition: a file, a pipe or the simulator."""

from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.settings import Settings


class MemoryKeeper:
    """One detector, which lasts as long as the process."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.detectors = {0: Detector(settings)}

    def advance(self, batch: Batch | None) -> None:
        pass

    def finish(self) -> None:
        pass
