"""Each feature's running mean, variance and range."""

import math

from stream_detector.model.layout import LARGEST_VALUE, Array, Record
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import Lanes, how_many, largest, padded, root, where

CLIP = 5.0  # an event outside the known range is learnt as if no more than this many spreads out
LEAST_COUNT = 8  # values of a feature before it is judged
MOST_COUNT = 2.0**30
UNVARIED_SPREAD = 1e-3  # of its size, for a feature that has never varied
LEAST_SPREAD = 1e-30


@hot
def _outside(feature: Record, value: Lanes) -> Lanes:
    position = value - feature.origin
    return (position < feature.low) | (position > feature.high)


@hot
def deviate(event: Array, features: Records, notes: Records, verdict: Record) -> None:
    """Note each value (NaN if it is missing), its scale and its deviation from the mean."""
    judged, farthest, overshoot = 0, CLIP, 0.0
    for at in across(features):
        feature, note, value = features[at], notes[at], padded(event, at)
        finite = abs(value) <= LARGEST_VALUE
        usable = finite & feature.judged
        scale = where(usable, feature.scale, 0.0)
        deviation = where(usable, value - feature.average, 0.0)
        note.value, note.scale, note.deviation = where(finite, value, math.nan), scale, deviation
        judged += how_many(at, usable)
        spreads = abs(deviation) * scale
        if how_many(at, spreads > CLIP):
            new = (feature.variance > 0) & _outside(feature, value)
            farthest = max(farthest, largest(at, where(new, spreads, 0.0)))
            mean = feature.average - feature.origin
            reach = max(feature.high - mean, mean - feature.low)
            overshoot = max(overshoot, largest(at, where(new, abs(deviation) / reach, 0.0)))
    verdict.present, verdict.farthest, verdict.overshoot = judged, farthest, overshoot


@kernel
def missing(notes: Records, d: int) -> int:
    count = 0
    for j in range(d):
        count += math.isnan(notes[j].value)
    return count


@hot
def learn_moments(features: Records, notes: Records, rate: float, farthest: float) -> bool:
    """Welford's update with forgetting; return whether every feature has learnt at `rate`.

    A far event is pulled in as a whole, so that the relations between features survive. Notes the
    rates, and the deviations as they were learnt.
    """
    pull, uneven = CLIP / farthest, 0
    for at in across(features):
        feature, note, value = features[at], notes[at], notes[at].value
        present = abs(value) <= LARGEST_VALUE
        if how_many(at, _outside(feature, value) | (present & (feature.count == 0))):
            _widen(feature, value, present)
        feature.count = count = min(feature.count + where(present, 1.0, 0.0), MOST_COUNT)
        note.rate = own_rate = where(present, where(count * rate > 0.999, rate, 1 / count), 0.0)
        note.deviation = deviation = where(present, pull * (value - feature.average), 0.0)
        feature.average += own_rate * deviation
        feature.variance = (1 - own_rate) * (feature.variance + own_rate * deviation * deviation)
        uneven += how_many(at, own_rate != rate)
    return uneven == 0


@hot
def _widen(feature: Record, value: Lanes, present: Lanes) -> None:
    """One value at most doubles the known range."""
    is_first = present & (feature.count == 0)
    feature.average = where(is_first, value, feature.average)
    feature.origin = where(is_first, value, feature.origin)
    position, span = where(present, value - feature.origin, 0.0), feature.high - feature.low
    span = where((feature.count > LEAST_COUNT) & (span > 0), span, math.inf)
    feature.high = max(feature.high, min(position, feature.high + span))
    feature.low = min(feature.low, max(position, feature.low - span))


@hot
def spread_of(feature: Record) -> Lanes:
    size = abs(feature.average)
    varied = max(root(feature.variance), max(1e-14 * size, LEAST_SPREAD))
    return where(feature.variance > 0, varied, max(UNVARIED_SPREAD * size, 1e-9))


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
