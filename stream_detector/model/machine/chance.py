"""Hashes, and random numbers that are a function of a key's own counters."""

import numpy as np

from stream_detector.model.layout import Array
from stream_detector.model.machine.compiling import entry, hot

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
NO_TEXT = np.uint64(0)


@hot
def mix(state: np.uint64, number: int | np.uint64) -> np.uint64:
    """Fold a number into a 64-bit hash."""
    mixed = (np.uint64(state) ^ np.uint64(number)) * MULTIPLIER
    mixed = (mixed ^ (mixed >> np.uint64(32))) * MULTIPLIER
    return mixed ^ (mixed >> np.uint64(29))


@hot
def uniform(state: np.uint64, number: int) -> float:
    """A number in [0, 1)."""
    return float(mix(mix(state, number), 1) >> np.uint64(11)) / 2.0**53


@entry
def hash_texts(data: Array, offsets: Array, hashes: Array) -> None:
    """Fill `hashes` (n,) from UTF-8 `data` cut at `offsets` (n + 1,). Empty text gives NO_TEXT."""
    for row in range(len(hashes)):
        start, end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        state, word = mix(NO_TEXT, end - start), NO_TEXT
        for position in range(start, end):
            word = (word << np.uint64(8)) | np.uint64(data[position])
            if (position - start) & np.uint64(7) == 7:
                state = mix(state, word)
        hashes[row] = mix(state, word)
