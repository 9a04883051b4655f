"""The feed's clock and each key's pace: bursts of events, and how long a silence is too long."""

import math

from stream_detector.model.layout import NO_TIME, Record
from stream_detector.model.machine.compiling import hot, kernel

STEP_CAP = 4.0  # times the feed's usual step
LATE_RUN = 100  # events in a row far behind the clock, after which the clock is wrong
LEAST_GAPS = 3
GAPS_FOR_A_HABIT = 20
GAP_MEMORY = 200
SHORTEST_NIGHT = 6 * 3600.0  # shorter outages are too often alike by chance
SHORT = 0.1  # of the usual gap


@hot
def seconds_between(earlier: int, later: int) -> float:
    # Halved, as two times can be further apart than an int64 holds.
    return ((later >> 1) - (earlier >> 1)) * 2e-9


@hot
def advance_clock(shared: Record, time: int) -> None:
    """Each event moves the clock by a capped step, so a gap in the whole feed counts for little."""
    if shared.latest == NO_TIME:
        shared.latest = time
    step = seconds_between(shared.latest, time)
    if step > 0:
        capped = min(step, STEP_CAP * shared.usual_step) if shared.usual_step > 0 else step
        # Quick to rise and slow to fall, for feeds that come in clumps.
        rate = 0.5 if capped > shared.usual_step else 0.001
        shared.usual_step += rate * (capped - shared.usual_step)
        shared.clock += capped
        shared.latest, shared.late_run = time, 0
    elif -step > STEP_CAP * shared.usual_step:
        shared.late_run += 1
        if shared.late_run > LATE_RUN:
            shared.latest, shared.late_run = time, 0
    else:
        shared.late_run = 0


@hot
def gap_before(key: Record, time: int) -> float:
    """Seconds since the key's last event; NaN if that is unknown or the event is late."""
    if time == NO_TIME or key.last_time == NO_TIME or time < key.last_time:
        return math.nan
    return seconds_between(key.last_time, time)


@hot
def is_regular(key: Record) -> bool:
    return key.gap_spread <= 0.3 * key.gap


@hot
def is_series(key: Record) -> bool:
    """Whether the key reports often or regularly enough for its values to have a course."""
    return key.gap < 1800 or is_regular(key)


@kernel
def _coarseness(row: Record) -> float:
    """The seconds to which an event's time seems to be rounded: a date alone is a whole day."""
    for seconds in (86_400, 3600, 60, 1):
        if row.time % (seconds * 10**9) == 0 or row.local_time % (seconds * 10**9) == 0:
            return seconds
    return 0.0


@hot
def note_haste(key: Record, population: Record, row: Record, verdict: Record) -> None:
    """By how many decades the gaps of the current run of short ones fall short of the usual."""
    verdict.usual_gap = key.gap if key.gaps >= LEAST_GAPS else population.gap
    verdict.haste = 0.0 if verdict.gap >= 0 else math.nan
    verdict.carried = 0.0
    # A key that reports by the clock repeats a time when its clock is set, or its buffer is sent.
    restamped = verdict.gap == 0 and key.gaps >= GAPS_FOR_A_HABIT and is_regular(key)
    gap = 0.5 * _coarseness(row) if verdict.gap == 0 else verdict.gap
    shortness = gap / (SHORT * verdict.usual_gap)
    if restamped or not shortness < (1 if is_series(key) else 5):
        return
    # The sooner an event follows, the more likely it has the same cause.
    verdict.carried = key.carried / (1 + shortness * shortness)
    if shortness < 1:
        # Capped, so that one repeated timestamp is no burst.
        verdict.haste = key.haste + min(math.log10(2 / shortness), 1.5)


@kernel
def _is_routine(key: Record, outage: float) -> bool:
    """Note an outage; say whether the last one had the same hour and length, as nights do."""
    hour, length = key.last_time // (3600 * 10**9) % 24, int(4 * math.log2(1 + outage))
    same = (hour - key.outage_hour + 1) % 24 <= 2 and abs(length - key.outage_length) <= 1
    key.outage_hour, key.outage_length = hour, length
    return same


@hot
def learn_gap(key: Record, gap: float) -> None:
    key.gaps += key.gaps < GAP_MEMORY
    if key.gaps > GAPS_FOR_A_HABIT and key.gap > 0 and gap > allowance(key):
        if gap > SHORTEST_NIGHT and _is_routine(key, gap):
            key.longest_gap = gap
            return
        gap = allowance(key)  # an outage teaches a little patience, not a lot
    if key.gaps > 1:
        key.gap_spread += (abs(gap - key.gap) - key.gap_spread) / key.gaps
    key.gap += (gap - key.gap) / key.gaps
    key.longest_gap = max(gap, key.longest_gap * (1 - 1e-4))


@hot
def allowance(key: Record) -> float:
    """How long the key may stay away. Random arrivals get some 25 mean gaps, regular ones 5."""
    return max(5 * key.gap + 30 * key.gap_spread, 2 * key.longest_gap)
