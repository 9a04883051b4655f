"""Online KMeans that outliers can neither drag nor capture.

`centroids` is (d + EXTRA_ROWS, lanes): a column for each of the k centroids, with its weight under
its position. Column k is the challenger, which gathers the events that no centroid fits and takes
a centroid's place when that lowers the inertia.
"""

import math

import numpy as np

from stream_detector.model.chance import uniform
from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import SCALE, Array, Record

WEIGHT = -1  # the last row
FAR = 4.0  # times the usual squared distance; a farther event is learnt with less weight
STRANGE = 9.0  # times the usual squared distance; a farther event goes to the challenger
LEAST_SHARE = 0.03  # a lighter centroid may be a clump of outliers
CHALLENGE_EVERY = 4


@hot
def measure(
    event: Array, features: Array, centroids: Array, k: int, work: Array, near: Array
) -> None:
    """Fill `near[0, :k]` with squared Euclidean distances over the features that can be judged."""
    for c in range(k):
        near[0, c] = 0.0
    for j in range(len(event)):
        if work[SCALE, j] > 0:
            value, metric = event[j], float(features[j].metric)
            for c in range(k):
                gap = (value - centroids[j, c]) * metric
                near[0, c] += gap * gap


@kernel
def measure_minkowski(
    event: Array, features: Array, centroids: Array, k: int, p: float, work: Array, near: Array
) -> None:
    """As `measure`, for a distance of order `p`."""
    for c in range(k):
        largest = total = 0.0
        for j in range(len(event)):
            if work[SCALE, j] > 0:
                gap = abs(event[j] - centroids[j, c]) * features[j].metric
                largest, total = max(largest, gap), total + gap
        if p > 1 and largest > 0:
            total = 0.0
            for j in range(len(event)):
                if work[SCALE, j] > 0:  # relative to the largest, so that no power overflows
                    total += (abs(event[j] - centroids[j, c]) * features[j].metric / largest) ** p
            total = largest * total ** (1 / p)
        near[0, c] = total * total


@hot
def nearest(centroids: Array, k: int, near: Array, least_weight: float) -> int:
    """The nearest centroid that is heavier than `least_weight`."""
    best, least = 0, np.inf
    for c in range(k):
        squared = near[0, c] if centroids[WEIGHT, c] > least_weight else np.inf
        best = c if squared < least else best
        least = squared if squared < least else least
    return best


@hot
def crowd_distance(centroids: Array, k: int, near: Array, radius: float) -> float:
    """The weighted harmonic mean of the squared distances, in units of the usual one.

    Nearness to a light centroid counts for little, so a clump of outliers can't vouch for itself.
    """
    closeness = total = 0.0
    for c in range(k):
        closeness += centroids[WEIGHT, c] / (near[0, c] + radius)
        total += centroids[WEIGHT, c]
    return total / (closeness * radius)


@hot
def trust(squared: float, radius: float) -> float:
    """The weight with which to learn an event. It falls so fast that the step is bounded."""
    return 1.0 if squared <= FAR * radius else FAR * radius / squared


@hot
def pull(event: Array, centroids: Array, c: int, weight: float, work: Array) -> None:
    """Make centroid `c` the weighted mean of itself and the event."""
    centroids[WEIGHT, c] += weight
    step = weight / centroids[WEIGHT, c]
    for j in range(len(event)):
        if work[SCALE, j] > 0:
            centroids[j, c] += step * (event[j] - centroids[j, c])


@kernel
def _squared_between(features: Array, centroids: Array, a: int, b: int) -> float:
    total = 0.0
    for j in range(len(features)):
        total += ((centroids[j, a] - centroids[j, b]) * features[j].metric) ** 2
    return total


@kernel
def challenge(
    event: Array, features: Array, centroids: Array, k: int, squared: float, work: Array
) -> None:
    """Offer the challenger an event whose nearest centroid is `squared` away."""
    to_challenger = 0.0
    for j in range(len(event)):
        if work[SCALE, j] > 0:
            to_challenger += ((event[j] - centroids[j, k]) * features[j].metric) ** 2
    if centroids[WEIGHT, k] > 0 and to_challenger < 0.5 * squared:
        pull(event, centroids, k, 1.0, work)
        if centroids[WEIGHT, k] % CHALLENGE_EVERY == 0:
            _promote(features, centroids, k)
    elif centroids[WEIGHT, k] > 1:
        centroids[WEIGHT, k] -= 1  # a majority vote: scattered events cancel out
    else:
        centroids[WEIGHT, k] = 1.0
        for j in range(len(event)):
            centroids[j, k] = event[j] if work[SCALE, j] > 0 else features[j].average


@kernel
def _promote(features: Array, centroids: Array, k: int) -> None:
    """Of the k + 1 centroids, merge the two whose merging adds the least inertia (Ward's rule).

    The challenger's distance is capped, so that outliers win no place by being far.
    """
    keep, drop, least, total = 0, 0, np.inf, 0.0
    for a in range(k):
        total += centroids[WEIGHT, a]
        for b in range(a):
            first, second = centroids[WEIGHT, a], centroids[WEIGHT, b]
            cost = first * second / (first + second + 1e-300)
            cost *= _squared_between(features, centroids, a, b)
            if cost < least:
                keep, drop, least = (a, b, cost) if first >= second else (b, a, cost)
    gain = np.inf
    for c in range(k):
        if centroids[WEIGHT, c] > 0:
            gain = min(gain, _squared_between(features, centroids, c, k))
    weight = centroids[WEIGHT, k]
    if weight * gain <= least or (weight < LEAST_SHARE * total and least > weight * len(features)):
        return
    centroids[WEIGHT, keep] += centroids[WEIGHT, drop]
    share = centroids[WEIGHT, drop] / centroids[WEIGHT, keep]
    for j in range(len(features)):
        centroids[j, keep] += share * (centroids[j, drop] - centroids[j, keep])
        centroids[j, drop] = centroids[j, k]
    centroids[WEIGHT, drop], centroids[WEIGHT, k] = weight, 0.0


@kernel
def seed(
    features: Array, centroids: Array, count: int, k: int, chance: np.uint64, near: Array
) -> float:
    """k-means++ among the `count` events in the columns, then one step of Lloyd's algorithm.

    Of several draws for each centroid, the one that lowers the inertia most is taken. Returns the
    mean squared distance from an event to the nearest other seed.
    """
    for i in range(count):
        near[0, i] = 1e200
    chosen, potential = 0, 1e200 * count
    while chosen < min(k, count) and potential > 0:
        best, least = chosen, np.inf
        for attempt in range(3):
            target, candidate = potential * uniform(chance, 3 * chosen + attempt), chosen
            while candidate < count - 1 and target >= near[0, candidate]:
                target, candidate = target - near[0, candidate], candidate + 1
            inertia = 0.0
            for i in range(chosen, count):
                inertia += min(near[0, i], _squared_between(features, centroids, i, candidate))
            if inertia < least:
                best, least = candidate, inertia
        for j in range(len(features)):
            centroids[j, chosen], centroids[j, best] = centroids[j, best], centroids[j, chosen]
        near[0, best], near[1, best] = near[0, chosen], near[1, chosen]
        potential = 0.0
        for i in range(chosen + 1, count):
            squared = _squared_between(features, centroids, i, chosen)
            if squared < near[0, i]:
                near[0, i], near[1, i] = squared, chosen
            potential += near[0, i]
        chosen += 1
    for c in range(centroids.shape[1]):
        centroids[WEIGHT, c] = c < chosen
    for i in range(chosen, count):
        c = int(near[1, i])
        centroids[WEIGHT, c] += 1
        for j in range(len(features)):
            centroids[j, c] += (centroids[j, i] - centroids[j, c]) / centroids[WEIGHT, c]
    return potential / (count - chosen) if count > chosen else math.nan
