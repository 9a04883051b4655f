"""The closing summary of a run, and the verdict on one that could score next to nothing."""

import logging
import time
from collections.abc import Mapping

from stream_detector.detector import Detector
from stream_detector.errors import InputError
from stream_detector.events.batch import Batch
from stream_detector.result import Result
from stream_detector.service.relay import Batches
from stream_detector.service.tally import Tally

log = logging.getLogger("stream_detector")

MOST_REJECTED = 0.9  # share of the records
MOST_WARMING = 0.95  # share of the events
FEW_RECORDS = 100  # so few say nothing about the options or the input as a whole


class Summary:
    """An observer. `keeps_state` says that learning serves later runs, `resumed` that the input
    has been read in part before, so that it may well hold nothing new, and `shows_warming` that
    the output marks each event that was not judged."""

    wants_bands = False

    def __init__(self, keeps_state: bool, resumed: bool, shows_warming: bool = False) -> None:
        self.tally = Tally()
        self._keeps_state, self._resumed, self._shows_warming = keeps_state, resumed, shows_warming
        self._detectors: list[Detector] = []
        self._started = time.monotonic()
        self._controls = 0

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        self.tally.add(batch, result, seconds)
        self._controls += batch.control is not None

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        self._detectors = list(detectors.values())

    def guard(self, batches: Batches) -> Batches:
        """Fail at the end of an unreadable input, before a snapshot can record it as done."""
        yield from batches
        self.check_rejects()
        if not (self.tally.events or self._controls or self._resumed):
            raise InputError("the input holds no events")

    def check_rejects(self) -> None:
        rejected, events = self.tally.rejects.total(), self.tally.events
        has_history = sum(each.stats().events for each in self._detectors) > events
        excused = self._resumed and has_history and rejected < FEW_RECORDS
        if rejected and rejected >= MOST_REJECTED * (rejected + events) and not excused:
            raise InputError(
                f"{rejected:,} of {_count(rejected + events, 'record')} could not be read "
                f"({self._reasons()}); check the format, or name the fields with --key, --time "
                "and --features"
            )

    def check_warming(self) -> None:
        """For an input that was read to its end."""
        events, warming = self.tally.events, self.tally.warming
        if not events or not self._detectors:
            return
        stats = [detector.stats() for detector in self._detectors]
        keys = sum(sum(each.keys.values()) + each.evictions for each in stats)
        learnt, warmup = sum(each.events for each in stats), self._detectors[0].settings.warmup
        small = learnt <= FEW_RECORDS
        one_off = keys >= 0.9 * learnt and not small
        advice = "nearly every event has a key of its own, so choose another --key"
        if warming < MOST_WARMING * events:
            if one_off:
                log.warning("%s; they were judged only against each other", advice)
            return
        if not one_off:
            advice = f"a key needs {warmup:,} events first, so give more events or lower --warmup"
        problem = (
            f"{warming:,} of {_count(events, 'event')} of {_count(keys, 'key')} "
            f"could not be judged yet: {advice}"
        )
        # An empty output and status 0 would pass for a clean bill of health.
        if (small and self._shows_warming) or (self._keeps_state and not one_off):
            log.warning("%s", problem)
        else:
            raise InputError(problem)

    def line(self) -> str:
        tally = self.tally
        stats = [detector.stats() for detector in self._detectors]
        keys = sum(sum(each.keys.values()) for each in stats)
        still_open = sum(each.open_incidents for each in stats)
        rejected = tally.rejects.total()
        if not tally.events and not rejected:
            return "no new events"
        optional = {
            f"{still_open:,} still open": still_open,
            f"{tally.warming:,} warming": tally.warming,
            _count(tally.missing_values, "missing value"): tally.missing_values,
            f"{_count(tally.evictions, 'key')} evicted": tally.evictions,
            f"{_count(rejected, 'bad record')} ({self._reasons()})": rejected,
        }
        parts = [
            _count(tally.anomalies, "anomaly", "anomalies"),
            _count(tally.opened.total(), "incident"),
            *(text for text, number in optional.items() if number),
        ]
        seconds = time.monotonic() - self._started
        work = f"{_count(tally.events, 'event')} of {_count(keys, 'key')} in {seconds:.1f} s"
        return f"{work}: {', '.join(parts)}"

    def _reasons(self) -> str:
        return ", ".join(f"{reason} {n:,}" for reason, n in self.tally.rejects.most_common())


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
