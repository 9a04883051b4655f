import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

from tests.support.tables import sensors


@pytest.mark.parametrize(
    ("method", "threshold", "setting", "poor"),
    [
        ("auto", "false-alarm-rate", "false_alarm_rate", 0.05),
        ("kmeans", "sigma", "sigmas", 1),
        ("kmeans", "cluster-sigma", "sigmas", 1),
        ("gaussian", "percentile", "percentile", 80),
        ("multivariate-gaussian", "epsilon", "epsilon", 0.1),
    ],
)
def test_run_reaches_the_reported_f1_with_the_written_config(
    workbench, method, threshold, setting, poor
):
    frame = sensors(spikes=30)
    frame.to_csv("feed.csv", index=False)
    start = "--method", method, "--threshold", threshold, f"--{setting.replace('_', '-')}", poor
    found = workbench.json("tune", "feed.csv", "--label", "truth", *start, "-o", "tuned.toml")
    tuning = found["threshold"]
    assert found["config"] == tomllib.loads(Path("tuned.toml").read_text())
    assert found["config"][setting] == tuning["value"]
    assert tuning["earlier"]["f1"] == max(f1 for _, f1 in tuning["trials"])
    assert tuning["later"]["f1"] > max(0.7, tuning["later_before"]["f1"])

    later = workbench.records("feed.csv", "--config", "tuned.toml", "--emit", "all")[
        tuning["split"] :
    ]
    assert f1_score(frame.truth[later.index], later.anomaly) == pytest.approx(tuning["later"]["f1"])


def test_later_labels_play_no_part_in_the_choice(workbench):
    frame, values = sensors(size=4.5, spikes=40), []
    for _ in range(2):
        frame.to_csv("feed.csv", index=False)
        found = workbench.json("tune", "feed.csv", "--label", "truth", "--split", 0.5)
        values.append(found["threshold"]["trials"])
        frame.loc[3000:, "truth"] = 1 - frame.truth[3000:]
    assert values[0] == values[1]


def test_the_split_moves_to_leave_anomalies_on_both_sides(workbench):
    frame = sensors(spikes=0)
    frame.loc[5000:5099, ["heat", "truth"]] += [10, 1]
    frame.to_csv("feed.csv", index=False)
    assert workbench.json("tune", "feed.csv", "--label", "truth")["threshold"]["split"] == 5025
    assert "--split" in workbench.error("tune", "feed.csv", "--label", "truth", "--split", 0.5)


def test_run_keeps_to_the_budget_with_the_written_config(workbench):
    frame = sensors(20_000, keys=4, spikes=0)
    frame.loc[1000::301, "heat"] += np.random.default_rng(0).uniform(4, 12, len(frame[1000::301]))
    frame.drop(columns="truth").to_csv("feed.csv", index=False)
    tuning = workbench.json("tune", "feed.csv", "--method", "gaussian", "-o", "tuned.toml")[
        "budget"
    ]
    records = workbench.records("feed.csv", "--config", "tuned.toml")
    a_day = (records.status == "opened").sum() / tuning["days"]
    assert tuning["days"] == pytest.approx(4999 / 1440)
    assert 5 >= a_day == tuning["incidents_per_day"] > 2.5
    looser = [count for rate, count in tuning["trials"] if rate > tuning["value"]]
    assert min(looser) > 5 * tuning["days"]


def test_a_file_too_short_for_the_budget_is_not_muted(workbench):
    sensors(400, spikes=1).to_csv("short.csv", index=False)
    tuning = workbench.json("tune", "short.csv", "--ignore", "truth", "--budget", 1)["budget"]
    assert not tuning["measured"]
    assert tuning["value"] == pytest.approx(1 / 2880, rel=0.02)
    assert "too short" in workbench.text("tune", "short.csv", "--ignore", "truth")


def test_the_config_keeps_the_users_settings_and_reads_a_feed_without_labels(workbench):
    frame = sensors()
    frame.to_csv("feed.csv", index=False)
    frame.drop(columns="truth").to_csv("live.csv", index=False)
    Path("mine.toml").write_text(
        'warmup = 80\noverrides = [{keys = "pump-1", sigmas = 4.0}]\n'
        "maintenance = [{start = 2026-01-02T00:00:00, end = 2026-01-02T01:00:00}]\n"
        'kafka = {sasl_password = "secret"}\n'
    )
    arguments = "tune", "feed.csv", "--label", "truth", "--budget", 20, "--config", "mine.toml"
    assert "Wrote tuned.toml" in workbench.text(*arguments, "-o", "tuned.toml")
    config = tomllib.loads(Path("tuned.toml").read_text())
    assert config["overrides"] == [{"keys": "pump-1", "sigmas": 4.0}]
    assert {"warmup", "maintenance", "false_alarm_rate", "false_incident_rate"} <= config.keys()
    assert "kafka" not in config
    assert len(workbench.records("live.csv", "--config", "tuned.toml"))
    assert "overwrite" in workbench.error(*arguments, "-o", "mine.toml")


def test_mistakes(workbench):
    frame = sensors(spikes=0)
    frame.drop(columns="time").to_csv("timeless.csv", index=False)
    assert "--time" in workbench.error("tune", "timeless.csv", "--ignore", "truth")
    assert "two anomalies" in workbench.error("tune", "timeless.csv", "--label", "truth")
    assert "--budget" in workbench.error("tune", "timeless.csv", "--budget", 0)
    frame[(frame.sensor == "pump-0") | (frame.index % 1000 < 700)].to_csv("gaps.csv", index=False)
    assert "silent)" in workbench.error("tune", "gaps.csv", "--ignore", "truth", "--budget", 1)
