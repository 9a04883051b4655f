"""Reasons in words, where they could mislead."""

import numpy as np
import pytest

import simulator
from stream_detector import Detector
from tests.support.streams import every, opened


def test_a_stuck_feature_that_is_missing_shows_the_value_it_froze_on(random):
    values = random.normal(size=(300, 2))
    values[250:, 0], values[280, 0] = 1.5, np.nan
    assert str(Detector().process(values).reasons[280]) == "stuck: x0 stays at 1.5"


def test_a_large_value_is_told_from_its_narrow_band(random):
    values = np.append(random.normal(1e6, 0.01, 299), 1e6 + 0.2)
    _, _, actual, _, low, _, high = str(Detector().process(values).reasons[299]).rstrip(")").split()
    assert float(low) < 1e6 < float(high) < float(actual)


@pytest.mark.parametrize(("value", "direction"), [(-3, "up"), (0, "both")])
def test_an_ordinary_event_right_after_a_spike_is_not_flagged(random, value, direction):
    values, times = np.append(random.normal(size=1000), [60, value]), every(60, 1002)
    times[-1] = times[-2] + np.timedelta64(5, "s")
    result = Detector(direction={"x0": direction}).process(values, None, times)
    assert result.anomaly[1000:].tolist() == [True, False]


def test_an_incident_is_of_the_kind_that_its_reason_names():
    feed = next(simulator.feed("transactions", 30_000, chunk=30_000, keys=100, fault_rate=0.005))
    result = Detector().process(feed.values, feed.keys, feed.times, categories=feed.categories)
    kinds = [(one.kind, one.reason.view) for one in opened(result) if one.reason]
    assert {kind for kind, _ in kinds} >= {"burst", "category", "ratio"}
    assert all(kind == view for kind, view in kinds)
