import shutil

import pytest

from stream_detector import Detector
from tests.support.broker_runs import produce, readings, run_to_end
from tests.support.tables import HOSTILE, sensors


@pytest.fixture
def state(workbench):
    sensors(spikes=0).replace("pump-1", HOSTILE).to_parquet("feed.parquet")
    workbench.text(
        "run", "feed.parquet", "--key", "sensor", "--ignore", "truth", "--state", "state"
    )


def test_a_keys_model_is_in_the_features_own_units(workbench, state):
    (model,) = workbench.json("inspect", "state", "pump-0")["keys"]
    assert (model["status"], model["events"]) == ("ready", 3000)
    assert model["features"]["heat"] == pytest.approx({"mean": 50, "spread": 1}, abs=0.2)
    assert all(45 < heat < 55 and 2.5 < load < 3.5 for heat, load in model["centroids"])
    table = workbench.text("inspect", "state", "pump-0")
    assert all(word in table for word in ("mean", "spread", "centroid", "weight", "threshold"))


def test_the_overview_lists_keys_as_text(workbench, state):
    table = workbench.text("inspect", "state")
    assert "features: heat, load" in table
    assert "[red]\\x1b[2J" in table
    assert "\x1b" not in table
    assert "1 of 2 keys" in workbench.text("inspect", "state", "--limit", 1)


def test_a_folder_of_partitions(workbench, state):
    for partition in (2, 10):
        shutil.copytree("state", f"group/partition-{partition}")
    assert [m["partition"] for m in workbench.json("inspect", "group", "pump-0")["keys"]] == [2, 10]


def test_a_state_topic(workbench, broker):
    topic = broker.topic(configs={"retention.ms": "-1"})
    produce(broker, topic, readings(400))
    assert run_to_end(broker, topic, "-") == 0
    workbench.capsys.readouterr()
    state = broker.url(f"stream-detector.{topic}.state")
    (model,) = workbench.json("inspect", state, "pump-2", "-X", "client.id=inspector")["keys"]
    assert model["events"] == 100
    assert model["features"]["temp"]["mean"] == pytest.approx(50, abs=1)


def test_a_saved_detector_with_one_key_shows_its_model(workbench):
    detector = Detector(method="gaussian")
    detector.process(sensors()[["heat"]])
    detector.save("one.state")
    assert "the only key" in workbench.text("inspect", "one.state")


def test_mistakes(workbench, state):
    assert "no such key" in workbench.error("inspect", "state", "pump-9")
    assert "nowhere" in workbench.error("inspect", "nowhere")
    workbench.error("inspect", "feed.parquet")
