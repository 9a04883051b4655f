"""What each setting changes, and changing settings on a running detector."""

from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from stream_detector import Detector
from stream_detector.errors import SettingsError, StateError
from stream_detector.settings import Settings
from tests.support.streams import START, every, fleet, opened

HOUR = np.timedelta64(1, "h")
some_methods = pytest.mark.parametrize(
    "method", ["auto", "kmeans", "gaussian", "multivariate-gaussian", "mixture", "pca"]
)


def window(start, end, **more):
    """In hours from the start of the test streams."""
    start, end = (str((START + hours * HOUR).astype("M8[s]")) for hours in (start, end))
    return {"start": start, "end": end, **more}


def mean_of(detector, key=None):
    return detector.describe(key)["features"]["x0"]["mean"]


def alerts_from(result, first):
    return (np.flatnonzero(result.alert[first:]) + first).tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"warmpu": 10}, "did you mean 'warmup'"),
        ({"method": "kmean"}, "did you mean 'kmeans'"),
        ({"timezone": "Europe/Berln"}, "did you mean 'Europe/Berlin'"),
        ({"false_alarm_rate": 2}, "false_alarm_rate"),
        ({"false_alarm_rate": float("nan")}, "false_alarm_rate"),
        ({"memory_time": "a while"}, "memory_time"),
        ({"p": 0.5}, "`p`"),
        ({"direction": {"x0": "sideways"}}, "direction"),
        ({"overrides": [{"keys": "*", "warmup": 9}]}, "warmup"),
        ({"overrides": [{"keys": "*"}] * 51}, "limited to 50"),
        ({"maintenance": [window(2, 1)]}, "ends before"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(settings, message):
    with pytest.raises(SettingsError, match=message):
        Detector(**settings)


@pytest.mark.parametrize("settings", [{"direction": {"tmp": "up"}}, {"min_deviation": {"tmp": 1}}])
def test_a_setting_for_an_unknown_feature_is_refused(settings):
    with pytest.raises(SettingsError, match="did you mean 'temp'"):
        Detector(**settings).process_one({"temp": 20})


@pytest.mark.parametrize(
    ("settings", "name", "loose", "strict"),
    [
        ({}, "false_alarm_rate", 0.1, 1e-6),
        ({"method": "kmeans", "threshold": "sigma"}, "sigmas", 1, 9),
        ({"method": "gaussian", "threshold": "epsilon"}, "epsilon", 0.05, 1e-12),
    ],
)
def test_the_first_matching_override_sets_a_keys_threshold(random, settings, name, loose, strict):
    values, keys = random.normal(size=3000), np.tile(["pump-1", "pump-2", "fan"], 1000)
    overrides = [{"keys": "pump-1", name: strict}, {"keys": "pump-*", name: loose}]
    flags = Detector(**settings, overrides=overrides).process(values, keys).anomaly
    assert flags[keys == "pump-2"].sum() > 20
    for key, own in (("pump-1", {name: strict}), ("pump-2", {name: loose}), ("fan", {})):
        alike = Detector(**settings, **own).process(values, keys).anomaly
        assert np.array_equal(flags[keys == key], alike[keys == key])


def test_an_override_can_keep_a_key_from_paging(random):
    values = np.append(random.normal(size=2000), [12, 12])
    detector = Detector(overrides=[{"keys": "lab-*", "false_incident_rate": 1e-100}])
    result = detector.process(values, ["lab-1", "line-1"] * 1001)
    assert result.anomaly[-2:].all()
    assert result.alert[-2:].tolist() == [False, True]


@some_methods
@pytest.mark.parametrize("alert", [False, True])
@pytest.mark.parametrize("learn", [False, True])
def test_a_windows_two_switches_are_independent(random, method, alert, learn):
    values, times = random.normal(size=1260), every(60, 1260)
    values[1230] = 40
    detector = Detector(method=method, maintenance=[window(20, 21, alert=alert, learn=learn)])
    detector.process(values[:1200], times=times[:1200])
    before = mean_of(detector)
    result = detector.process(values[1200:], times=times[1200:])
    assert result.anomaly[30]
    assert result.alert[30] == alert
    assert (mean_of(detector) != before) == learn


def test_a_window_holds_from_its_start_until_before_its_end_for_its_keys(random):
    keys = ["first", "last", "before", "after", "other"]
    detector = Detector(maintenance=[window(20, 21, keys="[flba]*")], silent=False)
    detector.process(random.normal(size=5000), keys * 1000, np.repeat(every(60, 1000), 5))
    times = START + np.array([1200, 1259, 1199, 1260, 1230], "m8[m]")
    assert detector.process([40] * 5, keys, times).alert.tolist() == [False] * 2 + [True] * 3


def test_a_repeating_window_keeps_its_local_hour_across_daylight_saving(random):
    quiet = {"start": "2026-03-27T12:00:00", "end": "2026-03-27T13:00:00", "every": "1d"}
    detector = Detector(timezone="Europe/Berlin", maintenance=[quiet], silent=False)
    detector.process(random.normal(size=5000), np.tile(np.arange(5), 1000))
    times = ["03-26T11:30", "03-28T11:30", "03-28T10:30", "03-30T10:30", "03-30T11:30"]
    result = detector.process([40] * 5, range(5), np.array([f"2026-{t}" for t in times], "M8[s]"))
    assert result.alert.tolist() == [True, False, True, False, True]


def test_a_window_with_a_zone_and_an_event_without_a_time(random):
    quiet = {"start": "2026-03-02T12:00:00+05:00", "end": "2026-03-02T13:00:00+05:00"}
    detector = Detector(timezone="America/Lima", maintenance=[quiet])
    detector.process(random.normal(size=2000), ["a", "b"] * 1000)
    assert not detector.process_one({"x0": 40}, "a", datetime(2026, 3, 2, 7, 30, tzinfo=UTC)).alert
    assert detector.process_one({"x0": 40}, "b").alert


def test_a_fault_that_outlasts_its_window_alerts_when_it_ends(random):
    values = random.normal(size=1300)
    values[1230:] += 40
    result = Detector(maintenance=[window(20, 21)]).process(values, times=every(60, 1300))
    assert alerts_from(result, 1200) == [1260]


@pytest.mark.parametrize("returns", [True, False])
def test_a_key_may_be_silent_during_its_window_only(random, returns):
    keys, times = fleet(3, 600)
    away = (times >= START + 5 * HOUR) & ((times < START + 7 * HOUR) | (not returns))
    sent = ~(away & (keys == "s1"))
    detector = Detector(maintenance=[window(5, 7, keys="s1")])
    result = detector.process(random.normal(size=sent.sum()), keys[sent], times[sent])
    hours = [incident.time.hour for incident in opened(result) if incident.kind == "silent"]
    assert hours == ([] if returns else [7])


def test_stuck_and_silent_can_be_switched_off(random):
    keys, times = fleet(3, 600)
    values, late = random.normal(size=1800), np.arange(1800) > 1500
    values[late & (keys == "s0")] = 0.3
    sent = ~(late & (keys == "s1"))
    for switch, left in (("stuck", "silent"), ("silent", "stuck")):
        result = Detector(**{switch: False}).process(values[sent], keys[sent], times[sent])
        assert {incident.kind for incident in opened(result)} & {switch, left} == {left}


RULES = [
    {},
    {"method": "kmeans"},
    {"method": "kmeans", "threshold": "sigma"},
    {"method": "gaussian", "threshold": "epsilon"},
    {"method": "multivariate-gaussian"},
    {"method": "mixture"},
    {"method": "pca"},
    {"method": "density"},
]


@pytest.mark.parametrize("settings", RULES, ids=str)
@pytest.mark.parametrize("size", [20, 1000])
def test_direction_mutes_the_other_side(settings, size):
    detector = Detector(**settings, direction={"*": "up", "x1": "down", "x2": "both"})
    detector.process(np.random.default_rng(0).normal(size=(1500, 3)))
    assert detector.score(size * np.eye(3)).anomaly.tolist() == [True, False, True]
    assert detector.score(-size * np.eye(3)).anomaly.tolist() == [False, True, True]
    both = detector.score([[-2 * size, -size, 0]])
    assert both.reasons[0].features[0].feature == "x1"


@pytest.mark.parametrize("settings", RULES, ids=str)
def test_a_deviation_below_the_minimum_is_muted(settings):
    detector = Detector(**settings, min_deviation={"x0": 5})
    detector.process(np.random.default_rng(0).normal(0, 0.1, (1500, 2)))
    assert detector.score([[3, 0], [7, 0], [0, 3]]).anomaly.tolist() == [False, True, True]


@some_methods
def test_a_frozen_key_learns_nothing_and_accepts_nothing(random, method):
    detector = Detector(method=method, accept_after=50)
    detector.process(random.normal(size=1000))
    detector.reconfigure(msgspec.structs.replace(detector.settings, frozen=True))
    before = detector.describe()
    result = detector.process(np.append(random.normal(size=500), random.normal(30, 1, 3000)))
    assert result.anomaly[500:].all()
    assert detector.describe() == before | {"events": 4500}


def test_a_new_key_warms_up_although_learning_is_frozen(random):
    result = Detector(frozen=True, warmup=200).process(np.append(random.normal(size=300), 30))
    assert result.warming.sum() == 200
    assert result.anomaly[300]


@pytest.mark.parametrize(
    ("settings", "seconds", "left"),
    [
        ({"memory": 1000}, 60, np.exp(-1)),
        ({"memory": 500}, 60, np.exp(-2)),
        ({"memory_time": "1000m"}, 60, np.exp(-1)),
        ({"memory_time": "1000m"}, 120, np.exp(-2)),
    ],
)
def test_old_events_fade_by_count_or_by_time(random, settings, seconds, left):
    values = np.append(random.uniform(-1, 1, 8000), random.uniform(0, 1, 1000))
    detector = Detector(method="gaussian", **settings)
    detector.process(values, times=every(seconds, 9000))
    assert mean_of(detector) == pytest.approx(0.5 * (1 - left), abs=0.03)


def test_a_key_keeps_some_of_its_model_however_long_it_is_away(random):
    detector = Detector(memory_time="1h")
    detector.process(random.normal(size=500), times=every(60, 500))
    later = every(60, 30, START + 9000 * HOUR)
    result = detector.process(np.append(random.normal(size=29), 40), times=later)
    assert np.isfinite(result.score).all()
    assert result.anomaly[-1]
    assert result.anomaly.sum() <= 3


def test_the_daily_profile_follows_the_zones_clock(random):
    times = every(300, 31 * 288)  # Berlin's clocks go forward on day 27
    summer = times >= np.datetime64("2026-03-29T01:00")
    hours = (np.arange(len(times)) / 12 + 1 + summer) % 24
    values = np.where((hours >= 8) & (hours < 18), 80, 20) + random.normal(size=len(times))
    local = Detector(timezone="Europe/Berlin").process(values, times=times)
    assert (
        local.anomaly[summer].sum()
        <= 5
        < Detector().process(values, times=times).anomaly[summer].sum()
    )


def test_day_of_week_finds_a_working_day_on_a_sunday(random):
    days, hours = np.divmod(np.arange(42 * 144) / 6, 24)
    working = (hours >= 8) & (hours < 18) & ((days % 7 < 5) | (days == 41))
    values, times = np.where(working, 80, 20) + random.normal(size=len(days)), every(600, len(days))
    weekly = Detector(day_of_week=True).process(values, times=times)
    assert weekly.alert[days == 41].any()
    assert not weekly.alert[(days >= 28) & (days < 41)].any()
    assert not Detector().process(values, times=times).alert[days == 41].any()


@some_methods
def test_a_new_threshold_keeps_what_was_learnt(random, method, tmp_path):
    values, old, loose = random.normal(size=(1500, 2)), Detector(method=method), 0.05
    old.process(values[:1000])
    old.save(tmp_path / "state")
    loaded = Detector.load(tmp_path / "state", false_alarm_rate=loose)
    old.reconfigure(loaded.settings)
    expected = Detector(method=method, false_alarm_rate=loose).process(values).anomaly[1000:]
    assert expected.sum() > 5
    assert np.array_equal(old.process(values[1000:]).anomaly, expected)
    assert np.array_equal(loaded.process(values[1000:]).anomaly, expected)


def test_new_windows_apply_to_a_key_that_is_already_away(random):
    keys, times = fleet(3, 420)
    values, detector = random.normal(size=len(keys)), Detector()
    detector.process(values[:900], keys[:900], times[:900])
    detector = Detector.from_bytes(detector.to_bytes(), maintenance=[window(5, 8, keys="s1")])
    sent = (np.arange(len(keys)) >= 900) & (keys != "s1")
    result = detector.process(values[sent], keys[sent], times[sent])
    assert "silent" not in {incident.kind for incident in result.incidents}


def test_new_river_arguments_apply_to_the_models_made_from_then_on(random):
    detector = Detector(method="river:HalfSpaceTrees")
    detector.process([[0.0]], ["old"])
    detector = Detector.from_bytes(detector.to_bytes(), river={"window_size": 40})
    assert not detector.process(random.normal(size=150), ["new"] * 150).warming[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "pca"}, "method=auto"),
        ({"clusters": 3}, "clusters"),
        ({"day_of_week": True}, "day_of_week"),
        ({"warmup": 10}, "warmup"),
        ({"max_keys": 2}, "holds 3 keys"),
    ],
)
def test_a_setting_that_shapes_the_state_cannot_change(changes, message):
    detector = Detector()
    detector.process([1.0, 2.0, 3.0], ["a", "b", "c"])
    before = detector.to_bytes()
    with pytest.raises(StateError, match=message):
        detector.reconfigure(Detector(**changes).settings)
    assert detector.to_bytes() == before


def test_the_cap_on_keys_can_be_raised_and_lowered():
    detector = Detector(max_keys=3)
    detector.process(np.zeros(5), range(5))
    for cap, first in ((40, 5), (30, 25)):
        detector.reconfigure(Detector(max_keys=cap).settings)
        detector.process(np.zeros(20), range(first, first + 20))
    assert (len(detector.keys()), detector.stats().evictions) == (30, 15)


@pytest.fixture
def pump(random):
    detector = Detector()
    detector.process(random.normal([20, 900], [1, 30], (500, 2)), features=["temp", "rpm"])
    return detector


def test_features_in_another_order_are_mapped_by_name(pump):
    twin = Detector.from_bytes(pump.to_bytes())
    straight = pump.process([[45, 910]], features=["temp", "rpm"], bands=True)
    swapped = twin.process([[910, 45]], features=["rpm", "temp"], bands=True)
    assert swapped.reasons[0] == straight.reasons[0]
    assert swapped.reasons[0].features[0].feature == "temp"
    assert np.array_equal(swapped.expected[:, ::-1], straight.expected)
    assert twin.to_bytes() == pump.to_bytes()
    assert pump.score_one({"rpm": 910, "temp": 45}).reason.features[0].actual == 45


def test_other_features_are_refused_with_the_difference_named(pump):
    before = pump.to_bytes()
    with pytest.raises(StateError, match="lacking rpm; new load"):
        pump.process([[20, 1]], features=["temp", "load"])
    with pytest.raises(StateError, match="3 columns"):
        pump.process([[20, 900, 1]])
    assert pump.to_bytes() == before


@pytest.mark.parametrize("coordinate", [np.nan, np.inf, 1e200])
def test_a_centroid_that_no_value_could_reach_is_refused(coordinate):
    with pytest.raises(SettingsError, match="centroids"):
        Detector(centroids=[[0, coordinate]])


def test_reconfigure_checks_and_converts_settings_as_the_constructor_does(random):
    detector, values = Detector(method="kmeans", clusters=2), random.normal(100, 1, (32, 1))
    detector.process(values)
    with pytest.raises(SettingsError, match="memory"):
        detector.reconfigure(Settings(method="kmeans", clusters=2, memory=0))
    detector.reconfigure(Settings(method="kmeans", centroids=[[100], [200]]))
    detector.process(values, ["new"] * 32)
    assert detector.describe("new")["centroids"] == [[100], [200]]
