"""Keys that freeze, fall silent, are evicted or are corrected by an operator."""

import numpy as np
import pytest

from stream_detector import Detector
from tests.support.streams import closed, every, fleet, opened

HOUR = np.timedelta64(1, "h")


def test_stuck_and_silent_are_judged_by_each_keys_own_habit(random):
    keys, times = fleet(4, 1500)
    values = random.normal(50, 1, len(keys))
    late = np.arange(len(keys)) >= 4000
    values[late & (keys == "s0")] = 51.7
    values[keys == "s2"] = 7.0
    sent = ~(late & (keys == "s1"))
    detector = Detector()
    result = detector.process(values[sent], keys[sent], times[sent])
    found = sorted((i.key, i.kind) for i in opened(result) if i.row >= 4000)
    assert found == [("s0", "stuck"), ("s1", "silent")]
    assert detector.stats().keys == {"warming": 0, "ready": 2, "stuck": 1, "silent": 1}
    assert {incident.key for incident in detector.open_incidents()} == {"s0", "s1"}

    back = detector.process([50.2, 49.9], ["s0", "s1"], every(1, 2, times[-1]))
    assert [(i.key, i.outcome) for i in closed(back)] == [("s0", "recovered"), ("s1", "recovered")]
    assert detector.stats().keys["ready"] == 4


def test_a_coarse_sensor_that_often_repeats_itself_is_not_stuck(random):
    result = Detector().process(random.normal(20, 0.5, 20_000).round())
    assert "stuck" not in {incident.kind for incident in result.incidents}


def silent(result):
    return [incident.key for incident in opened(result) if incident.kind == "silent"]


def test_a_stop_of_the_whole_feed_turns_no_key_silent(random):
    keys, times = fleet(50, 200)
    times[5000:] += 48 * HOUR
    assert not silent(Detector().process(random.normal(size=len(keys)), keys, times))


@pytest.mark.parametrize("wrong", [np.timedelta64(3650, "D"), np.timedelta64(-3650, "D")])
def test_one_wild_timestamp_neither_causes_nor_hides_silence(random, wrong):
    keys, times = fleet(50, 200)
    times[3000] += wrong
    times[3500] = np.datetime64("NaT")
    sent = (keys != "s7") | (np.arange(len(keys)) < 6000)
    assert silent(Detector().process(random.normal(size=sent.sum()), keys[sent], times[sent])) == [
        "s7"
    ]


def test_a_file_sorted_by_key_turns_no_key_silent(random):
    keys, times = fleet(5, 400)
    order = np.argsort(keys, kind="stable")
    assert not silent(Detector().process(random.normal(size=2000), keys[order], times[order]))


def test_keys_that_report_at_random_are_not_taken_for_silent(random):
    keys = random.integers(200, size=100_000)
    assert not silent(Detector().process(random.normal(size=len(keys)), keys, every(1, len(keys))))


def test_a_flood_of_one_off_keys_evicts_its_own_kind():
    random = np.random.default_rng(0)
    detector = Detector(max_keys=10_000)
    detector.process(random.normal(size=5000), np.tile(np.arange(1000), 5))
    for first in range(0, 1_000_000, 10_000):
        keys = random.permutation(np.append(np.arange(1000), 1000 + first + np.arange(10_000)))
        result = detector.process(random.normal(size=len(keys)), keys)
    assert sum(detector.stats().keys.values()) == len(detector.keys()) == 10_000
    assert detector.stats().evictions == 1_001_000 - 10_000
    assert result.evictions == 10_000
    assert min(detector.describe(key)["events"] for key in range(1000)) == 105


def test_an_evicted_key_closes_its_incident_under_its_own_name(random):
    detector = Detector(max_keys=1)
    values = np.append(random.normal(size=300), [50, 0])
    result = detector.process(values, ["old"] * 301 + ["new"])
    assert [(i.key, i.outcome) for i in result.incidents[-2:]] == [
        ("old", None),
        ("old", "evicted"),
    ]
    assert detector.keys() == ["new"]
    assert "old" not in detector
    assert detector.stats().open_incidents == 0


def test_an_incident_expires_when_its_key_sends_no_more(random):
    keys, times = fleet(2, 1000)
    values = random.normal(size=len(keys))
    values[1000] = 50
    sent = (keys == "s1") | (np.arange(len(keys)) <= 1000)
    result = Detector(silent=False).process(values[sent], keys[sent], times[sent])
    assert [i.outcome for i in closed(result) if i.key == "s0"][-1] == "expired"


def shifted(random):
    detector = Detector()
    detector.process(np.append(random.normal(10, 0.1, 2000), random.normal(14, 0.1, 30)))
    assert detector.stats().open_incidents == 1
    return detector


def test_accept_takes_the_new_level_at_once(random):
    detector = shifted(random)
    assert [incident.outcome for incident in detector.accept()] == ["accepted"]
    result = detector.process(np.append(random.normal(14, 0.1, 30), 16))
    assert not result.warming.any()
    assert np.flatnonzero(result.alert).tolist() == [30]


def test_reset_starts_a_key_afresh(random):
    detector = shifted(random)
    assert [incident.outcome for incident in detector.reset()] == ["reset"]
    assert detector.reset("unknown") == []
    values = random.normal(14, 0.1, 300)
    assert np.array_equal(detector.process(values).score, Detector().process(values).score)


def test_a_seed_keeps_its_keys_dormant_until_they_appear(random):
    keys, times = fleet(3, 300)
    learnt = Detector()
    learnt.process(random.normal(size=len(keys)), keys, times)
    seed = learnt.as_seed()
    assert sum(seed.stats().keys.values()) == 0
    result = seed.process(random.normal(size=300), ["s1"] * 300, every(60, 300, times[-1] + HOUR))
    assert not result.warming.any()
    assert not silent(result)
    assert seed.stats().keys["ready"] == 1


def test_a_key_that_is_off_every_night_soon_stops_paging(random):
    keys, times = fleet(2, 10 * 144, 600)
    hours = times.astype("datetime64[h]").astype(int) % 24
    on = (keys == "s0") | ((hours >= 8) & (hours < 18))
    result = Detector().process(random.normal(size=on.sum()), keys[on], times[on])
    assert [(one.key, one.kind) for one in opened(result)] == [("s1", "silent")] * 2


def test_outages_at_other_hours_page_each_time(random):
    keys, times = fleet(2, 10_000)
    rows = np.arange(len(keys)) // 2
    on = (keys == "s0") | (rows % 2000 < 1500) | (rows % 2000 > 1800)
    result = Detector().process(random.normal(size=on.sum()), keys[on], times[on])
    assert sum(one.kind == "silent" for one in opened(result)) == 5


def test_short_outages_that_happen_to_be_alike_page_each_time(random):
    keys, times = fleet(2, 4 * 1440)
    minutes = np.arange(len(keys)) // 2 % 1440
    on = (keys == "s0") | (minutes < 600) | (minutes > 800)
    result = Detector().process(random.normal(size=on.sum()), keys[on], times[on])
    assert sum(one.kind == "silent" for one in opened(result)) == 4
