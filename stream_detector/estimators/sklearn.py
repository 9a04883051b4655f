"""The detector as a scikit-learn outlier detector."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from stream_detector.detector import Detector
from stream_detector.settings import Settings

DEFAULT = Settings()
RECENT = 10_000  # training rows whose scores place the threshold


class OutlierDetector(OutlierMixin, BaseEstimator):
    """Learns rows online and, as scikit-learn expects, gives outliers low scores and -1.

    Parameters
    ----------
    method : str
        Any method of `Detector`.
    false_alarm_rate : float
        A row is an outlier if normal rows are less likely than this to lie as far out, by the
        model or by the recent training rows.
    settings : dict or None
        Further settings of `Detector`, such as `{"clusters": 4}`.
    random_state : int, RandomState or None
        Seeds the order in which `fit` takes the rows, and the centroids.

    Attributes
    ----------
    detector_ : Detector
    offset_ : float
        `decision_function` is `score_samples` minus this.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(1000, 2))
    >>> OutlierDetector().fit(rows).predict([[0.1, -0.3], [9.0, 9.0]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        method: str = DEFAULT.method,
        *,
        false_alarm_rate: float = DEFAULT.false_alarm_rate,
        settings: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.false_alarm_rate = false_alarm_rate
        self.settings = settings
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Start afresh. Rows are shuffled, or a sorted table would look like a drifting stream."""
        rows = self._rows(X, reset=True)
        order = self._start().permutation(len(rows))
        # A table smaller than the warm-up is gone through until there is a model.
        self._learn(rows[np.resize(order, max(len(rows), 2 * self.detector_.settings.warmup))])
        return self

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Go on learning from these rows, in their order."""
        fresh = not hasattr(self, "detector_")
        rows = self._rows(X, reset=fresh)
        if fresh:
            self._start()
        self._learn(rows)
        return self

    def score_samples(self, X: ArrayLike) -> NDArray[np.float64]:
        """log10 of each row's tail probability: the lower, the stranger. Nothing is learnt."""
        check_is_fitted(self, "detector_")
        rows = self._rows(X, reset=False)
        check_is_fitted(self, "offset_", msg="%(name)s is warming up; give partial_fit more rows.")
        return -self.detector_.score(rows).score

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """-1 for outliers and 1 for the rest."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: ArrayLike, reset: bool) -> NDArray[np.float64]:
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")

    def _start(self) -> np.random.RandomState:
        random = check_random_state(self.random_state)
        named: dict[str, Any] = {"method": self.method, "false_alarm_rate": self.false_alarm_rate}
        self.detector_ = Detector(
            **{"seed": random.randint(2**31 - 1), **(self.settings or {})} | named
        )
        self._recent = np.empty(0)
        return random

    def _learn(self, rows: NDArray[np.float64]) -> None:
        self.detector_.process(rows)
        result = self.detector_.score(rows[-RECENT:])
        self._recent = np.append(self._recent, -result.score[~result.warming])[-RECENT:]
        if len(self._recent):
            by_rows = np.quantile(self._recent, self.false_alarm_rate)
            self.offset_ = float(max(by_rows, np.log10(self.false_alarm_rate)))
