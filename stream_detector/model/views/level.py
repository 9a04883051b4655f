"""The level view: each feature's moving average against its own recent baseline.

The baseline follows drift, but stands still while its feature is off it.
"""

import math

from stream_detector.model.layout import FLOOR, Array, Record
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import Lanes, how_many, largest, root, where

SPREAD_PER_MEAN_DEVIATION = 1.25  # for a Gaussian
MEAN_STEP_OF_NOISE = 1.13  # in spreads, for independent Gaussian values
STEP = 0.15
CLIP = 3.5  # spreads, so that a spike is no shift
BASELINE_MEMORY, SPREAD_MEMORY = 100.0, 1000.0
WANDER_WIDENING = 4.0
# The average of a resting feature is skewed, and means little if it departs for whole spells.
SKEW_WIDENING, SPELL_WIDENING = 0.4, 50.0
# Offsets, in spreads of the moving average: the baseline stops, a shift is flagged, and it is over.
OFF, FLAGGED, BACK = 3.0, 5.0, 2.0
# Its tail is fixed: a learnt one would soon take in the shifts that it is there to find.
FLAGGED_SIZE, FLAGGED_SCORE, DECADE = math.log(FLOOR + FLAGGED**2), 4.333, 0.45
RESTING = 0.6  # the share of repeats of a feature that mostly rests at one value
JUMP = 6.0  # mean steps
MOST_LEAD = 3.0  # spreads by which a drifting baseline may lead the rest of the model


@hot
def informative(feature: Record, value: Lanes) -> Lanes:
    """A value that a lively feature repeats says nothing about its level."""
    return (value != feature.last) | (feature.repeats >= 0.2)


@hot
def lively_share(feature: Record) -> Lanes:
    """The share of events at which a resting feature moves; 1 for any other."""
    return where(feature.repeats > RESTING, 1.001 - feature.repeats, 1.0)


@hot
def level_width(feature: Record) -> Lanes:
    """The spread of the moving average, widened for a feature that is young or wanders."""
    least = math.sqrt(STEP / (2 - STEP)) * feature.spread
    # Resting shrinks the mean step more than the spread, which is no sign of wandering.
    mean_step = feature.step_spread / root(lively_share(feature))
    wander = max(1 - mean_step * feature.scale / MEAN_STEP_OF_NOISE, 0.0)
    width = max(SPREAD_PER_MEAN_DEVIATION * feature.level_spread, least)
    widening = where(
        feature.repeats > RESTING,
        SKEW_WIDENING + SPELL_WIDENING * wander * wander,
        WANDER_WIDENING * wander * wander,
    )
    return width * (1 + widening + 15 / (feature.count + 1))


@hot
def level_offset(features: Records, notes: Records) -> float:
    """The largest offset of a level. Notes each level and its offset."""
    farthest = 0.0
    for at in across(features):
        feature, note = features[at], notes[at]
        judged, bound = note.scale > 0, CLIP * feature.spread
        note.raw = raw = min(max(note.value - feature.origin - feature.usual, -bound), bound)
        moves = judged & informative(feature, note.value)
        note.level = level = feature.level + where(moves, STEP * (raw - feature.level), 0.0)
        offset = abs(level) * feature.level_scale
        offset = where(feature.shifted & (offset > BACK), max(offset, 1.05 * FLAGGED), offset)
        note.offset = offset
        farthest = max(farthest, largest(at, where(judged, offset, 0.0)))
    return farthest


@hot
def score_of(size: float) -> float:
    return FLAGGED_SCORE + (size - FLAGGED_SIZE) / DECADE


@hot
def size_at(score: float) -> float:
    return FLAGGED_SIZE + (score - FLAGGED_SCORE) * DECADE


@kernel
def explain_level(features: Records, notes: Records) -> None:
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        if note.scale > 0:
            note.expected, note.width = feature.origin + feature.usual, 1 / feature.level_scale
            note.share = (note.level * feature.level_scale) ** 2


@hot
def follow_level(
    features: Records, centroids: Array, notes: Records, key: Record, may_learn: bool
) -> None:
    """Take over the noted levels, and move each baseline that may move."""
    rate, slower = 1 / min(key.weight, BASELINE_MEMORY), 1 / min(key.weight, SPREAD_MEMORY)
    accepting, drifted = key.withheld < 0, 0
    for at in across(features):
        feature, note = features[at], notes[at]
        judged, absent = note.scale > 0, note.scale == 0
        outside = abs(note.deviation) > MOST_LEAD * feature.spread
        leaps = abs(note.value - feature.last) > JUMP * feature.step_spread
        jumped = (outside & leaps) | (feature.jumped & (outside | absent))
        feature.shifted, feature.jumped = note.offset > FLAGGED, jumped
        moves = judged & may_learn & ((where(jumped, math.inf, note.offset) <= OFF) | accepting)
        step = where(moves, rate * note.raw, 0.0)
        feature.usual += step
        feature.level = level = note.level - step
        feature.level_spread += where(moves, slower * (abs(level) - feature.level_spread), 0.0)
        # A feature that never leaps can only have drifted there.
        note.drifted = drifts = moves & outside & (feature.leap < feature.spread)
        drifted += how_many(at, drifts)
    for j in range(len(features) if drifted else 0):
        if notes[j].drifted:
            _catch_up(features[j], centroids[j])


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
