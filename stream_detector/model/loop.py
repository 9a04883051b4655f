"""The compiled loop: for each event in order, score it against its key's model, then learn it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_detector.model import auto, baseline, classic, guard
from stream_detector.model.keys import directory, pace, roster
from stream_detector.model.layout import (
    FLEET,
    FOREIGN,
    POPULATION,
    Array,
    Context,
    Index,
    Model,
    Record,
    Tables,
)
from stream_detector.model.machine.compiling import entry, hot, inlined
from stream_detector.model.machine.fields import Records
from stream_detector.model.machine.memory import prefetch
from stream_detector.model.verdicts import episodes
from stream_detector.model.views import categories, daily, moments, ratio

POPULATION_WARMUP = 200
CACHED_SLOTS = 100  # more than these no longer fit the processor's nearest caches
PREFETCHED_FEATURES = 16  # a larger covariance would push the rest out of the nearest cache
INDEX_AHEAD, MODEL_AHEAD = 6, 2  # events


def build(is_auto: bool) -> Callable[..., None]:
    """The loop for the default method, or for the others: nobody compiles what they don't run."""
    method: Any = auto if is_auto else classic

    def run(
        values: Array, texts: Array, events: Array, bands: Array, tables: Tables, context: Context
    ) -> None:
        """Go on from `call.row`, and stop early if the tables or the logs need more room.

        `values` is (n, d), `texts` (n, categorical fields) of hashes, `events` (n,) EVENT, and
        `bands` (n or 0, 3, d). The last two are filled in.
        """
        plan, shared, call = context.plan[0], context.shared[0], context.call[0]
        keys, verdict, log, d = tables.keys, context.verdict[0], context.incidents, values.shape[1]
        index = context.places
        population, notes = keys[POPULATION], Records(context.notes, d + texts.shape[1])
        while call.row < len(events):
            most_lines = call.incidents + 2 * shared.slots + 4
            if call.reasons == len(context.reasons) or most_lines > len(log):
                return
            at = np.uint64(call.row)
            if shared.slots > CACHED_SLOTS and call.row + INDEX_AHEAD < len(events):
                _prefetch(events[at:], values[at:], verdict.bin, index, tables)
            row, call.time = events[at], events[at].time
            foreign_score = row.distance if plan.method == FOREIGN else 0.0
            _clear(row)

            slot: Index = np.int64(index[directory.place_of(index, keys, row.hash)])
            if call.learn:
                if slot == directory.ABSENT:
                    if shared.slots == len(keys) and shared.slots <= plan.max_keys:
                        return
                    slot, row.admitted = roster.admit(row.hash, tables, context), True
                roster.arrive(keys[np.uint64(slot)], slot, shared, call, log)
            key, known, row.slot = keys[np.uint64(slot)], slot != directory.ABSENT, slot
            ready = known and key.ready
            roster.apply_rules(row.rules, row.local_time, plan, context.rules, verdict)
            verdict.may_learn &= not (plan.frozen and ready)
            verdict.gap = pace.gap_before(key, row.time)
            if is_auto:
                daily.place_in_week(row.local_time, tables.bins.shape[1], verdict)
                pace.note_haste(key, population, row, verdict)
            fleet = context.fleet[: len(context.fleet) * (shared.slots > FLEET)]

            # A key too new to judge itself goes first to the population's model, then to its own.
            own = ready or plan.method == FOREIGN
            while known or not own:
                model, stale = _model(np.uint64(slot * own), d, notes, tables, context), False
                moments.deviate(values[at], model.features, notes, verdict)
                absent = moments.missing(notes, d) if verdict.present < d else 0
                shared.missing_values += absent * (own and call.learn)
                verdict.own, verdict.persistence, verdict.onset = own, 0.0, False
                if verdict.present and not math.isnan(foreign_score):
                    verdict.distance, verdict.log_density = foreign_score, math.nan
                    verdict.series = is_auto and own and pace.is_series(key)
                    if is_auto and not verdict.series:
                        ratio.note_usual(model.features, notes, tables, slot)
                    method.judge(model)
                    if ready if own else population.ready and len(fleet) > 0:
                        method.conclude(model, texts[at], tables.seen[slot], context.popular)
                        _publish(verdict, row)
                        if verdict.anomaly:
                            reason = _next_reason(context.reasons, verdict, call)
                            verdict.feature = method.give_reason(model, reason)
                        if len(bands):
                            method.draw_band(model, bands[at])
                        if call.learn:
                            row.alert = episodes.follow(key, slot, model, shared, call, log)
                    if call.learn:
                        verdict.allowed = guard.permission(model)
                        method.learn(model, fleet)
                        learnt = verdict.allowed == guard.EVERYTHING
                        stale = learnt and baseline.refresh_due(model.key, verdict)
                elif call.learn and verdict.may_learn and absent < d:
                    stale = baseline.learn_unjudged(model)
                if stale:
                    baseline.refresh(model)
                    if not model.key.seeded:
                        baseline.seed_clusters(model, context.starts)
                    method.after_refresh(model)
                if own:
                    break
                population.ready, own = population.learnt >= POPULATION_WARMUP, True

            if call.learn:
                if is_auto and texts.shape[1] and verdict.may_learn:
                    categories.learn(texts[at], tables.seen[slot], context.popular, plan.memory)
                due = roster.depart(key, population, row, plan, shared, verdict)
                tables.due[np.uint64(slot)] = due
                if roster.sweep_due(shared):
                    roster.sweep(row.local_time, keys, tables.due, context)
            call.row += 1

    run.__qualname__ = "run_auto" if is_auto else "run_classic"  # names its cache file
    return entry(run)


@hot
def _prefetch(events: Array, values: Array, now: int, index: Array, tables: Tables) -> None:
    """The index entry of a later event, and the model that a sooner one most likely needs."""
    mask, one = np.uint64(len(index) - 1), np.uint64(1)
    place = events[INDEX_AHEAD].hash & mask
    prefetch(index[place : place + one])
    prefetch(values[INDEX_AHEAD])
    slot = np.uint64(index[events[MODEL_AHEAD].hash & mask])
    prefetch(tables.keys[slot : slot + one])
    prefetch(tables.due[slot : slot + one])
    prefetch(tables.features[slot])
    prefetch(tables.tails[slot])
    if tables.covariance.shape[2] <= PREFETCHED_FEATURES:
        prefetch(tables.covariance[slot])
    for row in range(tables.centroids.shape[1]):
        prefetch(tables.centroids[slot, row, :1])
    if 0 <= now < tables.bins.shape[1]:
        prefetch(tables.bins[slot, now : now + 1])
        prefetch(tables.profile[slot, now])


@inlined
def _model(slot: Index, d: int, notes: Records, tables: Tables, context: Context) -> Model:
    return Model(
        key=tables.keys[slot],
        features=Records(tables.features[slot], d),
        tails=tables.tails[slot],
        centroids=tables.centroids[slot],
        covariance=tables.covariance[slot],
        profile=tables.profile[slot],
        bins=tables.bins[slot],
        plan=context.plan[0],
        verdict=context.verdict[0],
        notes=notes,
        near=context.near,
        factor=context.factor,
        filters=context.filters,
    )


@hot
def _clear(row: Record) -> None:
    """The result of an event that no model judges."""
    row.score, row.anomaly, row.alert, row.warming = 0.0, False, False, True
    row.cluster, row.distance, row.log_density, row.admitted = -1, 0.0, math.nan, False


@hot
def _publish(verdict: Record, row: Record) -> None:
    row.score, row.anomaly, row.warming = verdict.score, verdict.anomaly, False
    row.cluster, row.distance = verdict.nearest, verdict.distance
    row.log_density = verdict.log_density


@hot
def _next_reason(reasons: Array, verdict: Record, call: Record) -> Record:
    reason = reasons[call.reasons]
    reason.row, reason.kind, reason.population = call.row, verdict.kind, not verdict.own
    call.reasons += 1
    return reason
