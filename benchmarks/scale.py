"""Memory for each key, and memory and speed over a long feed. Each in a process of its own."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import Row, run_command
from benchmarks.engine import Feed
from stream_detector import Detector


def resident_bytes() -> int:
    return 4096 * int(Path("/proc/self/statm").read_text().split()[1])


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def bytes_per_key(features: int, keys: int) -> float:
    """Every key reports in each half hour of two days, so that all of its model is in use."""
    random, detector = np.random.default_rng(0), Detector()
    Detector.compile(features=features)
    Detector().process(np.zeros((1, features)), ["a"])
    before = resident_bytes()
    for step in range(96):
        times = np.full(1000, np.datetime64("2026-01-01", "m") + 30 * step)
        for first in range(0, keys, 1000):
            names = [f"sensor-{number}" for number in range(first, first + 1000)]
            detector.process(random.normal(size=(1000, features)), names, times)
    return (resident_bytes() - before) / keys


def tenths(events: int) -> list[tuple[float, int]]:
    """The rate over each tenth of a feed, and the memory at its end."""
    Detector.compile(features=8)
    detector, feed, seconds, found = Detector(), Feed(events), 0.0, []
    for number, batch in enumerate(feed.batches(), 1):
        started = time.process_time()
        detector.process(**batch)
        seconds += time.process_time() - started
        if number * feed.batch % (events // 10) == 0:
            found.append((events / 10 / seconds, resident_bytes()))
            seconds = 0.0
    return found


def measure(quick: bool) -> Iterator[Row]:
    keys, events = (20_000, 5_000_000) if quick else (100_000, 100_000_000)
    for features, count in ((1, 4 * keys), (8, keys), (32, keys // 10), (200, keys // 50)):
        size = apart(bytes_per_key, features, count) / 1000
        yield Row(f"memory per key, {features} feature{'s' * (features > 1)}", size, "KB")
    (early, small), *_, (late, large) = apart(tenths, events)
    path = f"`process`, the last tenth of {events:,} events"
    yield Row(path, late, "events/s", "the first", early)
    yield Row("the same, memory", large / 1e6, "MB", "the first", small / 1e6)
    short, long = (run_command("run", f"sim://sensors?events={n}") for n in (events // 10, events))
    path = f"`run sim://sensors`, {events:,} events"
    yield Row(path, long.cpu_seconds, "CPU s", "a tenth", short.cpu_seconds)
    yield Row("the same, peak memory", long.peak_megabytes, "MB", "a tenth", short.peak_megabytes)
