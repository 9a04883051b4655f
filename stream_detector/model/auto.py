"""The default method: several views of one event, of which the strongest wins."""

import math

from stream_detector.model import baseline, daily, gaussian, kmeans, level, reasons
from stream_detector.model.compiling import hot, kernel
from stream_detector.model.kmeans import WEIGHT
from stream_detector.model.layout import (
    BURST,
    CHANGE,
    CLUSTER,
    COVARIANCE,
    EXPECTED,
    LEVEL,
    SCALE,
    TAILS,
    TIME_OF_DAY,
    WIDTH,
    Array,
    Context,
    Model,
)
from stream_detector.model.thresholds import learn_tail, size_at, tail_score

FLOOR = 1.0  # added to a squared distance, whose log would otherwise have no lower end


@hot
def judge(event: Array, model: Model, context: Context, own: bool) -> None:
    """Fill the verdict's sizes and scores. The population's model (not `own`) has no course."""
    plan, verdict, work, near = context.plan[0], context.verdict[0], context.work, context.near
    key, features, k = model.key, model.features, plan.clusters

    kmeans.measure(event, features, model.centroids, k, work, near)
    verdict.nearest = kmeans.nearest(model.centroids, k, near, 0.0)
    verdict.nearest_squared = near[0, verdict.nearest] * len(event) / verdict.present
    verdict.distance = math.sqrt(verdict.nearest_squared)
    radius = plan.knob[12] * key.radius * verdict.present / len(event)
    verdict.sizes[CLUSTER] = math.log(kmeans.crowd_distance(model.centroids, k, near, radius))

    factor, _ = baseline.factor_for(model, context)
    squared = gaussian.mahalanobis_squared(factor, work)
    verdict.sizes[COVARIANCE] = math.log(FLOOR + squared / verdict.present)

    verdict.sizes[LEVEL] = verdict.sizes[CHANGE] = verdict.sizes[TIME_OF_DAY] = math.nan
    if own:
        verdict.sizes[LEVEL] = math.log(FLOOR + level.level_squared(event, features, work, plan))
        verdict.sizes[CHANGE] = math.log(FLOOR + level.change_squared(event, features, work, plan))
        if verdict.has_profile:
            squared = daily.residual_squared(
                event, features, model.profile[verdict.bin], work, plan
            )
            verdict.sizes[TIME_OF_DAY] = math.log(FLOOR + squared)
    verdict.sizes[BURST] = verdict.haste

    for view in range(TAILS):
        verdict.scores[view] = score_of(view, verdict.sizes[view], model, context)


@hot
def score_of(view: int, size: float, model: Model, context: Context) -> float:
    if math.isnan(size):
        return 0.0
    return tail_score(model.tails[view], size) - context.plan[0].knob[16 + view]


@kernel
def explain(view: int, event: Array, model: Model, context: Context) -> float:
    """Fill the rows of an explanation; return the distance at which the view flags."""
    plan, verdict, work, features = (
        context.plan[0],
        context.verdict[0],
        context.work,
        model.features,
    )
    reasons.explain_spread(event, features, work)
    limit = math.exp(
        min(size_at(model.tails[view], verdict.anomaly_score + plan.knob[16 + view]), 200)
    )
    if view == CLUSTER:
        _explain_crowd(
            event, model.centroids, features, plan.clusters, model.key.radius, work, context.near
        )
        return math.sqrt(max(limit - FLOOR, FLOOR))
    if view == COVARIANCE:
        gaussian.explain_relation(event, baseline.factor_for(model, context)[0], work)
        return math.sqrt(max(limit - FLOOR, FLOOR) * verdict.present)
    if view == LEVEL:
        level.explain_level(event, features, work, plan)
    elif view == CHANGE:
        level.explain_change(event, features, work, plan)
    elif view == TIME_OF_DAY:
        daily.explain_time_of_day(features, model.profile[verdict.bin], work, plan)
    return math.sqrt(max(limit - FLOOR, FLOOR))


@kernel
def _explain_crowd(
    event: Array, centroids: Array, features: Array, k: int, radius: float, work: Array, near: Array
) -> None:
    """Expect the centroids' mean, each weighted by how much it vouches for the event."""
    total = 0.0
    for c in range(k):
        near[1, c] = centroids[WEIGHT, c] / (near[0, c] + radius)
        total += near[1, c]
    for j in range(len(event)):
        work[EXPECTED, j], work[WIDTH, j] = 0.0, math.sqrt(radius) / features[j].metric
        for c in range(k):
            work[EXPECTED, j] += near[1, c] / total * centroids[j, c]
    reasons.share_by_width(event, work)


@hot
def learn_clusters(event: Array, model: Model, context: Context) -> None:
    plan, verdict, work, key = context.plan[0], context.verdict[0], context.work, model.key
    squared = verdict.nearest_squared
    if squared > kmeans.STRANGE * key.radius:
        kmeans.challenge(event, model.features, model.centroids, plan.clusters, squared, work)
    kmeans.pull(event, model.centroids, verdict.nearest, kmeans.trust(squared, key.radius), work)


@hot
def learn(event: Array, model: Model, context: Context, rate: float, own: bool) -> None:
    """Learn all but the centroids, the Gaussian and the tails."""
    plan, verdict, work, key = context.plan[0], context.verdict[0], context.work, model.key
    features = model.features
    brisk = min(plan.knob[13] * rate, 0.25)  # the centroids keep improving, so old gaps mislead
    for j in range(len(event)):
        if work[SCALE, j] > 0:
            feature = features[j]
            gap = abs(event[j] - model.centroids[j, verdict.nearest])
            feature.within += brisk * (min(gap, plan.knob[14] / work[SCALE, j]) - feature.within)
    key.radius += brisk * (min(verdict.nearest_squared, plan.knob[15] * key.radius) - key.radius)
    key.radius = max(key.radius, baseline.LEAST_RADIUS * len(event))
    if own:
        level.learn_course(event, features, work, brisk)
        if verdict.bin >= 0:
            current, usual = model.bins[verdict.bin], model.profile[verdict.bin]
            daily.learn_profile(event, features, usual, current, verdict.day, key.gap, work, plan)
