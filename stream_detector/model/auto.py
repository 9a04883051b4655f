"""The default method: several views of one event, of which the strongest wins."""

import math

import numpy as np

from stream_detector.model import (
    baseline,
    categories,
    daily,
    gaussian,
    kmeans,
    level,
    reasons,
    steps,
)
from stream_detector.model.chance import MULTIPLIER
from stream_detector.model.compiling import hot, kernel
from stream_detector.model.guard import CLUSTERS_ONLY, EVERYTHING, NOTHING
from stream_detector.model.layout import (
    BURST,
    CATEGORY,
    CHANGE,
    CLUSTER,
    COVARIANCE,
    FLOOR,
    GAP_FEATURE,
    LEVEL,
    RELATION,
    STUCK,
    TIME_OF_DAY,
    Array,
    Model,
    Record,
)
from stream_detector.model.thresholds import size_at, tail_score

SOFTNESS = 2.0  # of the crowd distance, in usual squared distances
LEAST_RADIUS = 0.7  # per feature
# Every further view adds false alarms, so below UNDISCOUNTED its score falls more steeply.
UNDISCOUNTED, STEEPNESS = 5.0, 3.0
BURST_DISCOUNT, CATEGORY_DISCOUNT = 1.2, 0.3
CARRIED = 0.7  # of a burst's surprises, from one of its events to the next
RECORD_SCORE = 3.01  # a record is as rare as one in the events so far: enough for a default flag
STUCK_SCORE = 5.0
MATURE, STUDY_EVERY = 1000, 4  # a mature key's slowest statistics need only a sample of its events


@hot
def judge(model: Model) -> None:
    """Score the noted event's values. The population's model knows nothing of their course."""
    key, features, notes, verdict = model.key, model.features, model.notes, model.verdict
    k, sizes, completion = model.plan.clusters, verdict.sizes, len(features) / verdict.present

    kmeans.measure(features, model.centroids, k, notes, model.near)
    verdict.nearest = kmeans.nearest(model.centroids, k, model.near, 0.0)
    verdict.nearest_squared = model.near[0, np.uint64(verdict.nearest)] * completion
    verdict.distance = math.sqrt(verdict.nearest_squared)
    radius = SOFTNESS * key.radius / completion
    sizes[CLUSTER] = 0.5 * math.log(
        kmeans.crowd_squared(model.centroids, k, model.near, radius, key.weight)
    )

    factor, _ = baseline.factor_for(model)
    sizes[COVARIANCE] = math.log(
        FLOOR + gaussian.mahalanobis_squared(factor, notes) / verdict.present
    )

    sizes[RELATION] = sizes[LEVEL] = sizes[CHANGE] = sizes[TIME_OF_DAY] = math.nan
    sizes[BURST], verdict.record, verdict.has_profile = verdict.haste, 0.0, False
    verdict.series = verdict.own and (key.gap < 1800 or key.gap_spread <= 0.3 * key.gap)
    if verdict.series:
        offset = level.level_offset(features, notes)
        if offset > level.OFF:
            sizes[LEVEL] = math.log(FLOOR + offset * offset)
        if key.related:
            sizes[RELATION] = math.log(FLOOR + gaussian.relation_squared(features, factor, notes))
        if key.smooth:
            sizes[CHANGE] = math.log(FLOOR + steps.change_squared(features, notes))
        now = np.uint64(verdict.bin)
        if verdict.bin >= 0 and daily.known_before_today(model.bins[now], verdict.day):
            squared = daily.residual_squared(features, model.profile[now], notes, key, verdict)
            verdict.has_profile = True
            sizes[TIME_OF_DAY] = math.log(FLOOR + squared) if squared >= 0 else math.nan

    kind, best, suspicion = CLUSTER, 0.0, 0.0
    for view in range(BURST + 1):
        verdict.scores[view] = 0.0
        if math.isnan(sizes[view]):
            continue
        score = tail_score(model.tails[view], sizes[view])
        if model.plan.filtered and score > 1 and view != BURST:
            explain(view, model)
            left = reasons.mute(model.filters, notes) * math.expm1(sizes[view])
            score = tail_score(model.tails[view], math.log1p(left))
        verdict.scores[view] = score
        if view != BURST:
            suspicion = max(suspicion, score)
            if view != CLUSTER:
                score = min(score, UNDISCOUNTED - STEEPNESS * (UNDISCOUNTED - score))
            if score > best:
                kind, best = view, score
    if verdict.record > 0 and model.plan.filtered:
        reasons.explain_spread(features, notes)
        daily.explain_time_of_day(features, notes, np.bool_(True))
        verdict.record *= reasons.mute(model.filters, notes) > 0
    if verdict.record > 0 and best < RECORD_SCORE:
        kind, best = TIME_OF_DAY, RECORD_SCORE
    verdict.kind, verdict.score, verdict.suspicion = kind, best, suspicion


@hot
def conclude(model: Model, texts: Array, seen: Array, popular: Array) -> None:
    """Add what is independent of the values, the key's pace and categories; and look for stuck."""
    verdict, category = model.verdict, 0.0
    if len(texts):
        category = categories.score(texts, seen, popular, model.notes, len(model.features))
    # Independent surprises add up, less the 1 that each may well reach by chance.
    others = CARRIED * verdict.carried
    for view, score in (
        (BURST, verdict.scores[BURST] - BURST_DISCOUNT),
        (CATEGORY, category - CATEGORY_DISCOUNT),
    ):
        others += max(min(score, verdict.score) - 1, 0.0)
        if score > verdict.score:
            verdict.kind, verdict.score = view, score
    verdict.score += others
    verdict.carried = (
        CARRIED * verdict.carried + max(verdict.suspicion - 1.2, 0.0) + max(category - 1.5, 0.0)
    )
    if verdict.own and model.plan.stuck and model.key.longest_run >= steps.LEAST_STUCK_RUN - 1:
        score = steps.stuck_score(model.features, model.notes, model.key.weight)
        if score > STUCK_SCORE:
            verdict.kind, verdict.score = STUCK, max(score, verdict.score)
    verdict.anomaly = verdict.score > verdict.anomaly_score


@kernel
def explain(view: int, model: Model) -> float:
    """Note a view's explanation; return its reach."""
    features, notes, verdict = model.features, model.notes, model.verdict
    reasons.explain_spread(features, notes)
    needed = verdict.anomaly_score
    if view != CLUSTER:
        needed = max(needed, UNDISCOUNTED - (UNDISCOUNTED - needed) / STEEPNESS)
    squared = max(math.expm1(size_at(model.tails[view], needed)), FLOOR)
    if view == CLUSTER:
        _explain_crowd(
            features, model.centroids, model.plan.clusters, model.key.radius, notes, model.near
        )
    elif view <= RELATION:
        gaussian.explain_relation(baseline.factor_for(model)[0], notes)
        return (
            math.sqrt(squared * verdict.present) if view == COVARIANCE else model.plan.band_spreads
        )
    elif view == LEVEL:
        level.explain_level(features, notes)
    elif view == CHANGE:
        steps.change_squared(features, notes)
    else:
        daily.explain_time_of_day(features, notes, verdict.record > 0)
        return model.plan.band_spreads
    return math.sqrt(squared)


@kernel
def _explain_crowd(
    features: Array, centroids: Array, k: int, radius: float, notes: Array, near: Array
) -> None:
    """Expect the centroids' mean, each weighted by how much it vouches for the event."""
    total = 0.0
    for c in range(k):
        total += near[1, c]
    for j in range(len(features) if total > 0 else 0):
        notes[j].expected, notes[j].width = 0.0, math.sqrt(radius) / features[j].metric
        for c in range(k):
            notes[j].expected += near[1, c] / total * centroids[j, c]
    reasons.share_by_width(notes, len(features))


@hot
def draw_band(model: Model, band: Array) -> None:
    """Each feature given the others or the time of day, whichever view wins, so that it is steady."""
    explain(np.int64(COVARIANCE), model)
    if model.verdict.has_profile and not model.key.related:
        daily.explain_time_of_day(model.features, model.notes, np.bool_(False))
    reasons.draw_band(model.features, model.notes, model.plan.band_spreads, band)


@hot
def give_reason(model: Model, reason: Record) -> int:
    """Returns the top feature."""
    features, notes, verdict = model.features, model.notes, model.verdict
    if verdict.kind == BURST:
        reason.feature[0], reason.feature[1], reason.share[0] = GAP_FEATURE, -1, 1.0
        reason.actual[0], reason.expected[0] = verdict.gap, verdict.usual_gap
        reason.low[0], reason.high[0] = 0.1 * verdict.usual_gap, 10 * verdict.usual_gap
        return GAP_FEATURE
    first, end, reach = 0, len(features), model.plan.band_spreads
    if verdict.kind == CATEGORY:
        first, end = end, len(notes)
    elif verdict.kind == STUCK:
        reasons.explain_spread(features, notes)
        steps.stuck_score(features, notes, model.key.weight)
    else:
        reach = explain(verdict.kind, model)
        reasons.mute(model.filters, notes)
    return reasons.write(features, notes, first, end, reach, verdict.kind != STUCK, reason)


@hot
def learn(model: Model, fleet: Array) -> None:
    key, features, notes, verdict = model.key, model.features, model.notes, model.verdict
    centroids, squared, allowed = model.centroids, verdict.nearest_squared, verdict.allowed
    if allowed != NOTHING:
        kmeans.offer(key, features, centroids, model.plan.clusters, verdict.nearest, squared, notes)
        kmeans.pull(
            len(features), centroids, verdict.nearest, kmeans.trust(squared, key.radius), notes
        )
    rate = 0.0
    if allowed == EVERYTHING:
        rate = baseline.age(key, model.plan, verdict)
        key.radius += rate * (min(squared, 6 * key.radius) - key.radius)
        key.radius = max(key.radius, LEAST_RADIUS * len(features))
        mature = key.weight > MATURE
        # By the golden ratio, so that the sample falls in step with no cycle in the data.
        if not mature or (np.uint64(key.learnt) * MULTIPLIER) >> np.uint64(62) == 0:
            _study(features, centroids, notes, verdict, STUDY_EVERY * rate if mature else rate)
    if verdict.series:
        if verdict.has_profile:
            daily.follow_residuals(features, notes, key)
        if verdict.bin >= 0 and allowed == EVERYTHING:
            now = np.uint64(verdict.bin)
            daily.learn_profile(
                features, model.profile[now], model.bins[now], verdict.day, key.gap, notes
            )
        if allowed != CLUSTERS_ONLY:  # a lone spike leaves no echo
            level.follow_level(features, centroids, notes, key, verdict.may_learn)
        for j in range(len(features) if key.related else 0):
            features[j].strain = notes[j].strain
    if verdict.own:
        steps.follow_steps(features, notes, key)
    if allowed == EVERYTHING:
        baseline.settle(model, fleet, rate)


@hot
def _study(features: Array, centroids: Array, notes: Array, verdict: Record, rate: float) -> None:
    for j in range(len(features)):
        feature, value = features[j], notes[j].value
        if notes[j].scale > 0:
            gap = min(abs(value - centroids[j, np.uint64(verdict.nearest)]), 4 * feature.spread)
            feature.within += rate * (gap - feature.within)
            if verdict.own:
                steps.learn_step(feature, value, 2 * rate)


@hot
def after_refresh(model: Model) -> None:
    """The default method derives nothing of its own."""
