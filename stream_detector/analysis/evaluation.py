"""A replay measured against labels, event by event and incident by incident."""

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from stream_detector.analysis.history import History
from stream_detector.analysis.labels import Truth
from stream_detector.analysis.replay import Replay, Span
from stream_detector.errors import InputError


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """None stands for a figure that these events don't define, such as recall with no anomaly."""

    method: str
    events: int  # labelled and not warming; the figures down to roc_auc are over these
    warming: int
    anomalies: int  # by the labels
    flagged: int
    precision: float | None
    recall: float | None
    f1: float | None
    false_alarm_rate: float | None
    average_precision: float | None
    roc_auc: float | None
    episodes: int  # runs of anomalous events of one key
    incidents_caught: int  # episodes during which their key had an incident open
    delay_events: float | None  # the median, from an episode's start to its incident
    delay_seconds: float | None
    incidents: int
    silent_incidents: int  # neither true nor false: a missing event can't carry a label
    false_incidents: int
    false_incidents_per_day: float | None


def evaluate(history: History, truth: Truth, run: Replay, part: slice = slice(None)) -> Evaluation:
    """Measure the events in `part`, and the incidents that are open among them."""
    start, stop, _ = part.indices(len(history))
    judged = judged_events(truth, run, part)
    if not len(judged):
        raise InputError(f"no event after the warm-up has a label in {history.label!r}")
    actual, flagged = truth.anomalous[judged], run.anomaly[judged]
    precision, recall, f1 = flag_scores(actual, flagged)
    average_precision = roc_auc = None
    if 0 < actual.sum() < len(actual):
        labels, ranks, weights, _ = condensed(actual, run.score[judged])
        average_precision = metrics.average_precision_score(labels, ranks, sample_weight=weights)
        roc_auc = metrics.roc_auc_score(labels, ranks, sample_weight=weights)

    spans = [span for span in run.incidents if span.start < stop]
    opened = [span for span in spans if span.start >= start]
    episodes = Episodes(history, truth, judged)
    delays = episodes.delays([span for span in spans if span.opening.kind != "silent"])
    false = sum(episodes.verdict(span) == "false" for span in opened)
    days = history.days(part)
    return Evaluation(
        method=run.settings.method,
        events=len(judged),
        warming=int(run.warming[part].sum()),
        anomalies=int(actual.sum()),
        flagged=int(flagged.sum()),
        precision=precision,
        recall=recall,
        f1=f1,
        false_alarm_rate=None if actual.all() else float(flagged[~actual].mean()),
        average_precision=average_precision,
        roc_auc=roc_auc,
        episodes=episodes.count,
        incidents_caught=len(delays),
        delay_events=float(np.median(delays[:, 0])) if len(delays) else None,
        delay_seconds=float(np.median(delays[:, 1])) if len(delays) and days else None,
        incidents=len(opened),
        silent_incidents=sum(span.opening.kind == "silent" for span in opened),
        false_incidents=false,
        false_incidents_per_day=false / days if days else None,
    )


def judged_events(truth: Truth, run: Replay, part: slice = slice(None)) -> NDArray[np.intp]:
    return np.flatnonzero(truth.known[part] & ~run.warming[part]) + (part.start or 0)


def flag_scores(actual: NDArray[np.bool_], flagged: NDArray[np.bool_]) -> list[float | None]:
    """Precision, recall and F1, from the four cells of the confusion matrix as weighted rows."""
    cells = np.bincount(2 * actual + flagged, minlength=4)
    scores = metrics.precision_recall_fscore_support(
        [0, 0, 1, 1], [0, 1, 0, 1], sample_weight=cells, average="binary", zero_division=0
    )
    return [float(score) if actual.any() else None for score in scores[:3]]


def condensed(actual: NDArray[np.bool_], scores: NDArray[np.float64]) -> tuple[np.ndarray, ...]:
    """(labels, ranks, weights, levels) with the same curves as the events, in far fewer rows.

    Only the order of anomalies against normal events matters, so the normal events between two
    neighbouring anomalies become one weighted row. Rank 2 * i + 1 stands for the score levels[i].
    """
    levels = np.unique(scores[actual])
    below = np.searchsorted(levels, scores)
    ranks = 2 * below + (levels[below.clip(max=len(levels) - 1)] == scores)
    weights = np.bincount(2 * ranks + actual)
    cells = np.flatnonzero(weights)
    return cells % 2, cells // 2, weights[cells], levels


def precision_recall(actual: NDArray[np.bool_], scores: NDArray[np.float64]) -> np.ndarray:
    """Rows of (precision, recall, least flagged score), one for each score that an anomaly has."""
    labels, ranks, weights, levels = condensed(actual, scores)
    precision, recall, cuts = metrics.precision_recall_curve(labels, ranks, sample_weight=weights)
    kept = np.flatnonzero(cuts % 2)
    return np.column_stack([precision[kept], recall[kept], levels[cuts[kept] // 2]])


class Episodes:
    """The labelled episodes. An event's place is its index once events are sorted by key."""

    def __init__(self, history: History, truth: Truth, judged: NDArray[np.intp]) -> None:
        self.history, self.known = history, truth.known
        self.order, self.bounds = history.by_key
        anomalous = truth.anomalous[self.order]
        new_key = np.zeros(len(anomalous) + 1, bool)
        new_key[self.bounds] = True
        edges = np.diff(anomalous, prepend=False, append=False) | new_key
        self.starts = np.flatnonzero(anomalous & edges[:-1])
        self.stops = np.flatnonzero(anomalous & edges[1:]) + 1
        # An episode with no judged event could not have been caught, so it doesn't count.
        is_judged = np.zeros(len(anomalous), bool)
        is_judged[judged] = True
        so_far = np.append(0, np.cumsum(is_judged[self.order]))
        self.counted = so_far[self.stops] > so_far[self.starts]
        self.count = int(self.counted.sum())

    def verdict(self, span: Span) -> str:
        """One of real, false and unlabelled."""
        if span.opening.kind != "silent":
            if self._met(span)[1]:
                return "real"
            if self.known[span.start]:
                return "false"
        return "unlabelled"

    def delays(self, spans: list[Span]) -> NDArray[np.float64]:
        """Rows of (events of the key, seconds), one for each episode that was caught."""
        seconds, delays = self.history.seconds, {}
        for span in reversed(spans):  # so that the first incident has the last word
            place, met = self._met(span)
            for episode in filter(self.counted.__getitem__, met):
                start = self.starts[episode]
                wait = 0 if seconds is None else seconds[span.start] - seconds[self.order[start]]
                delays[episode] = (max(place - start, 0), max(wait, 0))
        return np.array(list(delays.values()), float)

    def _met(self, span: Span) -> tuple[int, range]:
        """The place where the incident opened, and the episodes during which it was open."""
        code = self.history.keys[1][span.opening.key]
        events = self.order[self.bounds[code] : self.bounds[code + 1]]
        start, stop = self.bounds[code] + events.searchsorted([span.start, span.stop])
        return start, range(self.stops.searchsorted(start, "right"), self.starts.searchsorted(stop))
