"""What the report says, as plain data for its script."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from stream_detector.analysis import evaluation
from stream_detector.analysis.clustering.geometry import sample_rows
from stream_detector.analysis.clustering.options import ClusterOptions
from stream_detector.analysis.clustering.summary import cluster_events, summarise
from stream_detector.analysis.configs import changed
from stream_detector.analysis.history import History, plausible_range
from stream_detector.analysis.labels import Truth
from stream_detector.analysis.replay import Replay, Span, replay
from stream_detector.analysis.report.series import extremes, key_series, packed, x_axis
from stream_detector.settings import Settings

INCIDENTS = 500
TIMELINE_BARS = 120
CLUSTERED_EVENTS = 100_000
SCATTER_POINTS, SCATTER_OUTLIERS = 3000, 500
CURVE_POINTS = 1000


def report_content(history: History, settings: Settings, truth: Truth | None) -> dict[str, Any]:
    run, x = replay(history, settings), x_axis(history)
    ranked = sorted(run.incidents, key=lambda span: -span.latest.peak)
    episodes = None
    if truth:
        episodes = evaluation.Episodes(history, truth, evaluation.judged_events(truth, run))
    return {
        "summary": {
            "source": Path(history.name).name,
            "method": settings.method,
            "events": len(history),
            "rejected": history.rejected,
            "warming": int(run.warming.sum()),
            "keys": len(history.keys[1]),
            "days": history.days(),
            "anomalies": int(run.anomaly.sum()),
            "incidents": len(ranked),
        },
        "settings": {name: v for name, v in changed(settings).items() if name != "centroids"},
        "timed": history.seconds is not None,
        "timeline": _timeline(run, x),
        "incidents": [_incident(history, span, x, episodes) for span in ranked[:INCIDENTS]],
        "keys": key_series(history, run, truth, ranked, INCIDENTS),
        "clusters": _clusters(history, settings),
        "evaluation": evaluation.evaluate(history, truth, run) if truth else None,
        "curve": _precision_recall(truth, run) if truth else None,
    }


def _timeline(run: Replay, x: np.ndarray) -> dict[str, Any]:
    edges = np.linspace(*plausible_range(x), TIMELINE_BARS + 1)
    alerts = x[[span.start for span in run.incidents]]
    return {
        "x": ((edges[:-1] + edges[1:]) / 2).tolist(),
        "anomalies": np.histogram(x[run.anomaly], edges)[0].tolist(),
        "incidents": np.histogram(alerts, edges)[0].tolist(),
    }


def _incident(
    history: History, span: Span, x: np.ndarray, episodes: evaluation.Episodes | None
) -> dict[str, Any]:
    opening, latest = span.opening, span.latest
    return {
        "key": opening.key,
        "kind": opening.kind,
        "severity": latest.severity,
        "peak": latest.peak,
        "anomalies": latest.anomalies,
        "outcome": latest.outcome or "still open",
        "feature": opening.feature,
        "reason": opening.reason,
        "row": int(history.rows[span.start]),
        "span": x[[span.start, span.stop - 1]].tolist(),
        "verdict": episodes and episodes.verdict(span),
    }


def _clusters(history: History, settings: Settings) -> dict[str, Any] | None:
    sample = sample_rows(len(history), CLUSTERED_EVENTS, settings.seed)
    if np.isnan(history.values(sample)).all():
        return None
    options = ClusterOptions(scaling=settings.scaling, seed=settings.seed)
    found, events, features = cluster_events(history, options, sample)
    values = history.values(events)[:, [history.roles.features.index(name) for name in features]]
    values = np.where(np.isnan(values), found.centres[found.cluster], values)
    inliers = np.flatnonzero(~found.outlier)
    inliers = inliers[sample_rows(len(inliers), SCATTER_POINTS, settings.seed)]
    outliers = np.argsort(-found.distance)[: found.outlier.sum()]
    if len(outliers) > SCATTER_OUTLIERS:  # all of the furthest, and ever fewer of the nearer
        outliers = outliers[
            np.unique(np.geomspace(1, len(outliers), SCATTER_OUTLIERS).astype(int)) - 1
        ]

    points, centres, axes = values, found.centres, features
    if len(features) == 1:
        rows = history.rows[events]
        points, axes = np.column_stack([rows, values]), ["row", *features]
        centres = np.insert(centres, 0, np.median(rows), axis=1)
    elif len(features) > 2:
        points, centres = (
            (p.clip(-1e150, 1e150) - found.origin) / found.unit for p in (points, centres)
        )
        pca = PCA(2, random_state=0)
        with np.errstate(invalid="ignore"):  # constant features have no variance to share out
            pca.fit(points[inliers])
        points, centres = pca.transform(points), pca.transform(centres)
        shares = np.nan_to_num(pca.explained_variance_ratio_)
        axes = [f"principal component {i + 1} ({s:.0%} of variance)" for i, s in enumerate(shares)]
    clusters, purity = summarise(history, found, events)
    return {
        "events": len(events),
        "features": features,
        "clusters": clusters,
        "purity": purity,
        "candidates": found.candidates,
        "axes": axes,
        "centres": centres.T.tolist(),
        "inliers": [
            [packed(axis) for axis in points[inliers[found.cluster[inliers] == index]].T]
            for index in range(len(clusters))
        ],
        "outliers": [packed(axis) for axis in points[outliers].T],
        "outlier_rows": history.rows[events[outliers]].tolist(),
    }


def _precision_recall(truth: Truth, run: Replay) -> list[list[float]] | None:
    judged = evaluation.judged_events(truth, run)
    if not truth.anomalous[judged].any():
        return None
    curve = evaluation.precision_recall(truth.anomalous[judged], run.score[judged])
    return curve[extremes(curve[:, 0], CURVE_POINTS)].T.round(5).tolist()
