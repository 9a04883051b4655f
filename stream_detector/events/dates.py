"""One date and time as people write it. Day and month are never guessed."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone

from stream_detector.events.roles import DateOrder

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: number
    for number, name in enumerate(MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
LONGEST = 80
CLOCK = (
    r"(?P<hour>\d\d?)(?::|\.(?=\d\d\.\d\d))(?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?P<half>[ap]m)?\s*(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc|\[[\w/+-]+\])?"
)
STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|\. )"
    r"(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|[,.] )"
    rf"(?P<c>\d{{4}}|\d\d?)(?:(?:[t_:]|,?\s+){CLOCK})?"
)
DAY = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
SHORT_DATE = re.compile(r"(\d\d)\D\d\d\D(0[1-9]|[12]\d|3[01])(?!\d)")  # a day fits its end
YEAR = re.compile(r"(?<!\d)(1[7-9]|20)\d\d(?!\d)")
# Months, which are read as their first day, and C's asctime.
PATTERNS = (
    "%Y-%m",
    "%Y/%m",
    "%YM%m",
    "%m/%Y",
    "%m-%Y",
    "%b %Y",
    "%B %Y",
    "%b-%Y",
    "%Y-%b",
    "%a %b %d %H:%M:%S %Y",
)


def fits(text: str, pattern: str) -> bool:
    try:
        return bool(datetime.strptime(text, pattern))
    except ValueError:
        return False


def is_clock(text: str) -> bool:
    return bool(re.fullmatch(CLOCK, text.lower()))


def readings(text: str) -> dict[DateOrder | None, datetime]:
    """The moment under each order that fits; under None where the order is plain.

    >>> [list(readings(text)) for text in ("1/2/24", "13.02.2024 8:00", "2 Jan 2024", "pump")]
    [['day-first', 'month-first'], ['day-first'], [None], []]
    """
    if len(text) > LONGEST:
        return {}
    parts = STAMP.fullmatch(text.lower())
    if not parts:
        with contextlib.suppress(ValueError):
            if not text.isdigit():
                return {None: datetime.fromisoformat(text)}
        return {}
    a, b, c = parts.group("a", "b", "c")
    orders: dict[DateOrder | None, tuple[str, str, str]]
    if a.isalpha():
        orders = {None: (c, a, b)}
    elif len(a) == 4:
        orders = {None: (a, b, c)}
    elif b.isalpha():
        orders = {None: (c, b, a)}
    else:
        orders = {"day-first": (c, b, a), "month-first": (c, a, b)}
    found = {}
    for order, (year, month, day) in orders.items():
        with contextlib.suppress(ValueError, OverflowError):
            found[order] = _moment(year, MONTHS.get(month) or int(month), int(day), parts)
    return found


def _moment(year: str, month: int, day: int, clock: re.Match[str]) -> datetime:
    if len(year) not in (2, 4):
        raise ValueError("no year")
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as POSIX has it
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    zone = None
    if clock["utc"] or clock["sign"]:
        offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    ends_day = (hour, minute, second) == (24, 0, 0)
    hour = 0 if ends_day else hour
    moment = datetime(century + int(year), month, day, hour, minute, second, microsecond, zone)
    return moment + timedelta(days=ends_day)


def shown_order(texts: Iterable[str]) -> DateOrder | None:
    """The order of most of the dates that can be read only one way."""
    votes = Counter(order for text in texts if len(fit := readings(text)) == 1 for order in fit)
    return next((order for order, _ in votes.most_common() if order), None)


def parse_date(text: str, order: DateOrder | None) -> datetime:
    found = readings(text)
    if not found:
        raise ValueError("not a time; if it is one, set --time-format")
    if order and None not in found:
        if order not in found:
            raise ValueError(f"not a {order} date")
        return found[order]
    if len(set(found.values())) > 1:
        raise ValueError("the date may be day-first or month-first; set --date-order")
    return next(iter(found.values()))
