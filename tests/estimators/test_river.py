import functools
import pickle
import random

import numpy as np
import pytest
from river import anomaly, checks, datasets, preprocessing
from sklearn.metrics import adjusted_rand_score

from stream_detector import Detector
from stream_detector.estimators.river import AnomalyDetector, Clusterer
from tests.support.tables import FIVE_CENTRES, blobs, sensors


@functools.cache
def shuttle():
    return list(datasets.Shuttle().take(1000))


def rivers_checks():
    """On the bundled Shuttle set, since river's own choice of data is a download."""
    for check in checks.yield_checks(AnomalyDetector()):
        yield pytest.param(AnomalyDetector(), check, id=f"AnomalyDetector-{check.__name__}")
        # river picks no data for a clusterer, and so would spare it these. It has no score to rank.
        if check.__name__ != "check_roc_auc":
            yield pytest.param(Clusterer(), check, id=f"Clusterer-{check.__name__}")


@pytest.mark.parametrize(("model", "check"), list(rivers_checks()))
def test_rivers_checks(model, check):
    random.seed(0)
    check(model.clone(), **({"dataset": shuttle()} if hasattr(check, "keywords") else {}))


def test_no_check_is_left_out():
    ran = {check.__name__ for check in checks.yield_checks(AnomalyDetector())}
    for model in (AnomalyDetector(), Clusterer()):
        assert {check.__name__ for check in checks.yield_checks(model)} <= ran
        assert not model._unit_test_skips()


def scores(model, events):
    return [(model.score_one(event), model.learn_one(event))[0] for event in events]


def test_scores_are_the_detectors_with_keys_and_times_and_across_a_pickle():
    frame = sensors(600).drop(columns="truth")
    events, model = frame.to_dict("records"), AnomalyDetector(key="sensor", time="time", memory=500)
    early = scores(model, events[:300])
    found = early + scores(pickle.loads(pickle.dumps(model)), events[300:])
    expected = Detector(memory=500).process(frame[["heat", "load"]], frame.sensor, frame.time)
    np.testing.assert_allclose(found, expected.score)
    assert model.clone().detector.settings.memory == 500


def test_in_a_pipeline_with_a_filter():
    frame = sensors(2000, keys=1, spikes=5)
    model = preprocessing.MaxAbsScaler() | anomaly.ThresholdFilter(AnomalyDetector(), threshold=4)
    frame.loc[0, ["heat", "load"]] = [100, 5]  # settles the scaler
    flagged = np.array(scores(model, frame[["heat", "load"]].to_dict("records"))) >= 4
    assert flagged[frame.truth == 1].all()
    assert flagged.sum() < 12


def test_features_that_the_first_event_lacks_are_judged():
    model = AnomalyDetector()
    events = sensors(500, spikes=0)[["heat", "load"]].assign(site="north").to_dict("records")
    scores(model, [{}, {"heat": 50.0, "site": None}, *events])
    assert model.detector.categories == ("site",)
    assert model.verdict_one({"heat": 50.0, "load": 9.0}).reason.features[0].feature == "load"


def test_the_clusterer_finds_blobs():
    points, order = blobs(sizes=300, outliers=0), np.random.default_rng(0).permutation(1500)
    events, model = [{"x": x, "y": y} for x, y in points], Clusterer(5)
    assert (model.predict_one(events[0]), model.centers) == (-1, {})
    for index in order:
        model.learn_one(events[index])
    found = [model.predict_one(event) for event in events]
    assert adjusted_rand_score(np.arange(1500) // 300, found) > 0.99
    for x, y in FIVE_CENTRES:
        centre = model.centers[model.predict_one({"x": x, "y": y})]
        assert centre == pytest.approx({"x": x, "y": y}, abs=0.5)
