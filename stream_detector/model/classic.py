"""The methods with a single view, and the threshold rules that suit them.

Their `centroids` have more rows: d for pending sums or for variances, then the four named below.
Under the challenger stand the mean and variance of the distance over all clusters.
"""

import math

from stream_detector.model import baseline, gaussian, kmeans, mixture, pca, reasons
from stream_detector.model.compiling import hot, kernel
from stream_detector.model.kmeans import WEIGHT
from stream_detector.model.layout import (
    CLUSTER,
    CLUSTER_SIGMA_RULE,
    COVARIANCE,
    DEVIATION,
    EPSILON_RULE,
    EXPECTED,
    FOREIGN,
    GAUSSIAN,
    KMEANS,
    MINIBATCH,
    MIXTURE,
    MODEL,
    MULTIVARIATE,
    PCA,
    SCALE,
    SIGMA_RULE,
    WIDTH,
    Array,
    Context,
    Model,
    Record,
)
from stream_detector.model.thresholds import size_at, tail_score

PENDING, DISTANCE_MEAN, DISTANCE_VARIANCE = -4, -3, -2
HALF_LOG_TAU = 0.5 * math.log(math.tau)
FLOOR = 1.0  # added to a squared distance, whose log would otherwise have no lower end
LEAST_RADIUS = 1e-6  # of the squared distance to a single centroid
EVENTS_FOR_OWN_SIGMA = 20


@hot
def has_centroids(method: int) -> bool:
    return method == KMEANS or method == MINIBATCH or method == MIXTURE  # noqa: SIM109


@hot
def view_of(method: int) -> int:
    return CLUSTER if has_centroids(method) else MODEL if method == FOREIGN else COVARIANCE


@hot
def _unit(key: Record, plan: Record, verdict: Record) -> float:
    """The usual squared distance."""
    if plan.method == KMEANS or plan.method == MINIBATCH:
        return key.radius
    return float(verdict.present)


@hot
def judge(event: Array, model: Model, context: Context, own: bool) -> None:
    plan, verdict, work, near = context.plan[0], context.verdict[0], context.work, context.near
    key, features, centroids, k = model.key, model.features, model.centroids, plan.clusters
    squared = 0.0
    if has_centroids(plan.method):
        if plan.p == 2:
            kmeans.measure(event, features, centroids, k, work, near)
        else:
            kmeans.measure_minkowski(event, features, centroids, k, plan.p, work, near)
        completion = len(event) / verdict.present
        verdict.nearest_any = kmeans.nearest(centroids, k, near, 0.0)
        verdict.nearest_squared = near[0, verdict.nearest_any] * completion
        verdict.nearest = verdict.nearest_any
        least_weight = min(kmeans.LEAST_SHARE, 0.25 / k) * key.weight
        if centroids[WEIGHT, verdict.nearest] <= least_weight:
            verdict.nearest = kmeans.nearest(centroids, k, near, least_weight)
        squared = near[0, verdict.nearest] * completion
        if plan.method == MIXTURE:
            squared = mixture.judge(
                event, features, centroids, k, least_weight, verdict, work, near
            )
    elif plan.method == GAUSSIAN:
        scales, log_scales = 1.0, 0.0
        for j in range(len(event)):
            if work[SCALE, j] > 0:
                squared += (work[DEVIATION, j] * work[SCALE, j]) ** 2
                scales *= work[SCALE, j]
                if not 1e-200 < scales < 1e200:  # one log for many features, short of overflow
                    scales, log_scales = 1.0, log_scales + math.log(scales)
        log_scales += math.log(scales)
        verdict.log_density = log_scales - 0.5 * squared - HALF_LOG_TAU * verdict.present
    elif plan.method == MULTIVARIATE:
        factor, log_volume = baseline.factor_for(model, context)
        squared = gaussian.mahalanobis_squared(factor, work)
        verdict.log_density = -log_volume - 0.5 * squared - HALF_LOG_TAU * verdict.present
    elif plan.method == PCA:
        squared = pca.judge(features, model.covariance, work)

    if plan.method == FOREIGN:
        verdict.sizes[0] = _foreign_size(verdict.distance, centroids, k)
    else:
        verdict.distance = math.sqrt(squared)
        verdict.sizes[0] = math.log(FLOOR + squared / _unit(key, plan, verdict))
    verdict.scores[0] = tail_score(model.tails[0], verdict.sizes[0])


@hot
def score_of(view: int, size: float, model: Model, context: Context) -> float:
    return tail_score(model.tails[0], size)


@kernel
def _foreign_size(distance: float, centroids: Array, k: int) -> float:
    """A river model's score has any range, so it is measured against its own mean and spread."""
    spread = math.sqrt(centroids[DISTANCE_VARIANCE, k])
    if spread == 0:
        return 0.0
    return math.asinh(0.5 * (distance - centroids[DISTANCE_MEAN, k]) / spread)


@hot
def _sigma_limit(centroids: Array, plan: Record, verdict: Record) -> float:
    lane = plan.clusters
    if (
        plan.rule == CLUSTER_SIGMA_RULE
        and centroids[WEIGHT, verdict.nearest] > EVENTS_FOR_OWN_SIGMA
    ):
        lane = verdict.nearest
    spread = math.sqrt(centroids[DISTANCE_VARIANCE, lane])
    return centroids[DISTANCE_MEAN, lane] + verdict.sigmas * spread


@hot
def beyond_threshold(centroids: Array, plan: Record, verdict: Record) -> bool:
    if plan.rule == SIGMA_RULE or plan.rule == CLUSTER_SIGMA_RULE:
        return verdict.distance > _sigma_limit(centroids, plan, verdict)
    if plan.rule == EPSILON_RULE:
        return verdict.log_density < verdict.log_epsilon
    return verdict.score > verdict.anomaly_score


@kernel
def explain(view: int, event: Array, model: Model, context: Context) -> float:
    """Fill the rows of an explanation; return the distance at which the rule flags."""
    plan, verdict, work = context.plan[0], context.verdict[0], context.work
    features, centroids = model.features, model.centroids
    reasons.explain_spread(event, features, work)
    if has_centroids(plan.method):
        for j in range(len(event)):
            work[EXPECTED, j], work[WIDTH, j] = (
                centroids[j, verdict.nearest],
                1 / features[j].metric,
            )
            if plan.method == MIXTURE:
                work[WIDTH, j] = math.sqrt(
                    mixture.variance(features, centroids, j, verdict.nearest)
                )
    if plan.method == MULTIVARIATE or plan.method == PCA:
        factor = baseline.factor_for(model, context)[0]
        gaussian.mahalanobis_squared(factor, work)
        gaussian.explain_relation(event, factor, work)
    else:
        reasons.share_by_width(event, work)

    if plan.method == FOREIGN:
        return 3.0  # its distance has no meaning for a single feature
    if plan.rule == SIGMA_RULE or plan.rule == CLUSTER_SIGMA_RULE:
        return _sigma_limit(centroids, plan, verdict)
    if plan.rule == EPSILON_RULE:
        slack = 2 * (verdict.log_density - verdict.log_epsilon)
        return math.sqrt(max(verdict.distance**2 + slack, 0.0))
    limit = math.exp(min(size_at(model.tails[0], verdict.anomaly_score), 200))
    return math.sqrt(max(limit - FLOOR, 0.0) * _unit(model.key, plan, verdict))


@hot
def learn_clusters(event: Array, model: Model, context: Context) -> None:
    plan, verdict, work, key = context.plan[0], context.verdict[0], context.work, model.key
    if not has_centroids(plan.method):
        return
    centroids, squared, d = model.centroids, verdict.nearest_squared, len(event)
    if squared > kmeans.STRANGE * key.radius:
        kmeans.challenge(event, model.features, centroids, plan.clusters, squared, work)
    weight, c = kmeans.trust(squared, key.radius), verdict.nearest_any
    if plan.method == KMEANS:
        kmeans.pull(event, centroids, c, weight, work)
    elif plan.method == MIXTURE:
        mixture.learn(event, model.features, centroids, plan.clusters, weight, work, context.near)
    else:
        centroids[PENDING, c] += weight
        centroids[PENDING, plan.clusters] += 1
        for j in range(d):
            if work[SCALE, j] > 0:
                centroids[d + j, c] += weight * (event[j] - centroids[j, c])
        if centroids[PENDING, plan.clusters] >= plan.minibatch_size:
            minibatch_step(centroids, d, plan.clusters)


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
def learn(event: Array, model: Model, context: Context, rate: float, own: bool) -> None:
    """Learn all but the centroids, the Gaussian and the tail."""
    plan, verdict, work, key = context.plan[0], context.verdict[0], context.work, model.key
    features, centroids = model.features, model.centroids
    brisk = min(2 * rate, 0.25)  # the model keeps improving, so old distances mislead
    _learn_distance(centroids, plan.clusters, verdict.distance, brisk)
    if has_centroids(plan.method):
        own_rate = max(brisk, min(2 / centroids[WEIGHT, verdict.nearest], 0.25))
        _learn_distance(centroids, verdict.nearest, verdict.distance, own_rate)
        key.radius += brisk * (min(verdict.nearest_squared, 25 * key.radius) - key.radius)
        if baseline.refresh_due(key):
            key.radius = max(key.radius, LEAST_RADIUS * baseline.usual_radius(features))
    if plan.scaling == baseline.MINMAX:
        for j in range(len(event)):
            if work[SCALE, j] > 0:
                features[j].low = min(features[j].low, event[j] - features[j].origin)
                features[j].high = max(features[j].high, event[j] - features[j].origin)
    if plan.method == PCA and baseline.refresh_due(key):
        pca.decompose(features, model.covariance, plan.variance_kept, key.weight, work)


@hot
def _learn_distance(centroids: Array, lane: int, distance: float, rate: float) -> None:
    if centroids[DISTANCE_MEAN, lane] == 0 and centroids[DISTANCE_VARIANCE, lane] == 0:
        centroids[DISTANCE_MEAN, lane] = distance
    deviation = distance - centroids[DISTANCE_MEAN, lane]
    centroids[DISTANCE_MEAN, lane] += rate * deviation
    variance = centroids[DISTANCE_VARIANCE, lane]
    centroids[DISTANCE_VARIANCE, lane] = (1 - rate) * (variance + rate * deviation * deviation)
