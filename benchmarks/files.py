"""`stream-detector run` on files, through the real command.

A rate is events per CPU second beyond start-up, which is taken from a run on the first events of
the same file and has its own rows.
"""

import gzip
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.common import COMMAND, RIVER, Row, river_rate, run_command

KEYS = 1000
HEAD_EVENTS = 2000
CHUNK_EVENTS = 50_000
BOTH = ("jsonl", "csv")
CASES: list[tuple[str, tuple[str, ...], dict]] = [
    ("", (*BOTH, "parquet", "jsonl.gz", "csv.gz"), {}),
    (", 17-digit floats", BOTH, {"digits": 17}),
    (", nested", ("jsonl",), {"nested": True}),
    (", 2 categorical fields", BOTH, {"categorical": True}),
    (", 10% bad records", BOTH, {"bad": True}),
    (", 1 feature", BOTH, {"features": 1}),
    (", 32 features", BOTH, {"features": 32}),
    (", 200 features", BOTH, {"features": 200}),
]


def tables(
    events: int, features: int = 8, digits: int = 3, nested: bool = False, categorical: bool = False
) -> Iterator[pa.Table]:
    """Every key reports once a minute."""
    random = np.random.default_rng(0)
    for start in range(0, events, CHUNK_EVENTS):
        at = np.arange(start, min(start + CHUNK_EVENTS, events))
        times = np.datetime64("2026-01-01", "ms") + at * 60_000 // KEYS
        readings = {f"f{j}": random.normal(50, 5, len(at)).round(digits) for j in range(features)}
        columns = {
            "time": np.datetime_as_string(times, timezone="UTC"),
            "sensor": np.char.add("pump-", (at % KEYS).astype(str)),
        }
        if categorical:
            columns["mode"] = random.choice(["idle", "run", "boost"], len(at))
            columns["country"] = random.choice(["DE", "FR", "IT", "ES"], len(at))
        inner = pa.table(readings).to_struct_array()
        yield pa.table(columns | ({"readings": inner} if nested else readings))


def write(path: Path, events: int, bad: bool = False, **shape) -> None:
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.concat_tables(tables(events, **shape)), path)
        return
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        for number, table in enumerate(tables(events, **shape)):
            if ".csv" in path.suffixes:
                buffer = pa.BufferOutputStream()
                options = pyarrow.csv.WriteOptions(include_header=not number, quoting_style="none")
                pyarrow.csv.write_csv(table, buffer, options)
                text = buffer.getvalue().to_pybytes()
            else:
                text = msgspec.json.Encoder().encode_lines(table.to_pylist())
            file.write(spoil(text) if bad else text)


def spoil(text: bytes) -> bytes:
    """Every tenth line is cut short, or has text in a number."""
    lines = text.splitlines(keepends=True)
    for at in islice(np.random.default_rng(0).permutation(len(lines) - 1) + 1, len(lines) // 10):
        line = lines[at]
        word = b'"oops"}\n' if line.endswith(b"}\n") else b"oops\n"
        lines[at] = line[:40] + b"\n" if at % 2 else line.rstrip(b"0123456789.}\n") + word
    return b"".join(lines)


def rate(folder: Path, kind: str, events: int, shape: dict, *options: str) -> float:
    seconds = []
    for count in (HEAD_EVENTS, events):
        write(path := folder / f"input.{kind}", count, **shape)
        runs = (run_command("run", str(path), *options) for _ in range(2))
        seconds.append(min(usage.cpu_seconds for usage in runs))
    return (events - HEAD_EVENTS) / (seconds[1] - seconds[0])


def first_result(**environment: str) -> float:
    """Seconds from starting the command to its answer on one event of an open pipe."""
    started = time.perf_counter()
    with subprocess.Popen(
        [*COMMAND, "run", "-", "--emit", "all"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment,
        bufsize=0,
    ) as process:
        process.stdin.write(b'{"time": "2026-01-01T00:00:00Z", "sensor": "a", "temp": 21.5}\n')
        if not process.stdout.readline():
            raise RuntimeError("stream-detector run gave no result")
        return time.perf_counter() - started


def measure(quick: bool) -> Iterator[Row]:
    events = 1_000_000 if quick else 2_000_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first_result()  # compiles, so that no timed run does
        yield Row(
            "start to first result, compiled before", min(first_result() for _ in range(3)), "s"
        )
        if not quick:
            yield Row("start to first result, first ever", first_result(NUMBA_CACHE_DIR=name), "s")

        for case, kinds, shape in [("", BOTH, {})] if quick else CASES:
            features = shape.get("features", 8)
            for kind in kinds:
                ours = rate(folder, kind, events * 8 // max(features, 8), shape)
                yield Row(f"run on {kind}{case}", ours, "events/s", RIVER, river_rate(features))
        for kind in BOTH[:1] if quick else (*BOTH, "parquet"):
            options = ("--emit", "all", "--to", str(folder / f"output.{kind}"))
            ours = rate(folder, "csv", events // 2, {}, *options)
            yield Row(f"run on csv, --emit all to {kind}", ours, "events/s", RIVER, river_rate())

        for kind in BOTH:
            for count in (events // 2, events * 5)[: 1 if quick else 2]:
                write(path := folder / f"input.{kind}", count)
                usage = run_command("run", str(path))
                label = f"run on {count:,} events of {kind}, with start-up"
                yield Row(label, count / usage.cpu_seconds, "events/s", RIVER, river_rate())
                yield Row(f"{label}: peak memory", usage.peak_megabytes, "MB")
