"""Keys coming and going: admission, eviction, silence, and an operator's corrections."""

import numpy as np

from stream_detector.model import guard
from stream_detector.model.keys import directory, pace
from stream_detector.model.layout import (
    ACCEPTED,
    DORMANT,
    EVICTED,
    EXPIRED,
    NO_KIND,
    NO_TIME,
    READY,
    RECOVERED,
    RESET,
    SILENT,
    STUCK,
    WARMING,
    Array,
    Context,
    Record,
    Tables,
)
from stream_detector.model.machine.compiling import entry, hot, kernel
from stream_detector.model.machine.fields import Records
from stream_detector.model.machine.memory import clear
from stream_detector.model.verdicts import incidents

KEYS_SWEPT_PER_EVENT = 64  # bounds what looking for silent keys can cost


@kernel
def admit(key_hash: np.uint64, tables: Tables, context: Context) -> int:
    """Give a new key a slot, that of the least active key if none is left."""
    shared, call, keys = context.shared[0], context.call[0], tables.keys
    slot = shared.slots
    if slot > context.plan[0].max_keys:
        slot = directory.least_active(keys, shared)
        incidents.close_incident(keys[slot], slot, EVICTED, shared, call, context.incidents)
        directory.unlist(context.places, keys, slot)
        shared.by_status[keys[slot].status] -= 1
        shared.evictions += 1
        _wipe(tables, slot)
    else:
        shared.slots += 1
    _start(keys[slot], key_hash, shared.events, shared)
    tables.due[slot] = np.inf
    context.places[directory.place_of(context.places, keys, key_hash)] = slot
    return slot


@kernel
def _start(key: Record, key_hash: np.uint64, born: int, shared: Record) -> None:
    key.hash, key.born, key.last_event = key_hash, born, shared.events
    key.last_time, key.kind, key.status = NO_TIME, NO_KIND, WARMING
    shared.by_status[WARMING] += 1


@kernel
def _wipe(tables: Tables, slot: int) -> None:
    clear(tables.keys[slot : slot + 1])
    clear(tables.features[slot])
    clear(tables.tails[slot])
    clear(tables.bins[slot])
    clear(tables.seen[slot])
    clear(tables.centroids[slot])
    clear(tables.covariance[slot])
    clear(tables.profile[slot])


@hot
def arrive(key: Record, slot: int, shared: Record, call: Record, log: Array) -> None:
    """Before a key's event is judged."""
    if call.time != NO_TIME:
        pace.advance_clock(shared, call.time)
    if key.status == DORMANT:
        incidents.set_status(key, shared, READY if key.ready else WARMING)
    if key.kind == SILENT:
        incidents.close_incident(key, slot, RECOVERED, shared, call, log)


@hot
def depart(
    key: Record, population: Record, row: Record, plan: Record, shared: Record, verdict: Record
) -> float:
    """After a key's event has been judged and learnt. Returns when to look at the key next."""
    if verdict.may_learn and verdict.gap >= 0 and not (row.anomaly and verdict.haste > 0):
        gap = min(verdict.gap, max(shared.clock - key.clock, key.gap))  # less any stop of the feed
        pace.learn_gap(key, gap)
        if not key.ready:
            pace.learn_gap(population, gap)
    if not key.ready and key.learnt >= plan.warmup:
        key.ready = True
        incidents.set_status(key, shared, READY)
    key.events += 1
    key.last_event, key.rules, key.clock = shared.events, row.rules, shared.clock
    shared.events += 1
    if row.time != NO_TIME:
        key.last_time, key.haste = row.time, verdict.haste if verdict.haste > 0 else 0.0
        key.carried = verdict.carried
    due = np.inf if key.last_time == NO_TIME else incidents.next_look(key, plan)
    shared.next_sweep = min(shared.next_sweep, due)
    return due


@hot
def apply_rules(matches: int, local_time: int, plan: Record, rules: Array, verdict: Record) -> None:
    """Set the verdict's limits for a key that matches these overrides and windows."""
    verdict.anomaly_score, verdict.incident_score = plan.anomaly_score, plan.incident_score
    verdict.sigmas, verdict.log_epsilon = plan.sigmas, plan.log_epsilon
    verdict.may_alert = verdict.may_learn = True
    for number in range(len(rules) - 1, -1, -1):
        rule = rules[number]
        if not matches >> number & 1:
            continue
        if rule.length == 0:
            verdict.anomaly_score, verdict.incident_score = rule.anomaly_score, rule.incident_score
            verdict.sigmas, verdict.log_epsilon = rule.sigmas, rule.log_epsilon
        elif local_time >= rule.start:
            into = (local_time - rule.start) % rule.every if rule.every else local_time - rule.start
            if into < rule.length:
                verdict.may_alert &= rule.alert
                verdict.may_learn &= rule.learn


@hot
def sweep_due(shared: Record) -> bool:
    waited = (shared.events - shared.last_sweep) * KEYS_SWEPT_PER_EVENT
    return shared.clock > shared.next_sweep and waited >= shared.slots


@kernel
def sweep(local_time: int, keys: Array, due: Array, context: Context) -> None:
    """Open an incident for each key that has fallen silent, and close those that have expired."""
    shared, plan, call = context.shared[0], context.plan[0], context.call[0]
    verdict, log = context.verdict[0], context.incidents
    shared.next_sweep, shared.last_sweep = np.inf, shared.events
    for slot in range(1, shared.slots):
        if due[slot] < shared.clock:
            key = keys[slot]
            allowed = pace.allowance(key) if incidents.silence_counts(key, plan) else np.inf
            away = min(shared.clock - key.clock, pace.seconds_between(key.last_time, shared.latest))
            apply_rules(key.rules, local_time, plan, context.rules, verdict)
            if away > allowed and verdict.may_alert:
                score = verdict.incident_score
                incidents.open_incident(key, slot, SILENT, -1, score, shared, call, log)
                due[slot] = np.inf
            else:
                if key.kind < STUCK:
                    incidents.close_incident(key, slot, EXPIRED, shared, call, log)
                if not verdict.may_alert:
                    key.clock = shared.clock  # its allowance starts when the window ends
                due[slot] = shared.clock + max(allowed - away, 0.5 * allowed)
        shared.next_sweep = min(shared.next_sweep, due[slot])


@entry
def correct(slot: int, reset: bool, tables: Tables, context: Context) -> None:
    """Forget a key's model, or accept its current level."""
    shared, call, log = context.shared[0], context.call[0], context.incidents
    key, centroids = tables.keys[slot], tables.centroids[slot]
    features = Records(tables.features[slot], len(context.filters))
    was_stuck = key.kind == STUCK
    incidents.close_incident(key, slot, RESET if reset else ACCEPTED, shared, call, log)
    if reset:
        key_hash, born = key.hash, key.born
        shared.by_status[key.status] -= 1
        _wipe(tables, slot)
        _start(key, key_hash, born, shared)
        tables.due[slot] = np.inf
    elif key.seeded:
        guard.accept(key, features, centroids, context.plan[0].clusters, not was_stuck)
        key.evidence = 0.0
        for j in range(len(features)):
            if was_stuck and features[j].run:
                features[j].longest_run = 2**30
