"""The time of day: a profile of each feature, and the hours at which a key is always strange."""

import math

from stream_detector.model.layout import BIN_SECONDS, BINS_PER_DAY, NO_TIME, Array, Record, Switch
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import Lanes, how_many, largest, where
from stream_detector.model.views.level import SPREAD_PER_MEAN_DEVIATION, informative

PROFILE_DAYS, LEAST_PROFILE_EVENTS = 4, 10  # the memory of a bin
STEP = 0.1
CLIP = 4.0  # spreads
LEAST_RESIDUALS = 40  # before their spread is known well enough to judge by
SEASONAL = 0.6  # of its spread: the most that the profile may leave of a feature it explains
DAYS, LONG_AGO = 128, 255  # days are numbered in a circle
RECORD_MARGIN = 1.04
RECORD_GROWTH = 2.0  # at most, at one event, so that a glitch blinds no key
RECORD_DAYS = 2  # of residuals, before a record means anything
WHITE = 0.3  # of its spread is the most that smoothing leaves of independent noise
LEAST_TRIALS = 10_000  # a record must be rarer than one in so many under Gaussian noise
RECORDS_FROM, RECORDS_UNTIL = 100, 20_000  # events; by then the tails know more than records do
HABIT_DAYS = 3  # earlier days with an anomaly at this time, after which it is a habit
HABIT_MARGIN = 1.5
QUARTERS = 4


@hot
def place_in_week(local_time: int, bins: int, verdict: Record) -> None:
    """Set the verdict's day and bin; the bin is -1 for an event without a time."""
    number = local_time // (BIN_SECONDS * 10**9)
    verdict.day = (number // BINS_PER_DAY) & (DAYS - 1)
    verdict.bin = number % BINS_PER_DAY if bins == BINS_PER_DAY else number % (7 * BINS_PER_DAY)
    if local_time == NO_TIME:
        verdict.bin = -1


@hot
def known_before_today(current: Record, day: int) -> bool:
    return current.count > 0 and current.first_day != day


@hot
def residual_width(feature: Record) -> Lanes:
    """The spread of the smoothed residual; 0 unless the profile explains most of the feature."""
    left = SPREAD_PER_MEAN_DEVIATION * feature.raw_spread
    width = max(SPREAD_PER_MEAN_DEVIATION * feature.residual_spread, 0.02 * feature.spread)
    return where((left > 0) & (left < SEASONAL * feature.spread), width, 0.0)


@hot
def residual_squared(features: Records, usual: Array, notes: Records, verdict: Record) -> float:
    """The largest squared smoothed residual from `usual` (d,), or NaN."""
    worst, verdict.beyond_record = -1.0, False
    for at in across(features):
        feature, note = features[at], notes[at]
        judged, bound, width = note.scale > 0, CLIP * feature.spread, residual_width(feature)
        raw = where(judged, note.value - feature.origin - usual[at], 0.0)
        moves = judged & informative(feature, note.value)
        step = STEP * (min(max(raw, -bound), bound) - feature.residual)
        residual = feature.residual + where(moves, step, 0.0)
        note.unusual, note.residual = raw, residual
        worst = max(worst, largest(at, where(moves & (width > 0), abs(residual) / width, -1.0)))
        beyond = (raw > feature.raw_up) | (residual > feature.residual_up)
        beyond |= (-raw > feature.raw_down) | (-residual > feature.residual_down)
        verdict.beyond_record |= how_many(at, judged & beyond) > 0
    return worst * worst if worst >= 0 else math.nan


@kernel
def record_factor(features: Records, notes: Records, key: Record) -> float:
    """By what factor the event breaks a record; notes each feature's. Follows `residual_squared`.

    It is 0 if the record is young or broken narrowly, or if Gaussian noise might have done it.
    """
    grown = key.profiled >= RECORDS_FROM and key.profiled * key.gap >= RECORD_DAYS * 86_400
    if not grown or key.profiled >= RECORDS_UNTIL or key.related or key.gap_spread >= key.gap:
        return 0.0
    best, trials = 0.0, len(features) * max(LEAST_TRIALS, key.profiled * (1 + key.profiled / 5000))
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        independent = min(WHITE * feature.raw_spread / feature.residual_spread, 1.0) ** 3
        by_chance = SPREAD_PER_MEAN_DEVIATION * math.sqrt(2 * math.log1p(independent * trials))
        note.record = 0.0
        if key.profiled * (1 - feature.repeats) < RECORDS_FROM:  # a repeat sets no record
            continue
        for value, spread, up, down in (
            (note.unusual, feature.raw_spread, feature.raw_up, feature.raw_down),
            (note.residual, feature.residual_spread, feature.residual_up, feature.residual_down),
        ):
            known = max(up, 0.8 * down) if value > 0 else max(down, 0.8 * up)
            if abs(value) > max(by_chance * spread, RECORD_MARGIN * known) and known > 0:
                note.record = max(note.record, abs(value) / known)
        best = max(best, note.record)
    return best


@hot
def _raised(record: Lanes, value: Lanes, spread: Lanes, key: Record) -> Lanes:
    bounded = (spread > 0) & (key.profiled > RECORDS_FROM)
    most = where(bounded, RECORD_GROWTH * max(record, 3 * spread), math.inf)
    return max(record, min(value, most))


@hot
def follow_residuals(features: Records, notes: Records, key: Record, verdict: Record) -> None:
    key.profiled += key.profiled < 2**31
    rate = 1 / min(key.profiled, key.weight)
    for at in across(features):
        feature, note = features[at], notes[at]
        raw, raw_spread, spread = note.unusual, feature.raw_spread, feature.residual_spread
        feature.residual = residual = note.residual
        if verdict.beyond_record:
            feature.raw_up = _raised(feature.raw_up, raw, raw_spread, key)
            feature.raw_down = _raised(feature.raw_down, -raw, raw_spread, key)
            feature.residual_up = _raised(feature.residual_up, residual, spread, key)
            feature.residual_down = _raised(feature.residual_down, -residual, spread, key)
        own_rate = where(note.scale > 0, rate, 0.0)
        feature.raw_spread += own_rate * (min(abs(raw), 100 * feature.spread) - raw_spread)
        feature.residual_spread += own_rate * (abs(residual) - spread)


@kernel
def explain_time_of_day(features: Records, notes: Records, of_record: Switch) -> None:
    for j in range(len(features)):
        feature, note, width = features[j], notes[j], residual_width(features[j])
        if note.scale > 0 and (note.record > 0 if of_record else width > 0):
            note.expected = note.value - note.unusual
            note.share = note.record if of_record else (note.residual / width) ** 2
            note.width = SPREAD_PER_MEAN_DEVIATION * feature.raw_spread


@hot
def learn_profile(
    features: Records, usual: Array, current: Record, day: int, gap: float, notes: Records
) -> None:
    current.first_day = day if current.count == 0 or current.first_day == day else LONG_AGO
    current.count = min(current.count + 1, 65_535)
    slowest = min(gap * (1 / (BIN_SECONDS * PROFILE_DAYS)), 1 / LEAST_PROFILE_EVENTS)
    rate = max(1 / current.count, slowest)
    for at in across(features):
        gone = notes[at].value - features[at].origin - usual[at]
        # Or one spike would be expected again tomorrow.
        bound = CLIP * features[at].spread if current.first_day == LONG_AGO else math.inf
        gone = min(max(gone, -bound), bound)
        usual[at] += where(notes[at].scale > 0, rate * gone, 0.0)


@kernel
def habitual(current: Record, day: int, strength: float) -> bool:
    """Note an anomaly at this time of day, and say whether the last days had the like."""
    days_since = (day - current.habit_day) & (DAYS - 1)
    usual, strength = current.habit_strength / QUARTERS, min(max(strength, 0.0), 255 / QUARTERS)
    if current.habit == 0 or days_since > 3:  # a weekend off doesn't break a habit
        current.habit, usual = 1, strength
    elif days_since:
        current.habit = min(current.habit + 1, 255)
    current.habit_day = day
    current.habit_strength = int(QUARTERS * max(usual, min(strength, usual * HABIT_MARGIN)))
    return current.habit > HABIT_DAYS and strength < usual * HABIT_MARGIN
