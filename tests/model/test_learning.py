"""What is flagged, what opens an incident and what is learnt, under default settings."""

import numpy as np
import pytest

from stream_detector import Detector
from tests.support.streams import (
    autoregressive,
    blobs,
    closed,
    every,
    far_outliers,
    fleet,
    opened,
)

CLEAN = {
    "gaussian": lambda random, n: random.normal(size=n),
    "gaussian, 12 features": lambda random, n: random.normal(size=(n, 12)),
    "log-normal": lambda random, n: random.lognormal(size=n),
    "student": lambda random, n: random.standard_t(3, n),
    "poisson 0.5": lambda random, n: random.poisson(0.5, n),
    "poisson 3": lambda random, n: random.poisson(3, n),
    "poisson 20": lambda random, n: random.poisson(20, n),
    "mostly zero": lambda random, n: random.poisson(0.02, n),
    "nearly always zero": lambda random, n: random.poisson(0.003, n),
    "showers": lambda random, n: random.exponential(size=n) * (autoregressive(random, n, 0.9) > 3),
    "coarse": lambda random, n: (20 + 0.13 * autoregressive(random, n, 0.9)).round(),
    "autoregressive": lambda random, n: autoregressive(random, n, 0.9),
    "blobs": blobs,
    "trend": lambda random, n: 0.01 * np.arange(n) + random.normal(size=n),
    "counter": lambda random, n: random.poisson(20, n).cumsum(),
    "modes": lambda random, n: 30 * (np.arange(n) // 70 % 3) + random.normal(size=n),
}


@pytest.mark.parametrize("times", [None, every(60, 100_000)], ids=["untimed", "timed"])
@pytest.mark.parametrize("name", CLEAN)
def test_clean_streams_stay_within_the_false_alarm_rate(random, name, times):
    result = Detector().process(CLEAN[name](random, 100_000), times=times)
    assert result.anomaly[2000:].mean() <= 0.002
    assert result.alert[2000:].sum() <= (2 if name.startswith("gaussian") else 10)


@pytest.mark.parametrize("features", [1, 8])
@pytest.mark.parametrize("seconds", [60, 600])
def test_a_clean_fleet_keeps_to_the_incident_rate_in_its_first_days(random, features, seconds):
    keys, times = fleet(200, 2000, seconds)
    result = Detector().process(random.normal(size=(len(keys), features)), keys, times)
    assert result.alert.mean() <= 2 * Detector().settings.false_incident_rate


@pytest.mark.parametrize("name", ["gaussian", "student", "log-normal", "autoregressive"])
@pytest.mark.parametrize("rate", [0.05, 0.01])
def test_the_false_alarm_rate_is_about_what_it_says(random, name, rate):
    result = Detector(false_alarm_rate=rate).process(CLEAN[name](random, 30_000))
    assert rate / 5 < result.anomaly[2000:].mean() < rate * 2


@pytest.mark.parametrize("method", ["auto", "kmeans", "minibatch-kmeans"])
@pytest.mark.parametrize("clumped", [False, True])
def test_outliers_from_the_first_event_on_stay_outliers(random, method, clumped):
    values, outlier = blobs(random, 10_000), random.random(10_000) < 0.02
    outlier[0] = True
    count = outlier.sum()
    values[outlier] = random.normal(35, 1, (count, 2)) if clumped else far_outliers(random, count)
    flagged = Detector(method=method).process(values).anomaly[1000:]
    assert flagged[outlier[1000:]].mean() >= 0.95
    assert flagged[~outlier[1000:]].mean() <= 0.003


@pytest.mark.parametrize("times", [None, every(300, 2000)], ids=["untimed", "timed"])
def test_a_huge_glitch_does_not_hide_a_later_spike(random, times):
    values = random.normal(50, 1, 2000)
    values[1000], values[1600] = 1e6, 65
    result = Detector().process(values, times=times)
    assert (np.flatnonzero(result.alert[1000:1601]) + 1000).tolist() == [1000, 1600]
    assert result.anomaly[1001:1600].sum() <= 5
    assert result.score[1000] > result.score[1600]


@pytest.mark.parametrize(("history", "spike"), [(100, 15), (500, 10), (1000, 8)])
def test_a_spike_far_past_all_before_it_alerts_early_in_a_keys_life(random, history, spike):
    assert Detector().process(np.append(random.normal(size=history), spike)).alert[-1]


def test_a_spike_that_recurs_now_and_then_alerts_each_time(random):
    values = random.normal(50, 1, 12_000)
    values[1000::1000] = 62
    assert Detector().process(values).alert[1000::1000].all()


def test_a_spike_that_keeps_recurring_is_flagged_but_stops_paging(random):
    values = random.normal(50, 1, 6000)
    values[1000::100] = 70
    result = Detector().process(values)
    assert result.anomaly[1000::100].all()
    assert 2 <= result.alert[1000:].sum() <= 5


def test_two_large_payments_are_both_flagged_within_one_incident(random):
    values = np.append(random.lognormal(3.4, 0.3, 500), [900, 28, 33, 950])
    result = Detector().process(values)
    assert result.anomaly[500:].tolist() == [True, False, False, True]
    assert result.alert[500:].tolist() == [True, False, False, False]


@pytest.mark.parametrize("history", [60, 200, 2000])
def test_a_run_of_large_payments_stays_flagged(random, history):
    values = np.append(random.normal(30, 8, history), random.normal(900, 5, 40))
    assert Detector().process(values).anomaly[history:].all()


def test_a_long_fault_teaches_nothing_and_alerts_the_next_time(random):
    values = random.normal(10, 0.1, 4000)
    values[2000:2400] += 1
    values[3000:3400] += 1
    result = Detector().process(values)
    assert result.anomaly[2000:2400].mean() > 0.98
    assert result.anomaly[3000:3400].mean() > 0.98
    assert (np.flatnonzero(result.alert[2000:]) // 10).tolist() == [0, 100]


@pytest.mark.parametrize("history", [300, 1000, 5000])
def test_a_lasting_shift_is_one_incident_and_is_then_accepted(random, history):
    values = np.append(random.normal(10, 0.1, history), random.normal(14, 0.1, 4000))
    values[history + 3500] = 16
    result = Detector().process(values, times=every(60, len(values)))
    assert np.flatnonzero(result.alert[history:]).tolist() == [0, 3500]
    ending = next(incident for incident in closed(result) if incident.row > history)
    assert ending.outcome == "accepted"
    assert ending.row < history + 3000
    assert result.anomaly[ending.row :].mean() < 0.005


def test_a_change_that_flickers_is_accepted_too(random):
    values = random.normal(10, 0.1, 6000)
    values[2000:] += 4 * (random.random(4000) < 0.5)
    result = Detector().process(values)
    assert result.alert[2000:].sum() == 1
    assert result.anomaly[4000:].mean() < 0.005


def test_a_small_sustained_shift_is_found(random):
    values = random.normal(size=(2200, 4))
    values[2000:, 2] += 2.5
    result = Detector().process(values)
    (incident,) = [incident for incident in opened(result) if incident.row >= 2000]
    assert incident.feature == "x2"
    assert incident.row < 2040
    assert result.anomaly[2040:].mean() > 0.9


@pytest.mark.parametrize("job", [10, 60, 3000])
def test_a_nightly_job_becomes_ordinary_but_only_at_its_hour(random, job):
    day = 288
    values = random.normal(20, 1, 15 * day)
    values[24::day] += job
    values[25::day] += job
    odd = 14 * day + 168
    values[odd : odd + 2] += job
    result = Detector().process(values, times=every(300, len(values)))
    assert (np.flatnonzero(result.alert[7 * day : odd + 2]) + 7 * day).tolist() in (
        [odd],
        [odd + 1],
    )


def test_a_value_that_is_usual_at_another_hour_is_found(random):
    hours = np.arange(12 * 288) / 12 % 24
    values = np.where((hours >= 8) & (hours < 18), 80, 20) + random.normal(size=len(hours))
    night = 11 * 288 + 24
    values[night : night + 24] += 60
    result = Detector().process(values, times=every(300, len(values)))
    (incident,) = [incident for incident in opened(result) if incident.row > 11 * 288]
    assert incident.kind == "time_of_day"
    assert night <= incident.row < night + 10
    assert incident.reason.features[0].expected == pytest.approx(20, abs=2)


def test_a_jump_in_a_counter_is_found(random):
    steps = random.poisson(20, 3000)
    steps[2500] = 150
    result = Detector().process(steps.cumsum())
    assert [(i.row, i.kind) for i in opened(result) if i.row > 500] == [(2500, "change")]


def test_the_population_judges_cards_that_have_no_history(random):
    keys = random.permutation(np.repeat(np.arange(5000), 4))
    amounts = random.lognormal(3.4, 0.6, len(keys))
    amounts[15_000] = 200 * 30
    result = Detector().process(amounts, keys)
    assert result.warming[:20].all()
    assert result.alert[15_000]
    assert result.reasons[15_000].population
    assert result.anomaly[2000:].mean() < 0.002


def test_a_country_that_is_new_for_a_card_is_flagged(random):
    keys = np.tile(np.arange(10), 1000)
    countries = np.where(keys % 2, "DE", "BR")
    countries[-1] = "BR"
    amounts = random.normal(30, 5, len(keys))
    result = Detector().process(amounts, keys, categories={"country": countries})
    reason = result.reasons[len(keys) - 1]
    assert (reason.view, reason.features[0].actual) == ("category", "BR")
    assert result.anomaly.mean() < 0.003


def test_a_regular_sensor_that_repeats_a_timestamp_is_no_burst(random):
    times = every(300, 600)
    times[500:512] = times[512]
    assert not Detector().process(random.normal(size=600), times=times).alert[500:520].any()


def test_a_burst_of_ordinary_payments_opens_an_incident(random):
    gaps = np.append(random.exponential(6 * 3600, 300), np.full(10, 20))
    times = every(0, 1)[0] + (gaps.cumsum() * 1e9).astype("timedelta64[ns]")
    result = Detector().process(random.normal(30, 5, 310), times=times)
    (incident,) = [incident for incident in opened(result) if incident.row >= 300]
    assert (incident.kind, incident.feature) == ("burst", "seconds_since_last")


def test_sigmas_set_the_threshold_of_the_default_method_too(random):
    values = random.normal(size=(5000, 3))
    result = Detector(threshold="sigma", sigmas=2).process(values)
    assert np.array_equal(
        result.anomaly, Detector(false_alarm_rate=0.02275).process(values).anomaly
    )


@pytest.mark.parametrize("fault", [[40], [2] * 60], ids=["far", "lasting"])
def test_a_count_that_is_mostly_zero_still_pages(random, fault):
    result = Detector().process(np.append(random.poisson(0.02, 6000), fault))
    assert result.alert[6000:].sum() == 1
    assert result.anomaly[-1]


def test_a_flag_that_is_seldom_raised_is_flagged_each_time():
    values = np.zeros(20_000)
    values[1500::1500] = 1
    assert (Detector().process(values).anomaly == values).all()


def test_a_jump_in_one_of_several_wandering_features_pages(random):
    values = random.normal(size=(6000, 8)).cumsum(axis=0)
    values[5900, 3] += 20
    (incident,) = opened(Detector().process(values))[-1:]
    assert (incident.kind, incident.feature) == ("change", "x3")


def test_a_fault_that_lasts_for_days_makes_no_habit_of_every_hour(random):
    values = random.normal(size=3200)
    values[2000:2950] += 30
    values[3100] += 12
    assert Detector().process(values, times=every(300, 3200)).alert[[2000, 3100]].all()
