import gzip
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stream_detector.service.snapshots import read_snapshot
from tests.support.command import HEADER, readings, save, start, wait_for

STATE = ("--state", "state", "--emit", "all")
SNAPSHOT = Path("state/snapshot")
LINES = readings()


def verdicts(records):
    return [{name: each[name] for name in each if name != "position"} for each in records]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "csv.gz"])
def test_a_grown_file_goes_on_where_it_stopped(run, feed, suffix):
    run(feed, "--emit", "all", "--to", f"whole.{suffix}")
    for length in (1000, 1000, 1001, 3000):
        assert run(save(feed, LINES[:length]), *STATE, "--to", f"parts.{suffix}").status == 0
    decode = gzip.decompress if suffix.endswith(".gz") else bytes
    assert decode(Path(f"parts.{suffix}").read_bytes()) == decode(
        Path(f"whole.{suffix}").read_bytes()
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_line_that_was_read_while_half_written_is_read_again(run, feed, suffix):
    text = feed.read_text()
    run(feed, "--emit", "all", "--to", f"whole.{suffix}", "--dead-letters", "whole.dead")
    end = text.index("\n", 50_000)
    for length in (end - 30, end - 6, end - 6, end, end + 10, len(text)):
        feed.write_text(text[:length])
        assert run(feed, *STATE, "--to", f"out.{suffix}", "--dead-letters", "out.dead").status == 0
    for each in (suffix, "dead"):
        assert Path(f"out.{each}").read_text() == Path(f"whole.{each}").read_text()


def test_a_last_line_that_was_whole_is_not_repeated(run, feed):
    counts = []
    for lines in (LINES[:100], LINES[:100], LINES[:200]):
        feed.write_text((HEADER + "".join(lines)).strip())
        counts.append(len(run(feed, *STATE).records))
    assert counts == [100, 0, 100]


def test_a_resumed_file_is_read_as_before(run, feed):
    lines = [line.replace("Z", "").replace("pump", "насос") for line in LINES]
    feed.write_text(HEADER + "".join(lines[:99]), encoding="cp1251")
    run(feed, *STATE, "--encoding", "cp1251", "--timezone", "Asia/Tokyo")
    feed.write_text(HEADER + "".join(lines[:100]), encoding="cp1251")
    [record] = run(feed, *STATE).records
    assert (record["key"][:5], record["time"]) == ("насос", "2026-02-28T15:01:39Z")


def test_nothing_new_is_no_failure_even_under_another_name(run, feed):
    run(feed, *STATE)
    outcome = run(feed.rename("moved.csv"), *STATE)
    assert outcome.records == [] and "no new events" in outcome.err


@pytest.mark.parametrize("emit", ["all", "incidents"])
def test_another_file_under_the_same_name_continues_the_models(run, feed, emit):
    whole = run(feed, "--emit", emit).records
    parts = [
        run(save(feed, lines), *STATE, "--emit", emit).records
        for lines in (LINES[:702], LINES[702:])
    ]
    assert verdicts(parts[0] + parts[1]) == verdicts(whole)


def test_an_input_is_remembered_while_others_come_between(run, feed, tmp_path):
    run(save(feed, LINES[:100]), *STATE)
    run(save(tmp_path / "other.csv", LINES[100:200]), *STATE)
    assert len(run(save(feed, LINES[:100] + LINES[200:210]), *STATE).records) == 10
    assert run("other.csv", *STATE).records == []


def test_the_simulator_resumes(run):
    url = "sim://blobs?events=300"
    assert len(run(url, *STATE).records) == 300
    assert run(url, *STATE).records == []


def test_features_are_mapped_by_name_and_other_ones_refused(run, feed):
    whole = run(feed, "--emit", "all").records
    run(save(feed, LINES[:1000]), *STATE)
    before = SNAPSHOT.read_bytes()
    error = run(save(feed, LINES[1000:], HEADER.replace("rpm", "load")), *STATE).error
    assert "rpm" in error and "load" in error
    assert "temp" in run(save(feed, LINES[1000:]), *STATE, "--key", "temp").error
    assert "rpm" in run(feed, *STATE, "--features", "temp").error
    assert SNAPSHOT.read_bytes() == before
    swapped = [",".join(line.strip().split(",")[::-1]) + "\n" for line in [HEADER, *LINES[1000:]]]
    records = run(save(feed, swapped, ""), *STATE, "--features", "rpm,temp").records
    assert verdicts(records) == verdicts(whole[1000:])


def test_settings_are_kept_unless_given_and_thresholds_can_change(run, feed):
    run(save(feed, LINES[:1000]), *STATE, "--method", "gaussian", "--warmup", 20)
    records = run(save(feed, LINES), *STATE, "--threshold", "epsilon", "--epsilon", 1).records
    assert all(each["anomaly"] and not each["warming"] for each in records)
    run(feed, *STATE, "--epsilon", 0.5)
    settings = read_snapshot("state").detector().settings
    assert (settings.method, settings.warmup, settings.epsilon) == ("gaussian", 20, 0.5)
    before = SNAPSHOT.read_bytes()
    assert "method" in run(feed, *STATE, "--method", "mixture").error
    assert SNAPSHOT.read_bytes() == before


def test_an_output_that_was_rotated_or_replaced_is_not_cut(run, feed):
    output = Path("out.jsonl")
    run(save(feed, LINES[:10]), *STATE, "--to", output)
    output.write_text("someone else's line\n" * 1000)
    run(save(feed, LINES[:20]), *STATE, "--to", output)
    assert output.read_text().count("\n") == 1010
    output.unlink()
    run(save(feed, LINES[:30]), *STATE, "--to", output)
    assert output.read_text().count("\n") == 10


def test_what_others_added_to_an_output_after_a_clean_end_stays(run, feed):
    output = Path("out.jsonl")
    run(save(feed, LINES[:10]), *STATE, "--to", output)
    output.write_text(output.read_text() + "someone else's line\n")
    run(save(feed, LINES[:20]), *STATE, "--to", output)
    assert output.read_text().count("\n") == 21


def test_results_that_cannot_be_made_again_are_kept_but_half_a_line_is_not(run, feed):
    output = Path("out.jsonl")
    run(save(feed, LINES[:10]), *STATE, "--to", output)
    output.write_text(output.read_text() + '{"id": "after the snapshot"}\n{"id": "to')
    run(save(feed, LINES[10:20]), *STATE, "--to", output)
    assert len([json.loads(line) for line in output.read_text().splitlines()]) == 21


def test_a_csv_file_is_not_continued_with_other_columns(run, feed):
    run(save(feed, LINES[:1000]), "--state", "state", "--to", "out.csv")
    before = Path("out.csv").read_bytes()
    assert "other columns" in run(save(feed, LINES), *STATE, "--to", "out.csv").error
    assert Path("out.csv").read_bytes() == before


def test_a_truncated_snapshot_is_refused_and_the_one_before_serves(run, feed):
    run(feed, "--emit", "all", "--to", "whole.jsonl")
    for length in (1000, 2000):
        run(save(feed, LINES[:length]), *STATE, "--to", "out.jsonl")
    os.truncate(SNAPSHOT, SNAPSHOT.stat().st_size // 2)
    error = run(save(feed, LINES), *STATE, "--to", "out.jsonl").error
    assert "truncated" in error and "rename state/snapshot.previous" in error
    Path("state/snapshot.previous").rename(SNAPSHOT)
    run(feed, *STATE, "--to", "out.jsonl")
    assert Path("out.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()


def test_a_save_that_runs_out_of_room_leaves_the_last_snapshot(run, feed):
    run(save(feed, LINES[:1000]), *STATE)
    before = SNAPSHOT.read_bytes()
    limit = (len(before) // 2,) * 2
    process = start(
        *("run", save(feed, LINES), *STATE),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert "error: can't save state/snapshot" in process.communicate()[1]
    assert process.returncode == 1 and SNAPSHOT.read_bytes() == before
    assert len(run(feed, *STATE).records) == 2000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_live_run_holds_the_folder_and_saves_at_a_signal(run, feed, number):
    events = [json.dumps({"temp": number + 0.5}) + "\n" for number in range(20)]
    with start("run", "-", *STATE, "--to", "out.jsonl") as process:
        print("".join(events[:10]), end="", file=process.stdin, flush=True)
        wait_for(SNAPSHOT.exists)  # though the pipe is idle
        assert "in use by another process" in run(feed, *STATE).error
        print("".join(events[10:]), end="", file=process.stdin, flush=True)
        wait_for(lambda: Path("out.jsonl").read_text().count("\n") == 20)
        process.send_signal(number)
        assert process.wait() == 0
        assert "stopped after 20 events" in process.stderr.read()
    assert read_snapshot("state").detector().stats().events == 20


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_fifty_kills_change_no_byte_of_the_output(tmp_path, suffix):
    lines = readings(20_000, keys=[f"pump-{number}" for number in range(20)])
    lines[500::900] = ["not,a,reading\n"] * len(lines[500::900])
    save(tmp_path / "feed.csv", lines)
    script = Path(__file__).with_name("killing.py")
    done = subprocess.run([sys.executable, script, suffix, "50"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["left_unsaved_output"] > 0
