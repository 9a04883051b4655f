"""What shows, whatever a field is called, that its values name separate series."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from stream_detector.events.sample import FEW, Field

JUDGED_READINGS = 10
CALMER = 0.75  # within series, a reading's steps are at most this share of those between rows


def parts_readings(field: Field, readings: Iterable[Field]) -> bool:
    """A reading jumps from row to row, and far less from one row of a value to its next."""
    rows, counts = len(field.values), Counter(field.values)
    if field.filled < 1 or not field.repeats or field.few:
        return False
    # Readings and quantities have rare values. The members of a fleet report about equally often.
    if field.numeric and min(counts.values()) < max(5, rows / len(counts) / 3):
        return False
    groups = _ranks(field.numbers if len(field.numbers) == rows else field.values)
    # Series that follow one another are mixed first. A status that comes and goes is not.
    is_sorted = field.grouped and not field.numeric
    mixed = np.random.default_rng(0).permutation(rows) if is_sorted else np.arange(rows)
    groups = groups[mixed]
    order = np.argsort(groups, kind="stable")
    varied = [each for each in readings if len(each.numbers) == rows and not each.repeats]
    for reading in varied[:JUDGED_READINGS]:
        ranks = _ranks(reading.numbers)[mixed]
        within = np.abs(np.diff(ranks[order]))[np.diff(groups[order]) == 0].mean()
        if (share := within / np.abs(np.diff(ranks)).mean()) < CALMER:
            if not field.numeric or field.takes_turns:
                return True
            # A price rises with the quantity, while the size of an id means nothing.
            if np.corrcoef(groups, ranks)[0, 1] ** 2 < (1 - share**2) / 2:
                return True
    return False


def shares_times(field: Field, time: Sequence[Field], key: Sequence[Field]) -> bool:
    """Times come several times for each `key`, but once for each value of the field."""

    def count(*parts: Field) -> int:
        return len(set(zip(*(part.values for part in parts), strict=False)))

    if not time or any(len(each.values) < FEW or each.filled < 1 for each in (field, *time, *key)):
        return False
    rows, times = len(field.values), count(*time)
    if times < 3 or count(*time, *key) > 0.7 * rows or count(*time, *key, field) <= 0.98 * rows:
        return False
    return (times - 1) * count(*key, field) < 1.25 * rows


def _ranks(values: Sequence[str] | NDArray[np.float64]) -> NDArray[np.intp]:
    return np.unique(values, return_inverse=True)[1]
