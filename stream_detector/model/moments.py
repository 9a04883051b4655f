"""Each feature's running mean, variance and range."""

import math

import numpy as np

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import LARGEST_VALUE, Array, Record

CLIP = 5.0  # an event outside the known range is learnt as if no more than this many spreads out
LEAST_COUNT = 8  # values of a feature before it is judged
UNVARIED_SPREAD = 1e-3  # of its size, for a feature that has never varied
LEAST_SPREAD = 1e-30


@hot
def deviate(event: Array, features: Array, notes: Array, verdict: Record) -> None:
    """Note each value (NaN if it is missing), its scale and its deviation from the mean."""
    judged, farthest = 0, CLIP
    for j in range(len(features)):
        feature, note, value = features[j], notes[j], event[j]
        if abs(value) <= LARGEST_VALUE and feature.judged:
            note.value, note.scale, note.deviation = value, feature.scale, value - feature.average
            judged += 1
            spreads = abs(note.deviation) * note.scale
            if spreads > farthest and feature.variance > 0:
                known = feature.low <= value - feature.origin <= feature.high
                farthest = farthest if known else spreads
        else:
            note.value = value if abs(value) <= LARGEST_VALUE else math.nan
            note.scale = note.deviation = 0.0
    verdict.present, verdict.farthest = judged, farthest


@kernel
def missing(notes: Array, d: int) -> int:
    count = 0
    for j in range(d):
        count += math.isnan(notes[j].value)
    return count


@hot
def learn_moments(features: Array, notes: Array, rate: float, farthest: float) -> None:
    """Welford's update with forgetting. Notes the deviations as they were learnt.

    A far event is pulled in as a whole, so that the relations between features survive.
    """
    pull = CLIP / farthest
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        if math.isnan(note.value):
            continue
        if not feature.low < note.value - feature.origin < feature.high:
            _widen(feature, note.value)
        count = feature.count = min(feature.count + 1, 2**31)
        own_rate = rate if count * rate > 0.999 else 1 / count
        deviation = note.deviation = pull * (note.value - feature.average)
        feature.average += own_rate * deviation
        feature.variance = (1 - own_rate) * (feature.variance + own_rate * deviation * deviation)


@hot
def _widen(feature: Record, value: float) -> None:
    """One value at most doubles the known range."""
    if feature.count == 0:
        feature.average = feature.origin = value
    position, span = value - feature.origin, np.float64(feature.high - feature.low)
    span = span if feature.count > LEAST_COUNT and span > 0 else np.inf
    feature.high = max(feature.high, min(position, feature.high + span))
    feature.low = min(feature.low, max(position, feature.low - span))


@hot
def spread_of(feature: Record) -> float:
    if feature.variance > 0:
        return max(math.sqrt(feature.variance), 1e-14 * abs(feature.average), LEAST_SPREAD)
    return max(UNVARIED_SPREAD * abs(feature.average), 1e-9)


@kernel
def tame(values: Array, count: int, room: Array) -> None:
    """Pull the far ones among a feature's first values towards their median, in place."""
    median = spread = 0.0
    for turn in range(2):  # sort the values, then their distances from the median
        known = 0
        for i in range(count):
            value = abs(values[i] - median) if turn else values[i]
            if not math.isnan(value):
                place, known = known, known + 1
                while place and room[place - 1] > value:
                    room[place], place = room[place - 1], place - 1
                room[place] = value
        if turn:
            spread = room[known * 4 // 5] if known else 0.0
        else:
            median = room[known // 2]
    for i in range(count):
        if abs(values[i] - median) > CLIP * spread > 0:
            values[i] = median + math.copysign(CLIP * spread, values[i] - median)
