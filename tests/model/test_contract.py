"""What every method promises, under every threshold rule that fits it."""

import functools
import math

import numpy as np
import pytest

from stream_detector import Detector
from stream_detector.errors import SettingsError
from stream_detector.settings import CLUSTER_METHODS, DENSITY_METHODS, METHODS

COMPILED = [method for method in METHODS if method != "density"]
# Smaller than river's defaults where those are slow.
RIVER = {
    "density": {},
    "river:HalfSpaceTrees": {},
    "river:LODA": {"n_random_cuts": 24},
    "river:LocalOutlierFactor": {"n_neighbors": 4},
    "river:PredictiveAnomalyDetection": {},
    "river:GaussianScorer": {},
    "river:StandardAbsoluteDeviation": {},
}
ONE_FEATURE = ("river:GaussianScorer", "river:StandardAbsoluteDeviation")
EVERY_METHOD = [*COMPILED, *RIVER]
MANY_FEATURES = [method for method in EVERY_METHOD if method not in ONE_FEATURE]
RULES = {
    "false-alarm-rate": EVERY_METHOD,
    "percentile": EVERY_METHOD,
    "sigma": EVERY_METHOD,
    "cluster-sigma": CLUSTER_METHODS,
    "epsilon": DENSITY_METHODS,
}
PAIRS = [(method, rule) for rule, methods in RULES.items() for method in methods]
SETTLED = 400  # events, by which every model judges

every_method = pytest.mark.parametrize("method", EVERY_METHOD)


def make(method, **changes):
    return Detector(method=method, river=RIVER.get(method, {}), **changes)


def clean(method, count, seed=0):
    return np.random.default_rng(seed).normal(50, 1, (count, 1 if method in ONE_FEATURE else 3))


def outlier(method):
    """Far out in every feature, and farthest in the last."""
    return np.array([[62.0, 38.0, 90.0]])[:, -1 if method in ONE_FEATURE else 0 :]


def finds(detector, values):
    """LODA's score has a ceiling not far above its normal range, so less is asked of it."""
    result = detector.score(values)
    return result.anomaly[0] or (detector.settings.method == "river:LODA" and result.score[0] > 2)


@functools.cache
def trained(method, rule="false-alarm-rate"):
    """Shared between tests, which must only score with it."""
    detector = make(method, threshold=rule)
    return detector, detector.process(clean(method, 20_000 if method in COMPILED else 1200))


@every_method
def test_warm_up_is_shown_and_ends(method):
    _, result = trained(method)
    length = result.warming.sum()
    assert 50 <= length < SETTLED
    assert result.warming[:length].all()
    assert not result.score[:length].any()
    assert not result.anomaly[:length].any()
    assert np.isfinite(result.score).all()
    assert (result.score[length:] > 0).all()


@pytest.mark.parametrize(("method", "rule"), PAIRS)
def test_clean_data_is_mostly_left_alone(method, rule):
    _, result = trained(method, rule)
    most = {"false-alarm-rate": 0.002, "epsilon": 0.002, "percentile": 0.02}.get(rule, 0.03)
    judged = (~result.warming).sum()
    assert result.anomaly.sum() <= most * judged + 3 * math.sqrt(most * judged)
    assert result.alert.sum() <= 2


@every_method
def test_a_score_is_about_the_log_of_a_tail_probability(method):
    _, result = trained(method)
    assert 0.05 / 4 < (result.score[SETTLED:] > -math.log10(0.05)).mean() < 0.05 * 2


@pytest.mark.parametrize(("method", "rule"), PAIRS)
def test_an_outlier_is_flagged_with_a_reason(method, rule):
    values = outlier(method)
    result = trained(method, rule)[0].score(values, bands=True)
    assert result.anomaly[0]
    top = result.reasons[0].features[0]
    assert (top.feature, top.actual) == (f"x{values.shape[1] - 1}", 90)
    assert top.low < top.expected < top.high < top.actual
    assert top.expected == pytest.approx(50, abs=4)
    assert 0.5 < top.share <= 1
    assert (result.low < result.expected).all()
    assert (result.expected < result.high).all()


@every_method
def test_only_the_fitting_methods_give_a_cluster_and_a_density(method):
    _, result = trained(method)
    assert ((result.cluster[SETTLED:] >= 0) == (method in ("auto", *CLUSTER_METHODS))).all()
    assert (np.isfinite(result.log_density[SETTLED:]) == (method in DENSITY_METHODS)).all()
    assert np.isfinite(result.distance).all()


@pytest.mark.parametrize("rule", ["cluster-sigma", "epsilon"])
@every_method
def test_a_rule_that_does_not_fit_is_refused(method, rule):
    if method in RULES[rule]:
        assert make(method, threshold=rule).settings.threshold == rule
    else:
        with pytest.raises(SettingsError, match="needs one of the methods"):
            make(method, threshold=rule)


@every_method
def test_scoring_changes_nothing(method):
    values, asked, left = clean(method, SETTLED + 20), make(method), make(method)
    asked.process(values[:SETTLED]), left.process(values[:SETTLED])
    scores = asked.score(np.vstack([outlier(method)] * 5 + [values[SETTLED]])).score
    asked.score(outlier(method), ["stranger"])
    assert len(set(scores[:5])) == 1
    assert asked.to_bytes() == left.to_bytes()
    after = asked.process(values[SETTLED:]).score
    assert np.array_equal(after, left.process(values[SETTLED:]).score)
    assert after[0] == scores[5]


@every_method
def test_keys_are_independent(method):
    own = clean(method, SETTLED)
    both = np.stack([own, 100 * clean(method, SETTLED, seed=1)], axis=1).reshape(2 * SETTLED, -1)
    alone = make(method).process(own, ["a"] * SETTLED)
    together = make(method).process(both, ["a", "b"] * SETTLED)
    assert alone.score[-1] > 0
    assert np.array_equal(together.score[::2], alone.score)


@every_method
def test_missing_and_impossible_values_do_no_harm(method):
    values = clean(method, 700)
    values[[0, 20, 30, 450, 460], 0] = np.nan, np.inf, 1e308, np.nan, -np.inf
    values[470] = np.nan
    detector = make(method)
    result = detector.process(values)
    assert result.missing_values == 5 + values.shape[1]
    assert np.isfinite(result.score).all()
    assert result.warming[470]
    assert result.warming[450] == (values.shape[1] == 1)
    assert not result.anomaly[[450, 460]].any()
    assert finds(detector, outlier(method))


@pytest.mark.parametrize(("method", "rule"), [pair for pair in PAIRS if pair[1] != "percentile"])
def test_a_glitch_during_warm_up_does_not_blind_the_key(method, rule):
    values = clean(method, 900)
    values[[0, 22, 40], -1] = 1e6
    detector = make(method, threshold=rule)
    detector.process(values)
    assert detector.describe()["features"][detector.features[-1]]["spread"] < 3
    assert finds(detector, outlier(method))


@every_method
def test_a_constant_stream_is_quiet_until_it_moves(method):
    detector = make(method)
    result = detector.process(np.full_like(clean(method, 500), 21.5))
    assert np.isfinite(result.score).all()
    assert not result.anomaly.any()
    # Without a spread, river's GaussianScorer gives every value the same score.
    assert finds(detector, outlier(method)) or method == "river:GaussianScorer"


@pytest.mark.parametrize("method", MANY_FEATURES)
def test_constant_and_collinear_features_are_ordinary_data(method):
    celsius = clean(method, 700)[:, 0]
    detector = make(method)
    result = detector.process(np.column_stack([np.zeros(700), celsius, 1.8 * celsius + 32]))
    assert np.isfinite(result.score).all()
    assert result.anomaly.sum() <= 7
    assert finds(detector, [[0, 20, 160]])


@pytest.mark.parametrize("method", COMPILED)
@pytest.mark.parametrize("scaling", ["standard", "minmax", "none"])
def test_tiny_and_huge_features_leave_the_results_finite(method, scaling):
    values = np.random.default_rng(0).normal(size=(600, 4)) * [1e-300, 1e-40, 1, 1e29]
    values[300::50] = 1e30
    result = make(method, scaling=scaling, accept_after=10).process(values)
    assert np.isfinite(result.score).all()
    assert np.isfinite(result.distance).all()


@pytest.mark.parametrize("method", COMPILED)
def test_offsets_and_units_give_the_same_flags(method):
    values = np.vstack([clean(method, 2000), outlier(method)])
    plain = make(method).process(values)
    assert plain.alert[-1]
    assert np.array_equal(
        make(method).process(values * [1e-3, 1, 1e6] + 1e5).anomaly, plain.anomaly
    )


@pytest.mark.parametrize("method", COMPILED)
@pytest.mark.parametrize("d", [1, 12, 70])
def test_the_false_alarm_rate_holds_at_any_width(method, d):
    values = np.random.default_rng(d).normal(size=(8000, d))
    assert make(method).process(values).anomaly[2000:].mean() <= 0.003


@pytest.mark.parametrize("method", [*COMPILED, "density"])
def test_a_lasting_shift_opens_an_incident_and_is_then_accepted(method):
    values = clean(method, 2500)
    values[700:] += 40
    result = make(method, accept_after=200).process(values)
    assert result.alert[700]
    assert result.anomaly[700:880].all()
    assert "accepted" in {incident.outcome for incident in result.incidents}
    assert result.anomaly[2000:].mean() < 0.02


@pytest.mark.parametrize(("method", "rule"), [pair for pair in PAIRS if pair[0] in COMPILED])
def test_a_compiled_method_goes_on_after_a_restart_as_if_there_were_none(method, rule, tmp_path):
    values, detector = clean(method, 600), make(method, threshold=rule)
    values[400::50] += 6
    detector.process(values[:333])
    detector.save(tmp_path / "state")
    restored, kept = Detector.load(tmp_path / "state"), detector.process(values[333:])
    result = restored.process(values[333:])
    assert np.array_equal(result.score, kept.score)
    assert np.array_equal(result.anomaly, kept.anomaly)
    assert restored.to_bytes() == detector.to_bytes()


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("method", RIVER)
def test_a_river_model_keeps_its_scaling_and_thresholds_and_warms_again(method, frozen):
    detector, _ = trained(method)
    restored = Detector.from_bytes(detector.to_bytes(), frozen=frozen)
    assert restored.describe() == detector.describe()
    result = restored.process(clean(method, 600, seed=1))
    assert result.warming[:50].all()
    assert not result.warming[SETTLED:].any()
    assert result.anomaly.mean() < 0.015
    assert finds(restored, outlier(method))


@every_method
def test_a_key_that_is_reset_or_takes_over_a_slot_starts_afresh(method):
    values = clean(method, SETTLED)
    fresh = make(method).process(values, ["b"] * SETTLED).score
    detector = make(method, max_keys=1)
    detector.process(3 * clean(method, 100, seed=1), ["a"] * 100)
    assert np.array_equal(detector.process(values, ["b"] * SETTLED).score, fresh)
    detector.reset("b")
    assert np.array_equal(detector.process(values, ["b"] * SETTLED).score, fresh)
