"""The time of day: a profile of each feature, and the hours at which a key is always strange."""

import math

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import (
    BIN_SECONDS,
    BINS_PER_DAY,
    EXPECTED,
    NO_TIME,
    RESIDUAL,
    SCALE,
    SHARE,
    WIDTH,
    Array,
    Record,
)
from stream_detector.model.level import SPREAD_PER_MEAN_DEVIATION, frozen

PROFILE_DAYS = 7
HABIT_DAYS = 3  # earlier days with an anomaly at this time, after which it is a habit
HABIT_MARGIN = 2 * math.log(2)  # in size: twice the distance
HUNDREDTHS = 100


@hot
def place_in_week(local_time: int, bins: int, verdict: Record) -> None:
    """Set the verdict's day and bin; the bin is -1 for an event without a time."""
    number = local_time // (BIN_SECONDS * 10**9)
    verdict.day = (number // BINS_PER_DAY) & 255
    verdict.bin = number % BINS_PER_DAY if bins == BINS_PER_DAY else number % (7 * BINS_PER_DAY)
    if local_time == NO_TIME or bins == 0:
        verdict.bin = -1


@hot
def known_before_today(current: Record, day: int) -> bool:
    return current.days > (current.day == day)


@hot
def residual_width(feature: Record, plan: Record) -> float:
    """The spread of the smoothed residual; 0 unless the profile explains some of the level."""
    spread = feature.residual_spread
    useful = 0 < spread < plan.knob[6] * feature.level_spread
    return max(SPREAD_PER_MEAN_DEVIATION * spread, plan.knob[7] / feature.scale) if useful else 0.0


@hot
def residual_squared(
    event: Array, features: Array, usual: Array, work: Array, plan: Record
) -> float:
    """The largest squared smoothed residual from `usual` (d,), or NaN. Fills the RESIDUAL row."""
    largest = -1.0
    for j in range(len(event)):
        feature = features[j]
        smoothed = float(feature.residual)
        if work[SCALE, j] > 0 and not frozen(feature, event[j]):
            bound = plan.knob[8] / work[SCALE, j]
            residual = min(max(event[j] - feature.origin - usual[j], -bound), bound)
            smoothed += plan.knob[9] * (residual - smoothed)
            width = residual_width(feature, plan)
            if width > 0:
                borne_out = min(abs(smoothed), plan.knob[10] * abs(residual))
                largest = max(largest, borne_out / width)
        work[RESIDUAL, j] = smoothed
    return largest * largest if largest >= 0 else math.nan


@kernel
def explain_time_of_day(features: Array, usual: Array, work: Array, plan: Record) -> None:
    for j in range(len(features)):
        width = residual_width(features[j], plan)
        if work[SCALE, j] > 0 and width > 0:
            work[EXPECTED, j], work[WIDTH, j] = features[j].origin + usual[j], width
            work[SHARE, j] = (work[RESIDUAL, j] / width) ** 2


@hot
def follow_residual(features: Array, work: Array, rate: float) -> None:
    """`rate` is 0 for an event that is not to be learnt."""
    for j in range(len(features)):
        feature = features[j]
        feature.residual = work[RESIDUAL, j]
        if feature.residual_spread == 0:
            feature.residual_spread = feature.level_spread
        feature.residual_spread += rate * (abs(work[RESIDUAL, j]) - feature.residual_spread)


@hot
def learn_profile(
    event: Array,
    features: Array,
    usual: Array,
    current: Record,
    day: int,
    gap: float,
    work: Array,
    plan: Record,
) -> None:
    if current.day != day or current.days == 0:
        current.day, current.days = day, min(current.days + 1, 255)
    current.count = min(current.count + 1, 65_535)
    rate = max(1 / current.count, min(gap, BIN_SECONDS) / (BIN_SECONDS * plan.knob[11]))
    for j in range(len(event)):
        feature = features[j]
        if work[SCALE, j] > 0:
            bound = 5 / work[SCALE, j]
            value = min(max(event[j], feature.average - bound), feature.average + bound)
            usual[j] += rate * (value - feature.origin - usual[j])


@kernel
def habitual(current: Record, day: int, size: float) -> bool:
    """Note an anomaly at this time of day, and say whether the last days had the like."""
    days_since = (day - current.habit_day) & 255
    peak = current.habit_peak / HUNDREDTHS
    if current.habit == 0 or days_since > 3:  # a weekend off doesn't break a habit
        current.habit, peak = 1, size
    elif days_since:
        current.habit = min(current.habit + 1, 255)
    current.habit_day = day
    current.habit_peak = int(HUNDREDTHS * min(max(peak, min(size, peak + HABIT_MARGIN / 2)), 300))
    return current.habit > HABIT_DAYS and size < peak + HABIT_MARGIN
