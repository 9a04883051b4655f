import csv
import gzip
import json
import os
from contextlib import closing
from pathlib import Path

import pyarrow.parquet
import pytest

from stream_detector.connectors import outputs, writers
from stream_detector.connectors.records import Records
from stream_detector.connectors.sinks import FileSink
from stream_detector.connectors.sources import open_source
from stream_detector.detector import Detector
from stream_detector.events.roles import FieldOptions
from stream_detector.service.loop import score_batch
from stream_detector.service.pacing import part_of
from tests.support.command import HEADER, readings, save, start

FORMATS = ["jsonl", "csv", "jsonl.gz", "csv.gz", "parquet"]
EMITS = ["incidents", "anomalies", "all"]


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("emit", EMITS)
def test_every_format_holds_the_same_records(run, feed, emit):
    options = [feed, "--emit", emit, "--keep", "rpm"]
    records = run(*options).records
    for suffix in FORMATS:
        assert run(*options, "--to", f"out.{suffix}").records == []
    assert [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()] == records
    for name in ("out.jsonl", "out.csv"):
        assert gzip.decompress(Path(f"{name}.gz").read_bytes()) == Path(name).read_bytes()
    number = "peak" if emit == "incidents" else "score"
    stored = pyarrow.parquet.read_table("out.parquet").to_pylist()
    for record, row, typed in zip(records, read_csv("out.csv"), stored, strict=True):
        assert record["id"] == row["id"] == typed["id"]
        assert record[number] == float(row[number]) == typed[number]
        assert record["time"] == row["time"] == typed["time"].strftime("%Y-%m-%dT%H:%M:%SZ")
        assert record.get("reason") == json.loads(typed["reason"] or "null")
        assert row["reason"].startswith(record.get("reason", {}).get("view", ""))
        assert bool(record.get("kept")) == bool(row["kept.rpm"]) == bool(typed["kept.rpm"])


@pytest.mark.parametrize("emit", EMITS)
def test_output_bytes_do_not_depend_on_batching(tmp_path, emit, monkeypatch):
    monkeypatch.setattr(writers, "ROW_GROUP", 400)
    monkeypatch.setattr(outputs, "_GZIP_MEMBER", 10_000)
    feed = save(tmp_path / "feed.csv", readings(1100))
    with closing(open_source(str(feed), FieldOptions(keep=("rpm",)))) as source:
        batches = list(filter(None, source.batches()))
    for size in (1, 7, 10_000):
        detector = Detector()
        sinks = [FileSink(outputs.Output(f"{size}.{each}"), Records(emit, 0)) for each in FORMATS]
        for batch in batches:
            for first in range(0, len(batch), size):
                part = part_of(batch, first, min(first + size, len(batch)))
                result = score_batch(detector, part)
                for sink in sinks:
                    sink.write(part, result)
        for sink in sinks:
            sink.close()
    for suffix in FORMATS:
        [content] = {Path(f"{size}.{suffix}").read_bytes() for size in (1, 7, 10_000)}
        assert content


def test_a_run_without_records_leaves_a_valid_empty_output(run, tmp_path):
    feed = save(tmp_path / "feed.csv", readings(300))
    for suffix in FORMATS:
        Path(f"out.{suffix}").write_text("from an earlier run")
        assert run(feed, "--to", f"out.{suffix}").status == 0
    assert Path("out.jsonl").read_text() == ""
    assert Path("out.csv").read_text().startswith('"id","key"') and not read_csv("out.csv")
    assert pyarrow.parquet.read_table("out.parquet").num_rows == 0


def test_text_in_a_csv_file_is_never_a_formula(run, tmp_path):
    keys = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-12", "plain"]
    lines = [f"{line.strip()},=HYPERLINK(1)\n" for line in readings(6, keys)]
    feed = save(tmp_path / "feed.csv", lines, HEADER.strip() + ",note\n")
    run(feed, "--key", "sensor", "--keep", "note", "--emit", "all", "--to", "out.csv")
    rows = read_csv("out.csv")
    assert [row["key"] for row in rows] == [*(f"'{key}" for key in keys[:4]), "-12", "plain"]
    assert rows[0]["kept.note"] == "'=HYPERLINK(1)"


@pytest.mark.parametrize("option", ["--to", "--dead-letters"])
@pytest.mark.parametrize("link", [os.symlink, os.link, None])
def test_an_output_never_overwrites_its_input(run, feed, option, link):
    before = feed.read_bytes()
    if link:
        link(feed, "other.csv")
    assert "would overwrite" in run(feed, option, "other.csv" if link else "./feed.csv").error
    assert feed.read_bytes() == before


def test_outputs_overwrite_neither_each_other_nor_the_state(run, feed):
    assert "would overwrite" in run(feed, "--to", "a", "--dead-letters", "./a").error
    assert "would overwrite" in run(feed, "--state", "s", "--to", "s/snapshot").error


def test_a_redirection_to_or_from_the_same_file_is_refused(feed):
    with open(feed) as reading, open(feed, "a") as appending:
        for process in (
            start("run", "-", "--to", feed, stdin=reading),
            start("run", feed, stdout=appending),
        ):
            assert "would overwrite" in process.communicate()[1]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_run_that_fails_at_its_start_leaves_the_output_alone(run, feed, tmp_path, suffix):
    output = save(tmp_path / f"out.{suffix}", ["precious"])
    garbage = save(tmp_path / "garbage.jsonl", ["{oops\n"] * 50, "")
    for arguments in (
        ["absent.csv"],
        [garbage],
        [feed, "--features", "absent"],
        [feed, "--warmup", 2000],
    ):
        assert run(*arguments, "--to", output).error
        assert output.read_text() == HEADER + "precious"


def test_json_is_not_written_under_the_name_of_a_workbook(run, feed):
    assert "give --to a .csv file" in run(feed, "--to", "out.xlsx").error
    assert not Path("out.xlsx").exists()
