"""Missing values among features that move together."""

import numpy as np
import pytest

from stream_detector import Detector
from tests.model.eventful import eventful, feed
from tests.support.streams import opened

WITH_COVARIANCE = ["auto", "multivariate-gaussian", "pca"]


def related(random, count, d, absent):
    """Two causes drive every feature."""
    values = random.normal(size=(count, 2)) @ random.normal(size=(2, d))
    values += random.normal(0, 0.1, (count, d))
    return np.where(random.random((count, d)) < absent, np.nan, values)


@pytest.mark.parametrize("method", WITH_COVARIANCE)
@pytest.mark.parametrize("d", [2, 9, 33, 70])
@pytest.mark.parametrize("absent", [0.02, 0.3])
def test_related_features_with_gaps_stay_finite_and_quiet(random, method, d, absent):
    result = Detector(method=method).process(related(random, 5000, d, absent), bands=True)
    assert np.isfinite(result.score).all()
    assert not np.isinf(result.high).any()
    assert result.distance.max() < 100
    assert result.anomaly[2000:].mean() <= 0.004


@pytest.mark.parametrize("method", WITH_COVARIANCE)
def test_gaps_do_not_wear_a_relation_away(random, method):
    values = random.normal(size=(4000, 1)) + random.normal(0, 0.03, (4000, 9))
    values[random.random(values.shape) < 0.05] = np.nan
    values[-1] = 0.0
    values[-1, 4] = 0.6  # well within its range
    result = Detector(method=method).process(values)
    assert len(opened(result)) <= 2
    assert result.anomaly[-1]
    assert result.reasons[3999].features[0].feature == "x4"


@pytest.mark.parametrize("method", WITH_COVARIANCE)
@pytest.mark.parametrize("d", [2, 9, 70])
@pytest.mark.parametrize("changes", [{}, {"direction": {"*": "up"}}])
def test_no_event_reads_what_an_earlier_one_left_in_the_scratch_space(method, d, changes):
    stream, whole = eventful(0, 500, d), Detector(method=method, **changes)
    expected = feed(whole, stream, bands=True).score.tolist()
    detector, scores = Detector(method=method, **changes), []
    for row in range(500):
        scores += feed(detector, stream, row, row + 1).score.tolist()
        context = detector._core.state.context
        context.near[:] = context.factor[:] = np.nan
        for name in context.notes.dtype.names:
            context.notes[name] = np.nan if context.notes[name].dtype.kind == "f" else 1
    assert scores == expected
    assert detector.to_bytes() == whole.to_bytes()


def test_nan_is_an_absent_category_in_a_single_event_too(random):
    values, shops = random.normal(size=300), ["corner"] * 299 + [np.nan]
    expected = Detector().process(values, categories={"shop": shops}).score.tolist()
    detector = Detector()
    events = ({"x0": value, "shop": shop} for value, shop in zip(values, shops, strict=True))
    assert [detector.process_one(event).score for event in events] == expected
