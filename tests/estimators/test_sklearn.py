import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stream_detector.estimators.sklearn import OutlierDetector
from tests.support.tables import blobs


@parametrize_with_checks([OutlierDetector(), OutlierDetector("kmeans", settings={"clusters": 3})])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or the array API check skips itself
    check(estimator)


def test_a_sorted_table_in_a_pipeline():
    rows = pd.DataFrame(blobs(sizes=400), columns=["x", "y"])
    found = make_pipeline(StandardScaler(), OutlierDetector()).fit_predict(rows)
    assert (found[-6:] == -1).all()
    assert (found[:-6] == -1).mean() < 0.01


def test_partial_fit_learns_the_same_in_any_pieces():
    rows = np.random.default_rng(0).normal(size=(900, 3))
    whole, pieces = OutlierDetector().partial_fit(rows), OutlierDetector()
    for piece in np.array_split(rows, 37):
        pieces.partial_fit(piece)
    np.testing.assert_array_equal(pieces.score_samples(rows), whole.score_samples(rows))
    assert pieces.predict([[0, 0, np.nan], [0, 12, 0]]).tolist() == [1, -1]


def test_warming_is_not_passed_off_as_normal():
    model = OutlierDetector().partial_fit([[1.0], [2.0]])
    with pytest.raises(NotFittedError, match="warming up"):
        model.predict([[1e9]])
