"""The compiled loop: for each event in order, score it against its key's model, then learn it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_detector.model import (
    auto,
    baseline,
    categories,
    classic,
    daily,
    directory,
    episodes,
    guard,
    moments,
    pace,
    roster,
)
from stream_detector.model.compiling import entry
from stream_detector.model.layout import FLEET, FOREIGN, POPULATION, Array, Context, Model, Tables
from stream_detector.model.memory import prefetch

POPULATION_WARMUP = 200
CACHED_SLOTS = 100  # more than these no longer fit the processor's nearest caches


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
        verdict, notes, log = context.verdict[0], context.notes, context.incidents
        keys, index, d = tables.keys, context.index, values.shape[1]
        population, mask = keys[POPULATION], np.uint64(len(index) - 1)
        while call.row < len(events):
            if call.reasons == len(context.reasons) or call.incidents + 2 * shared.slots + 4 > len(
                log
            ):
                return
            at = np.uint64(call.row)
            if shared.slots > CACHED_SLOTS and call.row + 4 < len(events):
                place = events[at + np.uint64(4)].hash & mask
                prefetch(index[place : place + np.uint64(1)])
                soon = np.uint64(index[events[at + np.uint64(1)].hash & mask])
                prefetch(keys[soon : soon + np.uint64(1)])
                prefetch(tables.features[soon])
                prefetch(tables.tails[soon])
                prefetch(tables.centroids[soon])
                prefetch(tables.covariance[soon])

            row, call.time = events[at], events[at].time
            slot = np.int64(index[directory.place_of(index, keys, row.hash)])
            if call.learn:
                if slot == directory.ABSENT:
                    if shared.slots == len(keys) and shared.slots <= plan.max_keys:
                        return
                    slot, row.admitted = roster.admit(row.hash, tables, context), True
                roster.arrive(keys[np.uint64(slot)], slot, shared, call, log)
            key, known = keys[np.uint64(slot)], slot != directory.ABSENT
            ready = known and key.ready
            roster.apply_rules(row.rules, row.local_time, plan, context.rules, verdict)
            verdict.may_learn &= not (plan.frozen and ready)
            verdict.gap = pace.gap_before(key, row.time)
            if is_auto:
                daily.place_in_week(row.local_time, tables.bins.shape[1], verdict)
                pace.note_haste(key, population, verdict)
            foreign_score = row.distance
            row.slot, row.warming, row.cluster = slot, True, -1
            row.distance, row.log_density = 0.0, math.nan
            fleet = context.fleet[: len(context.fleet) * (shared.slots > FLEET)]

            # A key too new to judge itself goes first to the population's model.
            for turn in range(1 if ready or plan.method == FOREIGN else 0, 1 + known):
                own, judging = turn == 1, np.uint64(slot * turn)
                head, features = keys[judging], tables.features[judging]
                centroids, covariance = tables.centroids[judging], tables.covariance[judging]
                model = Model(
                    head, features, tables.tails[judging], centroids, covariance, tables.profile[judging],
                    tables.bins[judging], plan, verdict, notes, context.near, context.factor, context.filters,
                )  # fmt: skip
                moments.deviate(values[at], features, notes, verdict)
                absent = moments.missing(notes, d) if verdict.present < d else 0
                shared.missing_values += absent * (own and call.learn)
                verdict.own, verdict.persistence, verdict.allowed = own, 0.0, guard.NOTHING

                stale = False
                if verdict.present and not math.isnan(foreign_score):
                    verdict.distance, verdict.log_density = foreign_score, math.nan
                    method.judge(model)
                    if ready if own else population.ready and len(fleet) > 0:
                        method.conclude(model, texts[at], tables.seen[slot], context.popular)
                        row.score, row.anomaly, row.warming = verdict.score, verdict.anomaly, False
                        row.cluster, row.distance = verdict.nearest, verdict.distance
                        row.log_density = verdict.log_density
                        if verdict.anomaly:
                            reason = context.reasons[call.reasons]
                            reason.row, reason.kind, reason.population = (
                                call.row,
                                verdict.kind,
                                not own,
                            )
                            verdict.feature = method.give_reason(model, reason)
                            call.reasons += 1
                        if len(bands):
                            method.draw_band(model, bands[at])
                        if call.learn:
                            episodes.weigh(key, verdict)
                            if verdict.anomaly:
                                row.alert = episodes.follow_anomaly(
                                    key, slot, model.bins, verdict, shared, call, log
                                )
                            else:
                                episodes.follow_calm(key, slot, shared, call, log)
                    if call.learn:
                        verdict.allowed = guard.permission(
                            head, features, centroids, notes, plan, verdict
                        )
                        method.learn(model, fleet)
                        stale = verdict.allowed == guard.EVERYTHING and baseline.refresh_due(head)
                elif call.learn and verdict.may_learn and absent < d:
                    if head.seeded:
                        baseline.learn_slowly(features, covariance, notes, 1 / head.weight)
                    else:
                        baseline.gather(head, centroids, notes, d)
                    stale = head.seeded or head.learnt == plan.first_events
                    if stale and not head.seeded:
                        baseline.seed_gaussian(
                            head, features, centroids, covariance, notes, context.near
                        )
                if stale:
                    baseline.refresh(head, features, centroids, covariance, plan, notes)
                    if not head.seeded:
                        baseline.seed_clusters(
                            head,
                            features,
                            centroids,
                            model.tails,
                            plan,
                            context.starts,
                            context.near,
                        )
                    method.after_refresh(model)
                population.ready = population.learnt >= POPULATION_WARMUP

            if call.learn:
                if is_auto and texts.shape[1] and verdict.may_learn:
                    categories.learn(texts[at], tables.seen[slot], context.popular, plan.memory)
                tables.due[np.uint64(slot)] = roster.depart(
                    key, population, row, plan, shared, verdict
                )
                if roster.sweep_due(shared):
                    roster.sweep(row.local_time, keys, tables.due, context)
            call.row += 1

    run.__qualname__ = "run_auto" if is_auto else "run_classic"  # names its cache file
    return entry(run)
