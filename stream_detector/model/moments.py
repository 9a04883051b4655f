"""Each feature's running mean and variance, and the scale that follows from them."""

import math

import numpy as np

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import DEVIATION, LARGEST_VALUE, SCALE, Array, Record

CLIP = 5.0  # an event is learnt as if it lay no more than this many spreads out
LEAST_COUNT = 8  # values of a feature before it is judged
UNVARIED_SPREAD = 1e-3  # of its size, for a feature that has never varied
LEAST_SPREAD = 1e-30
MOST_COUNT = 2**31


@hot
def present(value: float) -> bool:
    return abs(value) <= LARGEST_VALUE


@hot
def deviate(event: Array, features: Array, work: Array) -> int:
    """Fill the SCALE and DEVIATION rows; return how many features can be judged."""
    judged = 0
    for j in range(len(event)):
        feature = features[j]
        usable = present(event[j]) and feature.count >= LEAST_COUNT
        work[SCALE, j] = feature.scale if usable else 0.0
        work[DEVIATION, j] = event[j] - feature.average if usable else 0.0
        judged += usable
    return judged


@hot
def learn_moments(event: Array, features: Array, work: Array, rate: float) -> None:
    """Welford's update with forgetting. Leaves the deviations as learnt in the DEVIATION row.

    A far event is pulled in as a whole, so that the relations between features survive.
    """
    farthest = CLIP
    for j in range(len(event)):
        if features[j].variance > 0:
            farthest = max(farthest, abs(work[DEVIATION, j]) * work[SCALE, j])
    pull = CLIP / farthest
    for j in range(len(event)):
        feature = features[j]
        if not present(event[j]):
            continue
        if feature.count == 0:
            feature.average = feature.origin = feature.last = feature.before_last = event[j]
        feature.count = min(feature.count + 1, MOST_COUNT)
        own_rate = rate if feature.count * rate >= 1 else 1 / feature.count
        deviation = pull * (event[j] - feature.average)
        feature.average += own_rate * deviation
        feature.variance = (1 - own_rate) * (feature.variance + own_rate * deviation * deviation)
        work[DEVIATION, j] = deviation


@hot
def spread_of(feature: Record) -> float:
    if feature.variance > 0:
        return max(math.sqrt(feature.variance), 1e-14 * abs(feature.average), LEAST_SPREAD)
    return max(UNVARIED_SPREAD * abs(feature.average), 1e-9)


@kernel
def tame_first_events(first: Array, count: int) -> None:
    """Pull far values among a key's first events (d, count) towards their median, in place."""
    for j in range(first.shape[0]):
        values = first[j]
        median = _ranked(values, count, 0.5, np.nan)
        spread = _ranked(values, count, 0.8, median)
        if spread > 0:
            for i in range(count):
                if abs(values[i] - median) > CLIP * spread:
                    values[i] = median + math.copysign(CLIP * spread, values[i] - median)


@kernel
def _ranked(values: Array, count: int, share: float, centre: float) -> float:
    """A quantile of the values or, given a centre, of their distances from it. Skips NaN."""
    best = np.nan
    for i in range(count):
        candidate = values[i] if math.isnan(centre) else abs(values[i] - centre)
        below = known = 0
        for k in range(count):
            other = values[k] if math.isnan(centre) else abs(values[k] - centre)
            below += other <= candidate
            known += not math.isnan(other)
        if below >= share * known and not candidate >= best and not math.isnan(candidate):
            best = candidate
    return best
