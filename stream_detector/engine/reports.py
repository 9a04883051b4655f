"""The loop's log lines and a key's arrays, turned into what people read."""

import math
from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stream_detector.engine.columns import as_datetime
from stream_detector.model import layout
from stream_detector.model.kmeans import WEIGHT
from stream_detector.model.layout import Array
from stream_detector.model.state import State
from stream_detector.model.thresholds import size_at
from stream_detector.result import KINDS, OUTCOMES, STATUSES, Deviation, Incident, Reason

GAP_NAME = "seconds_since_last"
CRITICAL = 2.0  # times the score that opens an incident


def feature_name(names: Sequence[str], number: int) -> str | None:
    return GAP_NAME if number == layout.GAP_FEATURE else names[number] if number >= 0 else None


class Reasons(Mapping[int, Reason]):
    """By row. They are built on first use, so that a storm of anomalies that nobody reads is free."""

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

    def among(self, rows: Array) -> "Reasons":
        lines = self._lines[np.isin(self._lines["row"], rows)]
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


def describe(
    state: State, slot: int, features: Sequence[str], views: Sequence[str]
) -> dict[str, Any]:
    tables, plan = state.tables, state.context.plan[0]
    key = tables.keys[slot]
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
    for name, feature in zip(features, tables.features[slot], strict=True):
        description["features"][name] = {
            "mean": float(feature.average),
            "spread": math.sqrt(feature.variance),
        }
    if views[0] == "cluster":
        centroids = tables.centroids[slot, :, : plan.clusters]
        description["clusters"] = np.flatnonzero(centroids[WEIGHT] > 0).tolist()
        used = centroids[:, description["clusters"]]
        description["centroids"] = used[: len(features)].T.tolist()
        description["weights"] = used[WEIGHT].tolist()
    for view, tail in zip(views, tables.tails[slot], strict=False):
        if tail.count:
            size = size_at(tail, float(plan.anomaly_score))
            description["thresholds"][view] = math.sqrt(max(math.expm1(size), 0))
    return description
