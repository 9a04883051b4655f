"""Bad records: a bounded number go to the log, and all of them to a dead-letter file."""

import logging
import time
from collections.abc import Callable, Mapping

from stream_detector.connectors.outputs import Output
from stream_detector.connectors.records import ENCODER
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch, Reject
from stream_detector.result import Result

log = logging.getLogger("stream_detector")

LOGGED_AT_FIRST = 10
SECONDS_BETWEEN_LATER = 60


class RejectReporter:
    """An observer. `place` gives the word for a position in a batch, such as "line"."""

    wants_bands = False

    def __init__(self, place: Callable[[Batch], str], dead_letters: Output | None = None) -> None:
        self._place, self._dead_letters = place, dead_letters
        self._count = 0
        self._quiet_until: float | None = None

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        if not batch.rejects:
            return
        if self._dead_letters:
            self._dead_letters.write(ENCODER.encode_lines(map(_dead_letter, batch.rejects)))
        place = self._place(batch)
        for reject in batch.rejects[: max(0, LOGGED_AT_FIRST - self._count)]:
            log.warning("skipped %s", _describe(place, reject))
        self._count += len(batch.rejects)
        now = time.monotonic()
        if self._count <= LOGGED_AT_FIRST or now < (self._quiet_until or 0):
            return
        if self._quiet_until is None:
            log.warning("further bad records are counted; --dead-letters receives every one")
        else:
            latest = _describe(place, batch.rejects[-1])
            log.warning("%s bad records so far, the latest at %s", f"{self._count:,}", latest)
        self._quiet_until = now + SECONDS_BETWEEN_LATER

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        pass

    def flush(self) -> None:
        if self._dead_letters:
            self._dead_letters.flush()


def _describe(place: str, reject: Reject) -> str:
    return f"{place} {reject.position}: {reject.detail} ({reject.reason})"


def _dead_letter(reject: Reject) -> dict[str, object]:
    letter = {"position": reject.position, "reason": reject.reason, "detail": reject.detail}
    try:
        return letter | {"record": None if reject.raw is None else str(reject.raw, "utf-8")}
    except UnicodeDecodeError:
        return letter | {"record_base64": reject.raw}
