"""Categorical fields: how new or rare a value is for this key, given the whole feed.

`seen` is (fields, LANES): a key's commonest values with their counts; the last lane counts the
key's new values. `popular` is (fields, BUCKETS + 3): the feed's counts by hash, then three totals.
"""

import math

import numpy as np

from stream_detector.model.layout import Array
from stream_detector.model.machine.chance import NO_TEXT
from stream_detector.model.machine.compiling import kernel
from stream_detector.model.machine.fields import Records

LANES = 16
BUCKETS = 4096
TOTAL, SQUARES, NOVELTY = range(BUCKETS, BUCKETS + 3)
PRIOR_EVENTS = 5.0  # the weight of the feed's rate of new values in a key's own
FEED_MEMORY = 100_000


@kernel
def _lane_of(seen: Array, value: np.uint64) -> tuple[int, float]:
    """The value's lane or -1, and the count of all values."""
    found, total = -1, 0.0
    for lane in range(LANES - 1):
        total += seen[lane].count
        if seen[lane].count > 0 and seen[lane].hash == value >> np.uint64(32):
            found = lane
    return found, total


@kernel
def score(values: Array, seen: Array, popular: Array, notes: Records, first: int) -> float:
    """-log10 of the chance of values as rare. Notes each field's as its share, from `first` on."""
    strongest = others = 0.0
    for field in range(len(values)):
        notes[first + field].share = 0.0
        feed, own = popular[field], seen[field]
        if values[field] == NO_TEXT or feed[TOTAL] == 0:
            continue
        lane, total = _lane_of(own, values[field])
        novelty = (own[LANES - 1].count + PRIOR_EVENTS * feed[NOVELTY]) / (total + PRIOR_EVENTS)
        chance = max(novelty, 0.5 / (total + PRIOR_EVENTS) / (total + 1) ** 0.5) if total else 1.0
        if lane < 0:
            count = feed[values[field] % np.uint64(BUCKETS)] + 1
            chance *= min(1.0, 2 * count * feed[TOTAL] / feed[SQUARES]) ** 0.5
        else:
            for other in range(LANES - 1):
                if own[other].count <= own[lane].count:
                    chance += own[other].count / total
        surprise = notes[first + field].share = max(-math.log10(chance), 0.0)
        others += max(min(surprise, strongest) - 1, 0.0)
        strongest = max(surprise, strongest)
    return strongest + others


@kernel
def learn(values: Array, seen: Array, popular: Array, memory: float) -> None:
    for field in range(len(values)):
        if values[field] == NO_TEXT:
            continue
        feed, own = popular[field], seen[field]
        lane, total = _lane_of(own, values[field])
        if total:
            feed[NOVELTY] += ((lane < 0) - feed[NOVELTY]) / min(feed[TOTAL], 1000.0)
            own[LANES - 1].count += lane < 0
        if lane < 0:
            lane = 0
            for other in range(LANES - 1):
                lane = other if own[other].count < own[lane].count else lane
            own[lane].hash = values[field] >> np.uint64(32)
        own[lane].count += 1  # a newcomer inherits the count that it displaces
        if total > 2 * min(memory, 1e6):
            for other in range(LANES):
                own[other].count /= 2

        bucket = values[field] % np.uint64(BUCKETS)
        feed[SQUARES] += 2 * feed[bucket] + 1
        feed[bucket] += 1
        feed[TOTAL] += 1
        if feed[TOTAL] > 2 * FEED_MEMORY:
            for other in range(SQUARES):
                feed[other] /= 2
            feed[SQUARES] /= 4
