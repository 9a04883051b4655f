from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from simulator import feed

CHANNELS = ["temperature", "pressure", "flow", "current", "speed", "vibration"]
START = datetime(2026, 1, 1, tzinfo=UTC)


def fleet(events, **parameters):
    chunks = list(feed("sensors", events, **parameters))
    frame = pd.concat(chunk.table().to_pandas() for chunk in chunks)
    pumps = {key: rows.set_index("time") for key, rows in frame.groupby("sensor_id")}
    return pumps, [fault for chunk in chunks for fault in chunk.faults]


@pytest.fixture(scope="module")
def twins():
    """The same pumps with and without their faults."""
    faulty, faults = fleet(150_000, keys=40, fault_rate=0.002)
    healthy, _ = fleet(170_000, keys=40, fault_rate=0)
    return faulty, healthy, [f for f in faults if f.end < faulty[f.key].index[-1]]


def surprise(history, readings):
    """How far each channel lies from what the other five predict, in the history's spreads."""
    precision = np.linalg.inv(history[CHANNELS].cov())
    centred = (readings[CHANNELS] - history[CHANNELS].mean()).to_numpy()
    return np.abs(centred @ precision / np.sqrt(np.diag(precision)))


def test_healthy_pumps_are_correlated_and_follow_the_day(twins):
    for pump in twins[1].values():
        assert pump[CHANNELS].corr().min(axis=None) > 0.55
    temperature = pd.concat(twins[1].values()).temperature
    by_hour = temperature.groupby(temperature.index.hour).mean()
    assert by_hour[14] > by_hour[2] + 3


def test_faults_are_of_every_kind_and_spare_the_start(twins):
    kinds = Counter(fault.kind for fault in twins[2])
    assert len(kinds) == 5 and min(kinds.values()) > 30
    assert min(fault.start for fault in twins[2]) >= START + timedelta(minutes=400)


def test_only_labelled_readings_differ_from_the_healthy_twin(twins):
    faulty, healthy, _ = twins
    for key, pump in faulty.items():
        changed = (pump[CHANNELS] != healthy[key].loc[pump.index, CHANNELS]).any(axis=1)
        assert not changed[pump.label == 0].any()
        assert changed[pump.label == 1].mean() > 0.95


def test_each_fault_is_plain_in_the_history_but_not_absurd(twins):
    faulty, healthy, faults = twins
    sizes = []
    for fault in faults:
        history, during = healthy[fault.key], faulty[fault.key][fault.start : fault.end]
        if fault.kind == "silent":
            assert during.empty and len(history[fault.start : fault.end]) >= 30
        elif fault.kind == "stuck":
            assert len(during) >= 30 and during[CHANNELS].nunique().min() == 1
        else:
            sizes.append(surprise(history, during)[:10].mean(axis=0).max())
        if fault.kind == "broken_correlation":
            low, high = history[CHANNELS].min(), history[CHANNELS].max()
            margin = 0.1 * (high - low)
            assert (during[CHANNELS].min() > low - margin).all()
            assert (during[CHANNELS].max() < high + margin).all()
    assert min(sizes) > 2 and max(sizes) < 60
    assert 2 < np.quantile(sizes, 0.1) < 5 < np.median(sizes) < 12


@pytest.mark.parametrize("moment", ["120", "2026-01-01T02:00:00Z", "2026-01-01T03:00+01:00"])
def test_a_fault_strikes_the_named_sensor_at_the_named_moment(moment):
    request = f"level_shift:pump-0003@{moment}/20"
    pumps, (fault,) = fleet(1000, keys=5, fault_rate=0, inject=[request])
    assert (fault.key, fault.kind) == ("pump-0003", "level_shift")
    assert np.flatnonzero(pumps["pump-0003"].label).tolist() == list(range(120, 140))
    assert sum(pump.label.sum() for pump in pumps.values()) == 20


def test_a_thousand_sensors_fail_at_once():
    pumps, faults = fleet(40_000, keys=1000, fault_rate=0, inject=["spike:*@33"])
    assert len({fault.key for fault in faults}) == 1000
    assert all(np.flatnonzero(pump.label).tolist() == [33] for pump in pumps.values())


def test_a_feed_goes_on_after_the_whole_fleet_was_silent():
    chunks = list(feed("sensors", 3000, keys=1000, fault_rate=0, inject=["silent:*@2/100"]))
    assert [len(chunk) for chunk in chunks] == [2000, 1000]
    assert len(chunks[1].faults) == 1000
    assert chunks[1].times[0] == np.datetime64("2026-01-01T01:42")
