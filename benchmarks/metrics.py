"""What the metrics cost: a scrape at 1M keys (the mark is 50 ms), and their share of the loop."""

import gc
import itertools
import statistics
import threading
import time
from collections.abc import Iterator
from http.client import HTTPConnection

import numpy as np
import pyarrow as pa

from benchmarks.common import Row
from stream_detector import Detector
from stream_detector.connectors.ports import Telemetry
from stream_detector.events.batch import Batch
from stream_detector.events.roles import Roles
from stream_detector.service.loop import score_batch
from stream_detector.service.metrics import Metrics, serve

ROLES = Roles(features=tuple(f"f{j}" for j in range(8)))
NAMED = 20


def batches(keys: int, events: int, size: int, shift: float = 0.0) -> list[Batch]:
    """The keys take turns."""
    values = np.random.default_rng(events).normal(shift, size=(events, len(ROLES.features)))
    positions = np.arange(events)
    names = pa.array(positions % keys).cast(pa.string())
    parts = (slice(start, start + size) for start in range(0, events, size))
    return [Batch(ROLES, values[part], positions[part], 0, names[part]) for part in parts]


class Watched:
    """The run loop's calls, with a clock around those to the metrics."""

    def __init__(self, keys: int) -> None:
        self.detectors = {0: Detector(max_keys=keys)}
        self.metrics = Metrics(Telemetry(), NAMED)
        self.scoring = self.watching = self.longest_pause = 0.0
        for batch in batches(1000, 200_000, 10_000) + batches(keys, keys, 10_000):
            score_batch(self.detectors[0], batch)
        gc.collect()  # or the set-up's garbage is charged to whatever allocates next

    def step(self, batch: Batch) -> None:
        started = time.thread_time()
        result = score_batch(self.detectors[0], batch)
        scored = time.thread_time()
        self.metrics.observe(batch, result, scored - started)
        self.metrics.tick(self.detectors)
        pause = time.thread_time() - scored
        self.scoring += scored - started
        self.watching += pause
        self.longest_pause = max(self.longest_pause, pause)


def scrape_milliseconds(port: int) -> float:
    started = time.perf_counter()
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    with connection.getresponse() as response:
        assert b"stream_detector_incident_score{" in response.read()
    return 1000 * (time.perf_counter() - started)


def scrapes(keys: int, count: int) -> Iterator[Row]:
    """While the loop scores flat out, with 1,000 incidents open."""
    run, done = Watched(keys), threading.Event()
    run.step(*batches(1000, 1000, 1000, shift=1000))
    load = batches(keys, keys, 10_000)

    def loop() -> None:
        for batch in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(load)):
            run.step(batch)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        with serve(run.metrics, "0") as server:
            timings = [
                scrape_milliseconds(server.port) for _ in range(count) if not done.wait(0.05)
            ]
    finally:
        done.set()
        thread.join()
    yield Row(f"scrape under load, {keys:,} keys, median", statistics.median(timings), "ms")
    yield Row(f"scrape under load, {keys:,} keys, slowest of {count}", max(timings), "ms")
    yield Row(f"longest pause for metrics, {keys:,} keys", 1000 * run.longest_pause, "ms")


def measure(quick: bool) -> Iterator[Row]:
    yield from scrapes(100_000 if quick else 1_000_000, 20 if quick else 100)
    for size in (100, 10_000):
        run = Watched(1000)
        for batch in batches(1000, 200_000 if quick else 2_000_000, size):
            run.step(batch)
        share = 100 * run.watching / run.scoring
        yield Row(f"metrics beside scoring, batches of {size:,}", share, "% more CPU")
