import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import typer.main

from stream_detector.cli.config import FIELDS, gather
from stream_detector.cli.main import COMMANDS, build_app
from stream_detector.cli.options import build
from stream_detector.service.options import RunOptions
from stream_detector.settings import Settings


@pytest.fixture
def told(monkeypatch, run):
    """What the wiring is told by a command line."""

    def parse(*arguments):
        seen = []
        monkeypatch.setattr("stream_detector.service.wiring.run", lambda *got: seen.extend(got))
        assert run(*arguments).status == 0
        return seen[0], build(Settings, seen[1])

    return parse


def test_every_setting_has_a_flag():
    parameters = typer.main.get_command(build_app()).commands["run"].params
    assert {each.name for each in parameters} == {*FIELDS, "config"}
    assert {*FIELDS} == {*RunOptions.__struct_fields__, *Settings.__struct_fields__}
    assert {*RunOptions.__struct_fields__} & {*Settings.__struct_fields__} == {"timezone"}


@pytest.mark.parametrize(
    ("name", "text", "toml", "expected"),
    [
        ("warmup", "20", "20", 20),
        ("false_alarm_rate", "1e-2", "0.01", 0.01),
        ("memory_time", "14d", '"14d"', "14d"),
        ("key", "site, sensor", '["site", "sensor"]', ["site", "sensor"]),
        ("key", "007", '"007"', ["007"]),
        ("emit", "all", '"all"', "all"),
        ("min_deviation", "a=1,b=2.5", "{a = 1, b = 2.5}", {"a": 1, "b": 2.5}),
        (
            "river",
            "n=3,on=true,name=x",
            '{n=3, on=true, name="x"}',
            {"n": 3, "on": True, "name": "x"},
        ),
        ("centroids", "[[1, 2], [3, 4]]", "[[1, 2], [3, 4]]", [[1, 2], [3, 4]]),
        ("kafka", "linger.ms=5", "{linger.ms = 5}", {"linger.ms": "5"}),
    ],
)
def test_flag_file_and_environment_agree(told, monkeypatch, name, text, toml, expected):
    Path("a.toml").write_text(f"{name} = {toml}", encoding="utf-8-sig")
    ways = [told(f"--{name.replace('_', '-')}", text), told("--config", "a.toml")]
    monkeypatch.setenv(f"STREAM_DETECTOR_{name.upper()}", text)
    for options, settings in [*ways, told()]:
        value = getattr(settings if hasattr(settings, name) else options, name)
        assert msgspec.json.decode(msgspec.json.encode(value)) == expected


def test_a_flag_beats_the_environment_which_beats_the_file(told, monkeypatch):
    Path("a.toml").write_text(
        'source = "x.csv"\nwarmup = 10\nmemory = 100\naccept-after = 11\nfrozen = true\n'
        "[kafka]\nacks = 1"
    )
    for name, text in {"CONFIG": "a.toml", "WARMUP": "20", "MEMORY": "200", "SEED": ""}.items():
        monkeypatch.setenv(f"STREAM_DETECTOR_{name}", text)
    monkeypatch.setenv("STREAM_DETECTOR_KAFKA_SASL_PASSWORD", "a,b=c")
    options, settings = told("--warmup", "30", "--no-frozen", "-X", "x=1,y=2")
    assert settings == Settings(warmup=30, memory=200, accept_after=11)
    assert options.source == "x.csv"
    assert options.kafka == {"acks": "1", "sasl_password": "a,b=c", "x": "1,y=2"}


@pytest.mark.parametrize(
    ("arguments", "toml", "said"),
    [
        (["--warmpu", "9"], "", "--warmup"),
        ([], "flase_alarm_rate = 0.1", "did you mean 'false_alarm_rate'"),
        ([], '[[overrides]]\nkeys = "a"\nsigma = 2', "did you mean 'sigmas'"),
        (["--emit", "anomaly"], "", "did you mean 'anomalies'"),
        (["--method", "kmean"], "", "did you mean 'kmeans'"),
        (["--direction", "temp=upp"], "", "did you mean 'up'"),
        (["--direction", "up"], "", "NAME=VALUE"),
        (["--warmup", "many"], "", "warmup"),
        (["--false-alarm-rate", "nan"], "", "false_alarm_rate"),
        (["--speed", "0"], "", "speed"),
        (["--centroids", "[[1,"], "", "TOML array"),
        ([], "warmup = ", "a.toml is not a TOML file"),
        ([], "emit = [1]", "emit"),
        ([], "key = 3", "key"),
    ],
)
def test_a_wrong_setting_is_refused_in_one_line(run, feed, arguments, toml, said):
    Path("a.toml").write_text(toml)
    outcome = run(feed, "--config", "a.toml", *arguments)
    assert said in outcome.error
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)


def test_a_misspelt_variable_is_refused(run, feed, monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR_WARMPU", "20")
    assert "STREAM_DETECTOR_WARMPU" in run(feed).error
    assert "did you mean 'warmup'" in run(feed).error


def test_the_variables_of_a_kubernetes_service_are_not_settings(monkeypatch):
    for name in ("PORT", "SERVICE_HOST", "PORT_80_TCP_ADDR", "KAFKA_SERVICE_PORT_BROKER"):
        monkeypatch.setenv(f"STREAM_DETECTOR_{name}", "tcp://10.0.0.1:80")
    assert gather({}) == {}


def test_a_secret_in_a_malformed_setting_is_not_shown(run, feed):
    assert "hunter2" not in run(feed, "-X", "sasl.password:hunter2").error


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from stream_detector.cli.main import *\n"
        "for name in (), *zip(COMMANDS): assert execute([*name, '--help']) == 0\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "numba", "pyarrow", "kafka", "rich", "river"} & set(done.stderr.split())
    assert all(f"Usage: stream-detector {name}" in done.stdout for name in COMMANDS)


def test_version(cli):
    assert cli("--version").out.startswith("stream-detector 0.")


def test_a_missing_extra_is_named(run, feed, monkeypatch):
    def needs_river(*_):
        raise ModuleNotFoundError(name="river")

    monkeypatch.setattr("stream_detector.service.wiring.run", needs_river)
    assert "pip install '.[river]'" in run(feed).error
