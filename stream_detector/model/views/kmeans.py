"""Online KMeans that outliers can neither drag nor capture.

`centroids` is (d + more rows, lanes): a column for each of the k centroids, with its weight under
its position. Column k is the challenger, which gathers the events that no centroid fits and takes
a centroid's place when that lowers the inertia.
"""

import math

import numpy as np

from stream_detector.model.layout import Array, Record
from stream_detector.model.machine.chance import uniform
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import first, largest, spans, total, where

WEIGHT = -1  # the last row
FAR = 4.0  # times the usual squared distance; a farther event is learnt with less weight
STRANGE = 9.0  # times the usual squared distance; a farther event goes to the challenger
LEAST_SHARE = 0.025  # a lighter centroid may be a clump of outliers
IDLE_SHARE = 0.01
CHALLENGE_EVERY = 4
SEED_AGAIN_EVERY = 64


@hot
def measure(features: Records, centroids: Array, k: int, notes: Records, near: Array) -> None:
    """Fill `near[0, :k]` with squared Euclidean distances over the features that can be judged."""
    for at in spans(k):
        squared = 0.0
        for j in range(len(features)):
            if notes[j].scale > 0:
                gap = (notes[j].value - centroids[j][at]) * features[j].metric
                squared += gap * gap
        near[0][at] = squared


@kernel
def measure_minkowski(
    features: Records, centroids: Array, k: int, p: float, notes: Records, near: Array
) -> None:
    """As `measure`, for a distance of order `p`."""
    for c in range(k):
        widest = distance = 0.0
        for j in range(len(features)):
            if notes[j].scale > 0:
                gap = abs(notes[j].value - centroids[j, c]) * features[j].metric
                widest, distance = max(widest, gap), distance + gap
        if p > 1 and widest > 0:
            distance = 0.0
            for j in range(len(features)):
                if notes[j].scale > 0:  # relative to the widest, so that no power overflows
                    gap = abs(notes[j].value - centroids[j, c]) * features[j].metric
                    distance += (gap / widest) ** p
            distance = widest * distance ** (1 / p)
        near[0, c] = distance * distance


@hot
def nearest(centroids: Array, k: int, near: Array, least_weight: float) -> int:
    """The nearest centroid that is heavier than `least_weight`."""
    best, least = 0, np.inf
    for at in spans(k):
        squared = where(centroids[WEIGHT][at] > least_weight, near[0][at], np.inf)
        smallest = -largest(at, -squared)
        if smallest < least:
            best, least = first(at, squared == smallest), smallest
    return best


@hot
def crowd_squared(centroids: Array, k: int, near: Array, radius: float, weight: float) -> float:
    """A soft minimum of the squared distances, squared again, in units of `radius`.

    A centroid vouches for an event with the weight that it has above a least share, so a clump of
    outliers can't vouch for itself. Leaves each centroid's part in `near[1]`.
    """
    closeness = weights = 0.0
    for at in spans(k):
        own = centroids[WEIGHT][at]
        vouching = max(own - LEAST_SHARE * weight, 1e-6 * own)
        inverse = radius / (near[0][at] + radius)
        near[1][at] = part = vouching * inverse * inverse
        closeness += total(at, part)
        weights += total(at, vouching)
    return weights / max(closeness, 1e-300 * weights)


@hot
def trust(squared: float, radius: float) -> float:
    """The weight with which to learn an event. It falls so fast that the step is bounded."""
    return 1.0 if squared <= FAR * radius else FAR * radius / squared


@hot
def pull(d: int, centroids: Array, c: int, weight: float, notes: Records) -> None:
    """Make centroid `c` the weighted mean of itself and the event."""
    centroids[WEIGHT, c] += weight
    step, lane = weight / centroids[WEIGHT, c], np.uint64(c)
    for j in range(d):
        if notes[j].scale > 0:
            centroids[j, lane] += step * (notes[j].value - centroids[j, lane])
            notes[j].off_centre = notes[j].value - centroids[j, lane]


@hot
def learn_within(features: Records, notes: Records, rate: float) -> None:
    """Each feature's spread within a cluster. Follows `pull`."""
    for at in across(features):
        feature, note = features[at], notes[at]
        gap = min(abs(note.off_centre), 4 * feature.spread)
        feature.within += where(note.scale > 0, rate * (gap - feature.within), 0.0)


@kernel
def seed_again(features: Records, centroids: Array, k: int, nearest: int, notes: Records) -> None:
    """Move a centroid that has next to no weight onto this event, with some of its nearest's."""
    lightest, summed = 0, 0.0
    for c in range(k):
        summed += centroids[WEIGHT, c]
        lightest = c if centroids[WEIGHT, c] < centroids[WEIGHT, lightest] else lightest
    idle = centroids[WEIGHT, lightest] < IDLE_SHARE * summed
    if idle and centroids[WEIGHT, nearest] > 2 * summed / k:
        centroids[WEIGHT, lightest] = 0.25 * centroids[WEIGHT, nearest]
        centroids[WEIGHT, nearest] *= 0.75
        for j in range(len(features)):
            centroids[j, lightest] = notes[j].value if notes[j].scale > 0 else centroids[j, nearest]


@hot
def offer(
    key: Record,
    features: Records,
    centroids: Array,
    k: int,
    nearest: int,
    squared: float,
    notes: Records,
) -> None:
    """Let an event that fits badly start a centroid of its own."""
    if squared > STRANGE * key.radius:
        challenge(features, centroids, k, squared, notes)
    elif key.learnt & (SEED_AGAIN_EVERY - 1) == 0 and key.radius < squared < FAR * key.radius:
        seed_again(features, centroids, k, nearest, notes)


@kernel
def _squared_between(features: Records, centroids: Array, a: int, b: int) -> float:
    summed = 0.0
    for j in range(len(features)):
        summed += ((centroids[j, a] - centroids[j, b]) * features[j].metric) ** 2
    return summed


@kernel
def challenge(features: Records, centroids: Array, k: int, squared: float, notes: Records) -> None:
    """Offer the challenger an event whose nearest centroid is `squared` away."""
    to_challenger = 0.0
    for j in range(len(features)):
        if notes[j].scale > 0:
            to_challenger += ((notes[j].value - centroids[j, k]) * features[j].metric) ** 2
    if centroids[WEIGHT, k] > 0 and to_challenger < 0.5 * squared:
        pull(len(features), centroids, k, 1.0, notes)
        if centroids[WEIGHT, k] % CHALLENGE_EVERY == 0:
            _promote(features, centroids, k)
    elif centroids[WEIGHT, k] > 1:
        centroids[WEIGHT, k] -= 1  # a majority vote: scattered events cancel out
    else:
        centroids[WEIGHT, k] = 1.0
        for j in range(len(features)):
            centroids[j, k] = notes[j].value if notes[j].scale > 0 else features[j].average


@kernel
def _promote(features: Records, centroids: Array, k: int) -> None:
    """Of the k + 1 centroids, merge the two whose merging adds the least inertia (Ward's rule).

    The challenger's distance is capped, so that outliers win no place by being far.
    """
    keep, drop, least, summed = 0, 0, np.inf, 0.0
    for a in range(k):
        summed += centroids[WEIGHT, a]
        for b in range(a):
            one, other = centroids[WEIGHT, a], centroids[WEIGHT, b]
            cost = one * other / (one + other + 1e-300)
            cost *= _squared_between(features, centroids, a, b)
            if cost < least:
                keep, drop, least = (a, b, cost) if one >= other else (b, a, cost)
    gain = np.inf
    for c in range(k):
        if centroids[WEIGHT, c] > 0:
            gain = min(gain, _squared_between(features, centroids, c, k))
    weight = centroids[WEIGHT, k]
    if weight * gain <= least or (weight < LEAST_SHARE * summed and least > weight * len(features)):
        return
    centroids[WEIGHT, keep] += centroids[WEIGHT, drop]
    share = centroids[WEIGHT, drop] / centroids[WEIGHT, keep]
    for j in range(len(features)):
        centroids[j, keep] += share * (centroids[j, drop] - centroids[j, keep])
        centroids[j, drop] = centroids[j, k]
    centroids[WEIGHT, drop], centroids[WEIGHT, k] = weight, 0.0


@kernel
def seed(
    features: Records, centroids: Array, count: int, k: int, chance: np.uint64, near: Array
) -> float:
    """k-means++ among the `count` events in the columns, then one step of Lloyd's algorithm.

    Of several draws for each centroid, the one that lowers the inertia most is taken. Returns the
    mean squared distance from an event to the nearest other seed.
    """
    for i in range(count):
        near[0, i], near[1, i] = 1e200, 0.0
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
