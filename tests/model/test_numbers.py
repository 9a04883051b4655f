"""Awkward numbers, under default settings."""

import logging

import numpy as np
import pytest

from stream_detector import Detector
from tests.support.streams import opened


def test_scoring_changes_nothing(random):
    detector = Detector()
    detector.process(random.normal(size=(500, 2)), ["a"] * 500)
    before = detector.to_bytes()
    scores = {detector.score([[9.0, 0.0]], ["a"]).score[0] for _ in range(50)}
    assert detector.score([[9.0, 0.0]], ["new"]).warming[0]
    detector.stats(), detector.open_incidents(), detector.describe("a")
    assert detector.to_bytes() == before
    assert scores == {detector.process([[9.0, 0.0]], ["a"]).score[0]}


def test_offsets_and_units_give_the_same_flags(random):
    values = random.normal(0, 0.01, (3000, 2))
    values[2500, 0] += 0.2
    plain = Detector().process(values).anomaly
    assert plain[2500]
    assert np.array_equal(Detector().process(values + 1e9).anomaly, plain)
    assert np.array_equal(Detector().process(values * [1, 1000]).anomaly, plain)


def test_a_machine_that_starts_after_reading_zero_is_flagged(random):
    values = np.vstack([np.zeros((1000, 3)), random.normal(50, 1, (20, 3))])
    result = Detector().process(values)
    assert np.isfinite(result.score).all()
    assert not result.anomaly[:1000].any()
    assert result.alert[1000]


def test_a_constant_is_judged_by_its_size_and_small_moves_can_be_muted():
    values = np.append(np.full(4000, 21.5), [21.6, 80])
    keys = ["near", "far"] * 2001
    near, far = Detector().process(values, keys).score[-2:]
    assert far > 2 * near
    muted = Detector(min_deviation={"x0": 0.5}).process(values, keys)
    assert muted.anomaly[-2:].tolist() == [False, True]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e308])
def test_impossible_values_are_counted_and_do_no_harm(random, bad):
    values = random.normal(50, 1, (2000, 2))
    values[[0, 3, 30, 700], 0] = values[[5, 900]] = bad
    values[1500, 0] = 65
    detector = Detector()
    result = detector.process(values)
    assert result.missing_values == detector.stats().missing_values == 8
    assert np.isfinite(result.score).all()
    assert np.isfinite(detector.describe()["centroids"]).all()
    assert detector.describe()["features"]["x0"]["spread"] == pytest.approx(1, abs=0.1)
    assert result.warming[900]
    assert result.alert[1500]


def test_a_glitch_during_warm_up_does_not_blind_the_key(random):
    values = random.normal(50, 1, 1000)
    values[[0, 25]], values[800] = 1e6, 65
    assert Detector().process(values).alert[800]


def test_an_absent_field_is_not_zero_and_the_others_are_scored(random):
    values = random.normal(50, 1, (1100, 2))
    values[1000:1020, 0] = np.nan
    values[1015, 1] = 65
    result = Detector().process(values)
    assert result.anomaly[1000:1015].sum() <= 1
    assert result.alert[1015]
    assert result.reasons[1015].features[0].feature == "x1"


def test_a_field_that_is_absent_at_first_is_learnt_when_it_comes(random):
    values = random.normal(50, 1, (2000, 2))
    values[:500, 1] = np.nan
    values[1900, 1] = 65
    result = Detector().process(values)
    assert np.flatnonzero(result.alert).tolist() == [1900]


def test_a_new_field_is_reported_once(caplog):
    detector = Detector()
    detector.process_one({"temp": 20})
    with caplog.at_level(logging.WARNING, "stream_detector"):
        for _ in range(3):
            detector.process_one({"temp": 20, "rpm": 900})
    assert [record.args for record in caplog.records] == [("rpm",)]


def test_a_broken_relation_between_collinear_features_is_flagged(random):
    celsius = random.normal(20, 3, 2001)
    values = np.column_stack([celsius, 1.8 * celsius + 32])
    values[2000] = 18, 71.6
    result = Detector().process(values, features=["celsius", "fahrenheit"])
    assert result.anomaly[:2000].sum() <= 8
    assert [incident.row for incident in opened(result)] == [2000]
    assert result.reasons[2000].view == "covariance"


def test_a_missing_partner_does_not_break_a_relation(random):
    celsius = random.normal(20, 3, 1100)
    values = np.column_stack([celsius, 1.8 * celsius + 32])
    values[1000:, 0] = np.nan
    assert not Detector().process(values).alert.any()
