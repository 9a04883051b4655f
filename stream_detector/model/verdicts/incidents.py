"""An incident's record: opening it, closing it, and when to look at a key that is away."""

import numpy as np

from stream_detector.model.keys import pace
from stream_detector.model.layout import (
    ACCEPTED,
    IS_SILENT,
    IS_STUCK,
    NO_KIND,
    OPENED,
    READY,
    RECOVERED,
    SILENT,
    STUCK,
    SUPERSEDED,
    WARMING,
    Array,
    Record,
)
from stream_detector.model.machine.chance import mix
from stream_detector.model.machine.compiling import hot, kernel

LEAST_LIFETIME = 6 * 3600.0  # of an incident whose key sends nothing more


@kernel
def set_status(key: Record, shared: Record, status: int) -> None:
    shared.by_status[key.status] -= 1
    shared.by_status[status] += 1
    key.status = status


@kernel
def _report(key: Record, slot: int, outcome: int, call: Record, log: Array) -> None:
    line = log[call.incidents]
    call.incidents += 1
    line.row, line.time, line.outcome = call.row, call.time, outcome
    line.slot, line.born = slot, key.born
    line.incident, line.opened, line.kind = key.incident, key.opened, key.kind
    line.peak, line.anomalies, line.feature = key.peak, key.anomalies, key.feature


@kernel
def open_incident(
    key: Record,
    slot: int,
    kind: int,
    feature: int,
    score: float,
    shared: Record,
    call: Record,
    log: Array,
) -> None:
    close_incident(key, slot, SUPERSEDED, shared, call, log)
    key.incident = mix(mix(mix(key.hash, shared.events), call.time), kind)
    key.opened, key.kind, key.feature = call.time, kind, feature
    key.peak, key.anomalies, key.accepting = score, kind != SILENT, False
    shared.open_incidents += 1
    if kind >= STUCK:
        set_status(key, shared, IS_STUCK if kind == STUCK else IS_SILENT)
    _report(key, slot, OPENED, call, log)


@kernel
def close_incident(
    key: Record, slot: int, outcome: int, shared: Record, call: Record, log: Array
) -> None:
    """Does nothing if none is open."""
    if key.kind == NO_KIND:
        return
    _report(key, slot, ACCEPTED if key.accepting and outcome == RECOVERED else outcome, call, log)
    if key.kind >= STUCK:
        set_status(key, shared, READY if key.ready else WARMING)
    key.kind = NO_KIND
    shared.open_incidents -= 1


@hot
def silence_counts(key: Record, plan: Record) -> bool:
    return plan.silent and key.gaps >= pace.GAPS_FOR_A_HABIT and key.gap > 0


@hot
def next_look(key: Record, plan: Record) -> float:
    """The clock time at which the key, unless it reports, turns silent or its incident expires."""
    due = key.clock + pace.allowance(key) if silence_counts(key, plan) else np.inf
    if NO_KIND < key.kind < STUCK:
        return min(due, key.clock + max(LEAST_LIFETIME, 3 * key.gap))
    return due
