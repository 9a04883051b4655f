"""The detector as a river anomaly detector and as a river clusterer."""

from collections.abc import Callable
from typing import Any

from river import base

from stream_detector.detector import Detector
from stream_detector.errors import SettingsError
from stream_detector.result import Verdict
from stream_detector.settings import CLUSTER_METHODS

Event = dict[Any, Any]


class _Online(base.Estimator):
    """Holds a `Detector` whose features are all those seen during the warm-up.

    A detector takes its features from its first event, but river's events may be sparse and in any
    order. So the first events are held back until there are enough to judge by.
    """

    def __init__(
        self, method: str, key: str | None, time: str | None, settings: dict[str, Any]
    ) -> None:
        self.method, self.key, self.time, self.settings = method, key, time, settings
        self.detector = Detector(method=method, **settings)
        # Given centroids judge from the start, and their order of features is the first event's.
        self._early: list[Event] | None = None if self.detector.settings.centroids else []

    def learn_one(self, x: Event) -> None:
        if self._early is None:
            self._ask(self.detector.process_one, x)
            return
        self._early.append(dict(x))
        if len(self._early) >= self.detector.settings.warmup:
            (first, *others), self._early = self._early, None
            seen = {n: v for event in (*others, first) for n, v in event.items() if v is not None}
            absent = {n: "" if isinstance(seen[n], str) else None for n in sorted(seen, key=str)}
            for event in (absent | {n: v for n, v in first.items() if v is not None}, *others):
                self.learn_one(event)

    def verdict_one(self, x: Event) -> Verdict:
        """All that the detector says of `x`, with the reason for an anomaly. Nothing is learnt."""
        return self._ask(self.detector.score_one, x)

    def _ask(self, call: Callable[..., Verdict], x: Event) -> Verdict:
        if self.key is None and self.time is None:
            return call(x)
        fields = dict(x)
        return call(fields, fields.pop(self.key, None), fields.pop(self.time, None))


class AnomalyDetector(_Online, base.AnomalyDetector):
    """Scores events by -log10 of their tail probability: 3 is one in 1,000. 0 during the warm-up.

    Parameters
    ----------
    method
        Any method of `Detector`.
    key
        The field that holds the key. Each key gets a model of its own.
    time
        The field that holds the event time.
    settings
        Further settings of `Detector`, such as `memory=1000`.

    Examples
    --------
    >>> model = AnomalyDetector()
    >>> for step in range(200):
    ...     model.learn_one({"temperature": 20 + step * 7 % 11 / 10})
    >>> model.score_one({"temperature": 20.4}) < 3 < model.score_one({"temperature": 35.0})
    True
    """

    def __init__(
        self, method: str = "auto", key: str | None = None, time: str | None = None, **settings: Any
    ) -> None:
        super().__init__(method, key, time, settings)

    def score_one(self, x: Event) -> float:
        return 0.0 if self._early is not None else self.verdict_one(x).score


class Clusterer(_Online, base.Clusterer):
    """Online KMeans, or a mixture, in which outliers don't drag the centres.

    Parameters
    ----------
    n_clusters
        The number of centres.
    method
        kmeans, minibatch-kmeans or mixture.
    settings
        Further settings of `Detector`, such as `scaling="none"`.
    """

    def __init__(self, n_clusters: int = 5, method: str = "kmeans", **settings: Any) -> None:
        if method not in CLUSTER_METHODS:
            raise SettingsError(f"a clusterer's method is one of {', '.join(CLUSTER_METHODS)}")
        super().__init__(method, None, None, settings | {"clusters": n_clusters})
        self.n_clusters, self.settings = n_clusters, settings

    def predict_one(self, x: Event) -> int:
        """The nearest centre, or -1 during the warm-up."""
        return self.verdict_one(x).cluster

    @property
    def centers(self) -> dict[int, dict[str, float]]:
        """In the features' own units."""
        if None not in self.detector:
            return {}
        model = self.detector.describe(None)
        centres = zip(model["clusters"], model["centroids"], strict=True)
        return {index: dict(zip(model["features"], at, strict=True)) for index, at in centres}
