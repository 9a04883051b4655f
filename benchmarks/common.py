"""What the benchmarks share: the row they report, the clocks and the river baseline."""

import functools
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

COMMAND = [sys.executable, "-c", "from stream_detector.cli.main import main; main()"]
STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.perf_counter() - started, used.ru_maxrss / 1024)
sys.exit(status)
"""
RIVER = "river HalfSpaceTrees"


@dataclass
class Row:
    path: str
    ours: float
    unit: str
    peer_name: str | None = None
    peer: float | None = None  # in the same unit


@dataclass
class Usage:
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several calls."""
    timings = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        timings.append(time.process_time() - started)
    return min(timings)


def run_command(*arguments: str) -> Usage:
    """Run `stream-detector` in a new process, start-up included, and discard what it prints."""
    # A child starts with its parent's peak memory, so a small process stands between.
    report = subprocess.run(
        [sys.executable, "-S", "-c", STOPWATCH, *COMMAND, *arguments], stdout=subprocess.PIPE
    )
    if report.returncode:
        raise RuntimeError(f"stream-detector {' '.join(arguments)} failed")
    return Usage(*map(float, report.stdout.split()))


def river_events(count: int, features: int = 8) -> list[dict[str, float]]:
    names = [f"f{j}" for j in range(features)]
    rows = np.random.default_rng(0).normal(size=(count, features)).tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def river_rate(features: int = 8) -> float:
    return _river_rate(features)


@functools.cache
def _river_rate(features: int) -> float:
    """Events per CPU second of `MinMaxScaler | HalfSpaceTrees`: one model, no I/O."""
    from river import anomaly, preprocessing

    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    events = river_events(20_000, features)

    def work() -> None:
        for event in events:
            model.score_one(event)
            model.learn_one(event)

    return len(events) / cpu_seconds(work)
