"""Frames, keys and times in the forms that people have them, and clear errors for the rest."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_detector import Detector
from stream_detector.errors import InputError
from tests.support.streams import every

COUNT = 600
TIMES = every(60, COUNT)
KEYS = ["7", "8"] * (COUNT // 2)
VALUES = np.random.default_rng(0).normal([20, 900], [1, 30], (COUNT, 2))
VALUES[-1, 0] = 45
COLUMNS = {"temp": VALUES[:, 0], "rpm": VALUES[:, 1]}


def outcome(values=VALUES, keys=KEYS, times=TIMES, **options):
    """The whole state, which shows any difference in what was read."""
    detector = Detector()
    detector.process(values, keys, times, **options)
    return detector.to_bytes()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_is_read_like_a_named_array(kind):
    shops = ["north", "south", None] * (COUNT // 3)
    expected = outcome(features=list(COLUMNS), categories={"shop": shops})
    assert outcome(kind(COLUMNS | {"shop": shops})) == expected


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_results_come_back_as_the_same_kind_of_frame_with_reasons(kind):
    result = Detector().process(kind(COLUMNS), KEYS, TIMES)
    frame = result.to_frame()
    assert type(frame) is kind
    assert np.array_equal(frame["score"].to_numpy(), result.score)
    reasons = frame["reason"].to_list()
    assert "temp 45 (normal " in reasons[-1]
    assert [isinstance(reason, str) for reason in reasons] == result.anomaly.tolist()


def test_a_pandas_index_is_kept_and_is_no_feature():
    frame = pd.DataFrame(COLUMNS, index=pd.DatetimeIndex(TIMES))[::2]
    detector = Detector()
    assert detector.process(frame, times=frame.index).to_frame().index.equals(frame.index)
    assert detector.features == ("temp", "rpm")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(
            {
                "n": pd.array([1, None], "Int64"),
                "on": pd.array([True, None], "boolean"),
                "empty": [None, None],
                "shop": pd.Categorical(["a", None]),
            }
        ),
        pl.DataFrame(
            {
                "n": [1, None],
                "on": [True, None],
                "empty": [None, None],
                "shop": pl.Series(["a", None], dtype=pl.Categorical),
            }
        ),
    ],
    ids=["pandas", "polars"],
)
def test_nulls_are_missing_and_categoricals_are_categories(frame):
    detector = Detector()
    assert detector.process(frame).missing_values == 4
    assert (detector.features, detector.categories) == (("n", "on", "empty"), ("shop",))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_text_column_may_be_all_null_in_a_later_frame(kind):
    detector = Detector()
    detector.process(kind({"amount": [30.0], "shop": ["north"]}))
    assert len(detector.process(kind({"amount": [31.0], "shop": [None]}))) == 1


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda v: v.repeat(2, axis=0)[::2],
        lambda v: v.astype(">f8"),
    ],
)
def test_any_array_of_numbers_is_read_alike(convert):
    assert outcome(convert(VALUES)) == outcome()


def test_a_masked_value_is_missing():
    mask = np.arange(2 * COUNT).reshape(COUNT, 2) % 7 == 0
    assert outcome(np.ma.array(VALUES, mask=mask)) == outcome(np.where(mask, np.nan, VALUES))


def test_the_input_is_left_as_it_was():
    values, times = VALUES.copy(), TIMES.copy()
    values[3, 0] = np.inf
    before = values.copy()
    Detector(timezone="Asia/Tokyo").process(values, KEYS, times)
    assert np.array_equal(values, before)
    assert np.array_equal(times, TIMES)


@pytest.mark.parametrize(
    "keys",
    [
        tuple(KEYS),
        np.array(KEYS),
        np.array(KEYS, object),
        np.array(KEYS, "S"),
        np.array(KEYS, np.uint8),
        [int(key) for key in KEYS],
        pd.Series(KEYS),
        pd.Series(KEYS, dtype="category"),
        pl.Series(KEYS),
        pl.Series(KEYS, dtype=pl.Categorical),
        pa.chunked_array([KEYS[:5], KEYS[5:]]),
        pa.array(["other", *KEYS])[1:],
    ],
    ids=lambda keys: type(keys).__name__,
)
def test_keys_are_text_whatever_holds_them(keys):
    assert outcome(keys=keys) == outcome()


def test_keys_that_only_look_alike_stay_apart():
    detector, keys = Detector(), ["7", "007", "7 ", "é", "e", "a" * 300, "a" * 299 + "b", None]
    detector.process(np.zeros(len(keys)), keys)
    assert detector.keys() == keys
    assert all(key in detector for key in keys)


@pytest.mark.parametrize(
    "times",
    [
        TIMES.astype("M8[m]"),
        TIMES.astype("M8[us]").tolist(),
        list(TIMES),
        pd.Series(TIMES),
        pd.DatetimeIndex(TIMES, tz="UTC").tz_convert("Asia/Tokyo"),
        pl.Series(TIMES).dt.replace_time_zone("UTC").dt.convert_time_zone("America/Lima"),
    ],
    ids=lambda times: type(times).__name__,
)
def test_times_are_instants_whatever_holds_them(times):
    assert outcome(times=times) == outcome()


NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "time",
    [
        NOON.replace(tzinfo=None),
        NOON.astimezone(timezone(timedelta(hours=-7))),
        NOON.timestamp(),
        int(NOON.timestamp()),
        np.int64(NOON.timestamp()),
        np.datetime64("2026-03-02T12"),
        pd.Timestamp(NOON).tz_convert("Asia/Tokyo"),
    ],
    ids=repr,
)
def test_one_events_time_is_an_instant_whatever_its_form(time):
    detector = Detector()
    detector.process(VALUES[:-1])
    (incident,) = detector.process_one({"x0": 90, "x1": 900}, time=time).incidents
    assert incident.time == NOON


@pytest.mark.parametrize("method", ["auto", "density"])
def test_an_empty_batch_changes_nothing(method):
    detector = Detector(method=method, timezone="Asia/Tokyo", overrides=[{"keys": "7"}])
    detector.process(VALUES, KEYS, TIMES)
    before = detector.to_bytes()
    for values, keys, times in ((VALUES[:0], KEYS[:0], TIMES[:0]), ([], [], [])):
        result = detector.process(values, keys, times)
        assert (len(result), result.incidents, len(result.to_frame())) == (0, [], 0)
    assert detector.to_bytes() == before


def test_an_empty_first_batch_does_not_fix_the_features():
    detector = Detector()
    detector.process([])
    assert len(detector.process(VALUES)) == COUNT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": 3.0}, r"\(events, features\)"),
        ({"values": np.zeros((2, 2, 2))}, r"\(events, features\)"),
        ({"values": [[1, 2], [3]]}, "must be numbers"),
        ({"values": [["warm"], ["cold"]]}, "must be numbers"),
        ({"values": [10**400, 1]}, "must be numbers"),
        ({"values": TIMES[:2]}, "must be numbers"),
        ({"values": np.zeros((2, 0))}, "1 to 1000 features"),
        ({"values": np.zeros((2, 1001))}, "1 to 1000 features"),
        ({"values": pd.DataFrame({"shop": ["a", "b"]})}, "1 to 1000 features"),
        ({"values": pd.DataFrame({"at": TIMES[:2], "x": [1, 2]})}, "'at' holds times"),
        ({"values": pd.DataFrame({"x": [1, "two"]})}, "column 'x'"),
        ({"values": pl.DataFrame({"x": [[1], [2]]})}, "column 'x'"),
        ({"values": pd.DataFrame(np.zeros((2, 2)), columns=["x", "x"])}, "'x'|named twice"),
        ({"features": ["a", "b"]}, "2 feature names for 1 columns"),
        ({"values": np.zeros((2, 2)), "features": ["a", "a"]}, "named twice"),
        ({"keys": ["a"]}, "1 keys for 2 events"),
        ({"keys": "ab"}, "keys"),
        ({"keys": 7}, "keys"),
        ({"keys": [7, "8"]}, "keys must be a sequence of one type"),
        ({"keys": [("a", 1), ("b", 2)]}, "keys"),
        ({"keys": [[1], [2]]}, "keys"),
        ({"keys": [b"\xff", b"a"]}, "keys"),
        ({"times": TIMES[:3]}, "3 times for 2 events"),
        ({"times": [1, 2]}, "datetime64"),
        ({"times": ["2026-03-02", "2026-03-03"]}, "datetime64"),
        ({"times": np.array([1, 2], "m8[s]")}, "datetime64"),
        ({"times": [NOON.time(), NOON.time()]}, "datetime64"),
        ({"times": np.array(["2026", "9999"], "M8[s]")}, "between the years"),
        ({"categories": {"shop": ["a"]}}, "1 values of 'shop' for 2 events"),
    ],
    ids=lambda value: " ".join(str(value).split())[:50],
)
def test_bad_input_is_refused_with_its_cause_and_leaves_no_trace(arguments, message):
    detector = Detector()
    with pytest.raises(InputError, match=message):
        detector.process(**{"values": [1.0, 2.0]} | arguments)
    assert detector.to_bytes() == Detector().to_bytes()


@pytest.mark.parametrize(
    ("event", "time", "message"),
    [
        ({"temp": "warm"}, None, "must be numbers"),
        ({"temp": [1, 2]}, None, "must be numbers"),
        ({"temp": 20}, "noon", "datetime"),
        ({"temp": 20}, 1.7e12, "time"),
        ({"temp": 20}, datetime(9999, 1, 1), "between the years"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause_and_leaves_no_trace(event, time, message):
    detector = Detector()
    detector.process_one({"temp": 20})
    before = detector.to_bytes()
    with pytest.raises(InputError, match=message):
        detector.process_one(event, time=time)
    assert detector.to_bytes() == before


def test_a_whole_number_is_one_key_whatever_its_type():
    detector = Detector()
    detector.process([1.0, 2.0], [7.0, 7.5])
    for key in (7, 7.0, "7", 7.5):
        detector.process_one({"x0": 1.0}, key)
    assert detector.keys() == ["7", "7.5"]
