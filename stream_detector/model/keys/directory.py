"""Which slot holds a key, and which key gives way when all are taken."""

import numpy as np

from stream_detector.model.layout import POPULATION, Array, Index, Record
from stream_detector.model.machine.chance import mix
from stream_detector.model.machine.compiling import entry, hot, kernel

ABSENT = POPULATION  # no key has the population's slot, so it marks a free place in the index
EVICTION_SAMPLE = 16
EVENTS_THAT_COUNT = 100


@hot
def place_of(index: Array, keys: Array, key_hash: np.uint64) -> np.uint64:
    """The key's place in the index, or the free place that it would take."""
    mask = np.uint64(len(index) - 1)
    place = key_hash & mask
    while index[place] != ABSENT and keys[index[place]].hash != key_hash:
        place = (place + np.uint64(1)) & mask
    return place


@kernel
def unlist(index: Array, keys: Array, slot: int) -> None:
    mask = np.uint64(len(index) - 1)
    place = place_of(index, keys, keys[slot].hash)
    index[place] = ABSENT
    # A search stops at a gap, so the entries behind this one are listed again.
    place = (place + np.uint64(1)) & mask
    while index[place] != ABSENT:
        other, index[place] = index[place], ABSENT
        index[place_of(index, keys, keys[other].hash)] = other
        place = (place + np.uint64(1)) & mask


@kernel
def least_active(keys: Array, shared: Record) -> int:
    """The slot to evict: of a sample, the one idle longest, allowing for what it has learnt.

    Each event that a key has had buys it several turnovers of the whole table, so that a flood of
    one-off keys evicts its own kind.
    """
    count = shared.slots - 1
    victim, least = 1, np.inf
    for draw in range(min(count, EVICTION_SAMPLE)):
        slot: Index = 1 + draw
        if count > EVICTION_SAMPLE:
            slot = 1 + np.int64(mix(mix(shared.evictions, 1), draw) % np.uint64(count))
        worth = keys[slot].last_event + 4.0 * count * min(keys[slot].events, EVENTS_THAT_COUNT)
        if worth < least:
            victim, least = slot, worth
    return victim


@entry
def list_all(index: Array, keys: Array, slots: int) -> None:
    """Fill an empty index."""
    for slot in range(1, slots):
        index[place_of(index, keys, keys[slot].hash)] = slot
