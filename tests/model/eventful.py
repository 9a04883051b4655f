"""A stream in which everything happens that a detector keeps state for."""

from typing import NamedTuple

import numpy as np

from tests.support.streams import START


class Stream(NamedTuple):
    values: np.ndarray
    keys: np.ndarray
    times: np.ndarray
    shops: np.ndarray


def eventful(seed, count, d=3, key_count=30):
    """Skewed keys with spikes, a shift, gaps, late events, a stuck key and one that goes silent."""
    random, rows = np.random.default_rng(seed), np.arange(count)
    numbers = np.minimum(random.zipf(1.6, count) - 1, random.integers(key_count, size=count))
    numbers[(numbers == 1) & (rows > count // 2)] = 0
    values = random.normal(numbers[:, None], 1, (count, d))
    values[:, -1] += 2 * values[:, 0]
    values[random.random(count) < 0.01] += 60
    values[(numbers == 0) & (rows > 0.8 * count), 0] += 25
    values[(numbers == 2) & (rows > 0.6 * count), 0] = 2.0
    values[random.random((count, d)) < 0.03] = np.nan
    values[random.integers(count, size=2), 0] = np.inf, 1e308
    seconds = random.exponential(240, count).cumsum() - 3000 * (random.random(count) < 0.01)
    times = START + (seconds * 1e9).astype("timedelta64[ns]")
    times[random.random(count) < 0.01] = np.datetime64("NaT")
    shops = np.char.add("shop ", np.minimum(random.zipf(2.5, count), 40).astype(str))
    return Stream(values, np.char.add("k", numbers.astype(str)), times, shops)


def feed(detector, stream, start=0, end=None, **options):
    values, keys, times, shops = (column[start:end] for column in stream)
    return detector.process(values, keys, times, categories={"shop": shops}, **options)
