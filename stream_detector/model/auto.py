"""The default method: several views of one event, of which the strongest wins."""

import math

import numpy as np

from stream_detector.model import baseline
from stream_detector.model.guard import CLUSTERS_ONLY, EVERYTHING, NOTHING
from stream_detector.model.keys import pace
from stream_detector.model.layout import (
    BURST,
    CATEGORY,
    CHANGE,
    CLUSTER,
    COVARIANCE,
    FLOOR,
    GAP_FEATURE,
    LEVEL,
    RATIO,
    RELATION,
    SIZES,
    STUCK,
    TIME_OF_DAY,
    Array,
    Index,
    Model,
    Record,
)
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import across
from stream_detector.model.verdicts import muting, reasons
from stream_detector.model.verdicts.thresholds import size_at, tail_score
from stream_detector.model.views import categories, daily, gaussian, kmeans, level, ratio, steps
from stream_detector.model.views.moments import CLIP

SOFTNESS = 2.0  # of the crowd distance, in usual squared distances
LEAST_RADIUS = 0.7  # per feature
# Every further view adds false alarms, so below UNDISCOUNTED its score falls more steeply. The
# ratio view is spared, as it flags the same events as the cluster view does, and more exactly.
UNDISCOUNTED, STEEPNESS = 5.0, 3.0
BURST_DISCOUNT, CATEGORY_DISCOUNT = 1.2, 0.3
CARRIED = 0.85  # of a burst's surprises, from one of its events to the next
MOST_CARRIED = 1.5  # times the event's own score
RECORD_SCORE = 3.01  # a record is as rare as one in the events so far: enough for a default flag
STUCK_SCORE = 5.0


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

    sizes[RELATION] = sizes[LEVEL] = sizes[CHANGE] = sizes[TIME_OF_DAY] = sizes[RATIO] = math.nan
    sizes[BURST], verdict.record, verdict.has_profile = verdict.haste, 0.0, False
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
            squared = daily.residual_squared(features, model.profile[now], notes, verdict)
            if verdict.beyond_record:
                verdict.record = daily.record_factor(features, notes, key)
            verdict.has_profile = True
            if squared >= 0 and key.profiled >= daily.LEAST_RESIDUALS:
                sizes[TIME_OF_DAY] = math.log(FLOOR + squared)
    else:
        sizes[RATIO] = ratio.excess(features, notes)

    kind, best, suspicion = CLUSTER, 0.0, 0.0
    for view in range(SIZES):
        verdict.scores[view] = 0.0
        if math.isnan(sizes[view]):
            continue
        score = _score(model.tails, view, sizes[view])
        if model.plan.filtered and score > 1 and view != BURST:
            explain(view, model)
            if view == COVARIANCE:
                left = muting.left_of_relations(model)
            else:
                left = muting.mute(model.filters, notes)
            score = _score(model.tails, view, math.log1p(left * math.expm1(sizes[view])))
        verdict.scores[view] = score
        if view != BURST:
            suspicion = max(suspicion, score)
            if view != CLUSTER and view != RATIO:
                score = min(score, UNDISCOUNTED - STEEPNESS * (UNDISCOUNTED - score))
            if score > best:
                kind, best = view, score
    if kind == COVARIANCE and not key.related and verdict.scores[CLUSTER] > RECORD_SCORE:
        kind = CLUSTER  # which explains it better, as no relation is broken
    if verdict.record > 0 and model.plan.filtered:
        reasons.explain_spread(features, notes)
        daily.explain_time_of_day(features, notes, np.bool_(True))
        verdict.record *= muting.mute(model.filters, notes) > 0
    if verdict.record > 0 and best < RECORD_SCORE:
        kind, best = TIME_OF_DAY, RECORD_SCORE
    verdict.kind, verdict.score, verdict.suspicion = kind, best, suspicion


@hot
def _score(tails: Array, view: int, size: float) -> float:
    return level.score_of(size) if view == LEVEL else tail_score(tails[view], size)


@hot
def conclude(model: Model, texts: Array, seen: Array, popular: Array) -> None:
    """Add what is independent of the values, the key's pace and categories; and look for stuck."""
    verdict, category = model.verdict, 0.0
    if len(texts):
        category = categories.score(texts, seen, popular, model.notes, len(model.features))
    # Independent surprises add up, less the 1 that each may well reach by chance.
    others = 0.0
    for view, score in (
        (BURST, verdict.scores[BURST] - BURST_DISCOUNT),
        (CATEGORY, category - CATEGORY_DISCOUNT),
    ):
        others += max(min(score, verdict.score) - 1, 0.0)
        if score > verdict.score:
            verdict.kind, verdict.score = view, score
    # An event that is ordinary in itself takes over little, or a spike would flag its successor.
    verdict.score += others + min(CARRIED * verdict.carried, MOST_CARRIED * verdict.score)
    verdict.carried = (
        CARRIED * verdict.carried + max(verdict.suspicion - 1.2, 0.0) + max(category - 1.5, 0.0)
    )
    if verdict.own and model.plan.stuck and model.key.longest_run >= steps.LEAST_STUCK_RUN - 1:
        score = steps.stuck_score(model.features, model.notes, model.key.weight)
        if score > STUCK_SCORE:
            verdict.kind, verdict.score = STUCK, max(score, verdict.score)
    verdict.anomaly = verdict.score > verdict.anomaly_score


@kernel
def reach_of(tails: Array, view: int, score: float) -> float:
    """The distance at which a view gets this score."""
    if view > RELATION:  # the cluster view flags what lies beyond an undiscounted covariance
        score = max(score, UNDISCOUNTED - (UNDISCOUNTED - score) / STEEPNESS)
    size = level.size_at(score) if view == LEVEL else size_at(tails[view], score)
    return math.sqrt(max(math.expm1(size), FLOOR))


@kernel
def explain(view: Index, model: Model) -> float:
    """Note a view's explanation; return its reach."""
    features, notes, verdict = model.features, model.notes, model.verdict
    reasons.explain_spread(features, notes)
    reach = reach_of(model.tails, view, verdict.anomaly_score)
    if view == CLUSTER:
        _explain_crowd(model)
    elif view <= RELATION:
        factor = baseline.factor_for(model)[0]
        gaussian.mahalanobis_squared(factor, notes)
        gaussian.explain_relation(factor, notes)
        return reach * math.sqrt(verdict.present) if view == COVARIANCE else model.plan.band_spreads
    elif view == LEVEL:
        level.explain_level(features, notes)
    elif view == RATIO:
        ratio.explain_ratio(features, notes, size_at(model.tails[RATIO], verdict.anomaly_score))
        return 1.0
    elif view == CHANGE:
        steps.change_squared(features, notes)
    else:
        daily.explain_time_of_day(features, notes, verdict.record > 0)
        return model.plan.band_spreads
    return reach


@kernel
def _explain_crowd(model: Model) -> None:
    """Expect the centroids' mean, each weighted by how much it vouches for the event."""
    features, centroids, notes, near = model.features, model.centroids, model.notes, model.near
    k, radius = model.plan.clusters, model.key.radius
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
    """Each feature given the others or the time of day, whichever view wins: a steady band."""
    explain(np.int64(COVARIANCE), model)
    if model.verdict.has_profile and not model.key.related:
        daily.explain_time_of_day(model.features, model.notes, np.bool_(False))
    reasons.draw_band(model.features, model.notes, model.plan.band_spreads, band)


@hot
def give_reason(model: Model, reason: Record) -> int:
    """Returns the top feature."""
    features, notes, verdict = model.features, model.notes, model.verdict
    if verdict.kind == BURST:
        return _blame_gap(verdict, reason)
    first, end, reach = 0, len(features), model.plan.band_spreads
    if verdict.kind == CATEGORY:
        first, end = end, len(notes)
    elif verdict.kind == STUCK:
        reasons.explain_spread(features, notes)
        steps.stuck_score(features, notes, model.key.weight)
    else:
        reach = explain(verdict.kind, model)
        muting.mute(model.filters, notes)
    top = reasons.write(features, notes, first, end, reach, verdict.kind != STUCK, reason)
    for rank in range(len(reason.feature) if verdict.kind == STUCK else 0):
        if reason.feature[rank] >= 0:  # this event may lack the value
            reason.actual[rank] = features[reason.feature[rank]].last
    if verdict.haste > 0 and verdict.kind <= LEVEL:
        # With no feature to blame, the score is what the burst's earlier events have left it.
        blameless = top < 0 or reason.low[0] <= reason.actual[0] <= reason.high[0]
        return _blame_gap(verdict, reason) if blameless else top
    return top


@kernel
def _blame_gap(verdict: Record, reason: Record) -> int:
    verdict.kind = reason.kind = BURST
    reason.feature[0], reason.feature[1], reason.share[0] = GAP_FEATURE, -1, 1.0
    reason.actual[0], reason.expected[0] = verdict.gap, verdict.usual_gap
    reason.low[0], reason.high[0] = pace.SHORT * verdict.usual_gap, verdict.usual_gap / pace.SHORT
    return GAP_FEATURE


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
        kmeans.learn_within(features, notes, rate)
        steps.learn_steps(features, notes, 2 * rate)
    if verdict.series:
        if verdict.has_profile:
            daily.follow_residuals(features, notes, key, verdict)
        if verdict.bin >= 0 and allowed == EVERYTHING and verdict.farthest <= CLIP:
            now = np.uint64(verdict.bin)
            daily.learn_profile(
                features, model.profile[now], model.bins[now], verdict.day, key.gap, notes
            )
        if allowed != CLUSTERS_ONLY:  # a lone spike leaves no echo
            level.follow_level(features, centroids, notes, key, verdict.may_learn)
        for at in across(features, len(features) * key.related):
            features[at].strain = notes[at].strain
    steps.follow_steps(features, notes, key)
    if allowed == EVERYTHING:
        baseline.settle(model, fleet, rate)


@hot
def after_refresh(model: Model) -> None:
    """The default method derives nothing of its own."""
