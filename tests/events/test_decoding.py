import json
import logging

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_detector.errors import InputError
from stream_detector.events.batch import REJECT_REASONS, Control
from stream_detector.events.decoding import Decoder
from stream_detector.events.roles import FieldOptions, Roles
from tests.support.reading import gather

GOOD = b'{"sensor": "a", "time": 1700000000, "temp": 1.5, "motor": {"rpm": 2}}'


def decode(records, size=1000, roles=None, **options):
    messages = [json.dumps(r).encode() if isinstance(r, dict) else r for r in records]
    decoder = Decoder(FieldOptions(**options), roles, live=True)
    batches = []
    for at in range(0, len(messages), size):
        part = messages[at : at + size]
        batches += decoder.decode(part, range(at, at + len(part)))
    decoder.finish()
    return gather(batches)


BAD = [
    (None, "empty"),
    (b"", "empty"),
    (GOOD.replace(b'"a"', b'"\xff"'), "encoding"),
    (b"[1, 2]", "not_an_object"),
    (b"null", "not_an_object"),
    (GOOD + GOOD, "syntax"),
    (GOOD + b"\n" + GOOD, "syntax"),
    (GOOD[:-1], "syntax"),
    (GOOD.replace(b"1.5", b'"warm"'), "bad_value"),
    (GOOD.replace(b"1.5", b'{"value": 1.5}'), "bad_value"),
    (GOOD.replace(b"1700000000", b'"soon"'), "bad_time"),
    (GOOD.replace(b"1700000000", b"1e300"), "bad_time"),
    (GOOD.replace(b'"a"', b"null"), "bad_key"),
    (b'{"sensor": "a", "_control": "explode"}', "bad_value"),
    (b'{"sensor": "a"}', "no_features"),
]


@pytest.mark.parametrize(("message", "reason"), BAD)
def test_a_bad_message_is_rejected_and_its_neighbours_are_unharmed(message, reason):
    found = decode([GOOD, message, GOOD.replace(b"1.5", b"2.5")])
    assert (found.values, found.positions) == ([[1.5, 2], [2.5, 2]], [0, 2])
    assert found.faults == [(1, reason)]
    assert found.rejects[0].raw == message


def test_rejects_wait_for_the_first_good_record():
    assert decode([None, b"{", GOOD], size=1).faults == [(0, "empty"), (1, "syntax")]
    with pytest.raises(InputError, match="none of the first 1,000 records"):
        decode([b"{"] * 1000 + [GOOD], size=100)


def test_an_absent_field_is_missing_and_a_new_one_is_reported_once(caplog):
    records = [{"a": 1, "b": 2}, {"a": 3}, {"a": 4, "c": 5}, {"b": 6, "c": 7}]
    with caplog.at_level(logging.WARNING):
        found = decode(records, size=1)
    assert found.values == [[1, 2], [3, None], [4, None], [None, 6]]
    assert ["'c'" in message for message in caplog.messages] == [True]


def test_nan_infinity_and_huge_numbers_reach_the_detector():
    values = [b"1.5", b"NaN", b"Infinity", b"1e308", b"-1e999", b"1" + b"0" * 400]
    found = decode([GOOD.replace(b"1.5", value) for value in values])
    assert [row[0] for row in found.values] == [1.5, None, np.inf, 1e308, -np.inf, np.inf]


def test_a_control_event_ends_its_batch():
    decoder = Decoder(live=True)
    messages = [GOOD, b'{"_control": "reset", "sensor": "a"}', b"{", GOOD]
    first, second = decoder.decode(messages, [10, 11, 12, 13])
    assert (first.positions.tolist(), first.end, first.rejects) == ([10], 12, [])
    assert first.control == Control("reset", "a", 11)
    assert (second.positions.tolist(), second.end, len(second.rejects)) == ([13], 14, 1)


def test_the_messages_own_keys_and_times_serve_where_no_field_does():
    times = np.array(["2024-01-01", "NaT", "2024-01-03"], "datetime64[ms]")
    messages = [b'{"x": 1, "sensor": "a"}', b"{", b'{"x": 2, "sensor": "b"}']
    batches = Decoder(live=True).decode(messages, [0, 1, 2], pa.array(["a", "?", None]), times, 3)
    found = gather(batches)
    assert (found.keys, found.times) == (
        ["a", None],
        ["2024-01-01T00:00:00", "2024-01-03T00:00:00"],
    )
    assert (batches[0].partition, found.roles.categories) == (3, ())


def test_roles_survive_being_stored():
    roles = decode([GOOD]).roles
    assert msgspec.json.decode(msgspec.json.encode(roles), type=Roles) == roles


def test_no_message_can_stop_a_restart(caplog):
    roles = decode([{"temp": 1, "rpm": 2}]).roles
    assert decode([{"temp": "1.234", "load": "2,5"}], roles=roles).values == [[1.234, None]]
    assert "new field 'load'" in caplog.text


def test_a_live_source_waits_for_a_record_with_the_named_key(caplog):
    found = decode([{"heartbeat": 1}, {"pump": "a", "x": 1}], size=1, key=("pump",))
    assert (found.keys, [reject.position for reject in found.rejects]) == (["a"], [0])
    assert "waiting for a usable record" in caplog.text


ODD = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "1,5", "007", "x", "2024-01-01", "1700000000.25"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["rpm", "z"]), inner)
    ),
    max_leaves=3,
)
NAMES = st.sampled_from(["sensor", "time", "temp", "Temp", "motor", "motor.rpm", "other", '"'])
CHANGED = st.dictionaries(NAMES, ODD, max_size=2).map(lambda changes: json.loads(GOOD) | changes)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(CHANGED | st.sampled_from([message for message, _ in BAD]), max_size=12))
def test_batching_and_restarts_change_nothing(records):
    whole = decode([GOOD, *records])
    assert sorted(whole.positions + [r.position for r in whole.rejects]) == [
        *range(len(records) + 1)
    ]
    assert {reject.reason for reject in whole.rejects} <= set(REJECT_REASONS)
    for size in (1, 3):
        assert decode([GOOD, *records], size) == whole
    restarted = decode([GOOD, *records], 2, whole.roles)
    assert (restarted.events, restarted.rejects) == (whole.events, whole.rejects)
