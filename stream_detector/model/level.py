"""The level view: each feature's moving average against its own recent baseline.

The baseline follows drift, but stands still while its feature is off it.
"""

import math

import numpy as np

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import Array, Record

SPREAD_PER_MEAN_DEVIATION = 1.25  # for a Gaussian
MEAN_STEP_OF_NOISE = 1.13  # in spreads, for independent Gaussian values
STEP = 0.15
CLIP = 3.5  # spreads, so that a spike is no shift
BASELINE_MEMORY, SPREAD_MEMORY = 100.0, 1000.0
WANDER_WIDENING = 4.0
# Offsets, in spreads of the moving average: the baseline stops, a shift is flagged, and it is over.
OFF, FLAGGED, BACK = 3.0, 5.0, 2.0
JUMP = 6.0  # mean steps
MOST_LEAD = 3.0  # spreads by which a drifting baseline may lead the rest of the model


@hot
def frozen(feature: Record, value: float) -> bool:
    """A value that a lively feature repeats says nothing about its level."""
    return value == feature.last and feature.repeats < 0.2


@hot
def level_width(feature: Record) -> float:
    """The spread of the moving average, widened for a feature that is young or wanders."""
    least = math.sqrt(STEP / (2 - STEP)) * feature.spread
    wander = max(1 - feature.step_spread * feature.scale / MEAN_STEP_OF_NOISE, 0.0)
    width = max(SPREAD_PER_MEAN_DEVIATION * feature.level_spread, least)
    return width * (1 + WANDER_WIDENING * wander * wander + 15 / (feature.count + 1))


@hot
def level_offset(features: Array, notes: Array) -> float:
    """The largest offset of a level. Notes each level and its offset."""
    largest = 0.0
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        if note.scale > 0:
            level, bound = np.float64(feature.level), CLIP * feature.spread
            note.raw = min(max(note.value - feature.origin - feature.usual, -bound), bound)
            if not frozen(feature, note.value):
                level += STEP * (note.raw - level)
            note.level, note.offset = level, abs(level) * feature.level_scale
            if feature.shifted and note.offset > BACK:
                note.offset = max(note.offset, 1.05 * FLAGGED)
            largest = max(largest, note.offset)
    return largest


@kernel
def explain_level(features: Array, notes: Array) -> None:
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        if note.scale > 0:
            note.expected, note.width = feature.origin + feature.usual, 1 / feature.level_scale
            note.share = note.offset * note.offset


@hot
def follow_level(
    features: Array, centroids: Array, notes: Array, key: Record, may_learn: bool
) -> None:
    """Take over the noted levels, and move each baseline that may move."""
    rate, slower = 1 / min(key.weight, BASELINE_MEMORY), 1 / min(key.weight, SPREAD_MEMORY)
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        if note.scale == 0:
            continue
        feature.level = note.level
        feature.shifted = note.offset > FLAGGED
        outside = abs(note.deviation) > MOST_LEAD * feature.spread
        feature.jumped = outside and (
            feature.jumped or abs(note.value - feature.last) > JUMP * feature.step_spread
        )
        if not may_learn or ((note.offset > OFF or feature.jumped) and key.withheld >= 0):
            continue
        feature.usual += rate * note.raw
        feature.level = level = note.level - rate * note.raw
        feature.level_spread += slower * (abs(level) - feature.level_spread)
        if outside and feature.leap < feature.spread:  # it has drifted there: it never leaps
            _catch_up(feature, centroids[j])


@kernel
def _catch_up(feature: Record, positions: Array) -> None:
    lead = feature.origin + feature.usual - feature.average
    if abs(lead) > MOST_LEAD * feature.spread:
        distance = lead - math.copysign(MOST_LEAD * feature.spread, lead)
        carry(feature, positions, distance)
        feature.usual -= distance


@kernel
def carry(feature: Record, positions: Array, distance: float) -> None:
    """Move all that is known of a feature, its place in the centroids included."""
    feature.average += distance
    feature.origin += distance
    for c in range(len(positions)):
        positions[c] += distance
