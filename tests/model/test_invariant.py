"""Results depend only on the settings and the order of events: not on batches, nor on restarts."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_detector import Detector
from stream_detector.result import Verdict
from stream_detector.settings import METHODS
from tests.model.eventful import eventful, feed

COMPILED = [method for method in METHODS if method != "density"]
COLUMNS = Verdict.__struct_fields__[:7]
EVENTS = 900
WINDOW = {
    "start": "2026-03-02T01:00:00",
    "end": "2026-03-02T02:00:00",
    "every": "5h",
    "keys": "k1*",
}
OPTIONS = {
    "max_keys": [2, 5, 26],
    "warmup": [8, 20],
    "memory": [50],
    "memory_time": ["2h"],
    "accept_after": [10],
    "false_alarm_rate": [0.05],
    "threshold": ["sigma", "percentile"],
    "scaling": ["minmax", "none"],
    "p": [1, 3],
    "clusters": [1, 3],
    "frozen": [True],
    "timezone": ["Asia/Kathmandu"],
    "day_of_week": [True],
    "direction": [{"x0": "up"}],
    "min_deviation": [{"*": 2}],
    "overrides": [[{"keys": "k0", "false_alarm_rate": 0.1, "sigmas": 1}]],
    "maintenance": [[WINDOW]],
}
options = st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in OPTIONS.items()})


def in_a_batch(detector, stream, start, end):
    result = feed(detector, stream, start, end)
    verdicts = zip(*(getattr(result, name).tolist() for name in COLUMNS), strict=True)
    lines = [[verdict, result.reasons.get(row), []] for row, verdict in enumerate(verdicts)]
    for incident in result.incidents:
        lines[incident.row][2].append(msgspec.structs.replace(incident, row=0))
    return lines


def one_by_one(detector, stream, start, end):
    lines = []
    for values, key, time, shop in zip(*(column[start:end] for column in stream), strict=True):
        event = {f"x{j}": value for j, value in enumerate(values)} | {"shop": str(shop)}
        verdict = detector.process_one(event, str(key), time)
        lines.append([msgspec.structs.astuple(verdict)[:7], verdict.reason, verdict.incidents])
    return lines


def assert_same(lines, expected):
    """By `repr`, which shows every bit of a float and makes NaN equal to itself."""
    for row, (line, wanted) in enumerate(zip(lines, expected, strict=True)):
        assert repr(line) == repr(wanted), f"row {row}"


def restarted(detector):
    return Detector.from_bytes(detector.to_bytes())


@pytest.mark.parametrize("method", COMPILED)
@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    d=st.integers(1, 4),
    changes=options,
    cuts=st.dictionaries(
        st.integers(1, EVENTS - 1),
        st.tuples(st.sampled_from([in_a_batch, in_a_batch, one_by_one]), st.booleans()),
        min_size=2,
        max_size=12,
    ),
)
def test_no_way_of_feeding_a_stream_changes_its_results(method, seed, d, changes, cuts):
    stream, whole = eventful(seed, EVENTS, d), Detector(method=method, **changes)
    expected = in_a_batch(whole, stream, 0, EVENTS)

    detector, lines = Detector(method=method, **changes), []
    for end, (way, restart) in [*sorted(cuts.items()), (EVENTS, (in_a_batch, False))]:
        lines += way(detector, stream, len(lines), end)
        detector.score(stream.values[:3], stream.keys[-3:], stream.times[-3:])
        detector = restarted(detector) if restart else detector
    assert_same(lines, expected)
    assert detector.stats() == whole.stats()
    assert detector.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("method", COMPILED)
def test_batches_of_1_7_and_10_000_with_a_restart_agree(method, tmp_path):
    stream, whole = eventful(0, 12_000), Detector(method=method, max_keys=25)
    expected = in_a_batch(whole, stream, 0, 12_000)
    incidents = [incident for line in expected for incident in line[2]]
    assert whole.stats().evictions > 10
    assert len({incident.kind for incident in incidents}) > 1

    detector, lines = Detector(method=method, max_keys=25), []
    for size, count in ((1, 600), (7, 200), (10_000, 1)):
        for _ in range(count):
            lines += in_a_batch(detector, stream, len(lines), len(lines) + size)
        detector.save(tmp_path / "state")
        detector = Detector.load(tmp_path / "state")
    assert_same(lines, expected)


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_a_storm_that_overflows_the_logs_loses_nothing(method):
    stream = eventful(0, 16_000, key_count=3000)
    stream.keys[:] = np.random.default_rng(0).integers(3000, size=16_000).astype(str)
    stream.values[6000:] += 1000
    expected = in_a_batch(Detector(method=method, false_alarm_rate=0.5), stream, 0, 16_000)
    assert sum(line[1] is not None for line in expected) > 4096

    detector, lines = Detector(method=method, false_alarm_rate=0.5), []
    for start in range(0, 16_000, 1000):
        lines += in_a_batch(detector, stream, start, start + 1000)
    assert_same(lines, expected)


@pytest.mark.parametrize("method", ["density", "river:HalfSpaceTrees"])
def test_batching_does_not_change_a_river_models_results(method):
    stream = eventful(0, EVENTS)
    expected = in_a_batch(
        Detector(method=method, max_keys=8, false_alarm_rate=0.05), stream, 0, EVENTS
    )
    assert any(line[1] for line in expected)
    detector = Detector(method=method, max_keys=8, false_alarm_rate=0.05)
    lines = in_a_batch(detector, stream, 0, 400) + one_by_one(detector, stream, 400, EVENTS)
    assert_same(lines, expected)
