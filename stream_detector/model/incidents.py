"""Incidents: when anomalies are worth a page, and when the episode is over.

An anomaly opens one if it is far stronger than a flag needs, or if evidence has added up; and in
both cases only if it passes a bar: what the key has shown before, plus a margin.
"""

import math

import numpy as np

from stream_detector.model import pace
from stream_detector.model.chance import mix
from stream_detector.model.compiling import entry, hot, kernel
from stream_detector.model.layout import (
    ACCEPTED,
    DORMANT,
    EXPIRED,
    IS_SILENT,
    IS_STUCK,
    NO_KIND,
    NO_TIME,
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
    line.row, line.slot, line.born, line.time, line.outcome = (
        call.row,
        slot,
        key.born,
        call.time,
        outcome,
    )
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
def weigh(key: Record, tails: Array, plan: Record, verdict: Record, own: bool) -> bool:
    """Add the event to the evidence and the bars; return whether it is worth an incident."""
    added = min(verdict.score, plan.knob[27]) - plan.knob[28]
    key.evidence = max(plan.knob[29] * key.evidence + added, 0.0)
    key.evidence_peak = max(key.evidence_peak, key.evidence)
    if verdict.anomaly:
        key.calm = 0
        return _worth_a_page(key, tails, plan, verdict, own)
    key.calm += key.calm < 2**31
    if own:
        fade = plan.knob[30] + plan.knob[31] / (key.events + 1)
        for view in range(len(tails)):
            tail = tails[view]
            if not math.isnan(verdict.sizes[view]):
                tail.bar = max(verdict.sizes[view], tail.bar + fade * (tail.knee - tail.bar))
        key.evidence_bar *= 1 - fade
        if key.calm == plan.knob[32]:
            _raise_bars(key, tails, plan)
    if key.calm == plan.knob[32]:
        key.evidence = key.evidence_peak = 0.0
    return False


@kernel
def _worth_a_page(key: Record, tails: Array, plan: Record, verdict: Record, own: bool) -> bool:
    needed = (
        verdict.incident_score
        + plan.knob[33] * max(0.0, math.log10(plan.knob[34] / (key.events + 1))) * own
    )
    strong = False
    for view in range(len(tails)):
        tail, size = tails[view], verdict.sizes[view]
        if own and size > tail.peak:
            tail.peak = size
        if verdict.scores[view] > verdict.anomaly_score - 1 and (
            size > tail.bar + plan.knob[35] or not own
        ):
            strong = True
    strong = (strong or verdict.kind >= len(tails)) and verdict.score > needed
    return strong or key.evidence > max(plan.knob[36] * needed, plan.knob[37] * key.evidence_bar)


@kernel
def _raise_bars(key: Record, tails: Array, plan: Record) -> None:
    """An episode raises a bar only part of the way, so the same fault alerts the next time."""
    for view in range(len(tails)):
        tail = tails[view]
        excess = tail.peak - tail.bar
        if excess > 0:
            tail.bar += min(excess, max(plan.knob[38], plan.knob[39] * excess))
        tail.peak = 0.0
    if key.evidence_peak > key.evidence_bar:
        key.evidence_bar += plan.knob[40] * (key.evidence_peak - key.evidence_bar)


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
