"""The loop's log lines and a key's arrays, turned into what people read."""

import math
from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stream_detector.engine.columns import as_datetime
from stream_detector.model import auto, classic, layout
from stream_detector.model.layout import Array
from stream_detector.model.state import State
from stream_detector.model.views.kmeans import WEIGHT
from stream_detector.result import KINDS, OUTCOMES, STATUSES, VIEWS, Deviation, Incident, Reason

GAP_NAME = "seconds_since_last"
CRITICAL = 2.0  # times the score that opens an incident


def feature_name(names: Sequence[str], number: int) -> str | None:
    return GAP_NAME if number == layout.GAP_FEATURE else names[number] if number >= 0 else None


class Reasons(Mapping[int, Reason]):
    """By row. They are built on first use, so a storm of anomalies that nobody reads is free."""

    def __init__(
        self, lines: Array, names: Sequence[str], category_at: Callable[[str, int], str], d: int
    ) -> None:
        self._lines, self._names, self._category_at, self._d = lines, names, category_at, d

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[int]:
        return iter(self._lines["row"].tolist())

    def __getitem__(self, row: int) -> Reason:
        return self._by_row[row]

    def items(self) -> ItemsView[int, Reason]:
        return self._by_row.items()

    def among(self, incidents: Array) -> "Reasons":
        """Those of the events that these lines of the incident log tell of."""
        lines = self._lines[np.isin(self._lines["row"], incidents["row"])]
        return Reasons(lines, self._names, self._category_at, self._d)

    @cached_property
    def _by_row(self) -> dict[int, Reason]:
        lines = self._lines
        used = np.logical_and.accumulate(lines["feature"] != -1, axis=1)
        numbers, counts = lines["feature"][used], used.sum(axis=1)
        name_of = {n: feature_name(self._names, n) or "" for n in set(numbers.tolist())}
        columns = (lines[name][used].tolist() for name in Deviation.__struct_fields__[1:])
        found = list(map(Deviation, map(name_of.__getitem__, numbers.tolist()), *columns))
        rows = lines["row"].repeat(counts)
        for at in np.flatnonzero(numbers >= self._d).tolist():
            name, share = found[at].feature, found[at].share
            found[at] = Deviation(
                name, self._category_at(name, int(rows[at])), None, None, None, share
            )
        ends = counts.cumsum()
        groups = map(tuple(found).__getitem__, map(slice, (ends - counts).tolist(), ends.tolist()))
        views = map(KINDS.__getitem__, lines["kind"].tolist())
        reasons = map(Reason, views, groups, lines["population"].tolist())
        return dict(zip(self, reasons, strict=True))


def incident_of(
    line: Mapping[str, Any],
    key: str,
    names: Sequence[str],
    incident_score: float,
    reasons: Mapping[int, Reason],
) -> Incident:
    opened = line["outcome"] == layout.OPENED
    return Incident(
        id=f"{line['incident']:016x}",
        key=key or None,
        status="opened" if opened else "closed",
        kind=KINDS[line["kind"]],
        severity="critical" if line["peak"] >= CRITICAL * incident_score else "warning",
        time=as_datetime(line["time"]),
        opened=as_datetime(line["opened"]),
        peak=line["peak"],
        anomalies=line["anomalies"],
        feature=feature_name(names, line["feature"]),
        outcome=None if opened else OUTCOMES[line["outcome"]],
        reason=reasons.get(line["row"]) if opened and line["kind"] != layout.SILENT else None,
        row=line["row"],
    )


def as_dicts(lines: Array) -> list[dict[str, Any]]:
    return [dict(zip(lines.dtype.names or (), line, strict=True)) for line in lines.tolist()]


def describe(state: State, slot: int, features: Sequence[str]) -> dict[str, Any]:
    key, plan = state.tables.keys[slot], state.context.plan[0]
    description: dict[str, Any] = {
        "status": (*STATUSES, "dormant")[key.status],
        "events": int(key.events),
        "features": {},
        "clusters": [],
        "centroids": [],
        "weights": [],
        "thresholds": {},
    }
    if not key.seeded:
        return description
    learnt = state.features(slot)
    means, spreads = learnt["average"].tolist(), np.sqrt(learnt["variance"]).tolist()
    for name, mean, spread in zip(features, means, spreads, strict=True):
        description["features"][name] = {"mean": mean, "spread": spread}
    if plan.method == layout.AUTO or classic.has_centroids(plan.method):
        centroids = state.tables.centroids[slot, :, : plan.clusters]
        description["clusters"] = np.flatnonzero(centroids[WEIGHT] > 0).tolist()
        used = centroids[:, description["clusters"]]
        description["centroids"] = used[: len(features)].T.tolist()
        description["weights"] = used[WEIGHT].tolist()
    description["thresholds"] = _thresholds(state, slot, len(features))
    return description


def _thresholds(state: State, slot: int, d: int) -> dict[str, float]:
    """For `auto`, in spreads of each view in use; otherwise in the unit of `Result.distance`."""
    key, plan, tails = state.tables.keys[slot], state.context.plan[0], state.tables.tails[slot]
    if plan.method == layout.AUTO:
        in_use = {
            layout.CLUSTER: True,
            layout.COVARIANCE: True,
            layout.RELATION: key.related,
            layout.LEVEL: key.learnt > 0,
            layout.TIME_OF_DAY: key.profiled > 0,
            layout.CHANGE: key.smooth,
        }
        score = float(plan.anomaly_score)
        return {VIEWS[view]: auto.reach_of(tails, view, score) for view in in_use if in_use[view]}
    view = VIEWS[classic.view_of(plan.method)]
    if plan.rule == layout.EPSILON_RULE:
        return {"density": math.exp(plan.log_epsilon)}
    if plan.rule in (layout.SIGMA_RULE, layout.CLUSTER_SIGMA_RULE):
        centroids = state.tables.centroids[slot]
        return {view: float(classic.mean_plus_sigmas(centroids, plan.clusters, plan.sigmas))}
    if plan.method == layout.FOREIGN:
        return {}
    return {view: float(classic.rare_distance(key, tails[0], plan, d, float(plan.anomaly_score)))}
