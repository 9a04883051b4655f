import csv
import json
import os
import pty
import re
import signal
import socket
import sys
import urllib.request
from contextlib import suppress

import pytest

from simulator import SCENARIOS, feed
from stream_detector.service import demo, simulating
from tests.support.command import call, start, wait_for

SMALL = {"keys": 4, "events": 5000, "seed": 3}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]
QUERY = "&".join(f"{name}={value}" for name, value in SMALL.items())


def verdicts(capfd, *arguments):
    records = call(capfd, "run", *arguments, "--emit", "all").records
    return [record | {"position": None} for record in records]  # a CSV header takes a line


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_file_gives_the_results_of_the_simulator(capfd, tmp_path, scenario):
    expected = verdicts(capfd, f"sim://{scenario}?{QUERY}")
    assert len(expected) == 5000 and len({record["key"] for record in expected}) == 4
    assert any(record["anomaly"] for record in expected)
    for suffix in ("jsonl", "csv", "parquet", "jsonl.gz", "csv.gz"):
        path = tmp_path / f"feed.{suffix}"
        assert call(capfd, "simulate", scenario, *FLAGS, "--to", path).status == 0
        assert verdicts(capfd, path) == expected, suffix


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_run_finds_the_fields_and_leaves_the_label_out(capfd, scenario):
    chunk = next(feed(scenario))
    chosen = call(capfd, "run", f"sim://{scenario}?events=20000").err
    assert f"key: {chunk.key_field}; features: {', '.join(chunk.features)};" in chosen
    assert "left out: label" in chosen
    assert ("categories: merchant, country" in chosen) == (scenario == "transactions")


def test_a_topic_gets_the_same_events_under_their_keys(capfd, broker):
    topic = broker.topic(partitions=3)
    assert call(capfd, "simulate", "sensors", *FLAGS, "--to", broker.url(topic)).status == 0
    messages = broker.read(topic)
    assert all(json.loads(each.value)["sensor_id"] == each.key.decode() for each in messages)
    piped = call(capfd, "simulate", "sensors", *FLAGS).out
    assert sorted(each.value.decode() for each in messages) == sorted(piped.splitlines())


def test_a_stopped_run_resumes_the_feed(capfd, tmp_path):
    url = "sim://sensors?keys=10&events=60000&fault_rate=0.002"
    out = tmp_path / "out.jsonl"
    arguments = ["run", url, "--state", tmp_path / "state", "--to", out]
    with start(*arguments, "--speed", 20_000, "--snapshot-interval", 0.2) as process:
        wait_for(lambda: out.exists() and out.stat().st_size, 180)
        process.terminate()
        assert "stopped after" in process.communicate(timeout=60)[1]
    assert call(capfd, *arguments).status == 0
    assert out.read_text() == call(capfd, "run", url).out


def test_injected_faults_are_listed_and_found(capfd, tmp_path):
    faults = ["spike:pump-0001@2026-01-01T11:00+01:00", "silent:pump-0002@700/60"]
    flags = [f"--inject={fault}" for fault in faults]
    listing = tmp_path / "faults.csv"
    call(capfd, "simulate", "sensors", *FLAGS, "--fault-rate=0", *flags, "--faults", listing)
    assert list(csv.reader(listing.read_text().splitlines()))[1:] == [
        ["pump-0001", "spike", "2026-01-01T10:00:15Z", "2026-01-01T10:00:15Z"],
        ["pump-0002", "silent", "2026-01-01T11:40:30Z", "2026-01-01T12:39:30Z"],
    ]
    url = f"sim://sensors?{QUERY}&fault_rate=0&inject={faults[0]}&inject={faults[1]}"
    incidents = call(capfd, "run", url).records
    assert ("pump-0001", "2026-01-01T10:00:15Z") in {(i["key"], i["opened"]) for i in incidents}
    assert ("pump-0002", "silent") in {(i["key"], i["kind"]) for i in incidents}


def test_a_set_rate_is_kept_and_a_stall_brings_no_flood(monkeypatch):
    class Clock:
        now = 0.0

        def wait(self, seconds):
            self.now += seconds

    clock, sent = Clock(), []
    monkeypatch.setattr(simulating, "time", type("time", (), {"monotonic": lambda: clock.now}))
    for _ in simulating.paced([range(10)] * 100, 100, clock):
        sent.append(clock.now)
        clock.now += 60 * (len(sent) == 50)
    assert sent[:50] == pytest.approx([0.1 * n for n in range(50)])
    assert sent[-1] - sent[50] == pytest.approx(3.9, abs=0.11)


@pytest.mark.parametrize("ending", ["signal", "closed pipe"])
def test_an_endless_feed_ends_cleanly(ending):
    with start("simulate", "sensors", "--rate", 200, "--start", "now") as process:
        assert json.loads(process.stdout.readline())["sensor_id"] == "pump-0000"
        if ending == "signal":
            process.send_signal(signal.SIGINT)
            assert all(json.loads(line) for line in process.stdout)
        process.stdout.close()
        assert process.wait(60) == 0 and "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "pumps"], "unknown scenario 'pumps'"),
        (["simulate", "blobs", "--events", "lots"], "at `events`"),
        (["simulate", "blobs", "--rate", "0"], "--rate must be at least"),
        (["simulate", "blobs", "--start", "soon"], "at `start`"),
        (["simulate", "blobs", "--to", "s3://bucket"], "--to takes a file"),
        (["simulate", "blobs", "--faults", "-"], "an output each"),
        (["simulate", "blobs", "--to", "kept.csv", "--keys", "0"], "at `keys`"),
        (["simulate", "blobs", "--to", "kept.csv", "--faults", "./kept.csv"], "would overwrite"),
        (["run", "sim://sensors?event=5"], "no parameter 'event'"),
        (["run", "sim://sensors?chunk=5"], "no parameter 'chunk'"),
        (["run", "sim://sensors?start=1900-01-01"], "between 1970 and 2200"),
        (["demo", "pumps"], "unknown scenario 'pumps'"),
    ],
)
def test_mistakes_get_one_line(capfd, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.csv").write_text("kept")
    assert message in call(capfd, *arguments).error
    assert (tmp_path / "kept.csv").read_text() == "kept"


CLOSING = re.compile(
    r"(\d+) faults: (\d+) caught, (\d+) missed.*?(\d+) incidents: (\d+) real, (\d+) f", re.S
)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_demo_tallies_with_no_terminal_and_its_ports_taken(capfd, monkeypatch, scenario):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(demo, "METRICS_PORT", port)
        monkeypatch.setattr(demo, "PAGE_PORT", port)
        status, out, err = call(capfd, "demo", scenario, "--seconds", 0)
        assert "can't listen" in call(capfd, "demo", "--listen", port).error
    assert status == 0 and "\x1b" not in out + err
    assert "metrics at" in err and "live view at" in err and f":{port}" not in err
    faults, caught, missed, incidents, real, false = map(int, CLOSING.search(out).groups())
    assert faults == caught + missed > 40 and incidents == real + false
    assert real >= caught > 10
    assert len(re.findall(r"^\d\d-\d\d \d\d:\d\d ", out, re.M)) == incidents


def test_the_demo_runs_without_plotly(capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    status, out, err = call(capfd, "demo", "blobs", "--seconds", 0, "--listen", 0)
    assert status == 0 and "needs plotly" in err and CLOSING.search(out)


def test_the_demo_on_a_terminal_serves_metrics_and_tallies_when_interrupted():
    screen, terminal = pty.openpty()
    addresses = ["--listen", 0, "--ui-listen", 0, "--seconds", 300]
    environment = os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}
    with start("demo", *addresses, stdout=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        try:
            metrics = process.stderr.readline().split()[-1]
            while b"60 ready" not in shown:
                shown += os.read(screen, 65_536)
            with urllib.request.urlopen(metrics) as response:
                assert re.search(rb"stream_detector_events_total [1-9]", response.read())
        finally:
            process.send_signal(signal.SIGINT)
            with suppress(OSError):  # Linux reports the terminal's end as an error
                while text := os.read(screen, 65_536):
                    shown += text
            os.close(screen)
        assert process.wait(60) == 0
    assert b"Stream Detector: sensors" in shown and CLOSING.search(shown.decode())
