"""The workbench commands, each in a process of its own, and the river estimator."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import RIVER, Row, cpu_seconds, river_events, river_rate, run_command

KEYS = 1000


def measure(quick: bool) -> Iterator[Row]:
    events, many = (100_000, 200_000) if quick else (1_000_000, 5_000_000)
    with tempfile.TemporaryDirectory() as folder:
        feed, large, blobs, state, page = (
            str(Path(folder, name))
            for name in ("feed.csv", "large.parquet", "blobs.csv", "state", "report.html")
        )
        for path, count in ((feed, events), (large, many)):
            run_command("simulate", "sensors", f"--events={count}", f"--keys={KEYS}", "--to", path)
        run_command("simulate", "blobs", f"--events={events}", "--to", blobs)
        run_command("run", feed, "--state", state)  # also compiles, which is timed elsewhere

        def timed(title: str, *arguments: str) -> Row:
            return Row(title, run_command(*arguments).cpu_seconds, "CPU s")

        labelled, size = (feed, "--label", "label"), f"{events:,} events"
        run = timed("run", "run", feed)
        evaluate = timed(f"evaluate, {size}", "evaluate", *labelled)
        yield Row(evaluate.path, evaluate.ours, evaluate.unit, run.path, run.ours)
        yield timed(f"cluster, {size} in blobs", "cluster", blobs, "--json")
        yield timed(f"cluster, {size} of sensors", "cluster", feed, "--json")
        yield timed(f"cluster by DBSCAN, {size} in blobs", "cluster", blobs, "--method=dbscan")
        yield timed(f"tune by F1, {size}", "tune", *labelled)
        yield timed(
            f"tune to a budget, {size}", "tune", feed, "--budget=500", "--no-stuck", "--no-silent"
        )
        yield timed(f"inspect, {KEYS:,} keys", "inspect", state)

        title = f"report, {many:,} events of {KEYS:,} keys"
        usage = run_command("report", large, "--label", "label", "-o", page)
        yield Row(title, usage.cpu_seconds, "CPU s")
        yield Row(f"{title}: memory", usage.peak_megabytes, "MB")
        yield Row(f"{title}: file", Path(page).stat().st_size / 1e6, "MB")
    yield _river_estimator(5000 if quick else 20_000)


def _river_estimator(count: int) -> Row:
    from stream_detector.estimators.river import AnomalyDetector

    model, events = AnomalyDetector(), river_events(count)

    def work() -> None:
        for event in events:
            model.score_one(event)
            model.learn_one(event)

    rate = count / cpu_seconds(work)
    return Row("river estimator, score_one + learn_one", rate, "events/s", RIVER, river_rate())
