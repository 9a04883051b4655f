"""Views of a feature's course: its sustained level, its sudden changes, and its freezing."""

import math

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import (
    DEVIATION,
    EXPECTED,
    FAST,
    SCALE,
    SHARE,
    SLOW,
    WIDTH,
    Array,
    Record,
)

SLOW_STEP = 0.1
FAST_STEP = 0.4
SPREAD_PER_MEAN_DEVIATION = 1.25  # for a Gaussian
SPREAD_OF_SMOOTHED_NOISE = math.sqrt(SLOW_STEP / (2 - SLOW_STEP))
LEAST_STUCK_RUN = 8


@hot
def frozen(feature: Record, value: float) -> bool:
    """A value that a lively feature repeats says nothing about its level."""
    return value == feature.last and feature.repeats < 0.2


@hot
def level_width(feature: Record, plan: Record) -> float:
    """The spread of the smoothed value, widened for a feature that wanders by nature."""
    spread = SPREAD_PER_MEAN_DEVIATION * feature.level_spread
    wander = spread * feature.scale
    return max(spread, SPREAD_OF_SMOOTHED_NOISE / feature.scale) * (
        1 + plan.knob[1] * wander * wander
    )


@hot
def level_of(work: Array, j: int, plan: Record) -> float:
    """The slow average, as far as the fast one bears it out: a fault's echo is no fault."""
    slow, fast = work[SLOW, j], work[FAST, j] * plan.knob[2]
    return min(abs(slow), abs(fast)) if slow * fast > 0 else 0.0


@hot
def level_squared(event: Array, features: Array, work: Array, plan: Record) -> float:
    """The largest squared deviation of a level. Fills the SLOW and FAST rows."""
    largest = 0.0
    for j in range(len(event)):
        feature = features[j]
        slow, fast = float(feature.level), float(feature.fast_level)
        if work[SCALE, j] > 0 and not frozen(feature, event[j]):
            bound = plan.knob[3] / work[SCALE, j]
            deviation = min(max(work[DEVIATION, j], -bound), bound)
            slow += SLOW_STEP * (deviation - slow)
            fast += FAST_STEP * (deviation - fast)
        work[SLOW, j], work[FAST, j] = slow, fast
        if work[SCALE, j] > 0:
            largest = max(largest, level_of(work, j, plan) / level_width(feature, plan))
    return largest * largest


@kernel
def explain_level(event: Array, features: Array, work: Array, plan: Record) -> None:
    for j in range(len(event)):
        if work[SCALE, j] > 0:
            work[EXPECTED, j], work[WIDTH, j] = features[j].average, level_width(features[j], plan)
            work[SHARE, j] = (level_of(work, j, plan) / work[WIDTH, j]) ** 2


@hot
def change_width(feature: Record, plan: Record) -> float:
    """The spread of a step; 0 unless the last value says more about the next than the mean does."""
    width = max(SPREAD_PER_MEAN_DEVIATION * feature.step_spread, plan.knob[4] * feature.leap)
    width = max(width, 1e-3 * abs(feature.step))  # a perfect counter has no spread at all
    return width if width * feature.scale < plan.knob[5] else 0.0


@hot
def change_of(feature: Record, value: float) -> float:
    """How far a value is from what either of the last two foretold: a spike's end is no change."""
    return min(
        abs(value - feature.last - feature.step),
        abs(value - feature.before_last - 2 * feature.step),
    )


@hot
def change_squared(event: Array, features: Array, work: Array, plan: Record) -> float:
    """The largest squared step, or NaN if no feature is smooth enough to tell."""
    largest = -1.0
    for j in range(len(event)):
        width = change_width(features[j], plan)
        if work[SCALE, j] > 0 and width > 0:
            largest = max(largest, change_of(features[j], event[j]) / width)
    return largest * largest if largest >= 0 else math.nan


@kernel
def explain_change(event: Array, features: Array, work: Array, plan: Record) -> None:
    for j in range(len(event)):
        feature, width = features[j], change_width(features[j], plan)
        if work[SCALE, j] > 0 and width > 0:
            work[EXPECTED, j], work[WIDTH, j] = feature.last + feature.step, width
            work[SHARE, j] = (change_of(feature, event[j]) / width) ** 2


@hot
def learn_course(event: Array, features: Array, work: Array, rate: float) -> None:
    for j in range(len(event)):
        feature = features[j]
        if work[SCALE, j] > 0:
            feature.level_spread += rate * (abs(work[SLOW, j]) - feature.level_spread)
            surprise = event[j] - feature.last - feature.step
            bound = (
                max(10 * feature.step_spread, 1 / work[SCALE, j])
                if feature.step_spread
                else math.inf
            )
            surprise = min(max(surprise, -bound), bound)
            feature.step += rate * surprise
            feature.step_spread += rate * (abs(surprise) - feature.step_spread)
            feature.repeats += rate * ((event[j] == feature.last) - feature.repeats)


@hot
def follow_course(event: Array, features: Array, work: Array, rate: float) -> int:
    """Note the event, learnt or not. Returns the longest run of one value among the features."""
    longest = 0
    for j in range(len(event)):
        feature = features[j]
        if work[SCALE, j] > 0:
            feature.level, feature.fast_level = work[SLOW, j], work[FAST, j]
            # A step that lasts is a change of mode, which the other views judge.
            start = feature.before_last + feature.step
            lasting = min(abs(feature.last - start), abs(event[j] - start - feature.step))
            feature.leap = max(lasting, (1 - rate) * feature.leap)
            if event[j] == feature.last:
                feature.run += feature.run < 2**31
            elif feature.run:
                most = 2 * max(feature.longest_run, LEAST_STUCK_RUN)
                feature.longest_run = max(feature.longest_run, min(feature.run, most))
                feature.run = 0
            feature.before_last, feature.last = feature.last, event[j]
        longest = max(longest, feature.run)
    return longest


@kernel
def stuck_score(feature: Record, value: float, weight: float) -> float:
    """-log10 of the chance of this run of one value, or 0 if the key has had runs like it."""
    run = feature.run + 1
    if value != feature.last or feature.variance == 0 or feature.repeats > 0.8:
        return 0.0
    if run < max(LEAST_STUCK_RUN, 3 * feature.longest_run):
        return 0.0
    # Repeats come in streaks, so each counts as half a surprise.
    surprise = -0.5 * run * math.log10(max(feature.repeats, 1 / weight))
    return min(surprise, 10 + math.log10(run))
