import base64
import json
import os
import pty
import re
import socket
import urllib.request
from pathlib import Path

import pytest

from tests.support.command import HEADER, readings, save, start


def test_incidents_are_the_default_and_say_why(run, feed):
    outcome = run(feed)
    first = next(each for each in outcome.records if each["position"] == 702)
    assert (first["key"], first["status"], first["feature"]) == ("pump-2", "opened", "temp")
    assert first["time"] == first["opened"] == "2026-03-01T00:11:40Z"
    top = first["reason"]["features"][0]
    assert top["low"] < top["expected"] < top["high"] < top["actual"]
    assert [each["status"] for each in outcome.records if each["id"] == first["id"]] == [
        "opened",
        "closed",
    ]
    assert re.match(
        r"3,000 events of 3 keys in .* anomalies, \d+ incidents", outcome.err.splitlines()[-1]
    )


def test_anomalies_are_the_flagged_ones_of_all_events(run, feed):
    every = run(feed, "--emit", "all").records
    assert len({each["id"] for each in every}) == 3000
    assert every[0].keys() >= {"id", "key", "time", "score", "anomaly", "alert", "warming"}
    assert every[0]["warming"] and every[700]["anomaly"] and every[700]["reason"]
    assert run(feed, "--emit", "anomalies").records == [each for each in every if each["anomaly"]]


def test_a_kept_field_can_share_a_name_with_the_record(run, tmp_path):
    lines = [f"tx-{number},{line}" for number, line in enumerate(readings())]
    feed = save(tmp_path / "a.csv", lines, f"id,{HEADER}")
    for emit in ("incidents", "anomalies"):
        records = run(feed, "--keep", "id", "--emit", emit).records
        assert next(r for r in records if r["position"] == 702)["kept"] == {"id": "tx-700"}


def test_control_events_reset_a_key(run, tmp_path):
    lines = [
        json.dumps(dict(zip(["time", "sensor", "temp"], line.split(","), strict=False))) + "\n"
        for line in readings(704)
    ]
    lines.insert(701, '{"_control": "reset", "sensor": "pump-2"}\n')
    last = run(save(tmp_path / "a.jsonl", lines, "")).records[-1]
    assert (last["key"], last["outcome"], last["position"]) == ("pump-2", "reset", 702)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "give a SOURCE"),
        (["absent.csv"], "absent.csv"),
        (["."], "."),
        (["https://example.invalid/a.csv"], "https:// can't be read"),
        (["sim://sensros"], "sensors"),
        (["feed.csv", "--key", "sensr"], "sensor"),
        (["feed.csv", "--config", "absent.toml"], "absent.toml: No such file"),
        (["feed.csv", "--to", "absent/out.jsonl"], "can't write to absent/out.jsonl"),
        (["feed.csv", "--to", "s3://bucket/a"], "--to takes"),
        (["feed.csv", "--dead-letters", "kafka://broker/a"], "--dead-letters takes"),
        (["feed.csv", "--to", "a.parquet.gz"], "compressed already"),
        (["feed.csv", "--to", "a.parquet", "--state", "state"], "can't be continued"),
        (["feed.csv", "--state", "feed.csv"], "can't serve as a state folder"),
        (["feed.csv", "--listen", "nonsense"], "nonsense"),
        (["feed.csv", "--emit", "all", "--to", "/dev/full"], "No space left"),
    ],
)
def test_a_mistake_gives_one_line(run, feed, arguments, said):
    assert said in run(*arguments).error
    assert os.listdir() == ["feed.csv"]


def test_an_unreachable_broker_gives_one_line(run):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        outcome = run(f"kafka://{address}/readings", "-X", "bootstrap.timeout.ms=500")
    assert address in outcome.error
    assert outcome.err.count("\n") == 1


def test_bad_records_are_logged_within_bounds_and_all_kept(run, tmp_path):
    good = [b'{"temp": %d.5}\n' % (number % 7) for number in range(1000)]
    lines = [
        line
        for pair in zip(good, [b'{"temp": \n'] * 999 + [b"\xff{}\n"], strict=True)
        for line in pair
    ]
    (tmp_path / "a.jsonl").write_bytes(b"".join(lines))
    outcome = run("a.jsonl", "--emit", "all", "--dead-letters", "dead.jsonl")
    assert len(outcome.records) == 1000
    assert "skipped line 2: " in outcome.err and "1,000 bad records" in outcome.err
    assert outcome.err.count("\n") < 20
    letters = [json.loads(line) for line in Path("dead.jsonl").read_text().splitlines()]
    assert [each["position"] for each in letters] == list(range(2, 2001, 2))
    assert (letters[0]["reason"], letters[0]["record"].strip()) == ("syntax", '{"temp":')
    assert base64.b64decode(letters[-1]["record_base64"]).strip() == b"\xff{}"


def test_a_run_of_nearly_only_bad_records_fails_every_time(run, tmp_path):
    feed = save(tmp_path / "a.jsonl", ['{"temp": 1.5}\n'] * 20 + ["{oops\n"] * 980, "")
    for _ in range(2):
        assert "980 of 1,000 records could not be read" in run(feed, "--state", "state").error


def test_a_key_that_is_unique_per_row_is_pointed_out(run, tmp_path):
    lines = readings(keys=[f"k{number}" for number in range(3000)])
    outcome = run(save(tmp_path / "a.csv", lines), "--key", "sensor")
    assert outcome.status == 0 and "judged only against each other" in outcome.err
    too_few_for_that = save(tmp_path / "a.csv", lines[:150])
    assert "choose another --key" in run(too_few_for_that, "--key", "sensor").error


def test_keys_that_never_warm_up_fail_unless_their_learning_is_kept(run, feed):
    assert "lower --warmup" in run(feed, "--warmup", 1200).error
    outcome = run(feed, "--warmup", 1200, "--state", "state")
    assert outcome.status == 0 and "warning: 3,000 of 3,000 events" in outcome.err


def test_a_small_file_is_no_failure_but_an_empty_one_is(run, tmp_path):
    outcome = run(save(tmp_path / "a.csv", readings(12)), "--emit", "all")
    assert [each["warming"] for each in outcome.records] == [True] * 12
    assert "could not be judged yet" in outcome.err
    assert run(save(tmp_path / "a.csv", [])).error


@pytest.mark.parametrize("emit", ["incidents", "anomalies"])
def test_a_small_file_of_which_nothing_was_judged_does_not_pass_for_clean(run, tmp_path, emit):
    small = save(tmp_path / "a.csv", readings(12))
    assert "12 of 12 events of 3 keys could not be judged yet" in run(small, "--emit", emit).error
    kept = run(small, "--emit", emit, "--state", "state")
    assert kept.status == 0 and "warning: 12 of 12 events" in kept.err


def test_quiet(run, feed):
    assert run(feed, "--quiet").err == ""


def test_a_pipe_is_scored_as_lines_arrive_and_served_as_metrics():
    with start("run", "-", "--emit", "all", "--listen", "127.0.0.1:0") as process:
        url = process.stderr.readline().split()[-1]
        for number in range(3):
            print(json.dumps({"temp": number + 0.5}), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["id"] == f"0-{number}"
        with urllib.request.urlopen(url.replace("/metrics", "/readyz")) as response:
            assert response.status == 200
        process.stdin.close()
        assert process.wait() == 0


def test_a_closed_pipe_ends_quietly(tmp_path):
    feed = save(tmp_path / "a.csv", readings(20_000))
    with start("run", feed, "--emit", "all", "--quiet") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_a_terminal_gets_a_table_and_progress_but_no_escape_codes_from_the_data(tmp_path):
    hostile = "\x1b]0;owned\x07\x9b[red]"
    header = HEADER.replace("rpm", f"rpm{hostile}")
    feed = save(tmp_path / "a.csv", readings(keys=["a", f"b{hostile}", "c"]), header)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with start(
        "run", feed, "--speed", 2000, stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(4096):
                shown += part
            raise OSError  # Linux raises at the end; other systems return nothing
    assert process.returncode == 0
    text = shown.decode()
    assert re.search(r"TIME +KEY +STATUS", text) and "incidents" in text
    assert r"b\x1b]0;owned\x07\x9b[red]" in text
    assert "\x1b]" not in text and "\x9b" not in text


def test_an_error_carries_no_escape_codes(run):
    assert r"a\x1b[2J\n.csv" in run("a\x1b[2J\n.csv").error
