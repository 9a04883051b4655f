"""Watch a run, and serve /metrics, /healthz and /readyz.

The loop's thread keeps a small tally. A scrape reads only a copy of it, so its cost doesn't depend
on the number of keys, and it never waits for a batch.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.metrics_core import Metric

from stream_detector.connectors.ports import Telemetry
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.result import Incident, Result
from stream_detector.service import exposition
from stream_detector.service.http import Response, Server
from stream_detector.service.tally import Tally
from stream_detector.service.worst import WorstIncidents

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
STALL_SECONDS = 60  # an idle loop still passes twice a second
SURVEY_SHARE = 0.02  # of the loop's time; finding the worst incidents walks every key
SOONEST_SURVEY, LATEST_SURVEY = 0.25, 2.0


class Metrics:
    """An `Observer` of the run loop, and a Prometheus collector."""

    wants_bands = False

    def __init__(
        self,
        telemetry: Telemetry,
        name_incidents: int = 0,
        linger: float = 120.0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.telemetry = telemetry
        self._named = name_incidents
        self._worst = WorstIncidents(name_incidents + 1, linger)  # one more stands for the rest
        self._clock = clock
        self._tally = Tally()
        self._lock = threading.Lock()
        self._last_tick: float | None = None
        self._next_survey = 0.0
        self._surveyed: dict[int, Detector] = {}

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        with self._lock:
            self._tally.add(batch, result, seconds)
        self._worst.note(batch.partition, result.incidents, self._clock())
        shown = self._tally.worst
        first_incident = result.incidents and not shown
        if first_incident or (result.evictions and not all(map(self._has_model, shown))):
            self._next_survey = 0.0  # the very next scrape must show it

    def _has_model(self, incident: Incident) -> bool:
        return any(incident.key in detector for detector in self._surveyed.values())

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        now = self._last_tick = self._clock()
        # Until its replay is done, a partition holds incidents that closed long ago.
        current = {p: d for p, d in detectors.items() if p not in self.telemetry.restoring}
        if now >= self._next_survey or current != self._surveyed:
            self._survey(current, now)

    def _survey(self, detectors: dict[int, Detector], now: float) -> None:
        stats = [detector.stats() for detector in detectors.values()]
        worst = self._worst.choose(detectors, now)
        with self._lock:
            self._tally.keys = sum((Counter(each.keys) for each in stats), Counter())
            self._tally.open_incidents = sum(each.open_incidents for each in stats)
            self._tally.worst = worst
        self._surveyed = detectors
        pause = (self._clock() - now) / SURVEY_SHARE
        self._next_survey = now + min(max(pause, SOONEST_SURVEY), LATEST_SURVEY)

    def healthy(self) -> bool:
        """True before the first pass too: a slow start is for /readyz to report."""
        return self._last_tick is None or self._clock() - self._last_tick < STALL_SECONDS

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            tally = self._tally.copy()
        yield from exposition.event_metrics(tally)
        yield from exposition.incident_metrics(tally, self._named)
        yield from exposition.service_metrics(self.telemetry, self.healthy())


def serve(metrics: Metrics, address: str) -> Server:
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(exposition.PREFIX, registry=registry)
    routes = {
        "/metrics": lambda _: Response(generate_latest(registry), TEXT_FORMAT),
        "/healthz": lambda _: _check(metrics.healthy(), "the run loop has stalled"),
        "/readyz": lambda _: _check(metrics.telemetry.ready, "starting, restoring or no broker"),
    }
    return Server(address, routes)


def _check(passed: bool, fault: str) -> Response:
    if passed:
        return Response(b"ok\n")
    return Response(f"{fault}\n".encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)
