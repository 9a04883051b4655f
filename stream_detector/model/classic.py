"""The methods with a single view, and the threshold rules that suit them.

Their `centroids` have more rows: d for pending sums or for variances, then the four named below.
Under the challenger stand the mean and variance of the distance over all clusters.
"""

import math

import numpy as np

from stream_detector.model import baseline
from stream_detector.model.guard import EVERYTHING, NOTHING
from stream_detector.model.layout import (
    CLUSTER,
    CLUSTER_SIGMA_RULE,
    COVARIANCE,
    EPSILON_RULE,
    FLOOR,
    FOREIGN,
    GAUSSIAN,
    KMEANS,
    MINIBATCH,
    MIXTURE,
    MODEL,
    MULTIVARIATE,
    PCA,
    SIGMA_RULE,
    Array,
    Model,
    Record,
)
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.lanes import root
from stream_detector.model.verdicts import muting, reasons
from stream_detector.model.verdicts.thresholds import size_at, tail_score
from stream_detector.model.views import gaussian, kmeans, mixture, pca
from stream_detector.model.views.kmeans import WEIGHT

PENDING, DISTANCE_MEAN, DISTANCE_VARIANCE = -4, -3, -2
HALF_LOG_TAU = 0.5 * math.log(math.tau)
LEAST_RADIUS = 1e-6  # of the squared distance to a single centroid
EVENTS_FOR_OWN_SIGMA = 20
FARTHEST_LEARNT = 10.0  # times the usual distance
FOREIGN_CLIP = 4.0  # spreads
LEAST_FOREIGN_SPREAD = 1e-3  # of the mean, for a score that has never varied
# Of asinh(z / 4) for a standard Gaussian z: the 90th percentile, and the way on to the 99th.
GAUSSIAN_KNEE, GAUSSIAN_DECADE = 0.315, 0.238


@hot
def has_centroids(method: int) -> bool:
    return method in (KMEANS, MINIBATCH, MIXTURE)


@hot
def view_of(method: int) -> int:
    return CLUSTER if has_centroids(method) else MODEL if method == FOREIGN else COVARIANCE


@hot
def _unit(key: Record, plan: Record, present: int) -> float:
    """The usual squared distance."""
    if plan.method == KMEANS or plan.method == MINIBATCH:
        return key.radius
    return float(present)


@hot
def judge(model: Model) -> None:
    plan, verdict, notes, near = model.plan, model.verdict, model.notes, model.near
    key, features, centroids, k = model.key, model.features, model.centroids, plan.clusters
    squared, verdict.nearest = 0.0, -1
    if has_centroids(plan.method):
        if plan.p == 2:
            kmeans.measure(features, centroids, k, notes, near)
        else:
            kmeans.measure_minkowski(features, centroids, k, plan.p, notes, near)
        completion = len(features) / verdict.present
        verdict.nearest_any = kmeans.nearest(centroids, k, near, 0.0)
        verdict.nearest_squared = near[0, verdict.nearest_any] * completion
        verdict.nearest = verdict.nearest_any
        least_weight = min(kmeans.LEAST_SHARE, 0.25 / k) * key.weight
        if centroids[WEIGHT, verdict.nearest] <= least_weight:
            verdict.nearest = kmeans.nearest(centroids, k, near, least_weight)
        squared = near[0, verdict.nearest] * completion
        if plan.method == MIXTURE:
            squared = mixture.judge(features, centroids, k, least_weight, verdict, notes, near)
    elif plan.method == GAUSSIAN:
        scales, log_scales = 1.0, 0.0
        for j in range(len(features)):
            if notes[j].scale > 0:
                squared += (notes[j].deviation * notes[j].scale) ** 2
                scales *= notes[j].scale
                if not 1e-200 < scales < 1e200:  # one log for many features, short of overflow
                    scales, log_scales = 1.0, log_scales + math.log(scales)
        log_scales += math.log(scales)
        verdict.log_density = log_scales - 0.5 * squared - HALF_LOG_TAU * verdict.present
    elif plan.method == MULTIVARIATE:
        factor, log_volume = baseline.factor_for(model)
        squared = gaussian.mahalanobis_squared(factor, notes)
        verdict.log_density = -log_volume - 0.5 * squared - HALF_LOG_TAU * verdict.present
    elif plan.method == PCA:
        if verdict.present < key.judged:
            factor, _ = baseline.factor_for(model)
            gaussian.guess_missing(model.covariance[gaussian.MATRIX], factor, notes)
        squared = pca.judge(model.covariance, notes)

    if plan.method == FOREIGN:
        verdict.sizes[0] = _foreign_size(verdict.distance, centroids, k, model.tails[0])
    else:
        verdict.distance = math.sqrt(squared)
        verdict.sizes[0] = math.log(FLOOR + squared / _unit(key, plan, verdict.present))
    size, verdict.kind, verdict.muted = verdict.sizes[0], view_of(plan.method), False
    tail = model.tails[0]
    if plan.filtered and (size > tail.knee or _breaks_rule(centroids, plan, verdict, 1.0)):
        left = _left_by_filters(model)
        size = math.log1p(left * math.expm1(size))
        verdict.muted = not _breaks_rule(centroids, plan, verdict, left)
    verdict.score = verdict.suspicion = tail_score(tail, size)


@kernel
def _left_by_filters(model: Model) -> float:
    """The part of the squared distance that the user has not ruled out."""
    explain(model)
    if model.plan.method in (MULTIVARIATE, PCA):
        return muting.left_of_relations(model)
    return muting.mute(model.filters, model.notes)


@kernel
def _foreign_size(distance: float, centroids: Array, k: int, tail: Record) -> float:
    """A river model's score has any range, so it is measured against its own mean and spread.

    The result is stretched so that Gaussian scores have the tail with which every key starts.
    """
    mean = centroids[DISTANCE_MEAN, k]
    spread = max(math.sqrt(centroids[DISTANCE_VARIANCE, k]), LEAST_FOREIGN_SPREAD * abs(mean), 1e-9)
    size = math.asinh(0.25 * (distance - mean) / spread)
    return 1 + (size - GAUSSIAN_KNEE) * tail.prior / GAUSSIAN_DECADE


@hot
def _sigma_limit(centroids: Array, plan: Record, verdict: Record) -> float:
    lane = plan.clusters
    if plan.rule == CLUSTER_SIGMA_RULE:
        grown = centroids[WEIGHT, verdict.nearest] > EVENTS_FOR_OWN_SIGMA
        lane = verdict.nearest if grown else lane
    return mean_plus_sigmas(centroids, lane, verdict.sigmas)


@hot
def mean_plus_sigmas(centroids: Array, lane: int, sigmas: float) -> float:
    return centroids[DISTANCE_MEAN, lane] + sigmas * root(centroids[DISTANCE_VARIANCE, lane])


@hot
def rare_distance(key: Record, tail: Record, plan: Record, present: int, score: float) -> float:
    """The distance that gets this score."""
    return root(max(math.expm1(size_at(tail, score)) * _unit(key, plan, present), 0.0))


@hot
def _breaks_rule(centroids: Array, plan: Record, verdict: Record, left: float) -> bool:
    """By the sigma or epsilon rule, if only the part `left` of the squared distance counts."""
    if plan.rule == EPSILON_RULE:
        return verdict.log_density + 0.5 * (1 - left) * verdict.distance**2 < verdict.log_epsilon
    # A river model's score has no natural zero.
    zero = centroids[DISTANCE_MEAN, plan.clusters] if plan.method == FOREIGN else 0.0
    distance = zero + math.sqrt(left) * (verdict.distance - zero)
    return distance > _sigma_limit(centroids, plan, verdict)


@hot
def conclude(model: Model, texts: Array, seen: Array, popular: Array) -> None:
    plan, verdict = model.plan, model.verdict
    if plan.rule in (SIGMA_RULE, CLUSTER_SIGMA_RULE, EPSILON_RULE):
        verdict.anomaly = _breaks_rule(model.centroids, plan, verdict, 1.0) and not verdict.muted
    else:
        verdict.anomaly = verdict.score > verdict.anomaly_score


@hot
def draw_band(model: Model, band: Array) -> None:
    reasons.draw_band(model.features, model.notes, explain(model), band)


@hot
def give_reason(model: Model, reason: Record) -> int:
    """Returns the top feature."""
    features, reach = model.features, explain(model)
    muting.mute(model.filters, model.notes)
    return reasons.write(
        features, model.notes, np.int64(0), len(features), reach, np.bool_(True), reason
    )


@kernel
def explain(model: Model) -> float:
    """Note the explanation; return the distance at which the rule flags."""
    plan, verdict, notes = model.plan, model.verdict, model.notes
    features, centroids = model.features, model.centroids
    reasons.explain_spread(features, notes)
    if has_centroids(plan.method):
        for j in range(len(features)):
            note, c = notes[j], verdict.nearest
            note.expected, note.width = centroids[j, c], 1 / features[j].metric
            if plan.method == MIXTURE:
                note.width = math.sqrt(mixture.variance(features, centroids, j, c))
    if plan.method == MULTIVARIATE or plan.method == PCA:
        factor = baseline.factor_for(model)[0]
        gaussian.mahalanobis_squared(factor, notes)
        gaussian.explain_relation(factor, notes)
    else:
        reasons.share_by_width(notes, len(features))

    if plan.method == FOREIGN:
        return 3.0  # its distance has no meaning for a single feature
    if plan.rule == SIGMA_RULE or plan.rule == CLUSTER_SIGMA_RULE:
        return _sigma_limit(centroids, plan, verdict)
    if plan.rule == EPSILON_RULE:
        slack = 2 * (verdict.log_density - verdict.log_epsilon)
        return math.sqrt(max(verdict.distance**2 + slack, 0.0))
    return rare_distance(model.key, model.tails[0], plan, verdict.present, verdict.anomaly_score)


@hot
def learn(model: Model, fleet: Array) -> None:
    plan, verdict = model.plan, model.verdict
    if verdict.allowed != NOTHING and has_centroids(plan.method):
        _learn_clusters(model)
    if verdict.allowed == EVERYTHING:
        rate = baseline.age(model.key, plan, verdict)
        _learn_distances(model, plan, verdict, rate)
        baseline.settle(model, fleet, rate)


@hot
def after_refresh(model: Model) -> None:
    key, plan = model.key, model.plan
    key.radius = max(key.radius, LEAST_RADIUS * baseline.usual_radius(model.features))
    if plan.method == PCA:
        pca.decompose(model.features, model.covariance, plan.variance_kept, key.weight, model.notes)


@hot
def _learn_clusters(model: Model) -> None:
    plan, verdict, notes, key = model.plan, model.verdict, model.notes, model.key
    centroids, squared, d = model.centroids, verdict.nearest_squared, len(model.features)
    before = model.near[0]  # the distances have been used
    for c in range(plan.clusters):
        before[c] = centroids[WEIGHT, c]
    kmeans.offer(key, model.features, centroids, plan.clusters, verdict.nearest_any, squared, notes)
    reseeded = False
    for c in range(plan.clusters):
        reseeded |= before[c] != centroids[WEIGHT, c]
    if reseeded:
        _restart_moved(d, centroids, plan, before)
    weight, c = kmeans.trust(squared, key.radius), verdict.nearest_any
    if plan.method == KMEANS:
        kmeans.pull(d, centroids, c, weight, notes)
    elif plan.method == MIXTURE:
        mixture.learn(model.features, centroids, plan.clusters, weight, notes, model.near)
    else:
        centroids[PENDING, c] += weight
        centroids[PENDING, plan.clusters] += 1
        for j in range(d):
            if notes[j].scale > 0:
                centroids[d + j, c] += weight * (notes[j].value - centroids[j, c])
        if centroids[PENDING, plan.clusters] >= plan.minibatch_size:
            minibatch_step(centroids, d, plan.clusters)


@kernel
def _restart_moved(d: int, centroids: Array, plan: Record, before: Array) -> None:
    """What was known around a centroid doesn't hold once it has been seeded again or merged."""
    k = plan.clusters
    if plan.method == MIXTURE:
        mixture.widen_moved(d, centroids, k, before)
    for c in range(k):
        if before[c] != centroids[WEIGHT, c]:
            centroids[DISTANCE_MEAN, c] = centroids[DISTANCE_MEAN, k]
            centroids[DISTANCE_VARIANCE, c] = centroids[DISTANCE_VARIANCE, k]
            centroids[PENDING, c] = 0.0
            for j in range(d if plan.method == MINIBATCH else 0):
                centroids[d + j, c] = 0.0


@kernel
def minibatch_step(centroids: Array, d: int, k: int) -> None:
    """Make each centroid the mean of itself and the events that it has gathered."""
    for c in range(k):
        if centroids[PENDING, c] > 0:
            centroids[WEIGHT, c] += centroids[PENDING, c]
            for j in range(d):
                centroids[j, c] += centroids[d + j, c] / centroids[WEIGHT, c]
                centroids[d + j, c] = 0.0
            centroids[PENDING, c] = 0.0
    centroids[PENDING, k] = 0.0


@hot
def _learn_distances(model: Model, plan: Record, verdict: Record, rate: float) -> None:
    key, centroids = model.key, model.centroids
    brisk = min(2 * rate, 0.25)  # the model keeps improving, so old distances mislead
    # Capped, or a glitch during warm-up would widen sigma for good.
    farthest = FARTHEST_LEARNT * math.sqrt(_unit(key, plan, verdict.present))
    if plan.method == FOREIGN:
        spread = math.sqrt(centroids[DISTANCE_VARIANCE, plan.clusters])
        farthest = centroids[DISTANCE_MEAN, plan.clusters] + FOREIGN_CLIP * spread
        farthest = farthest if spread > 0 else math.inf
    distance = min(verdict.distance, farthest)
    _learn_distance(centroids, plan.clusters, distance, brisk)
    if has_centroids(plan.method):
        own_rate = max(brisk, min(2 / centroids[WEIGHT, verdict.nearest], 0.25))
        _learn_distance(centroids, verdict.nearest, distance, own_rate)
        key.radius += brisk * (min(verdict.nearest_squared, 25 * key.radius) - key.radius)


@hot
def _learn_distance(centroids: Array, lane: int, distance: float, rate: float) -> None:
    if centroids[DISTANCE_MEAN, lane] == 0 and centroids[DISTANCE_VARIANCE, lane] == 0:
        centroids[DISTANCE_MEAN, lane] = distance
    deviation = distance - centroids[DISTANCE_MEAN, lane]
    centroids[DISTANCE_MEAN, lane] += rate * deviation
    variance = centroids[DISTANCE_VARIANCE, lane]
    centroids[DISTANCE_VARIANCE, lane] = (1 - rate) * (variance + rate * deviation * deviation)
