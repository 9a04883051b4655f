"""State that release 0.1.0 stored, which every later release must open. Never write it anew.

Each detector has learnt 700 events of 50 +/- 1 from `s0` and `s1`, the last of which is a spike.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from stream_detector import Detector
from tests.support import command
from tests.support.streams import closed, every

STORED = Path(__file__).parent / "1"
LEARNT = json.loads((STORED / "learnt.json").read_text())


@pytest.mark.parametrize("name", LEARNT)
def test_a_detector_opens_whole_and_goes_on(name):
    detector, learnt = Detector.load(STORED / f"{name}.state"), LEARNT[name]
    assert detector.keys() == ["s0", "s1"]
    assert detector.settings.false_alarm_rate == 0.002
    assert {part: detector.describe("s0")[part] for part in learnt["s0"]} == learnt["s0"]

    values = np.random.default_rng(0).normal(50, 0.5, (40, len(detector.features)))
    values[38, 0] = 80
    result = detector.process(values, ["s0", "s1"] * 20, every(150, 1440)[1400:])
    assert not result.warming.any()
    assert np.flatnonzero(result.anomaly).tolist() == [38]
    assert [incident.id for incident in closed(result)] == [learnt["incident"]]


def test_a_state_folder_goes_on_with_its_open_incident(capfd, tmp_path):
    folder = shutil.copytree(STORED / "folder", tmp_path / "state")
    feed = command.save(tmp_path / "more.csv", command.readings(800)[701:])
    (record,) = command.call(capfd, "run", feed, "--state", folder).records
    assert (record["key"], record["status"]) == ("pump-2", "closed")
    assert record["opened"] == "2026-03-01T00:11:40Z"
