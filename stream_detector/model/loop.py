"""The compiled loop: for each event in order, score it against its key's model, then learn it."""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from stream_detector.model import (
    auto,
    baseline,
    categories,
    classic,
    daily,
    directory,
    guard,
    incidents,
    level,
    moments,
    pace,
    reasons,
    roster,
)
from stream_detector.model.compiling import entry, hot, kernel
from stream_detector.model.layout import *
from stream_detector.model.thresholds import learn_tail

KEYS_FOR_A_POPULATION = 20
FAR = 3


def build(is_auto: bool) -> Callable[..., None]:
    """The loop for the default method, or for the others: no user compiles what they don't run."""
    judge, explain, score_of = (
        (auto.judge, auto.explain, auto.score_of)
        if is_auto
        else (classic.judge, classic.explain, classic.score_of)
    )
    learn, learn_clusters = (
        (auto.learn, auto.learn_clusters) if is_auto else (classic.learn, classic.learn_clusters)
    )

    @hot
    def assess(event: Array, model: Model, context: Context, own: bool) -> None:
        plan, verdict = context.plan[0], context.verdict[0]
        judge(event, model, context, own)
        verdict.kind, verdict.score = 0, -np.inf
        for view in range(len(model.tails)):
            if plan.filtered and verdict.scores[view] > 1 and view != BURST:
                explain(view, event, model, context)
                kept = reasons.mute(event, context.filters, context.work)
                size = math.log(1 + kept * math.expm1(verdict.sizes[view]))
                verdict.scores[view] = score_of(view, size, model, context)
                if not is_auto:
                    verdict.muted = kept < 0.5
            if verdict.scores[view] > verdict.score and view != BURST:
                verdict.kind, verdict.score = view, verdict.scores[view]
        verdict.score = verdict.numeric_score = (
            max(verdict.score - plan.knob[41], 0.5 * verdict.score) if is_auto else verdict.score
        )

    @hot
    def absorb(event: Array, model: Model, context: Context, own: bool) -> None:
        plan, verdict, work, key = context.plan[0], context.verdict[0], context.work, model.key
        allowed = guard.EVERYTHING
        if not verdict.may_learn or verdict.kind == STUCK or (plan.frozen and key.ready):
            allowed = guard.NOTHING
        elif key.ready:
            allowed = guard.permission(model, plan, verdict, work)
        rate, verdict.allowed = 0.0, allowed
        if allowed != guard.NOTHING:
            learn_clusters(event, model, context)
        if allowed == guard.EVERYTHING:
            rate = baseline.age(key, plan, verdict.gap if own else math.nan)
            learn(event, model, context, rate, own)
            for view in range(len(model.tails)):
                if not math.isnan(verdict.sizes[view]):
                    learn_tail(model.tails[view], verdict.sizes[view], key.weight)
        if is_auto and own:
            key.longest_run = level.follow_course(event, model.features, work, 1 / key.weight)
            if verdict.has_profile:
                daily.follow_residual(model.features, work, min(plan.knob[42] * rate, 0.25))
        if allowed == guard.EVERYTHING:
            baseline.learn_gaussian(event, model.features, model.covariance, work, rate)
            if baseline.refresh_due(key):
                baseline.refresh(key, model.features, model.centroids, model.covariance, plan, work)

    @kernel
    def give_reason(event: Array, model: Model, context: Context, own: bool) -> int:
        """Note why the event was flagged; return its top feature."""
        plan, verdict, work, call = (
            context.plan[0],
            context.verdict[0],
            context.work,
            context.call[0],
        )
        reason, d = context.reasons[call.reasons], len(event)
        call.reasons += 1
        reason.row, reason.population = call.row, not own
        reason.kind = verdict.kind if is_auto else classic.view_of(plan.method)
        reach, first, end = 0.0, 0, d
        if verdict.kind == CATEGORY:
            first, end = d, work.shape[1]
        elif verdict.kind == BURST:
            reason.feature[0], reason.feature[1], reason.feature[2] = GAP_FEATURE, -1, -1
            reason.actual[0], reason.share[0] = verdict.gap, 1.0
            reason.expected[0], reason.width[0] = verdict.usual_gap, 0.9 * verdict.usual_gap
            return GAP_FEATURE
        elif verdict.kind == STUCK:
            reasons.explain_spread(event, model.features, work)
            for j in range(d):
                work[SHARE, j] = level.stuck_score(model.features[j], event[j], model.key.weight)
            reach = 3.0
        else:
            reach = explain(verdict.kind, event, model, context)
            if plan.filtered:
                reasons.mute(event, context.filters, work)
        reasons.note(event, work, first, end, reach, reason)
        return reason.feature[0]

    @kernel
    def draw_band(event: Array, model: Model, context: Context, band: Array) -> None:
        verdict, work = context.verdict[0], context.work
        view = verdict.kind if verdict.anomaly and verdict.kind < BURST else 0
        if is_auto and not verdict.anomaly:
            view = (
                COVARIANCE
                if math.isnan(verdict.sizes[TIME_OF_DAY]) or len(event) > 1
                else TIME_OF_DAY
            )
        reach = explain(view, event, model, context)
        for j in range(len(event)):
            band[0, j], band[1, j] = work[EXPECTED, j], reach * work[WIDTH, j]

    def run(
        values: Array, texts: Array, events: Array, bands: Array, tables: Tables, context: Context
    ) -> None:
        plan, shared, call = context.plan[0], context.shared[0], context.call[0]
        verdict, work, log = context.verdict[0], context.work, context.incidents
        population = tables.keys[POPULATION]
        while call.row < len(events):
            if call.reasons == len(context.reasons) or call.incidents + 2 * shared.slots + 4 > len(
                log
            ):
                return
            row = events[call.row]
            event = values[call.row]
            call.time = row.time
            slot = np.int64(context.index[directory.place_of(context.index, tables.keys, row.hash)])
            if call.learn:
                if slot == directory.ABSENT:
                    if shared.slots == len(tables.keys) and shared.slots <= plan.max_keys:
                        return
                    slot, row.admitted = roster.admit(row.hash, tables, context), True
                if row.time != NO_TIME:
                    pace.advance_clock(shared, row.time)
            known = slot != directory.ABSENT
            key = tables.keys[slot]
            roster.apply_rules(row.rules, row.local_time, plan, context.rules, verdict)
            daily.place_in_week(row.local_time, tables.bins.shape[1], verdict)
            verdict.gap = pace.gap_before(key, row.time) if known else math.nan
            verdict.usual_gap = key.gap if key.gaps >= pace.LEAST_GAPS else population.gap
            verdict.haste = (
                pace.haste_after(key, verdict.gap, population.gap)
                if is_auto and verdict.gap >= 0
                else math.nan
            )
            row.slot, row.warming, row.cluster, row.log_density = slot, True, -1, math.nan
            foreign_score, row.distance = row.distance, 0.0

            if call.learn:
                if key.status == DORMANT:
                    incidents.set_status(key, shared, READY if key.ready else WARMING)
                if key.kind == SILENT:
                    incidents.close_incident(key, slot, RECOVERED, shared, call, log)

            # A key too new to judge itself goes first to the population's model.
            ready = known and key.ready
            for turn in range(1 if ready or plan.method == FOREIGN else 0, 1 + known):
                own = turn == 1
                model = baseline.model_at(tables, slot if own else POPULATION)
                verdict.present = moments.deviate(event, model.features, work)
                if own and verdict.present < len(event) and call.learn:
                    for j in range(len(event)):
                        shared.missing_values += not moments.present(event[j])
                if not model.key.seeded or verdict.present == 0 or math.isnan(foreign_score):
                    if call.learn and verdict.may_learn and baseline.any_present(event):
                        if model.key.seeded:
                            baseline.learn_gaussian(
                                event, model.features, model.covariance, work, 1 / model.key.weight
                            )
                            baseline.refresh(
                                model.key,
                                model.features,
                                model.centroids,
                                model.covariance,
                                plan,
                                work,
                            )
                        else:
                            baseline.gather(event, model, context)
                    continue
                verdict.nearest, verdict.log_density, verdict.distance = -1, math.nan, foreign_score
                verdict.muted = False
                verdict.has_profile = (
                    own
                    and verdict.bin >= 0
                    and daily.known_before_today(model.bins[verdict.bin], verdict.day)
                )
                assess(event, model, context, own)

                if ready if own else population.ready and shared.slots > KEYS_FOR_A_POPULATION:
                    if is_auto:
                        best = verdict.score
                        extra = 0.0
                        verdict.scores[CATEGORY] = 0.0
                        if texts.shape[1]:
                            verdict.scores[CATEGORY] = (
                                categories.category_score(
                                    texts[call.row],
                                    tables.seen[slot],
                                    context.popular,
                                    work,
                                    len(event),
                                )
                                - plan.knob[43]
                            )
                        for view in range(BURST, CATEGORY + 1):
                            score = verdict.scores[view]
                            extra += max(min(score, best) - plan.knob[44], 0.0)
                            if score > best:
                                best, verdict.kind = score, view
                        verdict.score = best + extra
                        if own and plan.stuck and key.longest_run >= level.LEAST_STUCK_RUN - 1:
                            for j in range(len(event)):
                                score = level.stuck_score(
                                    model.features[j],
                                    event[j] if work[SCALE, j] > 0 else model.features[j].last,
                                    key.weight,
                                )
                                if score > verdict.incident_score:
                                    verdict.kind, verdict.score = STUCK, max(score, verdict.score)
                        verdict.anomaly = verdict.score > verdict.anomaly_score
                    else:
                        verdict.anomaly = (
                            classic.beyond_threshold(model.centroids, plan, verdict)
                            and not verdict.muted
                        )
                    row.score, row.anomaly, row.warming = verdict.score, verdict.anomaly, False
                    row.cluster, row.distance, row.log_density = (
                        verdict.nearest,
                        verdict.distance,
                        verdict.log_density,
                    )
                    feature = -1
                    if verdict.anomaly:
                        feature = give_reason(event, model, context, own)
                    if len(bands):
                        draw_band(event, model, context, bands[call.row])
                    if call.learn:
                        worth = incidents.weigh(key, model.tails, plan, verdict, own)
                        if verdict.anomaly:
                            if (
                                is_auto
                                and own
                                and verdict.bin >= 0
                                and daily.habitual(
                                    model.bins[verdict.bin % BINS_PER_DAY],
                                    verdict.day,
                                    verdict.sizes[CLUSTER],
                                )
                            ):
                                worth = False
                                for view in range(TAILS):
                                    model.tails[view].peak = 0.0
                            kind = np.int64(context.reasons[call.reasons - 1].kind)
                            if key.kind == STUCK and kind != STUCK:
                                incidents.close_incident(key, slot, RECOVERED, shared, call, log)
                            if verdict.may_alert and (
                                key.kind != STUCK
                                if kind == STUCK
                                else worth and key.kind == NO_KIND
                            ):
                                incidents.open_incident(
                                    key, slot, kind, feature, verdict.score, shared, call, log
                                )
                                row.alert = True
                            elif key.kind != NO_KIND:
                                key.peak = max(key.peak, verdict.score)
                                key.anomalies += 1
                        elif key.kind != NO_KIND and (
                            key.calm >= plan.knob[32] or key.kind == STUCK
                        ):
                            incidents.close_incident(key, slot, RECOVERED, shared, call, log)
                if call.learn:
                    absorb(event, model, context, own)
                    if not own:
                        population.events += 1
                        population.ready = population.learnt >= 200

            if call.learn:
                if verdict.may_learn and not (plan.frozen and ready):
                    if texts.shape[1]:
                        categories.learn_categories(
                            texts[call.row], tables.seen[slot], context.popular, plan.memory
                        )
                    if (
                        verdict.gap >= 0
                        and not row.anomaly
                        or verdict.gap >= 0
                        and verdict.haste == 0
                    ):
                        gap = min(verdict.gap, max(shared.clock - key.clock, key.gap))
                        pace.learn_gap(key, gap)
                        if not ready:
                            pace.learn_gap(population, gap)
                if not ready and key.learnt >= plan.warmup:
                    key.ready = True
                    incidents.set_status(key, shared, READY)
                key.events += 1
                key.last_event, key.rules, key.clock = shared.events, row.rules, shared.clock
                shared.events += 1
                if row.time != NO_TIME:
                    key.last_time = row.time
                    key.haste = verdict.haste if verdict.haste > 0 else 0.0
                    tables.due[slot] = incidents.next_look(key, plan)
                    shared.next_sweep = min(shared.next_sweep, tables.due[slot])
                    if roster.sweep_due(shared):
                        roster.sweep(row.local_time, tables.keys, tables.due, context)
            call.row += 1

    run.__qualname__ = "run_auto" if is_auto else "run_classic"  # names its cache file
    return entry(run)
