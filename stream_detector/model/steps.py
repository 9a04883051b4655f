"""From one value to the next: the change view, for trends and counters, and stuck features."""

import math

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import Array, Record
from stream_detector.model.level import SPREAD_PER_MEAN_DEVIATION

SMOOTH = 0.5  # of the spread; with wider steps the last value tells no more than the mean does
LEAST_STUCK_RUN = 8
LONE_SPIKE = 4.0  # times the distance between its neighbours
SETTLED = 200  # events, after which a long run is no longer taken for the key's habit at once


@hot
def change_width(feature: Record) -> float:
    """The spread of a step, or 0 for a feature that is not smooth."""
    width = max(SPREAD_PER_MEAN_DEVIATION * feature.step_spread, feature.leap, 0.5 * feature.grain)
    width = max(width, 1e-3 * abs(feature.step))  # a perfect counter has no spread at all
    return width if width < SMOOTH * feature.spread else 0.0


@hot
def change_squared(features: Array, notes: Array) -> float:
    """The largest squared step, or NaN if no feature is smooth. Notes its explanation too."""
    largest = -1.0
    for j in range(len(features)):
        feature, note, width = features[j], notes[j], change_width(features[j])
        if note.scale > 0 and width > 0:
            # Either of the last two values may foretell this one: a spike's end is no change.
            expected, earlier = feature.last + feature.step, feature.before_last + 2 * feature.step
            change = min(abs(note.value - expected), abs(note.value - earlier)) / width
            note.expected, note.width, note.share = expected, width, change * change
            largest = max(largest, note.share)
    return largest if largest >= 0 else math.nan


@hot
def learn_step(feature: Record, value: float, rate: float) -> None:
    step = value - feature.last
    surprise = step - feature.step
    if feature.step_spread > 0:
        bound = max(10 * feature.step_spread, feature.spread)
        surprise = min(max(surprise, -bound), bound)
    feature.step += rate * surprise
    feature.step_spread += rate * (abs(surprise) - feature.step_spread)
    feature.repeats += rate * ((step == 0) - feature.repeats)
    feature.leap *= 1 - 0.5 * rate
    if step:
        feature.grain = min(feature.grain, abs(step))


@hot
def follow_steps(features: Array, notes: Array, key: Record) -> None:
    """Remember the event, learnt or not."""
    longest = 0
    for j in range(len(features)):
        feature, value = features[j], notes[j].value
        if notes[j].scale > 0:
            # A step that lasts is a change of mode, which the other views judge.
            start = feature.before_last + feature.step
            left, away = abs(feature.last - start), abs(value - start - feature.step)
            feature.leap = max(min(left, away), feature.leap)
            if value == feature.last:
                feature.run += feature.run < 2**30
            elif feature.run:
                most = max(feature.longest_run * 4 // 3 + 2, LEAST_STUCK_RUN // 2)
                run = min(feature.run, most) if key.events > SETTLED else feature.run
                feature.longest_run, feature.run = max(feature.longest_run, run), 0
            # A lone spike is passed over, or the step back from it would seem to last.
            spike = key.trusted == 1 and left > LONE_SPIKE * max(away, feature.step_spread)
            feature.before_last = start if spike else feature.last
            feature.last = value
        longest = max(longest, feature.run)
    key.longest_run = longest


@kernel
def stuck_score(features: Array, notes: Array, weight: float) -> float:
    """-log10 of the chance of the longest run of one value that the key has not seen the like of.

    Notes each feature's as its share.
    """
    highest = 0.0
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        run, note.share = feature.run + 1, 0.0
        unusual = run >= max(LEAST_STUCK_RUN, (3 + 6 * feature.repeats) * feature.longest_run)
        lively = feature.variance > 0 and feature.repeats < 0.8
        if unusual and lively and (note.value == feature.last or note.scale == 0):
            # Repeats come in streaks, so each counts as half a surprise.
            surprise = -0.5 * run * math.log10(max(feature.repeats, 1 / weight))
            note.share = min(surprise, 10 + math.log10(run))
            highest = max(highest, note.share)
    return highest
