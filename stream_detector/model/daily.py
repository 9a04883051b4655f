"""The time of day: a profile of each feature, and the hours at which a key is always strange."""

import math

import numpy as np

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import BIN_SECONDS, BINS_PER_DAY, NO_TIME, Array, Record
from stream_detector.model.level import SPREAD_PER_MEAN_DEVIATION, frozen

PROFILE_DAYS, LEAST_PROFILE_EVENTS = 4, 10  # the memory of a bin
STEP = 0.1
CLIP = 4.0  # spreads
SEASONAL = 0.6  # of its spread: the most that the profile may leave of a feature it explains
DAYS, LONG_AGO = 128, 255  # days are numbered in a circle
RECORD_MARGIN = 1.04
RECORD_GROWTH = 2.0  # at most, at one event, so that a glitch blinds no key
RECORD_DAYS = 2  # of residuals, before a record means anything
WHITE = 0.25  # of its spread is what smoothing leaves of independent noise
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
def residual_width(feature: Record) -> float:
    """The spread of the smoothed residual; 0 unless the profile explains most of the feature."""
    if not 0 < SPREAD_PER_MEAN_DEVIATION * feature.raw_spread < SEASONAL * feature.spread:
        return 0.0
    return max(SPREAD_PER_MEAN_DEVIATION * feature.residual_spread, 0.02 * feature.spread)


@hot
def residual_squared(
    features: Array, usual: Array, notes: Array, key: Record, verdict: Record
) -> float:
    """The largest squared smoothed residual from `usual` (d,), or NaN. Also looks for a record."""
    largest = -1.0
    keeps_records = RECORDS_FROM <= key.profiled < RECORDS_UNTIL and not key.related
    keeps_records &= key.gap_spread < key.gap and key.profiled * key.gap >= RECORD_DAYS * 86_400
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        if note.scale == 0:
            continue
        raw, residual = note.value - feature.origin - usual[j], np.float64(feature.residual)
        if not frozen(feature, note.value):
            bound, width = CLIP * feature.spread, residual_width(feature)
            residual += STEP * (min(max(raw, -bound), bound) - residual)
            if width > 0:
                largest = max(largest, abs(residual) / width)
        note.unusual, note.residual, note.record = raw, residual, 0.0
        if keeps_records and _breaks_record(feature, raw, residual):
            note.record = _record(
                feature, raw, residual, key.profiled * len(features), key.profiled
            )
            verdict.record = max(verdict.record, note.record)
    return largest * largest if largest >= 0 else math.nan


@hot
def _breaks_record(feature: Record, raw: float, residual: float) -> bool:
    records = feature.records
    return (
        max(raw - records[0], -raw - records[1], residual - records[2], -residual - records[3]) > 0
    )


@kernel
def _record(feature: Record, raw: float, residual: float, trials: int, events: int) -> float:
    """By what factor a record is broken; 0 if narrowly, or if Gaussian noise might have done it."""
    independent = min(WHITE * feature.raw_spread / feature.residual_spread, 1.0) ** 2
    chance_extreme = math.sqrt(2 * math.log1p(independent * trials * (1 + events / 5000)))
    best = 0.0
    for up in (0, 2):
        value, spread = (residual, feature.residual_spread) if up else (raw, feature.raw_spread)
        side = up + (value < 0)
        known = max(feature.records[side], 0.8 * feature.records[side ^ 1])
        if abs(value) > chance_extreme * SPREAD_PER_MEAN_DEVIATION * spread and known > 0:
            best = max(best, abs(value) / known)
    return best if best > RECORD_MARGIN else 0.0


@kernel
def _raise_records(feature: Record, raw: float, residual: float, bounded: bool) -> None:
    for up in (0, 2):
        value, spread = (residual, feature.residual_spread) if up else (raw, feature.raw_spread)
        side = up + (value < 0)
        known = feature.records[side]
        most = RECORD_GROWTH * max(known, 3 * spread) if bounded and spread > 0 else np.inf
        feature.records[side] = max(known, min(abs(value), most))


@hot
def follow_residuals(features: Array, notes: Array, key: Record) -> None:
    key.profiled += key.profiled < 2**31
    rate = 1 / min(key.profiled, key.weight)
    for j in range(len(features)):
        feature, note = features[j], notes[j]
        if note.scale > 0:
            raw = note.unusual
            feature.residual = residual = note.residual
            if _breaks_record(feature, raw, residual):
                _raise_records(feature, raw, residual, key.profiled > RECORDS_FROM)
            feature.raw_spread += rate * (min(abs(raw), 100 * feature.spread) - feature.raw_spread)
            feature.residual_spread += rate * (abs(residual) - feature.residual_spread)


@kernel
def explain_time_of_day(features: Array, notes: Array, of_record: bool) -> None:
    for j in range(len(features)):
        feature, note, width = features[j], notes[j], residual_width(features[j])
        if note.scale > 0 and (note.record > 0 if of_record else width > 0):
            note.expected = note.value - note.unusual
            note.share = note.record if of_record else (note.residual / width) ** 2
            note.width = SPREAD_PER_MEAN_DEVIATION * feature.raw_spread


@hot
def learn_profile(
    features: Array, usual: Array, current: Record, day: int, gap: float, notes: Array
) -> None:
    current.first_day = day if current.count == 0 or current.first_day == day else LONG_AGO
    current.count = min(current.count + 1, 65_535)
    slowest = min(gap * (1 / (BIN_SECONDS * PROFILE_DAYS)), 1 / LEAST_PROFILE_EVENTS)
    rate = max(1 / current.count, slowest)
    for j in range(len(features)):
        feature = features[j]
        if notes[j].scale > 0:
            value = min(max(notes[j].value - feature.origin, feature.low), feature.high)
            usual[j] += rate * (value - usual[j])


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
