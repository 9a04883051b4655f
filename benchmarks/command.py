"""The command's own costs: its help, a storm of anomalies to each sink, and a state folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import RIVER, Row, river_rate, run_command

# No density reaches this epsilon, so every event is flagged and written with its reason.
STORM = (
    "--method",
    "gaussian",
    "--threshold",
    "epsilon",
    "--epsilon",
    "1e9",
    "--emit",
    "anomalies",
)


def measure(quick: bool) -> Iterator[Row]:
    for command in ("--help", "run --help"):
        yield Row(command, min(run_command(*command.split()).wall_seconds for _ in range(5)), "s")

    events = 200_000 if quick else 2_000_000
    with tempfile.TemporaryDirectory() as name:
        feed = str(Path(name, "feed.csv"))
        run_command("simulate", "sensors", "--events", str(events), "--to", feed)
        cases = {"": (), " with --state": ("--state", str(Path(name, "state")))}
        for kind in ("jsonl", "csv", "parquet", "jsonl.gz"):
            cases[f", every event an anomaly, to {kind}"] = (*STORM, "--to", f"{name}/out.{kind}")
        for options in ((), STORM):
            run_command("run", "sim://sensors?events=1000", *options)  # so no timed run compiles
        for case, options in cases.items():
            rate = events / run_command("run", feed, *options).cpu_seconds
            yield Row(f"run on simulated sensors{case}", rate, "events/s", RIVER, river_rate(6))
