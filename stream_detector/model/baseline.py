"""The life of a key's model: seeding, forgetting and refreshing."""

import math

import numpy as np

from stream_detector.model import gaussian, kmeans, level, moments, steps
from stream_detector.model.chance import mix
from stream_detector.model.compiling import hot, kernel
from stream_detector.model.gaussian import FACTOR, MOMENTS
from stream_detector.model.kmeans import WEIGHT
from stream_detector.model.layout import (
    AUTO,
    BURST,
    LEVEL,
    MINMAX,
    RELATION,
    UNSCALED,
    Array,
    Model,
    Record,
)
from stream_detector.model.thresholds import LONGEST_MEMORY, learn_tail, start_tail

LEAST_WEIGHT = 20.0  # however long a key has been away, it keeps this much of its model
LEAST_WITHIN = 0.02  # of a feature's spread
POOLED_UNTIL = 2000  # events of a key
LEVEL_DECADE = 0.5  # in size
EXCURSION_SCORE = 2.5


@kernel
def gather(key: Record, centroids: Array, notes: Array, d: int) -> None:
    """Keep one of the key's first events in a centroid's place."""
    for j in range(d):
        centroids[j, key.learnt] = notes[j].value
    key.learnt += 1


@kernel
def seed_gaussian(
    key: Record, features: Array, centroids: Array, covariance: Array, notes: Array, near: Array
) -> None:
    """Learn the gathered events, tamed; then let their mean stand for their missing values."""
    for j in range(len(features)):
        moments.tame(centroids[j], key.learnt, near[0])
    for i in range(key.learnt):
        for j in range(len(features)):
            notes[j].value = centroids[j, i]
        key.weight += 1
        learn_slowly(features, covariance, notes, 1 / key.weight)
    for j in range(len(features)):
        for i in range(key.learnt):
            centroids[j, i] = (
                features[j].average if math.isnan(centroids[j, i]) else centroids[j, i]
            )


@kernel
def learn_slowly(features: Array, covariance: Array, notes: Array, rate: float) -> None:
    """Learn the noted event as it is, into the Gaussian alone."""
    moments.learn_moments(features, notes, rate, moments.CLIP)
    if len(covariance):
        gaussian.learn_covariance(covariance[MOMENTS], notes, rate, np.bool_(False))


@kernel
def seed_clusters(
    key: Record,
    features: Array,
    centroids: Array,
    tails: Array,
    plan: Record,
    starts: Array,
    near: Array,
) -> None:
    d = len(features)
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
        elif view == LEVEL:  # it is never learnt, and flags at level.FLAGGED
            prior, count = LEVEL_DECADE, LONGEST_MEMORY
            knee = math.log(1 + level.FLAGGED**2) - 3.1 * prior
        elif view > RELATION:
            knee, prior, count = math.log(largest), math.log(1 + 4.1 / largest), 100.0
        start_tail(tails[view], knee, prior, count)
    key.seeded = True


@kernel
def usual_radius(features: Array) -> float:
    """The mean squared distance to a single centroid."""
    total = 0.0
    for j in range(len(features)):
        total += (np.float64(features[j].metric) * features[j].spread) ** 2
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
    for view in range(len(tails)):
        if math.isnan(verdict.sizes[view]) or view == LEVEL:
            continue
        # These views stay high for many events at a time, which would swamp their tails.
        if (
            view >= RELATION
            and verdict.scores[view] > EXCURSION_SCORE
            and key.ready
            and key.withheld >= 0
        ):
            continue
        memory = model.plan.memory if view == BURST else key.weight
        learn_tail(
            tails[view],
            verdict.sizes[view],
            memory,
            key,
            fleet[view] if pooled else tails[view],
            pooled,
        )
    moments.learn_moments(model.features, model.notes, rate, verdict.farthest)
    if len(model.covariance):
        complete = verdict.present == len(model.features)
        gaussian.learn_covariance(model.covariance[MOMENTS], model.notes, rate, complete)


@hot
def refresh_due(key: Record) -> bool:
    """Often while a model is changing fast, seldom once it has settled."""
    return key.learnt & (3 if key.weight < 64 else 15 if key.weight < 512 else 63) == 0


@kernel
def refresh(
    key: Record, features: Array, centroids: Array, covariance: Array, plan: Record, notes: Array
) -> None:
    """Bring up to date what is derived from the running statistics. Spoils the notes."""
    key.discrete = key.smooth = key.related = False
    for j in range(len(features)):
        feature = features[j]
        feature.spread = spread = moments.spread_of(feature)
        feature.scale = 1 / spread
        if not feature.judged and feature.count >= moments.LEAST_COUNT * (1 + key.seeded):
            feature.judged, feature.grain = True, np.inf
            feature.within = feature.step_spread = spread
            feature.last = feature.before_last = feature.origin
            feature.usual = feature.average - feature.origin
            for c in range(plan.clusters + 1 if key.seeded else 0):  # it was absent at the seeding
                centroids[j, c] = feature.average
        notes[j].scale = feature.scale if feature.judged else 0.0
        feature.metric = 1 / _unit(feature, plan)
        feature.level_scale = 1 / level.level_width(feature)
        key.discrete |= feature.repeats > 0.05 and feature.variance > 0
        key.smooth |= steps.change_width(feature) > 0
    for c in range(plan.clusters):
        centroids[WEIGHT, c] *= key.unfaded
    key.unfaded = 1.0
    if len(covariance):
        factor = covariance[FACTOR]
        key.log_volume = gaussian.factorise(covariance[MOMENTS], notes, key.weight, factor)
        for j in range(len(features)):
            key.related |= gaussian.related(factor, j, notes[j].scale)


@hot
def _unit(feature: Record, plan: Record) -> float:
    """What counts as a distance of 1 along this feature."""
    spread = np.float64(feature.spread)
    if plan.method != AUTO:
        if plan.scaling == MINMAX and feature.high > feature.low:
            return np.float64(feature.high - feature.low)
        return 1.0 if plan.scaling == UNSCALED else spread
    # Its spread within a cluster; but no less than the step of a discrete feature, and a good part
    # of the whole spread for one that drifts, as its clusters are only where it has happened to be.
    drifting = 0.5 * (spread - feature.step_spread - feature.leap)
    least = LEAST_WITHIN * spread if feature.variance > 0 else spread
    return max(feature.within, least, drifting, min(feature.grain, 2 * spread))


@hot
def factor_for(model: Model) -> tuple[Array, float]:
    """The inverse Cholesky factor over the features that can be judged, and its log volume."""
    if model.verdict.present == len(model.features):
        return model.covariance[FACTOR], np.float64(model.key.log_volume)
    moments_so_far, weight = model.covariance[MOMENTS], model.key.weight
    return model.factor, gaussian.factorise(moments_so_far, model.notes, weight, model.factor)
