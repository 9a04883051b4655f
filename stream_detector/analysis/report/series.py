"""Each key's curves, thinned to a fixed budget of points without losing an extreme."""

import base64
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.analysis.history import History
from stream_detector.analysis.labels import Truth
from stream_detector.analysis.replay import Replay, Span, replay
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.result import Result

Events = NDArray[np.intp]

KEYS = 1000
FEATURES = 12  # of each key
POINTS = 450_000  # in all, at about 27 bytes each
POINTS_PER_CURVE = 3000
CLOSE_UP = 30  # events kept on each side of a listed incident's alert


def packed(numbers: np.ndarray, exact: bool = False) -> dict[str, str]:
    """Base64, in single precision unless that would show, as it does for 1e9 plus noise."""
    numbers = numbers.clip(-1e100, 1e100)  # plotly overflows on the largest
    finite = numbers[np.isfinite(numbers)]
    size = abs(finite).max(initial=0)
    single = not exact and (size == 0 or (1e-30 < size < 1e30 and size < 1e3 * np.ptp(finite)))
    kind = "f4" if single else "f8"
    return {"kind": kind, "data": base64.b64encode(numbers.astype(f"<{kind}").data).decode()}


def extremes(values: NDArray[np.float64], points: int) -> Events:
    """Indices of both ends, and of the lowest and highest value in each of points / 2 stretches.

    >>> extremes(np.array([1, 1, 9, 2, 1, 1, 2, -7, 3, 1.0]), 4).tolist()
    [0, 2, 7, 8, 9]
    """
    if len(values) <= points:
        return np.arange(len(values))
    width = math.ceil(len(values) / (points // 2))
    grid = np.append(values, np.full(-len(values) % width, np.nan)).reshape(-1, width)
    missing, starts = np.isnan(grid), np.arange(0, len(values), width)
    lowest = starts + np.where(missing, np.inf, grid).argmin(axis=1)
    highest = starts + np.where(missing, -np.inf, grid).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], lowest, highest]))


def x_axis(history: History) -> NDArray[np.float64]:
    """Where each event is drawn: at Unix milliseconds, or else at its row."""
    return history.rows.astype(float) if history.seconds is None else history.seconds * 1000


def key_series(
    history: History, run: Replay, truth: Truth | None, ranked: list[Span], listed: int
) -> list[dict[str, Any]]:
    """The worst keys first, with more points the worse they are. `ranked` is worst first too."""
    (order, bounds), numbers = history.by_key, history.keys[1]
    spans: dict[str | None, list[Span]] = defaultdict(list)
    for span in ranked:
        spans[span.opening.key].append(span)
    peaks = np.maximum.reduceat(run.score[order], bounds[:-1])
    names = list(numbers)
    keys = list(dict.fromkeys([*spans, *(names[i] for i in np.argsort(-peaks)[:KEYS])]))[:KEYS]
    shares = 1 / np.sqrt(np.arange(1, len(keys) + 1))
    curves_per_key = 1 + min(FEATURES, len(history.roles.features))
    budgets = (POINTS / curves_per_key * shares / shares.sum()).clip(max=POINTS_PER_CURVE)

    values, x = history.values(), x_axis(history)
    close_ups = {span.opening.id for span in ranked[:listed]}
    series, curves = [], []
    for key, points in zip(keys, budgets.astype(int), strict=True):
        events = order[bounds[numbers[key]] : bounds[numbers[key] + 1]]
        near = _near_alerts(events, [span for span in spans[key] if span.opening.id in close_ups])
        scored = _drawn(run.score, events, points, near[None], x)
        labelled = events[truth.anomalous[events]] if truth else events[:0]
        scores = np.where(run.warming[scored], np.nan, run.score[scored])
        entry: dict[str, Any] = {
            "name": key,
            "events": len(events),
            "anomalies": int(run.anomaly[events].sum()),
            "incidents": len(spans[key]),
            "thinned": bool(len(events) > points),
            "spans": [x[[s.start, s.stop - 1]].tolist() for s in spans[key][: points // 10]],
            "labelled": packed(x[labelled[:: len(labelled) // points + 1]], exact=True),
            "score": _curve(x, scores, scored, run.anomaly[scored]),
            "features": [],
        }
        for column in _columns(history.roles.features, spans[key]):
            name = history.roles.features[column]
            drawn = _drawn(values[:, column], events, points, near[name], x)
            blamed = _blamed(drawn, name, spans[key]) | (len(history.roles.features) == 1)
            curves.append((entry["features"], name, column, blamed, drawn))
        series.append(entry)

    # Bands for every event would triple the memory, so a second replay notes only those drawn.
    bands = _Bands(np.unique(np.concatenate([order[:1], *(drawn for *_, drawn in curves)])))
    replay(history, run.settings, observers=[bands])
    lows, highs = np.concatenate(bands.lows), np.concatenate(bands.highs)
    for features, name, column, blamed, drawn in curves:
        y, at = values[drawn, column], bands.events.searchsorted(drawn)
        low, high = lows[at, column], highs[at, column]
        flagged = run.anomaly[drawn] & (blamed | (y < low) | (y > high))
        band = {"name": name, "low": packed(low), "high": packed(high)}
        features.append(_curve(x, y, drawn, flagged) | band)
    return series


def _drawn(y: np.ndarray, events: Events, points: int, near: list[Events], x: np.ndarray) -> Events:
    kept = np.unique(np.concatenate([events[extremes(y[events], points)], *near]))
    return kept[np.argsort(x[kept], kind="stable")]


def _curve(x: np.ndarray, y: np.ndarray, drawn: Events, flagged: np.ndarray) -> dict[str, Any]:
    marks = np.flatnonzero(flagged).astype(float)
    return {"x": packed(x[drawn], exact=True), "y": packed(y), "flagged": packed(marks)}


def _blamed(drawn: Events, name: str, spans: list[Span]) -> NDArray[np.bool_]:
    """Which events are in an incident about this feature. A stuck one stays within its band."""
    about = np.array([(s.start, s.stop) for s in spans if s.opening.feature == name], np.intp)
    starts, stops = np.sort(about.reshape(-1, 2), axis=0).T
    return starts.searchsorted(drawn, "right") > stops.searchsorted(drawn, "right")


def _named(span: Span) -> list[str]:
    reason = span.opening.reason
    names = [span.opening.feature, *(part.feature for part in (reason.features if reason else ()))]
    return [name for name in names if name]


def _near_alerts(events: Events, spans: list[Span]) -> dict[str | None, list[Events]]:
    """The events to draw in full, for each feature that a reason names and (None) the score."""
    near: dict[str | None, list[Events]] = defaultdict(list)
    for span in spans:
        at = int(events.searchsorted(span.start))
        for name in {None, *_named(span)}:
            near[name].append(events[max(at - CLOSE_UP, 0) : at + CLOSE_UP + 1])
    return near


def _columns(features: tuple[str, ...], spans: list[Span]) -> list[int]:
    """The features to draw: of too many, those that the worst incidents name."""
    named = [name for span in spans[:100] for name in _named(span) if name in features]
    return sorted(map(features.index, list(dict.fromkeys([*named, *features]))[:FEATURES]))


class _Bands:
    """An observer that keeps the normal band of some events, given in rising order."""

    wants_bands = True

    def __init__(self, events: Events) -> None:
        self.events, self.done = events, 0
        self.lows: list[np.ndarray] = []
        self.highs: list[np.ndarray] = []

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        start, stop = self.events.searchsorted([self.done, self.done + len(batch)])
        if start < stop:
            assert result.low is not None and result.high is not None
            self.lows.append(result.low[self.events[start:stop] - self.done])
            self.highs.append(result.high[self.events[start:stop] - self.done])
        self.done += len(batch)

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        pass
