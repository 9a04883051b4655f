"""The life of a key's model: seeding, forgetting and refreshing."""

import math

import numpy as np

from stream_detector.model.layout import (
    AUTO,
    BURST,
    MINMAX,
    RATIO,
    RELATION,
    UNSCALED,
    Array,
    Model,
    Record,
)
from stream_detector.model.machine.chance import mix
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import Lanes, how_many, where
from stream_detector.model.verdicts.thresholds import learn_tail, start_tail
from stream_detector.model.views import gaussian, kmeans, level, moments, steps
from stream_detector.model.views.gaussian import MATRIX
from stream_detector.model.views.kmeans import WEIGHT

LEAST_WEIGHT = 20.0  # however long a key has been away, it keeps this much of its model
LEAST_WITHIN = 0.02  # of a feature's spread
POOLED_UNTIL = 2000  # events of a key
EXCURSION_SCORE = 2.5


@hot
def learn_unjudged(model: Model) -> bool:
    """Learn an event of which no feature can be judged yet; return whether to refresh."""
    key, features, notes = model.key, model.features, model.notes
    if key.seeded:
        _learn_slowly(features, model.covariance, notes, 1 / key.weight)
        return True
    for j in range(len(features)):  # the first events are kept in the centroids' places
        model.centroids[j, key.learnt] = notes[j].value
    key.learnt += 1
    if key.learnt == model.plan.first_events:
        _seed_gaussian(key, features, model.centroids, model.covariance, notes, model.near)
    return key.learnt == model.plan.first_events


@kernel
def _seed_gaussian(
    key: Record, features: Records, centroids: Array, covariance: Array, notes: Records, near: Array
) -> None:
    """Learn the first events, tamed; then let their mean stand for their missing values."""
    for j in range(len(features)):
        moments.tame(centroids[j], key.learnt, near[0])
    for i in range(key.learnt):
        for j in range(len(features)):
            notes[j].value = centroids[j, i]
        key.weight += 1
        _learn_slowly(features, covariance, notes, 1 / key.weight)
    for j in range(len(features)):
        for i in range(key.learnt):
            if math.isnan(centroids[j, i]):
                centroids[j, i] = features[j].average


@kernel
def _learn_slowly(features: Records, covariance: Array, notes: Records, rate: float) -> None:
    """Learn the noted event as it is, into the Gaussian alone."""
    moments.learn_moments(features, notes, rate, moments.CLIP)
    if len(covariance):
        gaussian.learn_unevenly(features, covariance[MATRIX], notes, np.float64(0), np.float64(1))


@kernel
def seed_clusters(model: Model, starts: Array) -> None:
    key, features, centroids, plan = model.key, model.features, model.centroids, model.plan
    d, tails, near = len(features), model.tails, model.near
    radius = kmeans.seed(
        features, centroids, key.learnt, plan.clusters, mix(key.hash, plan.seed), near
    )
    key.radius = radius if radius > 0 else usual_radius(features)
    for c in range(len(starts)):
        centroids[WEIGHT, c] = key.learnt / len(starts)
        for j in range(d):
            centroids[j, c] = starts[c, j]
    # Each tail starts as on Gaussian data: of a mean of d squares, or of the largest of them.
    largest = 3.7 + 1.7 * math.log(d)
    for view in range(len(tails)):
        knee, prior, count = 1.0, 1.1 / math.sqrt(d), 0.0
        if view == BURST:
            knee, prior, count = 0.3, 1.1, 300.0
        elif view == RATIO:  # its size is in spreads
            knee, prior, count = 1.28, 1.0, 100.0
        elif view > RELATION:
            knee, prior, count = math.log(largest), math.log(1 + 4.1 / largest), 100.0
        start_tail(tails[view], knee, prior, count)
    key.seeded = True


@kernel
def usual_radius(features: Records) -> float:
    """The mean squared distance to a single centroid."""
    total = 0.0
    for j in range(len(features)):
        total += (features[j].metric * features[j].spread) ** 2
    return total


@hot
def age(key: Record, plan: Record, verdict: Record) -> float:
    """Count one more event; return the rate at which to learn it."""
    fade = plan.fade
    if plan.memory_seconds > 0 and verdict.own and verdict.gap >= 0:
        least = min(LEAST_WEIGHT / key.weight, 1.0)
        fade = max(math.exp(-verdict.gap / plan.memory_seconds), least)
    key.weight = fade * key.weight + 1
    key.unfaded *= fade
    key.learnt += 1
    return 1 / key.weight


@hot
def settle(model: Model, fleet: Array, rate: float) -> None:
    """Learn the tails and the Gaussian. `fleet` is empty unless there are many keys."""
    key, verdict, tails = model.key, model.verdict, model.tails
    pooled = verdict.own and key.events < POOLED_UNTIL and len(fleet) > 0
    whole = key.withheld < 0 or verdict.customary
    for view in range(len(tails)):
        if math.isnan(verdict.sizes[view]):
            continue
        # These views stay high for many events at a time, which would swamp their tails.
        lasts = view >= RELATION and (view != RATIO or verdict.haste > 0)
        if lasts and verdict.scores[view] > EXCURSION_SCORE and key.ready and not whole:
            continue
        memory = model.plan.memory if view == BURST else key.weight
        pool = fleet[view] if pooled else tails[view]
        learn_tail(tails[view], verdict.sizes[view], memory, key, pool, pooled, whole)
    _learn_gaussian(model, rate)


@hot
def _learn_gaussian(model: Model, rate: float) -> None:
    """Follows a method's `judge`, which leaves the factor of an incomplete event in the model."""
    features, notes, covariance = model.features, model.notes, model.covariance
    farthest, guess_rate = model.verdict.farthest, 0.0
    if len(covariance) and model.verdict.present < model.key.judged:
        factor = factor_for(model)[0] if model.plan.filtered else model.factor  # muting spoils it
        gaussian.guess_missing(covariance[MATRIX], factor, notes)
        guess_rate = rate
    evenly = moments.learn_moments(features, notes, rate, farthest)
    if len(covariance) and evenly:
        gaussian.learn_covariance(covariance[MATRIX], notes, rate)
    elif len(covariance):
        pull = moments.CLIP / farthest
        gaussian.learn_unevenly(features, covariance[MATRIX], notes, guess_rate, pull)


@hot
def refresh_due(key: Record, verdict: Record) -> bool:
    """Often while a model is changing fast, seldom once it has settled."""
    due = key.learnt & (3 if key.weight < 64 else 15 if key.weight < 512 else 63) == 0
    return due or verdict.customary  # which may be the first that a feature has varied


@kernel
def refresh(model: Model) -> None:
    """Bring up to date what is derived from the running statistics. Spoils the notes."""
    key, features, centroids, plan = model.key, model.features, model.centroids, model.plan
    covariance, notes = model.covariance, model.notes
    least, arrived, discrete, smooth = moments.LEAST_COUNT * (1 + key.seeded), 0, 0, 0
    for at in across(features):
        feature = features[at]
        feature.spread = spread = moments.spread_of(feature)
        feature.scale = 1 / spread
        arrived += how_many(at, where(feature.judged, 0.0, feature.count) >= least)
    for j in range(len(features) if arrived else 0):
        if not features[j].judged and features[j].count >= least:
            key.judged += 1
            _start_judging(features[j], centroids[j, : (plan.clusters + 1) * key.seeded])
    for at in across(features):
        feature = features[at]
        notes[at].scale = where(feature.judged, feature.scale, 0.0)
        feature.metric = 1 / _unit(feature, plan)
        feature.level_scale = 1 / level.level_width(feature)
        discrete += how_many(at, (feature.repeats > 0.05) & (feature.variance > 0))
        smooth += how_many(at, steps.change_width(feature) > 0)
    key.discrete, key.smooth = discrete > 0, smooth > 0
    for c in range(plan.clusters):
        centroids[WEIGHT, c] *= key.unfaded
    key.unfaded = 1.0
    if len(covariance):
        matrix = covariance[MATRIX]
        key.log_volume = gaussian.factorise(features, matrix, notes, key.weight, matrix)
        key.related = gaussian.note_related(matrix, notes)


@kernel
def _start_judging(feature: Record, positions: Array) -> None:
    """`positions` is its place in each centroid, if it was absent when they were seeded."""
    feature.judged, feature.grain = True, np.inf
    feature.within = feature.step_spread = feature.spread
    feature.last = feature.before_last = feature.origin
    feature.usual = feature.average - feature.origin
    for c in range(len(positions)):
        positions[c] = feature.average


@hot
def _unit(feature: Record, plan: Record) -> Lanes:
    """What counts as a distance of 1 along this feature."""
    spread, span = feature.spread, feature.high - feature.low
    if plan.method != AUTO:
        scaled = where((span > 0) & (plan.scaling == MINMAX), max(span, spread), spread)
        return where(plan.scaling == UNSCALED, 1.0, scaled)
    # Its spread within a cluster; but no less than the step of a discrete feature, and a good part
    # of the whole spread for one that drifts, as its clusters are only where it has happened to be.
    drifting = 0.5 * (spread - feature.step_spread - feature.leap)
    least = where(feature.variance > 0, LEAST_WITHIN * spread, spread)
    return max(max(feature.within, least), max(drifting, min(feature.grain, 2 * spread)))


@hot
def factor_for(model: Model) -> tuple[Array, float]:
    """The inverse Cholesky factor over the features that can be judged, and its log volume."""
    matrix = model.covariance[MATRIX]
    if model.verdict.present == model.key.judged:
        return matrix, np.float64(model.key.log_volume)
    volume = gaussian.factorise(model.features, matrix, model.notes, model.key.weight, model.factor)
    return model.factor, volume
