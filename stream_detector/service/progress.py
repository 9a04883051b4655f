"""Progress through an input of known length: a bar on a terminal, and now and then a log line."""

import logging
import sys
import time
from collections.abc import Mapping
from typing import Any

from stream_detector.connectors.ports import Source
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.result import Result
from stream_detector.service.tally import Tally

log = logging.getLogger("stream_detector")

SECONDS_PER_FRAME = 0.25
SECONDS_PER_LINE = 10.0


class Progress:
    """An observer. A run that is over before the first frame shows nothing."""

    wants_bands = False

    def __init__(self, source: Source, tally: Tally) -> None:
        self._source, self._tally = source, tally
        self._period = SECONDS_PER_FRAME if sys.stderr.isatty() else SECONDS_PER_LINE
        self._due: float | None = None
        self._bar: Any = None

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        pass

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        now = time.monotonic()
        if self._due is not None and now < self._due:
            return
        if self._due is not None and (share := self._source.progress()) is not None:
            self._show(
                share, f"{self._tally.events:,} events, {self._tally.opened.total():,} incidents"
            )
        self._due = now + self._period

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _show(self, share: float, text: str) -> None:
        if not sys.stderr.isatty():
            log.info("%.0f%% read: %s", 100 * share, text)
            return
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                console=console.Console(stderr=True, soft_wrap=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._bar.add_task("", total=1)
            self._bar.start()
        self._bar.update(0, completed=share, description=text, refresh=True)
