"""A simulated feed through the run loop, with everything on show and a tally at the end."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from simulator import feed, tally
from stream_detector.connectors.ports import Source, Telemetry
from stream_detector.connectors.simulated import SimulatedSource
from stream_detector.detector import Detector
from stream_detector.errors import SettingsError
from stream_detector.events.decoding import Decoder
from stream_detector.service import loop
from stream_detector.service.keepers import MemoryKeeper
from stream_detector.service.live import LiveView
from stream_detector.service.live.terminal import Screen
from stream_detector.service.metrics import Metrics, serve
from stream_detector.service.pacing import Paced

log = logging.getLogger("stream_detector")
T = TypeVar("T")

FEEDS: dict[str, dict[str, Any]] = {
    "sensors": {"keys": 60, "events": 170_000},  # two days
    "transactions": {"keys": 500, "events": 150_000},
    "blobs": {"events": 20_000, "fault_rate": 0.003},
}
SECONDS = 30
DEADLINE = 50  # seconds; a first compile shortens the replay, so that a minute is enough
METRICS_PORT, PAGE_PORT = 8000, 8001


def demo(
    scenario: str,
    seed: int,
    seconds: int | None,
    listen: str | None,
    ui_listen: str | None,
    stop: threading.Event,
) -> None:
    """Do what `stream-detector demo` does."""
    started = time.monotonic()
    parameters = {**FEEDS.get(scenario, {}), "seed": seed}
    source: Source = SimulatedSource(scenario, parameters, Decoder())
    # Made apart from the feed that the detector reads, which has only the events.
    chunks = list(feed(scenario, **parameters))
    faults = [fault for chunk in chunks for fault in chunk.faults]
    span = (chunks[-1].times[-1] - chunks[0].times[0]).item().total_seconds()

    with ExitStack() as stack:
        telemetry = Telemetry()
        metrics = Metrics(telemetry)
        observers: list[loop.Observer] = [metrics]
        server = stack.enter_context(_open(lambda at: serve(metrics, at), listen, METRICS_PORT))
        links = {"metrics": f"{server.url}/metrics"}
        try:
            view = stack.enter_context(closing(_open(LiveView, ui_listen, PAGE_PORT)))
        except ModuleNotFoundError:
            log.info("the live page needs plotly; in the project's folder: pip install '.[ui]'")
        else:
            observers.append(view)
            links["live view"] = view.url
        for name, url in links.items():
            log.info("%s at %s", name, url)
        log.info("loading the detector; the very first start has to compile it")
        Detector.compile(features=len(chunks[0].features))
        telemetry.ready = True

        left = min(SECONDS, DEADLINE - (time.monotonic() - started))
        if (duration := left if seconds is None else seconds) > 0:
            source = Paced(source, span / duration)
        screen = stack.enter_context(closing(Screen(scenario, parameters["events"], links)))
        loop.run(source, MemoryKeeper(), screen, [*observers, screen], stop)

    openings = [(incident.key, incident.opened) for incident in screen.opened if incident.opened]
    until = datetime.fromtimestamp(screen.tally.last_event_time, UTC)
    screen.conclude(tally(faults, openings, until))


def _open(server: Callable[[str], T], address: str | None, usual_port: int) -> T:
    """On the address that the user gave; else on the usual port, or if that is taken on any."""
    if address is None:
        with suppress(SettingsError):
            return server(str(usual_port))
    return server(address or "0")
