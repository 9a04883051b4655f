"""Every metric's name, type, labels and help text."""

import itertools
import platform
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric

from stream_detector import __version__
from stream_detector.connectors.ports import Telemetry
from stream_detector.events.batch import REJECT_REASONS
from stream_detector.result import KINDS, OUTCOMES, SEVERITIES, STATUSES
from stream_detector.service.tally import SCORE_BOUNDS, SECONDS_BOUNDS, Tally

PREFIX = "stream_detector"


def event_metrics(tally: Tally) -> Iterator[Metric]:
    yield counter("events", "Events read and scored.", tally.events)
    yield counter("anomalies", "Events beyond the threshold.", tally.anomalies)
    yield counter("warming_events", "Events that no model could judge yet.", tally.warming)
    yield counter("missing_values", "Feature values absent or unusable.", tally.missing_values)
    rejects = {(reason,): tally.rejects[reason] for reason in REJECT_REASONS}
    yield counter("rejects", "Records that could not be read.", rejects, "reason")
    keys = {(status,): tally.keys[status] for status in STATUSES}
    yield gauge("keys", "Keys with a model.", keys, "status")
    yield counter("evictions", "Keys dropped to stay within max_keys.", tally.evictions)

    scores = tally.scores.cumsum()[[*SCORE_BOUNDS, -1]].tolist()
    yield histogram("score", "Scores of judged events.", SCORE_BOUNDS, scores, tally.score_sum)
    yield histogram(
        "batch_duration_seconds",
        "Time to score a batch and hand its results to the sink.",
        SECONDS_BOUNDS,
        list(itertools.accumulate(tally.batches)),
        tally.batch_seconds,
    )
    yield gauge("last_event_timestamp_seconds", "When an event was last scored.", tally.last_event)
    yield gauge("event_time_seconds", "The last event's own Unix time.", tally.last_event_time)


def incident_metrics(tally: Tally, named: int) -> Iterator[Metric]:
    """Only the `named` worst incidents show a key."""
    opened = {labels: tally.opened[labels] for labels in itertools.product(KINDS, SEVERITIES)}
    yield counter("incidents_opened", "Incidents opened.", opened, "kind", "severity")
    closed = {(outcome,): tally.closed[outcome] for outcome in OUTCOMES}
    yield counter("incidents_closed", "Incidents closed.", closed, "outcome")
    yield counter("accepted_shifts", "Shifts taken as the new normal.", tally.closed["accepted"])
    yield gauge("open_incidents", "Incidents open now.", tally.open_incidents)
    yield gauge(
        "incident_score",
        "Peak score of each of the worst open or recent incidents.",
        {(i.key or "", i.feature or "", i.kind, i.severity): i.peak for i in tally.worst[:named]},
        *("key", "feature", "kind", "severity"),
    )
    yield gauge(
        "unnamed_incident_score",
        "Peak score of the worst open or recent incident that has no series of its own.",
        {(incident.severity,): incident.peak for incident in tally.worst[named:]},
        "severity",
    )


def service_metrics(telemetry: Telemetry, healthy: bool) -> Iterator[Metric]:
    build = {(__version__, platform.python_version()): 1}
    yield gauge("build_info", "Always 1.", build, "version", "python")
    yield gauge("healthy", "1 while the run loop is alive.", healthy)
    yield gauge("ready", "1 once compiled and restored.", telemetry.ready)
    yield gauge(
        "last_snapshot_timestamp_seconds", "When state was last saved.", telemetry.last_snapshot
    )
    yield gauge(
        "unsaved_since_timestamp_seconds",
        "When the oldest change that no snapshot holds was made, or 0.",
        telemetry.unsaved_since,
    )
    yield counter("commits", "Commits of input offsets.", telemetry.commits)
    yield counter("aborts", "Transactions aborted.", telemetry.aborts)
    yield counter("rebalances", "Changes of this worker's partitions.", telemetry.rebalances)
    yield counter(
        "skipped_offsets", "Offsets that left retention unread.", telemetry.skipped_offsets
    )
    yield counter("split_keys", "Keys seen on more than one partition.", telemetry.split_keys)
    for name, text, values in (
        ("lag_events", "Events waiting in an assigned partition.", telemetry.lag),
        ("restore_progress_ratio", "Share restored of a gained partition.", telemetry.restoring),
    ):
        # Copied first, because the loop's thread adds and removes partitions.
        yield gauge(name, text, {(str(p),): v for p, v in values.copy().items()}, "partition")


Values = float | Mapping[Any, float]  # one number, or one for each tuple of label values


def counter(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _fill(CounterMetricFamily(f"{PREFIX}_{name}", text, labels=labels), values)


def gauge(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _fill(GaugeMetricFamily(f"{PREFIX}_{name}", text, labels=labels), values)


def histogram(
    name: str, text: str, bounds: Sequence[float], cumulative: Sequence[int], total: float
) -> Metric:
    edges = [*(str(float(bound)) for bound in bounds), "+Inf"]
    buckets = list(zip(edges, cumulative, strict=True))
    return HistogramMetricFamily(f"{PREFIX}_{name}", text, buckets=buckets, sum_value=total)


def _fill(family: CounterMetricFamily | GaugeMetricFamily, values: Values) -> Metric:
    for labels, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(labels, value)
    return family
