"""A mixture of Gaussians with diagonal covariance, fitted by online EM: the soft form of KMeans.

Means and weights are the centroids'. Row d + j of `centroids` holds feature j's variances.
"""

import math

import numpy as np

from stream_detector.model.layout import Array, Record
from stream_detector.model.machine.compiling import kernel
from stream_detector.model.machine.fields import Records
from stream_detector.model.views.kmeans import WEIGHT

LEAST_VARIANCE = 1e-4  # of the feature's own
LEAST_RESPONSIBILITY = 1e-3
PRIOR_EVENTS = 2.0


@kernel
def variance(features: Records, centroids: Array, j: int, c: int) -> float:
    """A component with few events borrows from the feature's overall variance."""
    overall = np.float64(features[j].spread) ** 2
    borrowed = (PRIOR_EVENTS / (PRIOR_EVENTS + centroids[WEIGHT, c])) ** 2
    return centroids[len(features) + j, c] + overall * (LEAST_VARIANCE + borrowed)


@kernel
def judge(
    features: Records,
    centroids: Array,
    k: int,
    least_weight: float,
    verdict: Record,
    notes: Records,
    near: Array,
) -> float:
    """Set the log density and the likeliest component; leave log densities in `near[1]`.

    Returns twice the log density's shortfall from the components' mean peak, which for one
    component is the squared Mahalanobis distance. Light components don't count.
    """
    likeliest = -math.inf
    total = peaks = 0.0
    for c in range(k):
        near[1, c] = -math.inf
        if centroids[WEIGHT, c] > 0:
            height, squared = math.log(centroids[WEIGHT, c]), 0.0
            for j in range(len(features)):
                if notes[j].scale > 0:
                    spread_squared = variance(features, centroids, j, c)
                    height -= 0.5 * math.log(math.tau * spread_squared)
                    squared += (notes[j].value - centroids[j, c]) ** 2 / spread_squared
            near[1, c] = height - 0.5 * squared
            if centroids[WEIGHT, c] > least_weight or c == verdict.nearest:
                total += centroids[WEIGHT, c]
                peaks += centroids[WEIGHT, c] * height
                near[0, c] = near[1, c]
                likeliest = max(likeliest, near[1, c])
                continue
        near[0, c] = -math.inf
    relative = 0.0
    for c in range(k):
        relative += math.exp(near[0, c] - likeliest)
        if near[0, c] == likeliest:
            verdict.nearest = c
    verdict.log_density = likeliest + math.log(relative / total)
    return max(2 * (peaks / total - likeliest - math.log(relative)), 0.0)


@kernel
def learn(
    features: Records, centroids: Array, k: int, trust: float, notes: Records, near: Array
) -> None:
    """Share the event among the components by their responsibility for it. Follows `judge`."""
    likeliest, total, d = -math.inf, 0.0, len(features)
    for c in range(k):
        likeliest = max(likeliest, near[1, c])
    for c in range(k):
        near[1, c] = math.exp(near[1, c] - likeliest)
        total += near[1, c]
    for c in range(k):
        if near[1, c] > LEAST_RESPONSIBILITY * total:
            weight = trust * near[1, c] / total
            centroids[WEIGHT, c] += weight
            rate = weight / centroids[WEIGHT, c]
            for j in range(d):
                if notes[j].scale > 0:
                    deviation = notes[j].value - centroids[j, c]
                    centroids[j, c] += rate * deviation
                    centroids[d + j, c] = (1 - rate) * (centroids[d + j, c] + rate * deviation**2)


@kernel
def widen_moved(d: int, centroids: Array, k: int, before: Array) -> None:
    """Give each component whose weight is not as `before` at least the pooled variances.

    One seeded again has weight but no events yet, and would otherwise be a needle.
    """
    for j in range(d):
        pooled = total = 0.0
        for c in range(k):
            pooled += before[c] * centroids[d + j, c]
            total += before[c]
        for c in range(k):
            if before[c] != centroids[WEIGHT, c]:
                centroids[d + j, c] = max(centroids[d + j, c], pooled / total)
