"""Compiled vectors and grouped records against numpy."""

import numba
import numpy as np
import pytest

from stream_detector.model import layout
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import (
    first,
    how_many,
    largest,
    padded,
    root,
    spans,
    total,
    where,
)

KIND = layout.record(double="f8", single="f4", count="i4", flag="?")


@numba.njit
def fill(groups, values):
    records, summed, highest, positive = Records(groups, len(values)), 0.0, -np.inf, 0
    for at in across(records):
        record, value = records[at], padded(values, at)
        record.double = where(value > 0, root(abs(value)), -value / 2)
        record.single = min(max(value, -1), 1)
        record.count += 2
        record.flag = (value > 0) & (record.count == 2) | (value != value)
        summed += total(at, value)
        highest = max(highest, largest(at, value))
        positive += how_many(at, record.flag)
    records[len(values) - 1].count += 1
    return summed, highest, positive


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("count", [1, 7, 8, 19])
def test_vectors_compute_what_numpy_does(random, width, count):
    values, groups = random.normal(size=count), np.zeros(19, layout.grouped(KIND, width))
    assert fill(groups, values) == pytest.approx((values.sum(), values.max(), (values > 0).sum()))
    records = Records(groups, count)
    assert records["double"] == pytest.approx(np.where(values > 0, abs(values) ** 0.5, -values / 2))
    assert records["single"] == pytest.approx(values.clip(-1, 1))
    assert records["count"].tolist() == [2] * (count - 1) + [3]
    assert records["flag"].tolist() == (values > 0).tolist()


def test_the_lanes_past_the_end_are_never_found():
    @numba.njit
    def find(values, count):
        for at in spans(count):
            if how_many(at, values[at] > 0):
                return first(at, values[at] > 0)
        return -1

    values = np.float32(np.arange(16) >= 10)
    assert [find(values, count) for count in (0, 10, 11, 16)] == [-1, -1, 10, 10]
