"""Users' arrays, frames, keys and times, turned into the plain columns that the loop reads."""

import fnmatch
import functools
import math
import zoneinfo
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from stream_detector.errors import InputError, StateError
from stream_detector.model.layout import NO_TIME, Array
from stream_detector.model.machine.chance import hash_texts

MOST_FEATURES = 1000
MOST_CATEGORIES = 16
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAIVE_EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
QUARTER_HOUR = 900 * 10**9  # every zone changes its offset on one


def is_frame(values: Any) -> bool:
    return hasattr(values, "__arrow_c_stream__") and hasattr(values, "columns")


def split_frame(
    frame: Any, categories: Sequence[str]
) -> tuple[Array, tuple[str, ...], dict[str, Any]]:
    """A frame's numbers as a matrix, their names, and its columns of text or known `categories`."""
    names = getattr(frame, "column_names", frame.columns)
    if len(set(names)) < len(names):
        raise InputError(f"a column is named twice in {', '.join(map(str, names))}")
    numbers, texts = {}, {}
    for name in names:
        column = _arrow(frame[name], f"column {name!r}")
        if pa.types.is_temporal(column.type):
            raise InputError(f"column {name!r} holds times: drop it, and pass it as `times`")
        if column.type in TEXT_TYPES or str(name) in categories:
            texts[str(name)] = column
        else:
            numbers[str(name)] = _cast(column, pa.float64(), f"column {name!r}").to_numpy(False)
    matrix = np.column_stack([*numbers.values()]) if numbers else np.zeros((len(frame), 0))
    return matrix, tuple(numbers), texts


def as_matrix(values: Any) -> Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "Mc":
        raise InputError(f"values must be numbers, not {values.dtype}")
    try:
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        matrix = np.require(values, np.float64, ["C", "A", "W", "E"])
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"values must be numbers: {error}") from None
    if matrix.ndim not in (1, 2):
        raise InputError(f"values must be (events, features), not {matrix.shape}")
    return matrix if matrix.ndim == 2 else matrix[:, None]


def check_names(features: Sequence[str], categories: Sequence[str]) -> None:
    if not 0 < len(features) <= MOST_FEATURES:
        raise InputError(f"an event needs 1 to {MOST_FEATURES} features, not {len(features)}")
    if len(categories) > MOST_CATEGORIES:
        raise InputError(f"at most {MOST_CATEGORIES} categorical fields, not {len(categories)}")
    if len(set(features)) < len(features):
        raise InputError(f"a feature is named twice in {', '.join(features)}")


def column_order(given: Sequence[str], learnt: Sequence[str]) -> list[int]:
    """Where each learnt feature is among the given ones."""
    if sorted(given) != sorted(learnt):
        lacking = ", ".join(name for name in learnt if name not in given) or "nothing"
        new = ", ".join(name for name in given if name not in learnt) or "nothing"
        raise StateError(f"the features are not those learnt: lacking {lacking}; new {new}")
    return [given.index(name) for name in learnt]


def _arrow(column: Any, what: str) -> pa.Array:
    if isinstance(column, str | bytes):
        raise InputError(f"{what} must be a sequence, with one entry for each event")
    try:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            streams = hasattr(column, "__arrow_c_stream__") and not hasattr(column, "iloc")
            column = pa.chunked_array(column) if streams else pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise InputError(f"{what} must be a sequence of one type: {error}") from None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_dictionary(column.type):
        entries = column.dictionary  # from polars they are views, which pyarrow can't take from
        entries = entries.cast(pa.string()) if entries.type == pa.string_view() else entries
        return entries.take(column.indices)
    return column


def _cast(column: pa.Array, kind: pa.DataType, what: str) -> pa.Array:
    try:
        return column.cast(kind, safe=kind == pa.string())
    except pa.ArrowException as error:
        raise InputError(f"{what} can't be read as {kind}: {error}") from None


def as_texts(column: Any, count: int, what: str) -> pa.Array:
    """Text, so that the integer 7 and "7" are one key. An absent value is empty."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "U":
        column = column.tolist()  # twice as fast as pyarrow's own conversion
    texts = _arrow(column, what)
    if texts.type != pa.string():
        texts = _cast(texts, pa.string(), what)
    if len(texts) != count:
        raise InputError(f"{len(texts)} {what} for {count} events")
    return texts.fill_null("") if texts.null_count else texts


def hashes_of(texts: pa.Array) -> Array:
    _, offsets, data = texts.buffers()
    hashes = np.empty(len(texts), np.uint64)
    if len(texts):
        bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        hash_texts(_read_only(np.frombuffer(data or b"", np.uint8)), _read_only(bounds), hashes)
    return hashes


def _read_only(array: Array) -> Array:
    array.flags.writeable = False  # numba compiles again for each kind of array
    return array


def text_of(value: object) -> str:
    """As `as_texts`, for one value."""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)


@functools.lru_cache(maxsize=1 << 16)
def hash_of(text: str) -> int:
    data = np.frombuffer(text.encode(), np.uint8)
    hashes = np.empty(1, np.uint64)
    hash_texts(data, _read_only(np.array([0, len(data)], np.int32)), hashes)
    return int(hashes[0])


def as_nanoseconds(times: Any, count: int) -> Array:
    """Times without a zone are UTC."""
    if not (isinstance(times, np.ndarray) and times.dtype.kind == "M"):
        column = _arrow(times, "times")
        kinds = (pa.types.is_timestamp, pa.types.is_date, pa.types.is_null)
        if not any(is_kind(column.type) for is_kind in kinds):
            raise InputError(f"times must be datetime64 or datetime, not {column.type}")
        known = column.null_count < len(column)
        times = column.to_numpy(False) if known else np.full(len(column), "NaT", "M8[s]")
    if times.shape != (count,):
        raise InputError(f"{times.size} times for {count} events")
    if times.dtype != "M8[ns]":  # some releases of numpy let the conversion wrap around
        days = times.astype("M8[D]")
        if ((days < np.datetime64("1678")) | (days >= np.datetime64("2262"))).any():
            raise InputError("times must lie between the years 1678 and 2261")
    return times.astype("M8[ns]", copy=False).view(np.int64)


def one_time(time: Any) -> int:
    if type(time) is datetime and 1678 <= time.year <= 2261:
        return (time - (EPOCH if time.tzinfo else NAIVE_EPOCH)) // MICROSECOND * 1000
    if isinstance(time, float | int | np.integer):
        if math.isnan(time):
            return NO_TIME
        if abs(float(time)) >= 9e9:
            raise InputError(f"a time given as a number must be in Unix seconds, not {time}")
        return round(float(time) * 1e6) * 1000  # as from time.time()
    times = np.array([time]) if isinstance(time, np.datetime64) else [time]
    return int(as_nanoseconds(times, 1)[0])


def as_datetime(nanoseconds: int) -> datetime | None:
    return None if nanoseconds == NO_TIME else EPOCH + nanoseconds // 1000 * MICROSECOND


@functools.lru_cache(maxsize=1 << 12)
def utc_offset(timezone: str, quarter: int) -> int:
    """In nanoseconds, during the given quarter of an hour since 1970."""
    if quarter <= NO_TIME // QUARTER_HOUR:
        return 0
    moment = (EPOCH + timedelta(minutes=15 * quarter)).astimezone(zoneinfo.ZoneInfo(timezone))
    return (moment.utcoffset() or timedelta()) // MICROSECOND * 1000


def local_times(times: Array, timezone: str) -> Array:
    if timezone == "UTC":
        return times
    quarters, which = np.unique(times // QUARTER_HOUR, return_inverse=True)
    offsets = [utc_offset(timezone, quarter) for quarter in quarters.tolist()]
    return times + np.array(offsets, np.int64)[which]


@functools.lru_cache(maxsize=1 << 17)
def matches(patterns: tuple[str, ...], key: str) -> int:
    """One bit for each pattern that the key matches."""
    return sum(fnmatch.fnmatchcase(key, pattern) << bit for bit, pattern in enumerate(patterns))


def all_matches(patterns: tuple[str, ...], keys: pa.Array) -> Array:
    coded = keys.dictionary_encode()
    bits = [matches(patterns, key) for key in coded.dictionary.to_pylist()]
    return np.array(bits, np.int64)[coded.indices.to_numpy()]


def split_event(event: Mapping[Any, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of a first event's features, and of its categorical fields."""
    categories = tuple(str(name) for name, value in event.items() if isinstance(value, str))
    return tuple(str(name) for name in event if str(name) not in categories), categories
