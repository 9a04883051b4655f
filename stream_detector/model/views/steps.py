"""From one value to the next: the change view, for trends and counters, and stuck features."""

import math

from stream_detector.model.layout import Record
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import Lanes, Span, how_many, largest, where
from stream_detector.model.views.level import SPREAD_PER_MEAN_DEVIATION, lively_share
from stream_detector.model.views.moments import MOST_COUNT

SMOOTH = 0.5  # of the spread; with wider steps the last value tells no more than the mean does
LEAST_STUCK_RUN = 8
LONE_SPIKE = 4.0  # times the distance between its neighbours
ALONE = 0.8  # of the squared step of all features
SETTLED = 200  # events, after which a long run is no longer taken for the key's habit at once


@hot
def change_width(feature: Record) -> Lanes:
    """The spread of a step, or 0 for a feature that is not smooth."""
    width = max(SPREAD_PER_MEAN_DEVIATION * feature.step_spread, feature.leap)
    # A perfect counter has no spread at all.
    width = max(width, max(0.5 * feature.grain, 1e-3 * abs(feature.step)))
    return where(width < SMOOTH * feature.spread, width, 0.0)


@hot
def change_squared(features: Records, notes: Records) -> float:
    """The largest squared step, or NaN if no feature is smooth. Notes its explanation too."""
    worst = -1.0
    for at in across(features):
        feature, note, width = features[at], notes[at], change_width(features[at])
        counts = (note.scale > 0) & (width > 0)
        # Either of the last two values may foretell this one: a spike's end is no change.
        expected, earlier = feature.last + feature.step, feature.before_last + 2 * feature.step
        change = min(abs(note.value - expected), abs(note.value - earlier)) / width
        note.expected = where(counts, expected, note.expected)
        note.width = where(counts, width, note.width)
        note.share = where(counts, change * change, 0.0)
        worst = max(worst, largest(at, where(counts, change * change, -1.0)))
    return worst if worst >= 0 else math.nan


@kernel
def moved_alone(features: Records, notes: Records) -> bool:
    """Whether one feature makes up nearly all of the step from the last event."""
    most = summed = 0.0
    for j in range(len(features)):
        feature = features[j]
        if notes[j].scale > 0 and feature.step_spread > 0:
            squared = ((notes[j].value - feature.last - feature.step) / feature.step_spread) ** 2
            most, summed = max(most, squared), summed + squared
    return most > ALONE * summed


@hot
def learn_steps(features: Records, notes: Records, rate: float) -> None:
    for at in across(features):
        feature, judged = features[at], notes[at].scale > 0
        step = where(judged, notes[at].value - feature.last, 0.0)
        own_rate, spread = where(judged, rate, 0.0), feature.step_spread
        bound = where(
            spread > 0, max(10 * spread / lively_share(feature), feature.spread), math.inf
        )
        surprise = min(max(step - feature.step, -bound), bound)
        feature.step += own_rate * surprise
        feature.step_spread = spread + own_rate * (abs(surprise) - spread)
        feature.repeats += own_rate * (where(step == 0, 1.0, 0.0) - feature.repeats)
        feature.leap *= 1 - 0.5 * own_rate
        feature.grain = min(feature.grain, where(step == 0, math.inf, abs(step)))


@hot
def follow_steps(features: Records, notes: Records, key: Record) -> None:
    """Remember the event, learnt or not."""
    longest = 0.0
    for at in across(features):
        feature, judged, value = features[at], notes[at].scale > 0, notes[at].value
        last, start = feature.last, feature.before_last + feature.step
        # A step that lasts is a change of mode, which the other views judge.
        left, away = abs(last - start), abs(value - start - feature.step)
        feature.leap = max(feature.leap, where(judged, min(left, away), 0.0))
        # A lone spike is passed over, or the step back from it would seem to last.
        spike = (left > LONE_SPIKE * max(away, feature.step_spread)) & (key.trusted == 1)
        feature.before_last = where(judged, where(spike, start, last), feature.before_last)
        feature.last = where(judged, value, last)
        if key.longest_run or how_many(at, value == last):
            longest = max(longest, _follow_runs(at, feature, judged, value == last, key))
    key.longest_run = longest


@hot
def _follow_runs(at: Span, feature: Record, judged: Lanes, same: Lanes, key: Record) -> float:
    """Count the repeats of each value; return the longest run that is going on."""
    run, longest = feature.run, feature.longest_run
    most = max(longest * (4 / 3) + 2, LEAST_STUCK_RUN // 2)
    ended = where(same, 0.0, min(run, where(key.events > SETTLED, most, math.inf)))
    feature.longest_run = max(longest, where(judged, ended, 0.0))
    feature.run = run = where(judged, where(same, min(run + 1, MOST_COUNT), 0.0), run)
    return largest(at, run)


@kernel
def stuck_score(features: Records, notes: Records, weight: float) -> float:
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
