"""Numbers and times mean the same alone, among their like, and among odd neighbours."""

import json
import os
import time

import numpy as np
import pyarrow as pa
import pytest

from stream_detector import Detector
from stream_detector.events.decoding import Decoder
from stream_detector.events.numbers import read_numbers
from stream_detector.events.roles import FieldOptions
from tests.support.reading import gather

NOON = "2024-03-15T12:00:00"


@pytest.fixture(autouse=True)
def host_far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "TZ", "Pacific/Auckland")
        time.tzset()
        yield
    time.tzset()


def read_times(values, **options):
    records = [json.dumps({"time": value, "x": 1.5}).encode() for value in values]
    decoder = Decoder(FieldOptions(time="time", **options), from_start=True)
    return gather(decoder.decode(records, range(len(values))))


@pytest.mark.parametrize(
    "value",
    [
        *(NOON, f"{NOON}Z", f"{NOON}.000000000Z", "2024-03-15 12:00", "2024-03-15t12:00:00z"),
        *("2024-03-15T17:30:00+05:30", "2024-03-15 07:00:00-0500", "2024-03-15 13:00:00+01"),
        *("2024-03-15 12:00:00 UTC", "2024-03-15 12:00:00,000", "20240315T120000Z"),
        *("2024/3/15 12:00", "15.03.2024 12:00", "3/15/24 12:00 PM", "March 15, 2024 12:00"),
        *("15-Mar-2024 12:00:00", "Fri, 15 Mar 2024 12:00:00 GMT", "15/Mar/2024:13:00:00 +0100"),
        *(1710504000 * 1000**power for power in range(4)),
        *(1710504000.0, "1710504000", "1710504000000.0", "1.710504e9"),
    ],
)
def test_times(value):
    assert read_times([value] * 2).times == [NOON] * 2
    mixed = read_times([value, NOON, None, "never", 1710504000])
    assert (mixed.times, mixed.faults) == ([NOON, NOON, "NaT", NOON], [(3, "bad_time")])


def test_written_dates_with_bad_neighbours():
    values = [
        "15/3/2024 9:05",
        "31/2/2024 9:05",
        "3/15/2024 9:05",
        "1/3/2024 25:00",
        "1/3/24 10:00:01",
    ]
    found = read_times(values, date_order="day-first")
    assert found.times == ["2024-03-15T09:05:00", "2024-03-01T10:00:01"]
    assert found.faults == [(1, "bad_time"), (2, "bad_time"), (3, "bad_time")]


def test_fractions_of_a_second_are_exact():
    assert read_times([1710504000.123, 1710504000123456789]).times == [
        f"{NOON}.123000000",
        f"{NOON}.123456789",
    ]


def test_minus_one_is_no_time_and_disorder_is_kept():
    assert read_times([1710504001, -1, 1710504000, 1710504000]).times[1:] == ["NaT", NOON, NOON]


def test_mixed_missing_and_late_times_cause_no_eviction_or_silence():
    def spelt(n):
        seconds = 1710504000 + n // 10 * 60
        iso = str(np.datetime64(seconds, "s"))
        late = {0: -1, 1: seconds - 86_400}.get(n % 97)
        return late or (seconds, seconds * 1000, iso, iso + "Z")[n // 10 % 4]

    noise = np.random.default_rng(0).normal(size=4000)
    records = [{"time": spelt(n), "sensor": n % 10, "x": x} for n, x in enumerate(noise.tolist())]
    (batch,) = Decoder().decode([json.dumps(record).encode() for record in records], range(4000))
    detector = Detector()
    incidents = detector.process(batch.values, batch.keys, batch.times).incidents
    assert (len(batch), len(detector.keys()), detector.stats().evictions) == (4000, 10, 0)
    assert "silent" not in [incident.kind for incident in incidents]


def test_compact_dates_and_patterns():
    assert read_times([20240315120000]).times == [NOON]
    assert read_times(["2024.075 12h"], time_format="%Y.%j %Hh").times == [NOON]
    assert read_times([1500], time_format="ms").times == ["1970-01-01T00:00:01.500000000"]


def test_only_times_without_a_zone_are_in_the_timezone():
    values = ["2024-03-15 13:00", f"{NOON}Z", 1710504000, "2024-07-15 14:00"]
    found = read_times(values, timezone="Europe/Berlin")
    assert found.times == [NOON, NOON, NOON, "2024-07-15T12:00:00"]


def test_hourly_readings_stay_hourly_when_the_clocks_change():
    for day, hours in (("03-31", (0, 1, 3, 4)), ("10-27", (1, 2, 2, 3))):
        found = read_times([f"2024-{day} {h:02}:00" for h in hours], timezone="Europe/Berlin")
        assert (np.diff(np.array(found.times, "datetime64[h]")).astype(int) == 1).all()


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("0.10000000000000002", ".", 0.10000000000000002),
        ("+1e3", ".", 1000),
        (" .5 ", ".", 0.5),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1\N{NO-BREAK SPACE}234,5", None, 1234.5),
        ("1'234.5", None, 1234.5),
        ("12,34,567", None, 1234567),
        ("1.234", ",", 1234),
        ("1.234", None, 1.234),
        ("0.234", ",", 0.234),
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("\N{MINUS SIGN}2", ".", -2),
        ("(2.50)", ".", -2.5),
        ("2.50-", ".", -2.5),
        ("TRUE", ".", 1),
        ("-inf", ".", -np.inf),
    ],
)
def test_numbers(text, decimal, value):
    for neighbours in ([], ["x"], [None, "1"]):
        values, faults = read_numbers(pa.array([text, *neighbours]), decimal)
        assert values[0] == value
        assert 0 not in faults


@pytest.mark.parametrize("text", ["1,234", "1.2.3", "12 34", "0x10", "1_000", "5 kg", "1e", "--1"])
def test_what_is_not_surely_a_number_is_a_fault(text):
    assert list(read_numbers(pa.array(["1", text]))[1]) == [1]


def test_a_value_in_another_unit_is_a_fault():
    values, faults = read_numbers(pa.array(["21 °C", "22", "70 °F"]), unit="°C")
    assert (values[:2].tolist(), list(faults)) == ([21, 22], [2])
