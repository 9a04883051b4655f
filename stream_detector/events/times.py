"""A column of times as UTC nanoseconds, whatever the zone of the host."""

import contextlib
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_detector.events.dates import parse_date
from stream_detector.events.roles import Roles
from stream_detector.events.rows import Column, Faults, Rows, as_mask, read_each
from stream_detector.events.text import MISSING, as_text, read_text, starts_like

NAT = np.iinfo(np.int64).min
SECOND = 10**9
UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1, "excel": 86_400 * SECOND}
EXCEL_1970 = 25_569
LATEST = 9.2e18  # the year 2261, about where 64 bits of nanoseconds end
OUT_OF_RANGE = "outside the years 1679 to 2261"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
ZONED, LOCAL = pa.timestamp("ns", "UTC"), pa.timestamp("ns")
SHAPES = {
    ZONED: ISO + r"(Z|[-+]\d\d(:?\d\d)?)$",
    LOCAL: ISO + "$",
    pa.int64(): r"^-?(\d{1,18}|[1-8]\d{18})$",
    pa.float64(): r"^-?\d+[.,]\d+$|^\d(\.\d+)?[eE][-+]?\d+$",
}
WRITTEN = r"^(?P<day>\d+[./-]\d+[./-]\d+) (?P<clock>\d\d?:\d\d(?::\d\d)?)$"
STAMP = np.dtype([("time", np.int64), ("local", np.bool_)], align=True)


def read_stamps(column: Column, roles: Roles) -> tuple[NDArray, Faults]:
    """Each value's nanoseconds (NAT if missing or at fault), and whether it named no zone."""
    stamps = np.empty(len(column), STAMP)
    pattern = roles.time_format if roles.time_format not in UNITS else None
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if (typed := _cast_all(column, pattern)) is not None:
            return stamps, _fill(stamps, typed, roles)

    stamps[:] = NAT, False
    text = read_text(column)
    if not pattern and starts_like(text, WRITTEN):
        text = _as_iso(text, roles)
    left = as_mask(text.is_valid())
    faults: Faults = {}
    for kind, shape in () if pattern else SHAPES.items():
        if not left.any():
            break
        rows = np.flatnonzero(left)
        rows = rows[as_mask(pc.match_substring_regex(text.take(rows), shape))]
        fitting = text.take(rows)
        with contextlib.suppress(pa.ArrowInvalid):  # the 30th of February: find it the slow way
            typed = pc.replace_substring(fitting, ",", ".") if kind == pa.float64() else fitting
            part = stamps[rows]
            faults |= {int(rows[at]): f for at, f in _fill(part, typed.cast(kind), roles).items()}
            stamps[rows], left[rows] = part, False
    faults |= read_each(text, np.flatnonzero(left), lambda t: _parse(t, pattern, roles), stamps)
    return stamps, faults


def _cast_all(column: Column, pattern: str | None) -> pa.Array | None:
    """Nearly always one shape fits the whole column, and a cast is far faster than a match."""
    if isinstance(column, list):
        kinds = set(map(type, column)) - {type(None)}
        column = pa.array(column) if kinds <= {int, float} else as_text(column)
    if pa.types.is_timestamp(column.type):
        return column.cast(ZONED if column.type.tz else LOCAL)
    if pattern:
        return None
    if column.type in (pa.int64(), pa.float64()):
        return column
    text = as_text(column)
    # Not floats, which would round nanoseconds, nor hexadecimals, which Arrow takes as integers.
    for kind in (ZONED, LOCAL, pa.int64()):
        if starts_like(text, SHAPES[kind]):
            is_hex = kind == pa.int64() and not pc.all(pc.ascii_is_decimal(text)).as_py()
            return None if is_hex else text.cast(kind)
    return None


def _as_iso(text: pa.Array, roles: Roles) -> pa.Array:
    """Days repeat where times don't, so only they are read one by one."""

    def iso(day: str) -> str | None:
        with contextlib.suppress(ValueError):
            return parse_date(day, roles.date_order).date().isoformat()
        return None

    days, clocks = pc.extract_regex(text, WRITTEN).flatten()
    days = days.dictionary_encode()
    days = pa.array(map(iso, days.dictionary.to_pylist()), pa.string()).take(days.indices)
    one_digit = pc.equal(pc.find_substring(clocks, ":"), 1)
    clocks = pc.if_else(one_digit, pc.binary_join_element_wise("0", clocks, ""), clocks)
    return pc.coalesce(pc.binary_join_element_wise(days, clocks, " "), text)


def _fill(stamps: NDArray, typed: pa.Array, roles: Roles) -> Faults:
    if pa.types.is_timestamp(typed.type):
        stamps["time"] = typed.to_numpy(zero_copy_only=False).view(np.int64)
        stamps["local"] = typed.type.tz is None
        return {}
    counts = typed.fill_null(-1).to_numpy()
    missing = (counts == -1) | np.isnan(counts)  # -1 is Kafka's "no timestamp"
    # Since 1973, each unit of an epoch time has had a size of its own.
    by_size = SECOND // 1000 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(counts), "right")
    unit = UNITS.get(roles.time_format or "", by_size)
    if excel := roles.time_format == "excel":
        counts = counts - EXCEL_1970
    good = (np.abs(counts) < LATEST / unit) & ~missing
    counts = np.where(good, counts, 0)
    whole = counts // 1
    step = 10**6 if excel else 10**3  # a float holds no more than this
    fraction = np.rint((counts - whole) * unit / step).astype(np.int64) * step
    stamps["time"] = np.where(good, whole.astype(np.int64) * unit + fraction, NAT)
    stamps["local"] = excel
    return dict.fromkeys(np.flatnonzero(~good & ~missing).tolist(), OUT_OF_RANGE)


def _parse(text: str, pattern: str | None, roles: Roles) -> tuple[int, bool]:
    if text.lower() in MISSING:
        return NAT, False
    try:
        moment = datetime.strptime(text, pattern) if pattern else parse_date(text, roles.date_order)
    except ValueError as error:
        raise ValueError(f"does not fit {pattern}" if pattern else str(error)) from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH
    nanoseconds = since // timedelta(microseconds=1) * 1000
    if abs(nanoseconds) >= LATEST:
        raise ValueError(OUT_OF_RANGE)
    return nanoseconds, moment.tzinfo is None


class TimeReader:
    """Puts times that name no zone in `zone`.

    When clocks go back, an hour of such times comes twice. If the reader sees a feed `from_start`,
    it tells the two apart by each key's step back; otherwise it takes the first.
    """

    def __init__(self, zone: str, from_start: bool) -> None:
        self._zone = zone
        self._from_start = from_start
        self._repeats: dict[str | None, tuple[int, bool]] = {}  # by key: last time, stepped back

    def read(
        self, rows: Rows, roles: Roles, keys: pa.Array | None
    ) -> tuple[NDArray[np.datetime64], Faults]:
        column = rows.column(roles.time_fields[0])
        if roles.clock:
            clock = read_text(rows.column(roles.clock))
            column = pc.binary_join_element_wise(read_text(column), clock, " ")
        stamps, faults = read_stamps(column, roles)
        times = stamps["time"].copy()
        local = np.flatnonzero(stamps["local"] & (times != NAT) if self._zone != "UTC" else [])
        if len(local):
            first, second = (self._in_zone(times[local], pick) for pick in ("earliest", "latest"))
            times[local] = first
            for at in np.flatnonzero(first != second) if self._from_start else ():
                key = None if keys is None else keys[local[at]].as_py()
                if self._is_repeat(key, int(first[at])):
                    times[local[at]] = second[at]
        return times.view("datetime64[ns]"), faults

    def _in_zone(self, times: NDArray[np.int64], pick: str) -> NDArray[np.int64]:
        zoned = pc.assume_timezone(
            pa.array(times, LOCAL), self._zone, ambiguous=pick, nonexistent="latest"
        )
        return zoned.to_numpy().view(np.int64)

    def _is_repeat(self, key: str | None, time: int) -> bool:
        hour = 3600 * SECOND
        last, stepped_back = self._repeats.get(key, (NAT, False))
        # A smaller step back is a late event; a larger one belongs to another year.
        stepped_back = abs(time - last) < 2 * hour and (stepped_back or time <= last - hour // 4)
        self._repeats[key] = time, stepped_back
        return stepped_back or (time == last and time % hour == 0)  # hourly readings
