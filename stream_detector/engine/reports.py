"""The loop's log lines and a key's arrays, turned into what people read."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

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
    """By row. Each is built when asked for, so that a storm of anomalies costs little."""

    def __init__(
        self, lines: Array, names: Sequence[str], category_at: Callable[[str, int], str], d: int
    ) -> None:
        self._lines, self._names, self._category_at, self._d = lines, names, category_at, d

    @cached_property
    def _line_of(self) -> dict[int, int]:
        return {row: line for line, row in enumerate(self._lines["row"].tolist())}

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[int]:
        return iter(self._line_of)

    def __getitem__(self, row: int) -> Reason:
        _, *columns, view, population = self._lines.item(self._line_of[row])
        deviations = []
        for actual, expected, width, share, number in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            name = feature_name(self._names, number)
            if name is None:
                break
            if number >= self._d:
                deviations.append(
                    Deviation(name, self._category_at(name, row), None, None, None, share)
                )
            else:
                deviations.append(
                    Deviation(name, actual, expected, expected - width, expected + width, share)
                )
        return Reason(KINDS[view], tuple(deviations), population)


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
        used = centroids[:, centroids[WEIGHT] > 0]
        description["centroids"] = used[: len(features)].T.tolist()
        description["weights"] = used[WEIGHT].tolist()
    for view, tail in zip(views, tables.tails[slot], strict=False):
        if tail.count:
            size = min(size_at(tail, float(plan.anomaly_score)), 200)
            description["thresholds"][view] = math.sqrt(max(math.expm1(size), 0))
    return description
