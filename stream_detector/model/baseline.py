"""The life of a key's model: seeding, forgetting, refreshing, moving and starting afresh."""

import math

import numpy as np
from numba.extending import register_jitable

from stream_detector.model import gaussian, kmeans, moments
from stream_detector.model.chance import mix
from stream_detector.model.compiling import OPTIONS, hot, kernel
from stream_detector.model.gaussian import FACTOR, MOMENTS
from stream_detector.model.kmeans import WEIGHT
from stream_detector.model.layout import (
    AUTO,
    EXPECTED,
    MINMAX,
    SCALE,
    STANDARD,
    WIDTH,
    Array,
    Context,
    Model,
    Record,
    Tables,
)
from stream_detector.model.thresholds import start_tail

LEAST_WEIGHT = 20.0  # however long a key has been away, it keeps this much of its model
LEAST_WITHIN = 0.02  # of a feature's spread; a discrete one lies exactly on its centroids
LEAST_RADIUS = 0.1


@register_jitable(inline="always", **OPTIONS)  # numba can't return a record within a tuple
def model_at(tables: Tables, slot: int) -> Model:
    at = np.uint64(slot)
    return Model(
        tables.keys[at],
        tables.features[at],
        tables.tails[at],
        tables.centroids[at],
        tables.covariance[at],
        tables.profile[at],
        tables.bins[at],
        tables.seen[at],
    )


@kernel
def any_present(event: Array) -> bool:
    found = False
    for j in range(len(event)):
        found |= moments.present(event[j])
    return found


@kernel
def gather(event: Array, model: Model, context: Context) -> None:
    """Keep one of the key's first events, and seed the model once there are enough."""
    key, features, centroids = model.key, model.features, model.centroids
    plan, work, d = context.plan[0], context.work, len(event)
    for j in range(d):
        centroids[j, key.learnt] = event[j] if moments.present(event[j]) else np.nan
    key.learnt += 1
    count = np.int64(key.learnt)
    if count < plan.first_events:
        return

    moments.tame_first_events(centroids[:d], count)
    first = work[EXPECTED, :d]
    for i in range(count):
        for j in range(d):
            first[j], work[SCALE, j] = centroids[j, i], 0.0
        key.weight += 1
        learn_gaussian(first, features, model.covariance, work, 1 / key.weight)
    for j in range(d):
        feature = features[j]
        feature.within = moments.spread_of(feature)
        feature.last = feature.before_last = feature.average
        for i in range(count):
            if math.isnan(centroids[j, i]):
                centroids[j, i] = feature.average
            feature.low = min(feature.low, centroids[j, i] - feature.origin)
            feature.high = max(feature.high, centroids[j, i] - feature.origin)
    key.unfaded = 1.0
    refresh(key, features, centroids, model.covariance, plan, work)

    chance = mix(key.hash, plan.seed)
    radius = kmeans.seed(features, centroids, count, plan.clusters, chance, context.near)
    key.radius = radius if radius > 0 else usual_radius(features)
    for c in range(len(context.starts)):
        centroids[WEIGHT, c] = count / len(context.starts)
        for j in range(d):
            centroids[j, c] = context.starts[c, j]
    for view in range(len(model.tails)):
        start_tail(model.tails[view])
    key.seeded = True


@kernel
def usual_radius(features: Array) -> float:
    """The mean squared distance to a single centroid."""
    total = 0.0
    for j in range(len(features)):
        total += (features[j].metric / features[j].scale) ** 2
    return total


@hot
def learn_gaussian(
    event: Array, features: Array, covariance: Array, work: Array, rate: float
) -> None:
    moments.learn_moments(event, features, work, rate)
    if len(covariance):
        gaussian.learn_covariance(event, covariance[MOMENTS], work, rate)


@hot
def age(key: Record, plan: Record, gap: float) -> float:
    """Count one more event, `gap` seconds after the last; return the rate at which to learn it."""
    fade = 1 - 1 / plan.memory
    if plan.memory_seconds > 0 and gap >= 0:
        fade = max(math.exp(-gap / plan.memory_seconds), min(LEAST_WEIGHT / key.weight, 1.0))
    key.weight = fade * key.weight + 1
    key.unfaded *= fade
    key.learnt = min(key.learnt + 1, moments.MOST_COUNT) if key.learnt < 2**31 else 2**30
    return 1 / key.weight


@hot
def refresh_due(key: Record) -> bool:
    """Often while a model is changing fast, seldom once it has settled."""
    return key.learnt & (3 if key.weight < 64 else 15 if key.weight < 512 else 63) == 0


@kernel
def refresh(
    key: Record, features: Array, centroids: Array, covariance: Array, plan: Record, work: Array
) -> None:
    """Bring up to date what is derived from the running statistics."""
    for j in range(len(features)):
        feature = features[j]
        spread = moments.spread_of(feature)
        feature.scale = 1 / spread
        judged = feature.count >= moments.LEAST_COUNT
        work[WIDTH, j] = feature.scale if judged else 0.0
        if (
            key.seeded
            and feature.count < 2 * moments.LEAST_COUNT
            and key.learnt > feature.count + 8
        ):
            feature.within = spread  # it was absent at the seeding
            for c in range(plan.clusters + 1):
                centroids[j, c] = feature.average
        if plan.method == AUTO:
            least = plan.knob[0] if feature.variance > 0 else 1.0
            feature.metric = 1 / max(feature.within, least * spread)
        elif plan.scaling == MINMAX and feature.high > feature.low:
            feature.metric = 1 / (feature.high - feature.low)
        else:
            feature.metric = feature.scale if plan.scaling in (STANDARD, MINMAX) else 1.0
    for c in range(plan.clusters):
        centroids[WEIGHT, c] *= key.unfaded
    key.unfaded = 1.0
    if len(covariance):
        key.log_volume = gaussian.factorise(
            covariance[MOMENTS], work[WIDTH], key.weight, covariance[FACTOR]
        )


@hot
def factor_for(model: Model, context: Context) -> tuple[Array, float]:
    """The inverse Cholesky factor over the features that can be judged, and its log volume."""
    if context.verdict[0].present == len(model.features):
        return model.covariance[FACTOR], model.key.log_volume
    factor, scales = context.factor, context.work[SCALE]
    return factor, gaussian.factorise(model.covariance[MOMENTS], scales, model.key.weight, factor)


@kernel
def move(features: Array, centroids: Array, k: int) -> None:
    """Carry the model over to the level of the current episode, keeping its shape."""
    for j in range(len(features)):
        feature = features[j]
        feature.average += feature.recent
        feature.origin += feature.recent
        for c in range(k + 1):
            centroids[j, c] += feature.recent
        feature.recent = feature.level = feature.fast_level = feature.residual = 0.0
